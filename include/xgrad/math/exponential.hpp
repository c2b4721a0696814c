// exp, log and the hyperbolic functions on packs.
//
// xsimd's exp overflows early and flushes denormals, and its log is slow and misreads denormals.
// Extreme arguments take a longer way here, which gives the other lanes the same bits.
#pragma once

#include <xgrad/core/number.hpp>

#include <numbers>

namespace xg::detail::simd { inline namespace XGRAD_ISA {

template <Floating T>
constexpr T by_type(float for_float, double for_double) {
    return std::same_as<T, float> ? static_cast<T>(for_float) : static_cast<T>(for_double);
}

template <Floating T>
inline constexpr int mantissa_bits = std::numeric_limits<T>::digits - 1;

template <Floating T>
inline constexpr T exponent_bias = std::numeric_limits<T>::max_exponent - 1;

/// Adding this rounds a number to an integer, which is then the sum's lowest bits.
template <Floating T>
inline constexpr T rounder = by_type<T>(0x1.8p23F, 0x1.8p52);

constexpr double inverse_factorial(int n) {
    double factorial = 1;
    for (int i = 2; i <= n; ++i) {
        factorial *= i;
    }
    return 1 / factorial;
}

/// 1/first! + z/(first + step)! + z²/(first + 2·step)! + ... up to the term in 1/last!.
template <int first, int last, int step, Floating T>
Pack<T> taylor(Pack<T> z) {
    constexpr double coefficient = inverse_factorial(first);
    if constexpr (first >= last) {
        return coefficient;
    } else {
        return fma(taylor<first + step, last, step>(z), z, coefficient);
    }
}

/// 2ⁿ for a whole n within the normal exponents.
template <Floating T>
Pack<T> power_of_two(Pack<T> n) {
    return shift_bits(n + (rounder<T> + exponent_bias<T>), mantissa_bits<T>);
}

/// first + z·(second + z·(...)), for a pack or any other number.
template <class N, class... More>
N horner(N z, double first, More... more) {
    if constexpr (sizeof...(more) == 0) {
        return N(first);
    } else if constexpr (requires { simd::fma(z, z, z); }) {
        return simd::fma(horner(z, more...), z, first);
    } else {
        return N(first + z * horner(z, more...));
    }
}

// The first part of ln 2 is short enough that its product with any exponent is exact.
template <Floating T>
inline constexpr T ln2_high = by_type<T>(0x1.62ep-1F, 0x1.62e42ffp-1);
template <Floating T>
inline constexpr T ln2_low = by_type<T>(0x1.0bfbe8p-15F, -0x1.718432a1b0e26p-35);

/// (eʳ - 1 - r)/r², interpolated at Chebyshev's nodes. Even and odd powers run side by side.
template <Floating T>
[[gnu::always_inline]] inline Pack<T> exp_curvature(Pack<T> r) {
    const Pack<T> z = r * r;
    if constexpr (sizeof(T) == 4) {
        return fma(horner(z, 0.16666576989698775, 0.008363179052722578), r,
                   horner(z, 0.5, 0.041666554617204574, 0.0013926183587713494));
    } else {
        return fma(horner(z, 0.16666666666666669, 0.008333333333330062, 0.00019841269863053618,
                          2.7557268459997064e-06, 2.510038549551032e-08),
                   r,
                   horner(z, 0.5000000000000001, 0.04166666666662413, 0.0013888888917213717,
                          2.4801521295954376e-05, 2.7620088445409746e-07));
    }
}

/// eˣ as 2ⁿ·(1 + rest), where x = n·ln 2 + r and |r| ≤ ½ ln 2.
template <Floating T>
struct Exponential {
    Pack<T> rounded;  // has the exponent of 2ⁿ in its lowest bits
    Pack<T> n = rounded - (rounder<T> + exponent_bias<T>);
    Pack<T> rest;

