// A sparse Embedding: its gradient, and the steps that touch only its rows.
#include "reference/values.hpp"
#include "support/expect.hpp"

using namespace test;

namespace {

template <class T = double>
struct Table {
    xg::Rng rng;
    xg::nn::Embedding<T> layer{6, 2, rng, {.sparse = true}};
    xg::Var<T> weight = layer.parameters()["weight"];

    Table() { weight.set_value(wave<T>(0, {6, 2})); }

    xg::Var<T> loss(const std::vector<std::int64_t>& rows) const {
        return xg::sum(xg::pow(layer(xg::Indices({rows.size()}, rows)), 3));
    }
};

/// `loss(table, rows)` is that of `Table`, computed in some way.
template <class Optimizer, class T, class Options, class Loss>
void expect_sparse_training(const Options& options, std::span<const double> want, Loss loss) {
    const Table<T> table;
    Optimizer opt({table.weight}, options);
    for (const auto& rows : {std::vector<std::int64_t>{0, 2, 2}, {1, 0, 4}, {2, 2, 2}, {4, 1, 0}}) {
        opt.zero_grad();
        loss(table, rows);
        opt.step();
    }
    CHECK(difference(values_of(table.weight), {want.begin(), want.end()},
                     sizeof(T) == 4 ? 1e-5 : 1e-12, 1) == "");
}

}  // namespace

TEMPLATE_TEST_CASE("sparse steps match PyTorch's SparseAdam and SGD", "", float, double) {
    using T = TestType;
    using namespace xg::optim;
    using Loss = std::function<void(const Table<T>&, const std::vector<std::int64_t>&)>;
    const Loss direct = [](const auto& table, const auto& rows) { xg::backward(table.loss(rows)); };
    const Loss watched = [&](const auto& table, const auto& rows) {
        const xg::DetectAnomaly guard;
        direct(table, rows);
    };
    const Loss partly_dense = [&](const auto& table, const auto& rows) {
        direct(table, {rows[0], rows[1]});
        xg::backward(xg::sum(xg::pow(table.weight[rows[2]], 3)));
    };
    for (const Loss& loss : {direct, watched, partly_dense}) {
        expect_sparse_training<Sgd<T>, T>(SgdOptions{.lr = 0.1}, reference::sparse_sgd, loss);
        expect_sparse_training<Adam<T>, T>(AdamOptions{.lr = 0.1, .eps = 1e-3},
                                           reference::sparse_adam, loss);
    }
}

TEST_CASE("a sparse gradient reads as dense, adds up, clips and resets") {
    const Table<double> table;
    const auto add = [&](const xg::Indices& rows) { xg::backward(xg::sum(table.layer(rows))); };
    add(xg::Indices({3}, {4, 1, 4}));
    const xg::Tensor<double> before = table.weight.grad();
    add(xg::Indices({1}, {4}));
    xg::backward(2 * table.weight[0][1]);
    CHECK_VALUES(before, {0, 0, 1, 1, 0, 0, 0, 0, 2, 2, 0, 0});
    CHECK_VALUES(table.weight.grad(), {0, 2, 1, 1, 0, 0, 0, 0, 3, 3, 0, 0});
    CHECK_VALUES(std::get<0>(xg::grad(xg::sum(table.layer(xg::Indices({1}, {5}))), table.weight)),
                 {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 1});
    CHECK(difference({xg::optim::clip_grad_norm({table.weight}, std::sqrt(6))}, {std::sqrt(24)},
                     1e-15) == "");
    CHECK_NEAR(table.weight.grad(), 1e-6, {0, 1, 0.5, 0.5, 0, 0, 0, 0, 1.5, 1.5, 0, 0});
    table.weight.set_grad(7);
    CHECK_VALUES(table.weight.grad(), (Values(12, 7)));
    add(xg::Indices({1}, {0}));
    table.weight.zero_grad();
    CHECK_VALUES(table.weight.grad(), (Values(12, 0)));
}

TEST_CASE("a sparse gradient of zeros counts as a step, clipped or not") {
    const auto train = [](bool clips) {
        const Table<double> table;
        xg::optim::Adam<double> opt({table.weight}, {.lr = 0.1});
        for (const double scale : {0.0, 1.0}) {
            opt.zero_grad();
            xg::backward(scale * xg::sum(table.weight));
            if (clips) {
                xg::optim::clip_grad_norm({table.weight}, 1e9);
            }
            opt.step();
        }
        return xg::mean(wave(0, {6, 2}) - table.weight).item();
    };
    // The first gradient, at the second step: lr·(1 - β₁)/(1 - β₁²) / √((1 - β₂)/(1 - β₂²)).
    const double want = 0.1 / 1.9 * std::sqrt(1.999);
    CHECK(difference({train(false), train(true)}, {want, want}, 1e-6) == "");
}

TEST_CASE("DetectAnomaly changes no sparse step, and sees a NaN that rows add up to") {
    const Table<double> table;
    table.weight.set_value(1);
    xg::optim::Sgd<double> opt({table.weight}, {.lr = 0.5, .weight_decay = 1});
    const xg::DetectAnomaly guard;
    xg::backward(0 * xg::sum(table.layer(xg::Indices({1}, {2}))));
    opt.step();
    CHECK_VALUES(xg::transpose(table.weight)[0], {1, 1, 0.5, 1, 1, 1});
    CHECK_ERROR(NumericError, "take: made a NaN",
                xg::backward(table.layer(xg::Indices({2}, {3, 3})),
                             xg::Tensor<double>({2, 2}, {inf, 0, -inf, 0})));
}

TEST_CASE("momentum and weight decay leave a sparse table's other rows alone") {
    const Table<double> table;
    table.weight.set_value(1);
    xg::optim::Sgd<double> opt({table.weight}, {.lr = 0.5, .momentum = 0.5, .weight_decay = 1});
    for (const std::int64_t row : {0, 1, 0}) {
        opt.zero_grad();
        xg::backward(xg::sum(table.layer(xg::Indices({1}, {row}))));
        opt.step();
    }
    CHECK_VALUES(xg::transpose(table.weight)[0], {-1, 0, 1, 1, 1, 1});
}

TEST_CASE("a sparse step holds memory for its rows alone") {
    xg::Rng rng;
    const xg::nn::Embedding<float> layer(100000, 16, rng, {.sparse = true});
    xg::optim::Adam<float> opt(layer.parameters());
    const std::size_t with_table = xg::memory_stats().live_bytes;
    const auto step = [&](int offset) {
        opt.zero_grad();
        xg::backward(xg::sum(layer(xg::Indices(xt::arange(100) * 997 + offset))));
        xg::optim::clip_grad_norm(layer.parameters(), 1);
        opt.step();
    };
    xg::reset_peak_memory();
    step(0);
    const std::size_t allocations = xg::memory_stats().system_allocations;
    step(1);
    constexpr std::size_t moments = sizeof(float) * 2 * 100000 * 16;
    CHECK(xg::memory_stats().peak_bytes < with_table + moments + 100000);
    CHECK(xg::memory_stats().system_allocations == allocations);
}
