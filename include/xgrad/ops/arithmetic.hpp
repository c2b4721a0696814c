// Elementwise arithmetic, powers and roots.
#pragma once

#include <xgrad/graph/expression.hpp>

namespace xg::detail::ops::inline XGRAD_ISA {

struct Add {
    static constexpr std::string_view name = "add";
    static constexpr Linearity linearity = Linearity::joint;
    static constexpr int cost = 1;
    static auto value(auto a, auto b) { return a + b; }
    static auto partials(auto /*y*/, auto /*a*/, auto /*b*/) {
        return std::tuple{math::one, math::one};
    }
};

struct Subtract {
    static constexpr std::string_view name = "subtract";
    static constexpr Linearity linearity = Linearity::joint;
    static constexpr int cost = 1;
    static auto value(auto a, auto b) { return a - b; }
    static auto partials(auto /*y*/, auto /*a*/, auto /*b*/) {
        return std::tuple{math::one, math::minus_one};
    }
};

struct Multiply {
    static constexpr std::string_view name = "multiply";
    static constexpr Linearity linearity = Linearity::each;
    static constexpr int cost = 1;
    static auto value(auto a, auto b) { return a * b; }
    static auto partials(auto /*y*/, auto a, auto b) { return std::tuple{b, a}; }
};

struct Divide {
    static constexpr std::string_view name = "divide";
    static constexpr Linearity linearity = Linearity::first;
    static constexpr int cost = 4;
    static auto value(auto a, auto b) { return a / b; }
    static auto partials(auto y, auto /*a*/, auto b) { return std::tuple{1 / b, -y / b}; }
};

struct Negate {
    static constexpr std::string_view name = "negate";
    static constexpr Linearity linearity = Linearity::joint;
    static constexpr int cost = 1;
    static auto value(auto x) { return -x; }
    static auto partials(auto /*y*/, auto /*x*/) { return std::tuple{math::minus_one}; }
};

struct Square {
    static constexpr std::string_view name = "square";
    static constexpr int cost = 1;
    static auto value(auto x) { return x * x; }
    static auto partials(auto /*y*/, auto x) { return std::tuple{x + x}; }
};

struct Sqrt {
    static constexpr std::string_view name = "sqrt";
    static constexpr int cost = 5;
    static auto value(auto x) { return math::sqrt(x); }
    static auto partials(auto y, auto /*x*/) { return std::tuple{0.5 / y}; }
};

struct Rsqrt {
    static constexpr std::string_view name = "rsqrt";
    static constexpr int cost = 9;
    static auto value(auto x) { return math::rsqrt(x); }
    static auto partials(auto y, auto /*x*/) { return std::tuple{-0.5 * y * y * y}; }
};

// d/dx = p·xᵖ⁻¹, taken as 0 at p = 0. d/dp = y·log(x), taken as 0 at x = 0, p ≥ 0.
struct Pow {
    static constexpr std::string_view name = "pow";
    static constexpr int cost = 40;
    static auto value(auto x, auto p) { return math::pow(x, p); }
    static auto partials(auto y, auto x, auto p) {
        return std::tuple{math::only_if(p != 0, p * math::pow(x, p - 1)),
                          math::only_if(x != 0 || p < 0, y * math::log(x))};
    }
};

struct Hypot {
    static constexpr std::string_view name = "hypot";
    static auto value(auto a, auto b) { return math::hypot(a, b); }
    static auto partials(auto y, auto a, auto b) {
        return std::tuple{math::only_if(y != 0, a / y), math::only_if(y != 0, b / y)};
    }
};

}  // namespace xg::detail::ops::inline XGRAD_ISA

namespace xg::inline XGRAD_ISA {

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

}  // namespace xg::inline XGRAD_ISA
