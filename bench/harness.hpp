// What the benchmarks share: their sizes from the command line, and the timing of one step.
#pragma once

#include <benchmark/benchmark.h>

#include <cstdint>
#include <exception>
#include <iostream>
#include <sstream>
#include <string>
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

/// Times a model that has `leaves` and a `loss()`.
template <class Model>
void time_model(benchmark::State& state, const Sizes& sizes) {
    const Model model(sizes);
    time_step(state, [&] {
        model.leaves.zero_grad();
        return backward(model.loss()).item();
    });
}

/// Usage: `program [SIZExSIZE...] [Google Benchmark's flags]`.
inline int run(int argc, char** argv, const char* name, Sizes sizes,
               [[maybe_unused]] void (*workload)(benchmark::State&, const Sizes&)) try {
    benchmark::Initialize(&argc, argv);
    if (argc > 1) {
        std::istringstream text(argv[1]);
        bool valid = argc == 2;
        for (std::int64_t& size : sizes) {
            valid =
                valid && (&size == sizes.data() || text.get() == 'x') && text >> size && size > 0;
        }
        if (!valid || !text.eof()) {
            std::cerr << name << ": expected " << sizes.size() << " positive sizes joined by x\n";
            return 2;
        }
    }
#ifndef __clang_analyzer__  // which does not see that Google Benchmark frees what it registers
    benchmark::RegisterBenchmark(name, workload, sizes)->Unit(benchmark::kMicrosecond);
#endif
    benchmark::RunSpecifiedBenchmarks();
    benchmark::Shutdown();
    return 0;
} catch (const std::exception& error) {
    std::cerr << name << ": " << error.what() << '\n';
    return 1;
}

struct Workload {
    const char* name;
    Sizes sizes;
    void (*time)(benchmark::State&, const Sizes&);
};

/// As `run`, with the workload's name as a first argument.
inline int run_one_of(int argc, char** argv, const std::vector<Workload>& workloads) {
    std::string names;
    for (const Workload& workload : workloads) {
        if (argc > 1 && argv[1] == std::string(workload.name)) {
            return run(argc - 1, argv + 1, workload.name, workload.sizes, workload.time);
        }
        names += (names.empty() ? "" : "|") + std::string(workload.name);
    }
    std::cerr << "usage: " << argv[0] << ' ' << names << " [SIZES] [Google Benchmark's flags]\n";
    return 2;
}

}  // namespace bench
