// Loss functions. Each is a mean, unless its options say otherwise.
#pragma once

#include <xgrad/ops/activation.hpp>
#include <xgrad/ops/cast.hpp>
#include <xgrad/ops/index.hpp>
#include <xgrad/ops/piecewise.hpp>
#include <xgrad/ops/softmax.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

/// Saves e^(z - max z) for every logit, and each row's sum of those.
template <class T, class Device>
class CrossEntropy final : public BuiltInOp<T, Device> {
public:
    std::string name() const override { return "cross_entropy"; }
    bool keeps_input(std::size_t /*i*/) const override { return true; }

    static std::shared_ptr<CrossEntropy> load(const SavedOp& saved) {
        return saved.is("cross_entropy", "xi") ? std::make_shared<CrossEntropy>() : nullptr;
    }

    Shape output_shape(std::span<const Shape> inputs, std::size_t /*output*/) const override {
        const Shape& logits = inputs[0];
        if (logits.rank() == 0) {
            fail<ShapeError>({"cross_entropy: logits must be [..., classes], got ", logits});
        }
        require_shape("cross_entropy", "labels", splice(logits, logits.rank() - 1, logits.rank()),
                      inputs[1]);
        return {};
    }

    void forward(const Forward<T, Device>& c) const override {
        const ArrayView<const T> logits = c.input(0);
        const ArrayView<const std::int64_t> labels = c.indices(1);
        const Index classes = logits.shape(-1);
        const Index rows = std::ssize(labels);

        const Index padded = round_up_to_packs<T>(rows * classes);
        T* powers = c.save({padded}).data();
        T* sums = c.save({rows}).data();
        if constexpr (IsCuda<Device>) {
            cuda::Math<T>::cross_entropy(logits.data(), labels.data(), rows, classes, powers, sums,
                                         c.output().data());
            return;
        }
        require_indices("cross_entropy", "labels", labels, classes);

        double total = 0;
        for (Index row = 0; row < rows; ++row) {
            const T* z = logits.data() + row * classes;
            const T peak = fold_run<Maximising>(z, classes).lanes;
            fold_row(z, classes, powers + row * classes, 1,
                     [peak](auto logit, T* at) { (logit - peak).store(at); });
            total += peak - z[labels.data()[row]];
        }
        std::fill(powers + rows * classes, powers + padded, T{0});
        for (Index i = 0; i < padded; i += Pack<T>::width) {
            math::exp(Pack<T>::load(powers + i)).store(powers + i);
        }
        for (Index row = 0; row < rows; ++row) {
            sums[row] = long_sum(powers + row * classes, classes);
            total += std::log(sums[row]);
        }
        *c.output().data() = static_cast<T>(total / static_cast<double>(rows));
    }

    void backward(const Backward<T, Device>& c) const override {
        const ArrayView<const std::int64_t> labels = c.indices(1);
        const Index classes = c.input_shape(0)[-1];
        const Index rows = std::ssize(labels);

        const T* powers = c.saved(0).data();
        const T* sums = c.saved(1).data();
        T* gradient = c.input_grad(0).data();
        if constexpr (IsCuda<Device>) {
            cuda::Math<T>::cross_entropy_back(powers, sums, labels.data(), rows, classes,
                                              c.output_grad().data(), gradient);
            return;
        }
        const T share = *c.output_grad().data() / static_cast<T>(rows);
        for (Index row = 0; row < rows && share != 0; ++row) {
            fold_row(powers + row * classes, classes, gradient + row * classes, 1,
                     [scale = share / sums[row]](auto power, T* at) {
                         Plainly<Adding>{}(chained<decltype(power)>(scale, power), at);
                     });
            gradient[row * classes + labels.data()[row]] -= share;
        }
    }

    // g·(softmax - one_hot) / rows.
    void vjp(const Vjp<T, Device>& c) const override {
        using V = Var<T, Device>;
        const V logits = c.input(0);
        if (logits.size() == 0) {
            return;
        }
        const Index classes = logits.shape(-1);
        const Shape rows = splice(logits.shape(), logits.rank() - 1, logits.rank(), {1});
        const auto peak = wrap<V>(reduced_to<T, Device>({handle_of(logits).value}, rows,
                                                        reducers::ConstantMax::on<T, Device>));
        const V powers =
            formula([](auto z, auto most) { return math::exp(z - most); }, logits, peak);
        const auto slope = [](auto g, auto power, auto sum, auto label, auto position, auto count) {
            return chained(g / count, power / sum - math::where(label == position, 1, 0));
        };
        c.add_to_grad(0, formula(slope, c.output_grad(), powers, reduced_to(powers, rows),
                                 xg::cast<T>(xg::reshape(c.indices(1), rows)),
                                 arange<T, Device>(classes), size_of(rows)));
    }
};

XGRAD_CLASS_COMPILED_ONCE(OPS, CrossEntropy)

