// Workloads on the GPU, for gpu_compare.py. Prints each one's name, median µs and loss.
#include "inputs.hpp"

#include <chrono>
#include <cstdio>
#include <functional>

namespace {

using Tensor = xg::Tensor<float, xg::Cuda>;
using Var = xg::Var<float, xg::Cuda>;

Tensor fill(const xg::Shape& shape, int k, double scale = 1) {
    return bench::fill<float>(shape, k, scale).to<xg::Cuda>();
}

/// Times batches of steps, each of which ends by reading the last loss.
void report(const char* name, const xg::Parameters<float, xg::Cuda>& leaves,
            const std::function<Var()>& loss) {
    constexpr int steps = 20;
    std::array<double, 11> times{};
    Tensor last;
    for (double& time : times) {
        const auto start = std::chrono::steady_clock::now();
        for (int step = 0; step < steps; ++step) {
            leaves.zero_grad();
            last = xg::backward(loss());
        }
        last.item();
        time = std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start)
                   .count() /
               steps;
    }
    std::sort(times.begin(), times.end());
    std::printf("%s %f %.8g\n", name, times[times.size() / 2], last.item());
}

}  // namespace

int main() try {
    const Var x(fill({65536, 1024}, 1));
    const Var mean(fill({1024}, 2));
    const Var inv_std(fill({1024}, 3) + 2);
    const Var d(fill({1024}, 4));
    const Tensor y = fill(x.shape(), 5);
    report("chain", {x, mean, inv_std, d},
           [&] { return xg::sum(xg::square(xg::tanh(d * ((x - mean) * inv_std)) - y)); });

    xg::Rng rng;
    const xg::nn::Gru<float, xg::Cuda> rnn(64, 128, rng);
    int k = 0;
    for (const auto& [name, var] : rnn.parameters()) {
        var.set_value(fill(var.shape(), ++k, 1 / std::sqrt(128)));
    }
    const Tensor steps = fill({64, 32, 64}, 5);
    report("gru", rnn.parameters(), [&] { return xg::sum(xg::square(rnn(steps).y)); });

    const xg::Offsets offsets = bench::ragged_offsets(128);
    const xg::Ragged sequences(fill({offsets.rows(), 64}, 5), offsets);
    report("ragged", rnn.parameters(),
           [&] { return xg::sum(xg::square(rnn(sequences).y.values())); });

    const Var w1(fill({784, 128}, 1, 0.03));
    const Var b1(fill({128}, 2, 0.03));
    const Var w2(fill({128, 10}, 3, 0.1));
    const Var b2(fill({10}, 4, 0.1));
    const xg::Parameters<float, xg::Cuda> weights{w1, b1, w2, b2};
    const Tensor images = fill({64, 784}, 5);
    const auto labels = xg::Indices(xt::arange(64) % 10).to<xg::Cuda>();
    const auto mlp = [&](const auto& batch, const auto& classes) {
        return xg::nn::cross_entropy(xg::matmul(xg::tanh(xg::matmul(batch, w1) + b1), w2) + b2,
                                     classes);
    };
    report("mlp", weights, [&] { return mlp(images, labels); });
    const auto traced = xg::trace_function<float, xg::Cuda>(mlp, weights, xg::Input{"x", {64, 784}},
                                                            xg::IndexInput{"labels", {64}});
    report("traced_mlp", weights, [&] { return traced(images, labels); });
} catch (const xg::Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
