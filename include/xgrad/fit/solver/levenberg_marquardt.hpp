// Levenberg-Marquardt as a trust-region method, with Moré's scaling.
//
// The linear model knows only the part JᵀJ of the Hessian. That proves a minimum where the
// residuals vanish, but not elsewhere: at x = 0, r = x² + 1 and r = x² − 1 have the same J, and one
// has a minimum there and the other a maximum. So where the steps stall with residuals left, a
// `Descent` on Σr² measures the whole Hessian, finishes the fit and gives the verdict.
#pragma once

#include <xgrad/fit/solver/descent.hpp>
#include <xgrad/fit/solver/linear_model.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

/// Each function returns false where its result is undefined.
struct Residuals {
    std::function<bool(const Vector& x, Vector& r)> evaluate;
    /// These two are at the latest x. The Jacobian has a row for each residual.
    std::function<bool(Vector& jacobian)> jacobian;
    std::function<bool(const Vector& r, Vector& product)> transposed_product;
};

class LevenbergMarquardt {
public:
    LevenbergMarquardt(Course& course, Residuals f)
        : course_(course), f_(std::move(f)), n_(course.start.size()), scale_(n_), norms_(n_) {}

    const Point& point() const { return here_; }

    /// Makes x the current point, given the residuals of the latest evaluation, which was there.
    /// Changes nothing, and returns false, if the Jacobian is not finite.
    bool move_to(const Vector& x, const Vector& r) {
        Vector jacobian;
        if (!f_.jacobian(jacobian)) {
            return false;
        }
        if (!all_finite(jacobian)) {
            Vector row(n_);
            for (auto first = jacobian.begin(); first != jacobian.end();) {
                std::copy_n(first, n_, row.begin());
                course_.tame_slopes(x, row);
                first = std::copy(row.begin(), row.end(), first);
            }
            if (!all_finite(jacobian)) {
                return false;
            }
        }
        const Index m = std::ssize(r);
        const Index n = std::ssize(x);
        Dense<double> both(std::max(m, n + 1), n + 1);
        for (Index i = 0; i < m; ++i) {
            for (Index j = 0; j <= n; ++j) {
                both(i, j) = j < n ? jacobian[i * n + j] : r[i];
            }
        }
        Dense<double> qr = Reflections(std::move(both)).r();
        if (!qr.is_finite()) {
            return false;
        }
        qr_ = std::move(qr);
        jacobian_ = std::move(jacobian);
        r_ = r;
        here_ = {x, inner(r, r), transposed_times(r)};
        multiply(here_.gradient, 2);
        for (Index j = 0; j < n; ++j) {
            // A scale remembers its column's largest norm, within reason. And however little a
            // parameter matters, a step that changes it by all of its size is a long one.
            norms_[j] = length_of(&qr_(0, j), j + 1);
            const double size = std::max(std::abs(course_.largest[j]), std::abs(x[j]));
            const double least = course_.start[j] != 0 ? 0.7 * std::sqrt(here_.value) / size : 0;
            const double kept =
                norms_[j] > 0 ? std::clamp(scale_[j], norms_[j], 1e8 * norms_[j]) : scale_[j];
            scale_[j] = std::max(kept, least);
        }
        return true;
    }

    Verdict run() {
        while (true) {
            if (const std::optional<Verdict> verdict = iterate()) {
                return *verdict;
            }
            const std::optional<Verdict> verdict = settle();
            if (verdict && !verdict->converged && !course_.must_stop() && is_lost_in_rounding()) {
                return solved;
            }
            if (verdict && !(verdict->converged && falls_on_second_try())) {
                return verdict->converged && has_run_off() ? ran_off : *verdict;
            }
        }
    }

    /// The model at the current point, in all parameters but the fixed ones.
    LinearModel full_model() const {
        Vector scale = norms_;
        for (std::size_t j = 0; j < n_; ++j) {
            scale[j] = course_.is_fixed(j) ? 0 : scale[j];
        }
        return {qr_, scale, rank_tolerance()};
    }

    /// Whether the linear model still expects to remove much of r. At a minimum, that means that J
    /// is singular, though the nearest point that can be found may have a J that is not quite.
    bool is_all_but_singular() const {
        const double removable = free_model({}).removable();
        return removable > 1e-2 * length_of(r_) + 100 * length_of(roundings()) && unsolved_;
    }

private:
    static constexpr Verdict solved{
        true, "converged: the residuals vanish, within the tolerance or rounding"};

