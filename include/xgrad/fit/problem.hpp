// What `minimize` and `least_squares` share: their options, their result and the box of bounds.
#pragma once

#include <xgrad/fit/derivatives.hpp>

#include <functional>
#include <numeric>
#include <string>
#include <vector>

namespace xg::detail::inline XGRAD_ISA {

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

}  // namespace xg::detail::inline XGRAD_ISA

namespace xg::inline XGRAD_ISA {

template <class T>
struct FitOptions {
    detail::Limit<T> lower = -std::numeric_limits<T>::infinity();
    detail::Limit<T> upper = std::numeric_limits<T>::infinity();
    std::int64_t max_iterations = 2000;
    double tolerance = 1e-10;  ///< a fit also ends where rounding allows no further progress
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

}  // namespace xg::inline XGRAD_ISA

namespace xg::detail::inline XGRAD_ISA {

/// The solvers compute in double, whatever T is.
using Vector = std::vector<double>;

template <class T>
Vector vector_of(const Tensor<T>& tensor) {
    const std::vector<T> values = tensor.to_vector();
    return {values.begin(), values.end()};
}

inline double inner(const Vector& a, const Vector& b) {
    return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

/// a + factor·b.
inline Vector plus(Vector a, double factor, const Vector& b) {
    std::transform(a.begin(), a.end(), b.begin(), a.begin(),
                   [&](double x, double y) { return x + factor * y; });
    return a;
}

/// The Euclidean norm, without overflow.
inline double length_of(const Vector& a) {
    const double plain = std::sqrt(inner(a, a));
    return plain > 1e-140 && plain < 1e140
               ? plain
               : std::accumulate(
                     a.begin(), a.end(), 0.0,
                     [](double sum, double x) { return std::hypot(sum, x); });
}

inline bool all_finite(const Vector& a) {
    return std::all_of(a.begin(), a.end(), [](double x) { return std::isfinite(x); });
}

/// Checked options, and the bookkeeping of a fit.
template <class T>
class Problem {
public:
    static constexpr double epsilon = std::numeric_limits<T>::epsilon();

    Problem(std::string_view op, const Tensor<T>& x0, const FitOptions<T>& options)
        : op_(op),
          shape_(x0.shape()),
          options_(options),
          lower_(spread("lower", options.lower)),
          upper_(spread("upper", options.upper)) {
        if (options.max_iterations < 0 || !(options.tolerance >= 0)) {
            fail<NumericError>({op, ": max_iterations and tolerance must be 0 or more, got ",
                                options.max_iterations, " and ", options.tolerance});
        }
        const Vector given = vector_of(x0);
        for (std::size_t i = 0; i < given.size(); ++i) {
            if (!(lower_[i] <= upper_[i])) {
                fail<NumericError>(
                    {op, ": the bounds of element ", i, " cross: ", lower_[i], " and ", upper_[i]});
            }
            if (!std::isfinite(std::clamp(given[i], lower_[i], upper_[i]))) {
                fail<NumericError>({op, ": element ", i, " of the start is ",
                                    std::clamp(given[i], lower_[i], upper_[i])});
            }
        }
        start = clip(given);
    }

    Vector start;

    double tolerance() const { return options_.tolerance; }

    /// The nearest point within the bounds that T can hold.
    Vector clip(Vector x) const {
        for (std::size_t i = 0; i < x.size(); ++i) {
            x[i] = static_cast<T>(std::clamp(x[i], lower_[i], upper_[i]));
        }
        return x;
    }

    bool is_fixed(std::size_t i) const { return lower_[i] == upper_[i]; }

    /// Whether a bound keeps an element of x from moving in a direction.
    bool blocks(const Vector& x, std::size_t i, double direction) const {
        return (direction <= 0 && x[i] <= lower_[i]) || (direction >= 0 && x[i] >= upper_[i]);
    }

    Tensor<T> tensor(const Vector& x) const { return {shape_, std::vector<T>(x.begin(), x.end())}; }

    void require_finite_start(bool finite, std::string_view what) const {
        if (!finite) {
            fail<NumericError>(
                {op_, ": ", what,
                 " at the start is NaN or infinite; DetectAnomaly names the op that makes a NaN"});
        }
    }

    /// Counts an iteration, and tells the callback.
    void advance(const Vector& x, double value) {
        ++iterations_;
        stopped_ =
            options_.callback && !options_.callback(iterations_, tensor(x), static_cast<T>(value));
    }

    /// Why no further iteration may start, or null.
    const char* reason_to_stop() const {
        return stopped_                                 ? "stopped by the callback"
               : iterations_ >= options_.max_iterations ? "not converged: reached max_iterations"
                                                        : nullptr;
    }

    FitResult<T> result(const Vector& x, double value, bool converged, std::string message) const {
        return {tensor(x), static_cast<T>(value), converged, std::move(message), iterations_};
    }

private:
    Vector spread(std::string_view name, const Limit<T>& limit) const {
        if (!broadcasts_to(limit.values.shape(), shape_)) {
            require_shape(op_, name, shape_, limit.values.shape());
        }
        return vector_of(xg::broadcast_to(limit.values, shape_));
    }

    std::string_view op_;
    Shape shape_;
    const FitOptions<T>& options_;
    Vector lower_;
    Vector upper_;
    int iterations_ = 0;
    bool stopped_ = false;
};

/// f with its type erased, so that a solver is compiled once.
template <class T>
using Objective = std::function<Var<T>(const Var<T>&)>;

template <class T, class F>
Objective<T> objective_of(F& f) {
    static_assert(OfType<std::invoke_result_t<F&, const Var<T>&>, T>,
                  "f must return the element type that it takes: use xg::cast<T>(x)");
    return [&f](const Var<T>& x) { return as_var<Common<Var<T>>>(f(x)); };
}

}  // namespace xg::detail::inline XGRAD_ISA
