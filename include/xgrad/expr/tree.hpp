// A statement's tree as an empty type, and how one number is evaluated and pulled back through it.
#pragma once

#include <xgrad/math/chain_rule.hpp>

#include <tuple>
#include <utility>

namespace xg::detail { inline namespace XGRAD_ISA {

/// What an operand is known to be from its type. A `sum` is a variable whose value may be pending.
enum class Kind : std::uint8_t { number, data, variable, sum };

/// `varying` has a bit for each operand that is no constant.
constexpr bool is_linear(Linearity linearity, unsigned varying) {
    return linearity == Linearity::joint ||
           (linearity == Linearity::each && (varying & (varying - 1)) == 0) ||
           (linearity == Linearity::first && varying == 1);
}

/// What an evaluation does about its costly ops.
enum class Costly : std::uint8_t { compute, keep, recall };

namespace sealed {

/// An operand. Operands are numbered from left to right, and their values are held elsewhere.
template <Kind kind>
struct Operand {
    static constexpr std::size_t operands = 1;
    static constexpr std::size_t ops = 0;
    static constexpr int cost = 0;
    static constexpr std::uint64_t costly = 0;
    static constexpr std::uint64_t numbers = kind == Kind::number ? 1 : 0;
    static constexpr std::uint64_t variables = kind >= Kind::variable ? 1 : 0;
    static constexpr bool has_sums = kind == Kind::sum;
    static constexpr bool is_affine = true;

    template <std::size_t operand, std::size_t node, Costly how, class Frame>
    static void eval(Frame& frame) {
        frame.values[node] = frame.template load<operand, kind>();
    }

    template <std::size_t operand, std::size_t node, class N, class Frame>
    static void vjp(Frame& frame, N adjoint) {
        frame.terms[operand] = adjoint;
    }
};

/// An elementwise op applied to subtrees. Nodes are numbered in post-order.
template <class Op, class Positions, class... Children>
struct ApplyAt;

template <class Op, std::size_t... i, class... Children>
struct ApplyAt<Op, std::index_sequence<i...>, Children...> {
    static constexpr std::size_t operands = (Children::operands + ...);
    static constexpr std::size_t ops = (Children::ops + ...) + 1;

    template <std::size_t child>
    static constexpr std::size_t operands_before = ((i < child ? Children::operands : 0) + ...);
    template <std::size_t child>
    static constexpr std::size_t nodes_before =
        ((i < child ? Children::operands + Children::ops : 0) + ...);

    static constexpr int cost = (Children::cost + ...) + cost_of<Op>();
    /// A bit for each node that is dearer to compute again than to keep.
    static constexpr std::uint64_t costly =
        ((Children::costly << nodes_before<i>) | ...) | std::uint64_t{keeps_value<Op>()}
                                                            << (operands + ops - 1);

    static constexpr std::uint64_t numbers = ((Children::numbers << operands_before<i>) | ...);
    static constexpr std::uint64_t variables = ((Children::variables << operands_before<i>) | ...);

    static constexpr bool has_sums = (Children::has_sums || ...);
    /// Whether no derivative depends on the value of a sum.
    static constexpr bool is_affine =
        !has_sums ||
        ((Children::is_affine && ...) &&
         is_linear(linearity_of<Op>(), ((Children::variables != 0 ? 1U << i : 0) | ...)));

    template <std::size_t operand, std::size_t node, Costly how, class Frame>
    static void eval(Frame& frame) {
        using N = typename Frame::Number;
        constexpr std::size_t self = node + operands + ops - 1;
        constexpr bool is_costly = keeps_value<Op>();
        (Children::template eval<operand + operands_before<i>, node + nodes_before<i>, how>(frame),
         ...);
        if constexpr (is_costly && how == Costly::recall) {
            frame.values[self] = N::load(frame.template kept<self>());
        } else {
            frame.values[self] = N(Op::value(N(frame.values[node + nodes_before<i + 1> - 1])...));
        }
        if constexpr (is_costly && how == Costly::keep) {
            frame.values[self].store(frame.template kept<self>());
        }
    }

    /// Passes `adjoint` down to the term of every variable operand. `eval` must have filled the
    /// frame.
    template <std::size_t operand, std::size_t node, class N, class Frame>
    static void vjp(Frame& frame, N adjoint) {
        const auto partials = Op::partials(N(frame.values[node + operands + ops - 1]),
                                           N(frame.values[node + nodes_before<i + 1> - 1])...);
        (vjp_of_child<Children, operand + operands_before<i>, node + nodes_before<i>>(
             frame, adjoint, std::get<i>(partials)),
         ...);
    }

private:
    template <class Child, std::size_t operand, std::size_t node, class Frame, class N, class P>
    static void vjp_of_child(Frame& frame, N adjoint, P partial) {
        if constexpr (Child::variables != 0 && !std::same_as<P, Zero>) {
            Child::template vjp<operand, node>(frame, chain_rule(adjoint, partial, frame.guarded));
        }
    }
};

}  // namespace sealed

using sealed::ApplyAt;
using sealed::Operand;

template <class Op, class... Children>
using Apply = ApplyAt<Op, std::index_sequence_for<Children...>, Children...>;

}}  // namespace xg::detail::XGRAD_ISA
