// What `minimize` and `least_squares` share: their options and their result, and the way
// from Tensors of T to the plain doubles that the solvers in solver/ work on.
#pragma once

#include <xgrad/derivative/recording.hpp>
#include <xgrad/fit/solver/course.hpp>
#include <xgrad/ops/shape.hpp>

#include <functional>
#include <string>
#include <vector>

namespace xg::detail { inline namespace XGRAD_ISA {

/// A number, or a list or an array that broadcasts to x.
template <class T>
struct Limit {
    Tensor<T> values;

    template <Arithmetic V>
    Limit(V number) : values(full<T>({}, number)) {}

    Limit(const std::vector<T>& list) : values({list.size()}, list) {}
    Limit(std::initializer_list<double> list) : Limit(std::vector<T>(list.begin(), list.end())) {}

    template <DataFor<Tensor<T>> A>
    Limit(A&& array) : values(std::forward<A>(array)) {}
};

}}  // namespace xg::detail::XGRAD_ISA

namespace xg { inline namespace XGRAD_ISA {

template <class T>
struct FitOptions {
    detail::Limit<T> lower = -std::numeric_limits<T>::infinity();
    detail::Limit<T> upper = std::numeric_limits<T>::infinity();
    std::int64_t max_iterations = 2000;
    double tolerance =
        1e-10;  ///< of a step, relative to each parameter; rounding may end a fit first
    /// Called after each iteration, counted from 1, with x and the value. False stops the fit.
    std::function<bool(int, const Tensor<T>&, T)> callback{};
};

template <class T>
struct FitResult {
    Tensor<T> x;  ///< the best point found, in the shape of x0
    T value = 0;
    bool converged = false;
    std::string message;  ///< why it ended
    int iterations = 0;
};

}}  // namespace xg::XGRAD_ISA

namespace xg::detail { inline namespace XGRAD_ISA {

/// `spare` lends its memory.
template <class T>
Vector vector_of(const Tensor<T>& tensor, Vector spare = {}) {
    const ArrayRef dense = contiguous<T, Cpu>(Access::array(tensor));
    const T* values = dense->template data<const T>();
    spare.assign(values, values + dense->size());
    return spare;
}

template <class T>
Tensor<T> tensor_of(const Shape& shape, const Vector& values) {
    ArrayRef array = allocate<T, Cpu>("fit", shape);
    std::transform(values.begin(), values.end(), array->template data<T>(),
                   [](double value) { return static_cast<T>(value); });
    return Access::make<Tensor<T>>(std::move(array));
}

/// Checked options, as the course of a fit.
template <class T>
class Problem {
public:
    Problem(std::string_view op, const Tensor<T>& x0, const FitOptions<T>& options)
        : op_(op), shape_(x0.shape()), course_(plan(x0, options)) {}
    Problem(const Problem&) = delete;
    Problem& operator=(const Problem&) = delete;
    ~Problem() = default;

    Course& course() { return course_; }

    Tensor<T> tensor(const Vector& x) const { return tensor_of<T>(shape_, x); }

    void require_finite_start(bool finite, std::string_view what) const {
        if (!finite) {
            fail<NumericError>(
                {op_, ": ", what,
                 " at the start is NaN or infinite; DetectAnomaly names the op that makes a NaN"});
        }
    }

    FitResult<T> result(const Vector& x, double value, const Verdict& verdict) const {
        return {tensor(x), static_cast<T>(value), verdict.converged, verdict.message,
                course_.iterations};
    }

private:
    Course plan(const Tensor<T>& x0, const FitOptions<T>& options) const {
        require_untraced_call(op_);
        Vector lower = spread("lower", options.lower);
        Vector upper = spread("upper", options.upper);
        if (options.max_iterations < 0 || !(options.tolerance >= 0)) {
            fail<NumericError>({op_, ": max_iterations and tolerance must be 0 or more, got ",
                                options.max_iterations, " and ", options.tolerance});
        }
        Vector start = vector_of(x0);
        for (std::size_t i = 0; i < start.size(); ++i) {
            if (!(lower[i] <= upper[i])) {
                fail<NumericError>(
                    {op_, ": the bounds of element ", i, " cross: ", lower[i], " and ", upper[i]});
            }
            start[i] = std::clamp(start[i], lower[i], upper[i]);
            if (!std::isfinite(start[i])) {
                fail<NumericError>({op_, ": element ", i, " of the start is ", start[i]});
            }
        }
        return {.lower = std::move(lower),
                .upper = std::move(upper),
                .start = std::move(start),
                .epsilon = std::numeric_limits<T>::epsilon(),
                .tiny = std::numeric_limits<T>::min(),
                .tolerance = options.tolerance,
                .max_iterations = options.max_iterations,
                .callback = [this, &options](int iteration, const Vector& x, double value) {
                    return !options.callback ||
                           options.callback(iteration, tensor(x), static_cast<T>(value));
                }};
    }

    Vector spread(std::string_view name, const Limit<T>& limit) const {
        if (!broadcasts_to(limit.values.shape(), shape_)) {
            require_shape(op_, name, shape_, limit.values.shape());
        }
        return vector_of(xg::broadcast_to(limit.values, shape_));
    }

    std::string_view op_;
    Shape shape_;
    Course course_;
};

/// What `attempt` returns, or false if it throws a `NumericError`.
template <class F>
bool is_defined(F attempt) {
    try {
        return attempt();
    } catch (const NumericError&) {
        return false;
    }
}

template <class A>
auto start_of(const A& x0) {
    static_assert(OnDevice<A, Cpu>, "minimize and least_squares run on the CPU");
    return eager(x0).value();
}

/// f with its type erased, so that a solver is compiled once.
template <class T>
using Objective = std::function<Var<T>(const Var<T>&)>;

template <class T, class F>
Objective<T> objective_of(F& f) {
    static_assert(OfType<std::invoke_result_t<F&, const Var<T>&>, T>,
                  "f must return the element type that it takes: use xg::cast<T>(x)");
    return [&f](const Var<T>& x) { return as_var<Common<Var<T>>>(f(x)); };
}

}}  // namespace xg::detail::XGRAD_ISA
