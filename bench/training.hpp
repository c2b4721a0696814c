// Timing a training step, and what it allocates.
#pragma once

#include "harness.hpp"
#include "inputs.hpp"

namespace bench {

/// As `time_step`. It also reports the peak memory, the part of that beyond inputs and gradients,
/// and the system allocations after the first step.
template <class Step>
void time_training(benchmark::State& state, Step step) {
    step();
    xg::reset_peak_memory();
    const xg::MemoryStats before = xg::memory_stats();
    time_step(state, step);
    const xg::MemoryStats after = xg::memory_stats();
    state.counters["peak"] = static_cast<double>(after.peak_bytes);
    state.counters["transient"] = static_cast<double>(after.peak_bytes - before.live_bytes);
    state.counters["allocations"] =
        static_cast<double>(after.system_allocations - before.system_allocations);
}

/// Gives each leaf that trains values that follow from its name and shape, as networks.py does.
inline void fill_weights(const xg::Parameters<float>& leaves) {
    for (const auto& [name, var] : leaves) {
        if (var.requires_grad()) {
            const auto terms = static_cast<double>(var.size()) / static_cast<double>(var.shape(0));
            var.set_value(fill<float>(var.shape(), std::accumulate(name.begin(), name.end(), 0),
                                      1 / std::sqrt(terms)));
        }
    }
}

/// Times the gradients of `loss()` by some leaves.
template <class T, class Loss>
void time_loss(benchmark::State& state, const xg::Parameters<T>& leaves, Loss loss) {
    time_training(state, [&] {
        leaves.zero_grad();
        return backward(loss()).item();
    });
}

/// Times `f` after it is compiled.
template <class F>
void time_compiled(benchmark::State& state, F f, const xg::Tensor<double>& point) {
    const auto compiled = xg::compile(f, point);
    const std::vector<double> x = point.to_vector();
    std::vector<double> gradient(x.size());
    time_training(state, [&] { return compiled.value_and_grad_into(x, gradient); });
}

/// Times a model that has `leaves` and a `loss()`.
template <class Model>
void time_model(benchmark::State& state, const Sizes& sizes) {
    const Model model(sizes);
    time_loss(state, model.leaves, [&] { return model.loss(); });
}

}  // namespace bench
