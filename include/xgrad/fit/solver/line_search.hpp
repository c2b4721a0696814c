// A search for a step that meets the Wolfe conditions, along a line that bends at the bounds.
#pragma once

#include <xgrad/fit/solver/landscape.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

/// Where the minimum lies within a chord that overshot it, as a share of its length.
inline double share_to_minimum(const Chord& chord, double noise) {
    const double power = chord.rise - chord.first > noise ? chord.power() : 2;
    if (power >= 1.5 && chord.last > 0) {
        return std::pow(-chord.first / chord.curvature(), 1 / (power - 1));
    }
    // Past a kink the two tangents meet at it. Otherwise, a parabola through both values.
    return power >= 1 ? 1 - 1 / power : -chord.first / (2 * (chord.rise - chord.first));
}

class LineSearch {
public:
    enum class Outcome {
        found,    ///< `point` is a step forward
        turned,   ///< f turns upward too near to gain anything
        blocked,  ///< f falls, but only up to a jump, a pole or the edge of its domain
    };

    Point point;

    /// Where values differ by no more than rounding, the slope decides in their place (Hager and
    /// Zhang's approximate conditions).
    Outcome run(Landscape& land, const Vector& d) {
        const Course& course = land.course;
        const double slope = inner(land.here.gradient, d);
        double low = 0;
        double high = unbounded;
        double low_rise = 0;
        double low_slope = slope;
        Chord beyond;  // the chord to `high`
        double high_slope = 0;
        double boldness = 4;
        bool found = false;
        int surprises = 0;
        double t = 1;
        for (int trial = 0; trial < 60; ++trial) {
            const Chord chord = land.visit(t, d, trial_);
            const double new_slope = !chord.moved             ? slope
                                     : std::isinf(chord.rise) ? 0
                                                              : slope_at(course, trial_, d);
            if (chord.excess() > land.noise() && chord.rise > 0 && std::isfinite(chord.rise) &&
                ++surprises == 2) {
                land.check_noise(chord, t, d);
            }
            const bool lower = chord.rise < -land.noise() && chord.rise <= 1e-4 * chord.first;
            if (lower || (chord.rise <= land.noise() && new_slope <= -0.8 * slope &&
                          (-chord.first <= 16 * land.noise() || chord.rise < 1e-4 * chord.first))) {
                if (chord.moved) {
                    std::swap(point, trial_);
                    found = true;
                }
                if (new_slope >= 0.9 * slope) {
                    return Outcome::found;
                }
                low = t;
                low_rise = chord.rise;
                low_slope = new_slope;
            } else {
                high = t;
                high_slope = new_slope;
                beyond = chord;
            }

            // Each guess that falls short, or overshoots, makes the next one bolder.
            if (std::isinf(high)) {
                const double bend = std::abs(low_slope / slope - 1);
                t *= std::clamp(bend > 0 ? 1 / bend : boldness, 4.0, boldness);
                boldness = std::min(boldness * boldness, 1e8);
                continue;
            }
            const double width = high - low;
            if (width <= 1e-3 * low || course.is_negligible(land.here.x, high, d) ||
                -high * slope <= 1e-5 * land.noise()) {
                break;
            }
            const double share = std::isinf(beyond.rise)
                                     ? 1 / boldness
                                     : share_to_minimum({beyond.rise - low_rise, low_slope * width,
                                                         high_slope * width},
                                                        land.noise());
            if (low == 0) {
                t = high *
                    std::clamp(share, 1e-3 / boldness / boldness, std::min(0.5, 8 / boldness));
                boldness = std::min(trial < 2 ? 2 * boldness : boldness * boldness, 1e8);
                const double room = trial == 0 ? course.room(land.here.x, d) : unbounded;
                t = room < high && (room < t || room < 0.9 * high) ? room : t;
            } else {
                t = high > 100 * low ? std::sqrt(low) * std::sqrt(high)
                                     : low + width * std::clamp(share, 0.2, 0.7);
            }
        }
        return found ? Outcome::found : land.is_broken(beyond) ? Outcome::blocked : Outcome::turned;
    }

private:
    static double slope_at(const Course& course, const Point& at, const Vector& d) {
        double sum = 0;
        for (std::size_t i = 0; i < d.size(); ++i) {
            sum += course.blocks(at.x, i, d[i]) ? 0 : at.gradient[i] * d[i];
        }
        return sum;
    }

    Point trial_;
};

}}  // namespace xg::detail::XGRAD_ISA
