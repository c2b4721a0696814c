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

namespace xg::detail::ops { inline namespace XGRAD_ISA {

template <std::size_t arity, class... Ops, class F>
void visit_each(F f) {
    (f.template operator()<Ops, arity>(), ...);
}

/// Calls `f<Op, arity>()` for each op.
template <class F>
void for_each_op(F f) {
    visit_each<1, Abs, Acos, Asin, Atan, Cos, Cosh, Erf, Erfc, Exp, Expm1, FiniteOrZero, Floor,
               Gelu, Isfinite, Isnan, Lgamma, Log, Log1p, LogicalNot, Negate, NormRoot, Relu, Rsqrt,
               Sigmoid, Sign, Silu, Sin, Sinh, Softplus, Sqrt, Square, Tan, Tanh>(f);
    visit_each<2, Add, Atan2, BceWithLogits, Divide, Equal, Greater, GreaterEqual, Hypot, LeakyRelu,
               Less, LessEqual, Logaddexp, LogicalAnd, LogicalOr, Maximum, Minimum, Multiply, Pow,
               ShiftedExp, ShiftedLog, Subtract, Xlogy>(f);
    visit_each<3, Clip, Where>(f);
}

/// The pointer that `f<Op, arity>()` gives for the op of this name, or null if there is none.
template <class F>
auto look_up(std::string_view name, F f) {
    decltype(f.template operator()<Abs, 1>()) found = nullptr;
    for_each_op([&]<class Op, std::size_t arity>() {
        found = Op::name == name ? f.template operator()<Op, arity>() : found;
    });
    return found;
}

}}  // namespace xg::detail::ops::XGRAD_ISA
