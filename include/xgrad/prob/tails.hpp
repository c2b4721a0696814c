// The logarithms of the lower (`_lcdf`) and upper (`_lccdf`) tails of distributions. They take what
// the densities of the same names do.
#pragma once

#include <xgrad/ops/activation.hpp>
#include <xgrad/prob/special.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

/// -inf from 0 down.
auto log_or_least(const auto& y) {
    return of<ops::Log>(of<ops::Relu>(y));
}

}}  // namespace xg::detail::XGRAD_ISA

namespace xg::prob { inline namespace XGRAD_ISA {

auto normal_lcdf(const detail::Quantity auto& y, const detail::Quantity auto& mu,
                 const detail::Quantity auto& sigma) {
    using namespace detail;
    const auto [x, m, s] = terms(y, mu, sigma);
    return of<ops::LogNdtr>(standardized(x, m, s));
}

auto normal_lccdf(const detail::Quantity auto& y, const detail::Quantity auto& mu,
                  const detail::Quantity auto& sigma) {
    using namespace detail;
    const auto [x, m, s] = terms(y, mu, sigma);
    return of<ops::LogNdtr>(-standardized(x, m, s));
}

auto lognormal_lcdf(const detail::Quantity auto& y, const detail::Quantity auto& mu,
                    const detail::Quantity auto& sigma) {
    using namespace detail;
    const auto [x, m, s] = terms(y, mu, sigma);
    return of<ops::LogNdtr>(standardized(log_or_least(x), m, s));
}

auto lognormal_lccdf(const detail::Quantity auto& y, const detail::Quantity auto& mu,
                     const detail::Quantity auto& sigma) {
    using namespace detail;
    const auto [x, m, s] = terms(y, mu, sigma);
    return of<ops::LogNdtr>(-standardized(log_or_least(x), m, s));
}

auto exponential_lcdf(const detail::Quantity auto& y, const detail::Quantity auto& beta) {
    using namespace detail;
    const auto [x, b] = terms(y, beta);
    return of<ops::Log1mexp>(-of<ops::Positive>(b) * of<ops::Relu>(x));
}

auto exponential_lccdf(const detail::Quantity auto& y, const detail::Quantity auto& beta) {
    using namespace detail;
    const auto [x, b] = terms(y, beta);
    return -of<ops::Positive>(b) * of<ops::Relu>(x);
}

auto weibull_lcdf(const detail::Quantity auto& y, const detail::Quantity auto& alpha,
                  const detail::Quantity auto& sigma) {
    using namespace detail;
    const auto [x, a, s] = terms(y, alpha, sigma);
    return of<ops::LogExponentialCdf>(of<ops::Positive>(a) *
                                      log_or_least(x / of<ops::Positive>(s)));
}

auto weibull_lccdf(const detail::Quantity auto& y, const detail::Quantity auto& alpha,
                   const detail::Quantity auto& sigma) {
    using namespace detail;
    const auto [x, a, s] = terms(y, alpha, sigma);
    return -of<ops::Exp>(of<ops::Positive>(a) * log_or_least(x / of<ops::Positive>(s)));
}

auto gamma_lcdf(const detail::Quantity auto& y, const detail::Quantity auto& alpha,
                const detail::Quantity auto& beta) {
    using namespace detail;
    const auto [x, a, b] = terms(y, alpha, beta);
    return of_incomplete<incomplete::LogGammaTail<false>>(a, x * of<ops::Positive>(b));
}

auto gamma_lccdf(const detail::Quantity auto& y, const detail::Quantity auto& alpha,
                 const detail::Quantity auto& beta) {
    using namespace detail;
    const auto [x, a, b] = terms(y, alpha, beta);
    return of_incomplete<incomplete::LogGammaTail<true>>(a, x * of<ops::Positive>(b));
}

auto student_t_lcdf(const detail::Quantity auto& y, const detail::Quantity auto& nu,
                    const detail::Quantity auto& mu, const detail::Quantity auto& sigma) {
    using namespace detail;
    const auto [x, n, m, s] = terms(y, nu, mu, sigma);
    return of_incomplete<incomplete::LogStudentTail>(n, standardized(x, m, s));
}

auto student_t_lccdf(const detail::Quantity auto& y, const detail::Quantity auto& nu,
                     const detail::Quantity auto& mu, const detail::Quantity auto& sigma) {
    using namespace detail;
    const auto [x, n, m, s] = terms(y, nu, mu, sigma);
    return of_incomplete<incomplete::LogStudentTail>(n, -standardized(x, m, s));
}

}}  // namespace xg::prob::XGRAD_ISA
