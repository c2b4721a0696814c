// Streams of Functions.
#include "../../examples/amp/wavenet.hpp"
#include "support/allocator.hpp"
#include "support/expect.hpp"
#include "support/files.hpp"

using namespace test;

namespace {

using Sound = xg::Var<double>;
using Effect = std::function<Sound(const Sound&)>;

/// An array's frames, one after another.
template <class T>
std::vector<T> frames_of(const xg::Tensor<T>& x, const xg::Shape& declared) {
    const auto time = std::ranges::find(declared, xg::dynamic) - declared.begin();
    std::vector<T> frames;
    for (std::int64_t t = 0; t < x.shape(time); ++t) {
        std::ranges::copy(xg::slice(x, time, t, t + 1).to_vector(), std::back_inserter(frames));
    }
    return frames;
}

/// In blocks of random sizes, twice over, and with no allocation.
template <class T>
void expect_streams(const xg::Function<T>& function, double tolerance) {
    constexpr std::int64_t length = 300;
    xg::Shape shape = function.arguments()[0].shape;
    shape[std::ranges::find(shape, xg::dynamic) - shape.begin()] = length;
    const xg::Tensor<T> x = wave<T>(3, shape);
    const std::vector<T> in = frames_of(x, function.arguments()[0].shape);
    const std::vector<T> want = frames_of(function(x).value(), function.output_shape());
    xg::Rng rng;
    for (const int most : {1, 7, 64}) {
        xg::Stream<T> stream(function, {.max_frames = most});
        std::vector<T> out(want.size());
        for (int pass = 0; pass < 2; ++pass) {
            xg::release_memory();
            const std::size_t before = allocation_count();
            for (std::int64_t done = 0, count = 0; done < length; done += count) {
                count = std::min<std::int64_t>(length - done,
                                               static_cast<std::int64_t>(rng() % 90) / (pass + 1));
                stream.process(
                    std::span(in).subspan(done * stream.inputs(), count * stream.inputs()),
                    std::span(out).subspan(done * stream.outputs(), count * stream.outputs()));
            }
            stream.reset();
            CHECK(allocation_count() == before);
            CHECK(difference({out.begin(), out.end()}, {want.begin(), want.end()}, tolerance, 1) ==
                  "");
        }
    }
}

xg::Function<double> traced(const xg::Shape& shape, const Effect& f) {
    return xg::trace_function<double>(f, xg::Input{"x", shape, {20, 31}});
}

void expect_streams(const xg::Shape& shape, const Effect& f, int line) {
    CAPTURE(line);
    const xg::Function<double> function = traced(shape, f);
    expect_streams(function, 1e-12);
    expect_streams(xg::Function<double>::load(function.to_bytes()), 1e-12);
}

/// A trace then takes its leaves for constants.
void freeze(const auto& layer) {
    for (const auto& entry : layer.parameters()) {
        entry.var.set_requires_grad(false);
    }
}

Sound chomped(const Sound& x, int axis, int count) {
    return xg::slice(x, axis, xg::none, -count);
}

constexpr std::int64_t t = xg::dynamic;

}  // namespace

#define STREAMS(shape, ...) \
    expect_streams(xg::Shape shape, [&](const Sound& x) -> Sound { return __VA_ARGS__; }, __LINE__)
#define REFUSES(part, shape, ...)                          \
    CHECK_ERROR(GraphError, part,                          \
                xg::Stream<double>(traced(xg::Shape shape, \
                                          [&](const Sound& x) -> Sound { return __VA_ARGS__; })))

