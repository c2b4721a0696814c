// Fits Lotka and Volterra's equations to the Hudson's Bay Company's counts of hare and lynx pelts.
#include "plot.hpp"

#include <xgrad/ode.hpp>
#include <xgrad/prob.hpp>

#include <fstream>
#include <iostream>

namespace {

constexpr const char* usage = R"(usage: lynx_hare DATA [PLOT.svg]
DATA is a safetensors file with the pelts, in thousands, of hares and lynxes: "y_init" [2] at time 0,
and "y" [count, 2] at the times "ts" [count]. posteriordb publishes them as JSON, under the name
hudson_lynx_hare and the BSD-3-Clause licence: https://github.com/stan-dev/posteriordb
)";

using Tensor = xg::Tensor<double>;
using Var = xg::Var<double>;
namespace prob = xg::prob;

/// `[times, 2]`, from the four rates and the two populations at the start.
Var populations(const Var& x, const Tensor& times) {
    const auto change = [](auto /*t*/, auto z, auto rates, auto dz) {
        dz[0] = (rates[0] - rates[1] * z[1]) * z[0];
        dz[1] = (rates[3] * z[0] - rates[2]) * z[1];
    };
    return xg::odeint(change, xg::slice(x, 0, 4, 6), times, xg::slice(x, 0, 0, 4),
                      {.rtol = 1e-6, .atol = 1e-6, .max_steps = 10000});
}

/// The 5%, 50% and 95% quantiles of the populations, over every tenth draw.
Tensor bands(const Tensor& draws, const Tensor& times) {
    const Tensor some = xg::slice(xg::reshape(draws, {-1, 8}), 0, xg::none, xg::none, 10);
    std::vector<Tensor> paths;
    for (std::int64_t i = 0; i < some.shape(0); ++i) {
        paths.push_back(populations(xg::constant(some[i]), times).value());
    }
    return xg::reshape(prob::summarize(xg::expand_dims(xg::stack(paths), 0)).quantiles, {-1, 2, 3});
}

}  // namespace

int main(int argc, char** argv) try {
    if (argc != 2 && argc != 3) {
        std::cerr << usage;
        return 2;
    }
    const xg::Safetensors data(argv[1]);
    const Tensor times = xg::pad(data.get<double>("ts"), 0, 1, 0);
    const Tensor pelts =
        xg::concat({xg::expand_dims(data.get<double>("y_init"), 0), data.get<double>("y")});

    const Tensor guess = xg::tensor({1.0, 0.05, 1.0, 0.05, 10.0, 10.0, std::exp(-1), std::exp(-1)});
    const auto log_density = [&](const Var& u) {
        const auto [x, log_jacobian] = prob::positive(u);
        const std::vector<Var> parts = xg::split(x, {4, 6}, 0);
        const Var priors = xg::sum(prob::normal_lpdf(parts[0], xg::slice(guess, 0, 0, 4),
                                                     xg::tensor({0.5, 0.05, 0.5, 0.05}))) +
                           xg::sum(prob::lognormal_lpdf(xg::slice(x, 0, 4, 8),
                                                        xg::log(xg::slice(guess, 0, 4, 8)), 1));
        return xg::sum(prob::lognormal_lpdf(pelts, xg::log(populations(x, times)), parts[2])) +
               priors + log_jacobian;
    };

    const Tensor start = xg::log(guess);
    const auto density = xg::compile(log_density, start);
    xg::Rng rng(1);
    const auto samples = prob::nuts(density, start, rng, {.target_acceptance = 0.9});
    const Tensor draws = prob::positive(samples.draws).value;
    std::cout << prob::summarize(draws, {"hare births", "hares eaten", "lynx deaths", "lynx births",
                                         "first hares", "first lynxes", "hare noise", "lynx noise"})
              << samples.divergences << " divergences\n";

    const Tensor fine = xg::arange<double>(201) * (times(-1) / 200);
    const char* const path = argc == 3 ? argv[2] : "lynx_hare.svg";
    if (!(std::ofstream(path) << plot(times, pelts, fine, bands(draws, fine)) << std::flush)) {
        std::cerr << "cannot write " << path << '\n';
        return 1;
    }
    std::cout << "the fit is in " << path << '\n';
    return 0;
} catch (const xg::Error& error) {
    std::cerr << error.what() << '\n' << usage;
    return 1;
}
