// Scalar code as hosts already have it: plain loops, templated on the number type.
#pragma once
#include <cmath>
#include <cstddef>
#include <span>
#include <vector>

/// Element i of input number k.
inline double wave(std::size_t i, int k) {
    const auto j = static_cast<double>(i % 1013);
    return std::sin(0.7 * static_cast<double>(i) + 1e-3 * j * j + k);
}

/// One path of a LIBOR market model, and the discounted payoff of a swaption on it.
/// x holds n forward rates, then n volatilities; z holds one normal draw for each step.
template <class R, class Z>
R libor(std::span<const R> x, std::span<const Z> z) {
    using std::exp;
    const std::size_t n = x.size() / 2, steps = z.size();
    const double delta = 0.25;
    std::vector<R> rate(x.begin(), x.begin() + static_cast<std::ptrdiff_t>(n));
    for (std::size_t t = 0; t < steps; ++t) {
        R drift = 0;
        for (std::size_t i = t + 1; i < n; ++i) {
            const R& vol = x[n + i - t - 1];
            drift += delta * vol * rate[i] / (1 + delta * rate[i]);
            rate[i] *= exp(delta * vol * (drift - 0.5 * vol) + 0.5 * vol * z[t]);
        }
    }
    R bond = 1, annuity = 0;
    for (std::size_t i = steps; i < n; ++i) {
        bond /= 1 + delta * rate[i];
        annuity += delta * bond;
    }
    R payoff = 1 - bond - 0.045 * annuity;
    if (payoff < 0) {
        return R(0);
    }
    for (std::size_t i = 0; i < steps; ++i) {
        payoff /= 1 + delta * rate[i];
    }
    return payoff;
}

/// The log likelihood of GARCH(1, 1); p holds the mean, omega, alpha and beta.
template <class R>
R garch(std::span<const R> p, std::span<const double> y) {
    using std::log;
    R variance = 0.25, total = 0;
    for (const double value : y) {
        const R e = value - p[0];
        total -= 0.5 * (log(variance) + e * e / variance);
        variance = p[1] + p[2] * e * e + p[3] * variance;
    }
    return total;
}

/// The energy left after upwind steps of Burgers' equation, from the initial state.
template <class R>
R burgers(std::span<const R> start, int steps) {
    std::vector<R> u(start.begin(), start.end()), next = u;
    for (int t = 0; t < steps; ++t) {
        for (std::size_t i = 1; i + 1 < u.size(); ++i) {
            next[i] =
                u[i] - 0.1 * u[i] * (u[i] - u[i - 1]) + 0.05 * (u[i + 1] - 2 * u[i] + u[i - 1]);
        }
        u.swap(next);
    }
    R energy = 0;
    for (const R& value : u) {
        energy += value * value;
    }
    return energy;
}
