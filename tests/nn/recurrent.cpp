// The GRU layer, and its stream and the LSTM's.
#include "support/allocator.hpp"
#include "support/expect.hpp"
#include "support/files.hpp"

#include <cfenv>

using namespace test;

namespace {

template <class X>
void expect_as_pytorch(const std::string& name, const X& x, const xg::Var<double>& rows, int batch,
                       int n, xg::nn::GruOptions options) {
    xg::Rng rng;
    const xg::nn::Gru<double> rnn(rows.shape(-1), n, rng, options);
    int k = 0;
    for (const auto& [key, var] : rnn.parameters()) {
        var.set_value(0.4 * wave(k++, var.shape()));
    }
    const xg::Var<double> h0(wave(50, {k / 4, batch, n}));
    const auto [output, h] = rnn(x, h0);
    const xg::Var<double> y = xg::detail::rows_of(output);
    xg::backward(xg::sum(y * wave(52, y.shape())) + xg::sum(h * wave(53, h.shape())));

    const xg::Safetensors file(reference_file("gru.safetensors"));
    const auto check = [&](const std::string& part, const xg::Tensor<double>& got) {
        CAPTURE(name, part);
        CHECK(xg::allclose(got, file.get<double>(name + "." + part), 0, 1e-10));
    };
    check("y", y.value());
    check("h", h.value());
    check("x", rows.grad());
    check("h0", h0.grad());
    for (const auto& [key, var] : rnn.parameters()) {
        check(key, var.grad());
    }
}

}  // namespace

TEST_CASE("Gru matches PyTorch in its values and every gradient") {
    const auto dense = [](const char* name, const xg::Shape& shape, int n,
                          xg::nn::GruOptions options) {
        const xg::Var<double> x(wave(51, shape));
        expect_as_pytorch(name, x, x, static_cast<int>(shape[1]), n, options);
    };
    dense("single", {3, 15, 3}, 17, {});
    dense("stacked", {7, 3, 2}, 5, {.layers = 3});
    dense("both", {5, 3, 5}, 3, {.layers = 2, .bidirectional = true});
    const xg::Var<double> rows(wave(51, {30, 3}));
    expect_as_pytorch("ragged",
                      xg::Ragged(rows, xg::Offsets::from_lengths({3, 1, 5, 2, 5, 4, 1, 2, 7})),
                      rows, 9, 7, {.layers = 2, .bidirectional = true});
}

TEST_CASE("a one-unit Gru: the conventions, and an empty sequence") {
    xg::Rng rng;
    const xg::nn::Gru<double> rnn(1, 1, rng);
    const auto params = rnn.parameters();
    params["weight_ih_l0"].set_value(xg::reshape(vec({0.5, -0.4, 0.9}), {3, 1}));
    params["weight_hh_l0"].set_value(xg::reshape(vec({0.3, 0.8, -0.7}), {3, 1}));
    params["bias_ih_l0"].set_value(vec({0.1, -0.2, 0.3}));
    params["bias_hh_l0"].set_value(vec({0.2, 0.1, -0.6}));
    const xg::Var<double> x({2, 1, 1}, {1, -2});
    const xg::Var<double> h0({1, 1, 1}, {0.5});
    const auto [y, h] = rnn(x, h0);
    xg::backward(h);
    CHECK_NEAR(y, 1e-8, {0.486238044, 0.124305144});
    CHECK_NEAR(x.grad(), 1e-8, {0.310982499, -0.089312232});
    CHECK_NEAR(h0.grad(), 1e-8, {0.240620955});
    const xg::Ragged seqs(xg::reshape(vec({1, -2, 3}), {3, 1}), xg::Offsets({0, 2, 2, 3}));
    CHECK_NEAR(rnn(seqs, xg::full<double>({1, 3, 1}, 0.5)).h, 1e-8,
               {0.124305144, 0.5, 0.837116085});
    CHECK(values_of(rnn(x).y) == values_of(rnn(x, xg::zeros_like(h0)).y));

    CHECK_ERROR(ShapeError, "h0 must be [1, 3, 1], got [1, 1, 1]", rnn(seqs, h0));
    CHECK_ERROR(ShapeError, "x must be [time, batch, 1], got [2, 1]",
                rnn(xg::ones<double>({2, 1}), h0));
    CHECK_ERROR(ShapeError, "must be positive", xg::nn::Gru<double>(1, 1, rng, {.layers = 0}));
    const Folder folder;
    xg::save(folder / "two", xg::nn::Gru<double>(1, 1, rng, {.layers = 2}).parameters());
    CHECK_ERROR(FormatError, "extra: 'bias_hh_l1', 'bias_ih_l1', 'weight_hh_l1', 'weight_ih_l1'",
                xg::load(folder / "two", params));
    CHECK_VALUES(params["bias_hh_l0"], {0.2, 0.1, -0.6});
}

