// ResNet-18, with the parameter names of torchvision and timm.
#pragma once

#include <xgrad/xgrad.hpp>

namespace resnet {

class ResNet18 {
    using Array = xg::Var<float>;

public:
    static constexpr int features = 512;

    explicit ResNet18(xg::Rng& rng)
        : stem_(unit("conv1", "bn1", 3, 64, 7, 2, rng)), fc_(features, 1000, rng) {
        for (int i = 0, in = 64; i < 8; ++i) {
            const std::string name =
                "layer" + std::to_string(i / 2 + 1) + "." + std::to_string(i % 2);
            const int out = 64 << i / 2;
            const int stride = out > in ? 2 : 1;
            blocks_.push_back({unit(name + ".conv1", name + ".bn1", in, out, 3, stride, rng),
                               unit(name + ".conv2", name + ".bn2", out, out, 3, 1, rng)});
            if (stride > 1) {
                blocks_.back().shortcut =
                    unit(name + ".downsample.0", name + ".downsample.1", in, out, 1, 2, rng);
            }
            in = out;
        }
    }

    /// Normalised images `[batch, 3, height, width]` to `[batch, features]`.
    Array body(const Array& images, bool training = false) const {
        Array x = xg::max_pool2d(xg::relu(stem_(images, training)),
                                 {.kernel = 3, .stride = 2, .padding = 1});
        for (const Block& block : blocks_) {
            const Array y = block.second(xg::relu(block.first(x, training)), training);
            x = xg::relu(y + (block.shortcut ? (*block.shortcut)(x, training) : x));
        }
        return xg::mean(x, {2, 3});
    }

    /// The logits of ImageNet's classes.
    Array operator()(const Array& images) const { return fc_(body(images)); }

    xg::Parameters<float> body_parameters() const { return body_; }

    xg::Parameters<float> parameters() const {
        xg::Parameters<float> all = body_;
        all.add("fc", fc_.parameters());
        return all;
    }

private:
    struct Unit {
        xg::nn::Conv2d<float> conv;
        xg::nn::BatchNorm<float> norm;

        Array operator()(const Array& x, bool training) const { return norm(conv(x), training); }
    };

    struct Block {
        Unit first;
        Unit second;
        std::optional<Unit> shortcut = std::nullopt;
    };

    Unit unit(const std::string& conv, const std::string& norm, int in, int out, int kernel,
              int stride, xg::Rng& rng) {
        Unit both{{in, out, kernel, rng, {.stride = stride, .padding = kernel / 2, .bias = false}},
                  xg::nn::BatchNorm<float>(out)};
        body_.add(conv, both.conv.parameters());
        body_.add(norm, both.norm.parameters());
        return both;
    }

    xg::Parameters<float> body_;
    Unit stem_;
    std::vector<Block> blocks_;
    xg::nn::Linear<float> fc_;
};

}  // namespace resnet
