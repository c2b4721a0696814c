// pow, hypot, floor, and the error and gamma functions on packs.
//
// Where xsimd's version is tens of ulp off (pow, double erf) or can hang (lgamma), the C library
// is called lane by lane.
#pragma once

#include <xgrad/math/exponential.hpp>

namespace xg::detail::simd { inline namespace XGRAD_ISA {

template <Floating T>
Pack<T> floor(Pack<T> x) {
    // Without SSE4.1, xsimd goes through an integer and loses the sign of zero.
    return select(x == 0, x, xsimd::floor(x.lanes));
}

/// Whole powers from -1 to 4 are multiplied out; the other lanes call the C library.
template <Floating T>
[[gnu::noinline, gnu::const]] Pack<T> pow(Pack<T> x, Pack<T> p) {
    const Pack<T> square = x * x;
    Pack<T> y = select(p == 0, 1, select(p == 1, x, select(p == 2, square, square * x)));
    const auto done = p == 0 || p == 1 || p == 2 || p == 3;
    if (!any(!done)) {
        return y;
    }
    y = select(p == 4, square * square, select(p == -1, 1 / x, y));
    const auto left = !(done || p == 4 || p == -1);
    if (!any(left)) {
        return y;
    }
    return select(left, per_lane([](T a, T b) { return std::pow(a, b); }, x, p), y);
}

template <Floating T>
[[gnu::noinline, gnu::const]] Pack<T> hypot(Pack<T> a, Pack<T> b) {
    constexpr T large = by_type<T>(0x1p50F, 0x1p450);
    constexpr T shrink = by_type<T>(0x1p-90F, 0x1p-700);
    constexpr T infinity = std::numeric_limits<T>::infinity();
    const Pack<T> size = abs(a) + abs(b);
    const Pack<T> scale = select(size > large, shrink, select(size < 1 / large, 1 / shrink, 1));
    const Pack<T> x = a * scale;
    const Pack<T> y = b * scale;
    return select(abs(a) == infinity || abs(b) == infinity, infinity,
                  sqrt(fma(x, x, y * y)) / scale);
}

template <Floating T>
[[gnu::noinline, gnu::const]] Pack<T> erf(Pack<T> x) {
    if constexpr (sizeof(T) == 4) {
        return select(abs(x) > 4, flip_sign(Pack<T>(1), x), xsimd::erf(x.lanes));
    } else {
        return per_lane([](T a) { return std::erf(a); }, x);
    }
}

template <Floating T>
[[gnu::noinline, gnu::const]] Pack<T> erfc(Pack<T> x) {
    return per_lane([](T a) { return std::erfc(a); }, x);
}

/// log|Γ(x)|, without the write to the global `signgam` that `std::lgamma` makes.
template <Floating T>
T log_gamma(T x) {
#ifdef __GLIBC__
    int sign = 0;
    return static_cast<T>(::lgamma_r(static_cast<double>(x), &sign));
#else
    return std::lgamma(x);
#endif
}

/// ψ(x), the derivative of lgamma. It is ∓inf at ±0 and NaN at the other poles.
template <class N>
N digamma_formula(N x) {
    using std::isnan;
    using std::log;
    using std::round;
    using std::tan;
    N sum = 0;
    if (x < 0) {
        // ψ(x) = ψ(1 - x) - π/tan(πx), with x reduced first so that the tangent stays accurate.
        const N fraction = x - round(x);
        if (fraction == 0 || isnan(fraction)) {
            return x * std::numeric_limits<double>::quiet_NaN();
        }
        sum = -std::numbers::pi / tan(std::numbers::pi * fraction);
        x = 1 - x;
    }
    while (x < 12) {  // ψ(x) = ψ(x + 1) - 1/x
        sum -= 1 / x;
        x += 1;
    }
    // ψ(x) ~ log x - 1/(2x) - Σ B₂ₖ/(2k·x²ᵏ)
    const N z = 1 / (x * x);
    N series = 0;
    for (const double term :
         {1.0 / 12, -691.0 / 32760, 1.0 / 132, -1.0 / 240, 1.0 / 252, -1.0 / 120, 1.0 / 12}) {
        series = (series + term) * z;
    }
    return sum + log(x) - 0.5 / x - series;
}

template <Floating T>
T digamma(T x) {
    return static_cast<T>(digamma_formula<double>(x));
}

/// Hurwitz's ζ(s, x) = Σ 1/(x + k)ˢ over k ≥ 0, for x ≥ 0, by the Euler-Maclaurin formula.
inline double hurwitz_zeta(double s, double x) {
    double sum = 0;
    while (x < 20 + s) {
        sum += std::pow(x, -s);
        x += 1;
    }
    double series = 0.5 / x + 1 / (s - 1);
    double factor = s / (x * x) / 2;  // s·(s + 1)···(s + 2k - 2) / (2k)! / x²ᵏ
    double k = 1;
    for (const double bernoulli :
         {1.0 / 6, -1.0 / 30, 1.0 / 42, -1.0 / 30, 5.0 / 66, -691.0 / 2730, 7.0 / 6}) {
        series += bernoulli * factor;
        factor *= (s + 2 * k - 1) * (s + 2 * k) / ((2 * k + 1) * (2 * k + 2) * x * x);
        k += 1;
    }
    return sum + series * std::pow(x, 1 - s);
}

/// The nth derivative of ψ, for n ≥ 1: (-1)ⁿ⁺¹·n!·ζ(n + 1, x).
inline double polygamma(double n, double x) {
    const double sign = std::fmod(n, 2) == 1 ? 1 : -1;
    // Below 0, the sum over all whole k, less its terms for k < 0.
    const double fraction = x - std::floor(x);
    const double zeta =
        x < 0 ? hurwitz_zeta(n + 1, fraction) +
                    sign * (hurwitz_zeta(n + 1, 1 - fraction) - hurwitz_zeta(n + 1, 1 - x))
              : hurwitz_zeta(n + 1, x);
    return sign * std::tgamma(n + 1) * zeta;
}

template <Floating T>
[[gnu::noinline, gnu::const]] Pack<T> polygamma(Pack<T> n, Pack<T> x) {
    return per_lane([](T a, T b) { return static_cast<T>(polygamma(a, b)); }, n, x);
}

template <Floating T>
[[gnu::noinline, gnu::const]] Pack<T> lgamma(Pack<T> x) {
    return per_lane([](T a) { return log_gamma(a); }, x);
}

template <Floating T>
[[gnu::noinline, gnu::const]] Pack<T> digamma(Pack<T> x) {
    return per_lane([](T a) { return digamma(a); }, x);
}

}}  // namespace xg::detail::simd::XGRAD_ISA
