// Elementwise exponentials, logarithms and special functions.
#pragma once

#include <xgrad/graph/expression.hpp>
#include <xgrad/math/scalar_ops.hpp>

namespace xg::detail::ops { inline namespace XGRAD_ISA {

struct Logaddexp {
    static constexpr std::string_view name = "logaddexp";
    static constexpr int cost = 40;
    /// a - b, but 0 for equal infinities.
    static auto gap(auto a, auto b) { return math::where(a == b && !math::isfinite(a), 0, a - b); }
    static auto value(auto a, auto b) { return math::maximum(a, b) + softplus_excess(gap(a, b)); }
    static auto partials(auto /*y*/, auto a, auto b) {
        const auto live = math::maximum(a, b) != -std::numeric_limits<double>::infinity();
        return std::tuple{math::only_if(live, math::sigmoid(gap(a, b))),
                          math::only_if(live, math::sigmoid(gap(b, a)))};
    }
};

struct Xlogy {
    static constexpr std::string_view name = "xlogy";
    static auto value(auto x, auto y) {
        return math::where(x == 0 && !math::isnan(y), 0, x * math::log(y));
    }
    static auto partials(auto /*result*/, auto x, auto y) {
        return std::tuple{math::only_if(x != 0 || y > 0, math::log(y)),
                          math::only_if(x != 0 || y > 0, x / y)};
    }
};

using ExponentialOps = List<Logaddexp, Xlogy>;

}}  // namespace xg::detail::ops::XGRAD_ISA

namespace xg { inline namespace XGRAD_ISA {

template <class A>
    requires detail::Arguments<A>
auto exp(A&& x) {
    return detail::elementwise<detail::ops::Exp>(std::forward<A>(x));
}

/// eˣ - 1, accurate near 0.
template <class A>
    requires detail::Arguments<A>
auto expm1(A&& x) {
    return detail::elementwise<detail::ops::Expm1>(std::forward<A>(x));
}

template <class A>
    requires detail::Arguments<A>
auto log(A&& x) {
    return detail::elementwise<detail::ops::Log>(std::forward<A>(x));
}

/// log(1 + x), accurate near 0.
template <class A>
    requires detail::Arguments<A>
auto log1p(A&& x) {
    return detail::elementwise<detail::ops::Log1p>(std::forward<A>(x));
}

/// log(eᵃ + eᵇ) without overflow. Where both are -inf, so is the result, with gradient 0.
template <class A, class B>
    requires detail::Arguments<A, B>
auto logaddexp(A&& a, B&& b) {
    return detail::elementwise<detail::ops::Logaddexp>(std::forward<A>(a), std::forward<B>(b));
}

/// x·log(y), and 0 where x is 0.
template <class A, class B>
    requires detail::Arguments<A, B>
auto xlogy(A&& x, B&& y) {
    return detail::elementwise<detail::ops::Xlogy>(std::forward<A>(x), std::forward<B>(y));
}

template <class A>
    requires detail::Arguments<A>
auto sinh(A&& x) {
    return detail::elementwise<detail::ops::Sinh>(std::forward<A>(x));
}

template <class A>
    requires detail::Arguments<A>
auto cosh(A&& x) {
    return detail::elementwise<detail::ops::Cosh>(std::forward<A>(x));
}

template <class A>
    requires detail::Arguments<A>
auto tanh(A&& x) {
    return detail::elementwise<detail::ops::Tanh>(std::forward<A>(x));
}

template <class A>
    requires detail::Arguments<A>
auto asinh(A&& x) {
    return detail::elementwise<detail::ops::Asinh>(std::forward<A>(x));
}

template <class A>
    requires detail::Arguments<A>
auto acosh(A&& x) {
    return detail::elementwise<detail::ops::Acosh>(std::forward<A>(x));
}

template <class A>
    requires detail::Arguments<A>
auto atanh(A&& x) {
    return detail::elementwise<detail::ops::Atanh>(std::forward<A>(x));
}

template <class A>
    requires detail::Arguments<A>
auto erf(A&& x) {
    return detail::elementwise<detail::ops::Erf>(std::forward<A>(x));
}

/// 1 - erf(x), accurate for large x.
template <class A>
    requires detail::Arguments<A>
auto erfc(A&& x) {
    return detail::elementwise<detail::ops::Erfc>(std::forward<A>(x));
}

/// log|Γ(x)|.
template <class A>
    requires detail::Arguments<A>
auto lgamma(A&& x) {
    return detail::elementwise<detail::ops::Lgamma>(std::forward<A>(x));
}

/// The derivative of `lgamma`.
template <class A>
    requires detail::Arguments<A>
auto digamma(A&& x) {
    return detail::elementwise<detail::ops::Digamma>(std::forward<A>(x));
}

}}  // namespace xg::XGRAD_ISA
