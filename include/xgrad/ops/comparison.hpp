// Elementwise comparisons and logic. They give 0 or 1 and have no gradient; any nonzero is true.
#pragma once

#include <xgrad/graph/expression.hpp>
#include <xgrad/ops/cast.hpp>

namespace xg::detail::ops { inline namespace XGRAD_ISA {

struct Greater : Test<Greater> {
    static constexpr std::string_view name = "greater";
    static auto holds(auto a, auto b) { return a > b; }
};

struct GreaterEqual : Test<GreaterEqual> {
    static constexpr std::string_view name = "greater_equal";
    static auto holds(auto a, auto b) { return a >= b; }
};

struct Isnan : Test<Isnan> {
    static constexpr std::string_view name = "isnan";
    static auto holds(auto x) { return math::isnan(x); }
};

struct Isfinite : Test<Isfinite> {
    static constexpr std::string_view name = "isfinite";
    static auto holds(auto x) { return math::isfinite(x); }
};

using Comparisons = List<Greater, GreaterEqual, Isnan, Isfinite>;

}}  // namespace xg::detail::ops::XGRAD_ISA

namespace xg { inline namespace XGRAD_ISA {

template <class A, class B>
    requires detail::OperatorArguments<A, B>
auto operator<(A&& a, B&& b) {
    return detail::elementwise<detail::ops::Less>(std::forward<A>(a), std::forward<B>(b));
}

template <class A, class B>
    requires detail::OperatorArguments<A, B>
auto operator<=(A&& a, B&& b) {
    return detail::elementwise<detail::ops::LessEqual>(std::forward<A>(a), std::forward<B>(b));
}

template <class A, class B>
    requires detail::OperatorArguments<A, B>
auto operator>(A&& a, B&& b) {
    return detail::elementwise<detail::ops::Greater>(std::forward<A>(a), std::forward<B>(b));
}

template <class A, class B>
    requires detail::OperatorArguments<A, B>
auto operator>=(A&& a, B&& b) {
    return detail::elementwise<detail::ops::GreaterEqual>(std::forward<A>(a), std::forward<B>(b));
}

/// 1 or 0. Two arrays of Indices are compared as doubles, which are exact up to 2^53, and give
/// those.
template <class A, class B>
    requires detail::Arguments<A, B>
auto equal(A&& a, B&& b) {
    if constexpr (detail::Native<A> && detail::Native<B> && detail::OfType<A, std::int64_t> &&
                  detail::OfType<B, std::int64_t>) {
        return detail::elementwise<detail::ops::Equal>(xg::cast<double>(a), xg::cast<double>(b));
    } else {
        return detail::elementwise<detail::ops::Equal>(std::forward<A>(a), std::forward<B>(b));
    }
}

template <class A, class B>
    requires detail::OperatorArguments<A, B>
auto operator&&(A&& a, B&& b) {
    return detail::elementwise<detail::ops::LogicalAnd>(std::forward<A>(a), std::forward<B>(b));
}

template <class A, class B>
    requires detail::OperatorArguments<A, B>
auto operator||(A&& a, B&& b) {
    return detail::elementwise<detail::ops::LogicalOr>(std::forward<A>(a), std::forward<B>(b));
}

template <class A>
    requires detail::OperatorArguments<A>
auto operator!(A&& x) {
    return detail::elementwise<detail::ops::LogicalNot>(std::forward<A>(x));
}

template <class A>
    requires detail::Arguments<A>
auto isnan(A&& x) {
    return detail::elementwise<detail::ops::Isnan>(std::forward<A>(x));
}

template <class A>
    requires detail::Arguments<A>
auto isfinite(A&& x) {
    return detail::elementwise<detail::ops::Isfinite>(std::forward<A>(x));
}

}}  // namespace xg::XGRAD_ISA