TEMPLATE_TEST_CASE("a stream equals its layer, however the frames are cut", "", float, double) {
    using T = TestType;
    xg::Rng rng;
    const xg::nn::Gru<T> rnn(3, 19, rng, {.layers = 2});
    const xg::nn::Linear<T> output(19, 3, rng);
    const xg::Tensor<T> x = wave<T>(0, {70, 1, 3});
    const Values want = values_of(output(rnn(x).y));
    auto stream = rnn.stream(output);
    auto bare = rnn.stream();
    std::vector<T> states(70 * 19);
    bare.process(x.to_vector(), states);
    CHECK(xg::allclose(xg::Tensor<T>({70, 1, 19}, states), rnn(x).y, 0, 1e-6));

    rnn.parameters()[0].set_value(0);
    for (const std::size_t frames : {1, 7, 70}) {
        std::vector<T> data = x.to_vector();
        stream.reset();
        for (std::size_t at = 0; at < data.size(); at += 3 * frames) {
            const std::span<T> block(&data[at], 3 * frames);
            CHECK_ERROR(ShapeError, "equally many frames", stream.process(block, block.first(2)));
            stream.process(block, block);
        }
        CHECK(difference({data.begin(), data.end()}, want, 1e-6, 1) == "");
    }
    CHECK_ERROR(ShapeError, "bidirectional",
                xg::nn::Gru<T>(1, 1, rng, {.bidirectional = true}).stream());
    CHECK_ERROR(ShapeError, "must be [2, 19], got [2, 4]",
                rnn.stream(xg::nn::Linear<T>(4, 2, rng)));
}

TEMPLATE_TEST_CASE("a stream follows its layer at any size, and when its gates saturate", "",
                   xg::nn::Gru<float>, xg::nn::Lstm<float>) {
    xg::Rng rng;
    for (const int n : {1, 8, 17, 50}) {
        const TestType rnn(2, n, rng);
        const xg::nn::Linear<float> output(n, 51 - n, rng);
        const xg::Tensor<float> x =
            wave<float>(0, {70, 1, 2}) * xg::exp(4 * wave<float>(0, {70, 1, 1}));
        auto stream = rnn.stream(output);
        std::vector<float> out(70 * stream.outputs());
        const std::vector<float> in = x.to_vector();
        stream.process(std::span(in).first(2), std::span(out).first(51 - n));
        stream.process(std::span(in).subspan(2), std::span(out).subspan(51 - n));
        CHECK(difference({out.begin(), out.end()}, values_of(output(rnn(x).y)), 3e-6, 1) == "");
    }

    // The second gate keeps the state, and the others let a unit in only with the first frame.
    const TestType latch(1, 1, rng);
    for (const auto& entry : latch.parameters()) {
        entry.var.set_value(0);
    }
    const auto rows = [&](const Values& all) {
        return xg::slice(vec<float>(all), 0, 0, latch.parameters()[2].size());
    };
    latch.parameters()[0].set_value(xg::expand_dims(rows({200, -200, 1, 0}), 1));
    latch.parameters()[2].set_value(rows({-100, 100, 0, 100}));
    std::vector<float> signal(100'000);
    signal[0] = 1;
    latch.stream().process(signal, signal);
    CHECK(signal[0] > 0.6);
    CHECK(signal.back() == signal[0]);
}

TEMPLATE_TEST_CASE("a stream never allocates, and makes no denormal as its state decays", "",
                   xg::nn::Gru<float>, xg::nn::Lstm<float>) {
    xg::Rng rng;
    const TestType rnn(1, 8, rng, {.layers = 2});
    for (const auto& [name, var] : rnn.parameters()) {
        var.set_value(var * (name.starts_with("bias") ? 0 : 1));
    }
    auto stream = rnn.stream(xg::nn::Linear<float>(8, 1, rng, {.bias = false}));
    std::vector<float> signal(2000);
    signal[0] = 1;
    signal[1000] = 1e-30F;

    xg::release_memory();
    const std::size_t before = allocation_count();
    std::feclearexcept(FE_UNDERFLOW);
    stream.process(signal, signal);
    stream.reset();
    const bool underflowed = std::fetestexcept(FE_UNDERFLOW) != 0;
    CHECK(allocation_count() == before);
    CHECK_FALSE(underflowed);
    CHECK(signal[0] != 0);
    CHECK(signal.back() == 0);
}

TEST_CASE("streams reproduce RTNeural's stacked GRU") {
    const auto path = data_file("stacked_gru.safetensors");
    if (!path) {
        return;
    }
    xg::Rng rng;
    const xg::nn::Gru<float> first(1, 8, rng);
    const xg::nn::Gru<float> second(8, 8, rng, {.layers = 3});
    const xg::nn::Linear<float> dense(8, 1, rng);
    xg::Parameters<float> params;
    params.add("gru", first.parameters());
    params.add("gru2", second.parameters());
    params.add("dense", dense.parameters());
    xg::load(*path, params);
    const xg::Safetensors io(*data_file("stacked_gru_io.safetensors"));
    std::vector<float> signal = io.get<float>("x").to_vector();
    std::vector<float> states(8 * signal.size());
    first.stream().process(signal, states);
    second.stream(dense).process(states, signal);
    CHECK(xg::allclose(xg::Tensor<float>({signal.size()}, signal), io.get<float>("y"), 0, 1e-5));
}
