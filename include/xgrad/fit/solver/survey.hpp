// The check that comes before "converged": measure f's curvature afresh, and look for a way down.
//
// A descent stalls at a minimum, but also wherever its estimate of the curvature is far too high.
// On (10¹²x − 1)² + (y − 1)² it can learn x's curvature, assume that y's is the same, and expect
// nothing of y. So a survey trusts no estimate. It probes along x. Then it probes along y, combined
// with as much of x as leaves the slope along x unchanged, and so on. Along such conjugate
// directions gains add up, so the probes together give Newton's step. A probe may instead find a
// lower point, as at a saddle, or a rise that no slope explains, as at a jump.
#pragma once

#include <xgrad/fit/solver/probe.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

class Survey {
public:
    Vector diagonal;              ///< of the inverse Hessian; 0 for a parameter that a bound holds
    std::vector<Secant> secants;  ///< conjugate to each other
    std::optional<Point> lower;   ///< the lowest point that no parabola accounts for
    bool walled = false;          ///< f falls toward a jump, a pole or the edge of its domain
    bool blocked = false;         ///< and no parabola on the near side can say that it ends there
    bool smooth = true;           ///< every direction is a parabola, or flat
    bool flat = false;            ///< in some direction
    bool turns = false;           ///< f stops falling, and not just on a plateau
    bool sharp = true;            ///< every direction is a parabola within the parameters' sizes

    /// The `guess` at the diagonal may be wrong by any factor.
    Survey(Landscape& land, Vector guess) : diagonal(std::move(guess)), land_(land) {
        const Point& here = land.here;
        std::vector<std::size_t> free;
        for (std::size_t i = 0; i < here.x.size(); ++i) {
            if (land.course.blocks(here.x, i, -here.gradient[i])) {
                diagonal[i] = 0;
            } else {
                free.push_back(i);
            }
        }
        turns = free.size() < here.x.size() || free.empty();
        if (free.size() < here.x.size()) {
            leave_bounds();
        }
        if (free.size() <= few_parameters) {
            probe_each(free);
        } else {
            balance();
            probe_some();
        }
        turns = turns || (!secants.empty() && slopes_end_) ||
                std::ranges::any_of(bends_, [&](const Vector& step) { return is_hollow(step); });
    }

private:
    /// The slope right on a bound can mislead, as that of x·log(x) or of a kink does. So this steps
    /// inward with all that are held, and then with those whose slope there leads on.
    void leave_bounds() {
        const Course& course = land_.course;
        const Point& here = land_.here;
        Vector d(here.x.size());
        for (std::size_t i = 0; i < d.size(); ++i) {
            const double size = course.largest[i] != 0 ? std::abs(course.largest[i]) : 1;
            d[i] = diagonal[i] == 0 ? course.inward(here.x, i) * size : 0;
        }
        Point there;
        for (int round = 0; round < 2 && !lower; ++round) {
            const Chord chord = land_.visit(std::sqrt(course.epsilon), d, there);
            if (!chord.moved || chord.rise == unbounded) {
                return;
            }
            for (std::size_t i = 0; i < d.size(); ++i) {
                d[i] = d[i] * there.gradient[i] < 0 ? d[i] : 0;
            }
            if (chord.rise < -2 * land_.noise() && length_of(d) > 0) {
                lower = there;
            }
        }
    }

    void probe_each(const std::vector<std::size_t>& free) {
        std::vector<std::size_t> unclear;
        for (const std::size_t i : free) {
            Vector axis(diagonal.size());
            axis[i] = 1;
            if (explore(std::move(axis), true) != Probe::Shape::parabola) {
                unclear.push_back(i);
            }
        }
        // At the origin, x·y is flat along both axes, and falls only where their signs differ.
        const std::size_t on_axes = bends_.size();
        for (std::size_t k = 0; k < unclear.size() && !lower && !blocked; ++k) {
            Vector mixture(diagonal.size());
            for (const std::size_t i : unclear) {
                const double part = coin() * std::sqrt(diagonal[i]);
                mixture[i] = land_.course.blocks(land_.here.x, i, part) ? -part : part;
            }
            if (explore(std::move(mixture)) == Probe::Shape::flat) {
                break;
            }
        }
        bends_.resize(on_axes);  // a mixture can rise both ways, as each part climbs back in turn
    }

