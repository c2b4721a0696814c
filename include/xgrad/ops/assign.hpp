// The compound assignments of Tensors and Vars.
#pragma once

#include <xgrad/ops/arithmetic.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

/// A target that was never assigned is empty, and would stay so.
template <class Op, class Target, class A>
void require_start(const Target& target, const A& operand) {
    if (target.rank() == 1 && is_unassigned(Access::array(target)) &&
        shape_of(operand).elements() > 0) {
        refuse_unassigned(Op::name);
    }
}

template <class Op, class T, class Device, class A>
Tensor<T, Device>& compound(Tensor<T, Device>& target, A&& operand) {
    static_assert(!HoldsVar<A>,
                  "a Tensor cannot take a Var: use x.value(), or make the target a Var");
    if (linearity_of<Op>() == Linearity::joint) {
        require_start<Op>(target, operand);
    }
    // Asked before the expression holds `target` itself. An operand that views it is an owner.
    const bool in_place = !IsCuda<Device> && Access::array(target).writable() &&
                          !modes().detecting && tracer() == nullptr;
    auto expression = elementwise<Op>(target, std::forward<A>(operand));
    require_shape(Op::name, "the result in place", target.shape(), expression.shape());
    Handle result =
        run_expression(std::move(expression), in_place ? RunMode::in_place : RunMode::normal);
    return target = wrap<Tensor<T, Device>>(std::move(result));
}

template <class Op, class T, class Device, class A>
Var<T, Device>& compound(Var<T, Device>& target, A&& operand) {
    if (!modes().recording && target.is_leaf()) {
        fail<GraphError>({Op::name,
                          ": this would rebind the handle to a constant and leave the "
                          "leaf as it is; update a leaf with set_value"});
    }
    require_start<Op>(target, operand);
    return target = elementwise<Op>(target, std::forward<A>(operand));
}

template <class Op, Lazy Target, class A>
Target& compound(Target& target, A&& /*operand*/) {
    refuse_assignment<A>();
    return target;
}

template <class Target, class A>
concept Assignment = OperatorArguments<Target, A> && Native<Target> && !std::is_const_v<Target>;

}}  // namespace xg::detail::XGRAD_ISA

// A Tensor keeps its shape, and is written in place if nobody else holds its memory. A Var's
// handle is rebound to the result, as by `h = h + x`.
namespace xg { inline namespace XGRAD_ISA {

template <class Target, class A>
    requires detail::Assignment<Target, A>
Target& operator+=(Target& target, A&& operand) {
    return detail::compound<detail::ops::Add>(target, std::forward<A>(operand));
}

template <class Target, class A>
    requires detail::Assignment<Target, A>
Target& operator-=(Target& target, A&& operand) {
    return detail::compound<detail::ops::Subtract>(target, std::forward<A>(operand));
}

template <class Target, class A>
    requires detail::Assignment<Target, A>
Target& operator*=(Target& target, A&& operand) {
    return detail::compound<detail::ops::Multiply>(target, std::forward<A>(operand));
}

template <class Target, class A>
    requires detail::Assignment<Target, A>
Target& operator/=(Target& target, A&& operand) {
    return detail::compound<detail::ops::Divide>(target, std::forward<A>(operand));
}

}}  // namespace xg::XGRAD_ISA
