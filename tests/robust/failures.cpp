// An exception, wherever it comes from, leaks nothing and leaves the library usable.
#include "support/allocator.hpp"
#include "support/expect.hpp"

using namespace test;

namespace {

/// Fails each allocation of `run` in turn. Every time, all memory must come back, and the next
/// undisturbed run must give the right result.
void expect_survival(const std::function<xg::Tensor<double>()>& run) {
    const Threads guard(1);
    const Values want = values_of(run());
    const std::size_t live = xg::memory_stats().live_bytes;
    for (int granted = 0;; ++granted) {
        CAPTURE(granted);
        xg::release_memory();
        bool failed = false;
        try {
            const Scarcity scarcity(granted);
            run();
        } catch (const std::bad_alloc&) {
            failed = true;
        }
        REQUIRE(difference(values_of(run()), want, 0) == "");
        REQUIRE(xg::memory_stats().live_bytes == live);
        if (!failed) {
            CHECK(granted > 20);
            return;
        }
    }
}

struct Fault : std::runtime_error {
    using std::runtime_error::runtime_error;
};

thread_local int calls_until_fault = -1;

void count_call() {
    if (calls_until_fault-- == 0) {
        throw Fault("from an op of one's own");
    }
}

struct FragileSquare {
    static constexpr std::string_view name = "fragile_square";
    static auto value(auto x) {
        count_call();
        return x * x;
    }
    static auto partials(auto /*y*/, auto x) {
        count_call();
        return std::tuple{2 * x};
    }
};

struct FragileCopy : xg::Op<double> {
    std::string name() const override { return "fragile_copy"; }
    xg::Shape output_shape(std::span<const xg::Shape> inputs,
                           std::size_t /*output*/) const override {
        count_call();
        return inputs[0];
    }
    void forward(const xg::Forward<double>& c) const override {
        std::copy_n(c.input(0).data(), c.input(0).size(), c.output().data());
        c.save({100});
        c.scratch({100});
        count_call();
    }
    void backward(const xg::Backward<double>& c) const override {
        double* gradient = c.input_grad(0).data();
        count_call();
        for (std::size_t i = 0; i < c.output_grad().size(); ++i) {
            gradient[i] += c.output_grad().data()[i];
        }
    }
};

}  // namespace

TEST_CASE("a failed allocation in a training step loses nothing") {
    xg::Rng rng(1);
    const xg::nn::Embedding<double> words(9, 5, rng, {.sparse = true});
    const xg::nn::Gru<double> rnn(5, 6, rng, {.bidirectional = true});
    const xg::nn::Linear<double> output(12, 3, rng);
    xg::Parameters<double> params;
    params.add("words", words.parameters());
    params.add("rnn", rnn.parameters());
    params.add("output", output.parameters());
    const xg::Ragged ids(xg::Indices({5}, {1, 8, 0, 1, 4}), xg::Offsets({0, 3, 5}));
    expect_survival([&] {
        xg::optim::Adam<double> opt(params, {.lr = 0});
        opt.zero_grad();
        const xg::Var<double> pooled = xg::seq::mean(rnn(words(ids)).y);
        const xg::Var<double> logits =
            xg::checkpoint([&](const auto& h) { return output(h * xg::sum(h, 0)); }, pooled);
        xg::backward(xg::nn::cross_entropy(logits, xg::Indices({2}, {2, 0})) +
                     xg::max(xg::transpose(logits)));
        xg::optim::clip_grad_norm(params, 0.1);
        opt.step();
        return params["words.weight"].grad();
    });
}

TEST_CASE("nor does one in higher derivatives or a fit") {
    const auto f = [](const xg::Var<double>& x) {
        return xg::sum(xg::square(xg::solve(xg::outer(x, x) + xg::eye<double>(2), x) - 0.25));
    };
    const xg::Tensor<double> start = vec({0.5, 1});
    expect_survival(
        [&] { return xg::hessian(f, start) + xg::minimize(f, start, {.max_iterations = 1}).x; });
}

TEST_CASE("nor does one in tracing, saving, loading or calling a Function") {
    const xg::Var<double> w = leaf({1, 2});
    const xg::Parameters<double> params{w};
    const auto saved =
        xg::trace_function<double>([&](const auto& x) { return xg::sum(xg::exp(w * x)); }, params,
                                   xg::Input{"x", {2}})
            .to_bytes();
    const auto loaded = xg::Function<double>::load(saved);
    expect_survival([&] {
        const auto f = xg::trace_function<double>(loaded, loaded.parameters(), xg::Input{"x", {2}});
        return std::get<0>(xg::grad(xg::Function<double>::load(f.to_bytes())(w), w));
    });
}

TEST_CASE("an op of one's own may throw at any call, forward or backward") {
    const xg::Var<double> x(wave(1, {3, 15}));
    const auto square = xg::Elementwise<FragileSquare>{};
    const auto run = [&] {
        x.zero_grad();
        const xg::Var<double> h = xg::apply(std::make_shared<FragileCopy>(), square(x[0] * x));
        const xg::Var<double> total =
            xg::sum(xg::checkpoint([&](const auto& v) { return square(v); }, h));
        xg::backward(square(total) + xg::sum(square(x)));
        return values_of(x.grad());
    };
    const Values want = run();
    const std::size_t live = xg::memory_stats().live_bytes;
    int faults = 0;
    for (bool failed = true; failed; ++faults) {
        calls_until_fault = faults;
        failed = message_of<Fault>(run) == "from an op of one's own";
        calls_until_fault = -1;
        REQUIRE(xg::sum(xg::isfinite(x.grad())).item() == 45);
        REQUIRE(run() == want);
        REQUIRE(xg::memory_stats().live_bytes == live);
    }
    CHECK(faults > 30);
}

TEST_CASE("an exception on one of xgrad's threads reaches the caller") {
    const Threads guard(2);
    const xg::Tensor<double> x = xg::ones<double>({1 << 20});
    const auto run = [&] { return xg::sum(xg::Elementwise<FragileSquare>{}(x)).item(); };
    calls_until_fault = 1000;
    CHECK(message_of<Fault>(run) == "from an op of one's own");
    CHECK(run() == 1 << 20);
}
