// A recurrent layer and the sum of its squared outputs.
//   gru, lstm  steps x batch x inputs x units
//   ragged     sequences x inputs x units
#include "training.hpp"

namespace {

template <class Layer = xg::nn::Gru<float>>
Layer layer(std::int64_t inputs, std::int64_t units) {
    xg::Rng rng;
    Layer rnn(inputs, units, rng);
    int k = 0;
    for (const auto& [name, var] : rnn.parameters()) {
        var.set_value(bench::fill<float>(var.shape(), ++k, 1 / std::sqrt(units)));
    }
    return rnn;
}

template <class Layer>
void dense(benchmark::State& state, const bench::Sizes& sizes) {
    const auto rnn = layer<Layer>(sizes[2], sizes[3]);
    const auto leaves = rnn.parameters();
    const auto x = bench::fill<float>({sizes[0], sizes[1], sizes[2]}, 5);
    bench::time_training(state, [&] {
        leaves.zero_grad();
        return xg::backward(xg::sum(xg::square(rnn(x).y))).item();
    });
}

void ragged(benchmark::State& state, const bench::Sizes& sizes) {
    const auto rnn = layer(sizes[1], sizes[2]);
    const auto leaves = rnn.parameters();
    const xg::Offsets offsets = bench::ragged_offsets(sizes[0]);
    const xg::Ragged x(bench::fill<float>({offsets.rows(), sizes[1]}, 5), offsets);
    bench::time_training(state, [&] {
        leaves.zero_grad();
        return xg::backward(xg::sum(xg::square(rnn(x).y.values()))).item();
    });
}

const bench::Offer recurrent{{"gru", {64, 32, 64, 128}, dense<xg::nn::Gru<float>>},
                             {"lstm", {64, 32, 64, 128}, dense<xg::nn::Lstm<float>>},
                             {"ragged", {128, 64, 128}, ragged}};

}  // namespace
