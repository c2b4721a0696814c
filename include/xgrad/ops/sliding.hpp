// How a window slides: the options of convolutions and pooling, their checks, and their shapes.
#pragma once

#include <xgrad/backend/cpu/windows.hpp>
#include <xgrad/graph/built_in_op.hpp>

namespace xg {

/// A number for every axis, or `{height, width}`.
struct PerAxis {
    std::int64_t height;
    std::int64_t width;

    template <detail::Whole V>
    constexpr PerAxis(V both) : height(detail::Integer(both)), width(height) {}
    constexpr PerAxis(detail::Integer down, detail::Integer across) : height(down), width(across) {}
};

}  // namespace xg

namespace xg::detail {

/// The settings for the last one or two axes of an array.
struct Sliding {
    static constexpr Index most = Index{1} << 30;

    Shape stride;
    Shape padding;
    Shape dilation;

    std::size_t rank() const { return stride.rank(); }

    /// `ShapeError` if one axis is given two numbers.
    static Shape on_axes(std::string_view op, std::string_view what, std::size_t rank,
                         PerAxis value) {
        if (rank == 1 && value.height != value.width) {
            fail<ShapeError>(
                {op, ": ", what, " must be one number, got ", Shape{value.height, value.width}});
        }
        return rank == 1 ? Shape{value.width} : Shape{value.height, value.width};
    }

    static Sliding of(std::string_view op, std::size_t rank, PerAxis stride, PerAxis padding,
                      PerAxis dilation) {
        return {on_axes(op, "stride", rank, stride), on_axes(op, "padding", rank, padding),
                on_axes(op, "dilation", rank, dilation)};
    }

    static Shape read(const State& state, const char* setting) {
        return state.get<std::vector<Index>>(setting);
    }

    static Sliding read(const State& state) {
        return {read(state, "stride"), read(state, "padding"), read(state, "dilation")};
    }

    static std::vector<Index> listed(const Shape& values) { return {values.begin(), values.end()}; }

    State state() const {
        return State()
            .set("stride", listed(stride))
            .set("padding", listed(padding))
            .set("dilation", listed(dilation));
    }

    static void require(std::string_view op, std::string_view what, std::size_t rank,
                        const Shape& values, Index least) {
        if (values.rank() != rank ||
            std::ranges::any_of(values, [&](Index v) { return v < least || v > most; })) {
            fail<ShapeError>({op, ": ", what, " must be from ", least, " to 2^30 on each of ", rank,
                              rank == 1 ? " axis" : " axes", ", got ", values});
        }
    }

    void check(std::string_view op, std::size_t axes, const Shape& kernel) const {
        require(op, "the kernel", axes, kernel, 1);
        require(op, "stride", axes, stride, 1);
        require(op, "padding", axes, padding, 0);
        require(op, "dilation", axes, dilation, 1);
    }

    /// The last extents of an array. `ShapeError` unless the channels and at most a batch precede.
    static Shape extents_of(std::string_view op, std::size_t axes, const Shape& x) {
        const Shape extents = splice(x, 0, x.rank() - std::min(axes, x.rank()));
        if (x.rank() <= axes || x.rank() > axes + 2 || size_of(extents) == 0) {
            fail<ShapeError>(
                {op, ": x must be [batch, channels, ", axes == 1 ? "length" : "height, width",
                 "], with or without the batch, and only those two may be 0, got ", x});
        }
        return extents;
    }

    Index reach(std::size_t axis, const Shape& kernel) const {
        return (kernel[axis] - 1) * dilation[axis];
    }

    /// With `ceil`, a last window may hang over the end, as long as it starts inside.
    Shape windows(std::string_view op, const Shape& extents, const Shape& kernel,
                  bool ceil = false) const {
        Shape counts;
        for (std::size_t axis = 0; axis < rank(); ++axis) {
            const Index step = stride[axis];
            const Index room =
                extents[axis] + 2 * padding[axis] - reach(axis, kernel) - 1 + (ceil ? step - 1 : 0);
            if (room < 0) {
                fail<ShapeError>({op, ": the kernel ", kernel, " with dilation ", dilation,
                                  " does not fit in ", extents, " with padding ", padding});
            }
            const bool outside = ceil && room / step * step >= extents[axis] + padding[axis];
            counts.push_back(room / step + (outside ? 0 : 1));
        }
        return counts;
    }

    /// The rows and the columns, from arrays that end in the extents, the windows and the kernel.
    std::array<WindowAxis, 2> axes(const Shape& x, const Shape& y, const Shape& kernel) const {
        std::array<WindowAxis, 2> both;
        for (Index back = -1; back >= -std::ssize(stride); --back) {
            both[2 + back] = {x[back],      y[back],       kernel[back],
                              stride[back], padding[back], dilation[back]};
        }
        return both;
    }
};

}  // namespace xg::detail
