// Derivatives that are Vars. The shared op test checks three orders of every op.
#include "reference/higher.hpp"
#include "support/expect.hpp"

#include <xgrad/function/catalogue.hpp>

#include <future>

using namespace test;

namespace {

using Real = xg::Var<double>;

Real slope_of(const Real& y, const Real& x) {
    return std::get<0>(xg::grad(xg::create_graph, xg::sum(y), x));
}

/// As an expression would, but without compiling one for each op.
Real op_named(const char* name, const std::vector<Real>& x) {
    namespace detail = xg::detail;
    detail::Operands<2> operands;
    std::vector<const detail::OpInfo*> tree(x.size());
    for (const Real& operand : x) {
        operands.push(name, detail::handle_of(operand));
    }
    tree.push_back(detail::find_elementwise<double>(name));
    return detail::wrap<Real>(detail::interpret<double, xg::Cpu>(
        std::make_shared<detail::OwnedCode>(tree), operands, nullptr, {}));
}

/// x³.
struct WithoutRule : xg::Op<double> {
    std::string name() const override { return "cube"; }
    xg::Shape output_shape(std::span<const xg::Shape> inputs, std::size_t /*k*/) const override {
        return inputs[0];
    }
    void forward(const xg::Forward<double>& c) const override {
        const auto x = c.input(0);
        std::transform(x.data(), x.data() + x.size(), c.output().data(),
                       [](double v) { return v * v * v; });
    }
};

struct CubeOnVars : WithoutRule {
    void vjp(const xg::Vjp<double>& c) const override {
        c.add_to_grad(0, 3 * c.output_grad() * xg::square(c.input(0)));
    }
};

struct WrongShape : CubeOnVars {
    void vjp(const xg::Vjp<double>& c) const override {
        c.add_to_grad(0, xg::sum(c.output_grad()));
    }
};

/// The same with kernels alone.
struct CubeKernels : WithoutRule {
    void backward(const xg::Backward<double>& c) const override {
        *c.input_grad(0).data() += 3 * *c.output_grad().data() * std::pow(*c.input(0).data(), 2);
    }
    void jvp(const xg::Jvp<double>& c) const override {
        *c.output_tangent().data() =
            3 * *c.input_tangent(0).data() * std::pow(*c.input(0).data(), 2);
    }
    void curvature(const xg::Curvature<double>& c) const override {
        *c.input_grad(0).data() +=
            6 * *c.output_grad().data() * *c.input(0).data() * *c.input_tangent(0).data();
    }
};

}  // namespace

TEST_CASE("higher derivatives match mpmath at ties, zeros and tails") {
    for (const auto& [op, at, want] : reference::higher()) {
        CAPTURE(op, at);
        const std::vector<Real> x(at.begin(), at.end());
        const Real y = op_named(op, x);
        Values got;
        if (x.size() == 1) {
            for (Real d = y; got.size() < 4;) {
                got.push_back((d = slope_of(d, x[0])).item());
            }
        }
        // Either operand may come first.
        for (const char* path : {"aa", "ab", "bb", "aaa", "aba", "bab", "bbb"}) {
            Real d = y;
            Real other = y;
            for (std::size_t i = 0, n = std::strlen(path); i < n && x.size() == 2; ++i) {
                d = slope_of(d, x[path[i] - 'a']);
                other = slope_of(other, x[path[(i + 1) % n] - 'a']);
            }
            if (x.size() == 2) {
                got.push_back(d.item());
                CHECK(difference({other.item()}, {d.item()}, 1e-12,
                                 want[got.size() - 1] == 0 ? 1e-3 : 0) == "");
            }
        }
        for (std::size_t i = 0; i < want.size(); ++i) {
            CAPTURE(i);
            CHECK(difference({got[i]}, {want[i]}, 1e-12, want[i] == 0 ? 1e-3 : 0) == "");
        }
    }
}

TEST_CASE("zero wins in second derivatives too") {
    const auto f = [](const auto& x) { return x * (2 - pow(x, 1.3)); };
    CHECK_VALUES(xg::hessian(f, vec({0})), {0});
    const auto scalar = [&](const Real& x) {
        return xg::apply_scalar([&](auto in, auto out) { out[0] = f(in[0]); }, x, 1);
    };
    CHECK_VALUES(xg::hessian(scalar, vec({0})), {0});
    const Real x = leaf({0});
    const Real first = slope_of(scalar(x), x);
    CHECK_VALUES(first, {2});
    CHECK_ERROR(GraphError, "apply_scalar: has second derivatives only within",
                xg::backward(first));
}

