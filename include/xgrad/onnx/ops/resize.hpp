// Resize and Upsample: along each axis in turn, a weighted sum of elements that are taken.
#pragma once

#include <xgrad/onnx/ops/shapes.hpp>

namespace xg::detail::onnx { inline namespace XGRAD_ISA {

class Resizing {
public:
    /// Before opset 11 there is only one way to place the elements.
    template <class T>
    explicit Resizing(Node<T>& n) : mode_(n.choice("mode", {"nearest", "linear", "cubic"})) {
        if (n.opset < 11) {
            return;
        }
        placing_ = n.choice("coordinate_transformation_mode",
                            {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel",
                             "align_corners", "asymmetric", "tf_half_pixel_for_nn"});
        rounding_ =
            n.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
        policy_ = n.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
        axes_ = n.integers("axes");
        cubic_ = n.number("cubic_coeff_a", -0.75);
        excludes_outside_ = n.flag("exclude_outside");
        antialias_ = n.flag("antialias");
        n.without_effect("extrapolation_value");  // this and the region are for cropping
        n.optional(1);
    }

    /// The inputs are x, and its scales or its sizes.
    template <class T>
    Item<T> operator()(Items<T> in) const {
        Item<T> x = in[0];
        const Item<T> given = in[1] && in[1].size() > 0 ? in[1] : in[2];
        const Shape axes = axes_.empty() ? Shape(arange<Index>(x.rank()).to_vector()) : axes_;
        Axes(std::span<const Index>(axes)).bits("axes", x.rank());
        require_shape("input", "scales or sizes", {axes.rank()}, given ? given.shape() : Shape{0});
        std::vector<double> scales;
        for (Index k = 0; k < std::ssize(axes); ++k) {
            const auto size = static_cast<double>(bounded("an extent", x.shape(axes[k]), 0));
            scales.push_back(given[k].number() / (given.is_integer() ? std::max(size, 1.0) : 1));
        }
        if (given.is_integer() && policy_ != "stretch" && !scales.empty()) {
            const auto [least, most] = std::ranges::minmax(scales);
            std::ranges::fill(scales, policy_ == "not_larger" ? least : most);
        }
        for (std::size_t k = 0; k < axes.rank(); ++k) {
            const Index from = x.shape(axes[k]);
            const double size = scales[k] * static_cast<double>(from);
            const Index to =
                convert<Index>(given.is_integer() ? std::round(size) : static_cast<float>(size));
            if (placing_ == "align_corners" && !given.is_integer() &&
                static_cast<float>(size) != static_cast<float>(to)) {
                fail<FormatError>(
                    {"it is not supported with align_corners and scales that give no "
                     "whole extent, on which runtimes differ; give sizes"});
            }
            if (scales[k] != 1) {
                x = resized(x, axes[k], {from, bounded("a size", to, 0), scales[k]});
            }
        }
        return x;
    }

private:
    struct Axis {
        Index from;
        Index to;
        double scale;
    };

    /// Where an element of the result lies in the input.
    template <class R>
    R source(const Axis& axis, Index position) const {
        const auto i = static_cast<R>(position);
        const auto from = static_cast<R>(axis.from);
        const auto to = static_cast<R>(axis.to);
        const auto scale = static_cast<R>(axis.scale);
        const R centre = (i + R{0.5}) / scale;
        if (placing_ == "align_corners" || (placing_ == "pytorch_half_pixel" && axis.to == 1)) {
            return axis.to == 1 ? 0 : i * (from - 1) / (to - 1);
        }
        return placing_ == "asymmetric"             ? i / scale
               : placing_ == "tf_half_pixel_for_nn" ? centre
               : placing_ == "half_pixel_symmetric" ? centre - R{0.5} + (from - to / scale) / 2
                                                    : centre - R{0.5};
    }

    /// In float, as other runtimes do it, since a tie depends on the rounding.
    Index nearest(const Axis& axis, Index position) const {
        const auto at = source<float>(axis, position);
        const bool takes_next = rounding_ == "ceil" || (rounding_.empty() && axis.scale < 1);
        return static_cast<Index>(rounding_ == "round_prefer_floor"  ? std::ceil(at - 0.5)
                                  : rounding_ == "round_prefer_ceil" ? std::floor(at + 0.5)
                                  : takes_next                       ? std::ceil(at)
                                                                     : std::floor(at));
    }

    double weight(double distance) const {
        const double d = std::abs(distance);
        return mode_ == "linear" ? std::max(1 - d, 0.0)
               : d < 1           ? ((cubic_ + 2) * d - cubic_ - 3) * d * d + 1
               : d < 2           ? cubic_ * (((d - 5) * d + 8) * d - 4)
                                 : 0;
    }

    template <class T>
    Item<T> resized(const Item<T>& x, Index signed_axis, const Axis& axis) const {
        const auto inside = [&](Index at) { return mapped_inside("edge", at, axis.from); };
        if (mode_ == "nearest" || axis.to == 0) {
            const auto chosen = [&](Index i) { return inside(nearest(axis, i)); };
            return x.taken(make_indices({axis.to}, chosen), signed_axis);
        }
        const double narrowing = antialias_ ? std::min(axis.scale, 1.0) : 1;
        const double reach = (mode_ == "linear" ? 1 : 2) / narrowing;
        const auto taps = static_cast<Index>(std::ceil(2 * reach));
        const auto tap = [&](Index k) {
            return static_cast<Index>(std::floor(source<double>(axis, k / taps) - reach)) + 1 +
                   k % taps;
        };
        const Tensor<T> raw = generate<T, Cpu>("weights", {axis.to, taps}, [&](Index k) {
            const double distance = static_cast<double>(tap(k)) - source<double>(axis, k / taps);
            return excludes_outside_ && inside(tap(k)) != tap(k) ? 0 : weight(distance * narrowing);
        });
        const Item<T> weights = raw / folded<T>(Fold::sum, raw, {2, true}, {}).real();
        Shape shape = weights.shape();
        while (shape.rank() <= x.rank() - x.axis(signed_axis)) {
            shape.push_back(1);
        }
        const Indices places = make_indices(raw.shape(), [&](Index k) { return inside(tap(k)); });
        return xg::sum(x.taken(places, signed_axis).real() * weights.reshaped(shape).real(),
                       x.axis(signed_axis) + 1);
    }

    std::string mode_;
    std::string placing_ = "asymmetric";
    std::string rounding_;
    std::string policy_ = "stretch";
    Shape axes_;
    double cubic_ = -0.75;
    bool excludes_outside_ = false;
    bool antialias_ = false;
};

template <class T>
Wire<T> resize_op(Node<T>& n) {
    const Wire<T> scales =
        n.has("scales")
            ? n.builder.constant(xg::cast<T>(tensor(n.numbers("scales"))), DataType::float32)
            : n.optional(n.opset < 11 ? 1 : 2);
    const Wire<T> x = n.text("mode", "nearest") == "nearest" ? n[0] : n.real(0);
    return x.then(
        {scales, n.optional(3)}, [resizing = Resizing(n)](Items<T> in) { return resizing(in); },
        Folding::never);
}

}}  // namespace xg::detail::onnx::XGRAD_ISA
