// A GRU layer and the sum of its squared outputs.
//   gru     steps x batch x inputs x units
//   ragged  sequences x inputs x units
//   stream  units; it runs 1000 frames from 1 input to 1 output, so µs read as ns per frame
//   decay   the same on silence and with no biases, where the state decays to nothing
#include "training.hpp"

namespace {

xg::nn::Gru<float> layer(std::int64_t inputs, std::int64_t units) {
    xg::Rng rng;
    xg::nn::Gru<float> rnn(inputs, units, rng);
    int k = 0;
    for (const auto& [name, var] : rnn.parameters()) {
        var.set_value(bench::fill<float>(var.shape(), ++k, 1 / std::sqrt(units)));
    }
    return rnn;
}

void dense(benchmark::State& state, const bench::Sizes& sizes) {
    const auto rnn = layer(sizes[2], sizes[3]);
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
    std::vector<std::int64_t> lengths(sizes[0]);
    for (std::int64_t i = 0; i < sizes[0]; ++i) {
        lengths[i] = 1 + (i * 37 % 64) * (i * 37 % 64) / 32;
    }
    const auto offsets = xg::Offsets::from_lengths(lengths);
    const xg::Ragged x(bench::fill<float>({offsets.rows(), sizes[1]}, 5), offsets);
    bench::time_training(state, [&] {
        leaves.zero_grad();
        return xg::backward(xg::sum(xg::square(rnn(x).y.values()))).item();
    });
}

template <bool decays>
void stream(benchmark::State& state, const bench::Sizes& sizes) {
    const auto rnn = layer(1, sizes[0]);
    std::vector<float> in = bench::fill<float>({1000}, 5).to_vector();
    if (decays) {
        rnn.parameters()["bias_ih_l0"].set_value(0);
        rnn.parameters()["bias_hh_l0"].set_value(0);
        std::fill(in.begin() + 1, in.end(), 0);
    }
    xg::Rng rng;
    auto frames = rnn.stream(xg::nn::Linear<float>(sizes[0], 1, rng));
    std::vector<float> out(in.size());
    bench::time_step(state, [&] {
        frames.process(in, out);
        return out.back();
    });
}

const bench::Offer recurrent{{"gru", {64, 32, 64, 128}, dense},
                             {"ragged", {128, 64, 128}, ragged},
                             {"stream", {32}, stream<false>},
                             {"decay", {32}, stream<true>}};

}  // namespace
