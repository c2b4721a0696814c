#include "support/expect_op.hpp"

#include <cmath>
#include <numbers>

using namespace test;

TEST_CASE("sin") {
    expect_elementwise(OP(sin), +[](double x) { return std::sin(x); }, {{-9, 9}});
}

TEST_CASE("cos") {
    expect_elementwise(OP(cos), +[](double x) { return std::cos(x); }, {{-9, 9}});
}

TEST_CASE("tan") {
    expect_elementwise(OP(tan), +[](double x) { return std::tan(x); }, {{-1.3, 1.3}});
}

TEST_CASE("asin") {
    expect_elementwise(OP(asin), +[](double x) { return std::asin(x); }, {{-0.9, 0.9}});
}

TEST_CASE("acos") {
    expect_elementwise(OP(acos), +[](double x) { return std::acos(x); }, {{-0.9, 0.9}});
}

TEST_CASE("atan") {
    expect_elementwise(OP(atan), +[](double x) { return std::atan(x); }, {{-5, 5}});
}

TEST_CASE("atan2") {
    expect_elementwise(OP(atan2), +[](double y, double x) { return std::atan2(y, x); });
    const Values special{0.0, -0.0, 1, -1, inf, -inf, qnan};
    for (const double y : special) {
        Values want;
        for (const double x : special) {
            want.push_back(std::atan2(y, x));
        }
        CHECK_NEAR(xg::atan2(y, vec(special)), 1e-15, (want));
    }
    const xg::Var<double> origin = leaf({0});
    xg::backward(xg::atan2(origin, origin));
    CHECK_VALUES(origin.grad(), {0});
}
