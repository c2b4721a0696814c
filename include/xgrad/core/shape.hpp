// Shape, and the checks on sizes, axes and indices that every op shares.
#pragma once

#include <xgrad/core/errors.hpp>

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <limits>
#include <ostream>
#include <string>
#include <string_view>

namespace xg {

/// The most axes that an array can have.
inline constexpr std::size_t max_rank = 8;

namespace detail {

using Index = std::int64_t;

/// The parts of `unit` that it takes to cover `count`, which is not negative.
constexpr Index divided_up(Index count, Index unit) {
    return (count + unit - 1) / unit;
}

constexpr Index rounded_up(Index count, Index unit) {
    return divided_up(count, unit) * unit;
}

template <class V>
concept Whole = std::integral<V> && !std::same_as<V, bool>;

/// An argument of any integer type and of no other, so `{v.size(), 3}` does not narrow and
/// `max(x, 0.0)` does not mean axis 0. Huge unsigned values saturate instead of turning negative.
class Integer {
public:
    template <Whole V>
    constexpr Integer(V value) : value_(static_cast<Index>(value)) {
        if (std::is_unsigned_v<V> && value_ < 0) {
            value_ = std::numeric_limits<Index>::max();
        }
    }
    constexpr operator Index() const { return value_; }

private:
    Index value_;
};

/// `axis` counted from the front; negative axes count from the end.
inline std::size_t resolve_axis(std::string_view op, Index axis, std::size_t rank) {
    const auto count = static_cast<Index>(rank);
    if (axis < -count || axis >= count) {
        fail<IndexError>({op, ": axis ", axis, " is out of range for rank ", rank});
    }
    return static_cast<std::size_t>(axis < 0 ? axis + count : axis);
}

/// `index` counted from the front; negative indices count from the end.
inline Index resolve_index(std::string_view op, Index index, std::size_t axis, Index extent) {
    if (index < -extent || index >= extent) {
        fail<IndexError>(
            {op, ": index ", index, " is out of range for axis ", axis, " of size ", extent});
    }
    return index < 0 ? index + extent : index;
}

}  // namespace detail

/// The extents of an array, as a small container of `std::int64_t`. `{}` is a scalar's shape.
class Shape {
public:
    using value_type = std::int64_t;

    constexpr Shape() = default;

    Shape(std::initializer_list<detail::Integer> extents) {
        for (const detail::Integer extent : extents) {
            push_back(extent);
        }
    }

    /// From any range of integers, such as an xtensor shape.
    template <class Range>
        requires requires(const Range& r) {
            { +*r.begin() } -> detail::Whole;
        }
    Shape(const Range& extents) {
        for (const auto extent : extents) {
            push_back(extent);
        }
    }

    constexpr std::size_t rank() const { return rank_; }
    /// The number of axes, as for any container; `elements()` is their product.
    constexpr std::size_t size() const { return rank_; }
    constexpr bool empty() const { return rank_ == 0; }
    std::int64_t elements() const;

    /// The extent of an axis; negative axes count from the end. `IndexError` if there is none.
    std::int64_t operator[](detail::Integer axis) const& {
        return extents_[detail::resolve_axis("shape", axis, rank_)];
    }
    std::int64_t& operator[](detail::Integer axis) & {
        return extents_[detail::resolve_axis("shape", axis, rank_)];
    }

    constexpr const std::int64_t* data() const { return extents_.data(); }
    constexpr const std::int64_t* begin() const { return data(); }
    constexpr const std::int64_t* end() const { return data() + rank_; }

    /// Appends an axis. `ShapeError` past `max_rank`.
    constexpr void push_back(detail::Integer extent) {
        if (rank_ >= max_rank) {
            detail::fail<ShapeError>({"shape: an array has at most ", max_rank, " axes"});
        }
        extents_[rank_++] = extent;
    }

