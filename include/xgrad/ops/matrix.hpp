// Ops on a matrix, or on each of a batch `[..., m, n]`: its parts, its factors, and the systems
// that it solves. Those that factor it throw `NumericError` if it holds a NaN or an infinity.
#pragma once

#include <xgrad/ops/decomposition.hpp>
#include <xgrad/ops/matrix_exponential.hpp>
#include <xgrad/ops/reduce.hpp>

namespace xg {

struct TriangularOptions {
    bool lower = true;
    bool transpose = false;
};

/// What `slogdet` gives.
template <class A>
struct SlogdetResult {
    A sign;
    A log_abs;
};

/// What `eigh` gives.
template <class A>
struct EighResult {
    A w;
    A v;
};

/// What `svd` gives.
template <class A>
struct SvdResult {
    A u;
    A s;
    A vh;
};

/// What `qr` gives.
template <class A>
struct QrResult {
    A q;
    A r;
};

}  // namespace xg

namespace xg { inline namespace XGRAD_ISA {

/// The diagonal of each matrix, or the diagonal matrix of a vector.
template <detail::ArrayLike A>
auto diag(A&& a) {
    return detail::real_op<detail::Diag>()(std::forward<A>(a));
}

/// The sum of the diagonal, from `[..., m, n]` to `[...]`.
template <detail::ArrayLike A>
auto trace(A&& a) {
    detail::require_matrix("trace", a.shape());
    return xg::sum(xg::diag(std::forward<A>(a)), -1).eval();
}

/// A copy with zeros above a diagonal, which counts upward from the main one.
template <detail::ArrayLike A>
auto tril(A&& a, detail::Integer diagonal = 0) {
    return detail::real_op<detail::Tril>(detail::Index{diagonal})(std::forward<A>(a));
}

/// `NumericError` if `a` is singular.
template <detail::ArrayLike A>
auto inv(A&& a) {
    return detail::real_op<detail::Solve>(detail::SolveForm{.inverts = true})(std::forward<A>(a));
}

/// The logarithm of the determinant. `NumericError` unless that is positive.
template <detail::ArrayLike A>
auto logdet(A&& a) {
    return detail::real_op<detail::Determinant>(detail::DeterminantForm::logdet)(
        std::forward<A>(a));
}

/// The determinant. Its first and second derivatives are right at a singular matrix too.
template <detail::ArrayLike A>
auto det(A&& a) {
    return detail::real_op<detail::Determinant>(detail::DeterminantForm::det)(std::forward<A>(a));
}

/// The determinant's sign, and the logarithm of its magnitude: 0 and -inf if it is 0.
template <detail::ArrayLike A>
auto slogdet(A&& a) {
    const auto parts = detail::real_op<detail::Determinant, 2>(detail::DeterminantForm::slogdet)(
        std::forward<A>(a));
    return SlogdetResult<typename detail::Common<A>::Result>{parts[1], parts[0]};
}

/// The matrix exponential.
template <detail::ArrayLike A>
auto expm(A&& a) {
    return detail::cpu_op<detail::Expm>()(std::forward<A>(a));
}

/// The ascending eigenvalues `w[n]` of (a + aᵀ)/2, and their vectors as the columns of `v[n, n]`,
/// each with its largest element positive.
template <detail::ArrayLike A>
auto eigh(A&& a) {
    const auto parts = detail::cpu_op<detail::Eigh, 3>()(std::forward<A>(a));
    return EighResult<typename detail::Common<A>::Result>{parts[0],
                                                          detail::watched(parts[1], parts[2])};
}

/// a = u·diag(s)·vh, as `[m, k]`, `[k]` and `[k, n]` for k = min(m, n). `s` descends, and the
/// largest element of each column of u is positive.
template <detail::ArrayLike A>
auto svd(A&& a) {
    const auto parts = detail::cpu_op<detail::Svd, 4>()(std::forward<A>(a));
    return SvdResult<typename detail::Common<A>::Result>{
        detail::watched(parts[0], parts[3]), parts[1], detail::watched(parts[2], parts[3])};
}

/// a = q·r, as `[m, k]` and `[k, n]` for k = min(m, n), with NumPy's signs. Its gradient is a
/// `NumericError` unless the first k columns are independent.
template <detail::ArrayLike A>
auto qr(A&& a) {
    const auto parts = detail::cpu_op<detail::Qr, 2>()(std::forward<A>(a));
    return QrResult<typename detail::Common<A>::Result>{parts[0], parts[1]};
}

/// The lower triangular l with l·lᵀ = (a + aᵀ)/2. `NumericError` unless that is positive definite.
template <detail::ArrayLike A>
auto cholesky(A&& a) {
    return detail::real_op<detail::Cholesky>()(std::forward<A>(a));
}

/// The x with a·x = b, for `b[n]` or `b[..., n, k]`, whose batch broadcasts with that of `a`.
/// `NumericError` if `a` is singular.
template <detail::ArrayLike A, detail::ArrayLike B>
auto solve(A&& a, B&& b) {
    return detail::real_op<detail::Solve>(detail::SolveForm{})(std::forward<A>(a),
                                                               std::forward<B>(b));
}

/// As `solve`, for one triangle of `l` or its transpose. The other triangle is not read.
template <detail::ArrayLike A, detail::ArrayLike B>
auto solve_triangular(A&& l, B&& b, const TriangularOptions& options = {}) {
    return detail::real_op<detail::Solve>(detail::SolveForm{
        false, true, options.lower, options.transpose})(std::forward<A>(l), std::forward<B>(b));
}

/// As `solve`, for l·lᵀ.
template <detail::ArrayLike A, detail::ArrayLike B>
auto cholesky_solve(A&& l, B&& b) {
    detail::system_shape("cholesky_solve", "l", l.shape(), b.shape());
    const auto factor = detail::eager<detail::Common<A, B>>(std::forward<A>(l));
    const bool spreads = factor.rank() > 2 && std::size(b.shape()) == 1;
    const auto half = xg::solve_triangular(factor, std::forward<B>(b));
    const auto x = xg::solve_triangular(factor, spreads ? xg::expand_dims(half, -1) : half,
                                        {.transpose = true});
    return spreads ? xg::squeeze(x, -1) : x;
}

}}  // namespace xg::XGRAD_ISA
