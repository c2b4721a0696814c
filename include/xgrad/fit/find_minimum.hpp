// The descent of solver/descent.hpp, on a function of Vars.
#pragma once

#include <xgrad/fit/minimize.hpp>
#include <xgrad/fit/problem.hpp>
#include <xgrad/fit/solver/descent.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

template <class T>
FitResult<T> find_minimum(const Objective<T>& f, const Tensor<T>& x0,
                          const FitOptions<T>& options) {
    Problem<T> problem("minimize", x0, options);
    const auto evaluate = [&](Point& point) {
        const Recording call("minimize", f, problem.tensor(point.x), 0);
        point.gradient = vector_of(call.gradient(), std::move(point.gradient));
        problem.course().tame_slopes(point.x, point.gradient);
        point.value = call.value().item();
        return std::isfinite(point.value) && all_finite(point.gradient);
    };
    Point start{problem.course().start};
    const bool finite = evaluate(start);
    problem.require_finite_start(std::isfinite(start.value), "the value");
    problem.require_finite_start(finite, "the gradient");
    problem.course().first_value = start.value;

    Vector diagonal = first_diagonal(start);
    const auto attempt = [&](Point& point) { return is_defined([&] { return evaluate(point); }); };
    Descent descent({problem.course(), attempt, std::move(start)}, std::move(diagonal));
    const Verdict verdict = descent.run();
    return problem.result(descent.point().x, descent.point().value, verdict);
}

XGRAD_COMPILED_ONCE(DERIVATIVE, find_minimum<float>)
XGRAD_COMPILED_ONCE(DERIVATIVE, find_minimum<double>)

}}  // namespace xg::detail::XGRAD_ISA
