// least_squares: Levenberg-Marquardt as a trust-region method, with Moré's scaling.
#pragma once

#include <xgrad/cpu/lapack.hpp>
#include <xgrad/fit/problem.hpp>

namespace xg::inline XGRAD_ISA {

/// `value` is Σr². The errors are infinite unless the fit converged and has more residuals than
/// parameters. They take no account of bounds, but a parameter whose bounds are equal is fixed:
/// its errors are 0, and it is left out of J and n.
template <class T>
struct LeastSquaresResult : FitResult<T> {
    Tensor<T> covariance;  ///< `[n, n]`: (JᵀJ)⁻¹·Σr²/(m - n)
    Tensor<T> std_errors;  ///< the roots of its diagonal, in the shape of x
    int rank = 0;          ///< of the Jacobian J; below n, the fit has not converged
};

}  // namespace xg::inline XGRAD_ISA

namespace xg::detail::inline XGRAD_ISA {

/// The linear model ‖J·p + r‖ reduced by QR to n rows, in which damping and rank come from an SVD.
class LinearModel {
public:
    /// `triangle` is the R of [J, r]. Each column is divided by its `scale`, or left out if that
    /// is 0.
    LinearModel(const Dense<double>& triangle, Vector scale)
        : scale_(std::move(scale)),
          n_(std::ssize(scale_)),
          svd_(Dense<double>::tabulate(
              n_, n_, [&](Index i, Index j) { return unscaled(triangle(i, j), j); })),
          targets_(scale_.size()) {
        for (Index k = 0; k < n_; ++k) {
            for (Index i = 0; i < n_; ++i) {
                targets_[k] += svd_.u(i, k) * triangle(i, n_);
            }
        }
    }

    int rank(double tolerance) const {
        return static_cast<int>(
            std::count_if(svd_.values.data(), svd_.values.data() + n_,
                          [&](double value) { return value > tolerance * svd_.values(0); }));
    }

    /// The norm of the part of r that a full step would remove.
    double removable(int rank) const {
        return length_of({targets_.begin(), targets_.begin() + rank});
    }

    /// The best step whose scaled length is about `radius` or less. The damping comes from
    /// Newton's method on the reciprocal of that length, which converges from below.
    Vector step(int rank, double radius) const {
        Vector parts(rank);
        double damping = 0;
        for (int round = 0; round < 50; ++round) {
            Vector slopes(rank);
            for (int k = 0; k < rank; ++k) {
                const double root = std::hypot(svd_.values(k), std::sqrt(damping));
                parts[k] = root > 0 ? targets_[k] * (svd_.values(k) / root) / root : 0;
                slopes[k] = root > 0 ? parts[k] / root : 0;
            }
            const double length = length_of(parts);
            if (length <= 1.1 * radius) {
                break;
            }
            damping += std::pow(length / length_of(slopes), 2) * (length - radius) / radius;
        }
        Vector p(scale_.size());
        for (Index j = 0; j < n_; ++j) {
            for (int k = 0; k < rank; ++k) {
                p[j] -= unscaled(svd_.vt(k, j) * parts[k], j);
            }
        }
        return p;
    }

    /// An element of (JᵀJ)⁻¹, where the columns that are not left out have full rank.
    double inverse(int rank, Index i, Index j) const {
        double sum = 0;
        for (Index k = 0; k < rank; ++k) {
            sum += svd_.vt(k, i) / svd_.values(k) * svd_.vt(k, j) / svd_.values(k);
        }
        return unscaled(unscaled(sum, i), j);
    }

private:
    double unscaled(double value, Index j) const { return scale_[j] > 0 ? value / scale_[j] : 0; }

    Vector scale_;
    Index n_;
    Svd<double> svd_;
    Vector targets_;
};

template <class T>
class LevenbergMarquardt {
public:
    LevenbergMarquardt(Objective<T> f, Problem<T> problem)
        : f_(std::move(f)),
          problem_(std::move(problem)),
          n_(std::ssize(problem_.start)),
          scale_(problem_.start.size()) {
        const Recording call("least_squares", f_, problem_.tensor(problem_.start), 1);
        const Vector r = vector_of(call.value());
        m_ = std::ssize(r);
        problem_.require_finite_start(std::isfinite(inner(r, r)),
                                      "a residual or their sum of squares");
        problem_.require_finite_start(move_to(problem_.start, r, call), "the Jacobian");
    }

