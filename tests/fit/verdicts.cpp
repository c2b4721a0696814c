// The solvers say "converged" at a minimum and nowhere else, in any units.
#include "support/expect.hpp"

using namespace test;

namespace {

template <class T>
using Model = std::function<xg::Var<T>(const xg::Var<T>&)>;

/// What each of the two solvers makes of the same residuals.
template <class T = double>
std::array<xg::FitResult<T>, 2> both_fits(const std::type_identity_t<Model<T>>& residuals,
                                          const Values& start) {
    const auto squares = [&](const xg::Var<T>& x) {
        const xg::Var<T> r = residuals(x);
        return xg::sum(r * r);
    };
    return {xg::minimize(squares, vec<T>(start)), xg::least_squares(residuals, vec<T>(start))};
}

xg::FitResult<double> lowest(const Model<double>& f, const Values& start,
                             const xg::FitOptions<double>& options = {}) {
    return xg::minimize(f, vec(start), options);
}

}  // namespace

TEST_CASE("the solvers find parameters of very different sizes") {
    for (const auto& fit :
         both_fits([](const auto& p) { return p * vec({1e12, 1}) - 1; }, {0, 0})) {
        CHECK(fit.converged);
        CHECK_NEAR(fit.x, 1e-9, {1e-12, 1});
    }
    const xg::Tensor<double> omega = xg::pow(10, 2 + xg::arange<double>(20) * (7.0 / 19));
    const xg::Tensor<double> measured = 4700 / xg::hypot(1, omega * (4700 * 2.2e-11));
    const auto circuit = [&](const auto& p) {
        return p[0] / xg::hypot(1, omega * p[0] * p[1]) / measured - 1;
    };
    for (const auto& fit : both_fits(circuit, {1000, 1e-11})) {
        CHECK(fit.converged);
        CHECK_NEAR(xg::abs(fit.x), 1e-8, {4700, 2.2e-11});
    }
}

TEST_CASE("minimize finds many parameters of very different sizes") {
    const xg::Tensor<double> units = xg::pow(10, xg::arange<double>(100) / 5 - 10);
    const auto fit =
        lowest([&](const auto& p) { return xg::sum(xg::square(p * units - 1)); }, Values(100));
    CHECK(fit.converged);
    CHECK(difference(values_of(fit.x * units), Values(100, 1), 1e-7) == "");
}

TEST_CASE("the solvers fit nearly parallel columns in float") {
    const xg::Tensor<float> years = 1970 + xg::arange<float>(50);
    const auto line = [&](const auto& p) { return p[0] + p[1] * years - (3 + (years - 1970) / 2); };
    for (const auto& fit : both_fits<float>(line, {0, 0})) {
        CHECK(fit.converged);
        CHECK(fit.value < 0.1);
    }
}

TEMPLATE_TEST_CASE("in any units, a solver finds the same minimum or says that it did not", "",
                   float, double) {
    using T = TestType;
    constexpr bool single = sizeof(T) == 4;
    const xg::Tensor<T> t = xg::arange<T>(40) / 8;
    xg::Rng rng(12);
    int runs = 0;
    int converged = 0;
    for (int round = 0; round < 150; ++round) {
        const xg::Tensor<T> y = 2 * exp(-0.8 * t) + 1.5 * exp(-square((t - 3) / 0.7)) + 0.5 +
                                xg::normal<T>({40}, 0, 0.02, rng);
        const Model<T> residuals = [&](const xg::Var<T>& p) {
            return p[0] * exp(-p[1] * t) + p[2] * exp(-square((t - p[3]) / p[4])) + p[5] - y;
        };
        // The offset starts at 0, which says nothing of its units.
        const xg::Tensor<T> start = vec<T>({1.5, 1, 1, 2.8, 0.9, 0});
        const auto plain = xg::least_squares(residuals, start);
        REQUIRE(plain.converged);

        const xg::Tensor<T> units = xg::pow(10, xg::uniform<T>({6}, -12, 12, rng));
        const T loss_unit = xg::pow(10, xg::uniform<T>({}, -1, 1, rng) * (single ? 3 : 12)).item();
        const auto rescaled = [&](const xg::Var<T>& p) { return loss_unit * residuals(p / units); };
        for (const auto& fit : both_fits<T>(rescaled, values_of(start * units))) {
            CAPTURE(round, units, loss_unit, fit.message, fit.x / units, plain.x);
            ++runs;
            converged += fit.converged ? 1 : 0;
            CHECK((!fit.converged || xg::allclose(fit.x / units, plain.x, single ? 2e-3 : 1e-6)));
        }
    }
    CHECK(converged >= runs * 95 / 100);
}

