// Ops on a batch `[batch, ...]` that treat every sample alike. They are expressions, and fuse.
#pragma once

#include <xgrad/ops/reduce.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

inline Shape sample_shape(std::string_view op, const Shape& batch) {
    if (batch.rank() == 0) {
        fail<ShapeError>({op, ": x must be [batch, ...], got ", batch});
    }
    return splice(batch, 0, 1);
}

inline Shape without_unit_axes(const Shape& shape) {
    Shape result;
    for (const Index extent : shape) {
        if (extent != 1) {
            result.push_back(extent);
        }
    }
    return result;
}

/// An argument in a shape that broadcasts to one sample of `batch`, and so never across samples.
template <class C, class A>
auto for_one_sample(std::string_view op, std::string_view name, const Shape& batch, A&& argument) {
    const Shape sample = sample_shape(op, batch);
    if constexpr (Arithmetic<A>) {
        return argument;
    } else {
        auto array = eager<C>(std::forward<A>(argument));
        const auto part = [](const auto& made) {
            return wrap<decltype(array)>(subexpression(handle_of(made)));
        };
        array = Lazy<A> ? part(array) : array;
        if (broadcasts_to(array.shape(), sample)) {
            return array;
        }
        if (without_unit_axes(array.shape()) != without_unit_axes(sample)) {
            fail<ShapeError>(
                {op, ": ", name, " must fit one sample, ", sample, ", got ", array.shape()});
        }
        // Unlike a reshape, this leaves a traced function free of the other extents.
        for (std::size_t axis = array.rank(); axis-- > 0;) {
            array = array.shape(axis) == 1 ? part(xg::squeeze(array, axis)) : array;
        }
        for (std::size_t axis = 0; axis < sample.rank(); ++axis) {
            array = sample[axis] == 1 ? part(xg::expand_dims(array, axis)) : array;
        }
        return array;
    }
}

}}  // namespace xg::detail::XGRAD_ISA

namespace xg { inline namespace XGRAD_ISA {

/// `[batch, ...]` to `[batch]`.
template <detail::ArrayLike A>
auto sum_per_sample(A&& x) {
    const std::size_t axes = detail::sample_shape("sum_per_sample", x.shape()).rank();
    return detail::reduction<detail::reducers::Sum>(std::forward<A>(x),
                                                    {((1U << axes) - 1) << 1, false});
}

/// (x - mean)·inv_std. `mean` and `inv_std` broadcast to one sample's shape, or equal it once axes
/// of extent 1 are dropped; otherwise `ShapeError`.
template <detail::ArrayLike A, class M, class S>
    requires detail::Arguments<A, M, S>
auto mean_var_normalize(A&& x, M&& mean, S&& inv_std) {
    using C = detail::Common<A, M, S>;
    constexpr std::string_view op = "mean_var_normalize";
    auto shift = detail::for_one_sample<C>(op, "mean", x.shape(), std::forward<M>(mean));
    auto scale = detail::for_one_sample<C>(op, "inv_std", x.shape(), std::forward<S>(inv_std));
    return detail::elementwise<detail::ops::Subtract>(std::forward<A>(x), std::move(shift)) *
           std::move(scale);
}

/// Each sample times diag(d), with `d` fitted to a sample as in `mean_var_normalize`.
template <class D, detail::ArrayLike A>
    requires detail::Arguments<D, A>
auto diag_times(D&& d, A&& x) {
    auto diagonal = detail::for_one_sample<detail::Common<D, A>>("diag_times", "d", x.shape(),
                                                                 std::forward<D>(d));
    return detail::elementwise<detail::ops::Multiply>(std::move(diagonal), std::forward<A>(x));
}

}}  // namespace xg::XGRAD_ISA
