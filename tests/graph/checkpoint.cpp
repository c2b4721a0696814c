#include "support/expect.hpp"

using namespace test;
using Var = xg::Var<double>;

TEST_CASE("checkpoint gives gradients to arguments, captured leaves and captured results") {
    const Var x = leaf({0.3, -0.7});
    const Var w = leaf({1.5, 0.5});
    const xg::Var<float> other_type(2);
    const auto run = [&](const auto& call) {
        const Var scaled = w * 3;
        const auto inner = [&](const Var& h) {
            return xg::sin(h * scaled) + w * xg::cast<double>(other_type);
        };
        const auto step = [&](const Var& h, const Var& again, const xg::Tensor<double>& data,
                              double shift) { return call(inner, h * again + data + shift); };
        Var h = x;
        for (int i = 0; i < 3; ++i) {
            h = call(step, h, h, vec({1, 2}), 0.5 * i);
        }
        const Var loss = xg::sum(h * scaled);
        const auto [dx, dw, dother] = xg::grad(loss, x, w, other_type);
        x.zero_grad();
        xg::backward(loss);
        return values_of(
            xg::concat({h.value(), dx, dw, x.grad(), xg::reshape(xg::cast<double>(dother), {1})}));
    };
    const Values plain = run([](const auto& f, const auto&... a) { return Var(f(a...)); });
    const Values saved =
        run([](const auto& f, const auto&... a) { return xg::checkpoint(f, a...); });
    CHECK(difference(saved, plain, 1e-6) == "");
    CHECK(difference({saved.begin(), saved.end() - 1}, {plain.begin(), plain.end() - 1}, 1e-13) ==
          "");
}

TEST_CASE("checkpoint of functions that do little") {
    const Var x = leaf({1, 2});
    xg::backward(xg::sum(xg::checkpoint([](const Var& h) { return h; }, x)));
    xg::backward(xg::checkpoint([&] { return x[1]; }));
    CHECK_VALUES(x.grad(), {1, 2});
    CHECK_FALSE(xg::checkpoint([](const Var& h) { return h.value() * 2; }, x).requires_grad());
    const xg::NoGrad guard;
    CHECK_FALSE(xg::checkpoint([](const Var& h) { return h * 2; }, x).requires_grad());
}

TEST_CASE("checkpoint refuses a function that does not repeat") {
    const Var x = leaf({1, 2});
    Var w = leaf({3, 4});
    xg::Tensor<double> data = vec({1, 1});
    const Var y =
        xg::sum(xg::checkpoint([&](const Var& h) { return h * w * data; }, x)) + xg::sum(x);
    SECTION("an argument may change") {
        x.set_value(0);
        xg::backward(y);
        CHECK_VALUES(w.grad(), {1, 2});
    }
    SECTION("a captured leaf may not") {
        w.set_value(0);
        CHECK_ERROR(GraphError, "a leaf that the function captures was changed", xg::backward(y));
        CHECK_VALUES(x.grad(), {0, 0});
    }
    SECTION("nor be stepped") {
        w.set_grad(1);
        xg::optim::Sgd<double>({w}).step();
        CHECK_ERROR(GraphError, "captures was changed", xg::backward(y));
    }
    SECTION("nor be rebound") {
        w = leaf({3, 4});
        CHECK_ERROR(GraphError, "did not repeat itself", xg::backward(y));
    }
    SECTION("nor may captured data change") {
        data *= 2;
        CHECK_ERROR(GraphError, "did not repeat itself", xg::backward(y));
    }
}
