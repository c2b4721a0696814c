// How a formula is written once for arrays, for the numbers of scalar code, and for plain numbers.
// All is inlined, so that a Real stays in registers and the terms of literals are folded.
#pragma once

#include <xgrad/math/density_parts.hpp>
#include <xgrad/ops/cast.hpp>
#include <xgrad/ops/reduce.hpp>
#include <xgrad/scalar/cmath.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

template <class A>
concept Quantity = ArrayLike<A> || Arithmetic<A> || ScalarNumber<A>;

template <class A>
concept HoldsIndices = Native<A> && OfType<A, std::int64_t>;

/// The element type and device of a call in which Indices stand for counts.
template <class... A>
using RealsAmong = Common<std::conditional_t<HoldsIndices<A>, int, A>...>;

template <class C, class A>
[[XGRAD_INLINE]] inline auto as_term(const A& x) {
    if constexpr (Arithmetic<A>) {
        return static_cast<double>(x);
    } else if constexpr (ScalarNumber<A>) {
        return x;
    } else if constexpr (HoldsIndices<A>) {
        return xg::cast<typename C::T>(x.template to<typename C::Device>());
    } else if constexpr (Native<A>) {
        return reusable(x);
    } else {
        return eager<C>(x);
    }
}

/// The arguments of a formula, in forms that it can use several times.
template <class... A>
[[XGRAD_INLINE]] inline auto terms(const A&... x) {
    static_assert(!(ArrayLike<A> || ...) || !(ScalarNumber<A> || ...),
                  "a Real or a Dual cannot meet an array: call this for each element");
    return std::tuple{as_term<RealsAmong<A...>>(x)...};
}

/// An op on any of those. On arrays it is lazy, so that the whole formula is one statement.
template <class Op, class... A>
[[XGRAD_INLINE]] inline auto of(A&&... x) {
    if constexpr ((ArrayLike<A> || ...)) {
        return elementwise<Op>(std::forward<A>(x)...);
    } else if constexpr ((ScalarNumber<std::remove_cvref_t<A>> || ...)) {
        return scalar_op<Op>(x...);
    } else {
        return static_cast<double>(Op::value(static_cast<double>(x)...));
    }
}

/// The logarithm of a parameter that must be positive.
[[XGRAD_INLINE]] inline auto log_of(const auto& parameter) {
    return of<ops::Log>(of<ops::Positive>(parameter));
}

[[XGRAD_INLINE]] inline auto standardized(const auto& y, const auto& location, const auto& scale) {
    return (y - of<ops::Finite>(location)) / of<ops::Positive>(scale);
}

}}  // namespace xg::detail::XGRAD_ISA