    /// Whether no step could be seen to lower the value. One residual's rounding moves x, and so
    /// can leave another above its own.
    bool is_lost_in_rounding() const {
        const double rounding = length_of(roundings());
        return std::isfinite(rounding) && length_of(r_) <= 2 * rounding && !has_run_off();
    }

    bool is_singular() const {
        return is_all_but_singular() || full_model().rank() < course_.unknowns();
    }

    /// Where J is singular, the way on may be one that the scales of earlier points make too short.
    bool falls_on_second_try() {
        const double before = here_.value;
        if (course_.must_stop() || !(before < tried_at_ / 1.01) || !is_singular()) {
            return false;
        }
        tried_at_ = before;
        for (std::size_t j = 0; j < n_; ++j) {
            scale_[j] = here_.x[j] != 0 ? std::max(norms_[j], length_of(r_) / std::abs(here_.x[j]))
                                        : norms_[j];
        }
        iterate();
        unsolved_ = true;
        return here_.value < before / 1.001;
    }

    /// Down an endless valley, or toward a 0/0, the terms of the residuals and the columns of J
    /// grow until J is singular, and their rounding passes for a minimum.
    bool has_run_off() const {
        if (!is_singular()) {
            return false;
        }
        bool steeper = false;
        for (std::size_t j = 0; j < n_; ++j) {
            steeper = steeper || (calmest_norms_[j] > 0 && norms_[j] > 100 * calmest_norms_[j]);
        }
        const double rounding = length_of(roundings());
        return (steeper && rounding > 1e4 * least_rounding_) ||
               (is_all_but_singular() && rounding > 1e-3 * length_of(r_));
    }

    double rank_tolerance() const {
        return 8 * course_.epsilon * std::sqrt(static_cast<double>(n_)) +
               std::numeric_limits<double>::epsilon() * static_cast<double>(r_.size());
    }

    Vector times(const Vector& p) const {
        Vector product(r_.size());
        for (std::size_t i = 0; i < product.size(); ++i) {
            product[i] = inner(jacobian_.data() + i * n_, p.data(), n_);
        }
        return product;
    }

    Vector transposed_times(const Vector& r) const {
        Vector product(n_);
        for (std::size_t i = 0; i < r.size(); ++i) {
            add_scaled(product.data(), r[i], jacobian_.data() + i * n_, n_);
        }
        return product;
    }

    double scaled_length(Vector p) const {
        multiply(p, scale_);
        return length_of(p);
    }

    /// Each residual is a difference of terms about as large as its Jᵢⱼ·xⱼ, and rounds as those do.
    Vector roundings() const {
        Vector errors(r_.size());
        for (std::size_t i = 0; i < r_.size(); ++i) {
            double terms = std::abs(r_[i]);
            for (std::size_t j = 0; j < n_; ++j) {
                terms += std::abs(jacobian_[i * n_ + j] * here_.x[j]);
            }
            errors[i] = course_.epsilon * terms;
        }
        return errors;
    }

    /// The model in the parameters that no bound keeps from going downhill, or along `step`.
    LinearModel free_model(const Vector& step) const {
        Vector scale = scale_;
        for (std::size_t j = 0; j < n_; ++j) {
            const bool held = course_.blocks(here_.x, j, -here_.gradient[j]) ||
                              (!step.empty() && course_.blocks(here_.x, j, step[j]));
            scale[j] = held ? 0 : scale[j];
        }
        return {qr_, scale, rank_tolerance()};
    }

    /// What the linear model gains at x.
    double expected_gain(const Vector& x) const {
        Vector p;
        subtract(x, here_.x, p);
        const Vector change = times(p);
        return -inner(change, change) - 2 * inner(change, r_);
    }

