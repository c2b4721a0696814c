// Parts of an array along several axes at once: view, with_view and split. All take Indices too.
#pragma once

#include <xgrad/ops/index.hpp>

namespace xg {

/// The type of `all` and of what `range` returns.
struct AxisRange {
    detail::Bound begin = none;
    detail::Bound end = none;
    std::int64_t step = 1;
};

/// A whole axis, in `view`.
inline constexpr AxisRange all{};

/// Python's `begin:end:step`, in `view`, with `xg::none` for an open bound.
constexpr AxisRange range(detail::Bound begin, detail::Bound end, detail::Integer step = 1) {
    return {begin, end, step};
}

namespace detail {

template <class S>
concept Selecting = Whole<S> || std::same_as<S, AxisRange>;

/// What a view takes of one axis. An index is a range of one, whose axis is then dropped.
struct Selector {
    AxisRange range;
    bool drops = false;

    Selector(const AxisRange& part) : range(part) {}
    template <Whole V>
    Selector(V index) : range{index}, drops(true) {}

    bool is_all() const { return !range.begin.value && !range.end.value && range.step == 1; }

    Range on(std::string_view op, Index extent) const {
        const Slicing part = slicing(0, range.begin, range.end, range.step);
        return resolve_range(op, extent, part[1], part[2], part[3]);
    }
};

/// Checks the selectors, gives each index its end, and returns the shape of the view.
inline Shape check_selectors(std::string_view op, const Shape& whole,
                             std::span<Selector> selectors) {
    if (selectors.size() > whole.rank()) {
        fail<IndexError>({op, ": shape ", whole, " takes at most ", whole.rank(),
                          " ranges and indices, got ", selectors.size()});
    }
    Shape shape;
    for (std::size_t axis = 0; axis < whole.rank(); ++axis) {
        if (axis >= selectors.size()) {
            shape.push_back(whole[axis]);
        } else if (Selector& selector = selectors[axis]; selector.drops) {
            const Index index = selector.range.begin.value.value_or(0);
            resolve_index(op, index, axis, whole[axis]);
            selector.range.end = index == -1 ? Bound(none) : Bound(index + 1);
        } else {
            shape.push_back(selector.on(op, whole[axis]).count);
        }
    }
    return shape;
}

}  // namespace detail
}  // namespace xg

namespace xg::detail { inline namespace XGRAD_ISA {

template <class A>
A sliced(const A& x, std::size_t axis, const AxisRange& part) {
    return xg::slice(x, axis, part.begin, part.end, part.step);
}

/// `x` with what the selectors from `axis` on take of it replaced. No axis is dropped here.
template <class A>
// NOLINTNEXTLINE(misc-no-recursion): once for each axis
A replaced(A x, A values, std::span<const Selector> selectors, std::size_t axis) {
    const Selector& selector = selectors[axis];
    if (axis + 1 < selectors.size()) {
        if (selector.is_all()) {
            return replaced(std::move(x), std::move(values), selectors, axis + 1);
        }
        values = replaced(sliced(x, axis, selector.range), std::move(values), selectors, axis + 1);
    }
    if (selector.range.step == 1) {
        return xg::with_slice(std::move(x), axis, selector.range.begin, selector.range.end, values);
    }
    const Range part = selector.on("with_view", x.shape(axis));
    Indices sources = arange<Index>(x.shape(axis));
    const std::span<Index> source = sources.mutable_data();
    for (Index i = 0; i < part.count; ++i) {
        source[static_cast<std::size_t>(part.first + i * part.step)] = x.shape(axis) + i;
    }
    const std::array both{
        x, xg::with_slice(sliced(x, axis, selector.range), axis, none, none, values)};
    return xg::take(xg::concat(both, axis), sources.to<typename A::device_type>(), axis);
}

/// An operand as the Tensor or Var that a call with these operands returns.
template <class C, class A>
typename C::Result as_result(A&& operand) {
    if constexpr (std::same_as<std::remove_cvref_t<A>, typename C::Result>) {
        return std::forward<A>(operand);
    } else {
        return wrap<typename C::Result>(
            capture<typename C::T, typename C::Device>(std::forward<A>(operand)));
    }
}

}}  // namespace xg::detail::XGRAD_ISA

namespace xg { inline namespace XGRAD_ISA {

/// NumPy's `x[1:-1, :, 2]` is `view(x, range(1, -1), all, 2)`. Axes that are left out stay whole.
/// `IndexError` for an index that is out of range.
template <detail::Native A, detail::Selecting... S>
auto view(A&& x, S... selected) {
    std::array<detail::Selector, sizeof...(S)> selectors{selected...};
    detail::check_selectors("view", x.shape(), selectors);
    auto part = detail::eager(std::forward<A>(x));
    for (std::size_t axis = selectors.size(); axis-- > 0;) {
        if (!selectors[axis].is_all()) {
            part = detail::sliced(part, axis, selectors[axis].range);
            part = selectors[axis].drops ? xg::squeeze(part, axis) : part;
        }
    }
    return part;
}

/// A copy of `x` with its `view` replaced by `values`, which broadcast to fit. If `x` is moved in,
/// its memory is reused.
template <detail::ArrayLike A, class B, detail::Selecting First, detail::Selecting... S>
    requires detail::Arguments<A, B>
auto with_view(A&& x, B&& values, First first, S... selected) {
    using C = detail::Common<A, B>;
    std::array<detail::Selector, 1 + sizeof...(S)> selectors{first, selected...};
    auto part = detail::as_result<C>(std::forward<B>(values));
    const detail::Index rank = std::ssize(x.shape());
    detail::require_spreadable("with_view", part.shape(),
                               detail::check_selectors("with_view", x.shape(), selectors));
    for (detail::Index axis = std::ssize(selectors); axis-- > 0;) {
        if (selectors[static_cast<std::size_t>(axis)].drops &&
            std::ssize(part.shape()) >= rank - axis) {
            part = xg::expand_dims(part, axis - rank);
        }
    }
    return detail::replaced(detail::as_result<C>(std::forward<A>(x)), std::move(part), selectors,
                            0);
}

/// Views of the parts of an axis before, between and after some positions.
template <detail::ArrayLike A>
auto split(A&& x, const detail::IndexList& positions, detail::Integer axis) {
    const auto whole = detail::eager(std::forward<A>(x));
    detail::resolve_axis("split", axis, whole.rank());
    std::vector<std::remove_const_t<decltype(whole)>> parts;
    detail::Bound begin = none;
    for (const detail::Index end : positions.values) {
        parts.push_back(xg::slice(whole, axis, std::exchange(begin, end), end));
    }
    parts.push_back(xg::slice(whole, axis, begin, none));
    return parts;
}

/// Views of equal parts of an axis. `ShapeError` unless `parts` divides its extent.
template <detail::ArrayLike A, detail::Whole V>
auto split(A&& x, V parts, detail::Integer axis) {
    const Shape shape = x.shape();
    const detail::Index extent = shape[detail::resolve_axis("split", axis, shape.rank())];
    const detail::Index count = detail::Integer(parts);
    if (count < 1 || extent % count != 0 || count > std::max<detail::Index>(extent, 1 << 16)) {
        detail::fail<ShapeError>({"split: axis ", detail::Index{axis}, " of ", shape, " has no ",
                                  count, " equal parts"});
    }
    std::vector<detail::Index> positions;
    for (detail::Index i = 1; i < count; ++i) {
        positions.push_back(i * (extent / count));
    }
    return xg::split(std::forward<A>(x), positions, axis);
}

}}  // namespace xg::XGRAD_ISA
