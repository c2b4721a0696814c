// The step that takes a derivative of earlier steps, by sweeping the graph that they have recorded.
#pragma once

#include <xgrad/function/graph.hpp>
#include <xgrad/ops/shape.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

/// Its inputs are y, a seed or a tangent, and each x.
template <class Device>
class DerivativeAction final : public Action {
public:
    DerivativeAction(const Step& step, Deriving deriving)
        : op_(step.op), dtype_(step.dtype), outputs_(step.outputs), derive_(deriving) {}

    Shape output_shape(std::span<const Type> inputs, std::size_t output) const override {
        if (inputs.size() != 2 + outputs_ || (is_forward() && outputs_ != 1)) {
            fail<ShapeError>({op_, ": has the wrong number of inputs or outputs"});
        }
        for (const Type& input : inputs) {
            if (input.dtype == Dtype::int64) {
                fail<ShapeError>({op_, ": Indices have no derivative"});
            }
        }
        const Type& like = inputs[is_forward() ? 2 : 0];
        const std::size_t result = is_forward() ? 0 : 2 + output;
        require_dtype(op_, 1, like.dtype, inputs[1].dtype);
        require_dtype(op_, result, dtype_, inputs[result].dtype);
        require_shape(op_, is_forward() ? "v" : "seed", like.shape, inputs[1].shape);
        return inputs[result].shape;
    }

    void run(std::span<Handle> inputs, std::span<Handle> outputs) const override {
        require_shape(op_, is_forward() ? "v" : "seed", inputs[is_forward() ? 2 : 0].value->shape(),
                      inputs[1].value->shape());
        PoolVector<Handle> results =
            derive_(op_, is_forward(), inputs[0], inputs.subspan(2), inputs[1]);
        std::move(results.begin(), results.end(), outputs.begin());
    }

    /// A caller may pass a Tensor for x, or one Var for two arguments.
    Handle as_variable(Handle x) const override {
        if (!x.node) {
            // A tracer knows a leaf that the traced function has made.
            x.node =
                tracer() != nullptr ? upcast(Node::make<Leaf>(0, x.value)) : Origin::of(*x.value);
            return x;
        }
        for (int twice = 0; twice < 2; ++twice) {  // the identity, as a tracer can follow it
            x = with_real(x.value->dtype, [&]<class T>(T /*type*/) {
                return view_of<T, Device>("transpose", {}, std::move(x), reverse_layout);
            });
        }
        return x;
    }

private:
    bool is_forward() const { return op_ == "jvp"; }

    std::string op_;
    Dtype dtype_;
    std::size_t outputs_;
    Deriving derive_;
};

}}  // namespace xg::detail::XGRAD_ISA
