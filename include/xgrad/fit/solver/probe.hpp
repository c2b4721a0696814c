// What f does on one side of a point, judged from a step that is neither too short nor too long.
//
// A step is too short if rounding hides its effect, and too long if f along it is no parabola. Near
// a smooth minimum there is a wide range between the two, and the first guess usually lies in it.
// Where there is no such range, the way in which it closes tells a kink from a jump or a plateau.
#pragma once

#include <xgrad/fit/solver/landscape.hpp>

#include <optional>

namespace xg::detail { inline namespace XGRAD_ISA {

/// Lengths of steps along a direction.
struct Lengths {
    double least;  // shorter ones are negligible
    double first;  // the one to try first
    double reach;  // as large as the parameters have been
    double most;   // longer ones would show only rounding
};

class Probe {
public:
    enum class Shape {
        parabola,  ///< which describes the other side too
        rises,     ///< as from a kink, or from a minimum that is flatter than a parabola
        falls,     ///< and no parabola accounts for it
        flat,      ///< within rounding
        wall,      ///< a jump, a pole or the edge of f's domain
    };

    Shape shape = Shape::flat;
    std::optional<Secant> secant;  ///< if f curves upward measurably
    std::optional<Point> lower;    ///< where it falls
    double length;                 ///< of the last step
    bool turns = false;            ///< f did not rise at first, but does further on

    Probe(Landscape& land, const Vector& d, const Lengths& lengths) : length(lengths.first) {
        const double slope = inner(land.here.gradient, d);
        double low = 0;  // the longest step that was too short, and the shortest that was too long
        double high = unbounded;
        for (int trial = 0; trial < 40; ++trial) {
            const Chord chord = land.visit(length, d, at_);
            if (!chord.is_parabola(land.noise())) {
                land.check_noise(chord, length, d);
            }
            const double noise = land.noise();
            const bool broken = land.is_broken(chord);
            const bool curved =
                !broken &&
                chord.curvature() > std::max(16 * noise, std::abs(chord.first) *
                                                             std::pow(land.course.epsilon, 0.4)) &&
                (chord.is_parabola(noise) || std::abs(chord.rise) > 8 * noise);
            turns = turns || (slope <= 0 && chord.last > 0);
            if (curved) {
                secant = secant_between(land.here, at_);
            }
            if (curved && chord.is_parabola(noise)) {
                shape = Shape::parabola;
                lower.reset();
                return;
            }
            // A fall that the slopes do not bear out may be the rounding of a far larger x.
            if (chord.rise < -(chord.excess() <= noise ? 2 : 1000) * noise &&
                (!lower || at_.value < lower->value)) {
                lower = at_;
            }
            if (lower && (curved || broken || high < unbounded || trial >= 8)) {
                break;
            }
            if (curved || broken) {
                high = length;
                shape = broken ? Shape::wall : Shape::rises;
                const bool hides_nothing =
                    chord.curvature() <= 1000 * noise || (noise == 0 && slope >= 0);
                if (length <= lengths.least || (curved && hides_nothing) ||
                    (low == 0 && trial >= 8)) {
                    // From close by, a pole looks like a kink.
                    if (curved && chord.power() < 1.5 &&
                        length < 1e-6 * lengths.reach + lengths.least * 1.01 &&
                        land.is_broken(land.visit(1000 * length, d, at_))) {
                        shape = Shape::wall;
                        secant.reset();
                    }
                    break;
                }
            } else if (chord.first > 16 * noise && chord.rise > 0) {
                shape = Shape::rises;
                break;
            } else {
                low = length;
                const bool promises = chord.last < std::min(chord.first / 2, 0.0);
                if (high == unbounded && length >= (promises ? lengths.most : lengths.reach)) {
                    break;
                }
            }
            if (high < 1.5 * low) {
                break;
            }
            length = next_length(chord, low, high, land.clear_rise(), lengths);
        }
        shape = lower ? Shape::falls : shape;
    }

private:
    static double next_length(const Chord& chord, double low, double high, double clear_rise,
                              const Lengths& lengths) {
        const double bend = std::abs(chord.curvature());
        const double factor = std::sqrt(std::max(clear_rise, -chord.first) / bend);
        if (high == unbounded) {
            const double longer = low * (bend > 0 ? std::clamp(factor, 4.0, 1e6) : 1e4);
            return std::min(longer, low < lengths.reach ? lengths.reach : lengths.most);
        }
        if (low == 0) {
            const double share = factor < 1e-2 ? std::max(factor, 1e-6) : 1e-2;
            return std::max(high * share, lengths.least);
        }
        return std::sqrt(low) * std::sqrt(high);
    }

    Point at_;
};

}}  // namespace xg::detail::XGRAD_ISA
