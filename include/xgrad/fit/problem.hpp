// The way from Tensors of T to the plain doubles that the solvers in solver/ work on.
#pragma once

#include <xgrad/derivative/recording.hpp>
#include <xgrad/fit/options.hpp>
#include <xgrad/fit/solver/course.hpp>
#include <xgrad/ops/shape.hpp>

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

}}  // namespace xg::detail::XGRAD_ISA