    /// Steps until the residuals vanish, or the steps stall, which gives no verdict.
    std::optional<Verdict> iterate() {
        unsolved_ = false;
        radius_ = 3 * scaled_length(here_.x);
        radius_ = radius_ > 0 ? radius_ : length_of(r_);
        last_step_.clear();
        double removable_before = unbounded;
        for (int slow = 0; !course_.cancelled;) {
            const Vector errors = roundings();
            if (length_of(errors) < least_rounding_) {
                least_rounding_ = length_of(errors);
                calmest_norms_ = norms_;
            }
            bool vanish = true;
            double noise = 0;
            for (std::size_t i = 0; i < r_.size(); ++i) {
                vanish = vanish && std::abs(r_[i]) <= 2 * errors[i];
                noise += (2 * std::abs(r_[i]) + errors[i]) * errors[i];
            }
            if (vanish && std::isfinite(length_of(errors))) {
                return solved;
            }
            if (here_.value < std::numeric_limits<double>::min() || length_of(r_) < course_.tiny) {
                return Verdict{false, "not converged: the sum of squares underflows"};
            }
            LinearModel model = free_model({});
            const double removable = model.removable();
            if (removable <= course_.tolerance * length_of(r_) ||
                (removable * removable <= noise && removable > removable_before * 0.1) ||
                slow >= 2) {
                return std::nullopt;
            }
            if (course_.must_stop()) {
                break;
            }
            const double before = here_.value;
            const Vector from = here_.x;
            if (!take_step(model, noise)) {
                return std::nullopt;
            }
            course_.advance(here_.x, here_.value);
            if (damping_ == 0 && course_.is_negligible(from, 1, last_step_) && !course_.cancelled) {
                return here_.value < before / 4 ? std::optional(solved) : std::nullopt;
            }
            // Small gains that shrink only slowly are those of a model that lacks some curvature.
            const Vector seen = times(last_step_);
            const double unseen = 2 * inner(last_bend_, r_);
            slow = n_ <= few_parameters && before - here_.value < 0.03 * before &&
                           std::abs(unseen) > 0.25 * inner(seen, seen)
                       ? slow + 1
                       : 0;
            removable_before = removable;
        }
        return course_.stopped();
    }

    /// The model's step p, with the point x that the bounds leave of it, and the gain expected
    /// there.
    double aim(const Vector& p, Vector& x) const {
        course_.step(here_.x, 1, p, x);
        const double expected = expected_gain(x);
        if (const double room = course_.room(here_.x, p); room < 1) {
            Vector cut;
            course_.step(here_.x, room, p, cut);
            if (const double gain = expected_gain(cut); gain > expected) {
                x = std::move(cut);
                return gain;
            }
        }
        return expected;
    }

    /// Along a step p much like the last, the residuals will bend away from the model as they did
    /// then. This moves x, the end of p, to make up for that.
    void anticipate_bend(const LinearModel& model, Vector p, double length, Vector& x) const {
        if (last_step_.empty()) {
            return;
        }
        Vector last = last_step_;
        multiply(p, scale_);
        multiply(last, scale_);
        if (std::abs(inner(p, last)) > 0.8 * length_of(p) * length_of(last)) {
            const double share = inner(p, last) / inner(last, last);
            const Vector correction = model.response(transposed_times(last_bend_));
            if (share * share * scaled_length(correction) <= length / 2) {
                course_.step(x, share * share, correction, x);
            }
        }
    }

    /// The step p failed, with the residuals r at its end x. This moves x to make up for their
    /// bend, if a short move promises a fair part of the `expected` gain.
    bool correct_bend(const LinearModel& model, const Vector& p, const Vector& r, double length,
                      double expected, Vector& x) const {
        Vector bend = r;
        add_scaled(bend, -1, r_);
        add_scaled(bend, -1, times(p));
        const Vector correction = model.response(transposed_times(bend));
        Vector hoped = times(correction);
        add_scaled(hoped, 1, r);
        const bool promising = scaled_length(correction) <= length / 2 &&
                               here_.value - inner(hoped, hoped) > expected / 4;
        if (promising) {
            course_.step(x, 1, correction, x);
        }
        return promising;
    }

    /// Evaluates r at x, and returns the gain there as a share of the `expected` one. Where f is
    /// undefined, r is left empty.
    double try_point(const Vector& x, double expected, double noise, Vector& r) const {
        if (!(expected > 0) || !all_finite(x) || !f_.evaluate(x, r) ||
            !std::isfinite(inner(r, r))) {
            r.clear();
            return -1;
        }
        const double gain = here_.value - inner(r, r);
        return expected <= noise && gain >= -noise ? 0.5 : gain / expected;
    }

