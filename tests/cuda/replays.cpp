// Functions and compiled functions, which replay as CUDA graphs from their second call on.
#include "same.hpp"
#include "support/system.hpp"

using namespace test;

namespace {

/// Values and weights along a run that calls a Function in every way.
template <class Device>
Values replayed_run() {
    using V = xg::Var<double, Device>;
    using Ids = xg::Tensor<std::int64_t, Device>;
    xg::Rng rng;
    const xg::nn::Lstm<double, Device> rnn(2, 3, rng);
    const V unused(xg::ones<double, Device>({2}));
    xg::Parameters<double, Device> leaves = rnn.parameters();
    leaves.add("unused", unused);
    const auto f = xg::trace_function<double, Device>(
        [&](const V& x, const Ids& rows) {
            const V y = xg::take(xg::softmax(rnn(x).y, -1), rows, 0);
            return xg::take(y * y, Ids({2}, {2, 0}), -1);
        },
        leaves, xg::Input{"x", {4, xg::dynamic, 2}}, xg::IndexInput{"rows", {2}});
    xg::optim::Sgd<double, Device> opt(leaves, {.lr = 0.5, .weight_decay = 0.1});
    Values all;
    const auto note = [&](const auto& array) {
        std::ranges::copy(values_of(array), std::back_inserter(all));
    };
    std::vector<V> results;
    for (int round = 0; round < 7; ++round) {
        const V x(xg::uniform<double, Device>({4, round == 3 ? 1 : 2, 2}, -1, 1, rng));
        const Ids rows({2}, {3, round % 4});
        opt.zero_grad();
        // Two calls are live at once, and one has a strided argument.
        const V y = f(x, rows) * f(xg::flip(x, 0), rows);
        const V loss = xg::sum(y);
        note(std::get<0>(xg::vjp(y, y.value(), x)));
        if (round == 5) {
            const auto [slope] = xg::grad(xg::create_graph, loss, x);
            note(std::get<0>(xg::grad(xg::sum(slope * slope), x)));
        }
        xg::backward(loss + xg::sum(xg::checkpoint([&](const V& z) { return f(z, rows); }, x)));
        note(x.grad());
        opt.step();
        const xg::NoGrad guard;
        results.push_back(f(x, rows));
    }
    std::ranges::for_each(results, note);
    for (const auto& [name, var] : leaves) {
        note(var);
    }
    return all;
}

}  // namespace

TEST_CASE("cuda: a Function replays with the CPU's results") {
    CHECK(difference(replayed_run<xg::Cuda>(), replayed_run<xg::Cpu>(), 1e-12, 1) == "");
}

TEST_CASE("cuda: compile, from several threads") {
    const auto y = on_gpu({1, 2, 3});
    const auto f =
        xg::compile([&](const auto& x) { return xg::sum(xg::square(xg::cumsum(x, 0) - y)); }, y);
    const auto is_right = [&](double a) {
        Values gradient(3);
        const double value = f.value_and_grad_into(Values{1, 1, 1 + a}, gradient);
        return value == a * a && gradient == Values(3, 2 * a);
    };
    std::array<int, 3> right{};
    {
        Workers threads;
        for (int k = 0; k < 3; ++k) {
            threads.start([&, k] {
                for (int i = 0; i < 20; ++i) {
                    right[k] += is_right(100 * k + i) ? 1 : 0;
                }
            });
        }
    }
    CHECK(right == std::array{20, 20, 20});
}

TEST_CASE("cuda: a replay reports bad indices, and what no graph can do runs step by step") {
    using Ids = xg::Tensor<std::int64_t, xg::Cuda>;
    using V = xg::Var<double, xg::Cuda>;
    const auto pick = xg::trace_function<double, xg::Cuda>(
        [](const V& x, const Ids& at) { return xg::take(x, at, 0); }, {}, xg::Input{"x", {2}},
        xg::IndexInput{"at", {1}});
    const auto invert =
        xg::compile([](const V& x) { return xg::inv(xg::diag(x)); }, on_gpu({1, 1}));
    for (const double a : {2, 4, 8, 16}) {
        const V x(on_gpu({1, a}));
        CHECK_ERROR(IndexError, "got 2", pick(x, Ids({1}, {2})).item());
        CHECK(pick(x, Ids({1}, {1})).item() == a);
        CHECK(xg::backward(xg::sum(invert(x))).item() == 1 + 1 / a);
        CHECK_VALUES(x.grad(), {-1, -1 / (a * a)});
    }
}
