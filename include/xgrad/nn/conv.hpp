// The convolutional layers.
#pragma once

#include <xgrad/nn/layer.hpp>
#include <xgrad/ops/convolution.hpp>

namespace xg::nn {

struct ConvOptions {
    PerAxis stride = 1;
    PerAxis padding = 0;
    PerAxis dilation = 1;
    detail::Integer groups = 1;
    bool bias = true;
};

struct ConvTransposeOptions {
    PerAxis stride = 1;
    PerAxis padding = 0;
    PerAxis output_padding = 0;
    PerAxis dilation = 1;
    detail::Integer groups = 1;
    bool bias = true;
};

}  // namespace xg::nn

namespace xg::detail { inline namespace XGRAD_ISA {

inline ConvSettings layer_settings(std::size_t rank, const nn::ConvOptions& o) {
    return ConvSettings::of(rank, ConvOptions{o.stride, o.padding, o.dilation, o.groups});
}

inline ConvSettings layer_settings(std::size_t rank, const nn::ConvTransposeOptions& o) {
    return ConvSettings::of(
        rank, ConvTransposeOptions{o.stride, o.padding, o.output_padding, o.dilation, o.groups});
}

namespace sealed {

template <class Layer, class T, class Device, std::size_t rank, class Options>
class Convolving : public Weighted<Layer, T, Device> {
public:
    /// `ShapeError`, which names the argument, for a bad size or option.
    // NOLINTNEXTLINE(bugprone-crtp-constructor-accessibility): the layers inherit it
    Convolving(Integer in, Integer out, PerAxis kernel, Rng& rng, const Options& options = {})
        : settings_(layer_settings(rank, options)) {
        const std::string op = settings_.name();
        if (in < 0 || out < 0) {
            fail<ShapeError>({op, ": in and out must not be negative, got ", Shape{in, out}});
        }
        settings_.require_groups(in);
        settings_.require_groups(out);
        const Shape shape = splice(Sliding::on_axes(op, "the kernel", rank, kernel), 0, 0,
                                   settings_.transposed ? Shape{in, out / options.groups}
                                                        : Shape{out, in / options.groups});
        settings_.kernel_of(shape);
        const Index terms = checked_size(op, splice(shape, 0, 1));
        this->weight_ = initial_leaf<T, Device>(shape, terms, rng);
        if (options.bias) {
            this->bias_ = initial_leaf<T, Device>({out}, terms, rng);
        }
    }

    /// From `[batch, in, ...]` to `[batch, out, ...]`, with or without the batch.
    template <ArrayLike A>
    Var<T, Device> operator()(A&& input) const {
        const auto x = eager<Common<Var<T, Device>, A>>(std::forward<A>(input));
        const auto convolve = real_op<Convolution>(settings_);
        return this->has_bias() ? convolve(x, this->weight_, this->bias_)
                                : convolve(x, this->weight_);
    }

private:
    ConvSettings settings_;
};

}  // namespace sealed

}}  // namespace xg::detail::XGRAD_ISA

namespace xg::nn { inline namespace XGRAD_ISA {

/// `Conv1d(in, out, kernel, rng, options)` applies `conv1d`, as torch.nn.Conv1d does.
template <class T, class Device = Cpu>
class Conv1d : public detail::sealed::Convolving<Conv1d<T, Device>, T, Device, 1, ConvOptions> {
public:
    using Conv1d::Convolving::Convolving;
};

/// The same for `conv2d`. The kernel is a number or `{height, width}`.
template <class T, class Device = Cpu>
class Conv2d : public detail::sealed::Convolving<Conv2d<T, Device>, T, Device, 2, ConvOptions> {
public:
    using Conv2d::Convolving::Convolving;
};

/// As torch.nn.ConvTranspose1d, with `weight[in, out / groups, kernel...]`.
template <class T, class Device = Cpu>
class ConvTranspose1d : public detail::sealed::Convolving<ConvTranspose1d<T, Device>, T, Device, 1,
                                                          ConvTransposeOptions> {
public:
    using ConvTranspose1d::Convolving::Convolving;
};

/// As torch.nn.ConvTranspose2d, with `weight[in, out / groups, kernel...]`.
template <class T, class Device = Cpu>
class ConvTranspose2d : public detail::sealed::Convolving<ConvTranspose2d<T, Device>, T, Device, 2,
                                                          ConvTransposeOptions> {
public:
    using ConvTranspose2d::Convolving::Convolving;
};

}}  // namespace xg::nn::XGRAD_ISA