    friend bool operator==(const Shape& a, const Shape& b) {
        if (a.rank_ != b.rank_) {
            return false;
        }
        for (std::size_t axis = 0; axis < a.rank_; ++axis) {
            if (a.extents_[axis] != b.extents_[axis]) {
                return false;
            }
        }
        return true;
    }

private:
    std::array<std::int64_t, max_rank> extents_{};
    std::size_t rank_ = 0;
};

/// The shape as text: `[2, 3]`.
[[gnu::cold]] inline std::string to_string(const Shape& shape) {
    return "[" + detail::join_all(shape) + "]";
}

inline std::ostream& operator<<(std::ostream& out, const Shape& shape) {
    return out << to_string(shape);
}

namespace detail {

inline constexpr Shape scalar_shape;

/// Small enough that a count of bytes, rounded up by the pool, cannot overflow.
inline constexpr Index max_elements = Index{1} << 58;

/// The number of elements. Empty shapes are held to the limit too, since their strides must fit.
inline Index checked_size(std::string_view op, const Shape& shape) {
    Index size = 1;
    bool empty = false;
    for (const Index extent : shape) {
        if (extent < 0) {
            fail<ShapeError>({op, ": extents must not be negative, got ", shape});
        }
        empty = empty || extent == 0;
        if (XGRAD_PRODUCT_OVERFLOWS(size, std::max<Index>(extent, 1), &size) ||
            size > max_elements) {
            fail<ShapeError>({op, ": the size of ", shape, " overflows"});
        }
    }
    return empty ? 0 : size;
}

/// The number of elements of a shape that is known to be valid.
inline Index size_of(const Shape& shape) {
    Index size = 1;
    for (const Index extent : shape) {
        size *= extent;
    }
    return size;
}

inline void require_shape(std::string_view op, std::string_view argument, const Shape& want,
                          const Shape& got) {
    if (want != got) {
        fail<ShapeError>({op, ": ", argument, " must be ", want, ", got ", got});
    }
}

/// Whether an array of shape `from` can be repeated to fill `to`.
inline bool broadcasts_to(const Shape& from, const Shape& to) {
    return from.rank() <= to.rank() &&
           std::equal(from.begin(), from.end(), to.end() - from.rank(),
                      [](Index a, Index b) { return a == b || a == 1; });
}

/// The shape that `a` and `b` broadcast to, by NumPy's rules.
inline Shape broadcast_shapes(std::string_view op, const Shape& a, const Shape& b) {
    Shape result;
    for (std::size_t left = std::max(a.rank(), b.rank()); left > 0; --left) {
        const Index x = left <= a.rank() ? *(a.end() - left) : 1;
        const Index y = left <= b.rank() ? *(b.end() - left) : 1;
        if (x != y && x != 1 && y != 1) {
            fail<ShapeError>({op, ": shapes ", a, " and ", b, " do not broadcast"});
        }
        result.push_back(x == 1 ? y : x);
    }
    checked_size(op, result);
    return result;
}

/// `shape` with the axes from `first` up to `last` replaced by `middle`.
inline Shape splice(const Shape& shape, std::size_t first, std::size_t last,
                    const Shape& middle = {}) {
    Shape result;
    const auto append = [&](Index extent) { result.push_back(extent); };
    std::for_each(shape.begin(), shape.begin() + first, append);
    std::for_each(middle.begin(), middle.end(), append);
    std::for_each(shape.begin() + last, shape.end(), append);
    return result;
}

/// The leading axes of an array whose last `core` axes form a matrix or a vector.
inline Shape batch_of(const Shape& shape, std::size_t core) {
    return splice(shape, shape.rank() - std::min(core, shape.rank()), shape.rank());
}

/// A row-major array seen as `[outer, extent, inner]` around one axis.
struct AxisSplit {
    Index outer = 1;
    Index extent = 1;
    Index inner = 1;

    AxisSplit(const Shape& shape, std::size_t axis) {
        for (std::size_t i = 0; i < shape.rank(); ++i) {
            (i < axis ? outer : i == axis ? extent : inner) *= shape.data()[i];
        }
    }
};

}  // namespace detail

/// The number of elements. `ShapeError` if an extent is negative or the product overflows.
inline std::int64_t Shape::elements() const {
    return detail::checked_size("shape", *this);
}

}  // namespace xg
