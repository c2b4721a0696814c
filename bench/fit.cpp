// Higher derivatives.
//   hvp     of `logistic`; samples x features. It reports that loss.
//   ode     the Jacobian of RK4 through apply_scalar; steps. It reports the last derivative.
//   greeks  under checkpoint; paths x steps. It also reports the peak memory.
#include "../examples/fitting/epidemic.hpp"
#include "../examples/fitting/option.hpp"
#include "logistic.hpp"

namespace {

void hvp(benchmark::State& state, const bench::Sizes& sizes) {
    const bench::Logistic model(sizes);
    const xg::Tensor<double> v = bench::fill<double>({sizes[1]}, 4);
    bench::time_step(state, [&] { return xg::hvp(model, model.start, v)(0); });
    state.counters["loss"] = model.loss().item();
}

void ode(benchmark::State& state, const bench::Sizes& sizes) {
    const xg::Tensor<double> rates({4}, {0.5, 0.1, 0.02, 0.005});
    const auto path = [&](const xg::Var<double>& p) {
        return xg::apply_scalar([](auto in, auto out) { simulate(in, out, 0.1); }, p, 3 * sizes[0]);
    };
    bench::time_step(state, [&] { return xg::jacobian(path, rates)(-1, -1); });
}

void greeks(benchmark::State& state, const bench::Sizes& sizes) {
    const xg::Var<double> market({3}, {100, 0.03, 0.2});
    bench::time_step(state,
                     [&] { return xg::backward(call_price(market, sizes[0], sizes[1])).item(); });
    state.counters["peak_MB"] = static_cast<double>(xg::memory_stats().peak_bytes) / 1e6;
}

const bench::Offer derivatives{{"hvp", bench::Logistic::default_sizes, hvp},
                               {"ode", {1000}, ode},
                               {"greeks", {100000, 252}, greeks}};

}  // namespace
