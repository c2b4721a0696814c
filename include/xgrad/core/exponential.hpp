// exp, log and the hyperbolic functions on packs.
//
// xsimd's exp overflows early and flushes denormals, and its log misreads denormals, so the
// exponential is computed here and the logarithm is guarded.
#pragma once

#include <xgrad/core/number.hpp>

#include <numbers>

namespace xg::detail::simd::inline XGRAD_ISA {

template <Real T>
constexpr T by_type(float for_float, double for_double) {
    return std::same_as<T, float> ? static_cast<T>(for_float) : static_cast<T>(for_double);
}

template <Real T>
inline constexpr int mantissa_bits = std::numeric_limits<T>::digits - 1;

template <Real T>
inline constexpr T exponent_bias = std::numeric_limits<T>::max_exponent - 1;

/// Adding this rounds a number to an integer, which is then the sum's lowest bits.
template <Real T>
inline constexpr T rounder = by_type<T>(0x1.8p23F, 0x1.8p52);

constexpr double inverse_factorial(int n) {
    double factorial = 1;
    for (int i = 2; i <= n; ++i) {
        factorial *= i;
    }
    return 1 / factorial;
}

/// 1/first! + z/(first + step)! + z²/(first + 2·step)! + ... up to the term in 1/last!.
template <int first, int last, int step, Real T>
Pack<T> taylor(Pack<T> z) {
    constexpr double coefficient = inverse_factorial(first);
    if constexpr (first >= last) {
        return coefficient;
    } else {
        return fma(taylor<first + step, last, step>(z), z, coefficient);
    }
}

/// 2ⁿ for a whole n within the normal exponents.
template <Real T>
Pack<T> power_of_two(Pack<T> n) {
    return shift_bits(n + (rounder<T> + exponent_bias<T>), mantissa_bits<T>);
}

/// eˣ as 2ⁿ·(1 + rest), where x = n·ln 2 + r and |r| ≤ ½ ln 2.
template <Real T>
struct Exponential {
    Pack<T> n;
    Pack<T> rest;

    explicit Exponential(Pack<T> x) : n(fma(x, std::numbers::log2e, rounder<T>) - rounder<T>) {
        // The first part of ln 2 is short enough that its product with n is exact.
        Pack<T> r = fma(n, -by_type<T>(0x1.62ep-1F, 0x1.62e42ffp-1), x);
        r = fma(n, -by_type<T>(0x1.0bfbe8p-15F, -0x1.718432a1b0e26p-35), r);
        rest = fma(r * r, taylor < 2, sizeof(T) == 4 ? 7 : 13, 1 > (r), r);
    }

    /// eˣ - 1, for x whose 2ⁿ is a normal number.
    Pack<T> minus_one() const {
        const Pack<T> scale = power_of_two(n);
        return fma(rest, scale, scale - 1);
    }
};

/// eˣ·2^shift. The scale is applied in two halves, which reaches denormals and the last binade.
template <int shift, Real T>
Pack<T> scaled_exp(Pack<T> x) {
    constexpr T limit = by_type<T>(104.0F, 746.0);
    // Lanes that underflow compute e⁰ instead, since making a denormal is slow on some cores.
    const auto vanishes = x < -limit;
    const Exponential<T> e(select(vanishes, 0, select(x > limit, limit, x)));
    const Pack<T> half = fma(e.n, 0.5, rounder<T>) - rounder<T>;
    const Pack<T> first = power_of_two(half);
    const Pack<T> second = power_of_two(shift == 0 ? e.n - half : e.n - half + shift);
    return select(vanishes, 0, fma(e.rest, first, first) * second);
}

template <Real T>
Pack<T> exp(Pack<T> x) {
    return scaled_exp<0>(x);
}

/// Beyond this, 1 is lost in eˣ and e⁻ˣ is lost in 1.
template <Real T>
inline constexpr T saturation = by_type<T>(20.0F, 40.0);

template <Real T>
[[gnu::noinline, gnu::const]] Pack<T> expm1(Pack<T> x) {
    const auto large = x > saturation<T>;
    const Pack<T> y =
        Exponential<T>(select(large || x < -saturation<T>, -saturation<T>, x)).minus_one();
    return select(x == 0, x, any(large) ? select(large, exp(x), y) : y);
}

/// (e - 1)/(e + 1) for e = e^|2x| = 2ⁿ·(even + odd)/(even - odd), Padé's approximant. Its quotient
/// merges with tanh's own, which leaves a far shorter chain of dependent steps than a series does.
template <Real T>
Pack<T> tanh(Pack<T> x) {
    const Pack<T> twice = abs(x + x);
    const Pack<T> held = select(twice > saturation<T>, saturation<T>, twice);
    const Pack<T> rounded = fma(held, std::numbers::log2e, rounder<T> + exponent_bias<T>);
    const Pack<T> scale = shift_bits(rounded, mantissa_bits<T>);
    const Pack<T> r = fma(rounded - (rounder<T> + exponent_bias<T>), -std::numbers::ln2, held);
    const Pack<T> z = r * r;
    Pack<T> even = fma(z, 1.0 / 5, 2);
    Pack<T> odd = fma(r * z, 1.0 / 60, r);
    if constexpr (sizeof(T) == 8) {
        even = fma(fma(fma(z, 1.0 / 332640, 1.0 / 396), z, 5.0 / 22), z, 2);
        odd = fma(r * z, fma(z, 1.0 / 7920, 1.0 / 33), r);
    }
    const Pack<T> top = fma(scale - 1, even + odd, odd + odd);
    return flip_sign(top / fma(even - odd, 2, top), x);
}

template <Real T>
[[gnu::noinline, gnu::const]] Pack<T> sinh(Pack<T> x) {
    const Pack<T> a = abs(x);
    const auto large = a > saturation<T>;
    const Pack<T> e = Exponential<T>(select(large, 0, a)).minus_one();
    const Pack<T> y = 0.5 * (e + e / (e + 1));
    return flip_sign(any(large) ? select(large, scaled_exp<-1>(a), y) : y, x);
}

template <Real T>
[[gnu::noinline, gnu::const]] Pack<T> cosh(Pack<T> x) {
    const Pack<T> half = scaled_exp<-1>(abs(x));
    return half + 0.25 / half;
}

template <Real T>
[[gnu::noinline, gnu::const, gnu::flatten]] Pack<T> log(Pack<T> x) {
    constexpr T lift = by_type<T>(0x1p24F, 0x1p54);
    constexpr double log_lift = (sizeof(T) == 4 ? 24 : 54) * std::numbers::ln2;
    const auto tiny = x < std::numeric_limits<T>::min();
    const Pack<T> y = xsimd::log(select(tiny, x * lift, x).lanes);
    return select(tiny, y - log_lift, y);
}

/// log(u) for u = 1 + x, corrected by what that sum rounded away.
template <Real T>
[[gnu::noinline, gnu::const]] Pack<T> log1p(Pack<T> x) {
    const Pack<T> u = 1 + x;
    const Pack<T> y = log(u);
    const auto corrected = u > 0 && u < by_type<T>(0x1p24F, 0x1p53);
    return select(u == 1, x, select(corrected, y + (x - (u - 1)) / u, y));
}

}  // namespace xg::detail::simd::inline XGRAD_ISA
