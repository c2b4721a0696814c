// sin, cos, tan and their inverses on packs.
//
// xsimd picks its range reduction by looking at all lanes, so an element's bits would depend on
// its neighbours. Here each lane's result depends on that lane alone.
#pragma once

#include <xgrad/math/exponential.hpp>

namespace xg::detail::simd { inline namespace XGRAD_ISA {

/// |x| as quadrant·π/2 + r with |r| ≤ π/4, and the sine and cosine of r.
template <Floating T>
struct Angle {
    /// Below this, the product of the quadrant and each leading part of π/2 is exact.
    static constexpr T limit = by_type<T>(8192.0F, 1048576.0);

    Pack<T> quadrant;  // in the lowest bits
    Pack<T> sine;
    Pack<T> cosine;

    explicit Angle(Pack<T> x) : quadrant(fma(abs(x), 2 / std::numbers::pi, rounder<T>)) {
        const Pack<T> n = quadrant - rounder<T>;
        Pack<T> r = fma(n, -by_type<T>(0x1.92p+0F, 0x1.921fb544p+0), abs(x));
        r = fma(n, -by_type<T>(0x1.fb4p-12F, 0x1.0b4611a6p-34), r);
        r = fma(n, -by_type<T>(0x1.444p-24F, 0x1.3198a2ep-69), r);
        r = fma(n, -by_type<T>(0x1.68cp-39F, 0x1.b839a252049c1p-104), r);
        if constexpr (sizeof(T) == 4) {
            r = fma(n, -0x1.1a6264p-54F, r);
        }
        const Pack<T> z = -(r * r);
        sine = fma(r * z, taylor < 3, sizeof(T) == 4 ? 9 : 17, 2 > (z), r);
        cosine = fma(z, taylor < 2, sizeof(T) == 4 ? 10 : 16, 2 > (z), 1);
    }

    /// The sine of the angle after a further number of quarter turns.
    Pack<T> turned_sine(int quarters) const {
        constexpr int top = 8 * sizeof(T) - 1;
        const Pack<T> turned = quadrant + quarters;
        const auto odd = flip_sign(Pack<T>(1), shift_bits(turned, top)) < 0;
        return flip_sign(select(odd, cosine, sine), shift_bits(turned, top - 1));
    }

    /// `y`, with the lanes of x past the limit computed by the C library instead.
    template <class F>
    static Pack<T> patch(Pack<T> x, Pack<T> y, F exact) {
        if (!any(abs(x) > limit)) {
            return y;
        }
        return per_lane([&](T a, T b) { return std::abs(a) > limit ? exact(a) : b; }, x, y);
    }
};

template <Floating T>
[[gnu::noinline, gnu::const, gnu::flatten]] Pack<T> sin(Pack<T> x) {
    return Angle<T>::patch(x, flip_sign(Angle<T>(x).turned_sine(0), x),
                           [](T a) { return std::sin(a); });
}

template <Floating T>
[[gnu::noinline, gnu::const, gnu::flatten]] Pack<T> cos(Pack<T> x) {
    return Angle<T>::patch(x, Angle<T>(x).turned_sine(1), [](T a) { return std::cos(a); });
}

template <Floating T>
[[gnu::noinline, gnu::const, gnu::flatten]] Pack<T> tan(Pack<T> x) {
    const Angle<T> angle(x);
    return Angle<T>::patch(x, flip_sign(angle.turned_sine(0) / angle.turned_sine(1), x),
                           [](T a) { return std::tan(a); });
}

template <Floating T>
[[gnu::noinline, gnu::const]] Pack<T> asin(Pack<T> x) {
    return xsimd::asin(x.lanes);
}

template <Floating T>
[[gnu::noinline, gnu::const]] Pack<T> acos(Pack<T> x) {
    return xsimd::acos(x.lanes);
}

template <Floating T>
[[gnu::noinline, gnu::const]] Pack<T> atan(Pack<T> x) {
    return xsimd::atan(x.lanes);
}

template <Floating T>
[[gnu::noinline, gnu::const]] Pack<T> atan2(Pack<T> y, Pack<T> x) {
    const Pack<T> a = abs(y);
    const Pack<T> b = abs(x);
    // Equal magnitudes include 0/0 and inf/inf, whose angles IEEE 754 defines.
    const Pack<T> angle = atan(select(a == b, select(a == 0, 0, 1), a / b));
    const auto left = flip_sign(Pack<T>(1), x) < 0;
    return flip_sign(select(left, std::numbers::pi - angle, angle), y);
}

}}  // namespace xg::detail::simd::XGRAD_ISA
