// odeint and root against closed forms and finite differences.
#include "../../bench/equations.hpp"
#include "support/expect.hpp"

#include <xgrad/ode.hpp>

using namespace test;

namespace equations {

using V = xg::Var<double>;
using Tensor = xg::Tensor<double>;
using Model = std::function<V(const V&)>;

#ifdef XGRAD_HAS_SUNDIALS
const std::vector<bool> methods{false, true};
#else
const std::vector<bool> methods{false};
#endif

Values gradient_of(const Model& f, const Tensor& x) {
    return values_of(std::get<1>(xg::value_and_grad(f, x)));
}

/// Along x[i], by a step in proportion to it.
double slope_of(const Model& f, const Tensor& x, std::size_t i, double share) {
    const Tensor step = share * x * xg::equal(xg::arange<double>(x.size()), i);
    return (f(xg::constant(x + step)).item() - f(xg::constant(x - step)).item()) / (2 * step(i));
}

/// The value, the Jacobian in both modes, and the Hessian of a weighted sum.
void check_same(const Model& f, const Model& exact, const Tensor& x, double tolerance) {
    const auto same = [&](const Tensor& got, const Tensor& want) {
        return difference(values_of(got), values_of(want), tolerance, 1);
    };
    const auto weighted = [](const Model& g) -> Model {
        return [g](const V& at) {
            const V y = g(at);
            return V(xg::sum(wave(1, y.shape()) * y * y));
        };
    };
    CHECK(same(f(xg::constant(x)).value(), exact(xg::constant(x)).value()) == "");
    CHECK(same(xg::jacobian(f, x), xg::jacobian(exact, x)) == "");
    CHECK(same(vec(gradient_of(weighted(f), x)), vec(gradient_of(weighted(exact), x))) == "");
    CHECK(same(xg::hessian(weighted(f), x), xg::hessian(weighted(exact), x)) == "");
    CHECK(gradient_of(xg::compile(weighted(f), x + 1), x) == gradient_of(weighted(f), x));
}

/// y' = A·y, whose parameters are A's rows.
const auto linear = [](auto /*t*/, auto y, auto p, auto dy) {
    for (std::size_t i = 0; i < p.size(); ++i) {
        dy[i / y.size()] += p[i] * y[i % y.size()];
    }
};

TEST_CASE("odeint equals the matrix exponential, with few inputs and with many") {
    const Tensor times = vec({0.5, 0.5, 0.501, 1, 1, 1.7, 3});
    for (const bool stiff : methods) {
        for (const int n : {2, 3}) {
            INFO("stiff " << stiff << ", n " << n);
            const auto start = [n](const V& x) { return xg::slice(x, 0, 0, n); };
            const auto matrix = [n](const V& x) {
                return xg::reshape(xg::slice(x, 0, n, xg::none), {n, n});
            };
            const Model exact = [&](const V& x) {
                return xg::matmul(xg::expm(xg::reshape(times - 0.5, {-1, 1, 1}) * matrix(x)),
                                  start(x));
            };
            const Model solved = [&](const V& x) {
                return xg::odeint(linear, start(x), times, matrix(x),
                                  {.rtol = 1e-10, .atol = 1e-11, .stiff = stiff});
            };
            check_same(solved, exact, wave(0, {n + n * n}) / 2, 1e-6);
        }
    }
    const xg::Var<float> rate(xg::tensor({-1.0F}));
    CHECK_NEAR(xg::backward(xg::odeint(linear, xg::tensor({2.0F}), {0, 1}, rate)(1, 0)), 1e-5,
               {2 / std::numbers::e});
    CHECK_NEAR(rate.grad(), 1e-5, {2 / std::numbers::e});
    CHECK_VALUES(xg::odeint(linear, std::array{2.0}, std::array{7}, {1.0}), {2});
    CHECK_NEAR(xg::odeint([](auto t, auto /*y*/, auto /*p*/, auto& dy) mutable { dy[0] = t; },
                          {0.0}, {1, 3}),
               1e-14, {0, 4});
}

TEST_CASE("a gradient is as accurate as the tolerances say, even where the solution is at rest") {
    const auto forced = [](auto t, auto y, auto p, auto dy) {
        dy[0] = p[0] * std::sin(40 * t) - y[0];
    };
    const double response = (std::sin(120) - 40 * std::cos(120) + 40 * std::exp(-3)) / 1601;
    for (const bool stiff : methods) {
        for (const int count : {1, 20}) {
            for (const double tolerance : {1e-6, 1e-10}) {
                INFO("stiff " << stiff << ", parameters " << count << ", tolerance " << tolerance);
                const V y0 = leaf({0});
                const V p(xg::zeros<double>({count}));
                const V y = xg::odeint(forced, y0, {0, 3}, p,
                                       {.rtol = tolerance, .atol = tolerance, .stiff = stiff});
                xg::backward(1e-20 * y(1, 0));
                CHECK(difference({1e20 * y0.grad()(0), 1e20 * p.grad()(0)},
                                 {std::exp(-3), response}, 30 * tolerance, 1) == "");
            }
        }
    }
}

TEST_CASE("a neural ODE of 1000 parameters has the gradient of its differences, for a few solves") {
    constexpr bench::NeuralOde model;
    int calls = 0;
    const auto network = [&](auto... x) {
        ++calls;
        model(x...);
    };
    const Model loss = [&](const V& p) {
        return V(xg::sum(xg::square(xg::odeint(network, wave(0, {model.n}), {0, 1, 2}, p,
                                               {.rtol = 1e-11, .atol = 1e-12}))));
    };
    xg::Rng rng(1);
    const Tensor p = xg::normal<double>({model.size()}, 0, 0.2, rng);
    loss(xg::constant(p));
    const int plain = std::exchange(calls, 0);
    const Values gradient = gradient_of(loss, p);
    CHECK(calls < 6 * plain);
    for (std::size_t i = 0; i < gradient.size(); i += 91) {
        CHECK(difference({gradient[i]}, {slope_of(loss, p, i, 1e-3)}, 1e-6, 1) == "");
    }
}

TEST_CASE("odeint copes with late times, close times and jumps") {
    const auto decay = [](auto /*t*/, auto y, auto p, auto dy) { dy[0] = -p[0] * y[0]; };
    for (const bool stiff : methods) {
        for (const int count : {1, 20}) {
            for (const Values& times : {Values{1.7e9, 1.7e9 + 1}, {0, 0.3, 0.1 + 0.2, 1}}) {
                const V p(xg::ones<double>({count}));
                xg::backward(xg::sum(xg::odeint(decay, {1e10}, times, p, {.stiff = stiff})));
                const double want = std::exp(-1) + (times.size() > 2 ? 0.6 * std::exp(-0.3) : 0);
                CHECK_NEAR(p.grad()[0], 1e-7, {-1e10 * want});
            }
        }
    }
    const auto infusion = [](auto t, auto y, auto /*p*/, auto dy) {
        dy[0] = (t > 1e6 ? 100 : 0) - y[0] / 10;
    };
    CHECK_NEAR(xg::odeint(infusion, {0.0}, {0, 1e6 + 10})[1], 1e-7, {1000 * (1 - std::exp(-1))});
    const auto pole = [](auto t, auto /*y*/, auto /*p*/, auto dy) { dy[0] = 1 / (t - 1.25); };
    CHECK_ERROR(NumericError, "t = 1.2", xg::odeint(pole, {0.0}, {0, 2}));
}

TEST_CASE("Robertson's stiff kinetics") {
    const Tensor rates = vec({0.04, 3e7, 1e4});
    const auto solve = [](const V& p, bool stiff) {
        return xg::odeint(bench::Robertson(), vec({1, 0, 0}), {0, 0.4, 40, 4e5}, p,
                          {.rtol = 1e-11, .atol = 1e-15, .stiff = stiff});
    };
    CHECK_ERROR(NumericError, "set .stiff = true", solve(xg::constant(rates), false));
#ifdef XGRAD_HAS_SUNDIALS
    // Hairer and Wanner's values at t = 40.
    CHECK_NEAR(solve(xg::constant(rates), true)[2], 1e-8,
               {0.7158270687193, 0.9185534764529e-5, 0.2841637457461});
    const Model loss = [&](const V& p) { return V(xg::sum(solve(p, true) * vec({1, 1e4, 2}))); };
    const Values few = gradient_of(loss, rates);
    const Values many = gradient_of(loss, xg::pad(rates, 0, 0, 20));
    for (std::size_t i = 0; i < 3; ++i) {
        CHECK(difference({few[i], many[i]}, Values(2, slope_of(loss, rates, i, 1e-3)), 1e-5) == "");
    }
    const Model at_end = [](const V& p) {
        return xg::odeint(bench::Robertson(), {1.0, 0.0, 0.0}, {0, 4e8}, p, {.stiff = true})(1, 0);
    };
    CHECK(difference({gradient_of(at_end, xg::pad(rates, 0, 0, 20))[0]},
                     {gradient_of(at_end, rates)[0]}, 1e-4) == "");
#else
    CHECK_ERROR(Error, "xgrad::sundials", solve(xg::constant(rates), true));
#endif
}

TEST_CASE("a solve that fails says how far it got, and only shortens a step of a fit") {
    double factor = 1;
    const auto explosive = [&factor](auto t, auto y, auto p, auto dy) {
        dy[0] = t > 10 ? throw std::logic_error("") : factor * p[0] * y[0] * y[0];
    };
    const auto solve = [&](const V& p, const Values& times, const xg::OdeOptions& options = {}) {
        return xg::odeint(explosive, vec({1}), times, p, options);
    };
    for (const bool stiff : methods) {
        CHECK_ERROR(NumericError, "stopped at t = 1.2",
                    solve(leaf({0.81}), {0, 2}, {.stiff = stiff}));
        CHECK_THROWS_AS(solve(leaf({-1}), {0, 20}, {.stiff = stiff}), std::logic_error);
    }
    CHECK_ERROR(NumericError, "times go backwards, from 2 to 1 at element 2",
                solve(leaf({0}), {0, 2, 1}));
    CHECK_ERROR(NumericError, "element 1 of times is nan", solve(leaf({0}), {0, qnan}));
    CHECK_ERROR(NumericError, "element 0 of params is inf", solve(leaf({inf}), {0, 1}));
    CHECK_ERROR(NumericError, "positive atol", solve(leaf({0}), {0, 1}, {.atol = 0}));
    CHECK_ERROR(ShapeError, "at least one time", solve(leaf({0}), {}));
    const Model miss = [&](const V& p) { return V(solve(p, {0, 1})[1] - 50); };
    CHECK_NEAR(xg::least_squares(miss, vec({0})).x, 1e-7, {0.98});
    CHECK_ERROR(GraphError, "odeint cannot be traced",
                xg::trace_function<double>(miss, xg::Input{"p", {1}}));

    const V y = miss(V(xg::full<double>({20}, 0.5)));
    factor = 0.5;
    CHECK_ERROR(GraphError, "what they capture must not change", xg::backward(y[0]));
}

TEST_CASE("root has the derivatives of the implicit function") {
    const auto circle = [](auto x, auto p, auto r) {
        r[0] = 1e-30 * (x[0] * x[0] + x[1] * x[1] - p[0]);
        r[1] = x[1] - p[1] * x[0];
    };
    const Model exact = [](const V& p) {
        const V x = xg::sqrt(p[0] / (1 + p[1] * p[1]));
        return xg::stack({x, p[1] * x});
    };
    const Model solved = [&](const V& p) { return xg::root(circle, vec({50, 1}), p); };
    check_same(solved, exact, vec({2, 0.5}), 1e-13);
    check_same(solved, exact, xg::pad(vec({2, 0.5}), 0, 0, 9), 1e-13);
    CHECK_NEAR(xg::root(circle, xg::tensor({1.0F, 0.0F}), xg::tensor({25.0F, 0.75F})), 1e-6,
               {4, 3});
}

TEST_CASE("root finds its way from a poor guess, or says where it stopped") {
    const auto solve = [](int which, const Values& guess, const V& p) {
        const auto code = [which](auto x, auto q, auto r) {
            r[0] = which == 0   ? x[0] * x[0] - q[0]
                   : which == 1 ? atan(x[0] - q[0])
                                : log(x[0]) - q[0];
            if (x.size() > 1) {
                r[0] += x[1];
                r[1] = x[1] - x[0] * x[0];
            }
        };
        return xg::root(code, guess, p);
    };
    CHECK_NEAR(solve(0, {1}, leaf({1e-40})), 1e-15, {1e-20});
    CHECK_NEAR(solve(1, {100}, leaf({2})), 1e-15, {2});
    CHECK_NEAR(solve(2, {100}, leaf({-3})), 1e-15, {std::exp(-3)});
    CHECK_NEAR(xg::root([](auto x, auto /*p*/, auto r) { r[0] = exp(x[0]) - 1e12; }, {0.0}), 1e-15,
               {std::log(1e12)});
    CHECK_ERROR(NumericError, "root: stopped with a residual of 1", solve(0, {0.7}, leaf({-1})));
    CHECK_ERROR(NumericError, "residuals are NaN", solve(2, {-1}, leaf({1})));
    CHECK_ERROR(NumericError, "the Jacobian at the root is singular",
                xg::backward(solve(0, {0}, leaf({0}))[0]));
    // The Jacobian at this guess is singular.
    CHECK(difference(values_of(solve(0, {0, 3}, leaf({0}))), {0, 0}, 1e-12, 1) == "");
}

}  // namespace equations
