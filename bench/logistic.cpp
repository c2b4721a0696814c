// Logistic regression with a normal prior. Sizes: samples x features.
#include "harness.hpp"
#include "inputs.hpp"

namespace {

void logistic(benchmark::State& state, const bench::Sizes& sizes) {
    const xg::Var<double> w(bench::fill<double>({sizes[1]}, 1));
    const xg::Tensor<double> x = bench::fill<double>(sizes, 2);
    const xg::Tensor<double> y = bench::fill<float>({sizes[0]}, 3).xt() > 0;
    bench::time_step(state, [&] {
        w.zero_grad();
        const xg::Var<double> z = xg::matmul(x, w);
        return xg::backward(xg::sum(xg::softplus(z) - y * z) + 0.5 * xg::sum(w * w)).item();
    });
}

}  // namespace

int main(int argc, char** argv) {
    return bench::run(argc, argv, "logistic", {1024, 16}, logistic);
}
