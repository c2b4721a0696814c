// ONNX's convolutions and pooling, on one or two axes.
#pragma once

#include <xgrad/onnx/ops/resize.hpp>
#include <xgrad/ops/convolution.hpp>
#include <xgrad/ops/pooling.hpp>

namespace xg::detail::onnx { inline namespace XGRAD_ISA {

/// A node's attributes, for an image. A signal is an image of one row.
class Window {
public:
    struct Axis {
        Index kernel = 1;
        Index stride = 1;
        Index dilation = 1;
        Index before = 0;
        Index after = 0;
        Index output_padding = 0;
        Index output = -1;

        Index span() const { return (kernel - 1) * dilation + 1; }
    };

    template <class T>
    explicit Window(Node<T>& n)
        : padding_(n.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"})) {
        const auto read = [&](const char* name, std::span<const Index> values, Index Axis::* member,
                              Index least) {
            if (values.size() > 2) {
                n.refuse("on more than two axes");
                return;
            }
            if (!values.empty() && std::exchange(rank_, values.size()) + values.size() == 3) {
                fail<FormatError>({"its ", name, " are for other axes than its other attributes"});
            }
            for (std::size_t k = 0; k < values.size(); ++k) {
                axes.at(2 - values.size() + k).*member = bounded(name, values[k], least);
            }
        };
        const std::vector<Index> pads = n.integers("pads");
        read("kernel_shape", n.integers("kernel_shape"), &Axis::kernel, 1);
        read("strides", n.integers("strides"), &Axis::stride, 1);
        read("dilations", n.integers("dilations"), &Axis::dilation, 1);
        read("pads", std::span(pads).first(pads.size() / 2), &Axis::before, 0);
        read("pads", std::span(pads).subspan(pads.size() / 2), &Axis::after, 0);
        has_kernel_ = n.has("kernel_shape");
        if (padding_ != "NOTSET" && std::ranges::count(pads, 0) != std::ssize(pads)) {
            n.refuse("with both pads and auto_pad");
        }
        if (n.op() == "ConvTranspose") {
            read("output_padding", n.integers("output_padding"), &Axis::output_padding, 0);
            read("output_shape", n.integers("output_shape"), &Axis::output, 0);
        }
    }

    std::array<Axis, 2> axes;

    PerAxis each(Index Axis::* member) const { return {axes[0].*member, axes[1].*member}; }

    template <class T>
    Item<T> image_of(const Item<T>& x) const {
        if (x.rank() > 4) {
            fail<FormatError>({"it is not supported on more than two axes"});
        }
        if (x.rank() < 3 || (rank_ > 0 && x.rank() != rank_ + 2)) {
            fail<ShapeError>({"its attributes do not fit an input of ", x.shape()});
        }
        return x.rank() == 3 ? x.unsqueezed(2) : x;
    }

    /// The weights as an image, whose extents become the kernel's.
    template <class T>
    Var<T> take_kernel(const Item<T>& weights) {
        const Item<T> image = image_of(weights);
        if (has_kernel_) {
            require_shape("W", "the kernel", {axes[0].kernel, axes[1].kernel},
                          splice(image.shape(), 0, 2));
        }
        for (std::size_t k = 0; k < 2; ++k) {
            axes.at(k).kernel = bounded("the kernel", image.shape(2 + k), 1);
        }
        return image.real();
    }

    /// Works out the padding that `auto_pad` asks for.
    void pad_for(const Shape& image) {
        for (std::size_t k = 0; k < 2 && padding_ != "NOTSET"; ++k) {
            Axis& axis = axes.at(k);
            const Index size = image[2 + k];
            share(axis,
                  padding_ == "VALID" ? 0
                                      : (size - 1) / axis.stride * axis.stride + axis.span() - size,
                  padding_ == "SAME_UPPER");
        }
    }

    /// The same for what is cut off a transposed convolution's `whole` result.
    void crop_for(const Shape& image, const Shape& whole) {
        for (std::size_t k = 0; k < 2; ++k) {
            Axis& axis = axes.at(k);
            const Index size = whole[2 + k] + axis.output_padding;
            if (axis.output >= 0 || padding_.starts_with("SAME")) {
                const Index wanted = axis.output >= 0 ? axis.output : image[2 + k] * axis.stride;
                share(axis, size - wanted, padding_ == "SAME_UPPER");
                axis.after = size - wanted - axis.before;
            }
        }
    }

private:
    static void share(Axis& axis, Index total, bool more_after) {
        total = std::max<Index>(total, 0);
        axis.before = more_after ? total / 2 : total - total / 2;
        axis.after = total - axis.before;
    }

