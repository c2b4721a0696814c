// The number types that ops run on: a SIMD pack for arrays, and one lane for scalars.
#pragma once

#include <xgrad/core/config.hpp>
#include <xgrad/core/device.hpp>

#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

#pragma GCC diagnostic push
XGRAD_IGNORE_UNINITIALIZED

#ifdef XGRAD_BROKEN_BLENDS
#include <immintrin.h>
#endif
#pragma push_macro("_mm512_mask_blend_epi8")
#pragma push_macro("_mm512_mask_blend_epi16")
#ifdef XGRAD_BROKEN_BLENDS
#undef _mm512_mask_blend_epi8
#undef _mm512_mask_blend_epi16
#define _mm512_mask_blend_epi8(mask, a, b) _mm512_mask_mov_epi8(a, mask, b)
#define _mm512_mask_blend_epi16(mask, a, b) _mm512_mask_mov_epi16(a, mask, b)
#endif

#include <xsimd/xsimd.hpp>

#pragma pop_macro("_mm512_mask_blend_epi8")
#pragma pop_macro("_mm512_mask_blend_epi16")

namespace xg::detail::simd { inline namespace XGRAD_ISA {

template <Floating T, bool wide>
struct Number;

/// The result of a comparison, lane by lane.
template <Floating T, bool wide>
struct Mask {
    using number_type = Number<T, wide>;
    std::conditional_t<wide, xsimd::batch_bool<T>, bool> lanes;

    friend Mask operator&&(Mask a, Mask b) { return Mask(a.lanes & b.lanes); }
    friend Mask operator||(Mask a, Mask b) { return Mask(a.lanes | b.lanes); }
    friend Mask operator!(Mask a) {
        if constexpr (wide) {
            return Mask(~a.lanes);  // xsimd's ! takes an AVX register apart
        } else {
            return Mask(!a.lanes);
        }
    }

    explicit Mask(decltype(lanes) value) : lanes(value) {}
};

/// Literals convert to T on contact, so `0.5 * x` stays in float where a raw float would not.
template <Floating T, bool wide>
struct Number {
    using value_type = T;
    using mask_type = Mask<T, wide>;
    using Register = std::conditional_t<wide, xsimd::batch<T>, T>;
    static constexpr std::int64_t width = wide ? xsimd::batch<T>::size : 1;

    Register lanes;

    Number() = default;
    template <Arithmetic V>
    Number(V value) : lanes(static_cast<T>(value)) {}
    Number(xsimd::batch<T> value)
        requires wide
        : lanes(value) {}

    static Number load(const T* from) {
        if constexpr (wide) {
            return Register::load_unaligned(from);
        } else {
            return *from;
        }
    }

    void store(T* to) const {
        if constexpr (wide) {
            lanes.store_unaligned(to);
        } else {
            *to = lanes;
        }
    }

    /// As the compiler's own type.
    auto raw() const {
        if constexpr (wide) {
            return typename Register::register_type(lanes);
        } else {
            return lanes;
        }
    }

    friend Number operator+(Number a, Number b) { return a.lanes + b.lanes; }
    friend Number operator-(Number a, Number b) { return a.lanes - b.lanes; }
    friend Number operator*(Number a, Number b) { return a.lanes * b.lanes; }
    friend Number operator/(Number a, Number b) {
        // On NEON, xsimd 8 only estimates a float's quotient.
        return Register(a.raw() / b.raw());
    }
    friend Number operator+(Number a) { return a; }
    friend Number operator-(Number a) {
        // Some xsimd versions negate as 0 - x, which loses the sign of zero.
        if constexpr (wide) {
            return a.lanes ^ Register(T{-0.0});
        } else {
            return -a.lanes;
        }
    }

    Number& operator+=(Number b) { return *this = *this + b; }
    Number& operator-=(Number b) { return *this = *this - b; }
    Number& operator*=(Number b) { return *this = *this * b; }
    Number& operator/=(Number b) { return *this = *this / b; }

