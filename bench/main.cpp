// Usage: PROGRAM WORKLOAD [SIZExSIZE...] [Google Benchmark's flags]
#include "harness.hpp"

#include <exception>
#include <iostream>
#include <sstream>
#include <string>

namespace {

int run(int argc, char** argv, bench::Workload workload) {
    benchmark::Initialize(&argc, argv);
    if (argc > 1) {
        std::istringstream text(argv[1]);
        bool valid = argc == 2;
        for (std::int64_t& size : workload.sizes) {
            valid = valid && (&size == workload.sizes.data() || text.get() == 'x') &&
                    text >> size && size > 0;
        }
        if (!valid || !text.eof()) {
            std::cerr << workload.name << ": expected " << workload.sizes.size()
                      << " positive sizes joined by x\n";
            return 2;
        }
    }
#ifndef __clang_analyzer__  // which does not see that Google Benchmark frees what it registers
    benchmark::RegisterBenchmark(workload.name, workload.time, workload.sizes)
        ->Unit(benchmark::kMicrosecond);
#endif
    benchmark::RunSpecifiedBenchmarks();
    benchmark::Shutdown();
    return 0;
}

}  // namespace

int main(int argc, char** argv) try {
    std::string names;
    for (const bench::Workload& workload : bench::workloads) {
        if (argc > 1 && argv[1] == std::string(workload.name)) {
            return run(argc - 1, argv + 1, workload);
        }
        names += (names.empty() ? "" : "|") + std::string(workload.name);
    }
    std::cerr << "usage: " << argv[0] << ' ' << names << " [SIZES] [Google Benchmark's flags]\n";
    return 2;
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