/// A target that broadcast the prediction, as `[n]` does `[n, 1]`, would spoil the loss.
inline void require_matching_target(std::string_view op, const Shape& prediction,
                                    const Shape& target) {
    if (!broadcasts_to(target, prediction)) {
        require_shape(op, "target", prediction, target);
    }
}

using Losses = List<ArrayOp<CrossEntropy>>;

}}  // namespace xg::detail::XGRAD_ISA

namespace xg::nn {

enum class Reduction : std::uint8_t { mean, sum, none };

}  // namespace xg::nn

namespace xg::nn { inline namespace XGRAD_ISA {

template <class T, class Device = Cpu>
struct CrossEntropyOptions {
    std::optional<Tensor<T, Device>> weight = std::nullopt;  ///< of each class
    detail::Integer ignore_index = -100;                     ///< a label that counts for nothing
    double label_smoothing = 0;  ///< the share of the target that is spread over all classes
    Reduction reduction = Reduction::mean;
};

/// The mean of (y - target)². `ShapeError` unless `target` broadcasts to the shape of `y`.
template <detail::ArrayLike A, class B>
    requires detail::Arguments<A, B>
auto mse(A&& y, B&& target) {
    detail::require_matching_target("mse", y.shape(), detail::shape_of(target));
    return xg::mean(xg::square(
        detail::elementwise<detail::ops::Subtract>(std::forward<A>(y), std::forward<B>(target))));
}

/// The mean of -log softmax(logits)[label], for `logits[..., classes]` and `labels[...]`.
/// `IndexError` for a label outside the classes.
template <detail::ArrayLike A>
auto cross_entropy(A&& logits, const detail::IndicesFor<A>& labels) {
    using C = detail::Common<A>;
    return xg::apply(detail::make_pooled<detail::CrossEntropy<typename C::T, typename C::Device>>(),
                     std::forward<A>(logits), labels);
}

/// The same with PyTorch's options. The mean is over the weights of the labels that count, and so a
/// NaN if none does. `NumericError` unless `label_smoothing` is in [0, 1].
template <detail::ArrayLike A, class C = detail::Common<A>>
typename C::Result cross_entropy(
    A&& logits, const detail::IndicesFor<A>& labels,
    const CrossEntropyOptions<typename C::T, typename C::Device>& options) {
    using T = typename C::T;
    using Device = typename C::Device;
    const Shape shape = logits.shape();
    detail::CrossEntropy<T, Device>().output_shape(std::array{shape, labels.shape()}, 0);
    const std::int64_t classes = shape[-1];
    const Tensor<T, Device> weight = options.weight.value_or(ones<T, Device>({classes}));
    detail::require_shape("cross_entropy", "weight", {classes}, weight.shape());
    const double smoothing = options.label_smoothing;
    if (!(smoothing >= 0 && smoothing <= 1)) {
        detail::fail<NumericError>(
            {"cross_entropy: label_smoothing must be in [0, 1], got ", smoothing});
    }
    const Tensor<double, Device> given = xg::cast<double>(labels);
    const Tensor<double, Device> counts = !xg::equal(given, detail::Index{options.ignore_index});
    const Tensor<std::int64_t, Device> used = xg::cast<std::int64_t>(given * counts);
    if (detail::IsCpu<Device> && detail::tracer() == nullptr) {
        const detail::Array& array = detail::Access::array(used);
        detail::require_indices("cross_entropy", "labels",
                                {array.data<const std::int64_t>(), array.layout}, classes);
    }
    const Tensor<T, Device> own = xg::take(weight, used, 0) * xg::cast<T>(counts);
    // A class with no share of the target may have a logit of -inf.
    const auto is_label =
        xg::equal(xg::expand_dims(xg::cast<T>(used), -1), arange<T, Device>(classes));
    const auto target = xg::expand_dims(xg::cast<T>(counts), -1) * weight *
                        (is_label * (1 - smoothing) + smoothing / static_cast<double>(classes));
    const typename C::Result each = xg::sum(
        xg::where(!xg::equal(target, 0), -xg::log_softmax(std::forward<A>(logits), -1), 0) * target,
        -1);
    if (options.reduction == Reduction::none) {
        return each;
    }
    const typename C::Result total = xg::sum(each);
    return options.reduction == Reduction::sum ? total : (total / xg::sum(own)).eval();
}

/// The mean binary cross-entropy of sigmoid(z) against targets in [0, 1], shaped as for `mse`.
template <detail::ArrayLike A, class B>
    requires detail::Arguments<A, B>
auto bce_with_logits(A&& z, B&& target) {
    detail::require_matching_target("bce_with_logits", z.shape(), detail::shape_of(target));
    return xg::mean(detail::elementwise<detail::ops::BceWithLogits>(std::forward<A>(z),
                                                                    std::forward<B>(target)));
}

}}  // namespace xg::nn::XGRAD_ISA
