// Vars, and the ways to ask for their gradients.
#include "support/expect.hpp"
#include "support/system.hpp"

#include <cmath>
#include <thread>

using namespace test;
using Var = xg::Var<double>;

TEST_CASE("gradients add up until zero_grad") {
    const Var w = leaf({1, 2});
    CHECK_VALUES(w.grad(), {0, 0});
    CHECK_VALUES(xg::backward(xg::sum(w * w)), {5});
    const xg::Tensor<double> first = w.grad();
    xg::backward(w, vec({10, 20}));
    CHECK_VALUES(w.grad(), {12, 24});
    w.zero_grad();
    CHECK_VALUES(w.grad(), {0, 0});
    xg::backward(w[1]);
    CHECK_VALUES(w.grad(), {0, 1});
    CHECK_VALUES(first, {2, 4});

    w.set_grad(first);
    xg::backward(xg::sum(w));
    CHECK_VALUES(w.grad(), {3, 5});
    CHECK_VALUES(first, {2, 4});
}

TEST_CASE("assignment rebinds one handle, and set_value reaches all") {
    const Var start = leaf({2, -1});
    Var x = start;
    x = x - 3 * x * x;
    CHECK_VALUES(xg::backward(x, vec({1, 1})), {-10, -4});
    CHECK_VALUES(start.grad(), {-11, 7});

    Var h = start;
    h += start;
    h *= start;
    h -= 1;
    h /= 2;
    CHECK_VALUES(h, {3.5, 0.5});
    CHECK_VALUES(std::get<0>(xg::grad(xg::sum(h), start)), {4, -2});

    x = start;
    x.set_value(x * 2);
    CHECK_VALUES(start, {4, -2});
    x.set_value(7);
    CHECK_VALUES(start, {7, 7});
    CHECK_ERROR(ShapeError, "set_value: the argument must be [2], got [1]", x.set_value(vec({1})));
    CHECK_ERROR(ShapeError, "set_grad", x.set_grad(vec({1})));
    CHECK_VALUES(start, {7, 7});
}

TEST_CASE("a pending backward sees the values of its forward") {
    const Var a = leaf({1, 1});
    xg::Tensor<double> c = vec({5, 7});
    const Var y = xg::sum(a * c);
    const Var z = xg::dot(a, a);
    c *= 0;
    a.set_value(100);
    xg::backward(y);
    CHECK_VALUES(a.grad(), {5, 7});
    xg::optim::Sgd<double>({a}).step();
    xg::backward(z);
    CHECK_VALUES(a.grad(), {7, 9});
}

TEST_CASE("updating a leaf by assignment is explained") {
    Var w = leaf({1});
    {
        const xg::NoGrad guard;
        CHECK_ERROR(GraphError, "set_value", w -= 0.1 * w.grad());
    }
    CHECK(w.is_leaf());
    w -= 0.1 * w.grad();
    CHECK_ERROR(GraphError, "set_value", w.grad());
    CHECK_ERROR(GraphError, "zero_grad: this Var is the result of an op", w.zero_grad());
    CHECK_ERROR(GraphError, "set_requires_grad: this Var is a constant",
                xg::detach(w).set_requires_grad(true));
}

TEST_CASE("NoGrad, detach and freezing stop gradients") {
    const Var a(2);
    const Var b(3);
    const auto pending = a * b;
    Var quiet;
    {
        const xg::NoGrad guard;
        quiet = pending;
        std::thread([&] { CHECK((a * b).eval().requires_grad()); }).join();
    }
    CHECK_ERROR(GraphError, "depends on no Var that needs a gradient", xg::backward(quiet));
    xg::backward(quiet * a + xg::detach(a * a) * b);
    CHECK((a.grad().item() == 6 && b.grad().item() == 4));

    const Var recorded = pending;
    b.set_requires_grad(false);
    xg::backward(recorded + a * b);
    CHECK((a.grad().item() == 12 && b.grad().item() == 4));
    CHECK_ERROR(GraphError, "grad: Var 1 is a constant or a frozen leaf", xg::grad(a * b, a, b));
}

