// Where a fit may go, where it has been, and when a step is too small to matter.
#pragma once

#include <xgrad/fit/solver/vectors.hpp>

#include <cstdint>
#include <functional>

namespace xg::detail { inline namespace XGRAD_ISA {

/// Up to this many parameters, each can be given evaluations of its own.
inline constexpr std::size_t few_parameters = 32;

/// How a fit ended.
struct Verdict {
    bool converged;
    const char* message;
};

inline constexpr Verdict ran_off{
    false, "not converged: the parameters run off to where rounding hides any further fall"};

/// The course of one fit. Each test here compares a parameter only with itself, and so does not
/// depend on its units.
struct Course {
    Vector lower;
    Vector upper;
    Vector start;
    double epsilon;  // of the type that f computes in
    double tiny;     // its least normal number
    double tolerance;
    std::int64_t max_iterations;
    std::function<bool(int, const Vector&, double)> callback;

    Vector largest = start;  // each parameter's, in magnitude
    bool bounded = std::ranges::any_of(lower, [](double v) { return v > -unbounded; }) ||
                   std::ranges::any_of(upper, [](double v) { return v < unbounded; });
    double first_value = 0;
    int iterations = 0;
    bool cancelled = false;
    double zeros_tried = 1;

    /// The nearest number within the bounds that f's type can hold.
    double clip(std::size_t i, double value) const {
        value = bounded ? std::min(std::max(value, lower[i]), upper[i]) : value;
        return epsilon > std::numeric_limits<double>::epsilon() ? static_cast<float>(value) : value;
    }

    /// to = x + t·d, clipped.
    void step(const Vector& x, double t, const Vector& d, Vector& to) const {
        to.resize(x.size());
        for (std::size_t i = 0; i < x.size(); ++i) {
            to[i] = clip(i, x[i] + t * d[i]);
        }
    }

    bool is_fixed(std::size_t i) const { return lower[i] == upper[i]; }

    /// How many parameters are not fixed.
    int unknowns() const {
        int count = 0;
        for (std::size_t i = 0; i < start.size(); ++i) {
            count += is_fixed(i) ? 0 : 1;
        }
        return count;
    }

    /// 1 on the lower bound, -1 on the upper, and 0 between them or if they are equal.
    double inward(const Vector& x, std::size_t i) const {
        return (x[i] <= lower[i] ? 1 : 0) - (x[i] >= upper[i] ? 1 : 0);
    }

    /// A slope may be infinite on a bound, as that of √x is at 0. It then counts as holding the
    /// parameter there, and a survey looks whether it does.
    void tame_slopes(const Vector& x, Vector& gradient) const {
        for (std::size_t i = 0; bounded && i < x.size(); ++i) {
            if (!std::isfinite(gradient[i]) && (x[i] <= lower[i] || x[i] >= upper[i])) {
                gradient[i] = inward(x, i) * tiny;
            }
        }
    }

    /// Whether a bound keeps an element of x from moving in a direction.
    bool blocks(const Vector& x, std::size_t i, double direction) const {
        return bounded && ((x[i] <= lower[i] && (direction < 0 || x[i] >= upper[i])) ||
                           (x[i] >= upper[i] && direction > 0));
    }

    /// The t at which x + t·d has just met its first bound.
    double room(const Vector& x, const Vector& d) const {
        double t = unbounded;
        for (std::size_t i = 0; bounded && i < x.size(); ++i) {
            const double gap = (d[i] > 0 ? upper[i] : lower[i]) - x[i];
            if (gap != 0 && std::abs(gap) < t * std::abs(d[i])) {
                t = gap / d[i];
            }
        }
        return t * (1 + 4 * epsilon);
    }

    /// The least change in an element of x that matters: a `share` of it, or of how far it has come
    /// if that is less, since the tenth digit of a date can be the first that counts.
    double resolution(const Vector& x, std::size_t i, double share) const {
        return share * std::min(std::abs(x[i]), std::abs(x[i] - start[i])) +
               epsilon / 4 * std::abs(x[i]);
    }

    bool is_negligible(const Vector& x, double t, const Vector& d) const {
        for (std::size_t i = 0; i < x.size(); ++i) {
            if (!(std::abs(t * d[i]) <= resolution(x, i, tolerance))) {
                return false;
            }
        }
        return true;
    }

    /// No relative test can end the approach to a parameter whose best value is 0. So once the
    /// only ones that the last `step` moved have shrunk a long way, this offers x with those at 0.
    bool offers_zeros(const Vector& x, const Vector& step, Vector& to) {
        const auto moves = [&](std::size_t i) {
            return x[i] != 0 && std::abs(step[i]) > 1e-3 * std::abs(x[i]);
        };
        double share = 0;
        for (std::size_t i = 0; i < x.size(); ++i) {
            share = moves(i) ? std::max(share, std::abs(x[i] / largest[i])) : share;
            if (share > 1e-3 * zeros_tried) {
                return false;
            }
        }
        if (share == 0) {
            return false;
        }
        zeros_tried = share;
        to = x;
        for (std::size_t i = 0; i < x.size(); ++i) {
            to[i] = moves(i) ? clip(i, 0) : x[i];
        }
        return to != x;
    }

    /// Whether a parameter has grown out of all proportion to what that has gained.
    bool has_strayed(const Vector& x, double value) const {
        const double limit = first_value - value < std::abs(value) ? 1e8 : 1e8 / epsilon;
        for (std::size_t i = 0; i < x.size(); ++i) {
            if (start[i] != 0 && std::abs(x[i]) > limit * std::abs(start[i])) {
                return true;
            }
        }
        return false;
    }

    /// Counts an iteration, and tells the callback.
    void advance(const Vector& x, double value) {
        for (std::size_t i = 0; i < x.size(); ++i) {
            largest[i] = std::abs(x[i]) > std::abs(largest[i]) ? x[i] : largest[i];
        }
        ++iterations;
        cancelled = callback && !callback(iterations, x, value);
    }

    bool must_stop() const { return cancelled || iterations >= max_iterations; }

    Verdict stopped() const {
        return {false,
                cancelled ? "stopped by the callback" : "not converged: reached max_iterations"};
    }
};

}}  // namespace xg::detail::XGRAD_ISA
