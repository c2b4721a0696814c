// The elementwise ops that ONNX and xgrad both have, for importing and exporting.
#pragma once

#include <algorithm>
#include <array>
#include <string_view>

namespace xg::detail::onnx {

struct SameOp {
    std::string_view onnx;
    std::string_view own;
    std::size_t arity = 1;
    bool gives_bool = false;
};

inline constexpr auto same_ops = std::to_array<SameOp>({
    {"Abs", "abs"},
    {"Acos", "acos"},
    {"Acosh", "acosh"},
    {"Add", "add", 2},
    {"Asin", "asin"},
    {"Asinh", "asinh"},
    {"Atan", "atan"},
    {"Atanh", "atanh"},
    {"Ceil", "ceil"},
    {"Cos", "cos"},
    {"Cosh", "cosh"},
    {"Div", "divide", 2},
    {"Equal", "equal", 2, true},
    {"Erf", "erf"},
    {"Exp", "exp"},
    {"Floor", "floor"},
    {"Greater", "greater", 2, true},
    {"GreaterOrEqual", "greater_equal", 2, true},
    {"IsNaN", "isnan", 1, true},
    {"Less", "less", 2, true},
    {"LessOrEqual", "less_equal", 2, true},
    {"Log", "log"},
    {"Mul", "multiply", 2},
    {"Neg", "negate"},
    {"Relu", "relu"},
    {"Round", "round"},
    {"Sigmoid", "sigmoid"},
    {"Sign", "sign"},
    {"Sin", "sin"},
    {"Sinh", "sinh"},
    {"Softplus", "softplus"},
    {"Sqrt", "sqrt"},
    {"Sub", "subtract", 2},
    {"Tan", "tan"},
    {"Tanh", "tanh"},
});

/// Whether one of xgrad's elementwise ops gives what ONNX holds as booleans.
inline bool gives_bool(std::string_view op) {
    // ONNX's logic takes only booleans, so those ops are not the same as ours.
    constexpr auto others =
        std::to_array<std::string_view>({"logical_and", "logical_or", "logical_not", "isfinite"});
    const auto same = std::ranges::find(same_ops, op, &SameOp::own);
    return same != same_ops.end() ? same->gives_bool
                                  : std::ranges::find(others, op) != others.end();
}

}  // namespace xg::detail::onnx
