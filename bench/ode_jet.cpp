// The Jacobian of fit.cpp's `ode` with Ceres's Jet, copied out as Ceres would.
#include "../examples/fitting/epidemic.hpp"
#include "harness.hpp"

#include <ceres/jet.h>

namespace {

void ode_jet(benchmark::State& state, const bench::Sizes& sizes) {
    using Jet = ceres::Jet<double, 4>;
    std::array<Jet, 4> rates{Jet(0.5, 0), Jet(0.1, 1), Jet(0.02, 2), Jet(0.005, 3)};
    std::vector<Jet> path(3 * sizes[0]);
    std::vector<double> values(path.size());
    std::vector<double> jacobian(4 * path.size());
    bench::time_step(state, [&] {
        benchmark::DoNotOptimize(rates.data());
        simulate(rates, path, 0.1);
        for (std::size_t i = 0; i < path.size(); ++i) {
            values[i] = path[i].a;
            Eigen::Vector4d::Map(&jacobian[4 * i]) = path[i].v;
        }
        return jacobian.back();
    });
}

const bench::Offer jet{{"ode_jet", {1000}, ode_jet}};

}  // namespace
