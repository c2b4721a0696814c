// Both solvers on Moré, Garbow and Hillstrom's problems, beside SciPy's. This prints the table in
// docs/fitting.md.
#include "reference/mgh.hpp"

#include "fit/mgh_problems.hpp"
#include "support/expect.hpp"

#include <iostream>

using namespace test;

namespace {

/// A problem as a function of Vars, which keeps the sum of squares of each call.
struct MghResiduals {
    const mgh::Problem& problem;
    Values seen{};

    xg::Var<double> operator()(const xg::Var<double>& x) {
        const Values all = problem.linearize(values_of(x));
        const xg::Tensor<double> rows({x.size() + 1, problem.m}, all);
        const xg::Tensor<double> r = rows[0];
        seen.push_back(xg::sum(r * r).item());
        return r + xg::matmul(x - x.value(), xg::slice(rows, 0, 1, xg::none));
    }

    /// The calls that it took to come as near to a value as the reference's `calls_to_reach` asks.
    std::optional<int> calls_to_reach(double value) const {
        const auto near = std::ranges::find_if(
            seen, [&](double each) { return each <= value * (1 + 1e-9) + 1e-18; });
        return near == seen.end() ? std::nullopt : std::optional<int>(near - seen.begin() + 1);
    }
};

/// The peers, which stop sooner near 0, are given a wider `margin` there.
bool is_listed_minimum(const mgh::Problem& problem, double value, double margin) {
    return std::ranges::any_of(problem.minima, [&](double least) {
        return std::abs(value - least) <= 1e-5 * least + margin;
    });
}

/// Rounding decides which of its many local minima a far start leads to, and not all are listed. At
/// one, the Hessian is positive definite, and Newton's step gains nothing.
bool is_local_minimum(const mgh::Problem& problem, const xg::Tensor<double>& x, double value) {
    const auto gradient = [&](const xg::Tensor<double>& at) {
        const xg::Tensor<double> rows({x.size() + 1, problem.m}, problem.linearize(values_of(at)));
        return xg::matmul(xg::slice(rows, 0, 1, xg::none), rows[0]);
    };
    std::vector<xg::Tensor<double>> hessian;
    for (std::int64_t j = 0; j < x.shape(0); ++j) {
        const double step = 1e-6 * std::abs(x(j));
        const xg::Tensor<double> move = step * xg::eye<double>(x.size())[j];
        hessian.emplace_back((gradient(x + move) - gradient(x - move)) / (2 * step));
    }
    try {
        const xg::Tensor<double> g = gradient(x);
        const xg::Tensor<double> newton = xg::cholesky_solve(xg::cholesky(xg::stack(hessian)), g);
        return xg::dot(g, newton).item() < 1e-10 * value;
    } catch (const xg::NumericError&) {
        return false;
    }
}

struct Totals {
    int minima = 0;
    int calls = 0;  // these two count the runs in which both solvers end at the same minimum
    int calls_to_reach = 0;
};

template <class Solve>
void check_beside(const char* name, reference::PeerRun reference::MghRun::* which, Solve solve) {
    Totals ours;
    Totals theirs;
    int shared = 0;
    std::size_t run = 0;
    for (const mgh::Problem& problem : mgh::problems()) {
        for (const bool far : {false, true}) {
            const reference::MghRun& known = reference::mgh.at(run++);
            const reference::PeerRun& peer = known.*which;
            MghResiduals residuals{problem};
            const xg::FitResult<double> fit = solve(residuals, vec(problem.start(far)));
            CAPTURE(problem.name, far, fit.value, fit.x, fit.message, fit.iterations, peer.value);
            CHECK(difference({residuals.seen.at(0)}, {known.first_value}, 1e-11, 1e-15) == "");
            const bool reached = is_listed_minimum(problem, fit.value, 1e-18);
            const bool peer_reached = is_listed_minimum(problem, peer.value, 1e-10);
            CHECK((fit.converged ? reached || is_local_minimum(problem, fit.x, fit.value)
                                 : !reached));
            ours.minima += reached ? 1 : 0;
            theirs.minima += peer_reached ? 1 : 0;
            const std::optional<int> calls = residuals.calls_to_reach(peer.value);
            if (reached && peer_reached && calls && fit.value >= peer.value * (1 - 1e-5) - 1e-10) {
                ++shared;
                ours.calls += static_cast<int>(residuals.seen.size());
                ours.calls_to_reach += *calls;
                theirs.calls += peer.calls;
                theirs.calls_to_reach += peer.calls_to_reach;
            }
        }
    }
    std::cout << name << ", and its peer: minima " << ours.minima << " and " << theirs.minima
              << "; in " << shared << " shared runs, calls to reach them " << ours.calls_to_reach
              << " and " << theirs.calls_to_reach << ", and in all " << ours.calls << " and "
              << theirs.calls << '\n';
    CHECK(run == reference::mgh.size());
    CHECK(ours.minima >= theirs.minima);
    CHECK(shared >= theirs.minima - 5);
    CHECK(ours.calls <= theirs.calls);
    CHECK(ours.calls_to_reach <= theirs.calls_to_reach);
}

}  // namespace

TEST_CASE("least_squares does as well as SciPy's on the 35 MGH problems") {
    check_beside("least_squares", &reference::MghRun::least_squares,
                 [](MghResiduals& residuals, const xg::Tensor<double>& start) {
                     return xg::least_squares(residuals, start);
                 });
}

TEST_CASE("minimize does as well as L-BFGS-B on the 35 MGH problems") {
    check_beside("minimize", &reference::MghRun::lbfgsb,
                 [](MghResiduals& residuals, const xg::Tensor<double>& start) {
                     return xg::minimize(
                         [&](const xg::Var<double>& x) {
                             const xg::Var<double> r = residuals(x);
                             return xg::sum(r * r);
                         },
                         start);
                 });
}