TEST_CASE("bad roots are refused and change nothing") {
    const Var w = leaf({1, 2});
    const Var h = w * w;
    CHECK_ERROR(ShapeError, "backward: the root must be a scalar, got [2]", xg::backward(h));
    CHECK_ERROR(ShapeError, "grad: the root must be a scalar", xg::grad(h, w));
    CHECK_ERROR(ShapeError, "backward: seed must be [2], got [3]", xg::backward(h, vec({1, 2, 3})));
    const Var loss = xg::sum(h);
    xg::backward(loss);
    CHECK_ERROR(GraphError, "freed by an earlier backward", xg::backward(loss));

    const Var fresh = xg::sum(w * 10);
    CHECK_ERROR(GraphError, "the graph through multiply was freed",
                xg::backward(fresh + xg::sum(h) + fresh));
    CHECK_VALUES(w.grad(), {2, 4});
    CHECK_VALUES(h, {1, 4});
    xg::backward(fresh + xg::sum(xg::detach(h)));
    CHECK_VALUES(w.grad(), {12, 14});
}

TEST_CASE("grad and vjp keep the graph and write to no Var") {
    const Var w = leaf({1, 2, 3});
    const Var unused(1);
    const Var part = xg::slice(w, 0, 1, xg::none);
    const Var h = part * part;
    const Var loss = xg::sum(h * 3) + part[0] + w[1];
    const auto [dw, dpart, dh, dloss, dunused] = xg::grad(loss, w, part, h, loss, unused);
    CHECK_VALUES(dw, {0, 14, 18});
    CHECK_VALUES(dpart, {13, 18});
    CHECK_VALUES(dh, {3, 3});
    CHECK_VALUES(dloss, {1});
    CHECK_VALUES(dunused, {0});
    CHECK_VALUES(std::get<0>(xg::grad(loss, part)), {13, 18});
    CHECK_VALUES(std::get<0>(xg::vjp(h, vec({1, -1}), w)), {0, 4, -6});
    CHECK_VALUES(w.grad(), {0, 0, 0});
    xg::backward(loss);
    CHECK_VALUES(w.grad(), {0, 14, 18});
}

TEST_CASE("value_and_grad") {
    const Var captured(2);
    const auto f = [&](const Var& x, const Var& y) { return xg::sum(captured * x * y); };
    const xg::NoGrad guard;
    const auto [value, dx, dy] = xg::value_and_grad(f, vec({1, 2}), vec({3, 4}));
    CHECK_VALUES(value, {22});
    CHECK_VALUES(dx, {6, 8});
    CHECK_VALUES(dy, {2, 4});
    CHECK_VALUES(captured.grad(), {0});

    std::vector<double> x{1, 2};
    std::array<double, 2> gradient{};
    const auto g = [&](const Var& v) { return f(v, v); };
    CHECK(xg::value_and_grad_into(g, std::span<const double>(x), std::span(gradient)) == 10);
    CHECK(gradient == std::array<double, 2>{4, 8});
    x.push_back(3);
    CHECK_ERROR(ShapeError, "the gradient must be [3], got [2]",
                xg::value_and_grad_into(g, x, gradient));
    CHECK_VALUES(
        std::get<1>(xg::value_and_grad([](const Var& v) { return xg::sum(v.value()); }, vec({1}))),
        {0});
}

TEST_CASE("a deep graph needs no recursion", "[slow]") {
    const std::size_t before = xg::memory_stats().live_bytes;
    for (const bool differentiate : {true, false}) {
        const Var x(1);
        Var y = x;
        for (int i = 0; i < 1 << 20; ++i) {
            y = y * (1 + 0x1p-20);
        }
        if (differentiate) {
            CHECK_NEAR(std::get<0>(xg::grad(y, x)), 1e-12, {2.718280532282});
            CHECK_NEAR(xg::backward(y), 1e-12, {2.718280532282});
            CHECK_NEAR(x.grad(), 1e-12, {2.718280532282});
        }
    }
    CHECK(xg::memory_stats().live_bytes == before);
}

TEST_CASE("threads share parameters through grad") {
    const Var w = leaf({1, 2});
    const Var shared = w * w;
    std::array<double, 4> sums{};
    {
        Workers threads;
        for (std::size_t t = 0; t < sums.size(); ++t) {
            threads.start([&, t] {
                for (int i = 0; i < 5000; ++i) {
                    sums[t] += std::get<0>(xg::grad(xg::sum(shared * t + w), w))(1);
                }
            });
        }
    }
    CHECK(sums == std::array<double, 4>{5000, 25000, 45000, 65000});
}

