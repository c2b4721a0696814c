// The method of solver/levenberg_marquardt.hpp on a function of Vars, and its standard errors.
#pragma once

#include <xgrad/derivative/jacobian.hpp>
#include <xgrad/fit/least_squares.hpp>
#include <xgrad/fit/problem.hpp>
#include <xgrad/fit/solver/levenberg_marquardt.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

/// The result of a fit to m residuals that has ended.
template <class T>
LeastSquaresResult<T> with_errors(Problem<T>& problem, const LevenbergMarquardt& solver,
                                  const Verdict& verdict, Index m) {
    const Point& end = solver.point();
    const Index n = std::ssize(end.x);
    const int unknowns = problem.course().unknowns();
    const LinearModel model = solver.full_model();
    const int rank = verdict.converged && solver.is_all_but_singular()
                         ? std::min(model.rank(), unknowns - 1)
                         : model.rank();
    FitResult<T> fit = problem.result(end.x, end.value, verdict);
    if (rank < unknowns) {
        fit.message += join({"; the Jacobian is rank-deficient, of rank ", rank, " for ", unknowns,
                             " parameters, so the data do not determine them all"});
    }
    Vector covariance(n * n, unbounded);
    Vector errors(n, unbounded);
    if (verdict.converged && rank == unknowns && m > unknowns) {
        const Dense<double> inverse =
            model.inverse(std::sqrt(end.value / static_cast<double>(m - unknowns)));
        std::transform(inverse.data(), inverse.data() + n * n, covariance.begin(),
                       [](double element) { return std::isnan(element) ? unbounded : element; });
        for (Index j = 0; j < n; ++j) {
            errors[j] = std::sqrt(covariance[j * n + j]);
        }
    }
    return {std::move(fit), tensor_of<T>({n, n}, covariance), problem.tensor(errors), rank};
}

template <class T>
LeastSquaresResult<T> fit_residuals(const Objective<T>& f, const Tensor<T>& x0,
                                    const FitOptions<T>& options) {
    Problem<T> problem("least_squares", x0, options);
    const Vector& start = problem.course().start;
    std::optional<Recording<T>> call(std::in_place, "least_squares", f, problem.tensor(start), 1);
    const Vector first = vector_of(call->value());
    const Index m = std::ssize(first);
    problem.course().first_value = inner(first, first);
    problem.require_finite_start(std::isfinite(problem.course().first_value),
                                 "a residual or their sum of squares");

    const auto evaluate = [&](const Vector& x, Vector& r) {
        return is_defined([&] {
            r = vector_of(call.emplace("least_squares", f, problem.tensor(x), 1).value());
            require_shape("least_squares", "the number of residuals", {m}, {r.size()});
            return true;
        });
    };
    const auto jacobian = [&](Vector& rows) {
        return is_defined([&] {
            rows = vector_of(jacobian_of(*call));
            return true;
        });
    };
    const auto transposed_product = [&](const Vector& r, Vector& product) {
        return is_defined([&] {
            product = vector_of(call->pullback()(tensor_of<T>(call->output_shape(), r)));
            return true;
        });
    };
    LevenbergMarquardt solver(problem.course(), {evaluate, jacobian, transposed_product});
    problem.require_finite_start(solver.move_to(start, first), "the Jacobian");
    const Verdict verdict = solver.run();
    return with_errors(problem, solver, verdict, m);
}

XGRAD_COMPILED_ONCE(DERIVATIVE, fit_residuals<float>)
XGRAD_COMPILED_ONCE(DERIVATIVE, fit_residuals<double>)

}}  // namespace xg::detail::XGRAD_ISA
