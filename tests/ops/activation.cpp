#include "support/expect_op.hpp"

#include <cmath>
#include <numbers>

using namespace test;

TEST_CASE("sigmoid") {
    expect_elementwise(OP(sigmoid), +[](double x) { return 1 / (1 + std::exp(-x)); }, {{-6, 6}});
}

TEST_CASE("softplus") {
    expect_elementwise(OP(softplus), +[](double x) { return std::log(1 + std::exp(x)); },
                       {{-6, 6}});
}

TEST_CASE("relu") {
    expect_elementwise(OP(relu), +[](double x) { return std::max(x, 0.0); });
}

TEST_CASE("leaky_relu") {
    expect_elementwise(
        OP(leaky_relu), +[](double x, double slope) { return x > 0 ? x : slope * x; });
    CHECK_VALUES(xg::leaky_relu(vec({-100, 3})), {-1, 3});
}

TEST_CASE("gelu") {
    expect_elementwise(
        OP(gelu), +[](double x) { return x * std::erfc(-x / std::numbers::sqrt2) / 2; }, {{-6, 6}});
}

TEST_CASE("silu") {
    expect_elementwise(OP(silu), +[](double x) { return x / (1 + std::exp(-x)); }, {{-6, 6}});
}

TEST_CASE("activations do not overflow inside") {
    const xg::Var<float> a = leaf<float>({-800, 0, 95});
    CHECK_VALUES(xg::backward(xg::sigmoid(a), xg::ones_like(a)), {0, 0.5, 1});
    CHECK_VALUES(a.grad(), {0, 0.25, 0});

    CHECK_NEAR(xg::softplus(vec<float>({-30, 0, 120})), 1e-6,
               {9.357623e-14, std::numbers::ln2, 120});

    const xg::Var<float> b = leaf<float>({-750, 750});
    CHECK_VALUES(xg::backward(xg::tanh(b), xg::ones_like(b)), {-1, 1});
    CHECK_VALUES(b.grad(), {0, 0});

    const xg::Var<float> c = leaf<float>({-inf, -1e30, inf});
    CHECK_VALUES(xg::backward(xg::gelu(c) + xg::silu(c), xg::ones_like(c)), {0, 0, inf});
    CHECK_VALUES(c.grad(), {0, 0, 2});
}
