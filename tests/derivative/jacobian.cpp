// Jacobians and Hessians. The shared op test checks jvp and hvp for every op.
#include "support/expect.hpp"
#include "support/files.hpp"

using namespace test;

namespace {

using Doubles = xg::Var<double>;
using Map = std::function<Doubles(const Doubles&)>;

/// As in tests/reference/make_files.py.
Doubles mixture(const Doubles& x) {
    const Doubles a = xg::tanh(xg::linear(x, x)) / 4 + 2 * xg::eye<double>(3);
    const Doubles general = a + xg::slice(x, 1, 1, xg::none) / 5;
    const Doubles solved = xg::cholesky_solve(xg::cholesky(a), x) + xg::solve(general, xg::sin(x));
    const Doubles scalars = xg::logdet(general) * xg::trace(xg::tril(xg::inv(general))) +
                            xg::nn::cross_entropy(solved, xg::Indices({3}, {3, 0, 1}));
    const Doubles rows =
        xg::softmax(solved, 1) * xg::prod(x, 1, xg::keep_dims) + xg::stddev(x, 0) * scalars;
    const Doubles special = xg::lgamma(x + 2) * xg::atan2(x, rows + 3) + xg::pow(x + 2, rows);
    return xg::concat({xg::cumsum(rows, 1), special * xg::max(x), xg::flip(xg::gelu(x), 1)}, 0);
}

/// Three copies of its input, with no rule beyond backward.
struct Thrice : xg::Op<double> {
    static inline int backward_calls = 0;
    bool linear = false;

    std::string name() const override { return "thrice"; }
    bool is_linear() const override { return linear; }
    xg::Shape output_shape(std::span<const xg::Shape> /*inputs*/,
                           std::size_t /*k*/) const override {
        return {3};
    }
    void forward(const xg::Forward<double>& c) const override {
        std::fill_n(c.output().data(), 3, *c.input(0).data());
    }
    void backward(const xg::Backward<double>& c) const override {
        ++backward_calls;
        *c.input_grad(0).data() +=
            std::accumulate(c.output_grad().data(), c.output_grad().data() + 3, 0.0);
    }
};

}  // namespace

TEST_CASE("Jacobians, forward and backward, and Hessians match PyTorch") {
    const xg::Safetensors file(reference_file("derivatives.safetensors"));
    const xg::Tensor<double> x = wave(1, {3, 4});
    const auto [y, forward] = xg::value_and_jacobian(Map(mixture), x);
    CHECK(xg::allclose(y, file.get<double>("y"), 0, 1e-9));
    CHECK(xg::allclose(forward, file.get<double>("jacobian"), 0, 1e-9));
    const Map one_row = [](const Doubles& v) { return mixture(v)[4]; };
    CHECK(xg::allclose(xg::jacobian(one_row, x), file.get<double>("jacobian")[4], 0, 1e-9));
    const Map scalar = [](const Doubles& v) -> Doubles { return xg::logsumexp(mixture(v)); };
    CHECK(xg::allclose(xg::hessian(scalar, x), file.get<double>("hessian"), 0, 1e-9));
}

TEST_CASE("a long logsumexp has its curvature") {
    const xg::Tensor<double> x = wave(1, {2000});
    const xg::Tensor<double> v = wave(2, {2000});
    const xg::Tensor<double> p = xg::softmax(x, 0);
    const Map f = [](const Doubles& z) -> Doubles { return xg::logsumexp(z); };
    CHECK(xg::allclose(xg::hvp(f, x, v), p * (v - xg::sum(p * v)), 0, 1e-15));
}

