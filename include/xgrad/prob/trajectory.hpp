// One transition of the No-U-Turn sampler, on plain doubles (Betancourt, "A conceptual introduction
// to Hamiltonian Monte Carlo", appendix A).
//
// From a random momentum, leapfrog steps double the trajectory, forward or backward at random,
// until its ends approach each other. The next draw is one of its points, picked by their weights
// e^-energy.
#pragma once

#include <xgrad/core/random.hpp>

#include <functional>

namespace xg::detail::sampling { inline namespace XGRAD_ISA {

using Vector = std::vector<double>;

/// Returns the log density and writes its gradient.
using Density = std::function<double(const Vector& x, Vector& gradient)>;

struct Point {
    Vector x;
    Vector gradient;
    double log_density = 0;
};

struct Transition {
    double acceptance = 0;  // the mean over its steps
    std::int64_t steps = 0;
    bool diverged = false;
    bool cut_short = false;  // by the greatest depth
};

class Trajectory {
public:
    double step_size = 1;
    Vector variances;  // the inverse of the metric, which is diagonal

    Trajectory(Density density, std::size_t n, int max_depth, Rng rng)
        : variances(n, 1), density_(std::move(density)), trees_(max_depth + 1), rng_(rng) {}

    /// Moves `point` to the next draw.
    Transition advance(Point& point) {
        launch(point);
        ends_[0] = ends_[1];
        const Vector& momentum = ends_[1].momentum;
        whole_.first = whole_.last = whole_.total = momentum;
        whole_.log_weight = 0;
        bool forward = true;
        for (std::size_t depth = 0;
             (report_.cut_short = depth + 1 == trees_.size(), !report_.cut_short); ++depth) {
            if (const bool next = draw_unit(rng_) < 0.5; next != std::exchange(forward, next)) {
                std::swap(whole_.first, whole_.last);
            }
            Tree& addition = trees_[depth];
            if (!build(depth, ends_[forward ? 1 : 0], forward ? step_size : -step_size, addition)) {
                break;
            }
            // Here the newer half is favoured, which moves further.
            if (draw_unit(rng_) < std::exp(addition.log_weight - whole_.log_weight)) {
                std::swap(point, addition.pick);
            }
            if (!join(whole_, addition)) {
                break;
            }
        }
        report_.acceptance /= static_cast<double>(report_.steps);
        return report_;
    }

    /// The chance that a single step from a point, with a new momentum, would be accepted.
    double try_step(const Point& point) {
        launch(point);
        return std::exp(leap(ends_[1], step_size));
    }

private:
    struct Particle {
        Point point;
        Vector momentum;
    };

    /// A run of steps: the momenta at its ends and their sum over it, and a draw from its points.
    struct Tree {
        Vector first;
        Vector last;
        Vector total;
        Point pick;
        double log_weight = 0;
    };

    void launch(const Point& point) {
        Particle& particle = ends_[1];
        particle.point = point;
        particle.momentum.resize(variances.size());
        for (std::size_t i = 0; i < variances.size(); ++i) {
            particle.momentum[i] = draw_normal() / std::sqrt(variances[i]);
        }
        start_energy_ = energy(particle);
        report_ = {};
    }

    /// By Marsaglia's polar method, which gives two at a time.
    double draw_normal() {
        while (!spare_) {
            const double u = 2 * draw_unit(rng_) - 1;
            const double v = 2 * draw_unit(rng_) - 1;
            if (const double square = u * u + v * v; square < 1 && square > 0) {
                const double scale = std::sqrt(-2 * std::log(square) / square);
                spare_ = v * scale;
                return u * scale;
            }
        }
        return std::exchange(spare_, std::nullopt).value_or(0);
    }

    double energy(const Particle& particle) const {
        double twice = 0;
        for (std::size_t i = 0; i < variances.size(); ++i) {
            twice += variances[i] * particle.momentum[i] * particle.momentum[i];
        }
        return twice / 2 - particle.point.log_density;
    }

    /// One leapfrog step. Returns the logarithm of the new point's weight, -inf unless it is
    /// finite.
    double leap(Particle& particle, double step) {
        auto& [x, gradient, log_density] = particle.point;
        for (std::size_t i = 0; i < x.size(); ++i) {
            particle.momentum[i] += step / 2 * gradient[i];
            x[i] += step * variances[i] * particle.momentum[i];
        }
        log_density = density_(x, gradient);
        for (std::size_t i = 0; i < x.size(); ++i) {
            particle.momentum[i] += step / 2 * gradient[i];
        }
        const double gain = start_energy_ - energy(particle);
        return std::isfinite(gain) ? gain : -std::numeric_limits<double>::infinity();
    }

    /// Takes 2^depth steps. False if they diverge or turn back, and so must all be discarded.
    // NOLINTNEXTLINE(misc-no-recursion): as deep as `depth`
    bool build(std::size_t depth, Particle& particle, double step, Tree& tree) {
        if (depth == 0) {
            tree.log_weight = leap(particle, step);
            tree.first = tree.last = tree.total = particle.momentum;
            tree.pick = particle.point;
            ++report_.steps;
            report_.acceptance += tree.log_weight > 0 ? 1 : std::exp(tree.log_weight);
            report_.diverged = tree.log_weight < -1000;
            return !report_.diverged;
        }
        Tree& second = trees_[depth - 1];
        if (!build(depth - 1, particle, step, tree) || !build(depth - 1, particle, step, second)) {
            return false;
        }
        const bool goes_on = join(tree, second);
        if (draw_unit(rng_) < std::exp(second.log_weight - tree.log_weight)) {
            std::swap(tree.pick, second.pick);
        }
        return goes_on;
    }

    /// Appends `b` to `a`. False if the whole turns back, or either with the next step of the
    /// other.
    bool join(Tree& a, Tree& b) const {
        std::array<double, 6> progress{};
        for (std::size_t i = 0; i < variances.size(); ++i) {
            const double whole = variances[i] * (a.total[i] + b.total[i]);
            const double early = variances[i] * (a.total[i] + b.first[i]);
            const double late = variances[i] * (a.last[i] + b.total[i]);
            progress[0] += whole * a.first[i];
            progress[1] += whole * b.last[i];
            progress[2] += early * a.first[i];
            progress[3] += early * b.first[i];
            progress[4] += late * a.last[i];
            progress[5] += late * b.last[i];
            a.total[i] += b.total[i];
        }
        std::swap(a.last, b.last);
        a.log_weight = std::max(a.log_weight, b.log_weight) +
                       std::log(1 + std::exp(-std::abs(a.log_weight - b.log_weight)));
        return std::ranges::min(progress) > 0;
    }

    Density density_;
    std::vector<Tree> trees_;  // one of each depth is under way at a time
    Tree whole_;
    std::array<Particle, 2> ends_;
    Rng rng_;
    std::optional<double> spare_;
    double start_energy_ = 0;
    Transition report_;
};

}}  // namespace xg::detail::sampling::XGRAD_ISA
