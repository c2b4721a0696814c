// Log densities of vectors and matrices, over the last axes of arrays. Their other axes broadcast.
#pragma once

#include <xgrad/ops/matrix.hpp>
#include <xgrad/ops/piecewise.hpp>
#include <xgrad/ops/softmax.hpp>
#include <xgrad/ops/sort.hpp>
#include <xgrad/prob/densities.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

/// How far from 1 a sum may be that should be 1. It admits floats, and data that were rounded.
inline constexpr double unit_tolerance = 1e-4;

/// Negative where a sum is not 1.
auto slack_of_unit(const auto& sum) {
    return (unit_tolerance - xg::abs(sum.value() - 1)).eval();
}

inline void require_vectors(std::string_view op, std::string_view name, const Shape& x,
                            Index length = -1) {
    if (x.rank() == 0 || (length >= 0 && x[-1] != length)) {
        fail<ShapeError>(
            {op, ": ", name, " must be [..., ", length >= 0 ? join({length}) : "k", "], got ", x});
    }
}

}}  // namespace xg::detail::XGRAD_ISA

namespace xg::prob { inline namespace XGRAD_ISA {

/// Of `y[..., k]`, whose covariance is l·lᵀ. Only the lower triangle of `l[..., k, k]` is read.
template <detail::ArrayLike Y, detail::Quantity M, detail::ArrayLike L>
auto multi_normal_cholesky_lpdf(const Y& y, const M& mu, const L& l) {
    using namespace detail;
    using C = Common<Y, M, L>;
    require_square("multi_normal_cholesky_lpdf", "l", l.shape());
    const auto factor = xg::tril(eager<C>(l));
    const Index k = factor.shape(-1);
    require_vectors("multi_normal_cholesky_lpdf", "y", y.shape(), k);
    // An invalid factor must reach the result as a NaN, and not the solver as an error.
    const auto solvable = xg::where(
        xg::isfinite(factor) && (factor > 0 || !eye<typename C::T, typename C::Device>(k)), factor,
        1);
    const auto offsets = xg::expand_dims(eager<C>(y) - of<ops::Finite>(as_term<C>(mu)), -1);
    const auto z = xg::squeeze(xg::solve_triangular(solvable, offsets), -1);
    const auto volume = xg::sum(log_of(xg::diag(factor)) + log_root_of_tau, -1) +
                        xg::sum(0 * factor.value(), {-2, -1});
    return (-0.5 * xg::sum(xg::square(z), -1) - volume.eval()).eval();
}

/// Of `theta[..., k]`, whose sum must be within 1e-4 of 1.
template <detail::ArrayLike X, detail::ArrayLike A>
auto dirichlet_lpdf(const X& theta, const A& alpha) {
    using namespace detail;
    const auto x = eager<Common<X, A>>(theta);
    const auto a = eager<Common<X, A>>(alpha);
    require_vectors("dirichlet_lpdf", "theta", x.shape());
    require_vectors("dirichlet_lpdf", "alpha", a.shape(), x.shape(-1));
    const auto powers = xg::sum(of<ops::OnNonNegative>(xg::xlogy(a - 1, x), x), -1).eval();
    const auto constant_part =
        xg::lgamma(xg::sum(a, -1)) - xg::sum(xg::lgamma(of<ops::Positive>(a)), -1);
    return (of<ops::OnNonNegative>(powers, slack_of_unit(xg::sum(x, -1))) + constant_part.eval())
        .eval();
}

/// Of the Cholesky factor `l[..., k, k]` of a correlation matrix. Only its lower triangle is read,
/// whose rows must have squared lengths within 1e-4 of 1.
template <detail::ArrayLike L, detail::Quantity E>
auto lkj_corr_cholesky_lpdf(const L& l, const E& eta) {
    using namespace detail;
    using C = Common<L, E>;
    require_square("lkj_corr_cholesky_lpdf", "l", l.shape());
    const auto factor = xg::tril(eager<C>(l));
    const Index k = factor.shape(-1);
    const auto strength = xg::expand_dims(of<ops::Positive>(eager<C>(eta)), -1);
    const auto diagonal = xg::diag(factor);
    const auto row = arange<typename C::T, typename C::Device>(k);
    const auto powers = xg::where(row > 0, (k - 3 - row + 2 * strength) * xg::log(diagonal), 0);
    const auto inside = of<ops::OnNonNegative>(of<ops::OnPositive>(powers, diagonal),
                                               slack_of_unit(xg::sum(xg::square(factor), -1)));
    // Row i is on a hemisphere of i dimensions, over which the density integrates to this.
    const auto half = (xg::slice(row, 0, 1, none) / 2).eval();
    const auto volumes = half * log_pi - xg::lgamma(half) +
                         of<ops::Lbeta>(strength + (static_cast<double>(k - 1) / 2 - half), half);
    return (xg::sum(inside, -1) - xg::sum(volumes, -1) + 0 * xg::squeeze(strength, -1).value())
        .eval();
}

/// Of a class `n`, counted from 0, among `logits[..., classes]`.
template <detail::Quantity N, detail::ArrayLike L>
auto categorical_logit_lpmf(const N& n, const L& logits) {
    using namespace detail;
    using C = RealsAmong<N, L>;
    require_vectors("categorical_logit_lpmf", "logits", logits.shape());
    const auto k = eager<C>(as_term<C>(n)).value();
    auto table = xg::log_softmax(eager<C>(logits), -1);
    const Index last = table.shape(-1) - 1;
    if (last < 0) {
        fail<ShapeError>({"categorical_logit_lpmf: logits has no classes, in ", table.shape()});
    }
    auto picks = xg::expand_dims(xg::cast<Index>(xg::where(k >= 0 && k <= last, k, 0)), -1);
    while (picks.rank() < table.rank()) {
        picks = xg::expand_dims(picks, 0);
    }
    while (table.rank() < picks.rank()) {
        table = xg::expand_dims(table, 0);
    }
    const auto picked = xg::squeeze(xg::take_along_axis(table, picks, -1), -1);
    return (picked + of<ops::OnCounts>(0, k) + of<ops::OnCounts>(0, last - k)).eval();
}

}}  // namespace xg::prob::XGRAD_ISA
