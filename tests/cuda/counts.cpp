// What a step asks of the GPU, at the sizes of the benchmarks. docs/cuda.md has the same table.
#include "emulator/emulator.hpp"
#include "same.hpp"

namespace {

using Floats = xg::Tensor<float, xg::Cuda>;
using Leaf = xg::Var<float, xg::Cuda>;
using Leaves = xg::Parameters<float, xg::Cuda>;

Floats array(const xg::Shape& shape) {
    return xg::ones<float, xg::Cuda>(shape);
}

/// Of a third step: kernels, library calls, graphs, uploads and waits.
std::array<int, 5> counts_of(const std::function<void()>& step) {
    emulator::Controls& controls = emulator::controls();
    const xg::detail::Override<bool> idle(controls.idle, true);
    for (int round = 0; round < 3; ++round) {
        controls.counts = {};
        step();
    }
    const auto [launches, library_calls, graphs, uploads, waits] = controls.counts;
    return {launches, library_calls, graphs, uploads, waits};
}

template <class Loss>
std::array<int, 5> counts_of(const Leaves& leaves, Loss loss) {
    return counts_of([&] {
        leaves.zero_grad();
        xg::backward(loss());
    });
}

/// Without the seed's kernel and the copy into a leaf.
template <class F>
std::array<int, 5> counts_both_ways(const Leaves& leaves, const xg::Shape& result, F f) {
    const Floats seed = array(result);
    return counts_of([&] {
        leaves.zero_grad();
        xg::backward(f(), seed);
    });
}

}  // namespace

TEST_CASE("cuda: the launches of single ops") {
    const Leaf a(array({384, 8, 8}));
    const Leaf b(array({384, 8, 8}));
    const Leaves both{a, b};
    CHECK(counts_both_ways(both, a.shape(), [&] { return (xg::tanh(a * a + 1) * a).eval(); }) ==
          std::array{2, 0, 0, 0, 0});
    CHECK(counts_both_ways(both, a.shape(), [&] { return xg::softmax(a, -1); }) ==
          std::array{2, 0, 0, 0, 0});
    xg::Rng rng;
    CHECK(counts_both_ways(both, a.shape(), [&] { return xg::nn::dropout(a, 0.5, rng); }) ==
          std::array{3, 0, 0, 0, 0});
    CHECK(counts_both_ways(both, a.shape(), [&] { return xg::matmul(a, b); }) ==
          std::array{0, 3, 0, 0, 0});
    emulator::controls().counts = {};
    xg::optim::clip_grad_norm(both, 1);
    CHECK(emulator::controls().counts.waits == 1);
}

TEST_CASE("cuda: the launches of chain and mlp") {
    const Leaf x(array({4096, 256}));
    const Leaf mean(array({256}));
    const Leaf inv_std(array({256}));
    const Leaf d(array({256}));
    const Floats y = array(x.shape());
    CHECK(counts_of({x, mean, inv_std, d}, [&] {
              return xg::sum(xg::square(xg::tanh(d * ((x - mean) * inv_std)) - y));
          }) == std::array{10, 0, 0, 0, 0});

    xg::Rng rng;
    const xg::nn::Linear<float, xg::Cuda> hidden(784, 128, rng);
    const xg::nn::Linear<float, xg::Cuda> output(128, 10, rng);
    Leaves leaves;
    leaves.add("hidden", hidden.parameters());
    leaves.add("output", output.parameters());
    const Floats images = array({64, 784});
    const auto labels = xg::zeros<std::int64_t, xg::Cuda>({64});
    const auto mlp = [&](const auto& batch, const auto& classes) {
        return xg::nn::cross_entropy(output(xg::tanh(hidden(batch))), classes);
    };
    CHECK(counts_of(leaves, [&] { return mlp(images, labels); }) == std::array{14, 5, 0, 0, 0});
    const auto f = xg::trace_function<float, xg::Cuda>(mlp, leaves, xg::Input{"x", {64, 784}},
                                                       xg::IndexInput{"labels", {64}});
    CHECK(counts_of(leaves, [&] { return f(images, labels); }) == std::array{5, 0, 2, 0, 0});
    const auto g = xg::compile([&](const Leaf& batch) { return mlp(batch, labels); }, images);
    const Leaf input(images);
    CHECK(counts_of({input}, [&] { return g(input); }) == std::array{5, 0, 2, 0, 0});
}

TEST_CASE("cuda: no graph holds much memory, and graphs can be turned off") {
    const xg::detail::Override<bool> idle(emulator::controls().idle, true);  // while tracing, too
    const auto graphs_at = [](std::int64_t rows) {
        const Leaf x(array({rows, 1}));
        const auto f = xg::compile(
            [](const Leaf& a) { return xg::sum(xg::softmax(a * xg::transpose(a), 1)); }, x);
        return counts_of({x}, [&] { return f(x); })[2];
    };
    CHECK(graphs_at(100) == 2);
    CHECK(graphs_at(6000) == 0);
    xg::set_cuda_graphs(false);
    CHECK(graphs_at(100) == 0);
    xg::set_cuda_graphs(true);
}

TEST_CASE("cuda: the launches of gru, cnn and transformer") {
    using namespace xg::nn;
    xg::Rng rng;
    const Gru<float, xg::Cuda> rnn(64, 128, rng);
    const Floats steps = array({64, 32, 64});
    CHECK(counts_of(rnn.parameters(), [&] { return xg::sum(xg::square(rnn(steps).y)); }) ==
          std::array{21, 4, 2, 2, 0});

    const Conv2d<float, xg::Cuda> first(1, 16, 3, rng, {.padding = 1});
    const Conv2d<float, xg::Cuda> second(16, 32, 3, rng, {.padding = 1});
    const Linear<float, xg::Cuda> fc(32 * 7 * 7, 10, rng);
    Leaves cnn;
    cnn.add("first", first.parameters());
    cnn.add("second", second.parameters());
    cnn.add("fc", fc.parameters());
    const Floats images = array({64, 1, 28, 28});
    const auto labels = xg::zeros<std::int64_t, xg::Cuda>({64});
    CHECK(counts_of(cnn, [&] {
              const Leaf x = xg::max_pool2d(xg::relu(first(images)), {.kernel = 2});
              const Leaf h = xg::max_pool2d(xg::relu(second(x)), {.kernel = 2});
              return cross_entropy(fc(xg::reshape(h, {64, -1})), labels);
          }) == std::array{36, 8, 0, 0, 0});

    const MultiheadAttention<float, xg::Cuda> attend(384, 12, rng);
    const Linear<float, xg::Cuda> up(384, 1536, rng);
    const Linear<float, xg::Cuda> down(1536, 384, rng);
    const std::array norms{LayerNorm<float, xg::Cuda>(384), LayerNorm<float, xg::Cuda>(384)};
    Leaves layer;
    layer.add("attend", attend.parameters());
    layer.add("up", up.parameters());
    layer.add("down", down.parameters());
    layer.add("norm1", norms[0].parameters());
    layer.add("norm2", norms[1].parameters());
    const Floats x = array({8, 128, 384});
    CHECK(counts_of(layer, [&] {
              const Leaf h = norms[0](x + attend(x, x, x));
              return mse(norms[1](h + down(xg::gelu(up(h)))), x);
          }) == std::array{73, 21, 0, 0, 0});
}