    LeastSquaresResult<T> run() {
        radius_ = weighted_length(scale_, x_) > 0 ? weighted_length(scale_, x_) : std::sqrt(value_);
        for (double before = std::numeric_limits<double>::infinity();;) {
            const LinearModel balanced(triangle_, free_part(norms_));
            const int rank = balanced.rank(rank_tolerance());
            const double removable = balanced.removable(rank);
            // The residuals are differences of terms about as large as J·x, and round as those do.
            const double rounding = 4 * epsilon * (std::sqrt(value_) + weighted_length(norms_, x_));
            const double noise = rounding * (std::sqrt(value_) + rounding);
            const bool unmeasurable =
                removable <= std::sqrt(rounding) * std::sqrt(length_of(column(n_)) + rounding);
            if (removable <= problem_.tolerance() * length_of(column(n_)) ||
                (unmeasurable && removable >= before)) {
                return finish(nullptr);
            }
            if (value_ < std::numeric_limits<double>::min()) {
                return finish("not converged: the sum of squares underflows");
            }
            if (const char* reason = problem_.reason_to_stop()) {
                return finish(reason);
            }
            if (!take_step(LinearModel(triangle_, free_part(scale_)), rank, noise, unmeasurable)) {
                // A large constant in the model rounds more than estimated above. What is then left
                // is no failure if it is well within the standard errors.
                const bool negligible =
                    4 * removable * removable * static_cast<double>(std::max<Index>(m_ - n_, 1)) <=
                    value_;
                return finish(unmeasurable || negligible
                                  ? nullptr
                                  : "not converged: no step lowers the sum of squares; the "
                                    "residuals may be undefined, flat or not smooth nearby");
            }
            before = removable;
            problem_.advance(x_, value_);
        }
    }

private:
    static constexpr double epsilon = Problem<T>::epsilon;

    double rank_tolerance() const {
        return 8 * epsilon * std::sqrt(static_cast<double>(n_)) +
               std::numeric_limits<double>::epsilon() * static_cast<double>(m_);
    }

    static double weighted_length(const Vector& weights, Vector v) {
        std::transform(v.begin(), v.end(), weights.begin(), v.begin(), std::multiplies<>{});
        return length_of(v);
    }

    Vector column(Index j) const {
        Vector result(x_.size() + 1);
        std::copy_n(triangle_.data() + j * (n_ + 1), result.size(), result.data());
        return result;
    }

    Vector free_part(Vector scale) const {
        for (Index j = 0; j < n_; ++j) {
            scale[j] = problem_.blocks(x_, j, -inner(column(j), column(n_))) ? 0 : scale[j];
        }
        return scale;
    }

    /// Changes nothing, and returns false, if the Jacobian is not finite.
    bool move_to(const Vector& x, const Vector& r, const Recording<T>& call) {
        const Vector jacobian = vector_of(jacobian_of(call));
        Dense<double> triangle = qr_triangle(
            Dense<double>::tabulate(std::max(m_, n_ + 1), n_ + 1, [&](Index i, Index j) {
                return i >= m_ ? 0 : j < n_ ? jacobian[i * n_ + j] : r[i];
            }));
        if (!all_finite(jacobian) || !triangle.is_finite()) {
            return false;
        }
        x_ = x;
        value_ = inner(r, r);
        triangle_ = std::move(triangle);
        norms_.resize(x.size());
        for (Index j = 0; j < n_; ++j) {
            // A scale remembers its column's largest norm, up to what the SVD can still resolve.
            norms_[j] = length_of(column(j));
            scale_[j] =
                norms_[j] > 0 ? std::clamp(scale_[j], norms_[j], 1e8 * norms_[j]) : scale_[j];
        }
        return true;
    }

    /// What the linear model gains at x.
    double expected_gain(const Vector& x) const {
        Vector change(x.size() + 1);
        for (Index j = 0; j < n_; ++j) {
            change = plus(std::move(change), x[j] - x_[j], column(j));
        }
        return -inner(change, plus(change, 2, column(n_)));
    }

