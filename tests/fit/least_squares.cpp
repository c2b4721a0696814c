// Levenberg-Marquardt, against closed forms and NIST's certified values.
#include "support/expect.hpp"
#include "support/files.hpp"

#include <iostream>
#include <numbers>
#include <sstream>

using namespace test;

namespace {

using Residuals = std::function<xg::Var<double>(const xg::Var<double>&)>;

/// A file of NIST's Statistical Reference Datasets for nonlinear regression.
struct Certified {
    std::array<Values, 4> columns;  // two starts, the parameters, and their standard errors
    std::array<Values, 3> data;     // y and the predictors

    explicit Certified(const Path& path) {
        std::istringstream text(contents(path));
        std::string line;
        for (int number = 1; std::getline(text, line); ++number) {
            const bool is_parameter = number > 40 && line.starts_with("  b");
            std::istringstream fields(is_parameter  ? line.substr(line.find('=') + 1)
                                      : number > 60 ? line
                                                    : "");
            double value = 0;
            for (std::size_t i = 0; fields >> value; ++i) {
                (is_parameter ? columns.at(i) : data.at(i)).push_back(value);
            }
        }
    }
};

xg::Var<double> nist_model(const std::string& name, const xg::Var<double>& b,
                           const xg::Tensor<double>& x, const xg::Tensor<double>& x2) {
    using V = xg::Var<double>;
    const auto is = [&](const char* family) { return name.starts_with(family); };
    const auto decay = [&](int i, int j) -> V { return b[i] * exp(-b[j] * x); };
    const auto peak = [&](int i) -> V { return b[i] * exp(-square((x - b[i + 1]) / b[i + 2])); };
    const auto cycle = [&](int i, const V& period) -> V {
        return b[i] * cos(2 * std::numbers::pi * x / period) +
               b[i + 1] * sin(2 * std::numbers::pi * x / period);
    };
    const auto polynomial = [&](std::int64_t first, std::int64_t end) {
        V sum = b[end - 1];
        for (std::int64_t i = end - 1; i-- > first;) {
            sum = sum * x + b[i];
        }
        return sum;
    };
    const std::int64_t half = (b.shape(0) + 1) / 2;
    return is("Bennett")                   ? V(b[0] * pow(b[1] + x, -1 / b[2]))
           : is("BoxBOD") || is("Misra1a") ? V(b[0] - decay(0, 1))
           : is("Chwirut")                 ? V(exp(-b[0] * x) / polynomial(1, 3))
           : is("DanWood")                 ? V(b[0] * pow(x, b[1]))
           : is("ENSO") ? V(b[0] + cycle(1, xg::constant(12.0)) + cycle(4, b[3]) + cycle(7, b[6]))
           : is("Eckerle") ? V(b[0] / b[1] * exp(-0.5 * square((x - b[2]) / b[1])))
           : is("Gauss")   ? V(decay(0, 1) + peak(2) + peak(5))
           : is("Lanczos") ? V(decay(0, 1) + decay(2, 3) + decay(4, 5))
           : is("MGH09")   ? V(b[0] * x * (x + b[1]) / (x * (x + b[2]) + b[3]))
           : is("MGH10")   ? V(b[0] * exp(b[1] / (x + b[2])))
           : is("MGH17")   ? V(b[0] + decay(1, 3) + decay(2, 4))
           : is("Misra1b") ? V(b[0] * (1 - pow(1 + b[1] * x / 2, -2)))
           : is("Misra1c") ? V(b[0] * (1 - rsqrt(1 + 2 * b[1] * x)))
           : is("Misra1d") ? V(b[0] * b[1] * x / (1 + b[1] * x))
           : is("Nelson")  ? V(b[0] - b[1] * x * exp(-b[2] * x2))
           : is("Rat42")   ? V(b[0] / (1 + exp(b[1] - b[2] * x)))
           : is("Rat43")   ? V(b[0] / pow(1 + exp(b[1] - b[2] * x), 1 / b[3]))
           : is("Roszman") ? V(b[0] - b[1] * x - atan(b[2] / (x - b[3])) / std::numbers::pi)
                           : V(polynomial(0, half) / (1 + x * polynomial(half, b.shape(0))));
}

}  // namespace

TEST_CASE("least_squares reaches NIST's certified parameters and standard errors") {
    const auto folder = data_file("nist");
    if (!folder) {
        return;
    }
    int runs = 0;
    int passed = 0;
    for (const auto& entry : std::filesystem::directory_iterator(*folder)) {
        const std::string name = entry.path().stem().string();
        const Certified problem(entry.path());
        const xg::Tensor<double> y =
            name == "Nelson" ? log(vec(problem.data[0])).eval() : vec(problem.data[0]);
        const Residuals residuals = [&](const auto& b) {
            return nist_model(name, b, vec(problem.data[1]), vec(problem.data[2])) - y;
        };
        for (const int start : {0, 1}) {
            const auto fit = xg::least_squares(residuals, vec(problem.columns[start]));
            const std::string fault = difference(values_of(fit.x), problem.columns[2], 1e-6) +
                                      (name == "Lanczos1" ? ""
                                                          : difference(values_of(fit.std_errors),
                                                                       problem.columns[3], 1e-4));
            ++runs;
            passed += fit.converged && fault.empty() ? 1 : 0;
            std::cout << name << " from start " << start + 1 << ": " << fit.iterations
                      << " iterations, " << (fit.converged ? "converged" : fit.message) << ' '
                      << fault << '\n';
        }
    }
    CHECK(runs == 54);
    CHECK(passed == 54);
}