    explicit Exponential(Pack<T> x)
        : rounded(fma(x, std::numbers::log2e, rounder<T> + exponent_bias<T>)) {
        const Pack<T> r = fma(n, -ln2_low<T>, fma(n, -ln2_high<T>, x));
        rest = fma(r * r, exp_curvature(r), r);
    }

    /// 2ⁿ, if that is a normal number.
    Pack<T> scale() const { return shift_bits(rounded, mantissa_bits<T>); }

    Pack<T> minus_one() const { return fma(rest, scale(), scale() - 1); }
};

/// eˣ·2^shift. The scale is applied in two halves, which reaches denormals and the last binade.
template <int shift, Floating T>
[[gnu::noinline, gnu::const, gnu::flatten]] Pack<T> scaled_exp(Pack<T> x) {
    constexpr T limit = by_type<T>(104.0F, 746.0);
    // Lanes that underflow compute e⁰ instead, since making a denormal is slow on some cores.
    const auto vanishes = x < -limit;
    const Exponential<T> e(select(vanishes, 0, select(x > limit, limit, x)));
    const Pack<T> half = fma(e.n, 0.5, rounder<T>) - rounder<T>;
    const Pack<T> second = power_of_two(shift == 0 ? e.n - half : e.n - half + shift);
    return select(vanishes, 0, (1 + e.rest) * power_of_two(half) * second);
}

template <Floating T>
Pack<T> exp(Pack<T> x) {
    if (any(abs(x) > by_type<T>(86.0F, 707.0))) [[unlikely]] {
        return scaled_exp<0>(x);
    }
    const Exponential<T> e(x);
    return (1 + e.rest) * e.scale();
}

/// Beyond this, 1 is lost in eˣ and e⁻ˣ is lost in 1.
template <Floating T>
inline constexpr T saturation = by_type<T>(20.0F, 40.0);

template <Floating T>
[[gnu::noinline, gnu::const]] Pack<T> expm1(Pack<T> x) {
    const auto large = x > saturation<T>;
    const Pack<T> y =
        Exponential<T>(select(large || x < -saturation<T>, -saturation<T>, x)).minus_one();
    return select(x == 0, x, any(large) ? select(large, exp(x), y) : y);
}

/// (e - 1)/(e + 1) for e = e^|2x| = 2ⁿ·(even + odd)/(even - odd), Padé's approximant. Its quotient
/// merges with tanh's own, which leaves a far shorter chain of dependent steps than a series does.
template <Floating T>
Pack<T> tanh(Pack<T> x) {
    const Pack<T> held = select(abs(x) > saturation<T> / 2, saturation<T> / 2, abs(x));
    const Pack<T> rounded = fma(held, 2 * std::numbers::log2e, rounder<T> + exponent_bias<T>);
    const Pack<T> scale = shift_bits(rounded, mantissa_bits<T>);
    const Pack<T> r = fma(rounded - (rounder<T> + exponent_bias<T>), -std::numbers::ln2 / 2, held);
    const Pack<T> z = r * r;
    Pack<T> even = fma(z, 2.0 / 5, 1);
    Pack<T> odd = fma(r * z, 1.0 / 15, r);
    if constexpr (sizeof(T) == 8) {
        even = horner(z, 1, 5.0 / 11, 2.0 / 99, 1.0 / 10395);
        odd = fma(r * z, fma(z, 1.0 / 495, 4.0 / 33), r);
    }
    const Pack<T> top = fma(scale - 1, even + odd, odd + odd);
    return flip_sign(top / fma(even - odd, 2, top), x);
}

template <Floating T>
[[gnu::noinline, gnu::const]] Pack<T> sinh(Pack<T> x) {
    const Pack<T> a = abs(x);
    const auto large = a > saturation<T>;
    const Pack<T> e = Exponential<T>(select(large, 0, a)).minus_one();
    const Pack<T> y = 0.5 * (e + e / (e + 1));
    return flip_sign(any(large) ? select(large, scaled_exp<-1>(a), y) : y, x);
}

template <Floating T>
[[gnu::noinline, gnu::const]] Pack<T> cosh(Pack<T> x) {
    const Pack<T> half = scaled_exp<-1>(abs(x));
    return half + 0.25 / half;
}

/// A positive normal number as 2ⁿ·(1 + f), where 1 + f lies between √½ and √2.
template <Floating T>
struct Logarithm {
    Pack<T> n;
    Pack<T> f;

