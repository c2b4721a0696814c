// ONNX's normalisations.
#pragma once

#include <xgrad/onnx/ops/shapes.hpp>
#include <xgrad/ops/normalize.hpp>
#include <xgrad/ops/pooling.hpp>

namespace xg::detail::onnx { inline namespace XGRAD_ISA {

template <class T>
double epsilon_of(Node<T>& n) {
    n.without_effect("stash_type");
    return n.number("epsilon", 1e-5);
}

/// To mean 0 and variance 1 over all axes from `first` on.
template <class T>
Wire<T> standardized(const Wire<T>& x, Index first, double epsilon) {
    return x.then({}, [=](Items<T> in) {
        const Item<T> rows =
            in[0].axis(first) + 1 == in[0].rank() ? in[0] : as_matrix(in[0], first);
        const Shape row{rows.shape(-1)};
        return Item<T>(xg::apply(make_pooled<NormalizeLayer<T, Cpu>>(epsilon), rows.real(),
                                 ones<T>(row), zeros<T>(row)))
            .reshaped(in[0].shape());
    });
}

template <class T>
Wire<T> mean_square(const Wire<T>& x, const Wire<T>& axes) {
    return folded(Fold::mean, call("square", x), axes);
}

/// With the scale and the bias of each channel, which are inputs 1 and 2.
template <class T>
Wire<T> by_channel(Node<T>& n, const Wire<T>& x) {
    return x * along(n[1], x, 1) + along(n[2], x, 1);
}

template <class T>
Wire<T> batch_normalization(Node<T>& n) {
    n.only("spatial", 1);
    const Wire<T> x = n.real(0);
    const double momentum = n.number("momentum", 0.9);
    Wire<T> mean = along(n[3], x, 1);
    Wire<T> variance = along(n[4], x, 1);
    if (n.opset < 7 && !n.flag("is_test")) {
        n.refuse("in training mode");
    }
    if (n.flag("training_mode")) {
        const Wire<T> axes = joined<T>({n.builder.list(Shape{0}), axes_from(x, 2)}, 0);
        mean = folded(Fold::mean, x, axes);
        variance = mean_square(x - mean, axes);
        n.give(1, n[3] * momentum + shaped_like(mean, n[3]) * (1 - momentum));
        n.give(2, n[4] * momentum + shaped_like(variance, n[4]) * (1 - momentum));
    }
    return (x - mean) * (along(n[1], x, 1) / call("sqrt", variance + epsilon_of(n))) +
           along(n[2], x, 1);
}

template <class T>
Wire<T> layer_normalization(Node<T>& n) {
    const Wire<T> x = n.real(0);
    const Index axis = n.integer("axis", -1);
    const Wire<T> mean = folded(Fold::mean, x, axes_from(x, axis));
    n.give(1, mean);
    n.give(2, call("rsqrt", mean_square(x - mean, axes_from(x, axis)) + epsilon_of(n)));
    const Wire<T> scaled = standardized(x, axis, epsilon_of(n)) * n[1];
    return n.optional(2) ? scaled + n[2] : scaled;
}

/// Before opset 21 the scale and the bias are those of each group.
template <class T>
Wire<T> group_normalization(Node<T>& n) {
    const Index groups = bounded("num_groups", n.integer("num_groups"), 1);
    const Wire<T> rows = n.real(0).then({}, [=](Items<T> in) {
        const AxisSplit split(in[0].shape(), in[0].axis(1));
        return in[0].reshaped({split.outer, groups, split.extent / groups * split.inner});
    });
    const Wire<T> y = standardized(rows, 2, epsilon_of(n));
    return n.opset < 21 ? shaped_like(by_channel(n, y), n[0]) : by_channel(n, shaped_like(y, n[0]));
}

template <class T>
Wire<T> local_response(Node<T>& n) {
    const Index size = bounded("size", n.integer("size"), 1);
    const auto means = [=](Items<T> in) {
        const AxisSplit split(in[0].shape(), in[0].axis(1));
        const Item<T> image = in[0].reshaped({split.outer, split.extent, split.inner});
        const Var<T> padded = image.padded(1, (size - 1) / 2, size / 2, image.like(0)).real();
        return Item<T>(xg::avg_pool2d(padded, {.kernel = {size, 1}, .stride = 1}))
            .reshaped(in[0].shape());
    };
    const Wire<T> around = call("square", n.real(0)).then({}, means, Folding::never);
    return n[0] / call("pow", n.number("bias", 1) + n.number("alpha", 1e-4) * around,
                       n.number("beta", 0.75));
}

template <class T>
Family<T> normalization_ops() {
    using N = Node<T>&;
    return {"normalisations",
            {
                {"BatchNormalization", batch_normalization<T>},
                {"GroupNormalization", group_normalization<T>},
                {"InstanceNormalization",
                 [](N n) { return by_channel(n, standardized(n.real(0), 2, epsilon_of(n))); }},
                {"LRN", local_response<T>},
                {"LayerNormalization", layer_normalization<T>},
                {"LpNormalization",
                 [](N n) {
                     const bool is_first = n.integer("p", 2) == 1;
                     n.only("p", is_first ? 1 : 2);
                     const Wire<T> sum =
                         folded(Fold::sum, call(is_first ? "abs" : "square", n.real(0)),
                                n.builder.list(Shape{n.integer("axis", -1)}));
                     return where(equal(sum, 0), 0, n[0] / (is_first ? sum : call("sqrt", sum)));
                 }},
                {"MeanVarianceNormalization",
                 [](N n) {
                     const Wire<T> given = n.builder.list(n.integers("axes", {0, 2, 3}));
                     const auto mean = [&](const Wire<T>& x) {
                         return folded(Fold::mean, x, given, true, true);
                     };
                     const Wire<T> x = n[0] - mean(n.real(0));
                     return x / (call("norm_root", mean(call("square", x))) +
                                 n.number("epsilon", 1e-9));
                 }},
                {"RMSNormalization",
                 [](N n) {
                     const Wire<T> axes = axes_from(n.real(0), n.integer("axis", -1));
                     return n[0] * call("rsqrt", mean_square(n[0], axes) + epsilon_of(n)) * n[1];
                 }},
            }};
}

}}  // namespace xg::detail::onnx::XGRAD_ISA
