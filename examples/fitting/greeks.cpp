// An option's sensitivities from one backward pass through its simulation, beside Black-Scholes.
#include "option.hpp"

#include <cstdio>

int main() {
    const xg::Tensor<double> market({3}, {100, 0.03, 0.2});
    const auto simulated = [](const xg::Var<double>& m) { return call_price(m, 100000, 252); };
    const auto [price, greeks] = xg::value_and_grad(simulated, market);
    const double megabytes = static_cast<double>(xg::memory_stats().peak_bytes) / 1e6;

    const auto formula = [](const xg::Var<double>& m) {
        const auto cdf = [](const xg::Var<double>& z) { return 0.5 * xg::erfc(-z / std::sqrt(2)); };
        const xg::Var<double> d = (xg::log(m[0] / 100) + m[1]) / m[2] + m[2] / 2;
        return m[0] * cdf(d) - 100 * xg::exp(-m[1]) * cdf(d - m[2]);
    };
    const auto [exact_price, exact] = xg::value_and_grad(formula, market);
    std::printf("simulated: price %.2f, delta %.3f, rho %.1f, vega %.1f\n", price(), greeks(0),
                greeks(1), greeks(2));
    std::printf("exact:     price %.2f, delta %.3f, rho %.1f, vega %.1f\n", exact_price(), exact(0),
                exact(1), exact(2));
    std::printf("peak memory: %.0f MB\n", megabytes);
    return xg::allclose(greeks, exact, 0.02) && megabytes < 100 ? 0 : 1;
}
