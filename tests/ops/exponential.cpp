#include "support/expect_op.hpp"

#include <cmath>
#include <numbers>

using namespace test;

TEST_CASE("exp") {
    expect_elementwise(OP(exp), +[](double x) { return std::exp(x); });
}

TEST_CASE("expm1") {
    expect_elementwise(OP(expm1), +[](double x) { return std::expm1(x); });
}

TEST_CASE("log") {
    expect_elementwise(OP(log), +[](double x) { return std::log(x); }, {{0.1, 4}});
}

TEST_CASE("log1p") {
    expect_elementwise(OP(log1p), +[](double x) { return std::log1p(x); }, {{-0.8, 4}});
}

TEST_CASE("sinh") {
    expect_elementwise(OP(sinh), +[](double x) { return std::sinh(x); });
}

TEST_CASE("cosh") {
    expect_elementwise(OP(cosh), +[](double x) { return std::cosh(x); });
}

TEST_CASE("tanh") {
    expect_elementwise(OP(tanh), +[](double x) { return std::tanh(x); });
}

TEST_CASE("erf") {
    expect_elementwise(OP(erf), +[](double x) { return std::erf(x); });
}

TEST_CASE("erfc") {
    expect_elementwise(OP(erfc), +[](double x) { return std::erfc(x); });
}

TEST_CASE("lgamma") {
    const auto lgamma = subject_of<1>(OP(lgamma));
    for (const Domain domain : {Domain{0.1, 20}, Domain{-2.9, -2.1}}) {
        expect_subject(lgamma,
                       [](const Inputs& x) {
                           return map(x, [](const Values& v) { return std::lgamma(v[0]); });
                       },
                       elementwise_cases(1), {domain});
    }
    // ψ′ and ψ″ at 1 and ½ are multiples of ζ(2) and ζ(3), and ψ′(-½) = ψ′(½) + 4.
    constexpr double zeta2 = std::numbers::pi * std::numbers::pi / 6;
    constexpr double zeta3 = 1.2020569031595942;
    const xg::Var<double> at = leaf({1, 0.5, -0.5, 1e8});
    const auto slope = [&](const xg::Var<double>& y) {
        return std::get<0>(xg::grad(xg::create_graph, xg::sum(y), at));
    };
    const xg::Var<double> second = slope(slope(xg::lgamma(at)));
    CHECK_NEAR(second, 1e-14, {zeta2, 3 * zeta2, 3 * zeta2 + 4, 1.000000005e-8});
    CHECK_NEAR(slope(second), 1e-13, {-2 * zeta3, -14 * zeta3, 16 - 14 * zeta3, -1.00000001e-16});
    CHECK_VALUES(xg::lgamma(vec({1, -inf, -1e10, 0})), {0, inf, inf, inf});
}

TEST_CASE("logaddexp") {
    expect_elementwise(
        OP(logaddexp), +[](double a, double b) { return std::log(std::exp(a) + std::exp(b)); });
    const xg::Var<double> a = leaf({-inf, -inf, 1000, inf});
    CHECK_NEAR(xg::backward(xg::logaddexp(a, vec({-inf, 2, 1000, 1})), xg::ones_like(a)), 1e-15,
               {-inf, 2, 1000 + std::numbers::ln2, inf});
    CHECK_VALUES(a.grad(), {0, 0, 0.5, 1});
}

TEST_CASE("xlogy") {
    expect_elementwise(OP(xlogy), +[](double x, double y) { return x * std::log(y); },
                       {{}, {0.2, 3}});
    const xg::Var<double> x = leaf({0, 0});
    const xg::Var<double> y = leaf({0, 1});
    CHECK_VALUES(xg::backward(xg::sum(xg::xlogy(x, y))), {0});
    CHECK_VALUES(x.grad(), {0, 0});
    CHECK_VALUES(y.grad(), {0, 0});
}
