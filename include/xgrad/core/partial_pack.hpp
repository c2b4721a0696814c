// The first lanes of a pack, for the end of a row; and turning a square of packs on its side.
#pragma once

#include <xgrad/core/number.hpp>

#include <algorithm>
#include <utility>

namespace xg::detail::simd { inline namespace XGRAD_ISA {

/// Reads and writes whole numbers, where code is generic over that.
struct AllLanes {
    template <class N, class T>
    static N load(const T* from) {
        return N::load(from);
    }

    template <class N, class T>
    static void store(N value, T* to) {
        value.store(to);
    }
};

/// Touches the memory of no other lanes. Those load as 0.
template <Floating T>
class FirstLanes {
    using P = Pack<T>;

public:
    /// `count` is at most the width.
    explicit FirstLanes(std::int64_t count) : count_(count) {}

    Mask<T, true> mask() const { return mask_; }

    template <class N = P>
    P load(const T* from) const {
#if defined(__AVX512F__)
        if constexpr (sizeof(T) == 4) {
            return xsimd::batch<T>(_mm512_maskz_loadu_ps(mask_.lanes, from));
        } else {
            return xsimd::batch<T>(_mm512_maskz_loadu_pd(mask_.lanes, from));
        }
#elif defined(__AVX__)
        if constexpr (sizeof(T) == 4) {
            return xsimd::batch<T>(_mm256_maskload_ps(from, _mm256_castps_si256(mask_.lanes)));
        } else {
            return xsimd::batch<T>(_mm256_maskload_pd(from, _mm256_castpd_si256(mask_.lanes)));
        }
#else
        Raw<T> lanes{};
#pragma GCC unroll 4
        for (std::int64_t i = 0; i < P::width; ++i) {
            lanes[i] = i < count_ ? from[i] : 0;
        }
        return xsimd::batch<T>(lanes);
#endif
    }

    P load(const T* from, P others) const { return select(mask_, load(from), others); }

    void store(P value, T* to) const {
#if defined(__AVX512F__)
        if constexpr (sizeof(T) == 4) {
            _mm512_mask_storeu_ps(to, mask_.lanes, value.lanes);
        } else {
            _mm512_mask_storeu_pd(to, mask_.lanes, value.lanes);
        }
#else  // AVX's masked store is slower than this on AMD's cores
#pragma GCC unroll 8
        for (std::int64_t i = 0; i < P::width; ++i) {
            if (i < count_) {
                to[i] = value.raw()[i];
            }
        }
#endif
    }

private:
    std::int64_t count_;
#ifdef __AVX512F__
    Mask<T, true> mask_{
        static_cast<typename xsimd::batch_bool<T>::register_type>((1U << count_) - 1)};
#else
    static constexpr std::array<T, 8> numbers{0, 1, 2, 3, 4, 5, 6, 7};
    Mask<T, true> mask_ = P::load(numbers.data()) < static_cast<T>(count_);
#endif
};

/// Every second lane of `a` and `b` laid end to end, from lane `first`.
template <std::size_t first, Floating T>
Pack<T> alternate(Pack<T> a, Pack<T> b) {
    return [&]<std::size_t... i>(std::index_sequence<i...>) {
        return shuffle<(2 * i + first)...>(a, b);
    }(std::make_index_sequence<Pack<T>::width>{});
}

template <Floating T>
using Square = std::array<Pack<T>, Pack<T>::width>;

/// Lane j of pack i becomes lane i of pack j.
template <Floating T>
[[XGRAD_INLINE]] inline void transpose(Square<T>& packs) {
    constexpr std::size_t half = Pack<T>::width / 2;
#pragma GCC unroll 4
    for (std::size_t round = half; round > 0; round /= 2) {
        const Square<T> old = packs;
#pragma GCC unroll 8
        for (std::size_t k = 0; k < half; ++k) {
            packs[k] = alternate<0>(old[2 * k], old[2 * k + 1]);
            packs[half + k] = alternate<1>(old[2 * k], old[2 * k + 1]);
        }
    }
}

}}  // namespace xg::detail::simd::XGRAD_ISA

namespace xg::detail { inline namespace XGRAD_ISA {
using simd::AllLanes;
using simd::FirstLanes;
}}  // namespace xg::detail::XGRAD_ISA
