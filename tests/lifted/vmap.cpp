// vmap and reverse-mode apply_scalar as graph nodes. robust/random_scalar_code.cpp has their
// branches.
#include "support/expect.hpp"

#include <future>

using namespace test;

namespace {

using Rows = xg::Var<double>;

/// Looks a level up by value, then takes as many steps as the row needs.
const auto decay = [](auto item, auto shared, auto out) {
    auto level = shared[1 + static_cast<int>(item[0] * item[0] * 4)];
    while (abs(level) > 0.05) {
        level *= 0.5 + 0.1 * sin(shared[0] * item[1]);
        out[1] += level * item[0];
    }
    out[0] = item[1] > 0 ? log(item[1]) * level : shared[0];
};

/// The same for the table in x's last elements, row by row.
const auto decay_of_all = [](auto in, auto out) {
    for (std::size_t at = 0; at < out.size(); at += 2) {
        decay(in.subspan(6 + at, 2), in.first(6), out.subspan(at, 2));
    }
};

Rows by_vmap(const Rows& x) {
    return xg::reshape(xg::vmap(decay, xg::reshape(xg::slice(x, 0, 6, xg::none), {-1, 2}),
                                xg::slice(x, 0, 0, 6), 2),
                       {-1});
}

Rows by_tape(const Rows& x) {
    return xg::apply_scalar(decay_of_all, x, x.size() - 6, xg::reverse_mode);
}

Rows by_duals(const Rows& x) {
    return xg::apply_scalar(decay_of_all, x, x.size() - 6);
}

}  // namespace

TEST_CASE("vmap and reverse mode agree with Duals to the second order") {
    const auto f = GENERATE(&by_vmap, &by_tape);
    const xg::Tensor<double> x = wave(1, {6 + 2 * GENERATE(1, 19)});
    const auto expect = [&](auto derivative) {
        CHECK(difference(values_of(derivative(f)), values_of(derivative(&by_duals)), 1e-12, 1) ==
              "");
    };
    const auto loss = [](auto g) {
        return [g](const Rows& p) { return xg::sum(xg::square(g(p))); };
    };
    expect([&](auto g) { return g(xg::constant(x)); });
    expect([&](auto g) { return xg::jacobian(g, x); });
    expect([&](auto g) { return std::get<1>(xg::jvp(g, x, xg::cos(x))); });
    expect([&](auto g) { return xg::hessian(loss(g), x); });
}

TEST_CASE("vmap shares many rows among threads") {
    const xg::Tensor<double> x = wave(2, {6 + 2 * 2501});
    const auto gradient = [&](auto f) {
        return values_of(
            std::get<1>(xg::value_and_grad([&](const Rows& p) { return xg::sum(f(p)); }, x)));
    };
    const Threads threads(GENERATE(1, 3));
    CHECK(difference(gradient(by_vmap), gradient(by_tape), 1e-11, 1) == "");
}

TEST_CASE("vmap holds one pack's tape, and sums floats without drift") {
    const Threads threads(1);
    const xg::Var<float> rate(0.1F);
    const xg::Tensor<float> items = xg::ones<float>({400000});
    const auto code = [](auto item, auto shared) { return shared[0] * shared[0] * item[0]; };
    xg::reset_peak_memory();
    const std::size_t before = xg::memory_stats().live_bytes;
    xg::backward(xg::sum(xg::vmap(code, items, rate)));
    CHECK(xg::memory_stats().peak_bytes - before < 4 * items.size() * sizeof(float));
    CHECK_NEAR(rate.grad(), 1e-5, {80000});
}

TEST_CASE("the solvers run on vmap and on a tape") {
    const xg::Tensor<double> t = xg::arange<double>(30) / 10;
    const auto model = [](auto item, auto p) { return p[0] * exp(-p[1] * item[0]); };
    const xg::Tensor<double> y = xg::vmap(model, t, vec({2.5, 1.3}));
    CHECK_NEAR(
        xg::least_squares([&](const Rows& p) { return xg::vmap(model, t, p) - y; }, vec({1, 1})).x,
        1e-9, {2.5, 1.3});

    const auto valley = [](const Rows& p) {
        const Values weights(p.size(), 100);  // dies before the sweep
        const auto code = [&](auto in, auto out) {
            for (std::size_t i = 1; i < in.size(); ++i) {
                out[0] +=
                    weights[i] * pow(in[i] - in[i - 1] * in[i - 1], 2) + pow(1 - in[i - 1], 2);
            }
        };
        return xg::apply_scalar(code, p, 1, xg::reverse_mode)[0];
    };
    CHECK(xg::allclose(xg::minimize(valley, xg::zeros<double>({50})).x, xg::ones<double>({50})));
    CHECK_VALUES(xg::hessian(valley, vec({1, 1})), {802, -400, -400, 200});
}

TEST_CASE("a taped node serves other threads, and refuses other tapes") {
    const Rows x = leaf({3});
    const auto cube = [](auto in, auto out) { out[0] = in[0] * in[0] * in[0]; };
    const Rows y = std::async(std::launch::async, [&] {
                       return xg::apply_scalar(cube, x, 1, xg::reverse_mode);
                   }).get();
    const auto [slope] = xg::grad(xg::create_graph, y, x);
    CHECK_VALUES(slope, {27});
    CHECK_ERROR(GraphError, "second derivatives only within", xg::grad(slope, x));

    xg::Tape<double> tape;
    const xg::Real<double> outer = tape.input(2);
    const auto leaking = [&](auto /*in*/, auto out) { out[0] = outer; };
    CHECK_ERROR(GraphError, "apply_scalar: a Real is from another tape",
                xg::apply_scalar(leaking, x.value(), 1, xg::reverse_mode));
    tape.backward(outer * outer);
    CHECK(tape.grad(outer) == 4);
}

TEST_CASE("vmap refuses what it cannot do") {
    double scale = 2;
    const auto code = [&](auto item, auto /*shared*/) {
        if (item[0] > 100) {
            throw xg::NumericError("too large");
        }
        return scale * item[0];
    };
    const Rows x = leaf({1, 2});
    const Rows y = xg::vmap(code, x, vec({}));
    scale = 3;
    CHECK_ERROR(GraphError, "vmap: the code did not repeat itself", xg::backward(xg::sum(y)));
    CHECK_ERROR(NumericError, "too large", xg::vmap(code, leaf({1, 2, 101}), vec({})));
    CHECK_ERROR(ShapeError, "items must be [n, k] or [n]", xg::vmap(code, x[0], vec({})));
    CHECK_ERROR(
        GraphError, "vmap cannot be traced",
        xg::trace_function<double>([&](const Rows& v) { return xg::vmap(code, v, vec({})); },
                                   xg::Input{"x", {2}}));
    const Rows none = leaf({});
    CHECK_VALUES(xg::backward(xg::sum(xg::vmap(code, none, x))), {0});
}
