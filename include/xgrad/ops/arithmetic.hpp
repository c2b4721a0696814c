// Elementwise arithmetic, powers and roots.
#pragma once

#include <xgrad/graph/expression.hpp>

namespace xg::detail::ops { inline namespace XGRAD_ISA {

struct Rsqrt {
    static constexpr std::string_view name = "rsqrt";
    static constexpr int cost = 9;
    static auto value(auto x) { return math::rsqrt(x); }
    static auto partials(auto y, auto /*x*/) { return std::tuple{-0.5 * y * y * y}; }
};

using ArithmeticOps = List<Rsqrt>;

}}  // namespace xg::detail::ops::XGRAD_ISA

namespace xg { inline namespace XGRAD_ISA {

template <class A, class B>
    requires detail::OperatorArguments<A, B>
auto operator+(A&& a, B&& b) {
    return detail::elementwise<detail::ops::Add>(std::forward<A>(a), std::forward<B>(b));
}

template <class A, class B>
    requires detail::OperatorArguments<A, B>
auto operator-(A&& a, B&& b) {
    return detail::elementwise<detail::ops::Subtract>(std::forward<A>(a), std::forward<B>(b));
}

template <class A, class B>
    requires detail::OperatorArguments<A, B>
auto operator*(A&& a, B&& b) {
    return detail::elementwise<detail::ops::Multiply>(std::forward<A>(a), std::forward<B>(b));
}

template <class A, class B>
    requires detail::OperatorArguments<A, B>
auto operator/(A&& a, B&& b) {
    return detail::elementwise<detail::ops::Divide>(std::forward<A>(a), std::forward<B>(b));
}

template <class A>
    requires detail::OperatorArguments<A>
auto operator-(A&& x) {
    return detail::elementwise<detail::ops::Negate>(std::forward<A>(x));
}

template <class A>
    requires detail::Arguments<A>
auto square(A&& x) {
    return detail::elementwise<detail::ops::Square>(std::forward<A>(x));
}

template <class A>
    requires detail::Arguments<A>
auto sqrt(A&& x) {
    return detail::elementwise<detail::ops::Sqrt>(std::forward<A>(x));
}

/// 1/√x.
template <class A>
    requires detail::Arguments<A>
auto rsqrt(A&& x) {
    return detail::elementwise<detail::ops::Rsqrt>(std::forward<A>(x));
}

/// xᵖ. Either may be a number.
template <class A, class B>
    requires detail::Arguments<A, B>
auto pow(A&& x, B&& p) {
    return detail::elementwise<detail::ops::Pow>(std::forward<A>(x), std::forward<B>(p));
}

/// √(a² + b²) without overflow. Its gradient at the origin is 0.
template <class A, class B>
    requires detail::Arguments<A, B>
auto hypot(A&& a, B&& b) {
    return detail::elementwise<detail::ops::Hypot>(std::forward<A>(a), std::forward<B>(b));
}

}}  // namespace xg::XGRAD_ISA
