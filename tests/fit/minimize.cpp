// L-BFGS.
#include "support/expect.hpp"

using namespace test;

namespace {

template <class T>
xg::Var<T> rosenbrock(const xg::Var<T>& x) {
    const auto head = xg::slice(x, 0, xg::none, -1);
    return xg::sum(100 * xg::square(xg::slice(x, 0, 1, xg::none) - head * head) +
                   xg::square(1 - head));
}

xg::FitResult<double> minimum(const std::function<xg::Var<double>(const xg::Var<double>&)>& f,
                              const Values& start, const xg::FitOptions<double>& options = {}) {
    return xg::minimize(f, vec(start), options);
}

}  // namespace

TEST_CASE("minimize finds Rosenbrock's minimum, at any scale and offset") {
    const double scale = GENERATE(1.0, 1e-14, 1e14);
    const double offset = GENERATE(0.0, 1000.0);
    const auto result =
        minimum([&](const auto& x) { return scale * (rosenbrock(x) + offset); }, Values(20, -1.2));
    CAPTURE(scale, offset, result.message);
    CHECK(result.converged);
    CHECK(result.iterations < 300);
    CHECK(difference(values_of(result.x), Values(20, 1), 1e-5) == "");
    CHECK(difference({result.value / scale}, {offset}, 1e-11, 1) == "");
}

TEST_CASE("minimize works in float, and from the minimum") {
    const auto result = xg::minimize(rosenbrock<float>, vec<float>({-1.2, 1}));
    CHECK(result.converged);
    CHECK_NEAR(result.x, 1e-4, {1, 1});
    const auto wavy = [](const xg::Var<double>& x) {
        return xg::sum(1e9 * (xg::cosh(x - 0.1) + xg::sin(x))).eval();
    };
    const auto again = minimum(wavy, values_of(minimum(wavy, {1, 2}).x));
    CHECK(again.converged);
    CHECK(minimum(rosenbrock<double>, {1, 1}).iterations == 0);
}

TEST_CASE("minimize does not overlook a variable of another scale") {
    const auto narrow = xg::minimize(
        [](const auto& x) { return xg::square(x[0] * 1e4 - 3) + xg::square(x[1] / 1e4 - 3) + 1; },
        vec<float>({1e-4, 1e4}));
    CHECK_NEAR(narrow.x, 1e-2, {3e-4, 3e4});
    CHECK_NEAR(
        minimum([](const auto& x) { return xg::square(x[0] - 3) + xg::square(x[1] / 1e11 - 3); },
                {1, 1e11})
            .x,
        1e-5, {3, 3e11});
    CHECK_FALSE(minimum([](const auto& x) { return -xg::sum(xg::log(x)); }, {1, 2}).converged);
}

TEST_CASE("minimize keeps to its bounds") {
    const auto inside = [](const xg::Var<double>& x) {
        REQUIRE((x[0].item() <= 0.5 && xg::min(x).item() >= -2));
        return rosenbrock(x);
    };
    const auto result = minimum(inside, {7, -7}, {.lower = -2, .upper = vec({0.5, inf})});
    CHECK(result.converged);
    CHECK_NEAR(result.x, 1e-7, {0.5, 0.25});

    // At the solution, the gradient of a coupled quadratic pushes only against bounds.
    const xg::Tensor<double> a = wave(0, {30, 30}) + xg::eye<double>(30);
    const auto quadratic = [&](const xg::Var<double>& x) {
        return xg::sum(xg::square(xg::matmul(a, x) - wave(2, {30}) * xg::arange<double>(30)))
            .eval();
    };
    const auto boxed = minimum(quadratic, Values(30), {.lower = -1, .upper = 1});
    const auto [value, gradient] = xg::value_and_grad(quadratic, boxed.x);
    CHECK(boxed.converged);
    CHECK(xg::sum(xg::equal(xg::abs(boxed.x), 1)).item() > 5);
    CHECK(xg::allclose(xg::clip(boxed.x - gradient, -1, 1), boxed.x, 0, 1e-4));
}

