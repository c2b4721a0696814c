// Loops for a large statement whose program was loaded: a machine with one wide accumulator.
//
// Op by op, every addition costs a store and two loads. Here sums, differences, products and
// squares stay in registers, forward and backward, and only the other ops go through memory.
#pragma once

#include <xgrad/expr/interpreter.hpp>

namespace xg::detail::inline XGRAD_ISA {

/// `a` and `b` are slots: a node's value or adjoint, an operand or its gradient.
struct Instruction {
    enum class Code : std::uint8_t {
        load,
        add,
        subtract,
        subtract_from,
        multiply,
        square,
        negate,
        pull,           // the chain rule, with a as the partial
        pull_twice,     // with 2a
        add_to,         // adds the accumulator to a
        add_pulled_to,  // adds to b what `pull` would give
        prefetch,
        call_value,  // of node a, and loads the result
        call_pull,   // from node a to its argument b, and loads the result
    };
    Code code;
    std::uint8_t a = 0;
    std::uint8_t b = 0;
    std::uint8_t kept_in = nowhere;  // a slot that the accumulator is stored in afterwards

    static constexpr std::uint8_t nowhere = 255;
};

/// The instructions for a program, forward and then backward.
template <class T>
class Schedule {
public:
    using enum Instruction::Code;
    // Node i's value is slot i. The adjoint of an operand's node is the operand's gradient.
    static constexpr std::size_t adjoints = max_statement_nodes;
    static constexpr std::size_t result = 2 * adjoints;
    static constexpr std::size_t seed = result + 1;

    PoolVector<Instruction> code;

    /// `streamed` has a bit for each operand that is as large as the loop.
    Schedule(const Outline<T>& outline, std::uint32_t variables, std::uint32_t streamed)
        : outline_(outline), variables_(variables), streamed_(streamed) {
        evaluate(outline.size() - 1, false);
        store(result);
        if (variables != 0) {
            emit(load, seed);
            descend(outline.size() - 1);
        }
    }

private:
    void emit(Instruction::Code what, std::size_t a = 0, std::size_t b = 0) {
        code.push_back({what, static_cast<std::uint8_t>(a), static_cast<std::uint8_t>(b)});
    }

    void store(std::size_t slot) {
        if (code.back().kept_in != Instruction::nowhere) {
            emit(load, code.back().kept_in);
        }
        code.back().kept_in = static_cast<std::uint8_t>(slot);
    }

    bool is(std::size_t node, std::string_view name) const {
        return !outline_.op(node)->custom && outline_.op(node)->name == name;
    }
    bool is_operand(std::size_t node) const { return outline_.op(node) == nullptr; }
    bool varies(std::size_t node) const {
        return (outline_.operands_under(node) & variables_) != 0;
    }

    void prefetch_for(std::size_t node, std::size_t slot) {
        if (is_operand(node) && (outline_.operands_under(node) & streamed_) != 0) {
            emit(prefetch, slot);
        }
    }

    /// Leaves a node's value in its slot.
    void place(std::size_t node) {
        is_operand(node) ? prefetch_for(node, node) : evaluate(node, true);
    }

    /// Leaves a node's value in the accumulator, and in its slot too if `kept`.
    void evaluate(std::size_t node, bool kept) {
        if (is_operand(node)) {
            place(node);
            emit(load, node);
            return;
        }
        const std::size_t left = outline_.child(node, 0);
        const std::size_t right = node - 1;
        if (is(node, "square") || is(node, "negate")) {
            evaluate(left, is(node, "square") && varies(left));
            emit(is(node, "square") ? square : negate);
        } else if (is(node, "add") || is(node, "subtract") || is(node, "multiply")) {
            const bool in_order = is_operand(right);
            const std::size_t other = in_order ? right : left;
            place(other);
            evaluate(in_order ? left : right, is(node, "multiply") && varies(other));
            emit(is(node, "add")        ? add
                 : is(node, "multiply") ? multiply
                 : in_order             ? subtract
                                        : subtract_from,
                 other);
        } else {
            for (std::size_t i = 0; i < outline_.arity(node); ++i) {
                place(outline_.child(node, i));
            }
            emit(call_value, node);
            return;
        }
        if (kept) {
            store(node);
        }
    }

