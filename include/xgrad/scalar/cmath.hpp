// The functions of <cmath> on Duals, Reals and the numbers of vmap, found by ADL. At kinks they
// follow the array ops of the same name.
#pragma once

#include <xgrad/scalar/number.hpp>

#include <algorithm>

namespace xg::detail { inline namespace XGRAD_ISA {

/// The number type among some operands. The others are its constants.
template <class A, class... More>
struct ScalarAmong : std::type_identity<A> {};

template <class A, class B, class... More>
    requires(!ScalarNumber<A> ||
             requires { requires std::same_as<A, typename ScalarRule<B>::Value>; })
struct ScalarAmong<A, B, More...> : ScalarAmong<B, More...> {};

template <class... A>
concept ScalarOperands =
    (ScalarNumber<A> || ...) && (std::convertible_to<A, typename ScalarAmong<A...>::type> && ...);

template <class Op, class... A>
[[XGRAD_INLINE]] inline auto scalar_op(const A&... x) {
    return ScalarRule<typename ScalarAmong<A...>::type>::template apply<Op>(x...);
}

}}  // namespace xg::detail::XGRAD_ISA

namespace xg { inline namespace XGRAD_ISA {

auto sqrt(const detail::ScalarNumber auto& x) {
    return detail::scalar_op<detail::ops::Sqrt>(x);
}
auto cbrt(const detail::ScalarNumber auto& x) {
    return detail::scalar_op<detail::ops::Cbrt>(x);
}
auto exp(const detail::ScalarNumber auto& x) {
    return detail::scalar_op<detail::ops::Exp>(x);
}
auto exp2(const detail::ScalarNumber auto& x) {
    return detail::scalar_op<detail::ops::Exp2>(x);
}
auto expm1(const detail::ScalarNumber auto& x) {
    return detail::scalar_op<detail::ops::Expm1>(x);
}
auto log(const detail::ScalarNumber auto& x) {
    return detail::scalar_op<detail::ops::Log>(x);
}
auto log2(const detail::ScalarNumber auto& x) {
    return detail::scalar_op<detail::ops::Log2>(x);
}
auto log10(const detail::ScalarNumber auto& x) {
    return detail::scalar_op<detail::ops::Log10>(x);
}
auto log1p(const detail::ScalarNumber auto& x) {
    return detail::scalar_op<detail::ops::Log1p>(x);
}
auto logb(const detail::ScalarNumber auto& x) {
    return detail::scalar_op<detail::ops::Logb>(x);
}
auto sin(const detail::ScalarNumber auto& x) {
    return detail::scalar_op<detail::ops::Sin>(x);
}
auto cos(const detail::ScalarNumber auto& x) {
    return detail::scalar_op<detail::ops::Cos>(x);
}
auto tan(const detail::ScalarNumber auto& x) {
    return detail::scalar_op<detail::ops::Tan>(x);
}
auto asin(const detail::ScalarNumber auto& x) {
    return detail::scalar_op<detail::ops::Asin>(x);
}
auto acos(const detail::ScalarNumber auto& x) {
    return detail::scalar_op<detail::ops::Acos>(x);
}
auto atan(const detail::ScalarNumber auto& x) {
    return detail::scalar_op<detail::ops::Atan>(x);
}
auto sinh(const detail::ScalarNumber auto& x) {
    return detail::scalar_op<detail::ops::Sinh>(x);
}
auto cosh(const detail::ScalarNumber auto& x) {
    return detail::scalar_op<detail::ops::Cosh>(x);
}
auto tanh(const detail::ScalarNumber auto& x) {
    return detail::scalar_op<detail::ops::Tanh>(x);
}
auto asinh(const detail::ScalarNumber auto& x) {
    return detail::scalar_op<detail::ops::Asinh>(x);
}
auto acosh(const detail::ScalarNumber auto& x) {
    return detail::scalar_op<detail::ops::Acosh>(x);
}
auto atanh(const detail::ScalarNumber auto& x) {
    return detail::scalar_op<detail::ops::Atanh>(x);
}
auto erf(const detail::ScalarNumber auto& x) {
    return detail::scalar_op<detail::ops::Erf>(x);
}
auto erfc(const detail::ScalarNumber auto& x) {
    return detail::scalar_op<detail::ops::Erfc>(x);
}
auto lgamma(const detail::ScalarNumber auto& x) {
    return detail::scalar_op<detail::ops::Lgamma>(x);
}
auto tgamma(const detail::ScalarNumber auto& x) {
    return detail::scalar_op<detail::ops::Tgamma>(x);
}
auto digamma(const detail::ScalarNumber auto& x) {
    return detail::scalar_op<detail::ops::Digamma>(x);
}
auto softplus(const detail::ScalarNumber auto& x) {
    return detail::scalar_op<detail::ops::Softplus>(x);
}
auto abs(const detail::ScalarNumber auto& x) {
    return detail::scalar_op<detail::ops::Abs>(x);
}
auto floor(const detail::ScalarNumber auto& x) {
    return detail::scalar_op<detail::ops::Floor>(x);
}
auto ceil(const detail::ScalarNumber auto& x) {
    return detail::scalar_op<detail::ops::Ceil>(x);
}
auto trunc(const detail::ScalarNumber auto& x) {
    return detail::scalar_op<detail::ops::Trunc>(x);
}
auto round(const detail::ScalarNumber auto& x) {
    return detail::scalar_op<detail::ops::Round>(x);
}
auto nearbyint(const detail::ScalarNumber auto& x) {
    return detail::scalar_op<detail::ops::Nearbyint>(x);
}
auto fabs(const detail::ScalarNumber auto& x) {
    return detail::scalar_op<detail::ops::Abs>(x);
}
auto rint(const detail::ScalarNumber auto& x) {
    return detail::scalar_op<detail::ops::Nearbyint>(x);
}
auto sigmoid(const detail::ScalarNumber auto& x) {
    return detail::scalar_op<detail::ops::Logistic>(x);
}
auto square(const detail::ScalarNumber auto& x) {
    return detail::scalar_op<detail::ops::Square>(x);
}

template <class A, class B>
    requires detail::ScalarOperands<A, B>
auto pow(const A& a, const B& b) {
    return detail::scalar_op<detail::ops::Pow>(a, b);
}

template <class A, class B>
    requires detail::ScalarOperands<A, B>
auto hypot(const A& a, const B& b) {
    return detail::scalar_op<detail::ops::Hypot>(a, b);
}

template <class A, class B>
    requires detail::ScalarOperands<A, B>
auto atan2(const A& a, const B& b) {
    return detail::scalar_op<detail::ops::Atan2>(a, b);
}

template <class A, class B>
    requires detail::ScalarOperands<A, B>
auto fmin(const A& a, const B& b) {
    return detail::scalar_op<detail::ops::Fmin>(a, b);
}

template <class A, class B>
    requires detail::ScalarOperands<A, B>
auto fmax(const A& a, const B& b) {
    return detail::scalar_op<detail::ops::Fmax>(a, b);
}

template <class A, class B>
    requires detail::ScalarOperands<A, B>
auto fmod(const A& a, const B& b) {
    return detail::scalar_op<detail::ops::Fmod>(a, b);
}

template <class A, class B>
    requires detail::ScalarOperands<A, B>
auto remainder(const A& a, const B& b) {
    return detail::scalar_op<detail::ops::Remainder>(a, b);
}

template <class A, class B>
    requires detail::ScalarOperands<A, B>
auto nextafter(const A& a, const B& b) {
    return detail::scalar_op<detail::ops::Nextafter>(a, b);
}

template <class A, class B>
    requires detail::ScalarOperands<A, B>
auto fdim(const A& a, const B& b) {
    return detail::scalar_op<detail::ops::Larger>(a - b, 0);
}

template <class A, class B>
    requires detail::ScalarOperands<A, B>
auto copysign(const A& a, const B& b) {
    using N = typename detail::ScalarAmong<A, B>::type;
    using detail::ops::Unit;
    return a * (detail::scalar_op<Unit>(N(a)) * detail::scalar_op<Unit>(N(b)));
}

template <class A, class B, class C>
    requires detail::ScalarOperands<A, B, C>
auto fma(const A& a, const B& b, const C& c) {
    return a * b + c;
}

template <class A, class B, class C>
    requires detail::ScalarOperands<A, B, C>
auto lerp(const A& a, const B& b, const C& t) {
    return a * (1 - t) + b * t;
}

template <class A, class B, class C>
    requires detail::ScalarOperands<A, B, C>
auto hypot(const A& a, const B& b, const C& c) {
    using N = typename detail::ScalarAmong<A, B, C>::type;
    // The inner one must not be at its kink.
    return N(a) == 0 && N(b) == 0 ? hypot(hypot(N(c), a), b) : hypot(hypot(N(a), b), c);
}

auto nexttoward(const detail::ScalarNumber auto& x, long double to) {
    return nextafter(x, to);
}
auto ldexp(const detail::ScalarNumber auto& x, int e) {
    return detail::scalar_op<detail::ops::Ldexp>(x, std::clamp(e, -99999, 99999));
}
auto scalbn(const detail::ScalarNumber auto& x, int e) {
    return ldexp(x, e);
}
auto scalbln(const detail::ScalarNumber auto& x, long e) {
    return ldexp(x, static_cast<int>(std::clamp(e, -99999L, 99999L)));
}

auto frexp(const detail::ScalarNumber auto& x, int* e) {
    std::frexp(value_of(x), e);
    return ldexp(x, -*e);
}

template <detail::ScalarNumber N>
N modf(const N& x, N* whole) {
    const N part = trunc(x);
    const N fraction = abs(x) == std::numeric_limits<double>::infinity() ? N(0) : x - part;
    *whole = part;
    return fraction;
}

template <class A, class B>
    requires detail::ScalarOperands<A, B>
auto remquo(const A& a, const B& b, int* quotient) {
    std::remquo(value_of(a), value_of(b), quotient);
    return remainder(a, b);
}

// These look at the value.

long lround(const detail::ScalarNumber auto& x) {
    return std::lround(value_of(round(x)));
}
long long llround(const detail::ScalarNumber auto& x) {
    return std::llround(value_of(round(x)));
}
long lrint(const detail::ScalarNumber auto& x) {
    return std::lrint(value_of(rint(x)));
}
long long llrint(const detail::ScalarNumber auto& x) {
    return std::llrint(value_of(rint(x)));
}
int ilogb(const detail::ScalarNumber auto& x) {
    return std::ilogb(value_of(x));
}
int fpclassify(const detail::ScalarNumber auto& x) {
    return static_cast<int>(value_of(detail::scalar_op<detail::ops::Classify>(x)));
}
bool isnan(const detail::ScalarNumber auto& x) {
    return math::isnan(x);
}
bool isfinite(const detail::ScalarNumber auto& x) {
    return math::isfinite(x);
}
bool isinf(const detail::ScalarNumber auto& x) {
    return abs(x) == std::numeric_limits<double>::infinity();
}
bool isnormal(const detail::ScalarNumber auto& x) {
    return fpclassify(x) == FP_NORMAL;
}
bool signbit(const detail::ScalarNumber auto& x) {
    return detail::scalar_op<detail::ops::Unit>(x) < 0;
}

template <class A, class B>
    requires detail::ScalarOperands<A, B>
bool isless(const A& a, const B& b) {
    return a < b;
}

template <class A, class B>
    requires detail::ScalarOperands<A, B>
bool islessequal(const A& a, const B& b) {
    return a <= b;
}

template <class A, class B>
    requires detail::ScalarOperands<A, B>
bool isgreater(const A& a, const B& b) {
    return a > b;
}

template <class A, class B>
    requires detail::ScalarOperands<A, B>
bool isgreaterequal(const A& a, const B& b) {
    return a >= b;
}

template <class A, class B>
    requires detail::ScalarOperands<A, B>
bool islessgreater(const A& a, const B& b) {
    return a < b || a > b;
}

template <class A, class B>
    requires detail::ScalarOperands<A, B>
bool isunordered(const A& a, const B& b) {
    return !(a <= b || a > b);
}

}}  // namespace xg::XGRAD_ISA
