// Reading a strided or broadcast array in the row-major order of a loop.
#pragma once

#include <xgrad/core/array.hpp>
#include <xgrad/core/partial_pack.hpp>

#include <algorithm>

namespace xg::detail { inline namespace XGRAD_ISA {

/// How one array is visited by a loop: its axes, innermost first, with neighbours merged wherever
/// one stride serves both. There are always at least two, padded with extent 1.
struct Walk {
    std::size_t rank;
    Strides extents;
    Strides strides;

    Walk() = default;

    /// `layout` must broadcast to `loop`, which must not be empty.
    [[gnu::noinline]] Walk(const Layout& layout, const Shape& loop)
        : rank(0), extents{1, 1}, strides{} {
        for (std::size_t back = 1; back <= loop.rank(); ++back) {
            const Index extent = *(loop.end() - back);
            if (extent == 1) {
                continue;
            }
            const bool repeats = back > layout.rank() || layout.extent(layout.rank() - back) == 1;
            const Index stride = repeats ? 0 : layout.strides[layout.rank() - back];
            if (rank > 0 && stride == strides[rank - 1] * extents[rank - 1]) {
                extents[rank - 1] *= extent;
            } else {
                extents[rank] = extent;
                strides[rank++] = stride;
            }
        }
        rank = std::max<std::size_t>(rank, 2);
    }

    friend bool operator==(const Walk& a, const Walk& b) = default;

    /// Whether elements lie nearer from row to row than within a row.
    bool is_transposed() const {
        return strides[1] != 0 && std::abs(strides[1]) < std::abs(strides[0]);
    }

    /// Calls `f(axis, position)` for the axes on which a step is not at 0, and returns its offset.
    template <class F>
    Index locate(Index step, F f) const {
        Index offset = 0;
        for (std::size_t axis = 0; step > 0; ++axis) {
            const Index outer = step < extents[axis] ? 0 : step / extents[axis];
            const Index position = std::exchange(step, outer) - outer * extents[axis];
            f(axis, position);
            offset += position * strides[axis];
        }
        return offset;
    }

    /// One more than the highest offset.
    Index reach() const {
        Index end = 1;
        for (std::size_t axis = 0; axis < rank; ++axis) {
            end += (extents[axis] - 1) * std::max<Index>(strides[axis], 0);
        }
        return end;
    }

    /// The number of steps after which the walk starts over.
    Index period() const {
        Index steps = 1;
        Index period = 1;
        for (std::size_t axis = 0; axis < rank; ++axis) {
            steps *= extents[axis];
            period = strides[axis] != 0 ? steps : period;
        }
        return period;
    }
};

/// Splits steps `[begin, begin + count)` of a walk into blocks of its two innermost axes:
/// `for (Block b(walk, begin, count); b.rows > 0; b.advance())`.
class Block {
public:
    Index offset = 0;  // of the block's first element in the array
    Index done = 0;    // steps before the block
    Index rows = 0;
    Index length = 0;

    Block(const Walk& walk, Index begin, Index count) : walk_(walk), count_(count) {
        offset = walk.locate(begin, [&](std::size_t axis, Index at) { position_[axis] = at; });
        measure();
    }

    /// How many blocks of this one's size follow it, each `strides[2]` from the last, of those that
    /// end `margin` steps or more before the run does. Where both inner axes are short, most do.
    Index followers(Index margin) const {
        const Index size = rows * length;
        if (rows != walk_.extents[1] || length != walk_.extents[0] ||
            count_ - done - margin < 2 * size) {
            return 0;
        }
        return std::min(walk_.extents[2] - position_[2], (count_ - done - margin) / size) - 1;
    }

    /// Moves on by some of those.
    void skip(Index blocks) {
        done += blocks * rows * length;
        position_[2] += blocks;
        offset += blocks * walk_.strides[2];
    }

    void advance() {
        const Index size = rows * length;
        if (count_ - done >= 2 * size && rows == walk_.extents[1] && length == walk_.extents[0] &&
            position_[2] + 1 < walk_.extents[2]) {
            skip(1);
        } else {
            (done += size) == count_ ? void(rows = 0) : carry();
        }
    }

private:
    [[gnu::noinline]] void carry() {
        offset += rows * walk_.strides[1] - position_[0] * walk_.strides[0];
        position_[0] = 0;
        position_[1] += rows;
        for (std::size_t axis = 1; position_[axis] == walk_.extents[axis]; ++axis) {
            offset += walk_.strides[axis + 1] - position_[axis] * walk_.strides[axis];
            position_[axis] = 0;
            ++position_[axis + 1];
        }
        measure();
    }

