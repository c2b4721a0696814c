// A scalar function as seen from one point: its values along lines, and how much they round.
#pragma once

#include <xgrad/fit/solver/course.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

struct Point {
    Vector x;
    double value = 0;
    Vector gradient{};
};

/// How large f is around a point: its value, and what doubling each parameter would add.
inline double magnitude_of(const Point& at) {
    return std::abs(at.value) +
           sum_of(at.x.size(), [&](std::size_t i) { return std::abs(at.gradient[i] * at.x[i]); });
}

/// Fills in a point's value and gradient. False where f is undefined.
using Evaluate = std::function<bool(Point&)>;

/// What a step did to f, and what the slopes at its two ends say that it should have done.
struct Chord {
    double rise = unbounded;  // infinite where f is undefined
    double first = 0;         // the slope at the start, times the step
    double last = 0;          // the same at the end
    bool moved = true;        // false if rounding or the bounds left nothing of the step

    double curvature() const { return last - first; }

    /// How far the rise lies outside what the slopes allow, if they change monotonically.
    double excess() const {
        return std::max({rise - std::max(first, last), std::min(first, last) - rise, 0.0});
    }

    bool is_parabola(double noise) const {
        return std::abs(rise - (first + last) / 2) <=
               std::abs(curvature()) / 10 + 1e-3 * std::abs(first) + noise;
    }

    /// The p for which f less its first tangent grows as tᵖ: 2 for a parabola, 1 past a kink.
    double power() const { return curvature() / (rise - first); }
};

inline Chord chord_between(const Point& from, const Point& to) {
    const auto slope_at = [&](const Point& end) {
        return sum_of(end.x.size(),
                      [&](std::size_t i) { return end.gradient[i] * (to.x[i] - from.x[i]); });
    };
    const Chord chord{to.value - from.value, slope_at(from), slope_at(to)};
    return std::isfinite(chord.curvature()) ? chord : Chord{};
}

/// A step, the change that it made to the gradient, and their inner product.
struct Secant {
    Vector step;
    Vector change;
    double curvature = 0;
};

/// `spare` lends its memory.
inline Secant secant_between(const Point& from, const Point& to, Secant spare = {}) {
    subtract(to.x, from.x, spare.step);
    subtract(to.gradient, from.gradient, spare.change);
    spare.curvature = inner(spare.step, spare.change);
    return spare;
}

class Landscape {
public:
    Landscape(Course& its_course, Evaluate evaluate, Point start)
        : course(its_course), here(std::move(start)), evaluate_(std::move(evaluate)) {}

    Course& course;
    Point here;

    /// Evaluates f at `to.x`.
    Chord visit(Point& to) const {
        if (to.x == here.x) {
            return {0, 0, 0, false};
        }
        return all_finite(to.x) && evaluate_(to) ? chord_between(here, to) : Chord{};
    }

    /// Evaluates f at here + t·d, clipped.
    Chord visit(double t, const Vector& d, Point& to) const {
        course.step(here.x, t, d, to.x);
        return visit(to);
    }

    /// Swaps `here` with the point, and counts an iteration.
    void move_to(Point& point) {
        std::swap(here, point);
        if (measured_at_ - here.value > 100 * noise()) {
            measured_ = 0;
            measured_at_ = -unbounded;
        }
        course.advance(here.x, here.value);
    }

    /// Values that differ by less than this cannot be told apart.
    double noise() const { return std::max(measured_, 4 * course.epsilon * std::abs(here.value)); }

    /// A change in f that is well clear of rounding, yet small enough to follow a parabola.
    double clear_rise() const { return noise() * std::pow(course.epsilon, -0.4); }

    /// Whether a chord rose by more than slopes or rounding can explain. It then crossed a jump or
    /// a pole, left f's domain, or was long enough to cross a hill.
    bool is_broken(const Chord& chord) const {
        return chord.rise > 3 * std::max(chord.last, 0.0) + 16 * noise();
    }

    /// A value made of terms that cancel, as residuals do, rounds far more than its size suggests.
    /// If the chord along t·d suggests so, this measures by how much, once for each level of f. It
    /// walks against d in growing strides, and compares values with slopes until the slopes win. A
    /// jump spoils one stride and rounding spoils many, so the second worst is what counts.
    void check_noise(const Chord& chord, double t, const Vector& d) {
        if (measured_at_ > -unbounded || chord.excess() <= noise() || chord.rise == unbounded) {
            return;
        }
        measured_at_ = here.value;
        t *= std::min({noise() / std::abs(chord.first),
                       std::sqrt(noise() / std::abs(chord.curvature())), 1.0 / 16});
        t = t > 0 ? t / 4 : course.epsilon;
        Point last = here;
        Point next;
        double worst = 0;
        double second = 0;
        for (int round = 0, taken = 0; round < 60; ++round, t *= 4) {
            course.step(here.x, -t, d, next.x);
            if (next.x == last.x) {
                continue;
            }
            if (std::isinf(visit(next).rise)) {
                return;
            }
            const Chord stride = chord_between(last, next);
            const double signal = std::abs(stride.first + stride.last) / 2;
            const double error = stride.rise == 0 || signal == 0 ? signal : stride.excess();
            second = std::max(second, std::min(worst, error));
            worst = std::max(worst, error);
            if (++taken >= 4 && signal >= 16 * std::max(second, error)) {
                measured_ = std::max(measured_, 4 * second);
                return;
            }
            std::swap(last, next);
        }
    }

private:
    Evaluate evaluate_;
    double measured_ = 0;
    double measured_at_ = -unbounded;  // the value of f then
};

}}  // namespace xg::detail::XGRAD_ISA