TEST_CASE("a jump or a pole is no minimum") {
    for (const double start : {3.0, 1.5, 40.0}) {
        CAPTURE(start);
        const auto step = [](const auto& x) { return xg::where(x > 1, x, x + 10); };
        for (const auto& fit : both_fits(step, {start})) {
            CHECK((!fit.converged || fit.value < 1e-20));
        }
        const auto cliff = [](const auto& x) { return xg::sum(xg::where(x > 1, x, 10 - x)); };
        CHECK_FALSE(lowest(cliff, {start}).converged);
        CHECK_FALSE(lowest(cliff, {start, 2, 5}).converged);
        CHECK_FALSE(
            lowest([](const auto& x) { return xg::sum(-1 / xg::abs(x - 1)); }, {start}).converged);
        CHECK_FALSE(lowest([](const auto& x) { return xg::sum(1 / (1 - x)); }, {start}).converged);
    }
}

TEST_CASE("the solvers leave a saddle and a maximum") {
    const auto saddle =
        lowest([](const auto& x) { return x[0] * x[1] + xg::sum(xg::square(x * x)) / 4; }, {0, 0});
    CHECK(saddle.converged);
    CHECK(difference({saddle.value}, {-0.5}, 1e-12) == "");
    for (const auto& fit : both_fits([](const auto& x) { return x * x - 1; }, {0})) {
        CHECK(fit.converged);
        CHECK_NEAR(xg::abs(fit.x), 1e-8, {1});
    }
}

TEST_CASE("a minimum whose Jacobian is singular is converged, and has no errors") {
    const auto fit = xg::least_squares(
        Model<double>([](const auto& x) { return xg::square(x) * vec({1, 2}) + 1; }), vec({3}));
    CHECK((fit.converged && fit.rank == 0));
    CHECK(difference({fit.value}, {2}, 1e-14) == "");
    CHECK_VALUES(fit.std_errors, {inf});
    check_contains(fit.message, "do not determine", __LINE__);
}

TEST_CASE("a floor is a minimum, and a slope that rounding hides is none") {
    for (const double power : {1.0, 2.0, 3.0}) {
        const auto fit =
            lowest([&](const auto& x) { return xg::sum(xg::pow(xg::relu(x), power)); }, {3, 7});
        CAPTURE(power, fit.message, fit.x);
        CHECK((fit.converged && fit.value == 0));
    }
    CHECK_FALSE(lowest([](const auto& x) { return xg::sum(1 + xg::exp(-x)); }, {0}).converged);
    CHECK_FALSE(lowest([](const auto& x) { return xg::sum(xg::tanh(x)); }, {0.5, 1}).converged);

    // A peak that starts far from the data has all but no effect on them.
    const xg::Tensor<double> t = xg::arange<double>(50) / 5;
    const auto peak = [&](const auto& p) {
        return p[0] * exp(-square((t - p[1]) / p[2])) - 2 * exp(-square(t - 5));
    };
    std::vector<double> centres{1000};
    for (int step = 0; step <= 60; ++step) {
        centres.push_back(10 + 0.5 * step);
    }
    for (const double centre : centres) {
        for (const double width : {1.0, 1.5, 2.5}) {
            for (const auto& fit : both_fits(peak, {1, centre, width})) {
                CAPTURE(centre, width, fit.message, fit.x, fit.value);
                CHECK(fit.converged == (fit.value < 1e-15));
            }
        }
    }
}

TEMPLATE_TEST_CASE("an endless valley is no minimum", "", float, double) {
    const auto valley = [](const xg::Var<TestType>& p) {
        return xg::stack({p[0] * p[1] - 1, xg::Var<TestType>(p[1])});
    };
    for (const auto& fit : both_fits<TestType>(valley, {1, 2})) {
        CAPTURE(fit.message, fit.x, fit.value);
        // In float, the fall is lost in rounding only once the value is all but 0.
        CHECK((!fit.converged || (sizeof(TestType) == 4 && fit.value < 1e-10)));
    }
}

TEST_CASE("a redundant parameter among terms that cancel is still converged") {
    const xg::Tensor<double> seconds = 1.7e9 + xg::arange<double>(30) * 60;
    const xg::Tensor<double> y = xg::arange<double>(30) + xg::sin(seconds);
    const auto line = [&](const auto& p) { return p[0] + p[1] * seconds - y; };
    const auto fit = xg::least_squares(Model<double>([&](const auto& p) { return line(p) + p[2]; }),
                                       vec({1, 1, 1}));
    CHECK((fit.converged && fit.rank == 2));
    CHECK(difference({fit.value}, {xg::least_squares(Model<double>(line), vec({1, 1})).value},
                     1e-7) == "");
}

