// Streams, as in streams.hpp, but for the WaveNet. Its sizes are frames x the frames of a call.
#include "streams.hpp"

#include "../examples/amp/wavenet.hpp"
#include "training.hpp"

namespace {

void traced_stream(benchmark::State& state, const bench::Sizes& sizes) {
    xg::Rng rng;
    const xg::nn::Gru<float> rnn(1, sizes[0], rng);
    const xg::nn::Linear<float> head(sizes[0], 1, rng);
    xg::Parameters<float> all = rnn.parameters();
    all.add("head", head.parameters());
    const auto function = xg::trace_function<float>([&](const auto& x) { return head(rnn(x).y); },
                                                    all, xg::Input{"x", {xg::dynamic, 1, 1}});
    bench::time_blocks(state, xg::Stream<float>(function),
                       bench::fill<float>({1024}, 5).to_vector(), sizes[1]);
}

void wavenet(benchmark::State& state, const bench::Sizes& sizes) {
    xg::Rng rng;
    const amp::WaveNet model({}, rng);
    bench::fill_weights(model.parameters());
    const auto bytes = model.traced().to_bytes();
    bench::time_blocks(
        state, xg::Stream<float>(xg::Function<float>::load(bytes), {.max_frames = sizes[1]}),
        bench::fill<float>({sizes[0]}, 5).to_vector(), sizes[1]);
}

const bench::Offer streams{{"stream", {32, 64}, bench::time_stream<xg::nn::Gru<float>>},
                           {"decay", {32, 64}, bench::time_stream<xg::nn::Gru<float>, true>},
                           {"lstm_stream", {32, 64}, bench::time_stream<xg::nn::Lstm<float>>},
                           {"traced_stream", {32, 64}, traced_stream},
                           {"wavenet", {8192, 64}, wavenet}};

}  // namespace
