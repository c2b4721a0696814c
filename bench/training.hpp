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

/// Times a model that has `leaves` and a `loss()`.
template <class Model>
void time_model(benchmark::State& state, const Sizes& sizes) {
    const Model model(sizes);
    time_training(state, [&] {
        model.leaves.zero_grad();
        return backward(model.loss()).item();
    });
}

}  // namespace bench