    /// Passes the adjoint in the accumulator down from a node.
    void descend(std::size_t node) {
        if (is_operand(node)) {
            prefetch_for(node, adjoints + node);
            emit(add_to, adjoints + node);
            return;
        }
        const bool multiplies = is(node, "multiply");
        const bool calls = !multiplies && !is(node, "subtract") && !is(node, "negate") &&
                           !is(node, "square") && !is(node, "add");
        const auto sibling = [&](std::size_t i) { return outline_.child(node, 1 - i); };
        // Operands that leave the accumulator as it is go first.
        PoolVector<std::size_t> rest;
        for (std::size_t i = 0; i < outline_.arity(node); ++i) {
            const std::size_t child = outline_.child(node, i);
            if (!varies(child) || outline_.op(node)->partials[i].pull == nullptr) {
                continue;
            }
            if (is_operand(child) && (multiplies || outline_.op(node)->partials[i].is_one)) {
                prefetch_for(child, adjoints + child);
                multiplies ? emit(add_pulled_to, sibling(i), adjoints + child)
                           : emit(add_to, adjoints + child);
            } else {
                rest.push_back(i);
            }
        }
        if (rest.size() > (calls ? 0 : 1)) {
            store(adjoints + node);
        }
        for (const std::size_t i : rest) {
            if (i != rest.front() && !calls) {
                emit(load, adjoints + node);
            }
            if (calls) {
                emit(call_pull, node, i);
            } else if (multiplies) {
                emit(pull, sibling(i));
            } else if (is(node, "square")) {
                emit(pull_twice, node - 1);
            } else if (!outline_.op(node)->partials[i].is_one) {
                emit(negate);
            }
            descend(outline_.child(node, i));
        }
    }

    const Outline<T>& outline_;
    std::uint32_t variables_;
    std::uint32_t streamed_;
};

template <class T>
class Machine : public Interpreted<T> {
    using P = Pack<T>;
    // Twice as many would fit in 32 registers, but their slots not in the L1 cache. The rest of a
    // tile goes in quarters of this.
    static constexpr std::size_t packs = 8;
    static constexpr Index strip = packs * P::width;

public:
    /// Smaller statements are not worth a schedule.
    static constexpr Index least_size = 8 * strip;

    Machine(Program<T> steps, std::uint32_t variables, std::uint32_t streamed)
        : Interpreted<T>(steps, variables),
          forward_(this->outline_, 0, streamed),
          backward_(this->outline_, variables, streamed) {
        this->Kernels<T>::packs.forward = [](const Loops<T>& self, const T* const* operands,
                                             T* value, Index count) {
            loop(self, operands, nullptr, nullptr, value, count);
        };
        this->Kernels<T>::packs.backward = loop;
    }

private:
    /// Where each slot is. Those of the tile move along it, and the machine's own stay.
    struct Slots {
        std::array<T*, Schedule<T>::seed + 1> bases;
        std::array<Index, Schedule<T>::seed + 1> moves;  // all bits, or none
        Index offset;

        T* operator[](std::size_t slot) const { return bases[slot] + (offset & moves[slot]); }

        void set(std::size_t slot, const T* in_tile, T* own) {
            bases[slot] = in_tile != nullptr ? const_cast<T*>(in_tile) : own;
            moves[slot] = in_tile != nullptr ? -1 : 0;
        }
    };

