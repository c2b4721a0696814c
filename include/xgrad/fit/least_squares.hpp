// least_squares: a fit of residuals, with its standard errors.
#pragma once

#include <xgrad/fit/options.hpp>

namespace xg { inline namespace XGRAD_ISA {

/// `value` is Σr². The errors are infinite unless the fit converged, with full rank and more
/// residuals than parameters. They take no account of bounds, but a parameter whose bounds are
/// equal is fixed: its errors are 0, and it is left out of J and n.
template <class T>
struct LeastSquaresResult : FitResult<T> {
    Tensor<T> covariance;  ///< `[n, n]`: (JᵀJ)⁻¹·Σr²/(m - n)
    Tensor<T> std_errors;  ///< the roots of its diagonal, in the shape of x
    int rank = 0;          ///< of the Jacobian J; below n, the data do not determine x
};

}}  // namespace xg::XGRAD_ISA

namespace xg::detail { inline namespace XGRAD_ISA {

template <class T>
LeastSquaresResult<T> fit_residuals(const Objective<T>& f, const Tensor<T>& x0,
                                    const FitOptions<T>& options);

}}  // namespace xg::detail::XGRAD_ISA

namespace xg { inline namespace XGRAD_ISA {

/// A local minimum of the sum of the squares of `residuals(const Var<T>&)`, with its standard
/// errors. The start, the bounds and NaNs are treated as in `minimize`.
template <class F, detail::ArrayLike A, class T = typename detail::Common<A>::T>
LeastSquaresResult<T> least_squares(F&& residuals, const A& x0,
                                    const std::type_identity_t<FitOptions<T>>& options = {}) {
    return detail::fit_residuals<T>(detail::objective_of<T>(residuals), detail::start_of(x0),
                                    options);
}

template <class F, detail::Floating T = double>
LeastSquaresResult<T> least_squares(F&& residuals, const std::vector<T>& x0,
                                    const std::type_identity_t<FitOptions<T>>& options = {}) {
    return xg::least_squares(std::forward<F>(residuals), tensor(x0), options);
}

}}  // namespace xg::XGRAD_ISA
