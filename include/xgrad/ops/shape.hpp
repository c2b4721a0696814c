// Views: ops that rearrange an array without copying it. All take Indices too.
#pragma once

#include <xgrad/graph/operand_traits.hpp>
#include <xgrad/ops/axes.hpp>

#include <optional>

namespace xg {

/// The type of `none`.
struct None {
    explicit None() = default;
};

/// An open bound of a slice.
inline constexpr None none{};

namespace detail {

/// An integer or `none`.
struct Bound {
    std::optional<Index> value;

    constexpr Bound(None /*open*/) {}
    template <Whole V>
    constexpr Bound(V index) : value(Integer(index)) {}
};

/// `shape` with its -1, if it has one, replaced so that it has as many elements as `from`.
inline Shape infer_shape(const Layout& from, Shape shape) {
    const Shape asked = shape;
    const auto open = std::find(asked.begin(), asked.end(), -1) - asked.begin();
    if (open < std::ssize(asked)) {
        shape[open] = 1;
    }
    if (std::any_of(shape.begin(), shape.end(), [](Index extent) { return extent < 0; })) {
        fail<ShapeError>({"reshape: one extent may be -1 and no other negative, got ", asked});
    }
    const Index known = checked_size("reshape", shape);
    if (open < std::ssize(asked) ? known == 0 || from.size % known != 0 : known != from.size) {
        fail<ShapeError>({"reshape: ", from.shape, " does not fit ", asked});
    }
    if (open < std::ssize(asked)) {
        shape[open] = from.size / known;
    }
    return shape;
}

inline Layout broadcast_to_layout(const Layout& base, const Shape& shape) {
    checked_size("broadcast_to", shape);
    if (!broadcasts_to(base.shape, shape)) {
        fail<ShapeError>({"broadcast_to: ", base.shape, " does not broadcast to ", shape});
    }
    return broadcast_layout(base, shape);
}

/// An axis, a begin, an end and a step.
using Slicing = std::array<Index, 4>;

/// An open bound is one that lies past the end of any axis.
inline Slicing slicing(Index axis, Bound begin, Bound end, Index step) {
    constexpr Index high = std::numeric_limits<Index>::max();
    return {axis, begin.value.value_or(step > 0 ? 0 : high),
            end.value.value_or(step > 0 ? high : -high), step};
}

inline Layout slice_layout(const Layout& base, const Slicing& slicing) {
    const auto [signed_axis, begin, end, step] = slicing;
    const std::size_t axis = resolve_axis("slice", signed_axis, base.rank());
    return slice_layout(base, axis, resolve_range("slice", base.extent(axis), begin, end, step));
}

inline Layout permute_layout(const Layout& base, const Axes& axes) {
    if (axes.list().rank() != base.rank()) {
        fail<ShapeError>(
            {"transpose: ", base.shape, " needs ", base.rank(), " axes, got ", axes.list()});
    }
    axes.bits("transpose", base.rank());
    Layout view;
    for (const Index signed_axis : axes.list()) {
        const std::size_t axis = resolve_axis("transpose", signed_axis, base.rank());
        view.append(base.extent(axis), base.strides[axis]);
    }
    view.refresh();
    return view;
}

inline Layout reverse_layout(const Layout& base) {
    Layout view;
    for (std::size_t axis = base.rank(); axis-- > 0;) {
        view.append(base.extent(axis), base.strides[axis]);
    }
    view.refresh();
    return view;
}

inline Layout squeeze_layout(const Layout& base, Index signed_axis) {
    const std::size_t axis = resolve_axis("squeeze", signed_axis, base.rank());
    if (base.extent(axis) != 1) {
        fail<ShapeError>({"squeeze: axis ", signed_axis, " must have extent 1, got ", base.shape});
    }
    return select_layout(base, axis, 0);
}

inline Layout expand_layout(const Layout& base, Index signed_axis) {
    const std::size_t axis = resolve_axis("expand_dims", signed_axis, base.rank() + 1);
    Layout view = base;
    view.shape = splice(base.shape, axis, axis, {1});
    std::copy(base.strides.data() + axis, base.strides.data() + base.rank(),
              view.strides.data() + axis + 1);
    view.strides[axis] = 1;
    return view;
}

}  // namespace detail
}  // namespace xg

