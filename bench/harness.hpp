// What the benchmarks share: the list of workloads, and the timing of one step.
#pragma once

#include <benchmark/benchmark.h>

#include <cstdint>
#include <vector>

namespace bench {

using Sizes = std::vector<std::int64_t>;

/// Times `step`, which computes a loss and all its gradients and returns the loss.
template <class Step>
void time_step(benchmark::State& state, Step step) {
    double loss = 0;
    for ([[maybe_unused]] auto iteration : state) {
        loss = step();
        benchmark::DoNotOptimize(&loss);
    }
    state.counters["loss"] = loss;
}

struct Workload {
    const char* name;
    Sizes sizes;
    void (*time)(benchmark::State&, const Sizes&);
};

inline std::vector<Workload> workloads;

/// Each file of a program adds its workloads by defining one of these.
struct Offer {
    Offer(std::initializer_list<Workload> more) { workloads.insert(workloads.end(), more); }
};

}  // namespace bench
