// Schedule: a Program as steps of a machine with one wide accumulator.
//
// Op by op, every addition would cost a store and two loads. Here cheap ops stay in registers, and
// a value goes to memory only if it is needed after the next step. So tanh(a * b + c) becomes
//
//     load a;  multiply b;  add c, and keep in slot 4;  call tanh(slot 4);  write result
#pragma once

#include <xgrad/ir/transform.hpp>

namespace xg::detail {

class Schedule {
public:
    /// Most combine the accumulator with a slot.
    enum class Action : std::uint8_t {
        load,
        add,
        subtract,
        subtract_from,
        multiply,
        chain,
        square,
        twice,
        negate,
        write,
        nothing,
        call,  // `op`'s loop, from the slots in `arguments` into this one, which is then loaded
    };

    struct Step {
        Action action;
        std::uint64_t prefetches = 0;  // the bit of an array that it is the first to touch
        std::uint32_t slot = 0;
        std::uint32_t kept_in = Program::none;  // where the accumulator is stored afterwards
        std::uint32_t first_argument = 0;
        const OpInfo* op = nullptr;
        std::uint32_t added_to = Program::none;  // an output that it is added to afterwards
        std::uint32_t loads = Program::none;     // a slot that the accumulator is loaded from first
    };

    std::vector<Step> steps;
    std::vector<std::uint32_t> arguments;
    // The slots are the operands, the outputs, the literals and the temporaries, in that order.
    std::size_t operands;
    std::size_t outputs;
    std::vector<double> literals;
    std::size_t temporaries = 0;

    /// The first `written` outputs are overwritten, and the rest are added to.
    [[gnu::cold]] Schedule(const Program& program, std::size_t operand_count, std::size_t written)
        : operands(operand_count), outputs(program.outputs.size()) {
        Builder builder{*this, program};
        builder.run(written);
    }

private:
    static constexpr std::uint32_t none = Program::none;

    struct Value {
        std::uint32_t slot = none;
        std::uint32_t uses = 0;     // by the instructions still to come
        std::uint32_t made_by = 0;  // the step that left it in the accumulator
    };

    struct Builder {
        Schedule& s;
        const Program& program;
        std::vector<Value> values{program.code.size()};
        std::vector<bool> touched = std::vector<bool>(s.operands + s.outputs);
        std::uint32_t in_accumulator = none;
        std::vector<std::uint32_t> freed_at{};  // for each temporary, its last step; none if in use

        void run(std::size_t written) {
            for (std::uint32_t id = 0; id < values.size(); ++id) {
                const Program::Instruction& instruction = program.code[id];
                for (const std::uint32_t argument : instruction.arguments) {
                    ++values[argument].uses;
                }
                if (instruction.operand >= 0) {
                    values[id].slot = instruction.operand;
                } else if (instruction.op == nullptr) {
                    values[id].slot = first_temporary();
                    s.literals.push_back(instruction.number);
                }
            }
            for (std::uint32_t id = 0; id < values.size(); ++id) {
                if (program.code[id].op != nullptr) {
                    compute(id);
                }
                for (std::uint32_t k = 0; k < s.outputs; ++k) {
                    if (program.outputs[k] == id) {
                        const auto slot = static_cast<std::uint32_t>(s.operands + k);
                        load(id);
                        k < written ? emit(Action::write, slot) : add_to(slot);
                    }
                }
            }
            s.temporaries = freed_at.size();
        }

        std::uint32_t first_temporary() const {
            return static_cast<std::uint32_t>(s.operands + s.outputs + s.literals.size());
        }
        std::uint32_t now() const { return static_cast<std::uint32_t>(s.steps.size()); }

        static bool only_loads(const Step& step) {
            return step.action == Action::load && step.prefetches == 0 && step.added_to == none;
        }

        void emit(Action action, std::uint32_t slot = 0) {
            const bool is_first = slot < s.operands + s.outputs && !touched[slot];
            Step step{action, is_first ? std::uint64_t{1} << slot : 0, slot};
            if (!s.steps.empty() && only_loads(s.steps.back())) {  // one step costs less than two
                step.loads = s.steps.back().slot;
                s.steps.pop_back();
            }
            s.steps.push_back(step);
            if (is_first) {
                touched[slot] = true;
            }
        }

        void add_to(std::uint32_t slot) {
            if (s.steps.back().added_to != none) {
                emit(Action::nothing, 0);
            }
            s.steps.back().added_to = slot;
        }

        /// A temporary that has been free since a step. Few stay in the L1 cache.
        std::uint32_t take_temporary(std::uint32_t since) {
            std::uint32_t k = 0;
            while (k < freed_at.size() && freed_at[k] > since) {
                ++k;
            }
            freed_at.resize(std::max<std::size_t>(freed_at.size(), k + 1));
            freed_at[k] = none;
            return first_temporary() + k;
        }

        /// Where a value is in memory. The step that made it is told now to keep it.
        std::uint32_t slot_of(std::uint32_t id) {
            Value& value = values[id];
            if (value.slot == none) {
                value.slot = s.steps[value.made_by].kept_in = take_temporary(value.made_by);
            }
            return value.slot;
        }

        void load(std::uint32_t id) {
            if (std::exchange(in_accumulator, id) != id) {
                emit(Action::load, slot_of(id));
            }
        }

        void compute(std::uint32_t id) {
            const Program::Instruction& instruction = program.code[id];
            const std::vector<std::uint32_t>& x = instruction.arguments;
            const std::string_view name = instruction.op->custom ? "" : instruction.op->name;
            const bool same = x.front() == x.back();
            if (name == "negate" || name == "square" ||
                (same && (name == "multiply" || name == "add"))) {
                load(x[0]);
                emit(name == "negate" ? Action::negate
                     : name == "add"  ? Action::twice
                                      : Action::square);
            } else if (name == "add" || name == "subtract" || name == "multiply" ||
                       name == "chain") {
                const bool swapped = x[1] == in_accumulator;
                load(x[swapped ? 1 : 0]);
                emit(name == "add"        ? Action::add
                     : name == "multiply" ? Action::multiply
                     : name == "chain"    ? Action::chain
                     : swapped            ? Action::subtract_from
                                          : Action::subtract,
                     slot_of(x[swapped ? 0 : 1]));
            } else {
                const auto first = static_cast<std::uint32_t>(s.arguments.size());
                for (const std::uint32_t argument : x) {
                    s.arguments.push_back(slot_of(argument));
                }
                values[id].slot = take_temporary(now());
                s.steps.push_back({Action::call, 0, values[id].slot, none, first, instruction.op});
            }
            values[id].made_by = now() - 1;
            in_accumulator = id;
            for (const std::uint32_t argument : x) {
                Value& value = values[argument];
                if (--value.uses == 0 && value.slot != none && value.slot >= first_temporary()) {
                    freed_at[value.slot - first_temporary()] = now() - 1;
                }
            }
        }
    };
};

}  // namespace xg::detail
