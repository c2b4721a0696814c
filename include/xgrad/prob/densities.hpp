// Elementwise log densities. The terms of the parameters alone stand apart, so that they can be
// hoisted.
#pragma once

#include <xgrad/ops/exponential.hpp>
#include <xgrad/prob/terms.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

inline constexpr double log_pi = 1.1447298858494001741;
inline constexpr double log_root_of_tau = (log_pi + std::numbers::ln2) / 2;

/// Its `odds` are log(mean/phi).
auto negative_binomial(const auto& n, const auto& odds, const auto& phi) {
    const auto ways = -of<ops::Lbeta>(phi, n + 1) - of<ops::Log>(n + phi);
    return of<ops::OnCounts>(ways - n * of<ops::Softplus>(-odds), n) -
           phi * of<ops::Softplus>(odds);
}

}}  // namespace xg::detail::XGRAD_ISA

/// Log densities with all their constants, and the logarithms of their lower (`_lcdf`) and upper
/// (`_lccdf`) tails, under Stan's names and in its order of arguments.
///
/// Each takes arrays, which broadcast and give an expression, or the numbers of scalar code, or
/// plain numbers; counts may be Indices. A density is -inf outside the support, and NaN for an
/// invalid parameter.
namespace xg::prob { inline namespace XGRAD_ISA {

[[XGRAD_INLINE]] inline auto normal_lpdf(const detail::Quantity auto& y,
                                         const detail::Quantity auto& mu,
                                         const detail::Quantity auto& sigma) {
    using namespace detail;
    const auto [x, m, s] = terms(y, mu, sigma);
    return -0.5 * of<ops::Square>(standardized(x, m, s)) - (of<ops::Log>(s) + log_root_of_tau);
}

[[XGRAD_INLINE]] inline auto lognormal_lpdf(const detail::Quantity auto& y,
                                            const detail::Quantity auto& mu,
                                            const detail::Quantity auto& sigma) {
    using namespace detail;
    const auto [x, m, s] = terms(y, mu, sigma);
    const auto square = of<ops::Square>(standardized(of<ops::Log>(x), m, s));
    return of<ops::OnPositive>(-0.5 * square - of<ops::Log>(x), x) - (log_of(s) + log_root_of_tau);
}

[[XGRAD_INLINE]] inline auto student_t_lpdf(const detail::Quantity auto& y,
                                            const detail::Quantity auto& nu,
                                            const detail::Quantity auto& mu,
                                            const detail::Quantity auto& sigma) {
    using namespace detail;
    const auto [x, n, m, s] = terms(y, nu, mu, sigma);
    const auto spread = of<ops::Log1pSquare>(standardized(x, m, s * of<ops::Sqrt>(n)));
    return -0.5 * (n + 1) * spread -
           (of<ops::Lbeta>(n / 2, 0.5) + 0.5 * of<ops::Log>(n) + of<ops::Log>(s));
}

[[XGRAD_INLINE]] inline auto cauchy_lpdf(const detail::Quantity auto& y,
                                         const detail::Quantity auto& mu,
                                         const detail::Quantity auto& sigma) {
    using namespace detail;
    const auto [x, m, s] = terms(y, mu, sigma);
    return -of<ops::Log1pSquare>(standardized(x, m, s)) - (of<ops::Log>(s) + log_pi);
}

[[XGRAD_INLINE]] inline auto logistic_lpdf(const detail::Quantity auto& y,
                                           const detail::Quantity auto& mu,
                                           const detail::Quantity auto& sigma) {
    using namespace detail;
    const auto [x, m, s] = terms(y, mu, sigma);
    return of<ops::LogLogistic>(standardized(x, m, s)) - of<ops::Log>(s);
}

[[XGRAD_INLINE]] inline auto double_exponential_lpdf(const detail::Quantity auto& y,
                                                     const detail::Quantity auto& mu,
                                                     const detail::Quantity auto& sigma) {
    using namespace detail;
    const auto [x, m, s] = terms(y, mu, sigma);
    return -of<ops::Abs>(standardized(x, m, s)) - of<ops::Log>(2 * s);
}

/// `beta` is the rate.
[[XGRAD_INLINE]] inline auto exponential_lpdf(const detail::Quantity auto& y,
                                              const detail::Quantity auto& beta) {
    using namespace detail;
    const auto [x, b] = terms(y, beta);
    return of<ops::OnNonNegative>(-b * x, x) + log_of(b);
}

/// `alpha` is the shape, and `beta` the rate.
[[XGRAD_INLINE]] inline auto gamma_lpdf(const detail::Quantity auto& y,
                                        const detail::Quantity auto& alpha,
                                        const detail::Quantity auto& beta) {
    using namespace detail;
    const auto [x, a, b] = terms(y, alpha, beta);
    return of<ops::OnNonNegative>(of<ops::Xlogy>(a - 1, x) - b * x, x) +
           (a * log_of(b) - of<ops::Lgamma>(of<ops::Positive>(a)));
}

/// `alpha` is the shape, and `beta` the scale.
[[XGRAD_INLINE]] inline auto inv_gamma_lpdf(const detail::Quantity auto& y,
                                            const detail::Quantity auto& alpha,
                                            const detail::Quantity auto& beta) {
    using namespace detail;
    const auto [x, a, b] = terms(y, alpha, beta);
    return of<ops::OnPositive>(-(a + 1) * of<ops::Log>(x) - b / x, x) +
           (a * log_of(b) - of<ops::Lgamma>(of<ops::Positive>(a)));
}

/// `alpha` is the shape, and `sigma` the scale.
[[XGRAD_INLINE]] inline auto weibull_lpdf(const detail::Quantity auto& y,
                                          const detail::Quantity auto& alpha,
                                          const detail::Quantity auto& sigma) {
    using namespace detail;
    const auto [x, a, s] = terms(y, alpha, sigma);
    return of<ops::OnNonNegative>(of<ops::Xlogy>(a - 1, x / s) - of<ops::Pow>(x / s, a), x) +
           (log_of(a) - log_of(s));
}

[[XGRAD_INLINE]] inline auto beta_lpdf(const detail::Quantity auto& theta,
                                       const detail::Quantity auto& alpha,
                                       const detail::Quantity auto& beta) {
    using namespace detail;
    const auto [x, a, b] = terms(theta, alpha, beta);
    const auto powers = of<ops::Xlogy>(a - 1, x) + of<ops::Xlog1py>(b - 1, -x);
    return of<ops::OnNonNegative>(powers, x * (1 - x)) -
           of<ops::Lbeta>(of<ops::Positive>(a), of<ops::Positive>(b));
}

/// On `[alpha, beta]`.
[[XGRAD_INLINE]] inline auto uniform_lpdf(const detail::Quantity auto& y,
                                          const detail::Quantity auto& alpha,
                                          const detail::Quantity auto& beta) {
    using namespace detail;
    const auto [x, a, b] = terms(y, alpha, beta);
    return of<ops::OnNonNegative>(of<ops::OnNonNegative>(0, x - a), b - x) - log_of(b - a);
}

[[XGRAD_INLINE]] inline auto bernoulli_logit_lpmf(const detail::Quantity auto& n,
                                                  const detail::Quantity auto& alpha) {
    using namespace detail;
    const auto [k, a] = terms(n, alpha);
    return of<ops::OnCounts>(0, k) + of<ops::OnCounts>(0, 1 - k) -
           of<ops::Softplus>((1 - 2 * k) * a);
}

/// `n` successes in `trials`.
[[XGRAD_INLINE]] inline auto binomial_logit_lpmf(const detail::Quantity auto& n,
                                                 const detail::Quantity auto& trials,
                                                 const detail::Quantity auto& alpha) {
    using namespace detail;
    const auto [k, m, a] = terms(n, trials, alpha);
    const auto misses =
        of<ops::Chain>(k, of<ops::Softplus>(-a)) + of<ops::Chain>(m - k, of<ops::Softplus>(a));
    const auto inside = of<ops::OnCounts>(-misses - of<ops::Lbeta>(m - k + 1, k + 1), k);
    return of<ops::OnNonNegative>(inside, m - k) - of<ops::Log1p>(of<ops::Count>(m));
}

[[XGRAD_INLINE]] inline auto poisson_lpmf(const detail::Quantity auto& n,
                                          const detail::Quantity auto& lambda) {
    using namespace detail;
    const auto [k, rate] = terms(n, lambda);
    return of<ops::OnCounts>(of<ops::Xlogy>(k, rate) - of<ops::Lgamma>(k + 1), k) -
           of<ops::NonNegative>(rate);
}

[[XGRAD_INLINE]] inline auto poisson_log_lpmf(const detail::Quantity auto& n,
                                              const detail::Quantity auto& alpha) {
    using namespace detail;
    const auto [k, a] = terms(n, alpha);
    return of<ops::OnCounts>(of<ops::Chain>(k, a) - of<ops::Lgamma>(k + 1), k) - of<ops::Exp>(a);
}

/// Its mean is `mu`, and its variance mu + mu²/phi.
[[XGRAD_INLINE]] inline auto neg_binomial_2_lpmf(const detail::Quantity auto& n,
                                                 const detail::Quantity auto& mu,
                                                 const detail::Quantity auto& phi) {
    using namespace detail;
    const auto [k, m, p] = terms(n, mu, phi);
    return negative_binomial(k, log_of(m) - log_of(p), p);
}

/// The same, where `eta` is the logarithm of the mean.
[[XGRAD_INLINE]] inline auto neg_binomial_2_log_lpmf(const detail::Quantity auto& n,
                                                     const detail::Quantity auto& eta,
                                                     const detail::Quantity auto& phi) {
    using namespace detail;
    const auto [k, e, p] = terms(n, eta, phi);
    return negative_binomial(k, of<ops::Finite>(e) - log_of(p), p);
}

}}  // namespace xg::prob::XGRAD_ISA
