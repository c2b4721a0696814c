// Normalise, scale, tanh and squared error, with four gradients. Sizes: rows x features.
#include "harness.hpp"
#include "inputs.hpp"

namespace {

void chain(benchmark::State& state, const bench::Sizes& sizes) {
    const xg::Shape row{sizes[1]};
    const xg::Var<float> x(bench::fill<float>(sizes, 1));
    const xg::Var<float> mean(bench::fill<float>(row, 2));
    const xg::Var<float> inv_std(bench::fill<float>(row, 3) + 2);
    const xg::Var<float> d(bench::fill<float>(row, 4));
    const xg::Tensor<float> y = bench::fill<float>(sizes, 5);
    const xg::Parameters<float> leaves{x, mean, inv_std, d};
    bench::time_step(state, [&] {
        leaves.zero_grad();
        return xg::backward(xg::sum(xg::square(xg::tanh(d * ((x - mean) * inv_std)) - y))).item();
    });
}

}  // namespace

int main(int argc, char** argv) {
    return bench::run(argc, argv, "chain", {4096, 256}, chain);
}