TEMPLATE_TEST_CASE("least_squares gives a straight line's closed form", "", float, double) {
    const auto x = vec<TestType>({0, 1, 2, 3});
    const auto line = [&](const xg::Var<TestType>& b) {
        return b[0] + b[1] * x - vec<TestType>({1, 3, 2, 6});
    };
    const double tolerance = sizeof(TestType) == 4 ? 1e-5 : 1e-12;
    const auto fit = xg::least_squares(line, vec<TestType>({0, 0}));
    CHECK((fit.converged && fit.rank == 2));
    CHECK(difference({fit.value}, {4.2}, tolerance) == "");
    CHECK_NEAR(fit.x, tolerance, {0.9, 1.4});
    CHECK_NEAR(fit.covariance, tolerance, {1.47, -0.63, -0.63, 0.42});
    CHECK_NEAR(fit.std_errors, tolerance, {std::sqrt(1.47), std::sqrt(0.42)});

    const auto bounded =
        xg::least_squares(line, vec<TestType>({-5, 9}), {.upper = vec<TestType>({inf, 1})});
    CHECK(bounded.converged);
    CHECK_NEAR(bounded.x, tolerance, {1.5, 1});

    // With the slope fixed, the intercept is a mean, and has a mean's error.
    const auto fixed = xg::least_squares(line, vec<TestType>({-5, 9}),
                                         {.lower = {-9, 1}, .upper = std::vector<TestType>{9, 1}});
    const xg::Tensor<TestType> left = line(xg::constant(fixed.x)).value();
    CHECK((fixed.converged && fixed.rank == 1));
    CHECK_NEAR(fixed.x, tolerance, {1.5, 1});
    CHECK_NEAR(fixed.std_errors, tolerance,
               {xg::stddev(left).item() / std::sqrt(left.size() - 1), 0});
}

TEST_CASE("least_squares converges over a large baseline, and from a start that is far too small") {
    const xg::Tensor<double> t = xg::arange<double>(20) / 5;
    xg::Rng rng;
    for (int round = 0; round < 20; ++round) {
        const xg::Tensor<double> y = 2 * exp(-1.3 * t) + xg::normal<double>({20}, 0, 0.05, rng);
        const auto over = [&](double base) {
            return xg::least_squares(
                Residuals([&](const auto& p) { return base + p[0] * exp(-p[1] * t) - (base + y); }),
                vec({1, 1}));
        };
        for (const double base : {1e4, 1e6, 1e12}) {
            CHECK(xg::allclose(over(base).std_errors, over(0).std_errors, 1e-2));
        }
    }
    const auto line = [&](const xg::Var<float>& p) {
        return p[0] * xg::cast<float>(t) + p[1] - 1e7 * (2 * xg::cast<float>(t) + 1);
    };
    CHECK_NEAR(xg::least_squares(line, vec<float>({1, 1})).x, 1e-5, {2e7, 1e7});
    CHECK_NEAR(xg::least_squares(Residuals([](const auto& p) { return p - 3; }), vec({0}),
                                 {.lower = 1e-20})
                   .x,
               1e-12, {3});
    CHECK_FALSE(
        xg::least_squares(Residuals([&](const auto& p) { return exp(-p * (t + 1)); }), vec({1}))
            .converged);
}

TEST_CASE("least_squares claims no success and no errors that it lacks") {
    const auto fit = [](const Residuals& f, const Values& start,
                        const xg::FitOptions<double>& options = {}) {
        return xg::least_squares(f, vec(start), options);
    };
    const xg::Tensor<double> t = vec({1, 2, 3, 4});
    const auto redundant =
        fit([&](const auto& b) { return b[0] * b[1] * t - vec({2, 4, 6, 9}); }, {1, 3});
    CHECK((redundant.converged && redundant.rank == 1));
    check_contains(redundant.message, "rank-deficient", __LINE__);
    CHECK_NEAR(xg::prod(redundant.x), 1e-9, {64.0 / 30});
    CHECK_VALUES(redundant.std_errors, {inf, inf});
    CHECK(fit([](const auto& b) { return xg::sum(b) - 1; }, {1, 3, 5}).rank == 1);

    const Residuals decay = [&](const auto& b) {
        return b[0] * exp(-b[1] * t) - 3 * exp(-0.5 * t);
    };
    for (const auto& cut :
         {fit(decay, {1, 2}, {.max_iterations = 1}),
          fit(decay, {1, 2}, {.callback = [](auto... /*all*/) { return false; }})}) {
        CHECK((!cut.converged && cut.iterations == 1));
        CHECK_VALUES(cut.std_errors, {inf, inf});
    }
    CHECK(fit(decay, {1, 2}).converged);
    CHECK_NEAR(fit(decay, {1, 2}).x, 1e-12, {3, 0.5});

    const auto square_system = fit([](const auto& b) { return xg::log(b) + 10; }, {5});
    CHECK(square_system.converged);
    CHECK_NEAR(square_system.x, 1e-12, {std::exp(-10)});
    CHECK_VALUES(square_system.std_errors, {inf});
    CHECK(fit([](const auto& b) { return xg::logdet(xg::diag(b)) + 10; }, {5}).converged);
    CHECK_FALSE(fit([](const auto& b) { return xg::where(b > 1, b, qnan); }, {5}).converged);
    CHECK_ERROR(NumericError, "a residual or their sum of squares at the start",
                fit([](const auto& b) { return xg::log(b); }, {-1}));
    CHECK_ERROR(NumericError, "the Jacobian at the start",
                fit([](const auto& b) { return xg::sqrt(b); }, {0}));
    CHECK_ERROR(NumericError, "cross", fit(decay, {1, 2}, {.lower = 1, .upper = 0}));
}
