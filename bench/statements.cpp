// The workloads that are made of statements and products. Those without a header of their own:
//   logsumexp   of a vector; its length
//   rosenbrock  written with slices; the number of variables
//   softmax, layer_norm, gelu   forward, and backward from a seed; rows x features
//   power       the squared error of a·tᵇ; the number of points
//   small_matmul  the sum of squares of a batch of products; matrices x their order
//   sparse      an Adam step of an Embedding; vocabulary x features x rows used
//   dense       the same without `sparse`
#include "chain.hpp"
#include "logistic.hpp"
#include "mlp.hpp"

namespace {

void logsumexp(benchmark::State& state, const bench::Sizes& sizes) {
    const xg::Var<double> x(bench::fill<double>(sizes, 1));
    bench::time_training(state, [&] {
        x.zero_grad();
        return xg::backward(xg::logsumexp(x)).item();
    });
}

auto rosenbrock_of(const xg::Var<double>& x) {
    const xg::Var<double> head = xg::slice(x, 0, xg::none, -1);
    const xg::Var<double> tail = xg::slice(x, 0, 1, xg::none);
    return xg::sum(100 * xg::square(tail - xg::square(head)) + xg::square(1 - head));
}

void rosenbrock(benchmark::State& state, const bench::Sizes& sizes) {
    const xg::Var<double> x(bench::fill<double>(sizes, 1));
    bench::time_training(state, [&] {
        x.zero_grad();
        return xg::backward(rosenbrock_of(x)).item();
    });
}

/// A function of rows and its gradients, from a seed. It reports the first of the results.
template <class F>
void time_rows(benchmark::State& state, const bench::Sizes& sizes, xg::Parameters<float> leaves,
               F f) {
    const xg::Var<float> x(bench::fill<float>(sizes, 1, 3));
    const xg::Tensor<float> seed = bench::fill<float>(sizes, 2);
    leaves.add("x", x);
    bench::time_training(state, [&] {
        leaves.zero_grad();
        return xg::backward(f(x), seed)(0, 0);
    });
}

void softmax(benchmark::State& state, const bench::Sizes& sizes) {
    time_rows(state, sizes, {}, [](const auto& x) { return xg::softmax(x, -1); });
}

void layer_norm(benchmark::State& state, const bench::Sizes& sizes) {
    const xg::nn::LayerNorm<float> layer(sizes[1]);
    time_rows(state, sizes, layer.parameters(), layer);
}

void gelu(benchmark::State& state, const bench::Sizes& sizes) {
    time_rows(state, sizes, {}, [](const auto& x) { return xg::gelu(x).eval(); });
}

void power(benchmark::State& state, const bench::Sizes& sizes) {
    const xg::Var<double> a(bench::fill<double>({}, 1));
    const xg::Var<double> b(bench::fill<double>({}, 2));
    const xg::Tensor<double> t = bench::fill<double>(sizes, 3) + 2;
    const xg::Tensor<double> y = bench::fill<double>(sizes, 4);
    bench::time_training(state, [&] {
        a.zero_grad();
        b.zero_grad();
        return xg::backward(xg::sum(xg::square(a * xg::pow(t, b) - y))).item();
    });
}

void small_matmul(benchmark::State& state, const bench::Sizes& sizes) {
    const xg::Var<double> a(bench::fill<double>({sizes[0], sizes[1], sizes[1]}, 1));
    const xg::Var<double> b(bench::fill<double>({sizes[0], sizes[1], sizes[1]}, 2));
    bench::time_training(state, [&] {
        a.zero_grad();
        b.zero_grad();
        return xg::backward(xg::sum(xg::square(xg::matmul(a, b)))).item();
    });
}

/// Every step takes other rows. It reports the first step's loss.
template <bool sparse>
void embedding(benchmark::State& state, const bench::Sizes& sizes) {
    xg::Rng rng;
    const xg::nn::Embedding<float> table(sizes[0], sizes[1], rng, {.sparse = sparse});
    table.parameters()[0].set_value(bench::fill<float>({sizes[1]}, 1) +
                                    xg::zeros<float>({sizes[0], 1}));
    xg::optim::Adam<float> opt(table.parameters());
    xg::Indices ids = xg::zeros<std::int64_t>({sizes[2]});
    std::int64_t row = 0;
    std::optional<float> first;
    bench::time_training(state, [&] {
        for (std::int64_t& id : ids.mutable_data()) {
            id = row = (row + 7919) % sizes[0];
        }
        opt.zero_grad();
        const float loss = xg::backward(xg::mean(xg::square(table(ids) - 1))).item();
        opt.step();
        return *(first = first.value_or(loss));
    });
}

const bench::Offer statements{
    {"chain", bench::Chain::default_sizes, bench::time_model<bench::Chain>},
    {"logsumexp", {16384}, logsumexp},
    {"rosenbrock", {32}, rosenbrock},
    {"compiled_rosenbrock",
     {32},
     [](benchmark::State& state, const bench::Sizes& sizes) {
         bench::time_compiled(state, rosenbrock_of, bench::fill<double>(sizes, 1));
     }},
    {"softmax", {4096, 128}, softmax},
    {"layer_norm", {1024, 384}, layer_norm},
    {"gelu", {1024, 1536}, gelu},
    {"logistic", bench::Logistic::default_sizes, bench::time_model<bench::Logistic>},
    {"mlp", bench::Mlp::default_sizes, bench::time_model<bench::Mlp>},
    {"power", {4096}, power},
    {"small_matmul", {10000, 3}, small_matmul},
    {"sparse", {1000000, 64, 512}, embedding<true>},
    {"dense", {1000000, 64, 512}, embedding<false>}};

}  // namespace
