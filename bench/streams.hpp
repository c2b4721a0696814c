// Timing a recurrent layer's stream from 1 input to 1 output, on 1024 frames.
// Sizes: units x the frames of a call.
#pragma once

#include "harness.hpp"
#include "inputs.hpp"

namespace bench {

template <class Stream>
void time_blocks(benchmark::State& state, Stream stream, const std::vector<float>& in,
                 std::size_t block) {
    std::vector<float> out(in.size());
    time_step(state, [&] {
        stream.reset();
        for (std::size_t at = 0; at < in.size(); at += block) {
            const std::size_t count = std::min(block, in.size() - at);
            stream.process({&in[at], count}, {&out[at], count});
        }
        return out.back();
    });
}

/// If it `decays`, it runs on silence and has no biases, so its state goes to nothing.
template <class Layer, bool decays = false>
void time_stream(benchmark::State& state, const Sizes& sizes) {
    xg::Rng rng;
    const Layer rnn(1, sizes[0], rng);
    std::vector<float> in = fill<float>({1024}, 5).to_vector();
    if (decays) {
        rnn.parameters()["bias_ih_l0"].set_value(0);
        rnn.parameters()["bias_hh_l0"].set_value(0);
        std::fill(in.begin() + 1, in.end(), 0);
    }
    time_blocks(state, rnn.stream(xg::nn::Linear<float>(sizes[0], 1, rng)), in, sizes[1]);
}

}  // namespace bench
