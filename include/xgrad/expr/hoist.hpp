// Choosing the subtrees of a statement that are cheaper to compute before it than within it.
#pragma once

#include <xgrad/expr/program.hpp>

namespace xg::detail::inline XGRAD_ISA {

/// Smaller statements, and cheaper ones, are never split.
inline constexpr Index min_hoisting_size = 2048;
inline constexpr int min_hoisting_cost = 10;

/// A bit for the last node of each subtree to hoist: one that is costly, and at least 8 times
/// smaller than the loop it is broadcast into, as is `exp(sin(k))` in `exp(sin(k)) * x`.
///
/// What is left has no compiled loop and runs op by op, at about one more addition for each node.
/// So nothing is hoisted unless the saving is larger than that.
template <class T>
std::uint64_t choose_hoists(const Outline<T>& outline, const Shape& loop,
                            std::span<const Source<T>> operands) {
    std::uint64_t chosen = 0;
    int balance = 0;
    for (std::size_t node = outline.size(); node-- > 0;) {
        Shape shape;
        int cost = 0;
        for (std::size_t part = outline.first(node); part <= node; ++part) {
            if (const OpInfo<T>* op = outline.op(part)) {
                cost += op->cost;
            } else {
                shape = broadcast_shapes("", shape, operands[outline.operand(part)].layout->shape);
            }
        }
        if (cost > 0 && shape.elements() * 8 <= loop.elements()) {
            chosen |= std::uint64_t{1} << node;
            balance += cost;
            node = outline.first(node);
        } else if (const OpInfo<T>* op = outline.op(node)) {
            balance -= static_cast<int>(op->arity);
        }
    }
    return balance >= min_hoisting_cost / 2 ? chosen : 0;
}

/// A quick test that most statements fail.
template <class T>
bool may_hoist(const Kernels<T>& kernels, Index size) {
    return size >= min_hoisting_size && kernels.packs.cost >= min_hoisting_cost;
}

}  // namespace xg::detail::inline XGRAD_ISA
