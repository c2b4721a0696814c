// minimize: L-BFGS on the variables that no bound holds, with a Wolfe line search.
#pragma once

#include <xgrad/fit/problem.hpp>

#include <deque>

namespace xg::detail::inline XGRAD_ISA {

template <class T>
class Lbfgs {
public:
    Lbfgs(Objective<T> f, Problem<T> problem)
        : f_(std::move(f)), problem_(std::move(problem)), at_(evaluate(problem_.start)) {
        problem_.require_finite_start(std::isfinite(at_.value), "the value");
        problem_.require_finite_start(all_finite(at_.gradient), "the gradient");
    }

    FitResult<T> run() {
        // An objective that is tiny throughout is not at its minimum for that reason.
        const double first_slope = length_of(free_part(at_.gradient));
        const double small = problem_.tolerance() * std::min(1.0, first_slope);
        double steepest = 0;
        for (int negligible = 0;;) {
            const double steepness = length_of(free_part(at_.gradient));
            steepest = std::max(steepest, steepness);
            const bool level = steepness <= small;
            if (level || negligible >= 3) {
                Search check = search_along(relative_descent());
                const double least_gain = std::max(
                    noise(), problem_.tolerance() * std::min(1.0, first_value_ - at_.value));
                if (!check.found || lowest_ - check.found->value <= least_gain) {
                    const bool pole = steepness > 1e3 * first_slope &&
                                      steepness > 1e-3 * steepest && is_gentler_uphill(steepness);
                    const bool settled = check.levelled || check.negligible;
                    if (!settled && !pole && finds_more_noise()) {
                        continue;
                    }
                    return settled && !pole
                               ? finish(true,
                                        level ? "converged: the gradient is within the tolerance"
                                              : "converged: the steps are within the tolerance, or "
                                                "gain less than rounding")
                               : finish(false, stuck);
                }
                if (const char* reason = problem_.reason_to_stop()) {
                    return finish(false, reason);
                }
                if (!is_near(check.found->x)) {
                    history_.clear();
                }
                move_to(std::move(*check.found));
                negligible = 0;
                continue;
            }
            if (const char* reason = problem_.reason_to_stop()) {
                return finish(false, reason);
            }
            Search search = search_along(direction());
            // Steps that rounding lets pass can go round in a circle.
            const bool repeats = search.found && search.found->value >= lowest_;
            negligible = search.negligible || repeats ? negligible + 1 : 0;
            if (search.found) {
                move_to(std::move(*search.found));
            } else if (!history_.empty()) {
                history_.clear();
            } else if (!search.negligible && !finds_more_noise()) {
                return finish(false, stuck);
            }
        }
    }

private:
    static constexpr std::size_t memory = 10;
    static constexpr const char* stuck =
        "not converged: no step lowers the value; f may be unbounded, undefined or not smooth "
        "nearby";

    struct Point {
        Vector x;
        double value;
        Vector gradient;
    };

    /// A step, and the change that it made to the gradient.
    struct Pair {
        Vector step;
        Vector change;
    };

    struct Search {
        std::optional<Point> found;
        bool negligible = false;  // the slope levels off too near to matter
        bool levelled = false;    // it does so at the point that was found
    };

    Point evaluate(Vector x) const {
        const Recording call("minimize", f_, problem_.tensor(x), 0);
        Vector gradient = vector_of(call.gradient());
        return {std::move(x), call.value().item(), std::move(gradient)};
    }

    /// Nothing where f is undefined.
    std::optional<Point> try_at(const Vector& x) const {
        try {
            std::optional<Point> point = all_finite(x) ? std::optional(evaluate(x)) : std::nullopt;
            return point && std::isfinite(point->value) && all_finite(point->gradient)
                       ? point
                       : std::nullopt;
        } catch (const NumericError&) {
            return std::nullopt;
        }
    }

    Vector free_part(Vector v) const {
        for (std::size_t i = 0; i < v.size(); ++i) {
            v[i] = problem_.blocks(at_.x, i, -at_.gradient[i]) ? 0 : v[i];
        }
        return v;
    }

    double noise() const {
        return std::max(measured_noise_, 8 * Problem<T>::epsilon * std::abs(at_.value));
    }

    /// A value made of terms that cancel, as residuals do, rounds far more than its size suggests.
    /// This measures by how much, a few ulp from x, and says whether that is news.
    bool finds_more_noise() {
        double largest = 0;
        for (int ulps = 1; ulps <= 8; ++ulps) {
            const Vector x = problem_.clip(
                plus(at_.x, (ulps % 2 == 0 ? ulps : -ulps) * Problem<T>::epsilon, at_.x));
            if (const std::optional<Point> point = try_at(x)) {
                const Vector step = plus(x, -1, at_.x);
                const double change =
                    (inner(at_.gradient, step) + inner(point->gradient, step)) / 2;
                largest = std::max(largest, std::abs(point->value - at_.value - change));
            }
        }
        const bool is_jump = largest > std::sqrt(Problem<T>::epsilon) *
                                           std::max(std::abs(first_value_), std::abs(at_.value));
        if (largest <= noise() / 2 || is_jump) {
            return false;
        }
        measured_noise_ = 4 * largest;
        return true;
    }

    /// Steepest descent in relative terms. A variable far larger than the others has a gradient too
    /// small to notice, though it may be far from its best value.
    Vector relative_descent() const {
        Vector d = free_part(at_.gradient);
        const auto scale = [&] {
            std::transform(d.begin(), d.end(), at_.x.begin(), d.begin(),
                           [](double g, double x) { return g * std::max(std::abs(x), 1.0); });
        };
        scale();
        d = plus(Vector(d.size()), -1 / std::max(length_of(d), std::numeric_limits<double>::min()),
                 d);
        scale();
        return d;
    }