    /// Probes the directions that conjugate gradients would take, first from the gradient, and then
    /// from a random vector, since the gradient may have no part along a saddle's way down.
    void probe_some() {
        Vector seed = land_.here.gradient;
        // Their cost is n·count², and a descent that has not moved may well be on a saddle.
        const std::size_t n = seed.size();
        const std::size_t affordable = (land_.course.iterations == 0 ? 1000000 : 20000) / n;
        const std::size_t count =
            8 + std::clamp<std::size_t>(affordable, 4, std::min<std::size_t>(n, 200));
        for (std::size_t k = 0; k < count && !lower && !blocked; ++k) {
            multiply(seed, diagonal);
            if (k == 8 || length_of(seed) == 0) {
                for (std::size_t i = 0; i < seed.size(); ++i) {
                    seed[i] = coin() * std::sqrt(diagonal[i]);
                }
            }
            const std::size_t known = secants.size();
            explore(seed);
            seed = secants.size() > known ? secants.back().change : Vector(seed.size());
        }
    }

    /// Corrects the diagonal of all parameters at once. Each is moved as far as should change f by
    /// the same amount, and the change in its own slope tells how far off that was.
    void balance() {
        const Point& here = land_.here;
        const Course& course = land_.course;
        const double root = std::sqrt(std::max(land_.clear_rise(), course.tiny / course.epsilon));
        Vector step(here.x.size());
        Point there;
        bool settled = false;
        for (int round = 0; round < 8 && !settled; ++round) {
            Vector changes(here.x.size());
            for (int repeat = 0; repeat < 2; ++repeat) {
                for (std::size_t i = 0; i < step.size(); ++i) {
                    const double length = std::max(root * std::sqrt(diagonal[i]),
                                                   16 * course.epsilon * std::abs(here.x[i]));
                    step[i] = diagonal[i] > 0 ? std::copysign(length, coin()) : 0;
                    step[i] *= course.blocks(here.x, i, step[i]) ? -1 : 1;
                }
                const Chord chord = land_.visit(1, step, there);
                if (!chord.moved || chord.rise == unbounded) {
                    return;
                }
                for (std::size_t i = 0; i < step.size(); ++i) {
                    changes[i] += std::abs(there.gradient[i] - here.gradient[i]) / 2;
                }
            }
            settled = true;
            for (std::size_t i = 0; i < step.size(); ++i) {
                // A slope that did not change at all may have changed by its last digit.
                const double least = course.epsilon * std::abs(here.gradient[i]);
                const double ratio = std::abs(step[i]) / std::max(changes[i], least);
                if (std::isnormal(ratio)) {
                    settled = settled && ratio < 1e3 * diagonal[i] && diagonal[i] < 1e3 * ratio;
                    diagonal[i] = ratio;
                }
            }
        }
    }

    /// Probes the part of d that is conjugate to the parabolas so far.
    Probe::Shape explore(Vector d, bool may_defer = false) {
        Lengths lengths = normalize(d);
        const double removed =
            conjugate(d, [&](const Secant& old) { return inner(old.change, d); });
        // Parameters that offset each other cancel ever larger terms, whose rounding grows.
        if (removed > 0) {
            const double effect = land_.noise() / land_.course.epsilon;
            lengths.most = std::max(100 * std::sqrt(effect / removed), lengths.reach);
        }
        // Where many are redundant, one long probe of their mixture serves for all.
        const bool defers =
            may_defer && removed * lengths.first * lengths.first > 1000 * land_.noise();
        Probe probe = look(d, lengths, defers);
        // If the curvature that was found belongs to earlier directions, d was not conjugate
        // enough.
        for (int round = 0; probe.secant && !lower && !blocked; ++round) {
            const Secant& found = *probe.secant;
            Vector better = found.step;
            if (conjugate(better, [&](const Secant& old) {
                    return inner(old.step, found.change);
                }) <= found.curvature / 2) {
                break;
            }
            if (round == 2) {
                return Probe::Shape::flat;
            }
            multiply(better, 1 / probe.length);
            lengths.first = std::min(16 * probe.length, lengths.most);
            probe = look(better, lengths, false);
        }
        if (probe.secant) {
            secants.push_back(std::move(*probe.secant));
            parabolic_.push_back(probe.shape == Probe::Shape::parabola);
        }
        return probe.shape;
    }

    /// Takes from d its part along each parabola, given their `product` in the Hessian. Returns the
    /// curvature of those parts.
    template <class F>
    double conjugate(Vector& d, F product) const {
        double removed = 0;
        for (std::size_t k = 0; k < secants.size(); ++k) {
            if (parabolic_[k]) {
                const double share = product(secants[k]) / secants[k].curvature;
                removed += share * secants[k].curvature * share;
                add_scaled(d, -share, secants[k].step);
            }
        }
        return removed;
    }

