// What a Function can do.
#include "support/expect.hpp"
#include "support/files.hpp"
#include "support/system.hpp"

#include <sstream>

using namespace test;

namespace {

/// w·x + table[ids], with w = [2, 3] under two names.
xg::Function<double> small_function() {
    xg::Parameters<double> params;
    params.add("w", leaf({2, 3}));
    params.add("tied", params["w"]);
    params.add("table", xg::Var<double>({2, 2}, {10, 20, 30, 40}));
    params["table"].set_requires_grad(false);
    return xg::trace_function<double>(
        [&](const xg::Var<double>& x, const xg::Indices& ids) {
            return params["tied"] * x + xg::take(params["table"], ids, 0);
        },
        params, xg::Input{"x", {xg::dynamic, 2}}, xg::IndexInput{"ids", {xg::dynamic}});
}

}  // namespace

TEST_CASE("a Function takes arguments by position and name, and checks them") {
    const auto f = xg::Function<double>::load(small_function().to_bytes());
    const xg::Tensor<double> x({1, 2}, {1, -1});
    const xg::Indices ids({1}, {1});
    CHECK_VALUES(f(x, ids), {32, 37});
    CHECK_VALUES(f(xt::ones<int>({1, 2}), xt::ones<int>({1})), {32, 43});
    CHECK_VALUES(f({{"ids", ids}, {"x", x * 2}}), {34, 34});
    CHECK(f(xg::zeros<double>({0, 2}), xg::Indices()).shape() == xg::Shape{0, 2});
    CHECK(f.arguments().at(1).name == "ids");
    CHECK(f.arguments().at(0).shape == xg::Shape{xg::dynamic, 2});
    CHECK(f.output_shape() == xg::Shape{xg::dynamic, 2});
    CHECK(f.output_shape({{7, 2}, {7}}) == xg::Shape{7, 2});
    CHECK_ERROR(ShapeError, "x must be float64[?, 2], got float64[3]", f(vec({1, 2, 3}), ids));
    CHECK_ERROR(ShapeError, "ids must be int64[?]", f(x, vec({1})));
    CHECK_ERROR(ShapeError, "takes (x, ids), got 1", f(x));
    CHECK_ERROR(ShapeError, "do not broadcast",
                f(xg::zeros<double>({3, 2}), xg::Indices({2}, {0, 0})));
    CHECK_ERROR(IndexError, "got (x, id)", f({{"x", x}, {"id", ids}}));
    CHECK_ERROR(IndexError, "indices must be in [0, 2)", f(x, xg::Indices({1}, {2})));
}

TEST_CASE("a sparse table stays sparse in a loaded Function and in a clone") {
    xg::Rng rng;
    const xg::nn::Embedding<double> layer(3, 1, rng, {.sparse = true});
    layer.parameters()[0].set_value(1);
    const auto f =
        xg::trace_function<double>(layer, layer.parameters(), xg::IndexInput{"ids", {xg::dynamic}});
    for (const auto& copy : {xg::Function<double>::load(f.to_bytes()), f.clone()}) {
        xg::optim::Sgd<double> opt(copy.parameters(), {.lr = 0.25, .weight_decay = 1});
        xg::backward(xg::sum(copy(xg::Indices({1}, {1}))));
        opt.step();
        CHECK_VALUES(copy.parameters()[0], {1, 0.5, 1});
    }
}

TEST_CASE("a loaded Function differentiates and trains, and a clone trains apart") {
    const auto f = xg::Function<double>::load(small_function().to_bytes());
    const auto copy = f.clone();
    const xg::Var<double> x({1, 2}, {1, -1});
    const xg::Indices ids({1}, {0});
    xg::backward(f(x, ids), xg::Tensor<double>({1, 2}, {1, 10}));
    CHECK_VALUES(x.grad(), {2, 30});
    CHECK_VALUES(f.parameters()["w"].grad(), {1, -10});

    xg::optim::Sgd<double> opt(f.parameters(), {.lr = 1});
    opt.step();
    CHECK(f.parameters().names() == std::vector<std::string>{"w", "tied", "table"});
    CHECK_VALUES(f.parameters()[1], {1, 13});
    CHECK_VALUES(f(x, ids), {11, 7});
    CHECK_VALUES(copy(x, ids), {12, 17});
    CHECK_FALSE(copy.parameters()["table"].requires_grad());
    copy.parameters()["w"].set_value(0);
    CHECK_VALUES(copy(x, ids), {10, 20});

    const Folder folder;
    f.save(folder / "f");
    xg::load(folder / "f", copy.parameters());
    CHECK_VALUES(copy(x, ids), {11, 7});
}

TEST_CASE("a traced Function shares its leaves, and can be traced again") {
    const xg::Var<double> w(2);
    const auto inner = xg::trace_function<double>([&](const xg::Var<double>& x) { return w * x; },
                                                  {w}, xg::Input{"x", {}});
    const auto outer =
        xg::trace_function<double>([&](const xg::Var<double>& x) { return inner(inner(x)); },
                                   inner.parameters(), xg::Input{"x", {}});
    w.set_value(3);
    CHECK(outer(5).item() == 45);
    CHECK(xg::Function<double>::load(outer.to_bytes())(5).item() == 45);
}

TEST_CASE("threads share a Function") {
    const auto f = small_function();
    std::array<double, 4> sums{};
    {
        Workers threads;
        for (double& sum : sums) {
            threads.start([&] {
                for (int i = 0; i < 200; ++i) {
                    const auto y = f(xg::ones<double>({3, 2}), xg::Indices({3}, {0, 1, 0}));
                    sum += std::get<0>(xg::grad(xg::sum(y), f.parameters()["w"]))(0);
                }
            });
        }
    }
    CHECK(sums == std::array<double, 4>{600, 600, 600, 600});
}

TEST_CASE("a Function prints its steps, and names stay text") {
    std::ostringstream text;
    text << small_function();
    check_contains(text.str(), "Function(x: float64[?, 2], ids: int64[?]) -> float64[?, 2]\n",
                   __LINE__);
    check_contains(text.str(), "%6: float64[?, 2] = add(multiply(w, x), %5)\n", __LINE__);
    check_contains(small_function().to_dot(), "v5 -> v6;", __LINE__);

    const std::string name = "a\"];\\N&lt;\n";
    const auto odd =
        xg::trace_function<double>([](const xg::Var<double>& x) { return x; }, xg::Input{name, {}});
    CHECK(xg::Function<double>::load(odd.to_bytes()).arguments().at(0).name == name);
    check_contains(odd.to_dot(), R"(label="a\"];\\N&amp;lt; : float64[]")", __LINE__);
}
