// cast: conversion between element types.
#pragma once

#include <xgrad/graph/operand_traits.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

template <class To, class From, class Device>
ArrayRef convert_array(const Array& array) {
    const ArrayRef dense = contiguous<From, Device>(const_cast<Array&>(array));
    ArrayRef result = allocate<To, Device>("cast", array.shape());
    if constexpr (IsCuda<Device>) {
        cuda::cast(dense->data<const From>(), dense->size(), result->data<To>());
    } else {
        std::transform(dense->data<From>(), dense->data<From>() + dense->size(), result->data<To>(),
                       [](From value) { return convert<To>(value); });
    }
    return result;
}

/// The one node whose input has another element type than its value.
template <class To, class From, class Device>
class CastNode final : public Node {
public:
    explicit CastNode(const Shape& result) : Node(Role::computed, result) {}

    std::string name() const override { return "cast"; }
    Type type() const override { return {Type::cast, dtype_of<To>}; }

    void backward(Sweep& sweep, const Array& gradient) override {
        sweep.give(0, convert_array<From, To, Device>(gradient));
        sweep.settle<From, Device>(gradient);
    }
};

template <class To, class From, class Device>
Handle cast_handle(const Handle& from) {
    Handle to{convert_array<To, From, Device>(*from.value)};
    if constexpr (Floating<To> && Floating<From>) {
        if (from.node && modes().recording) {
            to.node = upcast(Node::make<CastNode<To, From, Device>>(1, to.value->shape()));
            to.node->set_input(0, NodeRef(from.node).leak());
        }
    }
    trace_unary("cast", {}, use_of(from), use_of(to));
    return to;
}

}}  // namespace xg::detail::XGRAD_ISA

namespace xg { inline namespace XGRAD_ISA {

/// `x` with elements of type `To`. Gradients flow between float and double. A cast to
/// std::int64_t truncates and gives Indices; `NumericError` for a NaN or a value out of range.
template <detail::Element To, detail::Native A>
auto cast(A&& x) {
    using From = typename detail::Common<A>::T;
    using Device = typename detail::Common<A>::Device;
    using Result = detail::ResultOf<To, Device, detail::HoldsVar<A> && detail::Floating<To>>;
    if constexpr (std::same_as<To, From>) {
        return detail::eager(std::forward<A>(x));
    } else {
        return detail::wrap<Result>(detail::cast_handle<To, From, Device>(
            detail::capture<From, Device>(std::forward<A>(x))));
    }
}

}}  // namespace xg::XGRAD_ISA
