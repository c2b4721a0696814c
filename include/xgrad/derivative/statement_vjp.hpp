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
            const V weights = reducer.fold->identity == 1
                                  ? product_of_others(x, kept.shape, reducer)
                                  : share_of_extreme(detach(x), kept.shape, reducer);
            gradient_ =
                handle_of(formula([](auto a, auto b) { return chained(a, b); }, g, weights));
        }
    }

    static V share_of_extreme(const V& x, const Shape& kept, const Reducer<T>& reducer) {
        const V wins = formula([](auto a, auto most) { return IsExtreme::value(a, most); }, x,
                               reduced_to(x, kept, reducer));
        return formula([](auto won, auto ties) { return won / ties; }, wins,
                       reduced_to(wins, kept));
    }

    /// The factors that are not 0 are divided out. Those that are 0 still have derivatives, so the
    /// product of n of them is written in their power sums s₁, s₂, s₃ (Newton's identities). Past
    /// n = 3 it stands as NaN·s₁⁴, which is 0 up to the order at which it would matter.
    static V product_of_others(const V& x, const Shape& kept, const Reducer<T>& reducer) {
        const V rest = formula([](auto a) { return math::where(a == 0, 1, a); }, x);
        const auto power = [](auto a, auto n) {
            return math::where(
                a != 0, 0,
                math::where(n == 0, 1, a * math::where(n == 1, 1, a * math::where(n == 2, 1, a))));
        };
        const auto sum = [&](int n) { return reduced_to(formula(power, x, n), kept); };
        const auto others = [](auto a, auto nonzero, auto product, auto zeros, auto p1, auto p2,
                               auto p3) {
            using N = decltype(a);
            const N own = math::where(a == 0, a, 0);
            const N n = zeros - math::where(a == 0, 1, 0);
            const N s1 = p1 - own;
            const N s2 = p2 - own * own;
            const N s3 = p3 - own * own * own;
            const N many = chained(N(std::numeric_limits<double>::quiet_NaN()), s1 * s1 * s1 * s1);
            const N several =
                math::where(n == 2, (s1 * s1 - s2) / 2,
                            math::where(n == 3, (s1 * (s1 * s1 - 3 * s2) + 2 * s3) / 6, many));
            return chained(product / nonzero,
                           math::where(n == 0, 1, math::where(n == 1, s1, several)));
        };
        return formula(others, x, rest, reduced_to(rest, kept, reducer), detach(sum(0)), sum(1),
                       sum(2), sum(3));
    }

    const StatementNode<T, Device>& node_;
    Shape loop_;
    Handle gradient_;  // which broadcasts to the loop
    RunMode mode_;
};

}}  // namespace xg::detail::XGRAD_ISA
