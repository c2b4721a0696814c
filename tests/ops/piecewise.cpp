#include "support/expect_op.hpp"

#include <cmath>

using namespace test;

TEST_CASE("abs") {
    expect_elementwise(OP(abs), +[](double x) { return std::abs(x); });
}

TEST_CASE("sign") {
    expect_elementwise(OP(sign), +[](double x) { return x > 0 ? 1.0 : -1.0; });
    CHECK_VALUES(xg::sign(vec({0, qnan})), {0, qnan});
}

TEST_CASE("floor") {
    expect_elementwise(OP(floor), +[](double x) { return std::floor(x); });
}

TEST_CASE("minimum") {
    expect_elementwise(OP(minimum), +[](double a, double b) { return std::min(a, b); });
}

TEST_CASE("maximum") {
    expect_elementwise(OP(maximum), +[](double a, double b) { return std::max(a, b); });
}

TEST_CASE("clip") {
    expect_elementwise(
        OP(clip), +[](double x, double lo, double hi) { return std::min(std::max(x, lo), hi); },
        {{}, {-1.5, 0.5}, {-0.5, 1.5}});
}

TEST_CASE("where") {
    expect_elementwise(
        [](const auto& c, const auto& a, const auto& b) { return xg::where(c > 0, a, b); },
        +[](double c, double a, double b) { return c > 0 ? a : b; });
}

TEST_CASE("ties and kinks") {
    const xg::Var<double> a(3);
    const xg::Var<double> b(3);
    xg::backward(xg::maximum(a, b));
    CHECK_VALUES(a.grad(), {0.5});
    CHECK_VALUES(b.grad(), {0.5});

    const xg::Var<double> zero = leaf({0});
    CHECK_VALUES(std::get<0>(xg::grad(xg::relu(zero), zero)), {0});
    CHECK_VALUES(std::get<0>(xg::grad(xg::abs(zero), zero)), {0});

    const xg::Var<double> x = leaf({-1, 1, 2});
    xg::backward(xg::sum(xg::clip(x, -1, 1)));
    CHECK_VALUES(x.grad(), {1, 1, 0});
}

TEMPLATE_TEST_CASE("no NaN is lost in a minimum or maximum", "", float, double) {
    for (std::size_t n = 1; n <= 35; ++n) {
        const Values nans(n, qnan);
        const xg::Tensor<TestType> x = vec<TestType>(nans);
        CHECK_VALUES(xg::relu(x), (nans));
        CHECK_VALUES(xg::clip(x, -1, 1), (nans));
        CHECK_VALUES(xg::maximum(x, 0), (nans));
        CHECK_VALUES(xg::maximum(0, x), (nans));
        CHECK_VALUES(xg::minimum(0, x), (nans));
        for (std::size_t at = 0; at < n; ++at) {
            xg::Tensor<TestType> one_nan = xg::arange<TestType>(n);
            one_nan.set({at}, qnan);
            CHECK((std::isnan(xg::max(one_nan).item()) && std::isnan(xg::min(one_nan).item())));
        }
    }
}

TEST_CASE("what is masked out has no gradient") {
    const xg::Var<double> x = leaf({-9, 0, 16});
    SECTION("in one statement") {
        CHECK_VALUES(xg::backward(xg::where(x > 0, xg::sqrt(x), 2 * x), xg::ones_like(x)),
                     {-18, 0, 4});
        CHECK_VALUES(x.grad(), {2, 2, 0.125});
    }
    SECTION("in two") {
        const xg::Var<double> root = xg::sqrt(x);
        CHECK_VALUES(xg::backward(xg::where(x > 0, root, 2 * x), xg::ones_like(x)), {-18, 0, 4});
        CHECK_VALUES(x.grad(), {2, 2, 0.125});
    }
    SECTION("under a zero seed") {
        xg::backward(xg::log(xg::sqrt(x)), vec({0, 0, 1}));
        CHECK_VALUES(x.grad(), {0, 0, 0.03125});
    }
    SECTION("of an infinite adjoint") {
        xg::backward(xg::sum(xg::sqrt(xg::relu(x))));
        CHECK_VALUES(x.grad(), {0, 0, 0.125});
    }
    SECTION("for a scalar") {
        xg::backward(xg::where(x[0] > 0, xg::sqrt(x[0]), 2 * x[0]));
        CHECK_VALUES(x.grad(), {2, 0, 0});
    }
}
