#include "support/expect_op.hpp"

using namespace test;

TEST_CASE("comparisons") {
    expect_elementwise([](const auto& a, const auto& b) { return a < b; },
                       +[](double a, double b) { return a < b ? 1.0 : 0.0; });
    expect_elementwise([](const auto& a, const auto& b) { return a <= b; },
                       +[](double a, double b) { return a <= b ? 1.0 : 0.0; });
    expect_elementwise([](const auto& a, const auto& b) { return a > b; },
                       +[](double a, double b) { return a > b ? 1.0 : 0.0; });
    expect_elementwise([](const auto& a, const auto& b) { return a >= b; },
                       +[](double a, double b) { return a >= b ? 1.0 : 0.0; });
}

TEST_CASE("logic") {
    expect_elementwise([](const auto& a, const auto& b) { return a > 0 && b > 0; },
                       +[](double a, double b) { return a > 0 && b > 0 ? 1.0 : 0.0; });
    expect_elementwise([](const auto& a, const auto& b) { return a > 0 || b > 0; },
                       +[](double a, double b) { return a > 0 || b > 0 ? 1.0 : 0.0; });
    expect_elementwise([](const auto& x) { return !xg::relu(x); },
                       +[](double x) { return x > 0 ? 0.0 : 1.0; });
}

TEST_CASE("equal, isnan and isfinite") {
    expect_elementwise(
        [](const auto& a, const auto& b) { return xg::equal(xg::floor(a), xg::floor(b)); },
        +[](double a, double b) { return std::floor(a) == std::floor(b) ? 1.0 : 0.0; });
    expect_elementwise([](const auto& x) { return xg::isnan(xg::sqrt(x)); },
                       +[](double x) { return x < 0 ? 1.0 : 0.0; });
    expect_elementwise([](const auto& x) { return xg::isfinite(1 / xg::relu(x)); },
                       +[](double x) { return x > 0 ? 1.0 : 0.0; });
}

TEST_CASE("comparisons of equal values, NaNs and infinities") {
    const xg::Tensor<double> a = vec({1, qnan, inf});
    const xg::Tensor<double> b = vec({1, qnan, inf});
    CHECK_VALUES(a < b, {0, 0, 0});
    CHECK_VALUES(a <= b, {1, 0, 1});
    CHECK_VALUES(a > b, {0, 0, 0});
    CHECK_VALUES(a >= b, {1, 0, 1});
    CHECK_VALUES(xg::equal(a, b), {1, 0, 1});
    CHECK_VALUES(xg::isfinite(a), {1, 0, 0});
    CHECK_VALUES(!a, {0, 0, 0});
    CHECK_VALUES(a && b, {1, 1, 1});
}

TEST_CASE("equal takes two arrays of Indices") {
    CHECK_VALUES(xg::mean(xg::equal(xg::tensor({{1, 2}, {3, 3}}), xg::tensor({3, 2}))), {0.5});
}
