// A tanh network with one hidden layer and ten classes. Sizes: batch x inputs x hidden.
#include "harness.hpp"
#include "inputs.hpp"

namespace {

void mlp(benchmark::State& state, const bench::Sizes& sizes) {
    constexpr int classes = 10;
    const xg::Var<float> w1(bench::fill<float>({sizes[1], sizes[2]}, 1, 0.03));
    const xg::Var<float> b1(bench::fill<float>({sizes[2]}, 2, 0.03));
    const xg::Var<float> w2(bench::fill<float>({sizes[2], classes}, 3, 0.1));
    const xg::Var<float> b2(bench::fill<float>({classes}, 4, 0.1));
    const xg::Tensor<float> x = bench::fill<float>({sizes[0], sizes[1]}, 5);
    const xg::Indices labels = xt::arange(sizes[0]) % classes;
    const xg::Parameters<float> leaves{w1, b1, w2, b2};
    bench::time_step(state, [&] {
        leaves.zero_grad();
        const xg::Var<float> hidden = xg::tanh(xg::matmul(x, w1) + b1);
        return xg::backward(xg::nn::cross_entropy(xg::matmul(hidden, w2) + b2, labels)).item();
    });
}

}  // namespace

int main(int argc, char** argv) {
    return bench::run(argc, argv, "mlp", {64, 784, 128}, mlp);
}