    void measure() {
        const Index left = count_ - done;
        length = std::min(walk_.extents[0] - position_[0], left);
        rows = length == walk_.extents[0] ? walk_.extents[1] - position_[1] : 1;
        if (rows * length > left) {
            rows = left < 2 * length ? 1 : left / length;
        }
    }

    const Walk& walk_;
    Index count_;
    Strides position_{};
};

/// Calls `f(step, offset)` for each element of a block of a transposed walk. It goes down a few
/// rows at a time, so that it is done with a cache line before it loads the next.
template <class F>
void for_each_across(const Block& block, const Walk& walk, F f) {
    constexpr Index band = 16;
    const Index length = block.length;
    const Index step = walk.strides[0];
    const Index row_step = walk.strides[1];
    for (Index first = 0; first < block.rows; first += band) {
        const Index end = std::min(block.rows, first + band);
        for (Index i = 0; i < length; ++i) {
            for (Index row = first; row < end; ++row) {
                f(row * length + i, row * row_step + i * step);
            }
        }
    }
}

template <Element T>
[[gnu::noinline]] void fill(T* to, Index count, T value) {
    if constexpr (Floating<T>) {
        constexpr Index width = Pack<T>::width;
        if (count >= width) {
            for (Index i = 0; i < count - width; i += width) {
                Pack<T>(value).store(to + i);
            }
            Pack<T>(value).store(to + count - width);
            return;
        }
    }
    std::fill_n(to, count, value);
}

/// Copies a few elements or many, with no call of the C library for the few.
template <Element T>
[[XGRAD_INLINE]] inline void copy_run(const T* from, Index count, T* to) {
    if constexpr (Floating<T>) {
        constexpr Index width = Pack<T>::width;
        if (count < width) {
            const FirstLanes<T> lanes(count);
            lanes.store(lanes.load(from), to);
            return;
        }
        if (count <= 64 * width) {
            for (Index i = 0; i < count - width; i += width) {
                Pack<T>::load(from + i).store(to + i);
            }
            Pack<T>::load(from + count - width).store(to + count - width);
            return;
        }
    }
    std::copy_n(from, count, to);
}

/// Copies rows whose elements are contiguous or all the same, from each of some blocks. A row ends
/// with a whole pack, whose excess the next overwrites.
template <Floating T>
[[gnu::flatten, gnu::noinline]] void copy_in_packs(const T* first, const Walk& walk, Index blocks,
                                                   Index rows, Index length, T* to) {
    constexpr Index width = Pack<T>::width;
    const Index stride = walk.strides[1];
    const Index block_stride = walk.strides[2];
    const Index last = (length - 1) / width * width;
    const auto for_each_row = [&](auto copy) {
        for (Index block = 0; block < blocks; ++block) {
            const T* from = first + block * block_stride;
            for (Index row = 0; row < rows; ++row, to += length, from += stride) {
                copy(from);
            }
        }
    };
    const FirstLanes<T> tail(length - last);
    const auto copy = [&](auto pack_at, auto last_pack) {
        if (last == 0) {
            for_each_row([&](const T* from) { last_pack(from).store(to); });
            return;
        }
        for_each_row([&](const T* from) {
            for (Index i = 0; i < last; i += width) {
                pack_at(from, i).store(to + i);
            }
            last_pack(from).store(to + last);
        });
    };
    if (walk.strides[0] == 0) {
        const auto same = [](const T* from, auto... /*at*/) { return Pack<T>(*from); };
        copy(same, same);
    } else {
        copy([](const T* from, Index i) { return Pack<T>::load(from + i); },
             [&](const T* from) { return tail.load(from + last); });
    }
}

/// Copies steps `[begin, begin + count)` of a walk over `data` into `to`.
template <Element T>
[[gnu::noinline]] void gather(const T* data, const Walk& walk, Index begin, Index count, T* to) {
    const Index step = walk.strides[0];
    for (Block block(walk, begin, count); block.rows > 0; block.advance()) {
        const T* from = data + block.offset;
        T* out = to + block.done;
        if (walk.is_transposed()) {
            for_each_across(block, walk, [&](Index at, Index offset) { out[at] = from[offset]; });
            continue;
        }
        Index row = 0;
        if constexpr (Floating<T>) {
            if (step == 0 || step == 1) {
                const Index excess = -block.length & (Pack<T>::width - 1);
                const Index more = block.followers(excess);
                row = block.rows;
                while (row > 0 && block.done + row * block.length + excess > count) {
                    --row;
                }
                copy_in_packs(from, walk, 1 + more, row, block.length, out);
                block.skip(more);
            }
        }
        for (out += row * block.length; row < block.rows; ++row, out += block.length) {
            const T* in = from + row * walk.strides[1];
            if (step == 0) {
                fill(out, block.length, *in);
            } else if (step == 1) {
                copy_run(in, block.length, out);
            } else {
                for (Index i = 0; i < block.length; ++i) {
                    out[i] = in[i * step];
                }
            }
        }
    }
}

template <class Device, Element T>
void fill_on(T* to, Index count, T value) {
    if constexpr (!IsCpu<Device>) {
        DeviceMemory<Device>::template Elements<T>::fill(to, count, value);
    } else {
        fill(to, count, value);
    }
}

/// Copies an array's elements in row-major order.
template <Element T, class Device = Cpu>
void copy_out(const T* data, const Layout& layout, T* to) {
    if constexpr (!IsCpu<Device>) {
        DeviceMemory<Device>::template Elements<T>::move(data, layout, to,
                                                         dense_layout(layout.shape), false);
    } else if (layout.dense) {
        std::copy_n(data, layout.size, to);
    } else {
        gather(data, Walk(layout, layout.shape), 0, layout.size, to);
    }
}

/// A row-major copy that nobody else holds. Offsets stay on the host, whatever the device.
template <Element T, class Device>
[[gnu::noinline]] ArrayRef clone(const Array& array) {
    if constexpr (!IsCpu<Device>) {
        if (!array.is_on_device()) {
            return clone<T, Cpu>(array);
        }
    }
    ArrayRef copy = allocate<T, Device>("copy", array.shape());
    copy_out<T, Device>(array.data<const T>(), array.layout, copy->data<T>());
    return copy;
}

/// Whether a view is a small part of what `with_slice` or the like made. In a loop, that is one of
/// many versions of an array, which the view must not keep alive.
inline bool is_part_of_version(const Array& view) {
    return view.owner != nullptr && view.owner->updated && 8 * view.size() <= view.owner->size();
}

/// A view for a user. A short part of a version is copied, so that the temporary `x[i - 1]` does
/// not keep the next update from taking `x` over.
template <Element T, class Device>
ArrayRef handed_out(ArrayRef view) {
    constexpr Index most_copied = 2048;
    return is_part_of_version(*view) && view->size() <= most_copied ? clone<T, Device>(*view)
                                                                    : std::move(view);
}

/// The array itself if it is row-major, else a copy that is.
template <Element T, class Device>
ArrayRef contiguous(Array& array) {
    return array.layout.dense ? ArrayRef::share(&array) : clone<T, Device>(array);
}

template <Element T, class Device>
[[gnu::noinline]] ArrayRef filled(std::string_view op, const Shape& shape, T value) {
    ArrayRef array = allocate<T, Device>(op, shape);
    fill_on<Device>(array->data<T>(), array->size(), value);
    return array;
}

/// The array itself if it is in host memory, else a copy that is, which waits for the device.
template <Element T, class Device>
ArrayRef on_host(Array& array) {
    if constexpr (!IsCpu<Device>) {
        if (array.is_on_device()) {
            ArrayRef copy = allocate<T, Cpu>("to", array.shape());
            DeviceMemory<Device>::download(copy->memory, contiguous<T, Device>(array)->memory,
                                           static_cast<std::size_t>(array.size()) * sizeof(T));
            return copy;
        }
    }
    return ArrayRef::share(&array);
}

/// The array itself if it is on the device, else a copy that is.
template <Element T, class Device>
ArrayRef on_device(Array& array) {
    if constexpr (!IsCpu<Device>) {
        if (!array.is_on_device()) {
            ArrayRef copy = allocate<T, Device>("to", array.shape());
            DeviceMemory<Device>::upload(copy->memory, contiguous<T, Cpu>(array)->memory,
                                         static_cast<std::size_t>(array.size()) * sizeof(T));
            return copy;
        }
    }
    return ArrayRef::share(&array);
}

}}  // namespace xg::detail::XGRAD_ISA
