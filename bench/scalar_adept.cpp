// The scalar workloads in Adept, recorded anew for every gradient.
#include "scalar_cases.hpp"

#include <adept.h>

namespace {

/// Times the sum of `f(inputs, part)` over the parts, and of its gradient.
template <class F>
void time_adept(benchmark::State& state, const std::vector<double>& x, std::size_t parts, F f) {
    adept::Stack stack;
    std::vector<adept::adouble> inputs(x.begin(), x.end());
    bench::time_step(state, [&] {
        double total = 0;
        for (std::size_t part = 0; part < parts; ++part) {
            stack.new_recording();
            const adept::adouble y = f(std::span<const adept::adouble>(inputs), part);
            y.set_gradient(1.0);
            stack.compute_adjoint();
            total += y.value();
            for (const adept::adouble& input : inputs) {
                total += input.get_gradient();
            }
        }
        return total;
    });
    state.counters["tape"] = static_cast<double>(stack.memory());
}

template <class Model>
void in_adept(benchmark::State& state, const bench::Sizes& sizes) {
    const Model model(sizes);
    time_adept(state, model.x, 1, [&](auto p, std::size_t /*part*/) { return model(p); });
}

template <bool branch>
void path_by_path(benchmark::State& state, const bench::Sizes& sizes) {
    const bench::Libor model(sizes);
    time_adept(state, model.x, sizes[2], [&](auto p, std::size_t path) {
        return bench::libor_path<branch>(
            p, std::span(model.draws).subspan(path * model.steps, model.steps));
    });
}

const bench::Offer adept_workloads{{"libor_adept", {80, 40}, in_adept<bench::Libor>},
                                   {"garch_adept", {1000}, in_adept<bench::Garch>},
                                   {"burgers_adept", {100, 100}, in_adept<bench::Burgers>},
                                   {"scalar_adept", {1000}, in_adept<bench::Recursion>},
                                   {"paths_adept", {80, 40, 1000}, path_by_path<false>},
                                   {"branching_paths_adept", {80, 40, 1000}, path_by_path<true>}};

}  // namespace
