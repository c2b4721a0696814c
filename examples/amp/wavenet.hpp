// A causal WaveNet of the kind that models guitar amplifiers.
#pragma once

#include <xgrad/xgrad.hpp>

namespace amp {

/// The defaults are those of a standard model of Neural Amp Modeler.
struct Sizes {
    std::vector<std::int64_t> channels{16, 8};  // of each block
    int layers = 10;
    double gain = 0.02;
};

class WaveNet {
    using Conv = xg::nn::Conv1d<float>;
    using Signal = xg::Var<float>;

public:
    WaveNet(const Sizes& sizes, xg::Rng& rng) : gain_(sizes.gain) {
        std::int64_t in = 1;
        for (const std::int64_t n : sizes.channels) {
            const std::string name = std::to_string(blocks_.size());
            const bool is_last = blocks_.size() + 1 == sizes.channels.size();
            const std::int64_t out = is_last ? 1 : sizes.channels[blocks_.size() + 1];
            Block block{
                named(name + ".enter", Conv(std::exchange(in, n), n, 1, rng, {.bias = false})),
                named(name + ".head", Conv(n, out, 1, rng, {.bias = is_last}))};
            for (int l = 0; l < sizes.layers; ++l) {
                const std::string prefix = name + "." + std::to_string(l);
                block.layers.push_back(
                    {named(prefix + ".conv", Conv(n, n, 3, rng, {.dilation = 1 << l})),
                     named(prefix + ".mix", Conv(1, n, 1, rng, {.bias = false})),
                     named(prefix + ".out", Conv(n, n, 1, rng))});
            }
            blocks_.push_back(block);
        }
    }

    /// `[batch, 1, time]` to the same.
    Signal operator()(const Signal& x) const {
        Signal h = x;
        Signal head = xg::constant(xg::zeros<float>({}));
        for (const Block& block : blocks_) {
            h = block.enter(h);
            int reach = 2;
            for (const Layer& layer : block.layers) {
                const Signal z = xg::tanh(layer.conv(xg::pad(h, -1, reach, 0)) + layer.mix(x));
                head = head + z;
                h = h + layer.out(z);
                reach *= 2;
            }
            head = block.head(head);
        }
        return gain_ * head;
    }

    const xg::Parameters<float>& parameters() const { return parameters_; }

    xg::Function<float> traced() const {
        return xg::trace_function<float>(*this, parameters_, xg::Input{"x", {1, 1, xg::dynamic}});
    }

private:
    struct Layer {
        Conv conv;
        Conv mix;
        Conv out;
    };

    struct Block {
        Conv enter;
        Conv head;
        std::vector<Layer> layers{};
    };

    Conv named(const std::string& name, Conv layer) {
        parameters_.add(name, layer.parameters());
        return layer;
    }

    double gain_;
    xg::Parameters<float> parameters_;
    std::vector<Block> blocks_;
};

}  // namespace amp