    /// Starts from a radius whose gain would show above the `noise`, and shrinks it until a step is
    /// good. Returns false if none is. If no gain could show, the model is `trusted`.
    bool take_step(const LinearModel& model, int rank, double noise, bool trusted) {
        const double least_gain = std::min(1000 * noise, std::pow(model.removable(rank), 2) / 2);
        radius_ = std::max(radius_, trusted ? 0 : least_gain / std::sqrt(value_));
        for (int trial = 0; trial < 100; ++trial) {
            const Vector full = model.step(rank, radius_);
            const Vector x = problem_.clip(plus(x_, 1, full));
            if (x == x_) {
                return false;
            }
            const double expected = expected_gain(x);
            const double length = std::min(weighted_length(scale_, full), radius_);
            const double ratio =
                expected > 0 && all_finite(x) ? try_step(x, expected, trusted ? noise : 0) : 0;
            radius_ = ratio < 0.25   ? length / (ratio > 0 ? 2 : 4)
                      : ratio > 0.75 ? std::max(radius_, 2 * length)
                                     : radius_;
            if (ratio > 0) {
                return true;
            }
        }
        return false;
    }

    /// Moves to x and returns the gain as a share of the `expected`, or stays and returns 0.
    double try_step(const Vector& x, double expected, double noise) {
        try {
            const Recording call("least_squares", f_, problem_.tensor(x), 1);
            const Vector r = vector_of(call.value());
            require_shape("least_squares", "the number of residuals", {m_}, {r.size()});
            const double gain = value_ - inner(r, r);
            const double ratio = expected <= noise && gain >= -noise ? 0.5 : gain / expected;
            return ratio > 1e-4 && move_to(x, r, call) ? ratio : 0;
        } catch (const NumericError&) {
            return 0;
        }
    }

    /// `failure` is null at a stationary point.
    LeastSquaresResult<T> finish(const char* failure) const {
        Vector scale = norms_;
        Index unknowns = 0;
        for (Index j = 0; j < n_; ++j) {
            scale[j] = problem_.is_fixed(j) ? 0 : scale[j];
            unknowns += problem_.is_fixed(j) ? 0 : 1;
        }
        const LinearModel model(triangle_, scale);
        const int rank = model.rank(rank_tolerance());
        const bool converged = failure == nullptr && rank == unknowns;
        std::string message = converged ? "converged: the residuals are orthogonal to the "
                                          "Jacobian, within the tolerance or rounding"
                              : failure != nullptr ? failure
                                                   : "not converged";
        if (rank < unknowns) {
            message += join({"; the Jacobian is rank-deficient, of rank ", rank, " for ", unknowns,
                             " parameters, so the data do not determine them all"});
        }
        Vector errors(x_.size());
        const auto covariance = generate<T, Cpu>("least_squares", {n_, n_}, [&](Index at) {
            double element =
                model.inverse(rank, at / n_, at % n_) * value_ / static_cast<double>(m_ - unknowns);
            element = converged && m_ > unknowns && !std::isnan(element)
                          ? element
                          : std::numeric_limits<double>::infinity();
            errors[at / n_] = at / n_ == at % n_ ? std::sqrt(element) : errors[at / n_];
            return element;
        });
        return {problem_.result(x_, value_, converged, std::move(message)), covariance,
                problem_.tensor(errors), rank};
    }

    Objective<T> f_;
    Problem<T> problem_;
    Index n_;
    Index m_ = 0;
    Vector scale_;
    double radius_ = 0;
    // At the current point:
    Vector x_;
    double value_ = 0;
    Dense<double> triangle_{0, 0};
    Vector norms_;  // of the Jacobian's columns
};

}  // namespace xg::detail::inline XGRAD_ISA

namespace xg::inline XGRAD_ISA {

/// A local minimum of the sum of the squares of `residuals(const Var<T>&)`, with its standard
/// errors. The start, the bounds and NaNs are treated as in `minimize`.
template <class F, detail::ArrayLike A, class T = typename detail::Common<A>::T>
LeastSquaresResult<T> least_squares(F&& residuals, const A& x0,
                                    const std::type_identity_t<FitOptions<T>>& options = {}) {
    return detail::LevenbergMarquardt<T>(detail::objective_of<T>(residuals),
                                         {"least_squares", detail::point_of(x0), options})
        .run();
}

}  // namespace xg::inline XGRAD_ISA