TEST_CASE("the slope on a bound is not trusted, and may be infinite") {
    for (const double start : {1.0, 2.0, 10.0}) {
        const auto entropy = lowest([](const auto& p) { return xg::sum(xg::xlogy(p, p) + p); },
                                    {start}, {.lower = 0});
        CHECK(entropy.converged);
        CHECK_NEAR(entropy.x, 1e-7, {std::exp(-2)});
    }
    CHECK_NEAR(lowest([](const auto& p) { return xg::sum(p * p + p - 2 * xg::relu(p)); }, {0},
                      {.lower = 0})
                   .x,
               1e-7, {0.5});

    const auto root = lowest([](const auto& p) { return xg::sqrt(p[0]) + xg::square(p[1] - 1); },
                             {1, 3}, {.lower = 0});
    CHECK(root.converged);
    CHECK_NEAR(root.x, 1e-7, {0, 1});
    const xg::Tensor<double> t = xg::arange<double>(5) + 1;
    const auto diffusion = xg::least_squares(
        Model<double>([&](const auto& p) { return p[0] + xg::sqrt(p[1] * t) - (10 - t); }),
        vec({1, 1}), {.lower = 0});
    CHECK(diffusion.converged);
    CHECK_NEAR(diffusion.x, 1e-7, {7, 0});
}

TEST_CASE("minimize follows the kinks of a least-absolute-deviations fit") {
    const xg::Tensor<double> t = xg::arange<double>(20);
    for (int seed = 0; seed < 200; ++seed) {
        xg::Rng rng(seed);
        const xg::Tensor<double> y = 1 + t / 2 + xg::normal<double>({20}, 0, 1, rng);
        double least = inf;  // the best line passes through two of the points
        for (int i = 0; i < 20; ++i) {
            for (int j = 0; j < i; ++j) {
                const double slope = (y(i) - y(j)) / (i - j);
                least = std::min(least, xg::sum(xg::abs(y(i) + slope * (t - i) - y)).item());
            }
        }
        const auto fit =
            lowest([&](const auto& p) { return xg::sum(xg::abs(p[0] + p[1] * t - y)); }, {0, 0});
        CAPTURE(seed, fit.message, fit.value, least);
        CHECK((fit.converged && fit.value < least * (1 + 1e-7)));
    }
}

TEST_CASE("the solvers leave a saddle of many parameters") {
    const auto chain = [](const xg::Var<double>& p) {
        return xg::concat(
            {3 * (xg::slice(p, 0, 1, xg::none) - xg::slice(p, 0, 0, -1)), p * p - 0.01});
    };
    for (const std::size_t n : {33, 200}) {
        for (const auto& fit : both_fits(chain, Values(n))) {
            CHECK((fit.converged && fit.value < 1e-15));
        }
    }
}

TEST_CASE("a logistic regression on separable data has no minimum") {
    for (int seed = 0; seed < 20; ++seed) {
        xg::Rng rng(seed);
        const xg::Tensor<double> x = xg::normal<double>({100, 3}, 0, 1, rng);
        const xg::Tensor<double> y = xg::matmul(x, vec({1, -2, 0.5})) > 0;
        const auto fit = lowest(
            [&](const auto& p) { return xg::nn::bce_with_logits(xg::matmul(x, p), y); }, {0, 0, 0});
        CAPTURE(seed, fit.message, fit.value, fit.x);
        CHECK_FALSE(fit.converged);
    }
}

TEST_CASE("an exact fit converges, though its factors are not unique") {
    using Array = xg::Tensor<double>;
    for (int seed = 1; seed <= 20; ++seed) {
        xg::Rng rng(seed);
        const Array right = xg::normal<double>({2, 9}, 0, 1, rng);
        const Array full = xg::matmul(xg::normal<double>({12, 2}, 0, 1, rng), right);
        const Array seen = xg::uniform<double>({12, 9}, 0, 1, rng) < 0.75;
        const Model<double> misses = [&](const xg::Var<double>& p) -> xg::Var<double> {
            const auto parts = xg::split(p, {24}, 0);
            return seen *
                   (xg::matmul(xg::reshape(parts[0], {12, 2}), xg::reshape(parts[1], {2, 9})) -
                    full);
        };
        const auto fit = xg::least_squares(misses, xg::normal<double>({42}, 0, 0.3, rng));
        CAPTURE(seed, fit.value, fit.message);
        CHECK((fit.converged || fit.value > 1e-20));
    }
}
