// The bases of the library's own array ops.
#pragma once

#include <xgrad/graph/op.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

/// Its backward reads no value unless it says so.
template <class T, class Device>
class BuiltInOp : public Op<T, Device> {
public:
    bool keeps_input(std::size_t /*i*/) const override { return false; }
    bool keeps_output(std::size_t /*k*/) const override { return false; }
    bool is_built_in(BuiltIn /*key*/) const final { return true; }

    /// Whether the first input and its gradient may come with any strides.
    virtual bool takes_strided(std::span<const Shape> /*inputs*/) const { return false; }

    /// Whether the output is the first input with a part changed. If nothing else holds that input,
    /// `forward` gets one array for both. `backward` is only for the other inputs: the first gets
    /// the output's gradient, after `clear_replaced`. So a step in a loop of updates costs what its
    /// part does, in both directions.
    virtual bool is_update() const { return false; }
    virtual void clear_replaced(ArrayView<T> /*gradient*/) const {}
};

template <class T, class Device>
class LinearOp : public BuiltInOp<T, Device> {
public:
    bool is_linear() const override { return true; }
};

/// Null for a user's op.
template <class T, class Device>
const BuiltInOp<T, Device>* as_built_in(const Op<T, Device>& op) {
    return op.is_built_in(BuiltIn{}) ? static_cast<const BuiltInOp<T, Device>*>(&op) : nullptr;
}

template <class T, class Device>
bool is_update(const Op<T, Device>& op) {
    const BuiltInOp<T, Device>* const own = as_built_in(op);
    return own != nullptr && own->is_update();
}

template <class T, class Device>
bool takes_strided(const Op<T, Device>& op, std::size_t input, std::span<const Shape> inputs) {
    const BuiltInOp<T, Device>* const own = input == 0 ? as_built_in(op) : nullptr;
    return own != nullptr && own->takes_strided(inputs);
}

template <class T>
Layout layout_of_view(ArrayView<T> view) {
    Layout layout;
    for (std::size_t axis = 0; axis < view.rank(); ++axis) {
        layout.append(view.shape(axis), view.stride(axis));
    }
    layout.refresh();
    return layout;
}

}}  // namespace xg::detail::XGRAD_ISA
