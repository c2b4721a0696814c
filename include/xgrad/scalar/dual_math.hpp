// The functions of <cmath> on Duals, found by ADL. At kinks they follow the ops of the same name.
#pragma once

#include <xgrad/scalar/dual.hpp>

#include <numbers>

namespace xg::detail { inline namespace XGRAD_ISA {

/// The derivative of `digamma`, from running its formula on a Dual.
template <class T>
T trigamma(const T& x) {
    if constexpr (IsDual<T>) {
        return simd::digamma_formula(Dual<T>::variable(x)).tangent[0];
    } else if constexpr (Real<T>) {
        return static_cast<T>(simd::digamma_formula(Dual<double>::variable(x)).tangent[0]);
    } else if constexpr (T::width == 1) {
        return trigamma(x.lanes);
    } else {
        return per_lane([](auto lane) { return trigamma(lane); }, x);
    }
}

/// The Dual type of two arguments, either of which may be a number.
template <class A, class B>
    requires(IsDual<A> || IsDual<B>)
using DualOf = NumberOf<A, B>;

}}  // namespace xg::detail::XGRAD_ISA

namespace xg { inline namespace XGRAD_ISA {

template <class T, std::size_t N>
Dual<T, N> sqrt(const Dual<T, N>& x) {
    const T y = math::sqrt(x.value);
    return x.chain(y, 1 / (y + y));
}

template <class T, std::size_t N>
Dual<T, N> exp(const Dual<T, N>& x) {
    const T y = math::exp(x.value);
    return x.chain(y, y);
}

template <class T, std::size_t N>
Dual<T, N> expm1(const Dual<T, N>& x) {
    return x.chain(math::expm1(x.value), math::exp(x.value));
}

template <class T, std::size_t N>
Dual<T, N> log(const Dual<T, N>& x) {
    return x.chain(math::log(x.value), 1 / x.value);
}

template <class T, std::size_t N>
Dual<T, N> log1p(const Dual<T, N>& x) {
    return x.chain(math::log1p(x.value), 1 / (1 + x.value));
}

template <class T, std::size_t N>
Dual<T, N> sin(const Dual<T, N>& x) {
    return x.chain(math::sin(x.value), math::cos(x.value));
}

template <class T, std::size_t N>
Dual<T, N> cos(const Dual<T, N>& x) {
    return x.chain(math::cos(x.value), -math::sin(x.value));
}

template <class T, std::size_t N>
Dual<T, N> tan(const Dual<T, N>& x) {
    const T y = math::tan(x.value);
    return x.chain(y, 1 + y * y);
}

template <class T, std::size_t N>
Dual<T, N> asin(const Dual<T, N>& x) {
    return x.chain(math::asin(x.value), math::rsqrt((1 - x.value) * (1 + x.value)));
}

template <class T, std::size_t N>
Dual<T, N> acos(const Dual<T, N>& x) {
    return x.chain(math::acos(x.value), -math::rsqrt((1 - x.value) * (1 + x.value)));
}

template <class T, std::size_t N>
Dual<T, N> atan(const Dual<T, N>& x) {
    return x.chain(math::atan(x.value), 1 / (1 + x.value * x.value));
}

template <class T, std::size_t N>
Dual<T, N> sinh(const Dual<T, N>& x) {
    return x.chain(math::sinh(x.value), math::cosh(x.value));
}

template <class T, std::size_t N>
Dual<T, N> cosh(const Dual<T, N>& x) {
    return x.chain(math::cosh(x.value), math::sinh(x.value));
}

template <class T, std::size_t N>
Dual<T, N> tanh(const Dual<T, N>& x) {
    const T y = math::tanh(x.value);
    return x.chain(y, 1 - y * y);
}

template <class T, std::size_t N>
Dual<T, N> erf(const Dual<T, N>& x) {
    return x.chain(math::erf(x.value),
                   T(2 * std::numbers::inv_sqrtpi) * math::exp(-x.value * x.value));
}

template <class T, std::size_t N>
Dual<T, N> erfc(const Dual<T, N>& x) {
    return x.chain(math::erfc(x.value),
                   T(-2 * std::numbers::inv_sqrtpi) * math::exp(-x.value * x.value));
}

template <class T, std::size_t N>
Dual<T, N> lgamma(const Dual<T, N>& x) {
    return x.chain(math::lgamma(x.value), math::digamma(x.value));
}

template <class T, std::size_t N>
Dual<T, N> digamma(const Dual<T, N>& x) {
    return x.chain(math::digamma(x.value), detail::trigamma(x.value));
}

template <class T, std::size_t N>
Dual<T, N> abs(const Dual<T, N>& x) {
    return x.chain(math::abs(x.value), math::sign(x.value));
}

template <class T, std::size_t N>
Dual<T, N> sigmoid(const Dual<T, N>& x) {
    return math::sigmoid(x);
}

template <class T, std::size_t N>
Dual<T, N> softplus(const Dual<T, N>& x) {
    return math::softplus(x);
}

template <class T, std::size_t N>
Dual<T, N> cbrt(const Dual<T, N>& x) {
    using std::cbrt;
    const T y = cbrt(x.value);
    return x.chain(y, 1 / (3 * y * y));
}

template <class T, std::size_t N>
Dual<T, N> exp2(const Dual<T, N>& x) {
    using std::exp2;
    const T y = exp2(x.value);
    return x.chain(y, T(std::numbers::ln2) * y);
}

template <class T, std::size_t N>
Dual<T, N> log2(const Dual<T, N>& x) {
    using std::log2;
    return x.chain(log2(x.value), T(std::numbers::log2e) / x.value);
}

template <class T, std::size_t N>
Dual<T, N> log10(const Dual<T, N>& x) {
    using std::log10;
    return x.chain(log10(x.value), T(std::numbers::log10e) / x.value);
}

template <class T, std::size_t N>
Dual<T, N> asinh(const Dual<T, N>& x) {
    using std::asinh;
    return x.chain(asinh(x.value), 1 / math::hypot(x.value, T(1)));
}

template <class T, std::size_t N>
Dual<T, N> acosh(const Dual<T, N>& x) {
    using std::acosh;
    return x.chain(acosh(x.value), math::rsqrt((x.value - 1) * (x.value + 1)));
}

template <class T, std::size_t N>
Dual<T, N> atanh(const Dual<T, N>& x) {
    using std::atanh;
    return x.chain(atanh(x.value), 1 / ((1 - x.value) * (1 + x.value)));
}

template <class T, std::size_t N>
Dual<T, N> tgamma(const Dual<T, N>& x) {
    using std::tgamma;
    const T y = tgamma(x.value);
    return x.chain(y, y * math::digamma(x.value));
}

// Steps have no slope.

template <class T, std::size_t N>
Dual<T, N> floor(const Dual<T, N>& x) {
    return math::floor(x.value);
}

template <class T, std::size_t N>
Dual<T, N> ceil(const Dual<T, N>& x) {
    using std::ceil;
    return ceil(x.value);
}

template <class T, std::size_t N>
Dual<T, N> trunc(const Dual<T, N>& x) {
    using std::trunc;
    return trunc(x.value);
}

template <class T, std::size_t N>
Dual<T, N> round(const Dual<T, N>& x) {
    using std::round;
    return round(x.value);
}

// Tests look at the value.

template <class T, std::size_t N>
bool isnan(const Dual<T, N>& x) {
    using std::isnan;
    return isnan(x.value);
}

template <class T, std::size_t N>
bool isinf(const Dual<T, N>& x) {
    using std::isinf;
    return isinf(x.value);
}

template <class T, std::size_t N>
bool isfinite(const Dual<T, N>& x) {
    using std::isfinite;
    return isfinite(x.value);
}

template <class T, std::size_t N>
bool signbit(const Dual<T, N>& x) {
    using std::signbit;
    return signbit(x.value);
}

template <class T, std::size_t N>
Dual<T, N> fabs(const Dual<T, N>& x) {
    return abs(x);
}

template <class T, std::size_t N>
Dual<T, N> square(const Dual<T, N>& x) {
    return x * x;
}

template <class A, class B, class D = detail::DualOf<A, B>>
D pow(const A& base, const B& power) {
    const D x = base;
    const D p = power;
    const auto y = math::pow(x.value, p.value);
    D result = x.chain(
        y, p.value * math::pow(x.value, math::where(p.value == 0 && x.value == 0, 1, p.value) - 1));
    if constexpr (detail::IsDual<B>) {
        result += p.chain(0, y * math::log(math::where(x.value == 0 && p.value >= 0, 1, x.value)));
    }
    return result;
}

template <class A, class B, class D = detail::DualOf<A, B>>
D hypot(const A& first, const B& second) {
    const D a = first;
    const D b = second;
    const auto y = math::hypot(a.value, b.value);
    const auto divisor = math::where(y == 0, 1, y);
    return a.chain(y, a.value / divisor) + b.chain(0, b.value / divisor);
}

template <class A, class B, class D = detail::DualOf<A, B>>
D atan2(const A& rise, const B& run) {
    const D y = rise;
    const D x = run;
    const auto radius = math::hypot(x.value, y.value);
    const auto r = math::where(radius == 0, 1, radius);
    return y.chain(math::atan2(y.value, x.value), x.value / r / r) - x.chain(0, y.value / r / r);
}

/// As in <cmath>, a NaN loses.
template <class A, class B, class D = detail::DualOf<A, B>>
D fmin(const A& a, const B& b) {
    return D(b) < D(a) || isnan(D(a)) ? D(b) : D(a);
}

template <class A, class B, class D = detail::DualOf<A, B>>
D fmax(const A& a, const B& b) {
    return D(b) > D(a) || isnan(D(a)) ? D(b) : D(a);
}

template <class A, class B, class D = detail::DualOf<A, B>>
D copysign(const A& a, const B& b) {
    return signbit(D(a)) == signbit(D(b)) ? D(a) : -D(a);
}

template <class A, class B, class D = detail::DualOf<A, B>>
D fmod(const A& dividend, const B& divisor) {
    using std::fmod;
    using std::round;
    const D a = dividend;
    const D b = divisor;
    const auto rest = fmod(a.value, b.value);
    return a.chain(rest, 1) - b.chain(0, round((a.value - rest) / b.value));
}

template <class A, class B, class C>
    requires(detail::IsDual<A> || detail::IsDual<B> || detail::IsDual<C>)
auto fma(const A& a, const B& b, const C& c) {
    return a * b + c;
}

}}  // namespace xg::XGRAD_ISA