TEST_CASE("DetectAnomaly names the op that made a NaN") {
    const Var x = leaf({4, 0, -1});
    const xg::DetectAnomaly guard;
    CHECK_ERROR(NumericError, "log: made a NaN, at (-1)", Var(xg::exp(xg::log(x)) + 1));
    CHECK_ERROR(NumericError, "divide: made a NaN, at (0, 0)",
                xg::backward(xg::sum(xg::where(x > 0, xg::log(x - 1), x / x))));
    CHECK_ERROR(NumericError, "add: was given a NaN", Var(x + vec({1, qnan, 1})));
    CHECK_ERROR(NumericError, "sum: its result holds a NaN", xg::sum(vec({inf, -inf})).eval());
    CHECK_ERROR(NumericError, "matmul: its result holds a NaN", xg::matmul(x, vec({1, inf, 1})));

    const Var root = xg::sum(xg::pow(-2, x));
    CHECK_ERROR(NumericError, "pow: made a NaN in backward, at (-2, 4)", xg::backward(root));
    CHECK_ERROR(NumericError, "pow: made a NaN in backward", xg::backward(xg::pow(x[2], x[0])));
    const xg::Tensor<double> opposed({2, 3}, {0, 1, 0, 0, -1, 0});
    CHECK_ERROR(NumericError, "matmul: made a NaN in backward",
                xg::backward(xg::sum(xg::sqrt(xg::matmul(opposed, x)))));
    const auto [at_zero] = xg::grad(xg::sqrt(x[1] * x[1]) + xg::sum(xg::sqrt(x * x)), x);
    CHECK_VALUES(at_zero, {1, 0, -1});
    CHECK_VALUES(x.grad(), {0, 0, 0});

    xg::backward(xg::sum(xg::where(x > 0, xg::sqrt(x), x)) + xg::dot(x, x));
    CHECK_VALUES(x.grad(), {8.25, 1, -1});
}

TEST_CASE("grad under NoGrad refuses a root that was made under it") {
    const xg::Var<double> w = leaf({1, 2});
    const xg::Var<double> before = xg::sum(w * w);
    const xg::NoGrad guard;
    const xg::Var<double> y = w * w;
    CHECK_ERROR(GraphError, "NoGrad is active", xg::grad(xg::sum(y), w));
    CHECK_ERROR(GraphError, "NoGrad is active", xg::vjp(y, vec({1, 1}), w));
    CHECK_VALUES(std::get<0>(xg::grad(before, w)), {2, 4});
}

TEST_CASE("an array that was never assigned does not swallow a sum") {
    const xg::Var<double> x = leaf({1, 2});
    xg::Var<double> s;
    xg::Tensor<double> t;
    CHECK_ERROR(ShapeError, "xg::constant(0.0)", s += xg::sum(x * x));
    CHECK_ERROR(ShapeError, "never assigned", s = s + xg::sum(x * x));
    CHECK_ERROR(ShapeError, "never assigned", s *= x[0]);
    CHECK_ERROR(ShapeError, "never assigned", s += 1);
    CHECK_ERROR(ShapeError, "never assigned", t += 1);
    CHECK_ERROR(ShapeError, "never assigned", t -= xg::sum(x.value()));
    s = xg::constant(0.0);
    s += xg::sum(x * x);
    CHECK_VALUES(s, {5});
    // One that is meant to be empty broadcasts as in NumPy.
    CHECK((xg::zeros<double>({0}) + s).eval().shape() == xg::Shape{0});
}

TEST_CASE("an expression runs again for each backward, whatever it holds") {
    const xg::Var<double> w = leaf({1, 2});
    const auto twice = [&](const auto& expression) {
        w.zero_grad();
        const double value = xg::backward(expression).item();
        const Values once = values_of(2 * w.grad());
        CHECK(xg::backward(expression).item() == value);
        CHECK(values_of(w.grad()) == once);
    };
    twice(xg::sum(w * w) + 1);
    CHECK_VALUES(w.grad(), {4, 8});
    twice(xg::sum(w * xg::max(w)) * xg::mean(w));
    twice(xg::var(w) + xg::logsumexp(w));
}
