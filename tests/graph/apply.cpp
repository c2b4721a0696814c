// Array ops of one's own.
#include "support/expect_op.hpp"

using namespace test;
using Var = xg::Var<double>;

namespace {

/// a·b, elementwise, through xtensor.
template <class T>
struct Times : xg::Op<T> {
    std::string name() const override { return "times"; }
    xg::Shape output_shape(std::span<const xg::Shape> inputs,
                           std::size_t /*output*/) const override {
        return inputs[0];
    }
    void forward(const xg::Forward<T>& c) const override {
        c.output().xt() = c.input(0).xt() * c.input(1).xt();
    }
    void backward(const xg::Backward<T>& c) const override {
        c.input_grad(0).xt() += c.output_grad().xt() * c.input(1).xt();
        if (c.needs(1)) {
            c.input_grad(1).xt() += c.output_grad().xt() * c.input(0).xt();
        }
    }
    void jvp(const xg::Jvp<T>& c) const override {
        for (std::size_t i = 0; i < c.output().size(); ++i) {
            c.output_tangent().data()[i] = c.input_tangent(0).data()[i] * c.input(1).data()[i] +
                                           c.input(0).data()[i] * c.input_tangent(1).data()[i];
        }
    }
    void curvature(const xg::Curvature<T>& c) const override {
        c.input_grad(0).xt() += c.output_grad().xt() * c.input_tangent(1).xt();
        c.input_grad(1).xt() += c.output_grad().xt() * c.input_tangent(0).xt();
    }
};

/// An op whose directions are given as functions.
struct Probe : xg::Op<double> {
    std::function<void(const xg::Forward<double>&)> on_forward = [](const auto& /*c*/) {};
    std::function<void(const xg::Backward<double>&)> on_backward = [](const auto& /*c*/) {};

    std::string name() const override { return "probe"; }
    xg::Shape output_shape(std::span<const xg::Shape> /*inputs*/,
                           std::size_t output) const override {
        return {output + 1};
    }
    void forward(const xg::Forward<double>& c) const override { on_forward(c); }
    void backward(const xg::Backward<double>& c) const override { on_backward(c); }
    bool keeps_input(std::size_t /*i*/) const override { return false; }
};

}  // namespace

TEST_CASE("an array op of one's own") {
    own_ops<float>().add("times",
                         [](const xg::State& /*s*/) { return std::make_shared<Times<float>>(); });
    own_ops<double>().add("times",
                          [](const xg::State& /*s*/) { return std::make_shared<Times<double>>(); });
    Subject subject = subject_of<2>([]<class A>(const A& a, const auto& b) {
        return xg::apply(std::make_shared<Times<typename A::value_type>>(), a, b);
    });
    subject.order = 2;
    expect_subject(
        subject,
        [](const Inputs& x) { return map(x, [](const Values& v) { return v[0] * v[1]; }); },
        {{{}, {}}, {{17}, {17}}, {{3, 5}, {3, 5}}}, {});
}

TEST_CASE("an op with several outputs, Indices, saved arrays and scratch") {
    const auto op = std::make_shared<Probe>();
    // With v = x[i], the outputs are [v], [v², 0] and [0, 0, 0].
    op->on_forward = [](const xg::Forward<double>& c) {
        double* value = c.scratch({1}).data();
        *value = c.input(0).data()[*c.indices(1).data()];
        *c.output(0).data() = *value;
        *c.output(1).data() = *value * *value;
        *c.save({}).data() = 2 * *value;
    };
    op->on_backward = [](const xg::Backward<double>& c) {
        CHECK((c.needs(0) && !c.needs(1) && c.input_shape(0) == xg::Shape{2} &&
               *c.output(1).data() == 25));
        CHECK(xt::sum(xt::abs(c.output_grad(2).xt()))() == 0);
        c.input_grad(0).data()[*c.indices(1).data()] +=
            *c.output_grad(0).data() + *c.output_grad(1).data() * *c.saved(0).data();
    };
    const Var x = leaf({3, 5});
    const auto [first, second, third] = xg::apply<3>(op, x, xg::Indices({}, {1}));
    CHECK_VALUES(second, {25, 0});
    CHECK(third.shape() == xg::Shape{3});
    xg::backward(first[0] + 100 * second[0]);
    CHECK_VALUES(x.grad(), {0, 1001});
}

TEST_CASE("input gradients never alias") {
    const auto op = std::make_shared<Probe>();
    op->on_backward = [](const xg::Backward<double>& c) {
        const std::array gradients{c.input_grad(0).data(), c.input_grad(1).data(),
                                   c.input_grad(2).data()};
        const std::array before{gradients[0][1], gradients[1][1], gradients[2][0]};
        gradients[0][1] = before[0] + 1;
        gradients[1][1] = before[1] + 10;
        gradients[2][0] = before[2] + 100;
    };
    const Var x = leaf({0, 0});
    xg::backward(xg::apply(op, x, x, x[1]));
    CHECK_VALUES(x.grad(), {0, 111});
}

TEST_CASE("an op's mistakes are errors that name it") {
    const auto op = std::make_shared<Probe>();
    const Var x = leaf({1});
    op->on_backward = [](const auto& c) { c.input(0); };
    CHECK_ERROR(GraphError, "probe: input 0 was not kept", xg::backward(xg::apply(op, x)));
    op->on_forward = [](const auto& c) { c.input(1); };
    CHECK_ERROR(IndexError, "probe: there is no input 1, only 1", xg::apply(op, x));
    op->on_forward = [](const auto& c) { c.indices(0); };
    CHECK_ERROR(GraphError, "probe: input 0 must be Indices", xg::apply(op, x));
    CHECK_ERROR(GraphError, "apply: the op is null", xg::apply(std::shared_ptr<Probe>(), x));
    xg::backward(x * 2);
    CHECK_VALUES(x.grad(), {2});
}

TEST_CASE("a long loop with an op of one's own holds no more memory than a short one", "[slow]") {
    const auto op = std::make_shared<Times<double>>();
    const Var w = leaf({1, 2});
    std::size_t early = 0;
    for (int i = 0; i < 100000; ++i) {
        xg::backward(xg::sum(xg::apply(op, w, w)));
        early = i == 0 ? xg::memory_stats().live_bytes : early;
    }
    CHECK(xg::memory_stats().live_bytes == early);
    CHECK_VALUES(w.grad(), {2e5, 4e5});
}
