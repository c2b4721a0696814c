// Distances and cross products of vectors along the last axis.
#pragma once

#include <xgrad/ops/reduce.hpp>
#include <xgrad/ops/shift.hpp>

namespace xg { inline namespace XGRAD_ISA {

/// `[..., n, m]`: the Euclidean distances between the rows of `a[..., n, d]` and of `b[..., m, d]`.
/// The gradient of a distance of 0 is 0.
template <detail::ArrayLike A, detail::ArrayLike B>
auto cdist(A&& a, B&& b) {
    using C = detail::Common<A, B>;
    const auto left = detail::eager<C>(std::forward<A>(a));
    const auto right = detail::eager<C>(std::forward<B>(b));
    if (left.rank() < 2 || right.rank() < 2 || left.shape(-1) != right.shape(-1)) {
        detail::fail<ShapeError>({"cdist: needs [..., n, d] and [..., m, d], got ", left.shape(),
                                  " and ", right.shape()});
    }
    return xg::norm(xg::expand_dims(left, -2) - xg::expand_dims(right, -3), -1).eval();
}

/// The cross products of `a[..., 3]` and `b[..., 3]`, which broadcast.
template <detail::ArrayLike A, detail::ArrayLike B>
auto cross(A&& a, B&& b) {
    using C = detail::Common<A, B>;
    const auto left = detail::eager<C>(std::forward<A>(a));
    const auto right = detail::eager<C>(std::forward<B>(b));
    if (left.rank() == 0 || right.rank() == 0 || left.shape(-1) != 3 || right.shape(-1) != 3) {
        detail::fail<ShapeError>(
            {"cross: needs two of [..., 3], got ", left.shape(), " and ", right.shape()});
    }
    return xg::roll(left * xg::roll(right, -1, -1) - xg::roll(left, -1, -1) * right, -1, -1);
}

}}  // namespace xg::XGRAD_ISA
