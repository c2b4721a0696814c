// From unconstrained numbers, which a sampler or a solver can move freely, to constrained ones.
#pragma once

#include <xgrad/ops/scan.hpp>
#include <xgrad/prob/multivariate.hpp>

namespace xg::prob {

/// `log_jacobian` has shape `[]`. Add it to a log density of `value` to get one of the argument.
template <class A>
struct Constrained {
    A value;
    A log_jacobian;
};

}  // namespace xg::prob

namespace xg::detail { inline namespace XGRAD_ISA {

/// The result of a transform, from its value and the terms of its Jacobian.
template <class V, class J>
auto constrained(const V& value, const J& terms) {
    if constexpr (ArrayLike<V>) {
        using Result = typename Common<V>::Result;
        return prob::Constrained<Result>{value.eval(),
                                         terms.rank() == 0 ? terms.eval() : xg::sum(terms).eval()};
    } else {
        return prob::Constrained<V>{value, terms};
    }
}

/// `[..., n + 1]`: the sum of the elements before each along the last axis, and then of all.
auto sums_before(const auto& x) {
    return xg::cumsum(xg::pad(x, -1, 1, 0), -1);
}

}}  // namespace xg::detail::XGRAD_ISA

namespace xg::prob { inline namespace XGRAD_ISA {

/// eᵘ, elementwise. Like `bounded`, it also takes the numbers of scalar code, and plain ones.
auto positive(const detail::Quantity auto& u) {
    const auto [x] = detail::terms(u);
    return detail::constrained(detail::of<detail::ops::Exp>(x), x);
}

/// lo + (hi - lo)·sigmoid(u), elementwise. The bounds may be arrays and may have gradients. One
/// that is a plain number may be infinite. If both are, it is a `NumericError` unless lo < hi.
template <detail::Quantity U, detail::Quantity Lo, detail::Quantity Hi>
auto bounded(const U& u, const Lo& lo, const Hi& hi) {
    using namespace detail;
    const auto [x, low, high] = terms(u, lo, hi);
    if constexpr (Arithmetic<Lo> && Arithmetic<Hi>) {
        if (!(low < high)) {
            fail<NumericError>({"bounded: needs lo < hi, got ", low, " and ", high});
        }
        if (std::isinf(low) && std::isinf(high)) {
            return constrained(x, 0 * x);
        }
    }
    if constexpr (Arithmetic<Hi>) {
        if (high == ops::infinity) {
            return constrained(low + of<ops::Exp>(x), x + 0 * low);
        }
    }
    if constexpr (Arithmetic<Lo>) {
        if (low == -ops::infinity) {
            return constrained(high - of<ops::Exp>(x), x + 0 * high);
        }
    }
    const auto width = of<ops::Positive>(high - low);
    // Rounding could take the sum past the bound.
    return constrained(of<ops::Smaller>(low + width * of<ops::Logistic>(x), high),
                       of<ops::LogLogistic>(x) + of<ops::Log>(width));
}

/// Ascending along the last axis: its first element, and then steps of eᵘ.
auto ordered(const detail::ArrayLike auto& u) {
    const auto x = detail::eager(u);
    detail::require_vectors("ordered", "u", x.shape());
    const auto rest = xg::slice(x, -1, 1, none);
    return detail::constrained(xg::cumsum(xg::with_slice(x, -1, 1, none, xg::exp(rest)), -1), rest);
}

/// Positive and ascending along the last axis: steps of eᵘ.
auto positive_ordered(const detail::ArrayLike auto& u) {
    const auto x = detail::eager(u);
    detail::require_vectors("positive_ordered", "u", x.shape());
    return detail::constrained(xg::cumsum(xg::exp(x), -1), x);
}

/// `[..., k]` from `u[..., k - 1]`: positive, with a sum of 1. Each element breaks its share off
/// what the earlier ones have left, and zeros give equal shares.
template <detail::ArrayLike U>
auto simplex(const U& u) {
    using namespace detail;
    using C = Common<U>;
    const auto x = eager(u);
    require_vectors("simplex", "u", x.shape());
    const Index count = x.shape(-1);
    const auto odds =
        (x - xg::log(count - arange<typename C::T, typename C::Device>(count))).eval();
    const auto logarithms =
        (-sums_before(xg::softplus(odds)) - xg::pad(xg::softplus(-odds), -1, 0, 1)).eval();
    return constrained(xg::exp(logarithms), logarithms);
}

/// The Cholesky factor `[..., k, k]` of a correlation matrix, from `u[..., k·(k - 1)/2]`. Row by
/// row, those are the atanh of the partial correlations below the diagonal.
template <detail::ArrayLike U>
auto cholesky_corr(const U& u) {
    using namespace detail;
    using T = typename Common<U>::T;
    using Device = typename Common<U>::Device;
    const auto x = eager(u);
    require_vectors("cholesky_corr", "u", x.shape());
    const Index count = x.shape(-1);
    const auto k =
        static_cast<Index>(std::lround(0.5 + std::sqrt(0.25 + 2.0 * static_cast<double>(count))));
    if (k * (k - 1) / 2 != count) {
        fail<ShapeError>(
            {"cholesky_corr: u must be [..., k*(k - 1)/2] for some k, got ", x.shape()});
    }
    const auto places = generate<Index, Device>("cholesky_corr", {k, k}, [&](Index at) {
        return at % k < at / k ? at / k * (at / k - 1) / 2 + at % k : count;
    });
    const auto below = [&](const auto& terms) {
        return xg::take(xg::pad(terms, -1, 0, 1), places, -1);
    };
    // Each takes 1 - tanh² of what is left of its row's squared length.
    const auto taken = below(of<ops::LogLogistic>(2 * x) + 2 * std::numbers::ln2);
    const auto left = (xg::slice(sums_before(taken), -1, none, -1) / 2).eval();
    return constrained((below(xg::tanh(x)) + eye<T, Device>(k)) * xg::exp(left),
                       taken + xg::tril(left, -1));
}

}}  // namespace xg::prob::XGRAD_ISA
