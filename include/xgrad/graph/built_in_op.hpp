// The bases of the library's own array ops, and how they come back from a file.
#pragma once

#include <xgrad/graph/op.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

/// A step of a saved Function. An op's static `load` makes the op of it, or null if it is another.
struct SavedOp {
    const std::string& name;
    const State& state;
    Dtype dtype;
    std::string_view inputs;  // an x for each that is real, and an i for each that is Indices
    std::size_t outputs;

    /// Whether this is `op`. `FormatError` if so, but with other inputs than `signature`, in which
    /// an x has the type of the outputs.
    bool is(std::string_view op, std::string signature, std::size_t most_outputs = 1,
            std::size_t least_outputs = 0) const {
        if (dtype == Dtype::int64) {
            std::replace(signature.begin(), signature.end(), 'x', 'i');
        }
        if (name == op &&
            (inputs != signature || outputs > most_outputs || outputs < least_outputs)) {
            fail<FormatError>({op, " has the wrong number or types of inputs or outputs"});
        }
        return name == op;
    }

    template <class V = Index>
    V get(const char* setting) const {
        return state.get<V>(setting);
    }
};

enum class Takes : std::uint8_t { reals, reals_on_cpu, indices, any };

/// An array op in its header's `List`.
template <template <class, class> class Kind, Takes takes = Takes::reals>
struct ArrayOp {};

/// Its backward reads no value unless it says so.
template <class T, class Device>
class BuiltInOp : public Op<T, Device> {
public:
    bool keeps_input(std::size_t /*i*/) const override { return false; }
    bool keeps_output(std::size_t /*k*/) const override { return false; }
    bool is_built_in(BuiltIn /*key*/) const final { return true; }

    /// Whether the first input and its gradient may come with any strides.
    virtual bool takes_strided(std::span<const Shape> /*inputs*/) const { return false; }

    /// Whether it calls a user's code, which `compile` can keep and a file cannot.
    virtual bool holds_code() const { return false; }

    /// Whether `forward` writes every element, so that its outputs need not start as zeros.
    virtual bool overwrites() const { return is_update(); }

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

/// Its backward kernel is for the CPU. On the GPU, its `vjp` serves for that too.
template <class T, class Device>
class RuledOnGpu : public BuiltInOp<T, Device> {
public:
    void backward(const Backward<T, Device>& c) const final {
        if constexpr (IsCpu<Device>) {
            backward_on_cpu(c);
        } else {
            Op<T, Device>::backward(c);
        }
    }

    virtual void backward_on_cpu(const Backward<T>& c) const = 0;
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
bool overwrites(const Op<T, Device>& op) {
    const BuiltInOp<T, Device>* const own = as_built_in(op);
    return own != nullptr && own->overwrites();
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