    static void loop(const Loops<T>& loops, const T* const* operands, T* const* gradients,
                     const T* adjoint, T* value, Index count) {
        const auto& self =
            static_cast<const Machine&>(*static_cast<const Interpreted<T>*>(loops.context));
        const Outline<T>& outline = self.outline_;
        const Buffer<T> memory(strip * static_cast<Index>(2 * outline.size() + 1));
        Slots slots;
        slots.set(Schedule<T>::result, value, memory.data());
        slots.set(Schedule<T>::seed, adjoint, memory.data());
        T* own = memory.data() + strip;
        for (std::size_t node = 0; node < outline.size(); ++node) {
            const bool given = outline.op(node) == nullptr;
            slots.set(node, given ? operands[outline.operand(node)] : nullptr, own);
            slots.set(Schedule<T>::adjoints + node,
                      given && gradients != nullptr ? gradients[outline.operand(node)] : nullptr,
                      own + strip);
            own += given ? 0 : 2 * strip;
        }
        const std::span<const Instruction> code =
            (adjoint != nullptr ? self.backward_ : self.forward_).code;
        for (slots.offset = 0; slots.offset + strip <= count; slots.offset += strip) {
            self.run(code, slots, memory.data(), std::make_index_sequence<packs>{});
        }
        for (; slots.offset + strip / 4 <= count; slots.offset += strip / 4) {
            self.run(code, slots, memory.data(), std::make_index_sequence<packs / 4>{});
        }
        self.run_tape(operands, gradients, adjoint, value, slots.offset, count);
    }

    /// Returns where the result is.
    [[gnu::noinline]] const T* call(const Instruction& step, const Slots& slots, T* spare,
                                    Index count) const {
        const OpInfo<T>& op = *this->outline_.op(step.a);
        std::array<const T*, max_statement_operands> arguments;
        for (std::size_t i = 0; i < op.arity; ++i) {
            arguments[i] = slots[this->outline_.child(step.a, i)];
        }
        if (step.code == Instruction::Code::call_value) {
            op.value(arguments.data(), slots[step.a], count);
            return slots[step.a];
        }
        op.partials[step.b].pull(arguments.data(), slots[step.a],
                                 slots[Schedule<T>::adjoints + step.a], spare, false, count);
        return spare;
    }

    template <std::size_t... i>
    [[gnu::flatten]] void run(std::span<const Instruction> code, const Slots& slots, T* spare,
                              std::index_sequence<i...> /*packs*/) const {
        using enum Instruction::Code;
        std::array<P, sizeof...(i)> sum{};
        for (const Instruction& step : code) {
            T* const a = slots[step.a];
            const auto at = [](const T* slot, std::size_t pack) {
                return P::load(slot + pack * P::width);
            };
            switch (step.code) {
                case load:
                    ((sum[i] = at(a, i)), ...);
                    break;
                case add:
                    ((sum[i] += at(a, i)), ...);
                    break;
                case subtract:
                    ((sum[i] -= at(a, i)), ...);
                    break;
                case subtract_from:
                    ((sum[i] = at(a, i) - sum[i]), ...);
                    break;
                case multiply:
                    ((sum[i] *= at(a, i)), ...);
                    break;
                case square:
                    ((sum[i] *= sum[i]), ...);
                    break;
                case negate:
                    ((sum[i] = -sum[i]), ...);
                    break;
                case pull:
                    ((sum[i] = chain_rule(sum[i], at(a, i))), ...);
                    break;
                case pull_twice:
                    ((sum[i] = chain_rule(sum[i], 2 * at(a, i))), ...);
                    break;
                case add_to:
                    ((at(a, i) + sum[i]).store(a + i * P::width), ...);
                    break;
                case add_pulled_to: {
                    T* const b = slots[step.b];
                    ((at(b, i) + chain_rule(sum[i], at(a, i))).store(b + i * P::width), ...);
                    break;
                }
                case prefetch:
                    (prefetch_next_tile(a + i * P::width), ...);
                    break;
                default: {
                    const T* const result = call(step, slots, spare, sizeof...(i) * P::width);
                    ((sum[i] = at(result, i)), ...);
                }
            }
            if (step.kept_in != Instruction::nowhere) {
                T* const kept = slots[step.kept_in];
                (sum[i].store(kept + i * P::width), ...);
            }
        }
    }

    Schedule<T> forward_;
    Schedule<T> backward_;
};

}  // namespace xg::detail::inline XGRAD_ISA
