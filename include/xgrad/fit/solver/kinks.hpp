// The way down from a kink, which may lie along it and so in no direction that was probed.
//
// Around a kink f has several gradients. It falls against the shortest vector between them, unless
// that is 0, and then the point is a minimum. A step that fails finds one more (Wolfe's method).
#pragma once

#include <xgrad/fit/solver/landscape.hpp>

#include <optional>

namespace xg::detail { inline namespace XGRAD_ISA {

/// The shortest vector in the convex hull of some, by shifting weight between pairs of them.
inline Vector shortest_between(const std::vector<Vector>& corners) {
    const std::size_t count = corners.size();
    std::vector<Vector> gram(count);
    for (std::size_t i = 0; i < count; ++i) {
        for (const Vector& other : corners) {
            gram[i].push_back(inner(corners[i], other));
        }
    }
    Vector weights(count);
    weights[0] = 1;
    Vector along = gram[0];  // the product of each corner with the result
    for (int round = 0; round < 2000; ++round) {
        const auto to = static_cast<std::size_t>(std::ranges::min_element(along) - along.begin());
        std::size_t from = to;
        for (std::size_t i = 0; i < count; ++i) {
            from = weights[i] > 0 && along[i] > along[from] ? i : from;
        }
        const double distance = gram[to][to] - 2 * gram[to][from] + gram[from][from];
        const double shift = std::min(weights[from], (along[from] - along[to]) / distance);
        if (!(shift > 1e-15 && distance > 0)) {
            break;
        }
        weights[from] -= shift;
        weights[to] += shift;
        add_scaled(along, shift, gram[to]);
        add_scaled(along, -shift, gram[from]);
    }
    Vector result(corners[0].size());
    for (std::size_t i = 0; i < count; ++i) {
        add_scaled(result, weights[i], corners[i]);
    }
    return result;
}

/// A point that is clearly lower, if there is one. `units` are the roots of a diagonal metric.
inline std::optional<Point> point_below_kink(const Landscape& land, const Vector& units) {
    std::vector<Vector> gradients;
    Point trial = land.here;
    double longest = 0;
    while (gradients.size() < std::min<std::size_t>(3 * units.size() + 3, 40)) {
        Vector& gradient = gradients.emplace_back(trial.gradient);
        for (std::size_t i = 0; i < units.size(); ++i) {
            gradient[i] *= land.course.blocks(land.here.x, i, -gradient[i]) ? 0 : units[i];
        }
        longest = std::max(longest, length_of(gradient));
        Vector d = shortest_between(gradients);
        const double slope = length_of(d);
        if (!(slope > 1e-5 * longest)) {
            break;
        }
        multiply(d, units);
        double t = -land.clear_rise() / slope / slope;
        const Chord chord = land.visit(t, d, trial);
        if (!chord.moved || chord.rise == unbounded) {
            break;
        }
        if (chord.rise < -land.clear_rise() / 10) {
            for (Point further;
                 land.visit(t *= 4, d, further).rise < trial.value - land.here.value;) {
                std::swap(trial, further);
            }
            return trial;
        }
    }
    return std::nullopt;
}

}}  // namespace xg::detail::XGRAD_ISA
