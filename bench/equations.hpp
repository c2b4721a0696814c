// Two systems for odeint.
#pragma once

#include <cstddef>

namespace bench {

/// Three reactions whose rates span nine orders of magnitude.
struct Robertson {
    void operator()(auto /*t*/, auto y, auto p, auto dy) const {
        dy[0] = p[2] * y[1] * y[2] - p[0] * y[0];
        dy[2] = p[1] * y[1] * y[1];
        dy[1] = -dy[0] - dy[2];
    }
};

/// The slopes are a network of one hidden layer. Each unit has n weights in, n out, and a bias.
struct NeuralOde {
    std::size_t n = 8;
    std::size_t hidden = 59;

    std::size_t size() const { return hidden * (2 * n + 1); }

    void operator()(auto /*t*/, auto y, auto p, auto dy) const {
        for (std::size_t h = 0; h < hidden; ++h) {
            const auto w = p.subspan(h * (2 * n + 1));
            auto sum = w[2 * n];
            for (std::size_t i = 0; i < n; ++i) {
                sum += w[i] * y[i];
            }
            sum = tanh(sum);
            for (std::size_t i = 0; i < n; ++i) {
                dy[i] += w[n + i] * sum;
            }
        }
    }
};

}  // namespace bench