    Logarithm(Pack<T> power, Pack<T> fraction) : n(power), f(fraction) {}

    explicit Logarithm(Pack<T> x) {
        const Bits<T> lowest = bits_of(Pack<T>(std::numbers::sqrt2 / 2));
        const Bits<T> shifted = bits_of(x) + (bits_of(Pack<T>(1)) - lowest);
        const Bits<T> fraction(
            static_cast<typename Bits<T>::value_type>((std::uint64_t{1} << mantissa_bits<T>)-1));
        n = from_bits<T>(shifted >> mantissa_bits<T> | bits_of(Pack<T>(rounder<T>))) -
            (rounder<T> + exponent_bias<T>);
        f = from_bits<T>((shifted & fraction) + lowest) - 1;
    }

    /// log(1 + f) = 2·atanh(s) = f - s·(f - z·p(z)), for s = f/(2 + f) and z = s². p is
    /// interpolated at Chebyshev's nodes.
    Pack<T> value() const {
        const Pack<T> s = f / (2 + f);
        const Pack<T> z = s * s;
        Pack<T> p = horner(z, 0.6666668504515603, 0.39988778282162807, 0.2958005304318844);
        if constexpr (sizeof(T) == 8) {
            p = fma(horner(z * z, 0.39999999999899444, 0.22222211130259878, 0.15331710618210773), z,
                    horner(z * z, 0.666666666666667, 0.2857142862600327, 0.18182889455674947,
                           0.14616585424888623));
        }
        return fma(n, ln2_high<T>, f + fma(s, fma(z, p, -f), n * ln2_low<T>));
    }
};

template <Floating T>
[[gnu::noinline, gnu::const, gnu::flatten]] Pack<T> log_of_any(Pack<T> x) {
    using Limits = std::numeric_limits<T>;
    const auto tiny = x < Limits::min();
    Logarithm<T> parts(select(tiny, x * 0x1p54, x));
    parts.n -= select(tiny, 54, 0);
    const Pack<T> y = select(x <= Limits::max(), parts.value(), x);
    return select(x <= 0, select(x == 0, -Limits::infinity(), Limits::quiet_NaN()), y);
}

template <Floating T>
Pack<T> log(Pack<T> x) {
    using Limits = std::numeric_limits<T>;
    if (any(!(x >= Limits::min() && x <= Limits::max()))) [[unlikely]] {
        return log_of_any(x);
    }
    return Logarithm<T>(x).value();
}

/// log(u) for u = 1 + x, with what that sum rounded away put back.
template <Floating T>
Pack<T> log1p(Pack<T> x) {
    const Pack<T> u = 1 + x;
    Logarithm<T> parts(u);
    parts.f = fma(x - (u - 1), power_of_two(-parts.n), parts.f);
    const Pack<T> y = select(u == 1, x, parts.value());
    if (const auto usual = u > 0 && u < by_type<T>(0x1p24F, 0x1p53); any(!usual)) [[unlikely]] {
        return select(usual, y, log_of_any(u));
    }
    return y;
}

/// The same for x between 0 and 1, where n can only be 0 or 1.
template <Floating T>
Pack<T> log1p_of_fraction(Pack<T> x) {
    const auto upper = x > std::numbers::sqrt2 - 1;
    return Logarithm<T>(select(upper, 1, 0), select(upper, fma(x, 0.5, -0.5), x)).value();
}

}}  // namespace xg::detail::simd::XGRAD_ISA
