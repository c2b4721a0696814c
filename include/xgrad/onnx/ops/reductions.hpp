// ONNX's reductions, its ops along one axis, and its losses.
#pragma once

#include <xgrad/onnx/ops/indexing.hpp>
#include <xgrad/onnx/ops/shapes.hpp>
#include <xgrad/ops/scan.hpp>
#include <xgrad/ops/softmax.hpp>

namespace xg::detail::onnx { inline namespace XGRAD_ISA {

template <class T>
Wire<T> reduce(Node<T>& n, Fold fold, const Wire<T>& x) {
    return folded(fold, x, n.optional(1, "axes"), n.flag("keepdims", true),
                  !n.flag("noop_with_empty_axes"));
}

template <class T>
Wire<T> cumulative(Node<T>& n) {
    const bool sums = n.op() == "CumSum";
    const bool exclusive = n.flag("exclusive");
    const bool reverse = n.flag("reverse");
    return n[0].then({n[1]}, [=, type = n[0].type](Items<T> in) {
        const Index axis = in[1].integer();
        Item<T> x = reverse ? in[0].flipped(axis) : in[0];
        if (exclusive) {
            x = x.padded(x.axis(axis), 1, -1, x.like(sums ? 0 : 1));
        }
        x = x.is_integer()
                ? Item<T>(scan_integers(sums ? wrapping_sum : wrapping_product, x.indices(),
                                        x.axis(axis), type))
                : Item<T>(sums ? xg::cumsum(x.real(), axis) : xg::cumprod(x.real(), axis));
        return reverse ? x.flipped(axis) : x;
    });
}

template <class T>
Wire<T> softmax_along(const Wire<T>& x, Index axis) {
    return x.then({}, [=](Items<T> in) { return Item<T>(xg::softmax(in[0].real(), axis)); });
}

template <class T>
Wire<T> log_softmax_along(const Wire<T>& x, Index axis) {
    return x.then({}, [=](Items<T> in) { return Item<T>(xg::log_softmax(in[0].real(), axis)); });
}

template <class T>
Wire<T> hardmax_along(const Wire<T>& x, Index axis) {
    return equal(positions(x, axis), unsqueezed(arg_extreme(x, axis, true, false), axis))
        .as(x.type);
}

/// Before opset 13 these take all axes from theirs on as one.
template <class T, Wire<T> (*f)(const Wire<T>&, Index)>
Wire<T> along_rows(Node<T>& n) {
    const Wire<T> x = n.real(0);
    const Index axis = n.integer("axis", n.opset < 13 ? 1 : -1);
    if (n.opset >= 13) {
        return f(x, axis);
    }
    const Wire<T> rows = x.then({}, [=](Items<T> in) {
        return in[0].axis(axis) + 1 == in[0].rank() ? in[0] : as_matrix(in[0], axis);
    });
    return shaped_like(f(rows, -1), x);
}

template <class T>
Wire<T> likelihood_loss(Node<T>& n, const Wire<T>& logarithms) {
    const Wire<T> labels = n[1].as(DataType::int64);
    const Wire<T> is_ignored = n.has("ignore_index")
                                   ? equal(labels, static_cast<double>(n.integer("ignore_index")))
                                   : labels < -infinity;
    const Wire<T> used = where(is_ignored, 0, labels);
    const Wire<T> weight = where(is_ignored, 0, n.optional(2) ? taken(n[2], used, 0) : 1);
    const Wire<T> chosen = gathered(logarithms, element_places(logarithms, unsqueezed(used, 1), 1));
    const Wire<T> each = where(is_ignored, 0, weight * -squeezed(chosen, 1));
    const auto total = [](const Wire<T>& x) { return folded(Fold::sum, x, {}, false, true); };
    const std::string how = n.choice("reduction", {"mean", "sum", "none"});
    return how == "none" ? each : how == "sum" ? total(each) : total(each) / total(weight);
}

template <class T>
Family<T> reduction_ops() {
    using N = Node<T>&;
    using enum Fold;
    return {"reductions and losses",
            {
                {"CumProd", cumulative<T>},
                {"CumSum", cumulative<T>},
                {"Hardmax", along_rows<T, hardmax_along<T>>},
                {"LogSoftmax", along_rows<T, log_softmax_along<T>>},
                {"NegativeLogLikelihoodLoss", [](N n) { return likelihood_loss(n, n.real(0)); }},
                {"ReduceL1", [](N n) { return reduce(n, sum, call("abs", n[0])); }},
                {"ReduceL2",
                 [](N n) { return call("norm_root", reduce(n, sum, call("square", n.real(0)))); }},
                {"ReduceLogSum", [](N n) { return call("log", reduce(n, sum, n.real(0))); }},
                {"ReduceLogSumExp", [](N n) { return reduce(n, log_sum_exp, n.real(0)); }},
                {"ReduceMax", [](N n) { return reduce(n, max, n[0]); }},
                {"ReduceMean", [](N n) { return reduce(n, mean, n[0]); }},
                {"ReduceMin", [](N n) { return reduce(n, min, n[0]); }},
                {"ReduceProd", [](N n) { return reduce(n, prod, n[0]); }},
                {"ReduceSum", [](N n) { return reduce(n, sum, n[0]); }},
                {"ReduceSumSquare", [](N n) { return reduce(n, sum, call("square", n[0])); }},
                {"Softmax", along_rows<T, softmax_along<T>>},
                {"SoftmaxCrossEntropyLoss",
                 [](N n) {
                     const Wire<T> logarithms = log_softmax_along(n.real(0), 1);
                     n.give(1, logarithms);
                     return likelihood_loss(n, logarithms);
                 }},
            }};
}

}}  // namespace xg::detail::onnx::XGRAD_ISA