    std::string padding_;
    bool has_kernel_ = false;
    std::size_t rank_ = 0;  // unless an attribute tells
};

/// Undoes `image_of`.
template <class T>
Item<T> with_rank_of(const Item<T>& x, const Item<T>& image) {
    return x.rank() == 3 ? image.squeezed(2) : image;
}

template <class T>
Wire<T> convolution_op(Node<T>& n) {
    using Axis = Window::Axis;
    const auto rule = [given = Window(n), groups = n.integer("group", 1)](Items<T> in) {
        Window window = given;
        Item<T> x = window.image_of(in[0]);
        const Var<T> w = window.take_kernel(in[1]);
        window.pad_for(x.shape());
        for (std::size_t k = 0; k < 2; ++k) {  // the op itself pads only as far as both ends agree
            Axis& axis = window.axes.at(k);
            const Index both = std::min(axis.before, axis.after);
            x = x.padded(2 + k, std::exchange(axis.before, both) - both, axis.after - both,
                         x.like(0));
        }
        const ConvOptions options{window.each(&Axis::stride), window.each(&Axis::before),
                                  window.each(&Axis::dilation), groups};
        return with_rank_of<T>(in[0], in[2] ? xg::conv2d(x.real(), w, in[2].real(), options)
                                            : xg::conv2d(x.real(), w, options));
    };
    return n.real(0).then({n[1], n.optional(2)}, rule, Folding::never);
}

template <class T>
Wire<T> transposed_convolution(Node<T>& n) {
    using Axis = Window::Axis;
    const auto rule = [given = Window(n), groups = n.integer("group", 1)](Items<T> in) {
        Window window = given;
        const Item<T> x = window.image_of(in[0]);
        Item<T> y = xg::conv_transpose2d(x.real(), window.take_kernel(in[1]),
                                         {.stride = given.each(&Axis::stride),
                                          .dilation = given.each(&Axis::dilation),
                                          .groups = groups});
        window.crop_for(x.shape(), y.shape());
        for (std::size_t k = 0; k < 2; ++k) {
            const Axis& axis = window.axes.at(k);
            y = y.padded(2 + k, -axis.before, axis.output_padding - axis.after, y.like(0));
        }
        return with_rank_of(in[0], y);
    };
    const Wire<T> y = n.real(0).then({n[1]}, rule, Folding::never);
    return n.optional(2) ? y + along(n[2], y, 1) : y;
}

struct Pooling {
    Window window;
    bool averages;
    bool ceil_mode;
    bool counts_padding;

    template <class T>
    Item<T> operator()(Items<T> in) const {
        Pooling own = *this;
        const Item<T> x = window.image_of(in[0]);
        own.window.pad_for(x.shape());
        const bool is_plain = std::ranges::all_of(own.window.axes, [](const Window::Axis& axis) {
            return axis.before == axis.after && 2 * axis.before <= axis.kernel;
        });
        return with_rank_of<T>(in[0], is_plain ? own.pooled(x, true) : own.padded_first(x));
    }

private:
    template <class T>
    Var<T> pooled(const Item<T>& x, bool pads) const {
        using Axis = Window::Axis;
        const PerAxis kernel = window.each(&Axis::kernel);
        const PerAxis stride = window.each(&Axis::stride);
        const PerAxis padding = pads ? window.each(&Axis::before) : 0;
        return averages
                   ? xg::avg_pool2d(x.real(),
                                    {kernel, stride, padding, pads && ceil_mode, counts_padding})
                   : xg::max_pool2d(x.real(), {kernel, stride, padding,
                                               window.each(&Axis::dilation), pads && ceil_mode});
    }

    /// A mean is divided by that of an image with 1 for each element that counts.
    template <class T>
    Var<T> padded_first(Item<T> x) const {
        Item<T> counts = x.like(1).broadcast({1, x.shape(2), x.shape(3)});
        for (std::size_t k = 0; k < 2; ++k) {
            const Window::Axis& axis = window.axes.at(k);
            const Index start = axis.before + x.shape(2 + k);
            const Index room = start + axis.after - axis.span();
            const Index last = rounded_up(room, axis.stride);
            const Index over = ceil_mode && last < start ? std::max<Index>(last - room, 0) : 0;
            x = x.padded(2 + k, axis.before, axis.after + over, x.like(averages ? 0 : -infinity));
            counts = counts.padded(1 + k, axis.before, axis.after, x.like(counts_padding ? 1 : 0));
        }
        if (!averages) {
            return pooled(x, false);
        }
        for (std::size_t k = 0; k < 2; ++k) {
            counts = counts.padded(1 + k, 0, x.shape(2 + k) - counts.shape(1 + k), x.like(0));
        }
        return pooled(x, false) / pooled(counts, false);
    }
};

template <class T>
Wire<T> pooling_op(Node<T>& n) {
    const bool averages = n.op() == "AveragePool";
    const Pooling pooling{Window(n), averages, n.flag("ceil_mode"),
                          averages && n.flag("count_include_pad")};
    n.without_effect("storage_order");  // of the indices, which are refused
    if (n.integers("kernel_shape").empty()) {
        fail<FormatError>({"it lacks its attribute kernel_shape"});
    }
    if (averages && pooling.window.axes[0].dilation * pooling.window.axes[1].dilation > 1) {
        n.refuse("with dilations");
    }
    return n.real(0).then({}, [=](Items<T> in) { return pooling(in); }, Folding::never);
}

template <class T>
Family<T> image_ops() {
    using N = Node<T>&;
    return {"images",
            {
                {"AveragePool", pooling_op<T>},
                {"Conv", convolution_op<T>},
                {"ConvTranspose", transposed_convolution<T>},
                {"GlobalAveragePool",
                 [](N n) { return folded(Fold::mean, n.real(0), axes_from(n[0], 2)); }},
                {"GlobalMaxPool", [](N n) { return folded(Fold::max, n[0], axes_from(n[0], 2)); }},
                {"MaxPool", pooling_op<T>},
                {"Resize", resize_op<T>},
                {"Upsample", resize_op<T>},
            }};
}

}}  // namespace xg::detail::onnx::XGRAD_ISA
