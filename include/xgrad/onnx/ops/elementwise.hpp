// ONNX's elementwise ops.
#pragma once

#include <xgrad/onnx/ops/parts.hpp>
#include <xgrad/onnx/same_ops.hpp>

namespace xg::detail::onnx { inline namespace XGRAD_ISA {

template <class T>
Wire<T> same_op(Node<T>& n) {
    const SameOp& op = *std::ranges::find(same_ops, n.op(), &SameOp::onnx);
    return call(op.own, n[0], op.arity > 1 ? n[1] : Wire<T>());
}

template <class T>
Wire<T> combined(const char* op, const std::vector<Wire<T>>& all) {
    return std::accumulate(all.begin() + 1, all.end(), all[0],
                           [&](const Wire<T>& a, const Wire<T>& b) { return call(op, a, b); });
}

template <class T>
Wire<T> modulo(Node<T>& n) {
    const Wire<T> rest = call("fmod", n[0], n[1]);
    return n.flag("fmod") ? rest
                          : where(call("sign", rest) * call("sign", n[1]) < 0, rest + n[1], rest);
}

template <class T>
Wire<T> power(Node<T>& n) {
    if (!is_integer(n[0].type) || is_integer(n[1].type)) {
        return call("pow", n[0], n[1].as(n[0].type));
    }
    const Wire<T> whole = n[0].into(DataType::int64, {n[1]}, [](Items<T> in) {
        const Shape shape = broadcast_shapes("operands", in[0].shape(), in[1].shape());
        const std::vector<Index> bases = in[0].broadcast(shape).integers();
        const std::vector<T> exponents = in[1].broadcast(shape).real().value().to_vector();
        return Item<T>(make_indices(
            shape, [&](Index k) { return convert<Index>(std::pow(bases[k], exponents[k])); }));
    });
    return whole.as(n[0].type);
}

template <class T>
Wire<T> gelu(Node<T>& n) {
    const Wire<T> x = n.real(0);
    return n.choice("approximate", {"none", "tanh"}) == "none"
               ? call("gelu", x)
               : x * call("sigmoid", 1.5957691216057308 * (x + 0.044715 * x * call("square", x)));
}

template <class T>
Wire<T> swish(Node<T>& n) {
    const double alpha = n.number("alpha", 1);
    return alpha == 1 ? call("silu", n.real(0)) : n.real(0) * call("sigmoid", alpha * n.real(0));
}

template <class T>
Wire<T> elu(const Wire<T>& x, double alpha) {
    return where(x > 0, x, alpha * call("expm1", x));
}

template <class T>
Wire<T> converted(Node<T>& n, DataType to) {
    n.without_effect("saturate");  // both are for floats of 8 bits
    n.without_effect("round_mode");
    return n[0].as(to);
}

template <class T>
Wire<T> dropout(Node<T>& n) {
    n.without_effect("ratio");
    n.without_effect("seed");
    n.optional(1);
    const Item<T> mode = n.optional(2).constant();
    if (n.opset < 7 ? !n.flag("is_test") : n.optional(2) && (!mode || mode.number() != 0)) {
        n.refuse("in training mode");
    }
    const auto ones = [](Items<T> in) { return Item<T>(ones_like(in[0].real())); };
    n.give(1, n[0].into(n.opset < 10 ? n[0].type : DataType::boolean, {}, ones));
    return n[0];
}

template <class T>
Family<T> arithmetic_ops() {
    using N = Node<T>&;
    Family<T> family{
        "elementwise",
        {
            {"And", [](N n) { return call("logical_and", n[0], n[1]); }},
            {"BitShift",
             [](N n) {
                 const bool left = n.choice("direction", {"LEFT", "RIGHT"}) == "LEFT";
                 return call(left ? "shift_left" : "shift_right", n[0], n[1]);
             }},
            {"BitwiseAnd", [](N n) { return call("bit_and", n[0], n[1]); }},
            {"BitwiseNot", [](N n) { return call("bit_xor", n[0], -1); }},
            {"BitwiseOr", [](N n) { return call("bit_or", n[0], n[1]); }},
            {"BitwiseXor", [](N n) { return call("bit_xor", n[0], n[1]); }},
            {"Cast", [](N n) { return converted(n, n.type("to")); }},
            {"CastLike", [](N n) { return converted(n, n[1].type); }},
            {"Celu",
             [](N n) {
                 const double alpha = n.number("alpha", 1);
                 const Wire<T> x = n.real(0);
                 return where(x > 0, x, alpha * call("expm1", x / alpha));
             }},
            {"Clip",
             [](N n) {
                 const double most = n.opset < 11 ? std::numeric_limits<float>::max() : infinity;
                 return call("clip", n[0], n.optional(1).or_else(n.number("min", -most)),
                             n.optional(2).or_else(n.number("max", most)));
             }},
            {"Dropout", dropout<T>},
            {"Elu", [](N n) { return elu(n.real(0), n.number("alpha", 1)); }},
            {"Expm1", [](N n) { return call("expm1", n[0]); }},
            {"GeGLU", [](N n) { return gelu(n) * n[1]; }},
            {"Gelu", gelu<T>},
            {"HardSigmoid",
             [](N n) {
                 return call("clip", n.number("alpha", 0.2) * n.real(0) + n.number("beta", 0.5), 0,
                             1);
             }},
            {"HardSwish", [](N n) { return n[0] * call("clip", n.real(0) / 6 + 0.5, 0, 1); }},
            {"Identity", [](N n) { return n[0]; }},
            {"IsInf",
             [](N n) {
                 const auto is = [&](const char* wanted, double value) {
                     return equal(n.real(0), n.flag(wanted, true) ? value : std::nan(""));
                 };
                 return call("logical_or", is("detect_negative", -infinity),
                             is("detect_positive", infinity));
             }},
            {"LeakyRelu", [](N n) { return call("leaky_relu", n[0], n.number("alpha", 0.01)); }},
            {"Log1p", [](N n) { return call("log1p", n[0]); }},
            {"Max", [](N n) { return combined("maximum", n.all()); }},
            {"Mean",
             [](N n) { return combined("add", n.all()) / static_cast<double>(n.all().size()); }},
            {"Min", [](N n) { return combined("minimum", n.all()); }},
            {"Mish", [](N n) { return n[0] * call("tanh", call("softplus", n[0])); }},
            {"Mod", modulo<T>},
            {"Not", [](N n) { return logical_not(n[0]); }},
            {"Or", [](N n) { return call("logical_or", n[0], n[1]); }},
            {"PRelu",
             [](N n) {
                 return where(n[0] > 0, n[0], (n.opset < 7 ? along(n[1], n[0], 1) : n[1]) * n[0]);
             }},
            {"Pow", power<T>},
            {"Reciprocal", [](N n) { return 1 / n.real(0); }},
            {"Selu",
             [](N n) {
                 return n.number("gamma", 1.0507009873554805) *
                        elu(n.real(0), n.number("alpha", 1.6732632423543772));
             }},
            {"Shrink",
             [](N n) {
                 const Wire<T> x = n.real(0);
                 const double bias = n.number("bias", 0);
                 const double edge = n.number("lambd", 0.5);
                 return where(x < -edge, x + bias, where(x > edge, x - bias, 0));
             }},
            {"Softsign", [](N n) { return n[0] / (1 + call("abs", n.real(0))); }},
            {"Sum", [](N n) { return combined("add", n.all()); }},
            {"SwiGLU", [](N n) { return swish(n) * n[1]; }},
            {"Swish", swish<T>},
            {"ThresholdedRelu",
             [](N n) { return where(n.real(0) > n.number("alpha", 1), n[0], 0); }},
            {"Where", [](N n) { return where(n[0], n[1], n[2]); }},
            {"Xor", [](N n) { return logical_not(equal(n[0], n[1])); }},
        }};
    for (const SameOp& op : same_ops) {
        family.entries.push_back({op.onnx, same_op<T>});
    }
    return family;
}

}}  // namespace xg::detail::onnx::XGRAD_ISA
