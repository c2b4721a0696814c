// A European call by Monte Carlo, with a graph that holds one segment of its steps at a time.
#pragma once

#include <xgrad/xgrad.hpp>

/// The price at a strike of 100 and one year. `market` is the spot, the rate and the volatility.
inline xg::Var<double> call_price(const xg::Var<double>& market, std::int64_t paths,
                                  std::int64_t steps) {
    constexpr std::int64_t segment = 16;
    const double dt = 1 / static_cast<double>(steps);
    const auto advance = [=](xg::Var<double> spots, const xg::Var<double>& m, std::int64_t first) {
        xg::Rng rng(first);  // seeded here, so that backward draws the same numbers again
        for (std::int64_t step = first; step < std::min(first + segment, steps); ++step) {
            const auto shocks = xg::normal<double>({paths}, 0, std::sqrt(dt), rng);
            spots = spots * xg::exp((m[1] - m[2] * m[2] / 2) * dt + m[2] * shocks);
        }
        return spots;
    };
    xg::Var<double> spots = xg::broadcast_to(market[0], {paths});
    for (std::int64_t first = 0; first < steps; first += segment) {
        spots = xg::checkpoint(advance, spots, market, first);
    }
    return xg::exp(-market[1]) * xg::mean(xg::relu(spots - 100));
}