TEST_CASE("a stream finds the history of convolutions and pooling") {
    const auto w = wave(1, {19, 3, 4});
    const auto b = wave(2, {19});
    STREAMS(({1, 3, t}), xg::conv1d(xg::pad(x, -1, 9, 0), w, b, {.dilation = 3}));
    STREAMS(({2, 3, t}), chomped(xg::conv1d(x, w, b, {.padding = 3}), -1, 3));
    STREAMS(({3, t}), xg::conv1d(xg::concat({wave(5, {3, 1}), wave(6, {3, 2}), x}, 1), w));
    STREAMS(({t, 6}), xg::conv1d(xg::pad(xg::transpose(x), 1, 3, 0, 0.5), wave(1, {54, 1, 4}),
                                 {.groups = 6}));
    STREAMS(({3, t}), xg::pad(xg::conv1d(x, w, b), 1, 3, 0));
    STREAMS(({3, t}),
            xg::conv1d(xg::conv1d(xg::cos(xg::pad(x, 1, 6, 0)), w, b), wave(2, {2, 19, 4})));
    STREAMS(({19, t}),
            chomped(xg::conv_transpose1d(x, w, wave(2, {3}), {.padding = 0, .dilation = 2}), 1, 6));
    STREAMS(({t, 3, 9}), xg::max_pool1d(xg::conv1d(x, w, b, {.stride = 2, .padding = 2}),
                                        {.kernel = 2, .ceil_mode = true}));
    STREAMS(({1, 2, t, 7}), xg::conv2d(xg::pad(x, 2, 1, 0), wave(1, {6, 1, 2, 3}),
                                       {.stride = {1, 2}, .padding = {0, 1}, .groups = 2}));
    STREAMS(
        ({2, 4, t}),
        chomped(xg::conv_transpose2d(
                    x, wave(1, {2, 3, 3, 2}),
                    {.stride = {2, 1}, .padding = {1, 0}, .output_padding = {1, 0}, .groups = 2}),
                2, 1));
    STREAMS(({2, t}),
            xg::max_pool1d(xg::pad(x, 1, 4, 0, -inf), {.kernel = 3, .stride = 1, .dilation = 2}));
    STREAMS(({2, 5, t}), xg::avg_pool2d(xg::pad(x, 2, 2, 0), {.kernel = 3,
                                                              .stride = xg::PerAxis{2, 1},
                                                              .padding = {1, 0},
                                                              .count_include_pad = false}));
}

TEST_CASE("a stream finds the state of recurrences, scans and delays") {
    xg::Rng rng;
    const xg::nn::Gru<double> gru(3, 9, rng, {.layers = 2});
    const xg::nn::Lstm<double> lstm(3, 5, rng);
    freeze(gru);
    freeze(lstm);
    const auto h0 = wave(4, {1, 2, 5});
    STREAMS(({t, 1, 3}), gru(x).y);
    STREAMS(({2, 3, t}), lstm(xg::transpose(x, {2, 0, 1}), h0, -h0).y);
    STREAMS(({t, 2, 3}), xg::gru(x, h0[0], wave(1, {3, 15}), wave(2, {5, 15}) / 4, wave(3, {15})));
    STREAMS(({t, 1, 3}), xg::slice(gru(xg::pad(x, 0, 5, 0, 1)).y, 0, 5, xg::none));
    STREAMS(({t, 2, 3}), xg::pad(lstm(xg::slice(x, 0, 3, xg::none), h0, h0).y, 0, 3, 0));
    STREAMS(({t}), xg::cumsum(x, 0));
    STREAMS(({2, t}), xg::linear_scan(xg::sigmoid(x), xg::pad(chomped(x, 1, 2), 1, 2, 0), 1));
    STREAMS(({t}), xg::diff(xg::pad(x, 0, 1, 0), 0));
    STREAMS(({t, 2}), x + chomped(xg::pad(x, 0, 290, 0), 0, 290));
}

TEST_CASE("a stream runs the ops that keep within a frame") {
    const xg::nn::LayerNorm<double> norm(4);
    for (const auto& entry : norm.parameters()) {
        entry.var.set_value(wave(1, {4}));
    }
    freeze(norm);
    const auto w = wave(1, {4, 50});
    STREAMS(({t}), x);
    STREAMS(({t, 2, 4}), xg::linear(xg::softmax(norm(x), -1), xg::transpose(w), wave(2, {50})));
    STREAMS(({t, 4}), xg::matmul(xg::matmul(x, w), w[0]));
    STREAMS(({2, 50, t}), xg::matmul(w, x));
    STREAMS(({50, t}), xg::matmul(w[1], x));
    STREAMS(({3, t, 4}), xg::logsumexp(x, 0) * xg::mean(x, {0, 2}, xg::keep_dims)[0] +
                             xg::max(xg::flip(x, 2), 0));
    STREAMS(({t, 6}),
            xg::reshape(xg::transpose(xg::reshape(x, {-1, 2, 3}), {0, 2, 1}), {1, -1, 6}));
    STREAMS(({t, 3}), xg::concat({xg::roll(x, 1, 1), xg::take(x, {2, 2}, 1),
                                  xg::pad(xg::ones_like(x), 1, 1, 0, 7)},
                                 1));
    STREAMS(({t, 3}),
            xg::stack({xg::with_slice(x, 1, 1, 2, 5), chomped(xg::pad(x, 0, 1, 0), 0, 1)}, 0));
}

