// The scalar workloads: each has its inputs `x`, and is a function of them on any number type.
#pragma once

#include "harness.hpp"
#include "scalar_models.hpp"

namespace bench {

/// `middle + spread·wave(i, k)`.
inline std::vector<double> waves(std::int64_t count, int k, double middle = 0, double spread = 1) {
    std::vector<double> values(count);
    for (std::size_t i = 0; i < values.size(); ++i) {
        values[i] = middle + spread * wave(i, k);
    }
    return values;
}

/// Rates x steps, and perhaps x paths.
struct Libor {
    std::vector<double> x;
    std::size_t steps;
    std::vector<double> draws;

    explicit Libor(const Sizes& sizes)
        : x(waves(sizes[0], 1, 0.06, 0.005)),
          steps(std::min(sizes[0], sizes[1])),
          draws(waves(static_cast<std::int64_t>(steps) * (sizes.size() > 2 ? sizes[2] : 1), 3)) {
        const std::vector<double> volatilities = waves(sizes[0], 2, 0.2, 0.02);
        x.insert(x.end(), volatilities.begin(), volatilities.end());
    }

    template <class R>
    R operator()(std::span<const R> p) const {
        return libor<R, double>(p, draws);
    }
};

/// One of many paths. If they `branch`, half of them are knocked out at their first draw.
template <bool branch, class R, class Z>
R libor_path(std::span<const R> p, std::span<const Z> z) {
    return branch && z[0] < 0 ? R(0.1 * p[0]) : libor<R, Z>(p, z);
}

struct Garch {
    std::vector<double> x{0.1, 0.05, 0.1, 0.8};
    std::vector<double> returns;

    explicit Garch(const Sizes& sizes) : returns(waves(sizes[0], 4)) {}

    template <class R>
    R operator()(std::span<const R> p) const {
        return garch<R>(p, returns);
    }
};

/// Cells x steps.
struct Burgers {
    std::vector<double> x;
    int steps;

    explicit Burgers(const Sizes& sizes)
        : x(waves(sizes[0], 5, 1, 0.5)), steps(static_cast<int>(sizes[1])) {}

    template <class R>
    R operator()(std::span<const R> p) const {
        return burgers<R>(p, steps);
    }
};

/// A loop of one statement.
struct Recursion {
    std::vector<double> x{0.5, 0.3, 1.0};
    std::int64_t rounds;

    explicit Recursion(const Sizes& sizes) : rounds(sizes[0]) {}

    template <class R>
    R operator()(std::span<const R> p) const {
        R y = p[2];
        for (std::int64_t i = 0; i < rounds; ++i) {
            y = y * p[0] + sin(y) * p[1] + 0.1;
        }
        return y;
    }
};

}  // namespace bench
