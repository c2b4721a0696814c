// xg::math: the functions that elementwise ops are written with, for any number type.
#pragma once

#include <xgrad/math/erf.hpp>
#include <xgrad/math/gamma.hpp>
#include <xgrad/math/power.hpp>
#include <xgrad/math/trigonometric.hpp>

namespace xg::detail::ops { inline namespace XGRAD_ISA {
struct Logistic;
struct Softplus;
}}  // namespace xg::detail::ops::XGRAD_ISA

namespace xg::detail { inline namespace XGRAD_ISA {

template <class N>
concept IsDual = requires(N x) { x.tangent; };

/// What a number type of scalar code does with an op: see scalar/number.hpp.
template <class N>
struct ScalarRule {};

template <class N>
concept ScalarNumber = requires { typename ScalarRule<N>::Value; };

template <class N>
concept IsSymbol = requires(N x) { x.term; };

/// The number type of a call whose arguments may include plain literals, or a Dual's constants.
template <class A, class B>
using NumberOf = typename std::conditional_t<
    Arithmetic<A> && Arithmetic<B>, std::common_type<A, B>,
    std::conditional<Arithmetic<A> || (IsDual<B> && !IsDual<A>), B, A>>::type;

/// Calls `f` with the plain values inside one-lane numbers, and with other numbers as they are.
/// An unqualified call in `f` then finds the C library's function or, by ADL, the type's own.
template <class F, class N, class... More>
N on_values(F f, N x, More... more) {
    if constexpr (std::same_as<N, Scalar<float>> || std::same_as<N, Scalar<double>>) {
        return f(x.lanes, more.lanes...);
    } else {
        return f(x, more...);
    }
}

struct One {};
struct MinusOne {};
struct Zero {};

template <class M, class P>
struct Gated {
    M mask;
    P partial;
};

}}  // namespace xg::detail::XGRAD_ISA

namespace xg::math { inline namespace XGRAD_ISA {

/// Partial derivatives that cost nothing. An operand with `zero` gets no gradient at all.
inline constexpr detail::One one;
inline constexpr detail::MinusOne minus_one;
inline constexpr detail::Zero zero;

/// A partial that passes exactly zero where `mask` is false, even of an infinite adjoint.
template <class M, class P = detail::One>
detail::Gated<M, P> only_if(M mask, P partial = {}) {
    return {mask, partial};
}

/// `a` where a comparison holds and `b` elsewhere: the `if` of an elementwise op.
template <class M, class A, class B>
auto where(M mask, A a, B b) {
    if constexpr (std::same_as<M, bool>) {
        using N = detail::NumberOf<A, B>;
        return mask ? N(a) : N(b);
    } else if constexpr (detail::IsDual<A> || detail::IsDual<B>) {
        const detail::NumberOf<A, B> chosen = a;
        detail::NumberOf<A, B> y = b;
        y.value = select(mask, chosen.value, y.value);
        for (std::size_t i = 0; i < y.tangent.size(); ++i) {
            y.tangent[i] = select(mask, chosen.tangent[i], y.tangent[i]);
        }
        return y;
    } else {
        using N = typename M::number_type;
        return select(mask, N(a), N(b));
    }
}

template <class N>
N abs(N x) {
    using std::abs;
    return detail::on_values([](auto a) { return abs(a); }, x);
}

template <class N>
N sqrt(N x) {
    using std::sqrt;
    return detail::on_values([](auto a) { return sqrt(a); }, x);
}

template <class N>
N floor(N x) {
    using std::floor;
    return detail::on_values([](auto a) { return floor(a); }, x);
}

template <class N>
N exp(N x) {
    using std::exp;
    return detail::on_values([](auto a) { return exp(a); }, x);
}

template <class N>
N expm1(N x) {
    using std::expm1;
    return detail::on_values([](auto a) { return expm1(a); }, x);
}

template <class N>
N log(N x) {
    using std::log;
    return detail::on_values([](auto a) { return log(a); }, x);
}

template <class N>
N log1p(N x) {
    using std::log1p;
    return detail::on_values([](auto a) { return log1p(a); }, x);
}

template <class N>
N sin(N x) {
    using std::sin;
    return detail::on_values([](auto a) { return sin(a); }, x);
}

template <class N>
N cos(N x) {
    using std::cos;
    return detail::on_values([](auto a) { return cos(a); }, x);
}

template <class N>
N tan(N x) {
    using std::tan;
    return detail::on_values([](auto a) { return tan(a); }, x);
}

template <class N>
N asin(N x) {
    using std::asin;
    return detail::on_values([](auto a) { return asin(a); }, x);
}

template <class N>
N acos(N x) {
    using std::acos;
    return detail::on_values([](auto a) { return acos(a); }, x);
}

template <class N>
N atan(N x) {
    using std::atan;
    return detail::on_values([](auto a) { return atan(a); }, x);
}

template <class N>
N sinh(N x) {
    using std::sinh;
    return detail::on_values([](auto a) { return sinh(a); }, x);
}

template <class N>
N cosh(N x) {
    using std::cosh;
    return detail::on_values([](auto a) { return cosh(a); }, x);
}

template <class N>
N tanh(N x) {
    using std::tanh;
    return detail::on_values([](auto a) { return tanh(a); }, x);
}

template <class N>
N erf(N x) {
    using std::erf;
    return detail::on_values([](auto a) { return erf(a); }, x);
}

template <class N>
N erfc(N x) {
    using std::erfc;
    return detail::on_values([](auto a) { return erfc(a); }, x);
}

template <class N>
N lgamma(N x) {
    return detail::on_values(
        [](auto a) {
            if constexpr (detail::Floating<decltype(a)>) {
                return detail::simd::log_gamma(a);
            } else {
                using std::lgamma;
                return lgamma(a);
            }
        },
        x);
}

/// The derivative of `lgamma`.
template <class N>
N digamma(N x) {
    using detail::simd::digamma;
    return detail::on_values([](auto a) { return digamma(a); }, x);
}

template <class A, class B, class N = detail::NumberOf<A, B>>
N pow(A a, B b) {
    using std::pow;
    return detail::on_values([](auto x, auto y) { return pow(x, y); }, N(a), N(b));
}

template <class A, class B, class N = detail::NumberOf<A, B>>
N atan2(A a, B b) {
    using std::atan2;
    return detail::on_values([](auto x, auto y) { return atan2(x, y); }, N(a), N(b));
}

template <class A, class B, class N = detail::NumberOf<A, B>>
N hypot(A a, B b) {
    using std::hypot;
    return detail::on_values([](auto x, auto y) { return hypot(x, y); }, N(a), N(b));
}

template <class N>
auto isnan(N x) {
    const N same = x;
    return x != same;
}

template <class N>
auto isfinite(N x) {
    return math::abs(x) < std::numeric_limits<double>::infinity();
}

/// -1, 0 or 1, and NaN for a NaN.
template <class N>
N sign(N x) {
    return math::where(x > 0, 1, math::where(x < 0, -1, x * 0));
}

/// The larger argument, or NaN if either is.
template <class A, class B, class N = detail::NumberOf<A, B>>
N maximum(A a, B b) {
    return math::where(N(a) > N(b) || math::isnan(N(a)), a, b);
}

/// The smaller argument, or NaN if either is.
template <class A, class B, class N = detail::NumberOf<A, B>>
N minimum(A a, B b) {
    return math::where(N(a) < N(b) || math::isnan(N(a)), a, b);
}

template <class N>
N square(N x) {
    return x * x;
}

template <class N>
N rsqrt(N x) {
    return 1 / math::sqrt(x);
}

template <class N>
N sigmoid(N x) {
    if constexpr (detail::ScalarNumber<N>) {  // through the formula, the slope would overflow
        return detail::ScalarRule<N>::template apply<detail::ops::Logistic>(x);
    } else if constexpr (detail::IsSymbol<N>) {
        return logistic(x);
    } else {
        return 1 / (1 + math::exp(-x));
    }
}

}}  // namespace xg::math::XGRAD_ISA

