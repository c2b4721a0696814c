// Arithmetic on packs with more digits than their type has, for functions that magnify an error.
#pragma once

#include <xgrad/math/exponential.hpp>

#include <utility>

namespace xg::detail::simd { inline namespace XGRAD_ISA {

#if defined(__FMA__) || defined(__AVX512F__) || defined(__aarch64__)
inline constexpr bool has_fma = true;
#else
inline constexpr bool has_fma = false;
#endif

/// c[0] + c[1]·x + c[2]·x² + ... After the first term, even and odd powers run side by side.
/// tests/reference/fit_polynomials.py prints the coefficients.
template <Floating T, std::size_t count>
// NOLINTNEXTLINE(modernize-avoid-c-arrays): only these deduce the length of a braced list
[[gnu::always_inline]] inline Pack<T> polynomial(Pack<T> x, const double (&c)[count]) {
    const Pack<T> z = x * x;
    std::array<Pack<T>, 2> halves{};
#pragma GCC unroll 32
    for (std::size_t i = count - 1; i > 0; --i) {
        halves[i % 2] = i + 2 >= count ? Pack<T>(c[i]) : fma(halves[i % 2], z, c[i]);
    }
    return fma(fma(halves[0], x, halves[1]), x, c[0]);
}

/// A number as the sum of two, of which the second is far smaller.
template <Floating T>
struct Precise {
    Pack<T> high;
    Pack<T> low;
};

/// a + b, where |a| ≥ |b| or a is 0.
template <Floating T>
Precise<T> precise_sum(Pack<T> a, Pack<T> b) {
    const Pack<T> sum = a + b;
    return {sum, (a - sum) + b};
}

template <Floating T>
Precise<T> precise_product(Pack<T> a, Pack<T> b) {
    const Pack<T> product = a * b;
    if constexpr (has_fma) {
        // Not xsimd's fma, which may round twice even where the hardware need not.
        return {product, per_lane([](T x, T y, T z) { return std::fma(x, y, -z); }, a, b, product)};
    } else {
        const auto upper_half = [](Pack<T> x) {
            constexpr int dropped = mantissa_bits<T> / 2 + 1;
            return from_bits<T>(bits_of(x) >> dropped << dropped);
        };
        const Pack<T> a1 = upper_half(a);
        const Pack<T> b1 = upper_half(b);
        return {product, (a1 * b1 - product) + a1 * (b - b1) + (a - a1) * b1 + (a - a1) * (b - b1)};
    }
}

/// factor·eˣ, for a factor of moderate size. With a factor of 1, a result that can be exact is.
template <Floating T>
[[gnu::always_inline]] inline Pack<T> times_exp(Pack<T> factor, Precise<T> x) {
    constexpr T limit = by_type<T>(104.0F, 746.0);
    const auto beyond = abs(x.high) > limit;
    const Pack<T> high = select(beyond, 0, x.high);
    const Pack<T> n = fma(high, std::numbers::log2e, rounder<T>) - rounder<T>;
    const Precise<T> r = precise_sum(fma(n, -ln2_high<T>, high), fma(n, -ln2_low<T>, x.low));
    const Precise<T> line = precise_sum(Pack<T>(1), r.high);
    const Pack<T> rest =
        fma(r.high * r.high, exp_curvature(r.high), fma(r.low, line.high, line.low));
    const Pack<T> y = fma(factor, line.high, factor * rest);
    if (any(abs(x.high) > by_type<T>(86.0F, 707.0))) [[unlikely]] {
        const Pack<T> half = fma(n, 0.5, rounder<T>) - rounder<T>;
        return select(beyond, select(x.high < 0, 0, std::numeric_limits<T>::infinity()),
                      y * power_of_two(half) * power_of_two(n - half));
    }
    return y * power_of_two(n);
}

/// `f` of a pack of floats, computed on packs of doubles.
template <class F>
Pack<float> in_double(F f, Pack<float> x) {
    return [&]<std::size_t... i>(std::index_sequence<i...>) -> Pack<float> {
        const auto half = [&f, lanes = x.raw()](std::size_t from) {
            const xsimd::batch<double> wide(Raw<double>{static_cast<double>(lanes[from + i])...});
            return f(Pack<double>(wide)).raw();
        };
        const Raw<double> low = half(0);
        const Raw<double> high = half(sizeof...(i));
        return xsimd::batch<float>(
            Raw<float>{static_cast<float>(low[i])..., static_cast<float>(high[i])...});
    }(std::make_index_sequence<Pack<double>::width>());
}

}}  // namespace xg::detail::simd::XGRAD_ISA