TEST_CASE("a stream names the op that is not causal, or that it cannot run") {
    const auto w = wave(1, {1, 1, 3});
    xg::Rng rng;
    const xg::nn::Gru<double> both(1, 1, rng, {.bidirectional = true});
    const xg::nn::Gru<double> onward(1, 1, rng);
    freeze(both);
    freeze(onward);
    REFUSES("conv1d is not causal", ({1, t}), xg::conv1d(x, w, {.padding = 1}));
    REFUSES("conv1d is not causal", ({1, t}), xg::conv1d(xg::pad(x, 1, 0, 2), w) + x);
    REFUSES("conv1d leaves the result 2 frames shorter", ({1, t}), xg::conv1d(x, w));
    REFUSES("conv1d cannot be streamed with a stride", ({1, t}), xg::conv1d(x, w, {.stride = 2}));
    REFUSES("max_pool1d is not causal", ({1, t}),
            xg::max_pool1d(x, {.kernel = 3, .stride = 1, .padding = 1}));
    REFUSES("mean is not causal", ({t}), x - xg::mean(x));
    REFUSES("softmax is not causal", ({t}), xg::softmax(x, 0));
    REFUSES("slice is not causal", ({t}), xg::flip(x, 0));
    REFUSES("slice is not causal", ({t}), xg::pad(chomped(x, 0, 1), 0, 0, 1));
    REFUSES("slice is not causal", ({t}), xg::pad(xg::slice(x, 0, 1, xg::none), 0, 0, 1));
    REFUSES("roll is not causal", ({t}), xg::roll(x, 1, 0));
    REFUSES("index is not causal", ({t}), x * x[3]);
    REFUSES("gru_reset_after is not causal", ({t, 1, 1}), both(x).y);
    REFUSES("final state is not causal", ({t, 1, 1}), x * onward(x).h[0]);
    REFUSES("attention is not causal", ({t, 2}), xg::attention(x, x, x));
    REFUSES("its state would grow", ({t, 2}), xg::attention(x, x, x, {.causal = true}));
    REFUSES("reshape cannot be streamed", ({t, 2}), xg::reshape(x, {2, -1}));
    REFUSES("inv cannot be streamed", ({t, 1, 1}), xg::inv(x));
    REFUSES("one dynamic axis", ({t, t}), x);
    REFUSES("one dynamic axis", ({3}), x);
    CHECK_ERROR(ShapeError, "max_frames",
                xg::Stream<double>(traced({t}, std::identity{}), {.max_frames = 0}));
}

TEST_CASE("a stream has its own weights and state, and makes no denormal") {
    const xg::Var<float> decay({}, {0.5});
    const auto filter = [&](const xg::Var<float>& x) { return xg::linear_scan(decay, x, 0); };
    xg::Stream<float> stream(xg::trace_function<float>(filter, {decay}, xg::Input{"x", {t}}));
    decay.set_value(0);
    std::vector<float> block{8, 0};
    stream.process(block, block);
    CHECK_ERROR(ShapeError, "equally many frames",
                stream.process(block, std::span(block).first(1)));
    xg::Stream<float> copy = stream;
    std::vector<float> tail(200);
    stream.process(tail, tail);
    CHECK(tail[0] == 2);
    CHECK(std::ranges::none_of(tail, [](float y) { return std::fpclassify(y) == FP_SUBNORMAL; }));
    copy.process(block, block);
    CHECK(block == std::vector<float>{10, 9});
    const volatile float least = std::numeric_limits<float>::min();
    CHECK(least / 2 > 0);
}

TEST_CASE("a WaveNet streams in float, and a trained one matches its authors' player") {
    xg::Rng rng;
    expect_streams(amp::WaveNet({.channels = {5, 3}, .layers = 4}, rng).traced(), 1e-6);
    const auto path = data_file("amp_wavenet.safetensors");
    if (!path) {
        return;
    }
    const amp::WaveNet model({}, rng);
    xg::load(*path, model.parameters());
    const xg::Safetensors io(*data_file("amp_wavenet_io.safetensors"));
    xg::Stream<float> stream(model.traced());
    for (const std::size_t frames : {1, 37, 64, 8192}) {
        std::vector<float> signal = io.get<float>("x").to_vector();
        for (std::size_t at = 0; at < signal.size(); at += frames) {
            const std::span block(&signal[at], std::min(frames, signal.size() - at));
            stream.process(block, block);
        }
        stream.reset();
        CHECK(xg::allclose(xg::slice(xg::tensor(signal), 0, 4096, xg::none), io.get<float>("y"), 0,
                           1e-5));
    }
}

#undef STREAMS
#undef REFUSES

TEST_CASE("a streamed scan in float does not drift") {
    const auto f = xg::trace_function<float>(
        [](const xg::Var<float>& x) { return xg::linear_scan(0.9999, x, 0) + xg::cumsum(x, 0); },
        xg::Input{"x", {xg::dynamic}});
    std::vector<float> signal(100'000, 0.01F);
    const Values whole = values_of(f(xg::tensor(signal)));
    xg::Stream<float>(f).process(signal, signal);
    CHECK(difference({signal.begin(), signal.end()}, whole, 1e-7, 1) == "");
}