    /// Shrinks the radius until a step is good. False if none is, down to gains that are `noise`.
    bool take_step(LinearModel& free, double noise) {
        const double most = std::pow(free.removable(), 2);
        radius_ = std::max(radius_, std::min(1000 * noise, most) / length_of(r_));
        Vector x;
        Vector r;
        for (int trial = 0; trial < 100; ++trial) {
            LinearModel* model = &free;
            Vector p = free.step(radius_, damping_);
            std::optional<LinearModel> narrower;
            for (std::size_t j = 0; j < n_ && !narrower; ++j) {
                if (p[j] != 0 && course_.blocks(here_.x, j, p[j])) {
                    model = &narrower.emplace(free_model(p));
                    p = model->step(radius_, damping_);
                }
            }
            const double length = std::min(scaled_length(p), radius_);
            const double expected = aim(p, x);
            if (x == here_.x || (trial > 0 && expected > 0 && expected <= noise)) {
                return false;
            }
            subtract(x, here_.x, p);
            anticipate_bend(*model, p, length, x);
            double ratio = try_point(x, expected, noise, r);
            if (ratio < 1e-4 && !r.empty() && correct_bend(*model, p, r, length, expected, x)) {
                ratio = try_point(x, expected, noise, r);
            }
            radius_ = ratio < 0.25   ? length / (ratio > 0 ? 2 : 4)
                      : ratio > 0.75 ? std::max(radius_, 2 * length)
                                     : radius_;
            if (ratio > 1e-4) {
                if (accept(x, r)) {
                    return true;
                }
                radius_ = length / 4;
            }
        }
        return false;
    }

    bool accept(const Vector& x, const Vector& r) {
        Vector step;
        subtract(x, here_.x, step);
        Vector bend = r_;
        if (!move_to(x, r)) {
            return false;
        }
        add_scaled(bend, -1, r);
        add_scaled(bend, 1, times(step));
        last_step_ = std::move(step);
        last_bend_ = std::move(bend);
        Vector zeros;
        Vector there;
        if (course_.offers_zeros(x, last_step_, zeros) && f_.evaluate(zeros, there) &&
            inner(there, there) <= here_.value) {
            move_to(zeros, there);
        }
        return true;
    }

    /// Hands over to a descent on Σr². That gives no verdict if it finds a way well down.
    std::optional<Verdict> settle() {
        unsolved_ = true;
        Vector r;
        const Evaluate evaluate = [&](Point& point) {
            if (!f_.evaluate(point.x, r) || !f_.transposed_product(r, point.gradient)) {
                return false;
            }
            point.value = inner(r, r);
            multiply(point.gradient, 2);
            course_.tame_slopes(point.x, point.gradient);
            return std::isfinite(point.value) && all_finite(point.gradient);
        };
        Vector diagonal = first_diagonal(here_);
        for (std::size_t j = 0; j < n_; ++j) {
            const double measured = 0.5 / scale_[j] / scale_[j];
            diagonal[j] = std::isnormal(measured) ? measured : diagonal[j];
        }
        Descent descent({course_, evaluate, here_}, std::move(diagonal));
        const std::optional<Verdict> verdict = descent.settle(here_.value / 10);
        const Vector& x = descent.point().x;
        if (x != here_.x && !(f_.evaluate(x, r) && move_to(x, r))) {
            return Verdict{false, "not converged: the Jacobian is not finite at a lower point"};
        }
        return verdict;
    }

    Course& course_;
    Residuals f_;
    std::size_t n_;
    Vector scale_;
    double radius_ = 0;
    double damping_ = 0;
    bool unsolved_ = false;
    double tried_at_ = unbounded;        // the value at the latest second try
    double least_rounding_ = unbounded;  // of the residuals, on the way so far
    Vector calmest_norms_ = Vector(n_);  // of the Jacobian's columns there
    Vector last_step_;
    Vector last_bend_;  // how far the residuals before that step are from the model after it
    // At the current point:
    Point here_;
    Vector r_;
    Vector jacobian_;
    Dense<double> qr_{0, 0};
    Vector norms_;  // of the Jacobian's columns
};

}}  // namespace xg::detail::XGRAD_ISA
