// Windows that slide over an image, laid out so that each tap of all windows is one run of memory.
//
// A channel is staged with its padding, and with a stride s as s planes on each axis: one for each
// remainder of a coordinate. The window (row, col) then has the position row·pitch + col, and its
// taps lie at fixed distances from that. Positions past a row's end are computed and dropped.
#pragma once

#include <xgrad/backend/cpu/fold.hpp>
#include <xgrad/backend/window_axis.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

/// Writes a run, or adds it, with `offset` added to each element.
template <class T>
[[XGRAD_INLINE]] inline void put_run(const T* from, Index count, T* to, bool adds, T offset = 0) {
    using P = Pack<T>;
    Index i = 0;
    for (; i + P::width <= count; i += P::width) {
        (P::load(from + i) + (adds ? P::load(to + i) : P(offset))).store(to + i);
    }
    if (i < count) {
        const FirstLanes<T> tail(count - i);
        tail.store(tail.load(from + i) + (adds ? tail.load(to + i) : P(offset)), to + i);
    }
}

template <Floating T>
class Windows {
    using P = Pack<T>;

public:
    /// The staged indices from `first` to `end` hold the elements from `element`, a stride apart.
    struct Phase {
        Index remainder;
        Index first;
        Index end;
        Index element;
    };

    WindowAxis rows;
    WindowAxis cols;
    PoolVector<Phase> row_phases = phases_of(rows);
    PoolVector<Phase> col_phases = phases_of(cols);
    Index pitch = shared_pitch();
    /// The positions, in whole packs.
    Index span = round_up_to_packs<T>((rows.windows - 1) * pitch + cols.windows);
    /// An odd number of packs, or many channels would share a few cache sets.
    Index plane =
        (checked_size("windows", {staged_length(rows) - 1, pitch}) + staged_length(cols)) /
            (2 * P::width) * (2 * P::width) +
        3 * P::width;
    Index channel = checked_size("windows", {row_phases.size(), col_phases.size(), plane});
    /// Where each tap of position 0 is in a staged channel.
    PoolVector<Index> taps;

    /// Neither axis is empty.
    Windows(const WindowAxis& down, const WindowAxis& across) : rows(down), cols(across) {
        for (Index i = 0; i < rows.taps; ++i) {
            for (Index j = 0; j < cols.taps; ++j) {
                const Index phase = i % std::ssize(row_phases) * std::ssize(col_phases) +
                                    j % std::ssize(col_phases);
                taps.push_back(phase * plane + i * rows.dilation / rows.stride * pitch +
                               j * cols.dilation / cols.stride);
            }
        }
    }

    Index image_size() const { return rows.size * cols.size; }
    Index count() const { return rows.windows * cols.windows; }

    /// The padding of `staged` must be `filler` already, and stays so.
    [[gnu::flatten]] void stage(const T* image, T* staged, T filler) const {
        const Index stride = cols.stride;
        for (const Phase& down : row_phases) {
            for (const Phase across : col_phases) {
                const Index length = across.end - across.first;
                if (length > 0) {
                    stage_plane(image + down.element * cols.size + across.element,
                                staged + down.first * pitch + across.first, down.end - down.first,
                                length, stride, filler);
                }
                staged += plane;
            }
        }
    }

    /// Calls `f(position, window, length)` for the runs of windows from position `first` to `end`.
    template <class F>
    void for_each_run(Index first, Index end, F f) const {
        for_each_run({0, 0, rows.windows, 0}, {0, 0, cols.windows, 0}, first, end,
                     [&](Index position, Index row, Index col, Index length) {
                         f(position, row * cols.windows + col, length);
                     });
    }

    /// The same for the elements in a plane, with `f(position, row, col, length)`. Rows and columns
    /// count from the phase's first.
    template <class F>
    void for_each_run(const Phase down, const Phase across, Index first, Index end, F f) const {
        const Index step = pitch;
        for (Index row = std::max(down.first, (first - across.first) / step);
             row < down.end && row * step + across.first < end; ++row) {
            const Index from = std::max(first, row * step + across.first);
            const Index length = std::min(end, row * step + across.end) - from;
            if (length > 0) {
                f(from, row - down.first, from - row * step - across.first, length);
            }
        }
    }

private:
    static Index staged_length(const WindowAxis& axis) {
        return axis.windows + (axis.taps - 1) * axis.dilation / axis.stride;
    }

    /// The taps take these in turn.
    static PoolVector<Phase> phases_of(const WindowAxis& axis) {
        PoolVector<Phase> phases;
        for (Index tap = 0; tap < axis.taps; ++tap) {
            const Index remainder = tap * axis.dilation % axis.stride;
            if (tap > 0 && remainder == 0) {
                break;
            }
            const auto first_from = [&](Index element) {
                const Index distance = std::max<Index>(0, element + axis.before - remainder);
                return std::min(staged_length(axis), divided_up(distance, axis.stride));
            };
            const Index first = first_from(0);
            phases.push_back({remainder, first, first_from(axis.size),
                              first * axis.stride + remainder - axis.before});
        }
        return phases;
    }

    /// The padding at the start of a row also serves as that at the end of the row before.
    Index shared_pitch() const {
        const Index length = staged_length(cols);
        Index shared = length - cols.windows;
        for (const Phase& phase : col_phases) {
            shared = std::min({shared, phase.first, length - phase.end});
        }
        return length - shared;
    }

    /// Whole packs are stored. What they write past a row is padding, or is written again later.
    void stage_plane(const T* from, T* to, Index count, Index length, Index stride,
                     T filler) const {
        const Index last = (length - 1) / P::width * P::width;
        const Index reach = (length - last - 1) * stride + 1;
        const FirstLanes<T> tail(length - last);
        const FirstLanes<T> low(std::min(reach, P::width));
        const FirstLanes<T> high(std::clamp<Index>(reach - P::width, 0, P::width));
        const Index from_step = rows.stride * cols.size;
        const Index to_step = pitch;
        for (Index row = 0; row < count; ++row, from += from_step, to += to_step) {
            if (stride == 1) {
                for (Index i = 0; i < last; i += P::width) {
                    P::load(from + i).store(to + i);
                }
                tail.load(from + last, filler).store(to + last);
            } else if (stride == 2) {
                for (Index i = 0; i < last; i += P::width) {
                    simd::alternate<0>(P::load(from + 2 * i), P::load(from + 2 * i + P::width))
                        .store(to + i);
                }
                const P even = simd::alternate<0>(low.load(from + 2 * last),
                                                  high.load(from + 2 * last + P::width));
                select(tail.mask(), even, filler).store(to + last);
            } else {
                for (Index i = 0; i < length; ++i) {
                    to[i] = from[i * stride];
                }
            }
        }
    }
};

}}  // namespace xg::detail::XGRAD_ISA
