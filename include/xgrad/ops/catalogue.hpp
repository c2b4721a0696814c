// Every built-in elementwise op, for code that has only its name. What such code needs of an op is
// compiled in the programs that look it up, and in no others.
#pragma once

#include <xgrad/ops/activation.hpp>
#include <xgrad/ops/arithmetic.hpp>
#include <xgrad/ops/comparison.hpp>
#include <xgrad/ops/exponential.hpp>
#include <xgrad/ops/piecewise.hpp>
#include <xgrad/ops/reduce.hpp>
#include <xgrad/ops/trigonometric.hpp>

namespace xg::detail::ops::inline XGRAD_ISA {

template <std::size_t arity, class... Ops, class F, class Found>
void look_among(std::string_view name, F f, Found& found) {
    ((found = Ops::name == name ? f.template operator()<Ops, arity>() : found), ...);
}

/// The pointer that `f<Op, arity>()` gives for the op of this name, or null if there is none.
template <class F>
auto look_up(std::string_view name, F f) {
    decltype(f.template operator()<Abs, 1>()) found = nullptr;
    look_among<1, Abs, Acos, Asin, Atan, Cos, Cosh, Erf, Erfc, Exp, Expm1, FiniteOrZero, Floor,
               Gelu, Isfinite, Isnan, Lgamma, Log, Log1p, LogicalNot, Negate, NormRoot, Relu, Rsqrt,
               Sigmoid, Sign, Silu, Sin, Sinh, Softplus, Sqrt, Square, Tan, Tanh>(name, f, found);
    look_among<2, Add, Atan2, BceWithLogits, Divide, Equal, Greater, GreaterEqual, Hypot, LeakyRelu,
               Less, LessEqual, Logaddexp, LogicalAnd, LogicalOr, Maximum, Minimum, Multiply, Pow,
               ShiftedExp, ShiftedLog, Subtract, Xlogy>(name, f, found);
    look_among<3, Clip, Where>(name, f, found);
    return found;
}

}  // namespace xg::detail::ops::inline XGRAD_ISA
