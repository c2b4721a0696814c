// Layout: where an array's elements lie in memory, and the views that can be taken of one.
#pragma once

#include <xgrad/core/shape.hpp>

#include <array>
#include <optional>
#include <utility>

namespace xg::detail {

using Strides = std::array<Index, max_rank>;

struct Layout {
    Shape shape{};
    Strides strides{};  // in elements
    Index size = 1;
    Index offset = 0;   // of the first element, from that of the array that is viewed
    bool dense = true;  // row-major without gaps

    std::size_t rank() const { return shape.rank(); }
    Index extent(std::size_t axis) const { return shape.data()[axis]; }

    /// Derives `size` and `dense` after a change to `shape` or `strides`.
    void refresh() {
        size = 1;
        dense = true;
        for (std::size_t axis = rank(); axis-- > 0;) {
            dense = dense && (extent(axis) == 1 || strides[axis] == size);
            size *= extent(axis);
        }
        if (size == 0) {
            dense = true;
            offset = 0;
        }
    }

    /// Turns a scalar's layout into the row-major one of a shape whose size has been checked.
    void make_dense(const Shape& extents) {
        shape = extents;
        Index stride = 1;
        for (std::size_t axis = extents.rank(); axis-- > 0;) {
            strides[axis] = std::exchange(stride, stride * extents.data()[axis]);
        }
        size = stride;
    }

    void append(Index extent, Index stride) {
        shape.push_back(extent);
        strides[rank() - 1] = stride;
    }
};

inline constexpr Layout scalar_layout;

inline Layout dense_layout(const Shape& shape) {
    Layout layout;
    layout.make_dense(shape);
    return layout;
}

/// `base` at one index of an axis, which is dropped.
inline Layout select_layout(const Layout& base, std::size_t axis, Index index) {
    Layout view{.offset = index * base.strides[axis]};
    for (std::size_t i = 0; i < base.rank(); ++i) {
        if (i != axis) {
            view.append(base.extent(i), base.strides[i]);
        }
    }
    view.refresh();
    return view;
}

/// The layout of `base[index]`.
inline Layout subscript_layout(const Layout& base, Index index) {
    if (base.rank() == 0) {
        fail<IndexError>({"operator[]: a scalar has no axis to index"});
    }
    return select_layout(base, 0, resolve_index("operator[]", index, 0, base.extent(0)));
}

/// The positions `first`, `first + step`, ... of an axis.
struct Range {
    Index first = 0;
    Index count = 0;
    Index step = 1;
};

/// Python's `begin:end:step` on an axis of `extent` elements.
inline Range resolve_range(std::string_view op, Index extent, Index begin, Index end, Index step) {
    if (step == 0) {
        fail<IndexError>({op, ": step must not be 0"});
    }
    const Index low = step > 0 ? 0 : -1;
    const Index high = extent + low;
    const auto clamp = [&](Index at) { return std::clamp(at < 0 ? at + extent : at, low, high); };
    const Index first = clamp(begin);
    const Index last = clamp(end);
    const Index length = step > 0 ? last - first : first - last;
    if (length <= 0) {
        return {};
    }
    const Index count = 1 + (step == 1 ? length - 1 : std::abs((length - 1) / step));
    return {first, count, count > 1 ? step : 1};
}

inline Layout slice_layout(const Layout& base, std::size_t axis, const Range& range) {
    Layout view = base;
    view.shape[axis] = range.count;
    view.offset = range.first * base.strides[axis];
    view.strides[axis] *= range.step;
    view.refresh();
    return view;
}

/// `base` repeated to fill `shape`, which it must broadcast to.
inline Layout broadcast_layout(const Layout& base, const Shape& shape) {
    Layout view{.shape = shape};
    const std::size_t skipped = shape.rank() - base.rank();
    for (std::size_t axis = 0; axis < base.rank(); ++axis) {
        view.strides[skipped + axis] = base.extent(axis) == 1 ? 0 : base.strides[axis];
    }
    view.refresh();
    return view;
}

/// `layout` with extent 1 on the axes along which it repeats itself.
inline Layout distinct_layout(Layout layout) {
    for (std::size_t axis = 0; axis < layout.rank(); ++axis) {
        layout.shape[axis] = layout.strides[axis] == 0 ? 1 : layout.extent(axis);
    }
    layout.refresh();
    return layout;
}

/// Where the elements of a view lie in `base`'s memory, given where they would in a row-major array
/// of its shape. Nothing if no strides say that, as when a transpose is flattened.
[[gnu::noinline]] inline std::optional<Layout> compose(const Layout& base, const Layout& map) {
    Layout view = map;
    if (base.dense || map.size == 0) {
        return view;
    }
    const auto position = [&](Index offset) {
        Strides indices{};
        for (std::size_t axis = base.rank(); axis-- > 0; offset /= base.extent(axis)) {
            indices[axis] = offset % base.extent(axis);
        }
        return indices;
    };
    const Strides first = position(map.offset);
    Strides low = first;
    Strides high = first;
    for (std::size_t i = 0; i < map.rank(); ++i) {
        const Strides next = map.extent(i) > 1 ? position(map.offset + map.strides[i]) : first;
        view.strides[i] = 0;
        for (std::size_t axis = 0; axis < base.rank(); ++axis) {
            const Index step = next[axis] - first[axis];
            view.strides[i] += step * base.strides[axis];
            (step < 0 ? low : high)[axis] += step * (map.extent(i) - 1);
        }
        view.strides[i] = map.extent(i) > 1 ? view.strides[i] : 1;
    }
    view.offset = 0;
    for (std::size_t axis = 0; axis < base.rank(); ++axis) {
        if (low[axis] < 0 || high[axis] >= base.extent(axis)) {
            return std::nullopt;
        }
        view.offset += first[axis] * base.strides[axis];
    }
    view.refresh();
    return view;
}

/// Whether BLAS can take the last two axes as they lie: one has stride 1, rows or columns do not
/// overlap, and no axis repeats an element.
inline bool is_matrix_layout(const Layout& layout) {
    if (layout.dense) {
        return true;
    }
    for (std::size_t axis = 0; axis < layout.rank(); ++axis) {
        const Index stride = layout.strides[axis];
        if (layout.extent(axis) > 1 && (stride <= 0 || stride > std::numeric_limits<int>::max())) {
            return false;
        }
    }
    if (layout.rank() < 2) {
        return true;
    }
    const std::size_t row = layout.rank() - 2;
    const auto runs_along = [&](std::size_t inner, std::size_t outer) {
        return layout.extent(inner) == 1 ||
               (layout.strides[inner] == 1 && layout.strides[outer] >= layout.extent(inner));
    };
    return runs_along(row + 1, row) || runs_along(row, row + 1);
}

}  // namespace xg::detail