    /// Probes downhill along d, and uphill too unless that settles the matter.
    Probe look(Vector d, Lengths lengths, bool nearby) {
        const double reach = lengths.reach;
        if (nearby) {
            lengths.reach = lengths.most = lengths.first;
        }
        const double slope = inner(land_.here.gradient, d);
        multiply(d, slope > 0 ? -1 : 1);
        Probe down(land_, d, lengths);
        note(down);
        const bool parabola = down.shape == Probe::Shape::parabola;
        const bool modest = (parabola || down.turns) && note_bend(down.length, d);
        sharp = sharp && parabola && modest;
        slopes_end_ = slopes_end_ && (parabola || (slope == 0 && down.shape == Probe::Shape::flat));
        if (parabola || down.shape == Probe::Shape::falls ||
            (nearby && down.shape == Probe::Shape::flat)) {
            return down;
        }
        multiply(d, -1);
        lengths.first = down.length;
        Probe up(land_, d, lengths);
        note(up);
        if (up.shape != Probe::Shape::flat) {
            note_bend(up.length, d);
        }
        if (down.shape == Probe::Shape::wall && slope != 0 &&
            down.length <= 1e-3 * reach + lengths.least) {
            walled = true;
            blocked = blocked || up.shape != Probe::Shape::parabola;
        }
        return (!down.secant && up.secant) || up.shape == Probe::Shape::parabola ? up : down;
    }

    /// Remembers a step over which f bends upward, unless it is far longer than the parameters.
    bool note_bend(double t, Vector d) {
        multiply(d, t);
        const bool modest =
            std::ranges::equal(d, land_.course.largest, [](double part, double size) {
                return size == 0 || std::abs(part) <= 2 * std::abs(size);
            });
        if (modest) {
            bends_.push_back(std::move(d));
        }
        return modest;
    }

    /// Whether f rises both ways along a step. A plateau has its hills on one side, or far away.
    bool is_hollow(const Vector& step) const {
        Point there;
        const auto rises = [&](double t) {
            const Chord chord = land_.visit(t, step, there);
            return !chord.moved || chord.rise > land_.noise();
        };
        return rises(-1) && rises(1);
    }

    /// Scales d to length 1, in units of the diagonal's roots, and measures x in the same way.
    Lengths normalize(Vector& d) const {
        const Course& course = land_.course;
        const Vector& x = land_.here.x;
        const auto norm = [&](auto element) {
            Vector scaled(d.size());
            for (std::size_t i = 0; i < d.size(); ++i) {
                scaled[i] = d[i] != 0 ? element(i) / std::sqrt(diagonal[i]) : 0;
            }
            return length_of(scaled);
        };
        multiply(d, 1 / norm([&](std::size_t i) { return d[i]; }));
        const double root = std::sqrt(course.epsilon);
        const double size =
            norm([&](std::size_t i) { return x[i] != 0 ? x[i] : course.largest[i]; });
        const double reach = norm([&](std::size_t i) { return course.largest[i]; });
        const double least = norm([&](std::size_t i) {
            return course.resolution(x, i, std::min(course.tolerance, 1e-10));
        });
        double first = std::max(std::sqrt(land_.clear_rise()), root * size);
        first = first > 0 ? first : root;
        return {64 * least, first, reach > 0 ? reach : 1e6 * first, unbounded};
    }

    void note(Probe& probe) {
        flat = flat || probe.shape == Probe::Shape::flat;
        smooth =
            smooth && (probe.shape == Probe::Shape::parabola || probe.shape == Probe::Shape::flat);
        if (probe.lower && (!lower || probe.lower->value < lower->value)) {
            lower = std::move(probe.lower);
        }
    }

    /// Between 0.5 and 1.5, with either sign, in no pattern that a problem is likely to share.
    double coin() {
        random_ = random_ * 6364136223846793005U + 1442695040888963407U;
        const double uniform = std::ldexp(static_cast<double>(random_ >> 11U), -52) - 1;
        return uniform + std::copysign(0.5, uniform);
    }

    Landscape& land_;
    std::vector<bool> parabolic_;  // for each secant
    std::vector<Vector> bends_;
    bool slopes_end_ = true;  // every direction is a parabola, however wide, or has no effect
    std::uint64_t random_ = 1;
};

}}  // namespace xg::detail::XGRAD_ISA
