// Dropout.
#pragma once

#include <xgrad/core/random.hpp>
#include <xgrad/ops/arithmetic.hpp>
#include <xgrad/ops/piecewise.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

/// The GPU draws its own numbers, from one of `rng`'s as their key.
template <class T, class Device>
Tensor<T, Device> dropout_mask(const Shape& shape, double p, Rng& rng) {
    if constexpr (IsCuda<Device>) {
        ArrayRef kept = allocate<T, Device>("dropout", shape);
        cuda::Math<T>::draw_mask(rng(), p, kept->size(), kept->data<T>());
        return wrap<Tensor<T, Device>>({std::move(kept)});
    } else {
        return generate<T, Device>("dropout", shape,
                                   [&](Index /*i*/) { return draw_unit(rng) >= p; });
    }
}

}}  // namespace xg::detail::XGRAD_ISA

namespace xg::nn { inline namespace XGRAD_ISA {

/// In training, zeroes each element with probability `p` and divides the rest by 1 - p. Otherwise
/// returns `x` and draws nothing. `NumericError` unless 0 ≤ p ≤ 1.
template <detail::ArrayLike A>
auto dropout(A&& x, double p, Rng& rng, bool training = true) {
    using C = detail::Common<A>;
    if (!(p >= 0 && p <= 1)) {
        detail::fail<NumericError>({"dropout: p must be in [0, 1], got ", p});
    }
    if (!training || p == 0) {
        return detail::eager(std::forward<A>(x));
    }
    detail::require_no_tracer("dropout in training mode",
                              "its random mask would be baked in; pass training = false");
    const auto kept = detail::dropout_mask<typename C::T, typename C::Device>(x.shape(), p, rng);
    return xg::where(kept,
                     detail::elementwise<detail::ops::Multiply>(std::forward<A>(x),
                                                                p < 1 ? 1 / (1 - p) : 0),
                     0)
        .eval();
}

}}  // namespace xg::nn::XGRAD_ISA
