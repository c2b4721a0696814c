// Tracing bakes nothing in silently.
#include "own_ops.hpp"
#include "support/expect.hpp"

#include <future>

using namespace test;

namespace {

using Floats = xg::Var<float>;

xg::Function<float> trace_rows(const std::function<Floats(const Floats&)>& f,
                               const xg::Parameters<float>& params = {}) {
    return xg::trace_function<float>(f, params, xg::Input{"x", {xg::dynamic, 2}});
}

}  // namespace

#define CHECK_REFUSED(part, ...) \
    CHECK_ERROR(GraphError, part, trace_rows([&](const Floats& x) -> Floats { __VA_ARGS__; }))

TEST_CASE("tracing refuses what depends on a dynamic size") {
    CHECK_REFUSED("divide(x, 5) became divide(x, 12)", return x / x.shape(0));
    CHECK_REFUSED("reshape with -1", return xg::reshape(x, {x.size()}));
    CHECK_REFUSED("differs", return x + xg::ones<float>(x.shape()));
    CHECK_REFUSED("differs", return x.shape(0) > 8 ? x[0] : x[1]);
    CHECK_REFUSED(
        "differs", Floats s = x[0]; for (int i = 1; i < x.shape(0); ++i) { s += x[i]; } return s);
    CHECK_REFUSED("differs", return x / xg::slice(x, 0, 0, 4).shape(0));
    const auto ratio = [](const Floats& a, const Floats& b) {
        return xg::sum(a) * (a.size() / b.size());
    };
    CHECK_ERROR(GraphError, "differs",
                xg::trace_function<float>(ratio, xg::Input{"a", {xg::dynamic}},
                                          xg::Input{"b", {xg::dynamic}}));
    struct Forgetful : Scale {
        using Scale::Scale;
        xg::State state() const override { return {}; }
    };
    CHECK_REFUSED("state() leaves out",
                  return xg::apply<2>(std::make_shared<Forgetful>(1.0F * x.size()), x)[0]);
}

TEST_CASE("tracing refuses reads, random numbers and unlisted leaves") {
    xg::Rng rng;
    const Floats w = leaf<float>({1, 2});
    CHECK_REFUSED("item: this value depends", return xg::sum(x).item() > 0 ? x : x[0]);
    CHECK_REFUSED("operator()", return x * x.value()(0, 0));
    CHECK_REFUSED("to_vector", return x * xg::argmax(x, 1).to_vector()[0]);
    CHECK_REFUSED("xt", return x * xg::detach(x).value().xt());
    CHECK_REFUSED("random numbers", return x + xg::normal<float>({2}, 0, 1, rng));
    CHECK_REFUSED("dropout in training mode", return xg::nn::dropout(x, 0.5, rng));
    CHECK_REFUSED("apply_scalar cannot be traced",
                  return xg::apply_scalar([](auto /*in*/, auto /*out*/) {}, x, 1));
    CHECK_REFUSED("backward cannot be traced", xg::backward(xg::sum(x)); return x);
    CHECK_REFUSED("not one of its parameters", return x * w);
    const Floats outside = w * 2;
    CHECK_REFUSED("computed outside it", return x * outside);
    CHECK_REFUSED("set_value cannot be traced", w.set_value(0); return x);
    CHECK_ERROR(GraphError, "item",
                trace_rows([&](const Floats& x) -> Floats { return x * w[0].item(); }, {w}));

    CHECK_VALUES(w, {1, 2});
    CHECK(xg::normal<float>({2}, 0, 1, rng).size() == 2);
}

TEST_CASE("built-ins read sizes at run time, and checkpoint is inlined") {
    xg::Rng rng;
    const Floats w = leaf<float>({1, 2});
    const auto model = [&](const Floats& x) -> Floats {
        const Floats h = xg::checkpoint([&](const Floats& v) { return xg::sin(v * w); }, x);
        const Floats kept = xg::nn::dropout(h + xg::ones_like(x), 0.5, rng, false);
        const Floats picked = xg::take(w, xg::argmax(x, 1), 0);
        return xg::mean(xg::reshape(kept, {-1})) * xg::sum(xg::detach(x) * x) + xg::var(picked) +
               xg::cast<float>(xg::logsumexp(xg::cast<double>(x)));
    };
    const auto loaded = xg::Function<float>::load(trace_rows(model, {w}).to_bytes());
    for (const int rows : {1, 3, 700}) {
        const Floats x(xg::normal<float>({rows, 2}, 0, 1, rng));
        const auto [want_x, want_w] = xg::grad(model(x), x, w);
        const auto [got_x, got_w] = xg::grad(loaded(x), x, loaded.parameters()[0]);
        CHECK(xg::allclose(loaded(x), model(x)));
        CHECK(xg::allclose(got_x, want_x, 1e-4, 1e-5));
        CHECK(xg::allclose(got_w, want_w, 1e-4, 1e-5));
    }
}

TEST_CASE("inputs are checked, and their sizes can be chosen") {
    const auto late = [](const Floats& x) { return x[20]; };
    CHECK_ERROR(IndexError, "an Input's sizes", trace_rows(late));
    CHECK(xg::trace_function<float>(late,
                                    xg::Input{"x", {xg::dynamic}, {30, 40}})(xg::arange<float>(21))
              .item() == 20);
    CHECK_ERROR(ShapeError, "must differ",
                xg::trace_function<float>(late, xg::Input{"x", {xg::dynamic}, {30, 30}}));
    CHECK_ERROR(ShapeError, "xg::dynamic or not negative",
                xg::trace_function<float>(late, xg::Input{"x", {-2}}));
    CHECK_ERROR(GraphError, "a name of its own",
                xg::trace_function<float>(late, xg::Input{"", {30}}));
}

TEST_CASE("tracing refuses what another thread computes") {
    const auto elsewhere = [](const std::function<Floats()>& f) {
        return std::async(std::launch::async, f).get();
    };
    CHECK_REFUSED("another thread", return x * x + elsewhere([&] { return (5 * x * x).eval(); }));
    CHECK_REFUSED("another thread", return elsewhere([&] { return xg::cumsum(x, 1); }));
    CHECK_REFUSED("another thread", return x + elsewhere([&] { return x[0]; }));
    CHECK_REFUSED("another thread",
                  return x + elsewhere([&] { return xg::constant(x.value() * 2); }));
    CHECK_REFUSED("another thread", return x + elsewhere([&] {
                                               const xg::NoGrad guard;
                                               return (x * 2).eval();
                                           }));
    const Floats w = leaf<float>({1, 2});
    const auto scaled = [&](const Floats& x) -> Floats {
        return x * elsewhere([&] { return (w * 2).eval(); });
    };
    CHECK_ERROR(GraphError, "another thread", trace_rows(scaled, xg::Parameters<float>{w}));
}
