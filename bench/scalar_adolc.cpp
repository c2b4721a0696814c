// The `scalar` workload in ADOL-C, taped anew for every gradient as xgrad's graph is.
#include "harness.hpp"

#include <adolc/adolc.h>

#include <array>

namespace {

void scalar_adolc(benchmark::State& state, const bench::Sizes& sizes) {
    bench::time_step(state, [&] {
        constexpr short tape = 1;
        double loss = 0;
        trace_on(tape, 1);  // 1 keeps the values, so that no second forward sweep is needed
        {
            adouble a;
            adouble b;
            adouble y;
            a <<= 0.5;
            b <<= 0.3;
            y <<= 1.0;
            for (std::int64_t i = 0; i < sizes[0]; ++i) {
                y = y * a + sin(y) * b + 0.1;
            }
            y >>= loss;
        }
        trace_off();
        double seed = 1;
        std::array<double, 3> gradient{};
        fos_reverse(tape, 1, 3, &seed, gradient.data());
        benchmark::DoNotOptimize(gradient);
        return loss;
    });
}

const bench::Offer adolc{{"scalar_adolc", {1000}, scalar_adolc}};

}  // namespace
