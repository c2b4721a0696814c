// From instructions to a Block: drops the unused, and fuses runs of elementwise ops into
// statements.
#pragma once

#include <xgrad/function/statement_step.hpp>
#include <xgrad/onnx/block.hpp>

#include <map>
#include <ranges>

namespace xg::detail::onnx { inline namespace XGRAD_ISA {

template <class T>
Run<T> statement_of(Recipe<T> recipe) {
    const auto action = std::make_shared<const StatementAction<T, Cpu>>(std::move(recipe));
    return [action](Items<T> inputs, std::span<Item<T>> outputs) {
        std::array<Handle, max_statement_operands> handles;
        std::ranges::transform(inputs, handles.begin(),
                               [](const Item<T>& input) { return input.handle(dtype_of<T>); });
        Handle result;
        action->run({handles.data(), inputs.size()}, {&result, 1});
        outputs[0] = Item<T>(std::move(result));
    };
}

template <class T>
class Fusion {
public:
    /// Values have the numbers of the whole model, and `constants` has an entry for each.
    Fusion(std::vector<Instruction<T>> code, Items<T> constants)
        : code_(std::move(code)), constants_(constants) {}

    /// Appends to `sources` the values that the block takes from outside.
    Block<T> block(std::span<const std::size_t> results, std::vector<std::size_t>& sources) {
        Block<T> block;
        std::map<std::size_t, std::size_t> numbers;
        const auto renumber = [&](std::size_t& value, bool is_output) {
            const auto [found, is_new] = numbers.emplace(value, numbers.size());
            if (is_new) {
                block.constants.push_back(constants_[value]);
            }
            if (is_new && !is_output && !constants_[value]) {
                sources.push_back(value);
                block.sources.push_back(found->second);
            }
            value = found->second;
        };
        for (Instruction<T>* root : roots(results) | std::views::reverse) {
            Instruction<T>& own = block.code.emplace_back(fused(std::move(*root)));
            for (std::size_t& value : own.inputs) {
                value == absent ? void() : renumber(value, false);
            }
            for (std::size_t& value : own.outputs) {
                renumber(value, true);
            }
        }
        for (const std::size_t value : results) {
            renumber(block.results.emplace_back(value), false);
        }
        mark_last_uses(block);
        return block;
    }

private:
    /// The statement whose tree has a value, and how often, unless something else uses it too.
    struct Use {
        std::size_t statement;
        std::size_t copies;
    };

    struct Size {
        std::size_t ops = 0;
        std::size_t operands = 1;
    };

    /// The instructions that remain, from the last to the first.
    const std::vector<Instruction<T>*>& roots(std::span<const std::size_t> results) {
        std::map<std::size_t, Use> uses;
        std::vector<Size> sizes;
        for (const std::size_t value : results) {
            uses[value] = {absent, 0};
        }
        for (Instruction<T>& instruction : code_ | std::views::reverse) {
            if (std::ranges::none_of(instruction.outputs,
                                     [&](std::size_t value) { return uses.contains(value); })) {
                continue;
            }
            Use use{absent, 0};
            if (const OpInfo* const op = instruction.op) {
                use = uses[instruction.outputs[0]];
                if (use.statement != absent && joins(*op, use.copies, sizes[use.statement])) {
                    inlined_[instruction.outputs[0]] = &instruction;
                } else {
                    use = {sizes.size(), 1};
                    sizes.push_back({1, op->arity});
                    roots_.push_back(&instruction);
                }
            } else {
                roots_.push_back(&instruction);
            }
            for (const std::size_t value : instruction.inputs) {
                if (const auto [found, is_new] = uses.emplace(value, use); !is_new) {
                    found->second = found->second.statement == use.statement
                                        ? Use{use.statement, found->second.copies + use.copies}
                                        : Use{absent, 0};
                }
            }
        }
        return roots_;
    }

    /// A statement is a tree, so it computes an op again for each use. That pays for cheap ones.
    static bool joins(const OpInfo& op, std::size_t copies, Size& size) {
        const Size after{size.ops + copies, size.operands + copies * (op.arity - 1)};
        const bool fits = (copies == 1 || op.cost <= 2) && after.ops <= max_statement_ops &&
                          after.operands <= max_statement_operands;
        size = fits ? after : size;
        return fits;
    }

    Instruction<T> fused(Instruction<T> root) const {
        if (root.op != nullptr) {
            Recipe<T> recipe;
            std::vector<std::size_t> inputs;
            append(root, recipe, inputs);
            root.inputs = std::move(inputs);
            root.run = statement_of(std::move(recipe));
        }
        return root;
    }

    // NOLINTNEXTLINE(misc-no-recursion): as deep as one statement
    void append(const Instruction<T>& instruction, Recipe<T>& recipe,
                std::vector<std::size_t>& inputs) const {
        for (const std::size_t value : instruction.inputs) {
            if (const auto found = inlined_.find(value); found != inlined_.end()) {
                append(*found->second, recipe, inputs);
                continue;
            }
            recipe.program.push_back(nullptr);
            recipe.operands.emplace_back();
            if (const Item<T>& constant = constants_[value]; constant && constant.rank() == 0) {
                recipe.operands.back() = constant.number();
            } else {
                inputs.push_back(value);
            }
        }
        recipe.program.push_back(instruction.op);
    }

    static void mark_last_uses(Block<T>& block) {
        std::vector<bool> is_used_later(block.constants.size());
        for (const std::size_t value : block.results) {
            is_used_later[value] = true;
        }
        for (Instruction<T>& instruction : block.code | std::views::reverse) {
            for (const auto* values : {&instruction.outputs, &instruction.inputs}) {
                for (const std::size_t value : *values) {
                    if (value != absent && !is_used_later[value]) {
                        is_used_later[value] = true;
                        instruction.last_used.push_back(value);
                    }
                }
            }
        }
    }

    std::vector<Instruction<T>> code_;
    Items<T> constants_;
    std::vector<Instruction<T>*> roots_;
    std::map<std::size_t, const Instruction<T>*> inlined_;
};

}}  // namespace xg::detail::onnx::XGRAD_ISA
