// softmax and log_softmax along an axis.
#pragma once

#include <xgrad/ops/exponential.hpp>
#include <xgrad/ops/normalize.hpp>

namespace xg { inline namespace XGRAD_ISA {

/// eˣ / Σ eˣ, without overflow.
template <detail::ArrayLike A>
auto softmax(A&& x, detail::Integer axis) {
    using C = detail::Common<A>;
    static_assert(detail::Floating<typename C::T>,
                  "Indices have no arithmetic: convert with xg::cast<T>(x)");
    auto logits = detail::eager(std::forward<A>(x));
    if (detail::resolve_axis("softmax", axis, logits.rank()) + 1 == logits.rank()) {
        return detail::real_op<detail::Softmax>()(std::move(logits));
    }
    const detail::Over over = detail::over_of("softmax", logits, detail::Axes{axis}, keep_dims);
    const auto shift = detail::exp_shift(logits, over);
    const auto powers =
        detail::elementwise<detail::ops::ShiftedExp>(std::move(logits), shift).eval();
    return (powers / detail::reduction<detail::reducers::Sum>(powers, over)).eval();
}

/// x - log Σ eˣ, accurate also for huge x.
template <detail::ArrayLike A>
auto log_softmax(A&& x, detail::Integer axis) {
    const detail::Over over = detail::over_of("log_softmax", x, detail::Axes{axis}, keep_dims);
    auto logits = detail::reusable(std::forward<A>(x));
    const auto shift = detail::exp_shift(logits, over);
    const auto log_total = log(detail::sum_of_powers(logits, shift, over)).eval();
    return (std::move(logits) - shift - log_total).eval();
}

}}  // namespace xg::XGRAD_ISA
