// formula: a statement that is interpreted, for rules that few programs run and all must compile.
#pragma once

#include <xgrad/graph/expression.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

template <class T>
inline constexpr Reducer<T> sum_reducer{"sum", &fold_of<Adding, T>};

/// 1 for the elements that share the gradient of a maximum or minimum.
struct IsExtreme {
    static auto value(auto x, auto extreme) {
        return math::where(x == extreme || math::isnan(x), 1, 0);
    }
};

/// The reduction of a `loop` to a shape that broadcasts to it.
template <class T>
Reduce<T> reduce_to(const Reducer<T>& reducer, const Shape& loop, const Shape& shape) {
    const std::uint32_t kept = varying_axes(shape, loop);
    std::uint32_t axes = 0;
    for (std::size_t axis = 0; axis < loop.rank(); ++axis) {
        const std::size_t own = axis + shape.rank() - loop.rank();
        const bool is_empty = own < shape.rank() && shape.data()[own] == 0;
        axes |= (kept >> axis & 1) != 0 || is_empty ? 0 : 1U << axis;
    }
    return {&reducer, axes, shape};
}

/// `x` reduced to a shape that broadcasts to its own; by default, summed.
template <class T, class Device>
[[gnu::noinline]] Handle reduced_to(Handle x, const Shape& shape,
                                    const Reducer<T>& reducer = sum_reducer<T>) {
    if (x.value->shape() == shape) {
        return x;
    }
    const Reduce<T> reduce = reduce_to(reducer, x.value->shape(), shape);
    Operands<1> operands;
    operands.push("", std::move(x));
    return run_statement<T, Device>(kernels_of<T, Operand<Kind::variable>>, operands, &reduce,
                                    RunMode::normal);
}

template <class T, class Device>
Var<T, Device> reduced_to(const Var<T, Device>& x, const Shape& shape,
                          const Reducer<T>& reducer = sum_reducer<T>) {
    return wrap<Var<T, Device>>(reduced_to<T, Device>(handle_of(x), shape, reducer));
}

/// Runs and records `f(x, more...)`, where f is a lambda on numbers that captures nothing, and
/// `more` are Vars and numbers. No loop is compiled for it.
template <class F, class T, class Device, class... More>
Var<T, Device> formula(F f, const Var<T, Device>& x, const More&... more) {
    static const OwnedCode& code = *new OwnedCode(program_of<T, 1 + sizeof...(More)>(f));
    Operands<1 + sizeof...(More)> operands;
    push_operand<T, Device>(operands, "", x);
    (push_operand<T, Device>(operands, "", more), ...);
    return wrap<Var<T, Device>>(
        interpret<T, Device>(CodeRef(CodeRef(), &code), operands, nullptr, RunMode::normal));
}

}}  // namespace xg::detail::XGRAD_ISA
