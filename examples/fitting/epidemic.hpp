// An epidemic as three states and four rates, integrated by RK4 on any number type.
#pragma once

#include <array>
#include <cstddef>

/// Writes the susceptible, infected and recovered shares after every step. The rates are those of
/// infection, recovery, loss of immunity and vaccination.
template <class Rates, class Path>
void simulate(const Rates& rates, Path& path, double dt) {
    using State = std::array<typename Path::value_type, 3>;
    const auto slope = [&](const State& y) -> State {
        const auto infections = rates[0] * y[0] * y[1];
        const auto recoveries = rates[1] * y[1];
        const auto relapses = rates[2] * y[2] - rates[3] * y[0];
        return {relapses - infections, infections - recoveries, recoveries - relapses};
    };
    const auto ahead = [](const State& y, double h, const State& k) -> State {
        return {y[0] + h * k[0], y[1] + h * k[1], y[2] + h * k[2]};
    };
    using Number = typename Path::value_type;
    State y{Number(0.99), Number(0.01), Number(0.0)};
    for (std::size_t at = 0; at + 3 <= path.size(); at += 3) {
        const State k1 = slope(y);
        const State k2 = slope(ahead(y, dt / 2, k1));
        const State k3 = slope(ahead(y, dt / 2, k2));
        const State k4 = slope(ahead(y, dt, k3));
        y = ahead(y, dt / 6, ahead(ahead(k1, 1, k4), 2, ahead(k2, 1, k3)));
        path[at] = y[0];
        path[at + 1] = y[1];
        path[at + 2] = y[2];
    }
}