TEST_CASE("a NaN or a NumericError shortens the step") {
    const auto with_nan =
        minimum([](const auto& x) { return xg::sum(100 * x - xg::log(x)); }, {0.5});
    const auto with_error =
        minimum([](const auto& x) { return 100 * xg::sum(x) - xg::logdet(xg::diag(x)); }, {0.5});
    CHECK((with_nan.converged && with_error.converged));
    CHECK_NEAR(with_nan.x, 1e-8, {0.01});
    CHECK_NEAR(with_error.x, 1e-8, {0.01});
}

TEST_CASE("a fit in float converges where rounding in the residuals hides any gain") {
    const xg::Tensor<float> t = xg::arange<float>(50) * (4.0 / 49);
    for (int seed = 0; seed < 1000; ++seed) {
        xg::Rng rng(seed);
        const xg::Tensor<float> y = 2.5 * xg::exp(-1.3 * t) + xg::normal<float>({50}, 0, 1e-3, rng);
        const auto residuals = [&](const xg::Var<float>& p) {
            return p[0] * xg::exp(-p[1] * t) - y;
        };
        const auto result =
            xg::minimize([&](const xg::Var<float>& p) { return xg::sum(xg::square(residuals(p))); },
                         xg::ones<float>({2}));
        CAPTURE(seed, result.message);
        REQUIRE(result.converged);
        REQUIRE(xg::allclose(result.x, xg::least_squares(residuals, xg::ones<float>({2})).x, 3e-5));
    }
}

TEST_CASE("a kink is a minimum, also from a start that is far gentler") {
    for (const double start : {8.0, 10.0}) {
        const auto result =
            minimum([](const auto& x) { return xg::sum(-xg::exp(-xg::abs(x - 0.3))); }, {start});
        CHECK(result.converged);
        CHECK_NEAR(result.x, 1e-7, {0.3});
    }
}

TEST_CASE("minimize says when it did not converge, and refuses a bad start") {
    const auto short_run = minimum(rosenbrock<double>, {-1.2, 1}, {.max_iterations = 3});
    CHECK((!short_run.converged && short_run.iterations == 3));
    check_contains(short_run.message, "max_iterations", __LINE__);
    Values seen;
    const auto stopped =
        minimum(rosenbrock<double>, {-1.2, 1},
                {.callback = [&](int iteration, const xg::Tensor<double>& x, double value) {
                    CHECK_NEAR(rosenbrock(xg::constant(x)), 1e-14, {value});
                    seen.push_back(iteration);
                    return iteration < 2;
                }});
    CHECK(seen == Values{1, 2});
    CHECK((!stopped.converged && stopped.message == "stopped by the callback"));
    CHECK_FALSE(minimum([](const auto& x) { return xg::sum(x); }, {1}).converged);
    CHECK_FALSE(minimum([](const auto& x) { return -xg::sum(x * x); }, {1}).converged);
    CHECK_FALSE(
        minimum([](const auto& x) { return xg::sum(xg::log(xg::abs(x - 3))); }, {1}).converged);
    CHECK_FALSE(
        minimum([](const auto& x) { return xg::sum(xg::where(x > 1, x, qnan)); }, {2}).converged);

    CHECK_ERROR(NumericError, "the value at the start is NaN",
                minimum([](const auto& x) { return xg::log(x); }, {-1}));
    CHECK_ERROR(NumericError, "the gradient at the start",
                minimum([](const auto& x) { return xg::sqrt(x); }, {0}));
    CHECK_ERROR(NumericError, "element 1 of the start is nan",
                minimum(rosenbrock<double>, {1, qnan}));
    CHECK_ERROR(NumericError, "bounds of element 1 cross",
                minimum(rosenbrock<double>, {1, 1}, {.lower = vec({0, 3}), .upper = 2}));
    CHECK_ERROR(ShapeError, "lower must be [2], got [3]",
                minimum(rosenbrock<double>, {1, 1}, {.lower = vec({0, 0, 0})}));
    CHECK_ERROR(ShapeError, "must be a scalar", minimum([](const auto& x) { return x; }, {1, 1}));
}