TEST_CASE("second derivatives keep curvature and respect masks") {
    const auto second = [](const Map& f, const Values& x) { return xg::hessian(f, vec(x)); };
    CHECK_VALUES(second([](const Doubles& x) { return xg::square(xg::sin(x)).eval(); }, {0}), {2});
    CHECK_VALUES(second([](const Doubles& x) { return xg::square(xg::sin(x).eval()).eval(); }, {0}),
                 {2});
    CHECK_VALUES(second(
                     [](const Doubles& x) {
                         return xg::sum(xg::where(x > 0, xg::log(x).eval(), x * x)).eval();
                     },
                     {0, 2}),
                 {2, 0, 0, -0.25});
    CHECK_VALUES(
        second([](const Doubles& x) { return xg::sum(xg::pow(x, vec({1, 2}))).eval(); }, {0, 0}),
        {0, 0, 0, 2});
    CHECK_VALUES(
        second([](const Doubles& x) { return xg::sum(xg::softplus(x)).eval(); }, {0, -800}),
        {0.25, 0, 0, 0});
    const Map product = [](const Doubles& x) { return xg::prod(x).eval(); };
    CHECK_VALUES(second(product, {0, 2, 3}), {0, 3, 2, 3, 0, 0, 2, 0, 0});
    CHECK_VALUES(second(product, {0, 0, 3}), {0, 3, 0, 3, 0, 0, 0, 0, 0});
    const Map root = [](const Doubles& x) { return xg::sqrt(x).eval(); };
    CHECK_VALUES(std::get<1>(xg::jvp(root, vec({0, 4}), vec({0, 1}))), {0, 0.25});
}

TEST_CASE("captured Vars are constants, and checkpoints and casts pass") {
    const Doubles w(3);
    const Doubles spent = w * 2;
    xg::backward(spent);
    w.zero_grad();
    const Map f = [&](const Doubles& x) {
        const Doubles cubed = xg::checkpoint([&](const Doubles& v) { return w * v * v * v; }, x);
        return xg::cast<double>(xg::square(xg::cast<float>(x))) + cubed * spent;
    };
    const xg::NoGrad guard;
    CHECK((xg::jacobian(f, vec({2})).shape() == xg::Shape{1, 1}));
    CHECK_VALUES(std::get<1>(xg::jvp(f, vec({2}), vec({1}))), {220});
    CHECK_VALUES(xg::hvp(f, vec({2}), vec({10})), {2180});
    CHECK_VALUES(std::get<1>(xg::value_and_grad(f, vec({2}))), {220});
    CHECK_VALUES(w.grad(), {0});

    const Map identity = [](const Doubles& x) { return x; };
    const Map ignores = [&](const Doubles& /*x*/) { return w; };
    CHECK_VALUES(xg::jacobian(identity, vec({5, 6})), {1, 0, 0, 1});
    CHECK_VALUES(std::get<1>(xg::jvp(identity, vec({5}), vec({7}))), {7});
    CHECK_VALUES(xg::hessian(identity, vec({5})), {0});
    CHECK_VALUES(xg::hessian(ignores, vec({5})), {0});
    CHECK_VALUES(xg::jacobian(ignores, vec({5, 6})), {0, 0});
    CHECK_ERROR(ShapeError, "hessian: the root must be a scalar",
                xg::hessian(identity, vec({5, 6})));
    CHECK_ERROR(ShapeError, "jvp: v must be [2], got [1]",
                xg::jvp(identity, vec({5, 6}), vec({1})));
}

TEST_CASE("jacobian goes forward where it can, and a missing rule names its op") {
    const auto op = std::make_shared<Thrice>();
    const Map f = [&](const Doubles& x) { return xg::apply(op, x); };
    CHECK_ERROR(GraphError, "thrice: has no jvp rule", xg::jvp(f, vec({1}), vec({1})));
    Thrice::backward_calls = 0;
    CHECK_VALUES(xg::jacobian(f, vec({1})), {1, 1, 1});
    CHECK(Thrice::backward_calls == 3);
    op->linear = true;
    CHECK_VALUES(xg::jacobian(f, vec({1})), {1, 1, 1});
    CHECK(Thrice::backward_calls == 3);

    xg::Rng rng;
    const xg::nn::Gru<double> rnn(1, 2, rng, {.bidirectional = true});
    const Map states = [&](const Doubles& x) { return rnn(x).h; };
    const Map last = [&](const Doubles& x) { return states(x)[1][0][0]; };
    const xg::Tensor<double> x = wave(0, {3, 1, 1});
    CHECK(xg::allclose(xg::jacobian(states, x)[1][0][0], xg::jacobian(last, x), 0, 1e-14));
}
