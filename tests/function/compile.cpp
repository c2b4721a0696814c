// compile, and the planned executor under it and under Function.
#include "own_ops.hpp"
#include "support/allocator.hpp"
#include "support/expect.hpp"
#include "support/system.hpp"

using namespace test;

namespace compiling {

using V = xg::Var<double>;
using Model = std::function<V(const V&)>;

V rosenbrock(const V& x) {
    const V head = xg::slice(x, 0, xg::none, -1);
    return xg::sum(100 * xg::square(xg::slice(x, 0, 1, xg::none) - head * head) +
                   xg::square(1 - head));
}

/// The value, and then the gradient.
template <class T>
Values by_spans(const xg::Compiled<T>& c, const xg::Tensor<T>& x) {
    std::vector<T> gradient(x.size(), static_cast<T>(qnan));
    Values all{c.value_and_grad_into(x.to_vector(), gradient)};
    all.insert(all.end(), gradient.begin(), gradient.end());
    return all;
}

template <class F, class T>
Values by_vars(const F& f, const xg::Tensor<T>& x) {
    const auto [value, gradient] = xg::value_and_grad(f, x);
    Values all = values_of(gradient);
    all.insert(all.begin(), value.item());
    return all;
}

/// Compiles at one point, and compares with the function itself at two others.
void check_compiled(const Model& f, const xg::Shape& shape) {
    const auto c = xg::compile(f, wave(0, shape));
    for (const int k : {1, 2}) {
        const Values want = by_vars(f, wave(k, shape));
        CHECK(difference(by_spans(c, wave(k, shape)), want, 1e-13, 1) == "");
        CHECK(difference(by_vars(c, wave(k, shape)), want, 1e-13, 1) == "");
        const xg::NoGrad guard;
        CHECK(difference({c(wave(k, shape)).item()}, {want[0]}, 1e-13, 1) == "");
    }
}

struct Counted {
    static inline int calls = 0;
    static constexpr std::string_view name = "counted";
    static auto value(auto x) {
        ++calls;
        return 2 * x;
    }
    static auto partials(auto /*y*/, auto /*x*/) { return std::tuple{2.0}; }
};

/// An op whose only rule is on Vars.
class Squared : public xg::Op<double> {
public:
    std::string name() const override { return "squared"; }
    xg::Shape output_shape(std::span<const xg::Shape> inputs,
                           std::size_t /*output*/) const override {
        return inputs[0];
    }
    void forward(const xg::Forward<double>& c) const override {
        for (std::size_t i = 0; i < c.input(0).size(); ++i) {
            c.output().data()[i] += c.input(0).data()[i] * c.input(1).data()[i];
        }
    }
    void vjp(const xg::Vjp<double>& c) const override {
        c.add_to_grad(0, c.output_grad() * c.input(1));
        c.add_to_grad(1, c.output_grad() * c.input(0));
    }
};

TEST_CASE("a compiled function gives its value and gradient, and checks its arguments") {
    const auto c = xg::compile(rosenbrock, std::vector{0.0, 0.0});
    CHECK(by_spans(c, vec({-1, 2})) == Values{104, 396, 200});
    CHECK((c.input_shape() == xg::Shape{2} && c.output_shape().empty()));
    std::vector<double> both{-1, 2};
    CHECK(c.value_and_grad_into(both, both) == 104);
    CHECK(both == Values{396, 200});

    std::vector<double> three(3);
    CHECK_ERROR(ShapeError, "x must be [2], got [3]", c.value_and_grad_into(three, both));
    CHECK_ERROR(ShapeError, "gradient must be [2], got [3]", c.value_and_grad_into(both, three));
    CHECK_ERROR(ShapeError, "x must be [2], got [1, 2]", c(xg::zeros<double>({1, 2})));
    const auto vector = xg::compile([](const V& x) { return x * 2; }, both);
    CHECK_ERROR(ShapeError, "must be a scalar", vector.value_and_grad_into(Values(2), both));
    const auto branching = [](const V& x) -> V { return x[0].item() > 0 ? x[0] : x[1]; };
    CHECK_ERROR(GraphError, "where in place of if", xg::compile(branching, both));
    xg::Rng rng;
    const auto noisy = [&](const V& x) { return x * xg::normal<double>({2}, 0, 1, rng); };
    CHECK_ERROR(GraphError, "cannot be traced", xg::compile(noisy, both));
}

TEST_CASE("what a compiled function captures is a constant, and is worked on once") {
    const V w = leaf({2, 3});
    const V twice = 2 * w;
    xg::Tensor<double> offset = vec({1, 1});
    const auto c = xg::compile([&](const V& x) { return xg::sum(x * w * twice + offset); }, offset);
    w.set_value(0);
    offset.mutable_data()[0] = 100;
    CHECK(by_spans(c, vec({1, 10})) == Values{190, 8, 18});
    xg::backward(c(leaf({1, 10})));
    CHECK_VALUES(w.grad(), {0, 0});

    const xg::Elementwise<Counted> counted;
    const xg::Tensor<double> data = xg::ones<double>({40});
    const auto fused = xg::compile([&](const V& x) { return xg::sum(x * counted(data)); }, data);
    Counted::calls = 0;
    CHECK(by_spans(fused, data)[0] == 80);
    CHECK(Counted::calls == 0);
}

TEST_CASE("compiled functions equal their source") {
    const xg::Tensor<double> data = wave(5, {70, 6});
    const std::vector<Model> models{
        rosenbrock,
        [](const V& x) { return x[2]; },
        [](const V& x) { return xg::sum(xg::detach(x) * 2) + xg::sum(xg::ones_like(x)); },
        [](const V& /*x*/) { return xg::constant(3.0); },
        [](const V& x) { return xg::sum(xg::take(x, xg::argmax(xg::reshape(x, {2, 3}), 0), 0)); },
        [](const V& x) { return xg::cast<double>(xg::sum(xg::cast<float>(x > 0) * 2)) * x[0]; },
        [](const V& x) { return xg::sum(xg::apply(std::make_shared<Squared>(), x, x)); },
        [](const V& x) { return xg::mean(x * x) - xg::log(xg::sum(xg::exp(x))) * xg::max(x); },
        [](const V& x) {
            return xg::sum(xg::square(std::get<0>(xg::grad(xg::create_graph, rosenbrock(x), x))));
        },
        [&](const V& x) {
            const V z = xg::matmul(data, x);
            return xg::sum(xg::softplus(z) - xg::lgamma(2 + xg::exp(x[0])) * z) +
                   xg::sum(x * x) / 2;
        },
        [](const V& x) {  // a loop of scalars, and one of updates
            V level = x[0] * x[0];
            V path = xg::constant(xg::zeros<double>({80}));
            for (int t = 1; t < 80; ++t) {
                level = 0.1 + 0.5 * level + xg::square(x[t % 6]);
                path = xg::with_slice(std::move(path), 0, t, t + 1,
                                      xg::tanh(path[t - 1]) + xg::log(level));
            }
            return xg::sum(path * path) + level;
        },
        [](const V& x) {  // an old version that is read after its update
            const V old = xg::broadcast_to(x, {40, 6}) * 2;
            const V next = xg::with_slice(old, 0, 1, 2, x * x);
            return xg::sum(next * xg::flip(old, 0)) + xg::sum(xg::with_slice(next, 1, 0, 1, x[3]));
        }};
    for (std::size_t i = 0; i < models.size(); ++i) {
        CAPTURE(i);
        check_compiled(models[i], {6});
    }
    check_compiled([](const V& x) { return xg::sum(x); }, {0, 3});
    check_compiled([](const V& x) { return xg::sum(xg::logsumexp(xg::tanh(x), 1)); }, {50, 41});

    const auto two_outputs = [](const xg::Var<float>& x) {
        return xg::sum(xg::cast<double>(xg::apply<2>(std::make_shared<Scale>(3), x)[0]) * 2);
    };
    const auto c = xg::compile([&](const auto& x) { return xg::cast<float>(two_outputs(x)); },
                               vec<float>({0, 0}));
    CHECK(by_spans(c, vec<float>({1, 2})) == Values{18, 6, 6});
}

TEST_CASE("a compiled gradient is right wherever its buffer lies beside the scalars'") {
    for (int steps = 0; steps < 9; ++steps) {
        CAPTURE(steps);
        check_compiled(
            [&](const V& x) {
                V factor = x[0] * x[1];
                for (int i = 0; i < steps; ++i) {
                    factor = factor * x[1];
                }
                const V squashed = xg::tanh(x);
                return xg::sum(factor * squashed) + xg::sum(squashed * factor * squashed);
            },
            {40});
    }
}

TEST_CASE("compiling a loop of updates keeps no copy of each version") {
    constexpr int steps = 2000;
    const auto path = [](const V& x) {
        V y = xg::constant(xg::zeros<double>({steps, 4}));
        for (int i = 1; i < steps; ++i) {
            const V next = xg::tanh(y[i - 1] * 0.5 + x);
            y = xg::with_slice(std::move(y), 0, i, i + 1, next);
        }
        return xg::mean(y);
    };
    xg::reset_peak_memory();
    const std::size_t before = xg::memory_stats().live_bytes;
    check_compiled(path, {4});
    CHECK(xg::memory_stats().peak_bytes - before < std::size_t{steps} * steps * 32 / 8);
}

TEST_CASE("a compiled float gradient keeps its accuracy over many terms") {
    const auto c = xg::compile(
        [](const xg::Var<float>& x) {
            const xg::Var<float> inner = x * 1;
            xg::Var<float> total = xg::constant(0.0F);
            for (int i = 0; i < 10000; ++i) {
                total += 0.1 * x[0] + 0.1 * inner[1];
            }
            return total;
        },
        vec<float>({0, 0}));
    CHECK(difference(by_spans(c, vec<float>({0, 0})), {0, 1000, 1000}, 5e-6) == "");
}

TEST_CASE("a compiled function serves the solvers and higher derivatives") {
    const auto c = xg::compile(rosenbrock, vec({0, 0}));
    CHECK_NEAR(xg::minimize(c, vec({-1, 2})).x, 1e-8, {1, 1});
    CHECK_VALUES(xg::hessian(c, vec({1, 1})), {802, -400, -400, 200});
    const V x = leaf({1, 1});
    const auto [slope] = xg::grad(xg::create_graph, c(x), x);
    CHECK_VALUES(std::get<0>(xg::grad(slope[0], x)), {802, -400});
    const auto residuals = xg::compile([](const V& p) { return p * p - vec({4, 9}); }, x);
    CHECK_NEAR(xg::least_squares(residuals, vec({1, 1})).x, 1e-8, {2, 3});
    const auto outer = xg::compile([&](const V& p) { return c(residuals(p)); }, x);
    CHECK(by_spans(outer, vec({2, 3})) == Values{1, -8, 0});

    const auto root = xg::compile([](const V& p) { return xg::sum(xg::sqrt(p)); }, x);
    const xg::DetectAnomaly guard;
    CHECK_ERROR(NumericError, "sqrt", by_spans(root, vec({1, -1})));
}

TEST_CASE("a compiled call allocates nothing") {
    const xg::Tensor<double> data = wave(1, {300, 5});
    const auto on_ops = [&](const V& x) {
        return xg::max(xg::matmul(data, x)) + xg::sum(xg::concat({x, x * x}, 0));
    };
    for (const Model& f : {Model(rosenbrock), Model(on_ops)}) {
        const auto c = xg::compile(f, wave(2, {5}));
        const Values x{1, 2, 3, 4, 5};
        Values gradient(5);
        const std::size_t before = allocation_count();
        const double value = c.value_and_grad_into(x, gradient);
        const std::size_t after = allocation_count();
        CHECK(after == before);
        CHECK(difference({value}, {f(xg::constant(vec(x))).item()}, 1e-14) == "");
    }
    const auto c = xg::compile(rosenbrock, wave(2, {32}));
    const Values x(32);
    Values gradient(32);
    xg::reset_peak_memory();
    CHECK(c.value_and_grad_into(x, gradient) == 31);
    CHECK(xg::memory_stats().peak_bytes == xg::memory_stats().live_bytes);
}

TEST_CASE("threads may copy a compiled function, or share one") {
    const auto c = xg::compile(rosenbrock, vec({0, 0}));
    std::array<int, 4> wrong{};
    {
        Workers threads;
        for (int i = 0; i < 4; ++i) {
            threads.start([&, i, own = c] {
                for (int round = 0; round < 500; ++round) {
                    const Values got = by_spans(i < 2 ? own : c, vec({0, 1.0 * i}));
                    wrong[i] += got == Values{100.0 * i * i + 1, -2, 200.0 * i} ? 0 : 1;
                }
            });
        }
    }
    CHECK(wrong == std::array<int, 4>{});
}

TEST_CASE("a plan's memory is that of the arrays which live at once") {
    constexpr std::size_t bytes = std::size_t{8} << 14;
    const auto f = xg::trace_function<double>(
        [](V x) {
            for (int i = 0; i < 100; ++i) {
                x = xg::with_slice(x * 0.5, 0, i, i + 1, x[i] + 1);
            }
            return x;
        },
        xg::Input{"x", {1 << 14}});
    const xg::Tensor<double> x = xg::zeros<double>({1 << 14});
    xg::reset_peak_memory();
    const std::size_t before = xg::memory_stats().live_bytes;
    CHECK(f(x).value()(99) == 1);
    CHECK(xg::memory_stats().peak_bytes - before < 6 * bytes);
}

TEST_CASE("a statement keeps only the values that its gradients read") {
    const std::int64_t n = 3000;
    const xg::Tensor<double> t = wave(1, {n});
    const auto horner = [&](const V& c) {
        V p = c[0] + xg::zeros<double>({n});
        for (std::int64_t k = 1; k < c.shape(0); ++k) {
            p = p * t + c[k];
        }
        return V(xg::sum(xg::square(p + xg::sin(p) - p / 2)));
    };
    const xg::Tensor<double> start = wave(2, {40});
    const std::size_t before = xg::memory_stats().live_bytes;
    {
        const V loss = horner(V(start));
        CHECK(xg::memory_stats().live_bytes - before < 4 * n * sizeof(double));
    }

    // With u = p/2 + sin p, the gradient is 2·u·u'·tᵏ, and its own is 2·(u'² + u·u'')·tᵏ·tʲ.
    Values gradient(start.size());
    Values row(start.size());
    for (const double x : t.to_vector()) {
        double p = 0;
        for (const double c : start.to_vector()) {
            p = p * x + c;
        }
        const double u = p / 2 + std::sin(p);
        const double slope = 0.5 + std::cos(p);
        for (std::size_t k = 0; k < row.size(); ++k) {
            const double power = std::pow(x, static_cast<double>(row.size() - 1 - k));
            gradient[k] += 2 * u * slope * power;
            row[k] += 2 * (slope * slope - u * std::sin(p)) * power;
        }
    }
    const xg::Tensor<double> last = xg::eye<double>(40)[-1];
    const auto [value, first, second] = xg::value_grad_hvp(horner, start, last);
    CHECK(difference(values_of(first), gradient, 1e-11, 1) == "");
    CHECK(difference(values_of(second), row, 1e-11, 1) == "");
    gradient.insert(gradient.begin(), value.item());
    CHECK(difference(by_vars(horner, start), gradient, 1e-11, 1) == "");
    CHECK(difference(by_spans(xg::compile(horner, start), start), gradient, 1e-11, 1) == "");
}

}  // namespace compiling
