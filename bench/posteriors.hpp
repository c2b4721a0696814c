// Six models from posteriordb, on unconstrained parameters. stan/ has their twins.
//
// Each has a `start` and a `density` for `nuts`, and the `quantities` of some draws whose means are
// published. Scalar code suits those whose steps are many and tiny, and `compile` the others.
#pragma once

#include <xgrad/ode.hpp>
#include <xgrad/prob.hpp>

namespace posteriors {

using namespace xg::prob;
using Tensor = xg::Tensor<double>;
using Var = xg::Var<double>;
using Real = xg::Real<double>;
using Reals = std::span<const Real>;
using Data = xg::Safetensors;

template <class A>
A part(const A& x, int first, int end) {
    return xg::slice(x, -1, first, end);
}

struct EightSchools {
    static constexpr const char* name = "eight_schools";
    static constexpr int size = 10;
    static Tensor start() { return xg::zeros<double>({size}); }

    static auto density(const Data& data) {
        return [y = data.get<double>("y").to_vector(),
                sigma = data.get<double>("sigma").to_vector()](Reals u) {
            const auto [tau, log_jacobian] = positive(u[9]);
            Real total = log_jacobian + normal_lpdf(u[8], 0, 5) + cauchy_lpdf(tau, 0, 5);
            for (std::size_t j = 0; j < y.size(); ++j) {
                total += normal_lpdf(u[j], 0, 1) +
                         normal_lpdf((y[j] - u[8] - tau * u[j]) / sigma[j], 0, 1);
            }
            return total;
        };
    }

    static Tensor quantities(const Data& /*data*/, const Tensor& u) {
        const Tensor tau = xg::exp(part(u, 9, 10));
        return xg::concat({part(u, 8, 9) + tau * part(u, 0, 8), part(u, 8, 9), tau}, -1);
    }
};

struct Garch {
    static constexpr const char* name = "garch";
    static constexpr int size = 4;
    static Tensor start() { return xg::zeros<double>({size}); }

    static auto density(const Data& data) {
        const Tensor y = data.get<double>("y");
        const double first = std::pow(data.get<double>("sigma1").item(), 2);
        const auto f = [&](const Var& u) {
            const auto [alpha0, of_alpha0] = positive(u[1]);
            const auto [alpha1, of_alpha1] = bounded(u[2], 0, 1);
            const auto [beta1, of_beta1] = bounded(u[3], 0, 1 - alpha1);
            const Var shocks = alpha0 + alpha1 * xg::square(part(y, 0, -1) - u[0]);
            const Var variances = xg::linear_scan(beta1, xg::pad(shocks, 0, 1, 0, first), 0);
            return xg::sum(normal_lpdf(y, u[0], Var(xg::sqrt(variances)))) + of_alpha0 + of_alpha1 +
                   of_beta1;
        };
        return xg::compile(f, start());
    }

    static Tensor quantities(const Data& /*data*/, const Tensor& u) {
        const Tensor shares = xg::sigmoid(part(u, 2, 4));
        return xg::concat({part(u, 0, 1), Tensor(xg::exp(part(u, 1, 2))), part(shares, 0, 1),
                           Tensor(part(shares, 1, 2) * (1 - part(shares, 0, 1)))},
                          -1);
    }
};

struct Hmm {
    static constexpr const char* name = "hmm";
    static constexpr int size = 4;
    static Tensor start() { return xg::log(xg::tensor({1.0, 1.0, 3.0, 7.0})); }

    static auto density(const Data& data) {
        return [y = data.get<double>("y").to_vector()](Reals u) {
            const auto [stays, of_stays] = bounded(u[0], 0, 1);
            const auto [returns, of_returns] = bounded(u[1], 0, 1);
            const Real low = exp(u[2]);
            const Real high = low + exp(u[3]);
            Real total = of_stays + of_returns + u[2] + u[3] + normal_lpdf(low, 3, 1) +
                         normal_lpdf(high, 10, 1);
            Real in_first = 0.5;
            for (const double value : y) {
                const Real first = normal_lpdf(value, low, 1);
                const Real second = normal_lpdf(value, high, 1);
                const Real odds = exp(-abs(first - second));
                const Real joint = first > second ? in_first : in_first * odds;
                const Real evidence =
                    joint + (first > second ? (1 - in_first) * odds : 1 - in_first);
                total += max(first, second) + log(evidence);
                in_first = returns + (stays - returns) * (joint / evidence);
            }
            return total;
        };
    }

    static Tensor quantities(const Data& /*data*/, const Tensor& u) {
        const Tensor to_first =
            xg::sigmoid(xg::take(u, {0, 0, 1, 1}, -1) * xg::tensor({1.0, -1.0, 1.0, -1.0}));
        return xg::concat({to_first, positive_ordered(part(u, 2, 4)).value}, -1);
    }
};

struct LynxHare {
    static constexpr const char* name = "lynx_hare";
    static constexpr int size = 8;
    static Tensor start() {
        return xg::log(xg::tensor({1.0, 0.05, 1.0, 0.05, 10.0, 10.0, 0.4, 0.4}));
    }