TEST_CASE("a product has its derivatives at any number of zeros") {
    for (std::int64_t zeros = 1; zeros <= 5; ++zeros) {
        const Real x(xg::with_slice(xg::full<double>({6}, 3), 0, 0, zeros, 0));
        Real d = xg::prod(x);
        for (std::int64_t i = 0; i < zeros; ++i) {
            CHECK(d.item() == 0);
            d = slope_of(d, x)[i];
        }
        CHECK(d.item() == std::pow(3, 6 - zeros));
    }
}

TEST_CASE("a product keeps its higher derivatives where a factor is tiny") {
    const auto f = [](const Real& x) { return xg::prod(x); };
    CHECK_NEAR(xg::hessian(f, vec({1e-17, 0.3, 0.7})), 1e-15,
               {0, 0.7, 0.3, 0.7, 0, 1e-17, 0.3, 1e-17, 0});
    const Real x = leaf({1e-9, 0.3, 0.7});
    CHECK_VALUES(slope_of(slope_of(slope_of(f(x), x), x), x), {2, 2, 2});
}

TEST_CASE("a checkpoint does not change a function that takes a derivative") {
    const Real w(2);
    const auto f = [&](const Real& h) { return slope_of(h * w, w); };  // 3w², for h = w²
    const Real y = xg::checkpoint(f, w * w);
    CHECK_VALUES(y, {12});
    CHECK_VALUES(slope_of(y, w), {12});
    const auto by_first = [](const Real& a, const Real& b) {
        return xg::constant(std::get<0>(xg::grad(a * b, a)));
    };
    CHECK_VALUES(xg::checkpoint(by_first, w, w), {4});
    CHECK_VALUES(xg::checkpoint([&](const Real& a) { return xg::checkpoint(f, a); }, w * w), {12});
}

TEST_CASE("create_graph works under backward, in other derivatives, and in the solvers") {
    const Real w(2);
    const Real x = leaf({1, 3});
    xg::backward(xg::sum(xg::square(slope_of(w * x * x, x))));  // Σ (2wx)²
    CHECK_VALUES(w.grad(), {160});
    CHECK_VALUES(x.grad(), {32, 96});

    const Real spent = w * 2;
    xg::backward(spent);
    const auto f = [&](const Real& v) -> Real {  // Σ (4v³ - 4)²
        return xg::sum(xg::square(slope_of(xg::square(v * v), v) - spent));
    };
    CHECK_VALUES(std::get<1>(xg::value_and_grad(f, vec({2}))), {2688});
    CHECK_VALUES(xg::hessian(f, vec({2})), {7296});
    const auto [value, gradient, product] = xg::value_grad_hvp(f, vec({2}), vec({10}));
    CHECK(Values{value.item(), gradient.item(), product.item()} == Values{784, 2688, 72960});
    CHECK_NEAR(xg::minimize(f, vec({2})).x, 1e-8, {1});
}

TEST_CASE("create_graph follows seeds, tangents, intermediates, casts and checkpoints") {
    const Real x = leaf({1, 2});
    const Real s = leaf({3, 4});
    const Real h = x * x;
    const auto [by_h, by_x, by_s] = xg::vjp(xg::create_graph, h * h, s, h, x, s);
    CHECK_VALUES(by_h, {6, 32});
    CHECK_VALUES(by_x, {12, 128});
    CHECK((!by_s.requires_grad() && values_of(by_s) == Values{0, 0}));
    CHECK_VALUES(slope_of(by_x, s), {4, 32});
    CHECK_VALUES(slope_of(xg::jvp(xg::create_graph, h * h, h, s), s), {2, 8});

    const xg::Var<float> low = xg::square(xg::cast<float>(h));
    CHECK_VALUES(slope_of(xg::cast<double>(xg::jvp(xg::create_graph, low, x, s)), x), {36, 192});

    const Real kept =
        xg::checkpoint([&](const Real& a, const Real& b) { return a * b * s * a; }, x, x);
    const Real first = slope_of(kept, x);
    CHECK_VALUES(slope_of(first, x), {18, 48});
    CHECK_VALUES(slope_of(first, s), {3, 12});

    CHECK_ERROR(GraphError, "Var 0 is a constant",
                xg::grad(xg::create_graph, xg::sum(h), xg::detach(x)));
    CHECK_ERROR(ShapeError, "jvp: v must be [2], got [1]",
                xg::jvp(xg::create_graph, h, x, vec({1})));
    CHECK_ERROR(ShapeError, "vjp: seed must be [2]", xg::vjp(xg::create_graph, h, vec({1}), x));
}

