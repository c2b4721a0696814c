// The sampler against known posteriors, and its diagnostics against ArviZ.
#include "means.hpp"
#include "support/science.hpp"

#include <set>

using namespace test;

namespace sampling {

using V = xg::Var<double>;
using Tensor = xg::Tensor<double>;
using Reals = std::span<const xg::Real<double>>;
using Density = std::function<xg::Real<double>(Reals)>;
namespace prob = xg::prob;

prob::Samples<double> sample(const Density& f, const Values& start,
                             const prob::NutsOptions& options = {}, int seed = 1) {
    xg::Rng rng(seed);
    return prob::nuts(f, start, rng, options);
}

std::string text_of(const auto& table) {
    std::ostringstream text;
    text << table;
    return text.str();
}

const Density standard = [](Reals x) { return prob::normal_lpdf(x[0], 0, 1); };

TEST_CASE("R-hat and the effective sizes equal ArviZ's") {
    for (const Values& row : reference::diagnoses()) {
        const auto count = static_cast<std::int64_t>(row[2]);
        const Tensor offsets = xg::expand_dims(row[1] * xg::arange<double>(count), 1);
        const Tensor x =
            xg::linear_scan(row[0], scattered({count, static_cast<std::int64_t>(row[3])}), 1);
        const auto s = prob::summarize(xg::floor(64 * (x * (1 + offsets) + offsets)) / 64);
        CHECK_NEAR(end_to_end(s.rhat, s.ess, s.ess_tail, s.mcse), 1e-10,
                   (row.begin() + 4, row.end()));
    }
    const auto s = prob::summarize(xg::reshape(xg::arange<double>(21), {1, 21}), {"n"});
    CHECK_NEAR(end_to_end(s.mean, s.sd, s.quantiles), 1e-15, {10, std::sqrt(38.5), 1, 10, 19});
    check_contains(text_of(s), "R-hat is above 1.01", __LINE__);
    CHECK_VALUES(prob::summarize(xg::ones<double>({2, 8})).rhat, {qnan});
    CHECK_VALUES(prob::summarize(xg::full<double>({2, 8}, qnan)).mean, {qnan});
    CHECK_ERROR(ShapeError, "needs 1 names or none",
                prob::summarize(xg::ones<double>({2, 8}), {"a", "b"}));
}

TEST_CASE("nuts finds the moments of skewed and correlated densities of any scale") {
    const auto s = sample(
        [](Reals u) {
            const auto [x, log_jacobian] = prob::positive(u[0]);
            return prob::gamma_lpdf(x, 3, 2) + log_jacobian + prob::normal_lpdf(u[1], 5, 100) +
                   prob::normal_lpdf(u[2], (u[1] - 5) / 1e4, 0.01);
        },
        {0, 0, 0}, {.draws = 10000});
    CHECK(s.draws.shape() == xg::Shape{4, 10000, 3});
    CHECK(s.divergences == 0);
    CHECK(xg::min(s.ess).item() > 10000);
    const Tensor x = xg::with_view(s.draws, xg::exp(xg::view(s.draws, xg::all, xg::all, 0)),
                                   xg::all, xg::all, 0);
    check_means(prob::summarize(xg::concat({x, Tensor(xg::square(x))}, -1)),
                {1.5, 5, 0, 3, 10025, 2e-4}, Values(6));
}

TEST_CASE("nuts gives the same draws from the same seed, on any threads and from any form") {
    std::set<std::thread::id> threads;
    std::vector<int> done(3);
    const auto watch = [&](int chain, int count, int total) {
        threads.insert(std::this_thread::get_id());
        done.at(chain) += count == done[chain] + 1 && total == 130 ? 1 : 0;
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
    };
    const Density square = [](Reals x) { return -0.5 * x[0] * x[0]; };
    const prob::NutsOptions brief{.chains = 3, .warmup = 30, .draws = 100, .threads = 1};
    const Values draws = values_of(sample(square, {0.5}, brief).draws);
    CHECK_VALUES(sample(square, {0.5},
                        {.chains = 3, .warmup = 30, .draws = 100, .threads = 3, .progress = watch})
                     .draws,
                 (draws));
    CHECK(threads.size() > 1);
    CHECK(done == std::vector{130, 130, 130});
    CHECK(values_of(sample(square, {0.5}, brief, 2).draws) != draws);
    CHECK(draws[0] != draws[100]);

    const auto on_vars = [](const auto& x) { return -0.5 * x(0, 0) * x(0, 0); };
    const Tensor start = xg::tensor({{0.5}});
    xg::Rng rng(1);
    CHECK_VALUES(prob::nuts(on_vars, start, rng, brief).draws, (draws));
    rng = xg::Rng(1);
    CHECK_VALUES(prob::nuts(xg::compile(on_vars, start), start, rng, brief).draws, (draws));
    CHECK(std::abs(prob::nuts(on_vars, xg::cast<float>(start), rng).sd.item() - 1) < 0.1);
}

TEST_CASE("nuts says what went wrong") {
    const Density funnel = [](Reals x) {
        return prob::normal_lpdf(x[0], 0, 3) + prob::normal_lpdf(x[1], 0, exp(x[0]));
    };
    const auto rough = sample(funnel, {0, 0}, {.names = {"scale", "x"}});
    CHECK(rough.divergences > 0);
    check_contains(text_of(rough), std::to_string(rough.divergences) + " divergences", __LINE__);
    check_contains(text_of(rough), "\nscale ", __LINE__);
    const auto split =
        sample([](Reals x) { return prob::normal_lpdf(abs(x[0]), 20, 1); }, {0}, {.chains = 12});
    check_contains(text_of(split), "the chains do not agree", __LINE__);
    check_contains(text_of(sample(standard, {0}, {.max_depth = 1})), "reached max_depth", __LINE__);
    CHECK(text_of(sample(standard, {0})).find("warning") == std::string::npos);

    // A NumericError only rejects the step, so this is half of a normal.
    const Density half = [](Reals x) {
        return x[0] < 0 ? throw xg::NumericError("no") : standard(x);
    };
    check_means(sample(half, {1}, {.draws = 10000}), {std::sqrt(2 / std::numbers::pi)}, {0});
    CHECK_THROWS_AS(
        sample([](Reals x) { return x[0] < 0 ? throw std::logic_error("") : standard(x); }, {1}),
        std::logic_error);
    CHECK_ERROR(NumericError, "element 1 of the start is nan", sample(funnel, {0, qnan}));
    CHECK_ERROR(NumericError, "the log density at the start is -inf",
                sample([](Reals x) { return log(x[0]); }, {0}));
    CHECK_ERROR(NumericError, "of the gradient at the start is inf",
                sample([](Reals x) { return sqrt(x[0]); }, {0}));
    CHECK_ERROR(NumericError, "no finite integral", sample([](Reals x) { return 0 * x[0]; }, {0}));
    CHECK_ERROR(NumericError, "chains must be at least 1", sample(standard, {0}, {.chains = 0}));
    CHECK_ERROR(ShapeError, "x0 is empty", sample(standard, {}));
}

TEST_CASE("a forgotten sum is named, and a constant quantity raises no alarm") {
    xg::Rng rng;
    CHECK_ERROR(ShapeError, "nuts: the log density must be one number, got [2]",
                xg::prob::nuts([](const xg::Var<double>& x) { return -x * x; }, vec({0, 0}), rng));
    const auto warns = [](const xg::Tensor<double>& draws) {
        return (std::ostringstream() << xg::prob::summarize(draws)).str().find("warning") !=
               std::string::npos;
    };
    const auto fixed = xg::full<double>({4, 1000, 1}, 0.1);
    CHECK(warns(fixed));
    CHECK_FALSE(warns(xg::concat({fixed, xg::normal<double>(fixed.shape(), 0, 1, rng)}, 2)));
}

}  // namespace sampling
