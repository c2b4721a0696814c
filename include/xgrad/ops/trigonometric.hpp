// Elementwise trigonometric functions, in radians.
#pragma once

#include <xgrad/graph/expression.hpp>

namespace xg::detail::ops::inline XGRAD_ISA {

struct Sin {
    static constexpr std::string_view name = "sin";
    static auto value(auto x) { return math::sin(x); }
    static auto partials(auto /*y*/, auto x) { return std::tuple{math::cos(x)}; }
};

struct Cos {
    static constexpr std::string_view name = "cos";
    static auto value(auto x) { return math::cos(x); }
    static auto partials(auto /*y*/, auto x) { return std::tuple{-math::sin(x)}; }
};

struct Tan {
    static constexpr std::string_view name = "tan";
    static auto value(auto x) { return math::tan(x); }
    static auto partials(auto y, auto /*x*/) { return std::tuple{1 + y * y}; }
};

struct Asin {
    static constexpr std::string_view name = "asin";
    static auto value(auto x) { return math::asin(x); }
    static auto partials(auto /*y*/, auto x) { return std::tuple{math::rsqrt((1 - x) * (1 + x))}; }
};

struct Acos {
    static constexpr std::string_view name = "acos";
    static auto value(auto x) { return math::acos(x); }
    static auto partials(auto /*y*/, auto x) { return std::tuple{-math::rsqrt((1 - x) * (1 + x))}; }
};

struct Atan {
    static constexpr std::string_view name = "atan";
    static auto value(auto x) { return math::atan(x); }
    static auto partials(auto /*y*/, auto x) { return std::tuple{1 / (1 + x * x)}; }
};

struct Atan2 {
    static constexpr std::string_view name = "atan2";
    static constexpr int cost = 30;
    static auto value(auto y, auto x) { return math::atan2(y, x); }
    static auto partials(auto /*result*/, auto y, auto x) {
        const auto r = math::hypot(x, y);
        return std::tuple{math::only_if(r != 0, x / r / r), math::only_if(r != 0, -y / r / r)};
    }
};

}  // namespace xg::detail::ops::inline XGRAD_ISA

namespace xg::inline XGRAD_ISA {

template <class A>
    requires detail::Arguments<A>
auto sin(A&& x) {
    return detail::elementwise<detail::ops::Sin>(std::forward<A>(x));
}

template <class A>
    requires detail::Arguments<A>
auto cos(A&& x) {
    return detail::elementwise<detail::ops::Cos>(std::forward<A>(x));
}

template <class A>
    requires detail::Arguments<A>
auto tan(A&& x) {
    return detail::elementwise<detail::ops::Tan>(std::forward<A>(x));
}

template <class A>
    requires detail::Arguments<A>
auto asin(A&& x) {
    return detail::elementwise<detail::ops::Asin>(std::forward<A>(x));
}

template <class A>
    requires detail::Arguments<A>
auto acos(A&& x) {
    return detail::elementwise<detail::ops::Acos>(std::forward<A>(x));
}

template <class A>
    requires detail::Arguments<A>
auto atan(A&& x) {
    return detail::elementwise<detail::ops::Atan>(std::forward<A>(x));
}

/// The angle of the point (x, y). Its gradient at the origin is 0.
template <class A, class B>
    requires detail::Arguments<A, B>
auto atan2(A&& y, B&& x) {
    return detail::elementwise<detail::ops::Atan2>(std::forward<A>(y), std::forward<B>(x));
}

}  // namespace xg::inline XGRAD_ISA
