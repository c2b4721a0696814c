#include "support/expect.hpp"

#include <cmath>

using namespace test;
using Names = std::vector<std::string>;

TEST_CASE("Linear has PyTorch's names, layout and initial range") {
    xg::Rng rng(1);
    const xg::nn::Linear<float> layer(400, 30, rng);
    const xg::Parameters<float> p = layer.parameters();
    CHECK(p.names() == Names{"weight", "bias"});
    CHECK((p["weight"].shape() == xg::Shape{30, 400} && p["bias"].shape() == xg::Shape{30}));
    CHECK_NEAR(xg::max(xg::abs(p["weight"])), 1e-3, {0.05});

    // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): the copy is the point
    const xg::nn::Linear<float> copy =
        layer;  // NOLINT(performance-unnecessary-copy-initialization)
    p["weight"].set_value(1);
    p["bias"].set_value(2);
    CHECK_VALUES(copy(xg::ones<float>({400})), (Values(30, 402)));

    const xg::nn::Linear<float> plain(2, 1, rng, {.bias = false});
    CHECK(plain.parameters().names() == Names{"weight"});
    CHECK_VALUES(plain(xg::zeros<float>({2})), {0});
    CHECK_ERROR(ShapeError, "Linear: extents must not be negative",
                xg::nn::Linear<float>(-1, 2, rng));
}

TEST_CASE("Embedding looks rows up") {
    xg::Rng rng(1);
    const xg::nn::Embedding<double> table(3, 2, rng);
    const xg::Var<double> weight = table.parameters()["weight"];
    weight.set_value(xg::reshape(xg::arange<double>(6), {3, 2}));
    const xg::Var<double> rows = table(xg::Indices({1, 3}, {2, 0, 2}));
    CHECK(rows.shape() == xg::Shape{1, 3, 2});
    CHECK_VALUES(xg::backward(rows, xg::ones_like(rows)), {4, 5, 0, 1, 4, 5});
    CHECK_VALUES(weight.grad(), {1, 1, 0, 0, 2, 2});
    CHECK_ERROR(IndexError, "must be in [0, 3), got 3", table(xg::Indices({1}, {3})));
}

TEST_CASE("LayerNorm normalises the last axis") {
    const xg::nn::LayerNorm<double> norm(2, {.eps = 3});
    CHECK_VALUES(norm(xg::Tensor<double>({2, 2}, {1, 3, 5, 5})), {-0.5, 0.5, 0, 0});
    xg::Rng rng(1);
    CHECK(xg::check_gradient(xg::nn::LayerNorm<double>(17),
                             xg::normal<double>({2, 3, 17}, 1, 2, rng)));
    CHECK_ERROR(ShapeError, "LayerNorm: x must be [..., 2], got [2, 1]",
                norm(xg::ones<double>({2, 1})));
}

TEST_CASE("Standardize scales each feature") {
    const xg::Tensor<float> data({3, 2}, {1, 0.1F, 4, 0.1F, 7, 0.1F});
    const auto scale = xg::nn::Standardize<float>::fit(data);
    const xg::Tensor<float> scaled = scale(data);
    const double z = std::sqrt(1.5);
    CHECK_NEAR(scaled, 1e-6, {-z, 0, 0, 0, z, 0});

    const xg::Var<float> sample = leaf<float>({4, 2.1});
    CHECK_NEAR(xg::backward(xg::sum(scale(sample))), 1e-6, {2});
    CHECK_NEAR(sample.grad(), 1e-6, {z / 3, 1});
    CHECK(scale.parameters().names() == Names{"mean", "inv_std"});
    CHECK_FALSE(scale.parameters()["mean"].requires_grad());
    CHECK_ERROR(ShapeError, "Standardize: x must end in [2], got [3, 1]",
                scale(xg::ones<float>({3, 1})));
    CHECK_ERROR(ShapeError, "with a sample",
                xg::nn::Standardize<float>::fit(xg::zeros<float>({0, 2})));
    CHECK_ERROR(NumericError, "not finite", xg::nn::Standardize<float>::fit(vec<float>({1, qnan})));
}

TEST_CASE("dropout") {
    xg::Rng rng(1);
    const xg::Var<double> x(xg::ones<double>({40000}));
    const xg::Var<double> y = xg::nn::dropout(x, 0.75, rng, true);
    CHECK_NEAR(xg::mean(xg::equal(y, 4)), 0.03, {0.25});
    CHECK_VALUES(xg::min(xg::equal(y, 4) || xg::equal(y, 0)), {1});
    xg::backward(xg::sum(y));
    CHECK(xg::allclose(x.grad(), y, 0, 0));
    CHECK(xg::allclose(xg::nn::dropout(x, 0.75, rng, false), x, 0, 0));
    CHECK_VALUES(xg::nn::dropout(vec({inf, 1}), 1, rng, true), {0, 0});
    CHECK_ERROR(NumericError, "dropout: p must be in [0, 1], got 1.5",
                xg::nn::dropout(x, 1.5, rng, true));
}

TEST_CASE("Parameters are ordered and named") {
    xg::Rng rng(1);
    const xg::Var<float> gain(1);
    xg::Parameters<float> params;
    params.add("fc", xg::nn::Linear<float>(2, 3, rng).parameters());
    params.add("gain", gain);
    params[-1].set_value(5);
    CHECK((gain.item() == 5 && params[0].rank() == 2 && params["fc.bias"].rank() == 1));
    CHECK_ERROR(IndexError, "there is no 'bias' among [fc.weight, fc.bias, gain]", params["bias"]);
    CHECK_ERROR(IndexError, "index 3", params[3]);
    CHECK_ERROR(GraphError, "the name 'gain' is taken", params.add("gain", gain));
    CHECK_ERROR(GraphError, "'twice' must be a leaf", params.add("twice", gain * 2));
    xg::Parameters<float> more{gain};
    more.add("bias", gain);
    CHECK_ERROR(GraphError, "'fc.bias' is taken", params.add("fc", more));
    CHECK(params.names() == Names{"fc.weight", "fc.bias", "gain"});
}