    /// Steps also shrink on the way into a pole. Unlike at a kink, the slope there keeps growing.
    bool is_gentler_uphill(double steepness) const {
        const auto uphill = try_at(problem_.clip(plus(at_.x, -1e-3, relative_descent())));
        return !uphill || 10 * length_of(free_part(uphill->gradient)) < steepness;
    }

    /// The two-loop recursion.
    Vector direction() const {
        struct Term {
            Pair pair;
            double curvature;
            double weight;
        };
        Vector d = plus(Vector(at_.x.size()), -1, free_part(at_.gradient));
        std::vector<Term> terms;
        for (const Pair& whole : history_) {
            Pair pair{free_part(whole.step), free_part(whole.change)};
            const double curvature = inner(pair.step, pair.change);
            if (curvature > Problem<T>::epsilon * length_of(pair.step) * length_of(pair.change)) {
                const double weight = inner(pair.step, d) / curvature;
                d = plus(std::move(d), -weight, pair.change);
                terms.push_back({std::move(pair), curvature, weight});
            }
        }
        const double newest = terms.empty() ? 0 : length_of(terms[0].pair.change);
        d = plus(Vector(d.size()),
                 terms.empty() ? 1 / length_of(d) : terms[0].curvature / newest / newest, d);
        for (auto term = terms.rbegin(); term != terms.rend(); ++term) {
            d = plus(d, term->weight - inner(term->pair.change, d) / term->curvature,
                     term->pair.step);
        }
        return d;
    }

    /// The derivative along the path, which bends where it meets a bound.
    double slope(const Point& point, const Vector& d) const {
        double sum = 0;
        for (std::size_t i = 0; i < d.size(); ++i) {
            sum += problem_.blocks(point.x, i, d[i]) ? 0 : point.gradient[i] * d[i];
        }
        return sum;
    }

    /// Brackets a step that meets the Wolfe conditions. Where the values differ by no more than
    /// rounding, the slope decides in their place (Hager and Zhang's approximate conditions).
    Search search_along(const Vector& d) const {
        const double first_slope = slope(at_, d);
        const double noise = this->noise();
        Search search{{}, first_slope == 0};
        double low = 0;
        double high = std::numeric_limits<double>::infinity();
        double step = 1;
        for (int trial = 0; trial < 100 && first_slope < 0; ++trial) {
            const Vector x = problem_.clip(plus(at_.x, step, d));
            std::optional<Point> point = try_at(x);
            const double new_slope = point ? slope(*point, d) : first_slope;
            const double rise = point ? point->value - at_.value : high;
            const bool levels = new_slope >= 0.9 * first_slope;
            search.negligible =
                search.negligible || (levels && (-step * first_slope <= noise || is_near(x)));
            const double expected = std::min(inner(at_.gradient, plus(x, -1, at_.x)), 0.0);
            if (!point ||
                !(rise <= 1e-4 * expected || (rise <= noise && new_slope <= -0.8 * first_slope))) {
                high = step;
                // The minimum of the parabola through both values and the first slope.
                const double guess = point && low == 0
                                         ? -first_slope * step / (2 * (rise - first_slope * step))
                                         : 0.5;
                step = low + (high - low) * (guess > 0.1 ? std::min(guess, 0.5) : 0.1);
            } else if (levels) {
                search.found = std::move(point);
                search.levelled = true;
                break;
            } else {
                if (rise < 0) {
                    search.found = std::move(point);
                }
                low = step;
                step = std::isinf(high) ? 4 * step : (low + high) / 2;
            }
            if (high - low <= 1e-3 * low) {
                break;
            }
        }
        return search;
    }

    bool is_near(const Vector& x) const {
        const double share = std::max(problem_.tolerance(), 4 * Problem<T>::epsilon);
        return std::equal(x.begin(), x.end(), at_.x.begin(), [&](double a, double b) {
            return std::abs(a - b) <= share * std::abs(b);
        });
    }

    void move_to(Point point) {
        if (at_.value - point.value > 100 * measured_noise_) {
            measured_noise_ = 0;
        }
        history_.push_front({plus(point.x, -1, at_.x), plus(point.gradient, -1, at_.gradient)});
        history_.resize(std::min(history_.size(), memory));
        at_ = std::move(point);
        lowest_ = std::min(lowest_, at_.value);
        problem_.advance(at_.x, at_.value);
    }

    FitResult<T> finish(bool converged, const char* message) const {
        return problem_.result(at_.x, at_.value, converged, message);
    }

    Objective<T> f_;
    Problem<T> problem_;
    Point at_;
    double first_value_ = at_.value;
    double lowest_ = at_.value;
    double measured_noise_ = 0;  // near `at_`
    std::deque<Pair> history_;   // the newest first
};

}  // namespace xg::detail::inline XGRAD_ISA

namespace xg::inline XGRAD_ISA {

/// A local minimum of a smooth scalar `f(const Var<T>&)`, from `x0` moved within the bounds.
/// `NumericError` if the bounds cross or f is not finite there. Later, a NaN or a `NumericError`
/// from f only shortens a step.
template <class F, detail::ArrayLike A, class T = typename detail::Common<A>::T>
FitResult<T> minimize(F&& f, const A& x0, const std::type_identity_t<FitOptions<T>>& options = {}) {
    return detail::Lbfgs<T>(detail::objective_of<T>(f), {"minimize", detail::point_of(x0), options})
        .run();
}

}  // namespace xg::inline XGRAD_ISA