    static auto density(const Data& data) {
        const Tensor times = xg::pad(data.get<double>("ts"), 0, 1, 0);
        const Tensor y =
            xg::concat({xg::expand_dims(data.get<double>("y_init"), 0), data.get<double>("y")});
        const auto change = [](auto /*t*/, auto z, auto theta, auto dz) {
            dz[0] = (theta[0] - theta[1] * z[1]) * z[0];
            dz[1] = (theta[3] * z[0] - theta[2]) * z[1];
        };
        const auto f = [&](const Var& u) {
            const auto [x, log_jacobian] = positive(u);
            const Var z = xg::odeint(change, part(x, 4, 6), times, part(x, 0, 4),
                                     {.rtol = 1e-6, .atol = 1e-6, .max_steps = 10000});
            const Var priors =
                xg::sum(normal_lpdf(part(x, 0, 4), xg::tensor({1.0, 0.05, 1.0, 0.05}),
                                    xg::tensor({0.5, 0.05, 0.5, 0.05}))) +
                xg::sum(lognormal_lpdf(part(x, 4, 8),
                                       xg::tensor({std::log(10), std::log(10), -1.0, -1.0}), 1));
            return xg::sum(lognormal_lpdf(y, xg::log(z), part(x, 6, 8))) + priors + log_jacobian;
        };
        return xg::compile(f, start());
    }

    static Tensor quantities(const Data& /*data*/, const Tensor& u) { return xg::exp(u); }
};

struct GpPoisson {
    static constexpr const char* name = "gp_poisson";
    static constexpr int size = 13;
    static Tensor start() { return xg::zeros<double>({size}); }

    /// Its covariance is alpha²·exp(-(x - x')²/2rho²), and a little more.
    template <class A>
    static A factor(const Tensor& x, const A& log_rho, const A& log_alpha) {
        const Tensor halves = xg::square(xg::expand_dims(x, 1) - x) / -2;
        return xg::cholesky(xg::exp(halves * A(xg::exp(-2 * log_rho)) + 2 * log_alpha) +
                            Tensor(1e-10 * xg::eye<double>(x.size())));
    }

    static auto density(const Data& data) {
        const auto f = [&](const Var& u) {
            const Var w = part(u, 2, size);
            const Var field = xg::matmul(factor(data.get<double>("x"), u[0], u[1]), w);
            return gamma_lpdf(xg::exp(u[0]), 25, 4) + normal_lpdf(xg::exp(u[1]), 0, 2) + u[0] +
                   u[1] +
                   xg::sum(normal_lpdf(w, 0, 1) + poisson_log_lpmf(data.get<double>("k"), field));
        };
        return xg::compile(f, start());
    }

    static Tensor quantities(const Data& data, const Tensor& u) {
        const Tensor columns = xg::expand_dims(u, -1);
        const auto rows = [&](int first, int end) { return xg::slice(columns, -2, first, end); };
        const Tensor fields =
            xg::matmul(factor(data.get<double>("x"), rows(0, 1), rows(1, 2)), rows(2, size));
        return xg::concat({Tensor(xg::exp(part(u, 0, 2))), xg::squeeze(fields, -1)}, -1);
    }
};

struct Mixture {
    static constexpr const char* name = "mixture";
    static constexpr int size = 5;
    static Tensor start() { return xg::tensor({-2.0, std::log(4), 0.0, 0.0, 0.0}); }

    static auto density(const Data& data) {
        const Tensor y = data.get<double>("y");
        const auto f = [&](const Var& u) {
            const auto [mu, of_mu] = ordered(part(u, 0, 2));
            const auto [sigma, of_sigma] = positive(part(u, 2, 4));
            const auto [theta, of_theta] = bounded(u[4], 0, 1);
            const Var priors =
                xg::sum(normal_lpdf(mu, 0, 2) + normal_lpdf(sigma, 0, 2)) + beta_lpdf(theta, 5, 5);
            const Var first = Var(xg::log(theta)) + normal_lpdf(y, mu[0], sigma[0]);
            const Var second = Var(xg::log1p(-theta)) + normal_lpdf(y, mu[1], sigma[1]);
            return xg::sum(xg::logaddexp(first, second)) + priors + of_mu + of_sigma + of_theta;
        };
        return xg::compile(f, start());
    }

    static Tensor quantities(const Data& /*data*/, const Tensor& u) {
        return xg::concat({ordered(part(u, 0, 2)).value, Tensor(xg::exp(part(u, 2, 4))),
                           Tensor(xg::sigmoid(part(u, 4, 5)))},
                          -1);
    }
};

/// Calls `f(model)` for each.
template <class F>
void for_each(F f) {
    std::apply([&](auto... model) { (f(model), ...); },
               std::tuple<EightSchools, Garch, Hmm, LynxHare, GpPoisson, Mixture>());
}

}  // namespace posteriors
