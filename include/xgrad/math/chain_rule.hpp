// What an elementwise op says about itself, and how an adjoint passes through one of its partials.
#pragma once

#include <xgrad/math/functions.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

/// In which of its operands an op is linear: all together, or one while the others are constants.
enum class Linearity : std::uint8_t { none, joint, each, first };

template <class Op>
constexpr Linearity linearity_of() {
    if constexpr (requires { Op::linearity; }) {
        return Op::linearity;
    } else {
        return Linearity::none;
    }
}

/// The cost of an op that does not state one, as of an elementary function.
inline constexpr int default_cost = 20;

template <class Op>
constexpr int cost_of() {
    if constexpr (requires { Op::cost; }) {
        return Op::cost;
    } else {
        return default_cost;
    }
}

/// Whether backward should read an op's value where it can, and not compute it again. That gains
/// nothing for a cheap op, or for one whose partials compute most of it anyway.
template <class Op>
constexpr bool keeps_value() {
    if constexpr (requires { Op::keeps_value; }) {
        return Op::keeps_value;
    } else {
        return cost_of<Op>() >= default_cost;
    }
}

/// The adjoint of an op's operand. A zero adjoint stays zero whatever the partial, which is what
/// keeps the infinities and NaNs of unselected branches out of gradients. A zero partial does
/// likewise, so that it does not matter from which end a chain is multiplied. Unless it is
/// `guarded`, the result may be a NaN in place of such a zero.
template <class N, class Partial>
[[XGRAD_INLINE]] inline N chain_rule(N adjoint, Partial partial, bool guarded = true) {
    if constexpr (std::same_as<Partial, One>) {
        return adjoint;
    } else if constexpr (std::same_as<Partial, MinusOne>) {
        return -adjoint;
    } else if constexpr (requires { partial.mask; }) {
        return math::where(partial.mask, chain_rule(adjoint, partial.partial, guarded), 0);
    } else {
        return guarded ? chained(adjoint, N(partial)) : adjoint * N(partial);
    }
}

}}  // namespace xg::detail::XGRAD_ISA
