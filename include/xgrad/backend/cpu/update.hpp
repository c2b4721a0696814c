// One fused loop that updates several arrays in place, for the optimisers.
#pragma once

#include <xgrad/backend/cpu/pass.hpp>
#include <xgrad/backend/cpu/threads.hpp>
#include <xgrad/core/shape.hpp>
#include <xgrad/math/functions.hpp>

#include <algorithm>
#include <array>

namespace xg::detail { inline namespace XGRAD_ISA {

/// Calls `rule(input, arrays...)` on every pack of `count` contiguous elements. `rule` takes the
/// arrays' packs by reference, and they are stored afterwards.
template <class T, class Rule, std::same_as<T>... U>
[[gnu::flatten, gnu::noinline]] void update_run(Index count, const Rule& rule, const T* input,
                                                U*... arrays) {
    using P = Pack<T>;
    const auto step = [rule](const T* in, U*... at) {
        [&](auto... packs) {
            rule(P::load(in), packs...);
            (packs.store(at), ...);
        }(P::load(at)...);
    };
    const Index whole = count - count % P::width;
    for (Index i = 0; i < whole; i += P::width) {
        step(input + i, (arrays + i)...);
    }
    if (whole < count) {
        const auto padded = [&](const T* array) {
            std::array<T, P::width> tail{};
            std::copy_n(array + whole, count - whole, tail.begin());
            return tail;
        };
        [&](auto... tails) {
            step(padded(input).data(), tails.data()...);
            (std::copy_n(tails.begin(), count - whole, arrays + whole), ...);
        }(padded(arrays)...);
    }
}

/// As `update_run`, on several threads if there are many elements.
template <class T, class Rule, std::same_as<T>... U>
void update_in_place(Index count, const Rule& rule, const T* input, U*... arrays) {
    constexpr double bytes_per_thread = 1 << 20;
    const double bytes = static_cast<double>(count) * sizeof(T) * (1 + sizeof...(U));
    const Index shares = threads_for(bytes / bytes_per_thread, count / max_tile);
    const Index length = even_part(count, shares, max_tile);
    run_shares(shares, [&](Index share) {
        const Index at = std::min(share * length, count);
        update_run(std::min(length, count - at), rule, input + at, (arrays + at)...);
    });
}

/// As `update_run`, for some rows of the arrays. `input` holds just those, one after the other.
template <class T, class Rule, std::same_as<T>... U>
void update_rows(std::span<const Index> rows, Index length, const Rule& rule, const T* input,
                 U*... arrays) {
    constexpr std::size_t ahead = 4;  // rows; those of a large table are in no cache
    constexpr Index line = 64 / sizeof(T);
    for (std::size_t i = 0; i < rows.size(); ++i, input += length) {
        for (Index at = 0; i + ahead < rows.size() && at < std::min(length, 8 * line); at += line) {
            (XGRAD_PREFETCH(arrays + rows[i + ahead] * length + at), ...);
        }
        update_run(length, rule, input, (arrays + rows[i] * length)...);
    }
}

}}  // namespace xg::detail::XGRAD_ISA
