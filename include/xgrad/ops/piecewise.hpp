// Elementwise ops with kinks and steps. None loses a NaN that it selects.
#pragma once

#include <xgrad/graph/expression.hpp>
#include <xgrad/math/scalar_ops.hpp>

namespace xg::detail::ops { inline namespace XGRAD_ISA {

struct Sign {
    static constexpr std::string_view name = "sign";
    static constexpr int cost = 2;
    static auto value(auto x) { return math::sign(x); }
    static auto partials(auto /*y*/, auto /*x*/) { return std::tuple{math::zero}; }
};

struct Minimum {
    static constexpr std::string_view name = "minimum";
    static constexpr int cost = 2;
    static auto value(auto a, auto b) { return math::minimum(a, b); }
    static auto partials(auto /*y*/, auto a, auto b) {
        const auto share = math::where(a == b, 0.5, 1);
        return std::tuple{math::only_if(!(a > b), share), math::only_if(!(b > a), share)};
    }
};

struct Maximum {
    static constexpr std::string_view name = "maximum";
    static constexpr int cost = 2;
    static auto value(auto a, auto b) { return math::maximum(a, b); }
    static auto partials(auto /*y*/, auto a, auto b) {
        const auto share = math::where(a == b, 0.5, 1);
        return std::tuple{math::only_if(!(a < b), share), math::only_if(!(b < a), share)};
    }
};

struct Clip {
    static constexpr std::string_view name = "clip";
    static constexpr int cost = 4;
    static auto value(auto x, auto lo, auto hi) { return math::minimum(math::maximum(x, lo), hi); }
    static auto partials(auto /*y*/, auto x, auto lo, auto hi) {
        const auto below = x < lo;
        const auto above = x > hi || lo > hi;
        return std::tuple{math::only_if(!(below || above)), math::only_if(below && !above),
                          math::only_if(above)};
    }
};

using PiecewiseOps = List<Sign, Minimum, Maximum, Clip>;

}}  // namespace xg::detail::ops::XGRAD_ISA

namespace xg { inline namespace XGRAD_ISA {

/// |x|. Its gradient at 0 is 0.
template <class A>
    requires detail::Arguments<A>
auto abs(A&& x) {
    return detail::elementwise<detail::ops::Abs>(std::forward<A>(x));
}

/// -1, 0 or 1, with gradient 0.
template <class A>
    requires detail::Arguments<A>
auto sign(A&& x) {
    return detail::elementwise<detail::ops::Sign>(std::forward<A>(x));
}

/// The largest whole number not above x, with gradient 0.
template <class A>
    requires detail::Arguments<A>
auto floor(A&& x) {
    return detail::elementwise<detail::ops::Floor>(std::forward<A>(x));
}

/// The least whole number not below x, with gradient 0.
template <class A>
    requires detail::Arguments<A>
auto ceil(A&& x) {
    return detail::elementwise<detail::ops::Ceil>(std::forward<A>(x));
}

/// The nearest whole number, and the even one of two, with gradient 0.
template <class A>
    requires detail::Arguments<A>
auto round(A&& x) {
    return detail::elementwise<detail::ops::Nearbyint>(std::forward<A>(x));
}

/// The smaller operand. Equal ones share the gradient.
template <class A, class B>
    requires detail::Arguments<A, B>
auto minimum(A&& a, B&& b) {
    return detail::elementwise<detail::ops::Minimum>(std::forward<A>(a), std::forward<B>(b));
}

/// The larger operand. Equal ones share the gradient.
template <class A, class B>
    requires detail::Arguments<A, B>
auto maximum(A&& a, B&& b) {
    return detail::elementwise<detail::ops::Maximum>(std::forward<A>(a), std::forward<B>(b));
}

/// x held within [lo, hi]; hi where the bounds cross. At a bound, x gets the gradient.
template <class A, class B, class C>
    requires detail::Arguments<A, B, C>
auto clip(A&& x, B&& lo, C&& hi) {
    return detail::elementwise<detail::ops::Clip>(std::forward<A>(x), std::forward<B>(lo),
                                                  std::forward<C>(hi));
}

/// a where the condition is not 0, else b. The other branch gets exactly no gradient, even if it
/// is infinite or NaN.
template <class A, class B, class C>
    requires detail::Arguments<A, B, C>
auto where(A&& condition, B&& a, C&& b) {
    return detail::elementwise<detail::ops::Where>(std::forward<A>(condition), std::forward<B>(a),
                                                   std::forward<C>(b));
}

}}  // namespace xg::XGRAD_ISA