namespace xg::detail { inline namespace XGRAD_ISA {

/// A product in the chain rule: zero wins over an infinity or a NaN, whichever factor it is.
template <class N>
[[XGRAD_INLINE]] inline N chained(N a, N b) {
    if constexpr (Floating<N>) {
        // The test is spared where a factor is a literal, such as the scale 1 of a tape's new
        // entry.
        const auto is_plain = [](N x) { return x != 0 && std::isfinite(x); };
        const N product = a * b;
        if ((XGRAD_IS_CONSTANT(a) && is_plain(a)) || (XGRAD_IS_CONSTANT(b) && is_plain(b)) ||
            !std::isnan(product)) [[likely]] {
            return product;
        }
        return a == 0 || b == 0 ? 0 : product;
    } else if constexpr (requires { product_unless_zero(a, b); }) {
        return product_unless_zero(a, b);
    } else {
        return math::where(a == 0 || b == 0, 0, a * b);
    }
}

/// log(1 + e^-|x|), by which softplus exceeds relu.
template <class N>
N softplus_excess(N x) {
    const N power = math::exp(-math::abs(x));
    if constexpr (requires { simd::log1p_of_fraction(power); }) {
        return simd::log1p_of_fraction(power);
    } else {
        return math::log1p(power);
    }
}

}}  // namespace xg::detail::XGRAD_ISA

namespace xg::math { inline namespace XGRAD_ISA {

/// log(1 + eˣ), without overflow.
template <class N>
N softplus(N x) {
    if constexpr (detail::ScalarNumber<N>) {  // the formula has a kink that the function lacks
        return detail::ScalarRule<N>::template apply<detail::ops::Softplus>(x);
    } else if constexpr (detail::IsSymbol<N>) {
        return smooth_relu(x);
    } else {
        return math::where(x < 0, 0, x) + detail::softplus_excess(x);
    }
}

}}  // namespace xg::math::XGRAD_ISA
