// L-BFGS until it stalls; then a survey, which either confirms the minimum or shows the way on.
#pragma once

#include <xgrad/fit/solver/inverse_hessian.hpp>
#include <xgrad/fit/solver/kinks.hpp>
#include <xgrad/fit/solver/line_search.hpp>
#include <xgrad/fit/solver/survey.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

/// A first guess at the inverse of the Hessian's diagonal. A few parameters are each expected to
/// move in proportion to their size, and one that is 0 by as much as matters, up to 1. Many
/// parameters are more likely to share their units than to have telling sizes.
inline Vector first_diagonal(const Point& start) {
    Vector sizes(start.x.size(), 1);
    if (sizes.size() <= few_parameters) {
        const double effect = magnitude_of(start);
        for (std::size_t i = 0; i < sizes.size(); ++i) {
            const double size =
                start.x[i] != 0 ? start.x[i] : std::min(1.0, std::abs(effect / start.gradient[i]));
            sizes[i] = std::isnormal(size * size) ? size : 1;
        }
    }
    Vector slopes = start.gradient;
    multiply(slopes, sizes);
    const double steepness = length_of(slopes);
    for (double& size : sizes) {
        size *= std::isnormal(size / steepness * size) ? size / steepness * 0.5 : size;
    }
    return sizes;
}

class Descent {
public:
    Descent(Landscape land, Vector diagonal)
        : land_(std::move(land)),
          model_(std::move(diagonal)),
          magnitude_(magnitude_of(land_.here)) {}

    const Point& point() const { return land_.here; }

    Verdict run() {
        descend();
        return settle(-unbounded).value_or(obstructed);
    }

    /// Surveys and descends by turns. Gives no verdict if f falls below `enough` first.
    std::optional<Verdict> settle(double enough) {
        enough_ = enough;
        const Course& course = land_.course;
        while (!course.cancelled && !out_of_range_ && land_.here.value >= enough) {
            Survey survey(land_, model_.diagonal());
            model_.restart(survey.diagonal, survey.secants);
            const double gain = aim();
            const bool negligible = course.is_negligible(land_.here.x, 1, d_);
            if (course.must_stop() && (survey.lower || !(negligible || gain <= land_.noise()))) {
                return course.stopped();
            }
            if (survey.lower) {
                land_.move_to(*survey.lower);
                descend();
            } else if (const std::optional<Verdict> verdict = conclude(survey, gain, negligible)) {
                return verdict;
            }
        }
        return course.cancelled ? std::optional(course.stopped())
               : out_of_range_  ? std::optional(underflow)
                                : std::nullopt;
    }

private:
    static constexpr Verdict obstructed{
        false,
        "not converged: no step lowers the value; f may be unbounded, undefined or not continuous "
        "nearby"};
    static constexpr Verdict underflow{
        false, "not converged: f still falls where its value or derivatives underflow or overflow"};

    /// Takes the step that a survey foresaw. No verdict if that leads far enough to need another.
    std::optional<Verdict> conclude(const Survey& survey, double gain, bool negligible) {
        if (survey.blocked) {
            return obstructed;
        }
        const bool has_sunk =
            (survey.flat || !survey.smooth) &&
            length_of(land_.here.gradient) < land_.course.tiny / land_.course.epsilon &&
            land_.here.value < land_.course.first_value;
        if ((!survey.turns || has_sunk) && !is_floor()) {
            return Verdict{false, "not converged: f is flat here, and never turns upward"};
        }
        const double before = land_.here.value;
        const bool walled = !descend() || survey.walled;
        const double fallen = before - land_.here.value;
        const double noise = land_.noise();
        const bool foreseen = survey.smooth && fallen <= 2 * gain + noise &&
                              gain <= noise / std::sqrt(land_.course.epsilon) && aim() <= noise;
        if (land_.course.cancelled || out_of_range_ ||
            !(negligible || fallen <= noise || foreseen)) {
            return std::nullopt;
        }
        const bool gained = land_.course.first_value - land_.here.value > land_.clear_rise();
        if ((!survey.sharp || !gained) &&
            land_.course.has_strayed(land_.here.x, land_.here.value)) {
            return ran_off;
        }
        // Between kinks f is straight, and the gain that is foreseen there means nothing.
        gain = survey.smooth || walled ? gain : 0;
        // A gain that was in sight is out of reach, and is not the square of a residual's rounding.
        const double epsilon = land_.course.epsilon;
        const double doubt =
            walled ? 16 * noise : noise / std::sqrt(epsilon) + epsilon * magnitude_;
        if (!negligible && !foreseen && gain > doubt + epsilon * epsilon * magnitude_) {
            return !walled && falls_on_second_try(false) ? std::nullopt : std::optional(obstructed);
        }
        // Steps also vanish into rounding at a pole, or far down an endless valley. But there the
        // value is not known to three digits, which at a minimum happens only near 0.
        const double size = std::abs(land_.here.value);
        const bool vague = std::max(gain, noise) > 1e-3 * size;
        if (vague &&
            (size > magnitude_ + noise * (before >= 0) || gain > magnitude_ + 16 * noise)) {
            return obstructed;
        }
        const bool unproven = survey.flat || !survey.smooth;
        if (((unproven || vague) && falls_further_on()) ||
            (unproven && falls_on_second_try(survey.smooth))) {
            return std::nullopt;
        }
        return Verdict{true,
                       "converged: the steps are within the tolerance, or gain less than rounding"};
    }

