// The derivative of a statement, as two more statements for each of its operands.
//
// For y = sum(tanh(a * b)), `partial_of` gives the program p = (1 - tanh(a * b)²) * b, which is
// interpreted. Then a's gradient is g * p, summed over the axes that a was broadcast along.
#pragma once

#include <xgrad/derivative/placed_sum.hpp>
#include <xgrad/graph/formula.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

template <class T, class Device>
class StatementVjp {
    using V = Var<T, Device>;

public:
    /// With `RunMode::value_only`, the partials count as constants.
    StatementVjp(const StatementNode<T, Device>& node, Handle gradient, RunMode mode)
        : node_(node), loop_(node.shape), gradient_(std::move(gradient)), mode_(mode) {
        if (node.type().family == Node::Type::reduction) {
            enter(static_cast<const ReductionNode<T, Device>&>(node));
        }
    }

    /// The gradient of one array, which is each of the operands in `same`. Null if it is zero.
    Handle of(std::uint32_t same) const {
        const Shape& shape = node_.inputs[std::countr_zero(same)].node->shape;
        const OwnedCode& partial = partial_of(node_.kernels().code(), same);
        const Program::Instruction& root = partial.program().root();
        Slot factor{nullptr, nullptr, root.number};
        Handle computed;
        if (root.op != nullptr) {
            Operands<max_statement_operands> operands;
            for (const std::uint32_t origin : partial.origins) {
                operands.push("", node_.inputs[origin]);
            }
            computed = interpret<T, Device>(node_.share(partial), operands, nullptr, mode_);
            factor = {computed.value.get(), computed.node.get(), 0};
        } else if (root.operand >= 0) {
            factor = node_.inputs[partial.origins[0]];
            factor.node = mode_ == RunMode::value_only ? nullptr : factor.node;
        } else if (root.number == 0) {
            return {};
        } else if (root.number == 1) {
            return reduced_to<T, Device>(spread(), shape);
        }
        return times(factor, shape);
    }

private:
    /// The gradient in the shape of the loop.
    Handle spread() const {
        const Shape& shape = gradient_.value->shape();
        return shape == loop_
                   ? gradient_
                   : part_at<T, Device>(gradient_, broadcast_layout(dense_layout(shape), loop_));
    }

    Handle times(const Slot& factor, const Shape& shape) const {
        const bool fills = factor.value != nullptr && factor.value->shape() == loop_;
        const Handle g = fills ? gradient_ : spread();
        // An operand that needs no gradient comes second, where none is computed.
        Operands<2> operands;
        g.node ? operands.push("", g) : operands.push("", factor);
        g.node ? operands.push("", factor) : operands.push("", g);
        using Both = Apply<ops::Chain, Operand<Kind::variable>, Operand<Kind::variable>>;
        using First = Apply<ops::Chain, Operand<Kind::variable>, Operand<Kind::data>>;
        const Reduce<T> sum = reduce_to(sum_reducer<T>, loop_, shape);
        return run_statement<T, Device>(
            g.node && factor.node != nullptr ? kernels_of<T, Both> : kernels_of<T, First>, operands,
            shape == loop_ ? nullptr : &sum, RunMode::normal);
    }

    /// Takes the gradient back through the reduction, to the elements that it folds.
    void enter(const ReductionNode<T, Device>& node) {
        const Reducer<T>& reducer = *node.reduce().reducer;
        loop_ = node.loop();
        const Layout kept = node.reduce().kept(loop_);
        if (node.shape.rank() > 0 && node.shape != kept.shape) {
            gradient_ = part_at<T, Device>(gradient_, kept);
        }
        const V g = wrap<V>(gradient_);
        if (reducer.averages && kept.size > 0) {
            const auto share = [](auto total, auto count) { return total / count; };
            gradient_ = handle_of(formula(share, g, size_of(loop_) / kept.size));
        } else if (reducer.vjp != nullptr) {
            Operands<max_statement_operands> operands;
            for (const Slot& slot : node.inputs) {
                operands.push("", slot);
            }
            const V x = wrap<V>(
                interpret<T, Device>(node.share(node.kernels().code()), operands, nullptr, mode_));
            gradient_ =
                handle_of(reducer.fold->identity == 1
                              ? times_others(g, x, kept.shape)
                              : product(g, share_of_extreme(detach(x), kept.shape, reducer)));
        }
    }

    static V product(const V& a, const V& b) {
        return formula([](auto x, auto y) { return chained(x, y); }, a, b);
    }

    static V share_of_extreme(const V& x, const Shape& kept, const Reducer<T>& reducer) {
        const V wins = formula([](auto a, auto most) { return IsExtreme::value(a, most); }, x,
                               reduced_to(x, kept, reducer));
        return formula([](auto won, auto ties) { return won / ties; }, wins,
                       reduced_to(wins, kept));
    }

    /// For each factor, g times the product of the others. Dividing it out of the whole would lose
    /// the derivatives by a small one, so this multiplies in pairs and goes back down that tree.
    // NOLINTNEXTLINE(misc-no-recursion): each call halves an axis
    static V times_others(const V& g, const V& x, const Shape& kept) {
        const Shape& shape = x.shape();
        const auto axis = static_cast<std::size_t>(
            std::mismatch(shape.begin(), shape.end(), kept.begin()).first - shape.begin());
        if (axis == shape.rank() || x.size() == 0) {
            return g;
        }
        const Index half = shape[axis] / 2;
        const Index odd = shape[axis] % 2;
        const auto place = [axis](const Shape& whole, Index first, Index count) {
            return slice_layout(dense_layout(whole), axis, {first, count});
        };
        const auto part = [&](const V& of, Index first, Index count) {
            return wrap<V>(part_at<T, Device>(handle_of(of), place(of.shape(), first, count)));
        };
        const auto joined = [&](std::initializer_list<V> parts, Index extent) {
            const Shape whole = splice(shape, axis, axis + 1, {extent});
            PoolVector<Handle> terms;
            PoolVector<Layout> places;
            Index first = 0;
            for (const V& term : parts) {
                terms.push_back(handle_of(term));
                places.push_back(place(whole, first, term.shape(axis)));
                first += term.shape(axis);
            }
            return wrap<V>(placed_sum<T, Device>(terms, std::move(places), whole));
        };
        const V a = part(x, 0, half);
        const V b = part(x, half, half);
        if (odd == 0) {
            const V above = times_others(g, product(a, b), kept);
            return joined({product(above, b), product(above, a)}, 2 * half);
        }
        const V above =
            times_others(g, joined({product(a, b), part(x, 2 * half, 1)}, half + 1), kept);
        const V pairs = part(above, 0, half);
        return joined({product(pairs, b), product(pairs, a), part(above, half, 1)}, 2 * half + 1);
    }

    const StatementNode<T, Device>& node_;
    Shape loop_;
    Handle gradient_;  // which broadcasts to the loop
    RunMode mode_;
};

}}  // namespace xg::detail::XGRAD_ISA
