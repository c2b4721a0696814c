// Scalar code: the workloads of scalar_cases.hpp on Reals and by vmap, and a sparse Jacobian. Each
// reports its value plus the sum of its gradient.
#include "scalar_cases.hpp"
#include "training.hpp"

namespace {

template <class Model>
void on_reals(benchmark::State& state, const bench::Sizes& sizes) {
    const Model model(sizes);
    xg::Tape<double> tape;
    std::vector<xg::Real<double>> inputs(model.x.size());
    bench::time_step(state, [&] {
        tape.clear();
        std::transform(model.x.begin(), model.x.end(), inputs.begin(),
                       [&](double x) { return tape.input(x); });
        const auto y = model(std::span<const xg::Real<double>>(inputs));
        tape.backward(y);
        double total = xg::value_of(y);
        for (const auto& input : inputs) {
            total += tape.grad(input);
        }
        return total;
    });
    state.counters["tape"] = static_cast<double>(tape.bytes());
}

void on_vars(benchmark::State& state, const bench::Sizes& sizes) {
    const bench::Recursion model(sizes);
    const std::vector<xg::Var<double>> inputs(model.x.begin(), model.x.end());
    const xg::Parameters<double> leaves(inputs);
    bench::time_training(state, [&] {
        leaves.zero_grad();
        double total = xg::backward(model(std::span(inputs))).item();
        for (const auto& input : inputs) {
            total += input.grad().item();
        }
        return total;
    });
}

template <bool branch>
void paths(benchmark::State& state, const bench::Sizes& sizes) {
    const bench::Libor model(sizes);
    const xg::Tensor<double> draws({sizes[2], model.steps}, model.draws);
    const xg::Var<double> x({model.x.size()}, model.x);
    const auto path = [](auto z, auto p) { return bench::libor_path<branch>(p, z); };
    bench::time_training(state, [&] {
        x.zero_grad();
        const double value = xg::backward(xg::sum(xg::vmap(path, draws, x))).item();
        return value + xg::sum(x.grad()).item();
    });
}

/// The residuals of Broyden's tridiagonal system.
const auto broyden = [](auto x, auto out) {
    const std::size_t n = x.size();
    for (std::size_t i = 0; i < n; ++i) {
        out[i] = (3 - 2 * x[i]) * x[i] + 1;
        if (i > 0) {
            out[i] -= x[i - 1];
        }
        if (i + 1 < n) {
            out[i] -= 2 * x[i + 1];
        }
    }
};

/// Both report the derivative of the first residual by the first input.
void tridiagonal(benchmark::State& state, const bench::Sizes& sizes) {
    const std::vector<double> x = bench::waves(sizes[0], 6);
    const xg::SparsityPattern pattern = xg::jacobian_pattern(broyden, x, sizes[0]);
    bench::time_step(state, [&] { return xg::sparse_jacobian(broyden, x, pattern).values[0]; });
}

void tridiagonal_plain(benchmark::State& state, const bench::Sizes& sizes) {
    const std::vector<double> x = bench::waves(sizes[0], 6);
    std::vector<double> out(x.size());
    bench::time_step(state, [&] {
        broyden(std::span(x), std::span(out));
        benchmark::DoNotOptimize(out.data());
        benchmark::ClobberMemory();
        return 3 - 4 * x[0];
    });
}

const bench::Offer scalar_workloads{{"libor", {80, 40}, on_reals<bench::Libor>},
                                    {"garch", {1000}, on_reals<bench::Garch>},
                                    {"burgers", {100, 100}, on_reals<bench::Burgers>},
                                    {"scalar", {1000}, on_reals<bench::Recursion>},
                                    {"scalar_vars", {1000}, on_vars},
                                    {"paths", {80, 40, 1000}, paths<false>},
                                    {"branching_paths", {80, 40, 1000}, paths<true>},
                                    {"tridiagonal", {100000}, tridiagonal},
                                    {"tridiagonal_plain", {100000}, tridiagonal_plain}};

}  // namespace
