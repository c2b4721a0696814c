// The maximum or the mean of each window of some planes, and their gradients.
#pragma once

#include <xgrad/backend/cpu/convolution.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

/// There is at least one plane.
template <Floating T>
struct PoolingKernels {
    Index planes;
    WindowAxis rows;
    WindowAxis cols;

    /// `taps`, unless null, gets the one that each window has chosen, or -1 if all are padding.
    void maximum(const T* x, T* y, T* taps) const {
        const Windows<T> at(rows, cols);
        const PoolVector<T> firsts = first_taps(at);
        const Index shares = threads_for(
            static_cast<double>(planes * at.count()) * static_cast<double>(at.taps.size()) / 0x1p18,
            planes);
        run_shares(shares, [&](Index share) {
            const Buffer<T> memory(at.channel + 2 * at.span);
            T* const best = memory.data() + at.channel;
            fill(memory.data(), at.channel, lowest);
            for (Index i = planes * share / shares; i < planes * (share + 1) / shares; ++i) {
                at.stage(x + i * at.image_size(), memory.data(), lowest);
                choose(at, memory.data(), firsts.data(), best, best + at.span);
                at.for_each_run(0, at.span, [&](Index position, Index window, Index length) {
                    const Index to = i * at.count() + window;
                    put_run(best + position, length, y + to, false, T{-0.0});
                    if (taps != nullptr) {
                        put_run(best + at.span + position, length, taps + to, false);
                    }
                });
            }
        });
    }

    void add_to_chosen(const T* taps, const T* y, T* x) const {
        for_each_choice(taps, [=](Index window, Index at) { x[at] += y[window]; });
    }

    void add_from_chosen(const T* taps, const T* x, T* y) const {
        for_each_choice(taps, [=](Index window, Index at) { y[window] += x[at]; });
    }

    /// Each plane is convolved with ones, and divided.
    void mean(const T* x, bool counts_padding, T* y) const {
        summing().make_y(x, ones().data(), y, false, nullptr);
        divide(y, counts_padding, y);
    }

    void mean_back(const T* g, bool counts_padding, T* dx) const {
        const Buffer<T> shares(planes * rows.windows * cols.windows);
        divide(g, counts_padding, shares.data());
        summing().add_to_x(shares.data(), ones().data(), dx);
    }

private:
    using P = Pack<T>;
    static constexpr T lowest = -std::numeric_limits<T>::infinity();

    /// For each position, the first tap that is no padding.
    static PoolVector<T> first_taps(const Windows<T>& at) {
        const auto first = [](const WindowAxis& axis, Index window) {
            const Index tap =
                divided_up(std::max<Index>(0, -axis.element(window, 0)), axis.dilation);
            return tap < axis.taps && axis.holds(axis.element(window, tap)) ? tap : -1;
        };
        PoolVector<T> taps(static_cast<std::size_t>(at.span));
        for (Index col = 0; col < at.cols.windows; ++col) {
            taps[col] = static_cast<T>(first(at.cols, col));
        }
        for (Index row = at.rows.windows; row-- > 0;) {
            const auto start = static_cast<T>(first(at.rows, row) * at.cols.taps);
            std::transform(taps.data(), taps.data() + at.cols.windows, &taps[row * at.pitch],
                           [start](T tap) { return start < 0 || tap < 0 ? -1 : start + tap; });
        }
        return taps;
    }

    [[gnu::flatten]] static void choose(const Windows<T>& at, const T* staged, const T* firsts,
                                        T* maxima, T* taps) {
        const std::span<const Index> places(at.taps);
        for (Index position = 0, end = at.span; position < end; position += P::width) {
            P best = lowest;
            P chosen = P::load(firsts + position);
            P tap = 0;
            for (const Index place : places) {
                const P value = P::load(staged + place + position);
                const auto wins = value > best || math::isnan(value);
                best = select(wins, value, best);
                chosen = select(wins, tap, chosen);
                tap += 1;
            }
            best.store(maxima + position);
            chosen.store(taps + position);
        }
    }

    /// Calls `f(window, element)`.
    template <class F>
    void for_each_choice(const T* taps, F f) const {
        PoolVector<Index> places;
        for (Index tap = 0; tap < rows.taps * cols.taps; ++tap) {
            places.push_back(rows.element(0, tap / cols.taps) * cols.size +
                             cols.element(0, tap % cols.taps));
        }
        const Index size = planes * rows.size * cols.size;
        for (Index plane = 0, window = 0; plane < size; plane += rows.size * cols.size) {
            for (Index row = 0; row < rows.windows; ++row) {
                Index corner = plane + row * rows.stride * cols.size;
                for (Index col = 0; col < cols.windows; ++col, ++window, corner += cols.stride) {
                    if (const auto tap = static_cast<Index>(taps[window]); tap >= 0) {
                        f(window, corner + places[tap]);
                    }
                }
            }
        }
    }

    PoolVector<T> ones() const { return PoolVector<T>(rows.taps * cols.taps, 1); }
    ConvolutionKernels<T> summing() const { return {{planes, 1, 1, 1}, rows, cols, false}; }

    void divide(const T* from, bool counts_padding, T* to) const {
        PoolVector<T> divisors(static_cast<std::size_t>(rows.windows * cols.windows));
        for (Index col = 0; col < cols.windows; ++col) {
            divisors[col] = static_cast<T>(cols.counted(col, counts_padding));
        }
        for (Index row = rows.windows; row-- > 0;) {
            std::transform(divisors.data(), divisors.data() + cols.windows,
                           &divisors[row * cols.windows],
                           [count = static_cast<T>(rows.counted(row, counts_padding))](T across) {
                               return count * across;
                           });
        }
        for (Index at = 0; at < planes * std::ssize(divisors); at += std::ssize(divisors)) {
            fold_row(from + at, std::ssize(divisors), to + at, 1, [&]<class N>(N sum, T* mean) {
                (sum / N::load(divisors.data() + (mean - to - at))).store(mean);
            });
        }
    }
};

}}  // namespace xg::detail::XGRAD_ISA
