// Dropout.
#pragma once

#include <xgrad/core/random.hpp>
#include <xgrad/ops/arithmetic.hpp>
#include <xgrad/ops/piecewise.hpp>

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
    const auto kept = detail::generate<typename C::T, typename C::Device>(
        "dropout", x.shape(), [&](detail::Index /*i*/) { return detail::draw_unit(rng) >= p; });
    return xg::where(kept,
                     detail::elementwise<detail::ops::Multiply>(std::forward<A>(x),
                                                                p < 1 ? 1 / (1 - p) : 0),
                     0)
        .eval();
}

}}  // namespace xg::nn::XGRAD_ISA
