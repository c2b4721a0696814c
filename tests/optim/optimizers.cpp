#include "reference/values.hpp"
#include "support/expect.hpp"

using namespace test;

namespace {

/// Five clipped steps of a small model, against the same in PyTorch.
template <class Optimizer, class T>
void expect_training(
    const std::remove_cvref_t<decltype(std::declval<Optimizer>().options())>& options,
    std::span<const double> want) {
    xg::Rng rng;
    const xg::nn::Embedding<T> embedding(4, 3, rng);
    const xg::nn::LayerNorm<T> norm(3);
    const xg::nn::Linear<T> output(3, 2, rng);
    xg::Parameters<T> params;
    params.add("embedding", embedding.parameters());
    params.add("norm", norm.parameters());
    params.add("output", output.parameters());
    for (std::size_t k = 0; k < params.size(); ++k) {
        params[k].set_value(
            xg::reshape(xg::sin(1.3 * xg::arange<T>(params[k].size()) + k), params[k].shape()));
    }
    Optimizer opt(params, options);
    for (int step = 0; step < 5; ++step) {
        opt.zero_grad();
        const auto logits = output(xg::gelu(norm(embedding(xg::Indices({4}, {0, 2, 3, 2})))));
        xg::backward(xg::nn::cross_entropy(logits, xg::Indices({4}, {1, 0, 0, 1})));
        xg::optim::clip_grad_norm(params, 0.4);
        opt.step();
    }
    Values got;
    for (const auto& [name, var] : params) {
        const Values part = values_of(var);
        got.insert(got.end(), part.begin(), part.end());
    }
    CHECK(difference(got, {want.begin(), want.end()}, sizeof(T) == 4 ? 1e-5 : 1e-12, 1) == "");
}

}  // namespace

TEMPLATE_TEST_CASE("training matches PyTorch", "", float, double) {
    using T = TestType;
    using namespace xg::optim;
    expect_training<Sgd<T>, T>({.lr = 0.1}, reference::sgd);
    expect_training<Sgd<T>, T>({.lr = 0.1, .momentum = 0.9, .weight_decay = 0.1},
                               reference::sgd_momentum);
    expect_training<Sgd<T>, T>({.lr = 0.1, .momentum = 0.9, .nesterov = true},
                               reference::sgd_nesterov);
    expect_training<Adam<T>, T>({}, reference::adam);
    expect_training<Adam<T>, T>(
        {.lr = 0.1, .beta1 = 0.5, .beta2 = 0.9, .eps = 1e-3, .weight_decay = 0.1},
        reference::adam_tuned);
    expect_training<AdamW<T>, T>({.lr = 0.1}, reference::adamw);
}

TEST_CASE("Adam takes the same steps in a loop's body and in its tail") {
    for (const std::size_t size : {1, 8, 37}) {
        const xg::Var<double> p = leaf(Values(size, 1));
        xg::optim::Adam<double> opt({p}, {.lr = 0.1});
        for (const double gradient : {2.0, -1.0, 0.5}) {
            p.set_grad(gradient);
            opt.step();
        }
        CHECK_NEAR(p, 1e-10, (Values(size, 0.8393233821)));
        CHECK_VALUES(xg::max(p) - xg::min(p), {0});
    }
}

TEST_CASE("optimisers skip frozen and unused leaves, and step tied ones once") {
    const xg::Var<double> tied(1);
    const xg::Var<double> frozen(1);
    const xg::Var<double> unused(1);
    const std::vector leaves{tied, frozen, unused, tied};
    xg::optim::Sgd<double> opt(leaves, {.lr = 1, .weight_decay = 0.5});
    opt.set_lr(0.25);
    xg::backward(3 * tied + frozen);
    frozen.set_requires_grad(false);
    CHECK(xg::optim::clip_grad_norm(leaves, 10) == 3);
    opt.step();
    CHECK_VALUES(xg::stack({tied, frozen, unused}), {0.125, 1, 1});
}

TEST_CASE("clip_grad_norm copes with exploding gradients") {
    const xg::Var<float> w = leaf<float>({0, 0});
    w.set_grad(vec<float>({3e30, 4e30}));
    CHECK(difference({xg::optim::clip_grad_norm({w}, 1)}, {5e30}, 1e-6) == "");
    CHECK_NEAR(w.grad(), 1e-6, {0.6, 0.8});
    w.set_grad(vec<float>({inf, 1}));
    CHECK(xg::optim::clip_grad_norm({w}, 1) == inf);
    CHECK_VALUES(w.grad(), {inf, 1});
}

TEST_CASE("bad options are refused") {
    const xg::Var<double> w(1);
    CHECK_ERROR(NumericError, "Adam: beta2 must be in [0, 1), got 1",
                xg::optim::Adam<double>({w}, {.beta2 = 1}));
    CHECK_ERROR(NumericError, "Sgd: lr must be in [0, inf), got -1",
                xg::optim::Sgd<double>({w}, {.lr = -1}));
    CHECK_ERROR(NumericError, "set_lr", xg::optim::AdamW<double>({w}).set_lr(qnan));
    CHECK_ERROR(NumericError, "max_norm", xg::optim::clip_grad_norm({w}, -1));
    CHECK_ERROR(GraphError, "must be a leaf", xg::optim::Sgd<double>({w, w * 2}));
}

TEST_CASE("Sgd with nesterov and no momentum is plain SGD") {
    const xg::Var<double> w = leaf({1});
    xg::optim::Sgd<double> opt({w}, {.lr = 0.5, .nesterov = true});
    for (const double gradient : {2, 4}) {
        w.set_grad(vec({gradient}));
        opt.step();
    }
    CHECK_VALUES(w, {-2});
}
