// Chooses a Gaussian process's length scale, amplitude and noise by its marginal likelihood.
#include <xgrad/xgrad.hpp>

#include <cstdio>

int main() {
    constexpr int n = 80;
    constexpr double noise = 0.1;
    xg::Rng rng(2);
    const xg::Tensor<double> x = xg::uniform<double>({n}, 0, 10, rng);
    const xg::Tensor<double> y = xg::sin(x) + xg::normal<double>({n}, 0, noise, rng);
    const xg::Tensor<double> distances = xg::expand_dims(x, 1) - x;

    const auto negative_log_likelihood = [&](const xg::Var<double>& logs) {
        const xg::Var<double> p = xg::exp(logs);  // length scale, amplitude, noise
        const xg::Var<double> l =
            xg::cholesky(p[1] * p[1] * xg::exp(-0.5 * xg::square(distances / p[0])) +
                         p[2] * p[2] * xg::eye<double>(n));
        return 0.5 * xg::sum(xg::square(xg::solve_triangular(l, y))) +
               xg::sum(xg::log(xg::diag(l)));
    };
    const auto fit = xg::minimize(negative_log_likelihood, xg::zeros<double>({3}));

    const xg::Tensor<double> p = xg::exp(fit.x);
    std::printf("%s\nlength scale %.2f, amplitude %.2f, noise %.3f\n", fit.message.c_str(), p(0),
                p(1), p(2));
    return fit.converged && std::abs(p(2) - noise) < 0.03 ? 0 : 1;
}
