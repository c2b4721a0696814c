#include "support/expect_op.hpp"

#include <cmath>
#include <numbers>

using namespace test;

TEST_CASE("add") {
    expect_elementwise([](const auto& a, const auto& b) { return a + b; },
                       +[](double a, double b) { return a + b; });
}

TEST_CASE("subtract") {
    expect_elementwise([](const auto& a, const auto& b) { return a - b; },
                       +[](double a, double b) { return a - b; });
}

TEST_CASE("multiply") {
    expect_elementwise([](const auto& a, const auto& b) { return a * b; },
                       +[](double a, double b) { return a * b; });
}

TEST_CASE("divide") {
    expect_elementwise([](const auto& a, const auto& b) { return a / b; },
                       +[](double a, double b) { return a / b; }, {{}, {0.5, 2}});
}

TEST_CASE("negate") {
    expect_elementwise([](const auto& x) { return -x; }, +[](double x) { return -x; });
    CHECK(std::signbit((-vec({0}))[0].item()));
}

TEST_CASE("square") {
    expect_elementwise(OP(square), +[](double x) { return x * x; });
}

TEST_CASE("sqrt") {
    expect_elementwise(OP(sqrt), +[](double x) { return std::sqrt(x); }, {{0.1, 4}});
}

TEST_CASE("rsqrt") {
    expect_elementwise(OP(rsqrt), +[](double x) { return 1 / std::sqrt(x); }, {{0.1, 4}});
}

TEST_CASE("pow") {
    expect_elementwise(OP(pow), +[](double x, double p) { return std::pow(x, p); }, {{0.3, 2}, {}});
}

TEST_CASE("hypot") {
    expect_elementwise(OP(hypot), +[](double a, double b) { return std::hypot(a, b); });
}

TEST_CASE("numbers are operands on either side") {
    expect_elementwise(
        [](const auto& x) { return 3 / (2.5F - x) * 2U + xg::pow(2, x) - xg::pow(x, 3); },
        +[](double x) { return 3 / (2.5 - x) * 2 + std::pow(2, x) - x * x * x; });
}

TEST_CASE("pow at zero") {
    const xg::Var<double> x = leaf({0, 0, 0, 0});
    const xg::Var<double> p = leaf({0, 1, 3, 0.5});
    CHECK_VALUES(xg::backward(xg::pow(x, p), xg::ones_like(x)), {1, 0, 0, 0});
    CHECK_VALUES(x.grad(), {0, 1, 0, inf});
    CHECK_VALUES(p.grad(), {0, 0, 0, 0});
    CHECK_VALUES(xg::pow(vec({inf, 0, -2, -2, qnan, 2}), vec({0, -1, 4, 0.5, 0, -1})),
                 {1, inf, 16, qnan, 1, 0.5});
}

TEST_CASE("hypot at the origin and at the ends of the range") {
    const xg::Var<double> a = leaf({0, 3e200, 3e-200});
    CHECK_NEAR(xg::backward(xg::hypot(a, vec({0, 4e200, 4e-200})), xg::ones_like(a)), 1e-15,
               {0, 5e200, 5e-200});
    CHECK_NEAR(a.grad(), 1e-15, {0, 0.6, 0.6});
    CHECK_VALUES(xg::hypot(vec({inf, qnan}), vec({qnan, 1})), {inf, qnan});
}
