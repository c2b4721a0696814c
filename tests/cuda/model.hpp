// A small model with every layer, for either device.
#pragma once

#include "same.hpp"

namespace test {

template <class Device>
struct Model {
    using Ids = xg::Tensor<std::int64_t, Device>;

    xg::Rng rng{1};
    xg::nn::Embedding<float, Device> embedding{5, 4, rng};
    xg::nn::Gru<float, Device> rnn{4, 3, rng, {.layers = 2, .bidirectional = true}};
    xg::nn::LayerNorm<float, Device> norm{6};
    xg::nn::Linear<float, Device> output{6, 2, rng};
    xg::nn::Standardize<float, Device> scale =
        xg::nn::Standardize<float, Device>::fit(xg::normal<float, Device>({9, 4}, 1, 2, rng));
    xg::Parameters<float, Device> params;
    xg::Ragged<Ids> ids{Ids({6}, {0, 4, 4, 1, 2, 3}), xg::Offsets({0, 1, 4, 6})};
    Ids labels{{3}, {1, 0, 1}};

    Model() {
        params.add("embedding", embedding.parameters());
        params.add("rnn", rnn.parameters());
        params.add("norm", norm.parameters());
        params.add("output", output.parameters());
    }

    xg::Var<float, Device> operator()(const xg::Ragged<Ids>& x) const {
        const auto [y, h] = rnn(scale(embedding(x)));
        return output(norm(xg::seq::mean(y) + xg::concat({h[-1], h[-2]}, 1)));
    }

    template <class Optimizer>
    void step(Optimizer& opt) {
        opt.zero_grad();
        const auto logits = xg::checkpoint([this] { return (*this)(ids); });
        // Each device has masks of its own, so both take the GPU's.
        const auto kept = xg::nn::dropout(xg::ones<float, xg::Cuda>(logits.shape()), 0.2, rng);
        xg::backward(xg::nn::cross_entropy(logits * kept.template to<Device>(), labels));
        opt.step();
    }

    Values weights() const {
        Values all;
        for (const auto& [name, var] : params) {
            const Values part = values_of(var);
            all.insert(all.end(), part.begin(), part.end());
        }
        return all;
    }
};

}  // namespace test
