// Normalise, scale, tanh and squared error, with four gradients. Sizes: rows x features.
#pragma once

#include "training.hpp"

namespace bench {

struct Chain {
    static inline const Sizes default_sizes{4096, 256};
    xg::Var<float> x, mean, inv_std, d;
    xg::Parameters<float> leaves{x, mean, inv_std, d};
    xg::Tensor<float> y;

    explicit Chain(const Sizes& sizes)
        : x(fill<float>(sizes, 1)),
          mean(fill<float>({sizes[1]}, 2)),
          inv_std(fill<float>({sizes[1]}, 3) + 2),
          d(fill<float>({sizes[1]}, 4)),
          y(fill<float>(sizes, 5)) {}

    auto loss() const { return xg::sum(xg::square(xg::tanh(d * ((x - mean) * inv_std)) - y)); }
};

}  // namespace bench