    /// A loss that tends to 0, as that of separable classes does, is far lower twice as far out.
    bool falls_further_on() {
        subtract(land_.here.x, land_.course.start, d_);
        if (land_.course.must_stop() || land_.here.value == 0 ||
            !(land_.visit(1, d_, spare_).rise < -std::abs(land_.here.value) / 2)) {
            return false;
        }
        land_.move_to(spare_);
        return true;
    }

    /// Only parabolas prove a minimum. Without them, f may yet fall along a kink, or for a descent
    /// that has forgotten what this one has learnt.
    bool falls_on_second_try(bool smooth) {
        if (land_.course.must_stop()) {
            return false;
        }
        const double level = land_.here.value - land_.clear_rise() / 10;
        Vector units = model_.diagonal();
        for (double& unit : units) {
            unit = std::sqrt(unit);
        }
        std::optional<Point> lower = smooth ? std::nullopt : point_below_kink(land_, units);
        if (lower) {
            land_.move_to(*lower);
        }
        model_ = InverseHessian(first_diagonal(land_.here));
        descend();
        return lower || land_.here.value < level;
    }

    /// Whether the flat on which f has come to rest is a mere point or has an edge, as that of
    /// max(x, 0)² has. The flat of e⁻ˣ begins only where rounding hides its fall, and f hardly
    /// rises just before that.
    bool is_floor() {
        Vector back;
        subtract(land_.course.start, land_.here.x, back);
        const auto rise = [&](double t) { return land_.visit(t, back, spare_).rise; };
        const double noise = land_.noise();
        const double whole = land_.course.first_value - land_.here.value;
        if (!(whole > noise)) {
            return false;
        }
        double flat = 0;
        double risen = 1;
        for (int round = 0; round < 60 && risen - flat > (1 - risen) / 1000; ++round) {
            const double middle = (flat + risen) / 2;
            (rise(middle) > noise ? risen : flat) = middle;
        }
        return risen < 0.01 || rise(risen + (1 - risen) / 100) > std::max(1e-9 * whole, 16 * noise);
    }

    /// Sets the direction to the model's minimum, and returns what it expects to gain there.
    double aim() {
        const Course& course = land_.course;
        const Point& here = land_.here;
        std::vector<std::size_t> held;
        d_.resize(here.x.size());
        for (std::size_t i = 0; i < d_.size(); ++i) {
            d_[i] = -here.gradient[i];
            if (course.blocks(here.x, i, d_[i])) {
                held.push_back(i);
            }
        }
        model_.apply(d_, held);
        for (std::size_t i = 0; course.bounded && i < d_.size(); ++i) {
            d_[i] = course.blocks(here.x, i, d_[i]) ? 0 : d_[i];
        }
        return -inner(here.gradient, d_) / 2;
    }

    /// Steps for as long as either f or the gain that is expected keeps falling: the gradient can
    /// still lead the way where a large constant in f hides every gain. False if it ends at a wall.
    bool descend() {
        Course& course = land_.course;
        const Point& here = land_.here;
        double least_gain = unbounded;
        double least_value = here.value;
        for (int idle = 0; !course.must_stop() && here.value >= enough_;) {
            const double gain = aim();
            idle += gain < least_gain / 2 ? 0 : 1;
            least_gain = std::min(least_gain, gain);
            if (gain <= 1e-5 * land_.noise() || idle >= 3) {
                break;
            }
            if (course.is_negligible(here.x, 1, d_)) {
                // Such a step is still worth taking where f is far smaller after it.
                if (gain > 1e-3 * std::abs(here.value) && land_.visit(1, d_, spare_).rise < 0) {
                    land_.move_to(spare_);
                }
                break;
            }
            const double least = std::max(course.tiny, 1e-290);
            if (!std::isfinite(gain) ||
                (gain > land_.noise() && std::min(gain, length_of(here.gradient)) < least)) {
                out_of_range_ = true;
                break;
            }
            if (const auto outcome = search_.run(land_, d_);
                outcome != LineSearch::Outcome::found) {
                return outcome != LineSearch::Outcome::blocked;
            }
            step_to(search_.point);
            if (here.value < least_value - land_.noise()) {
                least_value = here.value;
                least_gain = unbounded;
                idle = 0;
            }
        }
        return true;
    }

    void step_to(Point& next) {
        secant_ = secant_between(land_.here, next, std::move(secant_));
        if (land_.course.offers_zeros(next.x, secant_.step, spare_.x)) {
            const Chord chord = land_.visit(spare_);
            if (chord.moved && chord.rise < unbounded && spare_.value <= next.value) {
                std::swap(next, spare_);
            }
        }
        model_.learn(secant_);
        land_.move_to(next);
    }

    Landscape land_;
    InverseHessian model_;
    double magnitude_;  // of f at the start
    double enough_ = -unbounded;
    bool out_of_range_ = false;
    // These keep their memory from one iteration to the next.
    LineSearch search_;
    Vector d_;
    Secant secant_;
    Point spare_;
};

}}  // namespace xg::detail::XGRAD_ISA
