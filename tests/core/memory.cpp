// What the library allocates, and when it gives it back.
#include "support/allocator.hpp"
#include "support/expect.hpp"

#include <thread>

using namespace test;

namespace {

std::size_t live_bytes() {
    return xg::memory_stats().live_bytes;
}

/// The most that `f` holds at once, beyond what was live before.
std::size_t peak_of(const std::function<void()>& f) {
    const std::size_t before = live_bytes();
    xg::reset_peak_memory();
    f();
    return xg::memory_stats().peak_bytes - before;
}

/// Runs a step once, then checks that 20 more allocate nothing, in the pool or outside it.
void expect_steady(const std::function<void()>& step) {
    xg::release_memory();
    const std::size_t at_start = xg::memory_stats().system_allocations;
    step();
    const std::size_t pooled = xg::memory_stats().system_allocations;
    const std::size_t all = allocation_count();
    for (int i = 0; i < 20; ++i) {
        step();
    }
    const std::size_t further = allocation_count() - all;
    CHECK(pooled > at_start);
    CHECK(xg::memory_stats().system_allocations == pooled);
    CHECK(further == 0);
}

}  // namespace

TEST_CASE("a training step allocates nothing from the system after the first") {
    for (const int hidden : {16, 64, 128}) {  // at 64, weights and activations are of one size
        xg::Rng rng(1);
        const xg::nn::Linear<float> first(64, hidden, rng);
        const xg::nn::LayerNorm<float> norm(hidden);
        const xg::nn::Linear<float> second(hidden, 10, rng);
        xg::Parameters<float> parameters;
        parameters.add("first", first.parameters());
        parameters.add("norm", norm.parameters());
        parameters.add("second", second.parameters());
        xg::optim::Adam<float> opt(parameters);
        const xg::Tensor<float> data = xg::normal<float>({200, 64}, 0, 1, rng);
        const xg::Indices labels = xt::arange(200) % 10;
        xg::Tensor<float> loss;
        expect_steady([&] {
            const xg::Indices batch = xg::slice(xg::permutation(200, rng), 0, 0, 64);
            opt.zero_grad();
            const xg::Var<float> h =
                xg::nn::dropout(xg::relu(norm(first(xg::take(data, batch, 0)))), 0.1, rng);
            loss = xg::backward(xg::nn::cross_entropy(second(h), xg::take(labels, batch, 0)));
            xg::optim::clip_grad_norm(parameters, 0.5);
            opt.step();
        });
    }
}

TEST_CASE("so does a step that holds its expression, or makes new leaves") {
    const xg::Tensor<double> t = xg::arange<double>(3000);
    const xg::Var<double> w(t);
    xg::optim::Sgd<double> opt({w}, {.lr = 0.1, .momentum = 0.5});
    expect_steady([&] {
        const auto loss = xg::mean(xg::square(w - 2 * t));
        opt.zero_grad();
        xg::backward(loss);
        opt.step();
    });
    expect_steady([&] { xg::backward(xg::logsumexp(xg::Var<double>(t))); });
}

TEST_CASE("a fused chain makes no temporary of its input's size", "[slow]") {
    for (const xg::Shape& shape : {xg::Shape{4096, 256}, xg::Shape{349525, 3}}) {
        const xg::Var<float> x(xg::ones<float>(shape));
        const xg::Var<float> mean(xg::zeros<float>({shape[1]}));
        const xg::Var<float> inv_std(xg::ones<float>({shape[1]}));
        const xg::Var<float> d(xg::ones<float>({shape[1]}));
        const xg::Tensor<float> y = xg::zeros<float>(shape);
        const auto error =
            xg::tanh(xg::diag_times(d, xg::mean_var_normalize(x, mean, inv_std))) - y;
        const std::size_t gradient = x.size() * sizeof(float);
        constexpr std::size_t slack = 256 << 10;
        const std::size_t first = peak_of([&] { xg::backward(xg::sum(xg::square(error))); });
        CHECK((first >= gradient && first < gradient + slack));
        CHECK(peak_of([&] { xg::backward(xg::sum(xg::square(error))); }) < slack);
        CHECK(peak_of([&] {
                  xg::backward(xg::max(error) + xg::logsumexp(error) + xg::var(error));
              }) < slack);
    }
}

TEST_CASE("backward frees the graph, and keeps only the values it needs") {
    const xg::Var<double> w(xg::ones<double>({10000}));
    xg::backward(xg::sum(w));
    const std::size_t before = live_bytes();
    xg::Var<double> h = w;
    for (int i = 0; i < 20; ++i) {
        h = xg::cumsum(h, 0);
    }
    CHECK(live_bytes() - before < 2 * 80000);
    const xg::Var<double> loss = xg::sum(h * h);
    h = w;
    CHECK(peak_of([&] { xg::backward(loss); }) < 3 * 80000);
    CHECK(live_bytes() - before < 1000);
}

TEST_CASE("a loop over subscripts takes linear memory") {
    constexpr std::size_t rows = 2000;
    const xg::Var<double> x(xg::ones<double>({rows, 500}));
    xg::backward(xg::sum(x));
    xg::Var<double> total = xg::constant(0.0);
    for (std::size_t i = 0; i < rows; ++i) {
        total += xg::sum(x[i]);
    }
    CHECK(peak_of([&] { xg::backward(total); }) < x.size() * sizeof(double) / 4);
    CHECK(x.grad()(1999, 499) == 2);
}

TEST_CASE("checkpoint keeps no graph", "[slow]") {
    const xg::Var<double> x(xg::ones<double>({10000}));
    const auto segment = [](xg::Var<double> h) {
        for (int i = 0; i < 10; ++i) {
            h = xg::sin(h);
        }
        return h;
    };
    const auto run = [&](const auto& apply) {
        xg::Var<double> h = x;
        for (int i = 0; i < 10; ++i) {
            h = apply(h);
        }
        xg::backward(xg::sum(h));
    };
    CHECK(peak_of([&] { run(segment); }) > 100 * 80000);
    CHECK(peak_of([&] { run([&](const auto& h) { return xg::checkpoint(segment, h); }); }) <
          26 * 80000);
}

TEST_CASE("the cache is capped, and can be released") {
    const std::size_t before = live_bytes();
    for (std::int64_t megabytes = 200; megabytes <= 600; megabytes += 100) {
        const xg::detail::Buffer<char> untouched(megabytes << 20);
        CHECK(live_bytes() == before + (megabytes << 20));
    }
    CHECK(xg::memory_stats().cached_bytes > 500U << 20);
    CHECK(xg::memory_stats().cached_bytes < 1100U << 20);
    xg::release_memory();
    CHECK(xg::memory_stats().cached_bytes < 1U << 20);
    CHECK(live_bytes() == before);
}

TEST_CASE("arrays outlive their thread and are freed on another") {
    const std::size_t before = live_bytes();
    {
        xg::Var<double> x;
        xg::Var<double> y;
        std::thread([&] {
            x = leaf({1, 2});
            y = xg::sum(x * x);
        }).join();
        CHECK(live_bytes() > before);
        std::thread([&] { xg::backward(std::exchange(y, {})); }).join();
        CHECK_VALUES(x.grad(), {2, 4});
    }
    CHECK(live_bytes() == before);
}
