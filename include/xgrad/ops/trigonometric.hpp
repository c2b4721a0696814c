// Elementwise trigonometric functions, in radians.
#pragma once

#include <xgrad/graph/expression.hpp>

namespace xg { inline namespace XGRAD_ISA {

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

}}  // namespace xg::XGRAD_ISA
