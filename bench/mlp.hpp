// A tanh network with one hidden layer and ten classes. Sizes: batch x inputs x hidden.
#pragma once

#include "training.hpp"

namespace bench {

struct Mlp {
    static inline const Sizes default_sizes{64, 784, 128};
    static constexpr int classes = 10;
    xg::Var<float> w1, b1, w2, b2;
    xg::Parameters<float> leaves{w1, b1, w2, b2};
    xg::Tensor<float> x;
    xg::Indices labels;

    explicit Mlp(const Sizes& sizes)
        : w1(fill<float>({sizes[1], sizes[2]}, 1, 0.03)),
          b1(fill<float>({sizes[2]}, 2, 0.03)),
          w2(fill<float>({sizes[2], classes}, 3, 0.1)),
          b2(fill<float>({classes}, 4, 0.1)),
          x(fill<float>({sizes[0], sizes[1]}, 5)),
          labels(xt::arange(sizes[0]) % classes) {}

    xg::Var<float> loss() const {
        const xg::Var<float> hidden = xg::tanh(xg::matmul(x, w1) + b1);
        return xg::nn::cross_entropy(xg::matmul(hidden, w2) + b2, labels);
    }
};

}  // namespace bench