TEST_CASE("threads take recorded derivatives of one graph") {
    const Real x(wave(1, {50}));
    const Real y = xg::sin(x) * x;
    std::vector<std::future<Real>> results;
    results.reserve(4);
    for (int i = 0; i < 4; ++i) {
        results.push_back(
            std::async(std::launch::async, [&] { return slope_of(slope_of(y, x), x); }));
    }
    for (auto& result : results) {
        CHECK(xg::allclose(result.get(), 2 * xg::cos(x) - y, 0, 1e-14));
    }
}

TEST_CASE("an op's rule on Vars serves every mode and order") {
    const Real x = leaf({2});
    const Real y = xg::apply(std::make_shared<CubeOnVars>(), x);
    CHECK_VALUES(std::get<0>(xg::grad(y, x)), {12});
    CHECK_VALUES(xg::jvp(xg::create_graph, y, x, vec({1})), {12});
    CHECK_VALUES(slope_of(slope_of(slope_of(y, x), x), x), {6});
    CHECK_ERROR(GraphError, "cube: has neither a backward nor a vjp rule",
                xg::backward(xg::apply(std::make_shared<WithoutRule>(), x)));
    CHECK_ERROR(ShapeError, "the gradient of input 0 must be [1], got []",
                xg::backward(xg::apply(std::make_shared<WrongShape>(), x)));
}

TEST_CASE("an op's kernels serve two orders, and the third is an error") {
    const Real x = leaf({2});
    const Real second = slope_of(slope_of(xg::apply(std::make_shared<CubeKernels>(), x), x), x);
    CHECK_VALUES(second, {12});
    CHECK_ERROR(GraphError, "cube: has no vjp rule on Vars", xg::backward(second));
}

TEST_CASE("derivatives are traced, saved and loaded, at any size") {
    const Real w({2, 3}, {0.1, -0.2, 0.3, 0.4, 0.5, -0.6});
    xg::Parameters<double> parameters;
    parameters.add("w", w);
    const auto f = [&](const Real& x, const Real& other) -> Real {
        const Real own(other.value());
        const Real energy = xg::mean(xg::tanh(xg::matmul(xg::flip(x, 0) * other * own, w)));
        const auto [force, by_own] = xg::grad(xg::create_graph, energy, x, own);
        const auto curved = [&](const Real& v) -> Real { return xg::sum(xg::sin(v) * other); };
        return xg::jvp(xg::create_graph, force, x, by_own) + force + xg::hvp(curved, x, other);
    };
    const auto traced = xg::trace_function<double>(f, parameters, xg::Input{"x", {xg::dynamic, 2}},
                                                   xg::Input{"other", {xg::dynamic, 2}});
    const auto loaded = xg::Function<double>::load(traced.to_bytes());
    const auto nested =
        xg::trace_function<double>([&](const Real& x) { return loaded(x, x); }, loaded.parameters(),
                                   xg::Input{"x", {xg::dynamic, 2}});
    const xg::Tensor<double> points = wave(1, {7, 2});
    const Real x(points);
    const Real want = f(x, Real(points));
    const auto [by_w] = xg::grad(xg::sum(want), w);

    // One Var for both arguments, a Tensor, and no graph at all.
    for (const Real& got : {loaded(x, x), loaded(points, points), nested(points)}) {
        CHECK(xg::allclose(got, want, 0, 1e-15));
        CHECK(xg::allclose(std::get<0>(xg::grad(xg::sum(got), loaded.parameters()["w"])), by_w, 0,
                           1e-15));
    }
    loaded.parameters()["w"].set_requires_grad(false);
    CHECK_FALSE(loaded(points, points).requires_grad());
    const xg::NoGrad guard;
    CHECK(xg::allclose(loaded(x, x), want, 0, 1e-15));

    const auto by_constant = [&](const Real& v) {
        const Real inner(1.0);
        return slope_of(xg::sin(inner) * v, inner);
    };
    CHECK_ERROR(GraphError, "make it an Input or a parameter",
                xg::trace_function<double>(by_constant, xg::Input{"v", {2}}));
}
