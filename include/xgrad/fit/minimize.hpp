// minimize: a local minimum of a smooth function, within bounds.
#pragma once

#include <xgrad/fit/options.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

template <class T>
FitResult<T> find_minimum(const Objective<T>& f, const Tensor<T>& x0, const FitOptions<T>& options);

}}  // namespace xg::detail::XGRAD_ISA

namespace xg { inline namespace XGRAD_ISA {

/// A local minimum of a smooth scalar `f(const Var<T>&)`, from `x0` moved within the bounds.
/// `NumericError` if the bounds cross or f is not finite there. Later, a NaN or a `NumericError`
/// from f only shortens a step.
template <class F, detail::ArrayLike A, class T = typename detail::Common<A>::T>
FitResult<T> minimize(F&& f, const A& x0, const std::type_identity_t<FitOptions<T>>& options = {}) {
    return detail::find_minimum<T>(detail::objective_of<T>(f), detail::start_of(x0), options);
}

template <class F, detail::Floating T = double>
FitResult<T> minimize(F&& f, const std::vector<T>& x0,
                      const std::type_identity_t<FitOptions<T>>& options = {}) {
    return xg::minimize(std::forward<F>(f), tensor(x0), options);
}

}}  // namespace xg::XGRAD_ISA
