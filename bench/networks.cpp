// Networks in float, whose twins are in networks.py.
//   cnn          batch x side x channels, a training step
//   transformer  batch x tokens x features x heads, a training step of one encoder layer
//   resnet       batch x side, forward
//   minilm       tokens, forward
#include "../examples/minilm/minilm.hpp"
#include "../examples/resnet/resnet.hpp"
#include "training.hpp"

namespace {

/// It also reports the most memory that a step takes beyond the weights and the data.
template <class Loss>
void time_network(benchmark::State& state, const xg::Parameters<float>& leaves, Loss loss) {
    bench::fill_weights(leaves);
    const auto before = static_cast<double>(xg::memory_stats().live_bytes);
    bench::time_loss(state, leaves, loss);
    state.counters["step"] = state.counters["peak"] - before;
}

void cnn(benchmark::State& state, const bench::Sizes& sizes) {
    const auto [batch, side, channels] = std::array{sizes[0], sizes[1], sizes[2]};
    xg::Rng rng;
    const xg::nn::Conv2d<float> first(1, channels, 3, rng, {.padding = 1});
    const xg::nn::Conv2d<float> second(channels, 2 * channels, 3, rng, {.padding = 1});
    const xg::nn::Linear<float> fc(2 * channels * (side / 4) * (side / 4), 10, rng);
    xg::Parameters<float> leaves;
    leaves.add("0", first.parameters());
    leaves.add("3", second.parameters());
    leaves.add("7", fc.parameters());
    const auto images = bench::fill<float>({batch, 1, side, side}, 5);
    const xg::Indices labels = xt::arange(batch) % 10;
    time_network(state, leaves, [&] {
        xg::Var<float> x = xg::max_pool2d(xg::relu(first(images)), {.kernel = 2});
        x = xg::max_pool2d(xg::relu(second(x)), {.kernel = 2});
        return xg::nn::cross_entropy(fc(xg::reshape(x, {x.shape(0), -1})), labels);
    });
}

void transformer(benchmark::State& state, const bench::Sizes& sizes) {
    const std::int64_t n = sizes[2];
    xg::Rng rng;
    const xg::nn::MultiheadAttention<float> attend(n, sizes[3], rng);
    const xg::nn::Linear<float> up(n, 4 * n, rng);
    const xg::nn::Linear<float> down(4 * n, n, rng);
    const xg::nn::LayerNorm<float> first(n);
    const xg::nn::LayerNorm<float> second(n);
    xg::Parameters<float> leaves;
    leaves.add("self_attn", attend.parameters());
    leaves.add("linear1", up.parameters());
    leaves.add("linear2", down.parameters());
    leaves.add("norm1", first.parameters());
    leaves.add("norm2", second.parameters());
    const auto x = bench::fill<float>({sizes[0], sizes[1], n}, 5);
    time_network(state, leaves, [&] {
        const xg::Var<float> h = first(x + attend(x, x, x));
        return xg::nn::mse(second(h + down(xg::gelu(up(h)))), x);
    });
}

template <class Model, class X>
void time_forward(benchmark::State& state, const X& x) {
    xg::Rng rng;
    const Model model(rng);
    bench::fill_weights(model.parameters());
    const xg::NoGrad guard;
    bench::time_training(state, [&] { return xg::mean(xg::square(model(x))).item(); });
}

void resnet18(benchmark::State& state, const bench::Sizes& sizes) {
    time_forward<resnet::ResNet18>(
        state, xg::constant(bench::fill<float>({sizes[0], 3, sizes[1], sizes[1]}, 5)));
}

void mini_lm(benchmark::State& state, const bench::Sizes& sizes) {
    time_forward<minilm::MiniLm>(state, xg::Indices(xt::arange(sizes[0]) * 59));
}

const bench::Offer networks{{"cnn", {64, 28, 16}, cnn},
                            {"transformer", {8, 128, 384, 12}, transformer},
                            {"resnet", {1, 224}, resnet18},
                            {"minilm", {32}, mini_lm}};

}  // namespace
