// Logistic regression with a normal prior. Sizes: samples x features.
#pragma once

#include "training.hpp"

namespace bench {

struct Logistic {
    static inline const Sizes default_sizes{1024, 16};
    xg::Var<double> start;
    xg::Parameters<double> leaves{start};
    xg::Tensor<double> x, y;

    explicit Logistic(const Sizes& sizes)
        : start(fill<double>({sizes[1]}, 1)),
          x(fill<double>(sizes, 2)),
          y(fill<float>({sizes[0]}, 3).xt() > 0) {}

    auto operator()(const xg::Var<double>& w) const {
        const xg::Var<double> z = xg::matmul(x, w);
        return xg::sum(xg::softplus(z) - y * z) + 0.5 * xg::sum(w * w);
    }

    auto loss() const { return (*this)(start); }
};

}  // namespace bench