namespace xg::detail { inline namespace XGRAD_ISA {

template <class A, class Arrange>
auto view(const char* op, std::span<const Index> arguments, A&& x, Arrange arrange) {
    using C = Common<A>;
    return wrap<typename C::Result>(view_of<typename C::T, typename C::Device>(
        op, arguments, capture<typename C::T, typename C::Device>(std::forward<A>(x)), arrange));
}

// These do not depend on the operand's type, so that each is compiled once.

template <class T, class Device>
[[gnu::noinline]] Handle reshape_handle(Handle base, const Shape& shape) {
    const Layout layout = dense_layout(infer_shape(base.value->layout, shape));
    const ArrayRef original = std::exchange(base.value, contiguous<T, Device>(*base.value));
    return view_of<T, Device>(
        "reshape", shape, std::move(base), [&](const Layout& /*dense*/) { return layout; },
        original.get());
}

template <class T, class Device>
[[gnu::noinline]] Handle slice_handle(Handle base, const Slicing& slicing) {
    return view_of<T, Device>("slice", slicing, std::move(base),
                              [&](const Layout& from) { return slice_layout(from, slicing); });
}

}}  // namespace xg::detail::XGRAD_ISA

namespace xg { inline namespace XGRAD_ISA {

/// The same elements in row-major order; one extent may be -1. Copies only if `x` is strided.
template <detail::ArrayLike A>
auto reshape(A&& x, const Shape& shape) {
    using C = detail::Common<A>;
    return detail::wrap<typename C::Result>(
        detail::reshape_handle<typename C::T, typename C::Device>(
            detail::capture<typename C::T, typename C::Device>(std::forward<A>(x)), shape));
}

/// All axes in reverse order.
template <detail::ArrayLike A>
auto transpose(A&& x) {
    return detail::view("transpose", {}, std::forward<A>(x), detail::reverse_layout);
}

/// Axis i of the result is axis `axes[i]` of `x`.
template <detail::ArrayLike A>
auto transpose(A&& x, const detail::Axes& axes) {
    return detail::view("transpose", axes.list(), std::forward<A>(x),
                        [&](const detail::Layout& base) { return permute_layout(base, axes); });
}

/// Python's `begin:end:step` along an axis, with `xg::none` for an open bound.
template <detail::ArrayLike A>
auto slice(A&& x, detail::Integer axis, detail::Bound begin, detail::Bound end,
           detail::Integer step = 1) {
    using C = detail::Common<A>;
    return detail::wrap<typename C::Result>(detail::slice_handle<typename C::T, typename C::Device>(
        detail::capture<typename C::T, typename C::Device>(std::forward<A>(x)),
        detail::slicing(axis, begin, end, step)));
}

/// The elements along an axis in reverse order.
template <detail::ArrayLike A>
auto flip(A&& x, detail::Integer axis) {
    detail::resolve_axis("flip", axis, std::size(x.shape()));
    return xg::slice(std::forward<A>(x), axis, none, none, -1);
}

/// Drops an axis. `ShapeError` unless its extent is 1.
template <detail::ArrayLike A>
auto squeeze(A&& x, detail::Integer axis) {
    return detail::view("squeeze", std::array<detail::Index, 1>{axis}, std::forward<A>(x),
                        [&](const detail::Layout& base) { return squeeze_layout(base, axis); });
}

/// Inserts an axis of extent 1, which is `axis` of the result.
template <detail::ArrayLike A>
auto expand_dims(A&& x, detail::Integer axis) {
    return detail::view("expand_dims", std::array<detail::Index, 1>{axis}, std::forward<A>(x),
                        [&](const detail::Layout& base) { return expand_layout(base, axis); });
}

/// `x` repeated to fill `shape`. `ShapeError` if it does not broadcast to it.
template <detail::ArrayLike A>
auto broadcast_to(A&& x, const Shape& shape) {
    return detail::view("broadcast_to", shape, std::forward<A>(x), [&](const detail::Layout& base) {
        return broadcast_to_layout(base, shape);
    });
}

}}  // namespace xg::XGRAD_ISA
