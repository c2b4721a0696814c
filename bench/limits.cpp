// What the core can do at best:
//   fma     nothing but multiply-adds on registers; thousands of float operations
//   memory  reading one array and writing another; the bytes of each
#include "harness.hpp"

#include <xgrad/core/number.hpp>
#include <xgrad/core/pooled.hpp>

namespace {

using Floats = xg::detail::Pack<float>;

void multiply_adds(benchmark::State& state, const bench::Sizes& sizes) {
    constexpr int chains = 12;
    bench::time_step(state, [&] {
        float factor = 0.5;
        benchmark::DoNotOptimize(&factor);
        std::array<Floats, chains> sums;
#pragma GCC unroll 12
        for (int i = 0; i < chains; ++i) {
            sums[i] = factor * static_cast<float>(i);
        }
        for (std::int64_t left = sizes[0] * 1000 / (2 * chains * Floats::width); left > 0; --left) {
#pragma GCC unroll 12
            for (Floats& sum : sums) {
                sum = fma(sum, factor, factor);
            }
        }
#pragma GCC unroll 12
        for (int i = 1; i < chains; ++i) {
            sums[0] += sums[i];
        }
        std::array<float, Floats::width> lanes;
        sums[0].store(lanes.data());
        return lanes[0];
    });
}

void memory(benchmark::State& state, const bench::Sizes& sizes) {
    const std::int64_t written = sizes[1] / std::int64_t{sizeof(Floats)} + 1;
    const std::int64_t reads = std::max<std::int64_t>(sizes[0] / sizes[1], 1);  // for each write
    const xg::detail::Buffer<float> in(reads * written * Floats::width);
    const xg::detail::Buffer<float> out(written * Floats::width);
    std::fill_n(in.data(), reads * written * Floats::width, 1.0F);
    bench::time_step(state, [&, from = in.data(), to = out.data()] {
        for (std::int64_t i = 0, read = 0; i < written; ++i) {
            xg::detail::simd::Bits<float> bits = bits_of(Floats(0));  // an OR takes one cycle
            for (const std::int64_t end = read + reads; read < end; ++read) {
                bits |= bits_of(Floats::load(from + read * Floats::width));
            }
            xg::detail::simd::from_bits<float>(bits).store(to + i * Floats::width);
        }
        benchmark::ClobberMemory();
        return to[0];
    });
}

const bench::Offer limits{{"fma", {100000}, multiply_adds}, {"memory", {8388608, 4194304}, memory}};

}  // namespace
