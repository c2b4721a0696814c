// pow, hypot and floor on packs. xsimd's pow is tens of ulp off.
#pragma once

#include <xgrad/math/precise.hpp>

namespace xg::detail::simd { inline namespace XGRAD_ISA {

template <Floating T>
Pack<T> floor(Pack<T> x) {
    // Without SSE4.1, xsimd goes through an integer and loses the sign of zero.
    return select(x == 0, x, xsimd::floor(x.lanes));
}

/// log x with a dozen bits more than T has, for a positive normal x = 2ⁿ·(1 + f): n·ln 2 + 2s + ⅔s³
/// + s⁵·p(s²), where s = f/(2 + f).
template <Floating T>
[[gnu::always_inline]] inline Precise<T> precise_log(Pack<T> x) {
    const Logarithm<T> parts(x);
    const Precise<T> below = precise_sum(Pack<T>(2), parts.f);
    const Pack<T> inverse = 1 / below.high;
    const Pack<T> s = parts.f * inverse;
    const Precise<T> back = precise_product(s, below.high);
    const Pack<T> s_low = fma(-s, below.low, (parts.f - back.high) - back.low) * inverse;
    const Precise<T> z = precise_product(s, s);
    const Precise<T> cube = precise_product(z.high, s);
    const Precise<T> third = precise_product(cube.high, Pack<T>(2.0 / 3));
    constexpr T lost_of_two_thirds = by_type<T>(-0x1p-24F, 0x1p-53) / 3;
    Pack<T> p;
    if constexpr (sizeof(T) == 4) {
        p = polynomial(z.high, {0.40000015051182175, 0.2856223797042309, 0.2304815313706391});
    } else {
        p = polynomial(z.high, {0.4, 0.28571428571429364, 0.22222222221656232, 0.18181818335314404,
                                0.15384594970895457, 0.13334804238225345, 0.11706248540922386,
                                0.11723051028097753});
    }
    const Pack<T> slope = horner(z.high, 2, 2, 2, 2);
    const Pack<T> tail = fma(fma(z.low, s, cube.low), 2.0 / 3, fma(s_low, slope, third.low)) +
                         fma(parts.n, ln2_low<T>, cube.high * fma(z.high, p, lost_of_two_thirds));
    const Precise<T> series = precise_sum(s + s, third.high);
    const Precise<T> whole = precise_sum(parts.n * ln2_high<T>, series.high);
    return precise_sum(whole.high, whole.low + series.low + tail);
}

/// Lanes with a zero, a denormal, an infinity or a NaN call the C library.
template <Floating T>
[[gnu::noinline, gnu::const, gnu::flatten]] Pack<T> general_pow(Pack<T> x, Pack<T> p) {
    using Limits = std::numeric_limits<T>;
    const auto usual = abs(x) >= Limits::min() && abs(x) <= Limits::max() && abs(p) < 0x1p64;
    const Precise<T> logarithm = precise_log(abs(x));
    const Precise<T> power = precise_product(p, logarithm.high);
    Pack<T> y = times_exp(Pack<T>(1), {power.high, fma(p, logarithm.low, power.low)});
    if (any(x < 0)) {
        const Pack<T> whole = select(2 * floor(0.5 * p) == p, y, -y);
        y = select(x < 0, select(floor(p) == p, whole, Limits::quiet_NaN()), y);
    }
    if (any(!usual)) [[unlikely]] {
        return per_lane(
            [](T a, T b, T done, T known) { return done != 0 ? known : std::pow(a, b); }, x, p,
            select(usual, 1, 0), y);
    }
    return y;
}

/// Whole powers from -1 to 4 are multiplied out.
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
    if constexpr (has_fma) {
        return select(left, general_pow(x, p), y);
    } else {  // exact products then cost more than the lanes save
        return select(left, per_lane([](T a, T b) { return std::pow(a, b); }, x, p), y);
    }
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

}}  // namespace xg::detail::simd::XGRAD_ISA
