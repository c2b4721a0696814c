// Recovers an epidemic's rates from noisy observations, through 1000 steps of RK4.
#include "epidemic.hpp"

#include <xgrad/xgrad.hpp>

#include <cstdio>

int main() {
    const auto observe = [](const auto& rates) {
        const auto path =
            xg::apply_scalar([](auto in, auto out) { simulate(in, out, 0.1); }, rates, 3000);
        return xg::slice(xg::reshape(path, {1000, 3}), 0, 0, xg::none, 20);
    };
    xg::Rng rng(3);
    const xg::Tensor<double> truth({4}, {0.5, 0.1, 0.02, 0.005});
    const xg::Tensor<double> seen = observe(truth) + xg::normal<double>({50, 3}, 0, 0.01, rng);

    const auto residuals = [&](const xg::Var<double>& rates) { return observe(rates) - seen; };
    const auto fit = xg::least_squares(residuals, xg::full<double>({4}, 0.2), {.lower = 0});

    std::puts(fit.message.c_str());
    for (int i = 0; i < 4; ++i) {
        std::printf("rate %d = %.4f +- %.4f, truly %g\n", i, fit.x(i), fit.std_errors(i), truth(i));
    }
    return fit.converged && xg::max(xg::abs(fit.x - truth) / fit.std_errors).item() < 4 ? 0 : 1;
}