    friend mask_type operator<(Number a, Number b) { return mask_type(a.lanes < b.lanes); }
    friend mask_type operator<=(Number a, Number b) { return mask_type(a.lanes <= b.lanes); }
    friend mask_type operator>(Number a, Number b) { return b < a; }
    friend mask_type operator>=(Number a, Number b) { return b <= a; }
    friend mask_type operator==(Number a, Number b) { return mask_type(a.lanes == b.lanes); }
    // xsimd 8's own != is false for a NaN.
    friend mask_type operator!=(Number a, Number b) { return !(a == b); }
};

template <Floating T>
using Pack = Number<T, true>;

template <Floating T>
using Scalar = Number<T, false>;

/// A pack as the compiler's vector type.
template <Floating T>
using Raw = typename xsimd::batch<T>::register_type;

/// A pack of unsigned integers, as wide as T.
template <Floating T>
using Bits = xsimd::batch<std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>>;

template <Floating T, bool wide>
Number<T, wide> select(Mask<T, wide> mask, typename Mask<T, wide>::number_type a,
                       typename Mask<T, wide>::number_type b) {
    if constexpr (wide) {
        return xsimd::select(mask.lanes, a.lanes, b.lanes);
    } else {
        return mask.lanes ? a : b;
    }
}

template <Floating T>
Pack<T> abs(Pack<T> a) {
    return xsimd::abs(a.lanes);
}

template <Floating T>
Pack<T> sqrt(Pack<T> a) {
#ifdef __aarch64__
    if constexpr (sizeof(T) == 4) {  // xsimd 8 only estimates it, and makes a NaN of infinity
        return xsimd::batch<T>(vsqrtq_f32(a.lanes));
    }
#endif
    return xsimd::sqrt(a.lanes);
}

template <Floating T>
bool any(Mask<T, true> mask) {
#if defined(__AVX__) && !defined(__AVX512F__)  // xsimd's vtestps takes more of the core
    if constexpr (sizeof(T) == 4) {
        return _mm256_movemask_ps(mask.lanes) != 0;
    } else {
        return _mm256_movemask_pd(mask.lanes) != 0;
    }
#else
    return xsimd::any(mask.lanes);
#endif
}

template <Floating T>
bool any(Mask<T, false> mask) {
    return mask.lanes;
}

template <Floating T, bool wide>
bool has_nan(Number<T, wide> a) {
    return any(Mask<T, wide>(xsimd::isnan(a.lanes)));
}

/// a·b, but 0 where either is, whatever the other. Only a NaN can be wrong, and looking for one
/// costs less than two masks.
template <Floating T, bool wide>
Number<T, wide> product_unless_zero(Number<T, wide> a, Number<T, wide> b) {
    const auto product = a * b;
    using N = Number<T, wide>;
    if (has_nan(product)) [[unlikely]] {
        const auto raw = product.raw();
        // NOLINTNEXTLINE(misc-redundant-expression): a NaN
        const auto lost = (a.raw() == 0 || b.raw() == 0) && raw != raw;
        return typename N::Register(lost ? decltype(raw){} : raw);
    }
    return product;
}

/// a·b + c, in one rounding where the hardware has it.
template <Floating T>
Pack<T> fma(Pack<T> a, std::type_identity_t<Pack<T>> b, std::type_identity_t<Pack<T>> c) {
    return xsimd::fma(a.lanes, b.lanes, c.lanes);
}

/// `a`, negated where the sign bit of `sign` is set.
template <Floating T>
Pack<T> flip_sign(Pack<T> a, Pack<T> sign) {
    return a.lanes ^ (sign.lanes & xsimd::batch<T>(T{-0.0}));
}

template <Floating T>
Bits<T> bits_of(Pack<T> a) {
    return std::bit_cast<Bits<T>>(a.lanes);
}

template <Floating T>
Pack<T> from_bits(Bits<T> bits) {
    return std::bit_cast<xsimd::batch<T>>(bits);
}

/// The bits of each lane, shifted left.
template <Floating T>
Pack<T> shift_bits(Pack<T> a, int count) {
    return from_bits<T>(bits_of(a) << count);
}

/// The given lanes of `a` and `b` laid end to end. xsimd 8 has no shuffle of two packs.
template <std::size_t... lane, Floating T>
Pack<T> shuffle(Pack<T> a, Pack<T> b) {
    return xsimd::batch<T>(XGRAD_SHUFFLE(Raw<T>(a.lanes), Raw<T>(b.lanes), lane...));
}

/// Lane i is `f` of lane i of every argument.
template <class F, Floating T, class... More>
Pack<T> per_lane(F f, Pack<T> first, More... more) {
    using Lanes = std::array<T, Pack<T>::width>;
    const auto spill = [](Pack<T> pack) {
        Lanes lanes;
        pack.store(lanes.data());
        return lanes;
    };
    return [&](Lanes result, const auto&... others) {
        for (std::size_t i = 0; i < result.size(); ++i) {
            result[i] = f(result[i], others[i]...);
        }
        return Pack<T>::load(result.data());
    }(spill(first), spill(more)...);
}

}}  // namespace xg::detail::simd::XGRAD_ISA

#pragma GCC diagnostic pop

namespace xg::detail { inline namespace XGRAD_ISA {
using simd::Pack;
using simd::Scalar;
}}  // namespace xg::detail::XGRAD_ISA
