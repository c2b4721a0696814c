// Ops on one matrix: its parts, its factors, and the systems that it solves.
#pragma once

#include <xgrad/ops/factor.hpp>
#include <xgrad/ops/reduce.hpp>

namespace xg {

struct TriangularOptions {
    bool lower = true;
    bool transpose = false;
};

}  // namespace xg

namespace xg { inline namespace XGRAD_ISA {

/// The diagonal of a matrix, or the diagonal matrix of a vector.
template <detail::ArrayLike A>
auto diag(A&& a) {
    return detail::cpu_op<detail::Diag>()(std::forward<A>(a));
}

template <detail::ArrayLike A>
auto trace(A&& a) {
    detail::require_matrix("trace", a.shape());
    if constexpr (detail::IsCuda<typename detail::Common<A>::Device>) {
        detail::refuse_on_cuda("trace");
    }
    return xg::sum(xg::diag(std::forward<A>(a))).eval();
}

/// A copy with zeros above a diagonal, which counts upward from the main one.
template <detail::ArrayLike A>
auto tril(A&& a, detail::Integer diagonal = 0) {
    return detail::cpu_op<detail::Tril>(detail::Index{diagonal})(std::forward<A>(a));
}

/// `NumericError` if `a` is singular.
template <detail::ArrayLike A>
auto inv(A&& a) {
    return detail::cpu_op<detail::Solve>(detail::SolveForm{.inverts = true})(std::forward<A>(a));
}

/// The logarithm of the determinant. `NumericError` unless that is positive.
template <detail::ArrayLike A>
auto logdet(A&& a) {
    return detail::cpu_op<detail::Logdet>()(std::forward<A>(a));
}

/// The lower triangular l with l·lᵀ = (a + aᵀ)/2. `NumericError` unless that is positive definite.
template <detail::ArrayLike A>
auto cholesky(A&& a) {
    return detail::cpu_op<detail::Cholesky>()(std::forward<A>(a));
}

/// The x with a·x = b, for `b[n]` or `b[n, k]`. `NumericError` if `a` is singular.
template <detail::ArrayLike A, detail::ArrayLike B>
auto solve(A&& a, B&& b) {
    return detail::cpu_op<detail::Solve>(detail::SolveForm{})(std::forward<A>(a),
                                                              std::forward<B>(b));
}

/// As `solve`, for one triangle of `l` or its transpose. The other triangle is not read.
template <detail::ArrayLike A, detail::ArrayLike B>
auto solve_triangular(A&& l, B&& b, const TriangularOptions& options = {}) {
    return detail::cpu_op<detail::Solve>(detail::SolveForm{
        false, true, options.lower, options.transpose})(std::forward<A>(l), std::forward<B>(b));
}

/// As `solve`, for l·lᵀ.
template <detail::ArrayLike A, detail::ArrayLike B>
auto cholesky_solve(A&& l, B&& b) {
    detail::require_system("cholesky_solve", "l", l.shape(), b.shape());
    if constexpr (detail::IsCuda<typename detail::Common<A, B>::Device>) {
        detail::refuse_on_cuda("cholesky_solve");
    }
    const auto factor = detail::eager<detail::Common<A, B>>(std::forward<A>(l));
    return xg::solve_triangular(factor, xg::solve_triangular(factor, std::forward<B>(b)),
                                {.transpose = true});
}

}}  // namespace xg::XGRAD_ISA
