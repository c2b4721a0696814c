// Running an Op, and the node that records it.
#pragma once

#include <xgrad/graph/op_context.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

/// With several outputs, the node's gradient is theirs laid end to end, and each is a view of it.
template <class T, class Device>
class OpNode final : public Node {
public:
    OpNode(OpCall<T, Device>&& call, const Shape& gradient, PoolVector<Layout>&& outputs)
        : Node(Role::computed, gradient), call_(std::move(call)), outputs_(std::move(outputs)) {}

    /// Records a call, and gives each of its `results` a node.
    static void record(OpCall<T, Device> call, std::span<Handle> arguments,
                       std::span<Handle> results) {
        for (std::size_t i = 0; i < call.inputs.size(); ++i) {
            if (call.inputs[i]->dtype != Dtype::int64 && !call.op->keeps_input(i)) {
                call.inputs[i] = {};
            } else if (is_part_of_version(*call.inputs[i]) &&
                       call.inputs[i]->dtype == dtype_of<T>) {
                call.inputs[i] = clone<T, Device>(*call.inputs[i]);
            }
        }
        PoolVector<Layout> parts;
        Index total = 0;
        for (std::size_t k = 0; k < results.size(); ++k) {
            if (!call.op->keeps_output(k)) {
                call.outputs[k] = {};
            }
            if (results.size() > 1) {
                parts.push_back(results[k].value->layout);
                parts.back().offset = std::exchange(total, total + parts.back().size);
            }
        }
        const Shape shape = results.size() > 1 ? Shape{total} : results[0].value->shape();
        auto node = make<OpNode>(arguments.size(), std::move(call), shape, std::move(parts));
        for (std::size_t i = 0; i < arguments.size(); ++i) {
            node->set_input(i, arguments[i].node.leak());
        }
        node->lineage.updates += is_update(*node->call_.op) ? 1 : 0;
        for (std::size_t k = 0; k < results.size(); ++k) {
            results[k].node = results.size() == 1 ? upcast(node)
                                                  : record_view<T, Device>(
                                                        "output", node->outputs_[k], upcast(node));
        }
    }

    std::string name() const override { return freed ? "an array op" : call_.op->name(); }
    Type type() const override { return {Type::op, dtype_of<T>}; }

    void backward(Sweep& sweep, const Array& gradient) override {
        const BackwardContext<T, Device> context(call_, sweep, gradient, outputs_);
        try {
            call_.op->backward(context);
        } catch (...) {
            context.clear_blanks();
            throw;
        }
        if (is_update(*call_.op) && sweep.needs(0)) {
            ArrayRef rest = sweep.take_gradient<T, Device>();
            as_built_in(*call_.op)->clear_replaced({rest->data<T>(), rest->layout});
            sweep.give(0, std::move(rest));
        }
        sweep.settle<T, Device>(gradient);
    }

    void free() override {
        call_ = {};
        Node::free();
    }

    OpCall<T, Device>& call() { return call_; }

    /// Where the outputs lie in the gradient; empty if there is only one.
    std::span<const Layout> outputs() const { return outputs_; }

private:
    OpCall<T, Device> call_;
    PoolVector<Layout> outputs_;
};

/// `watchers` of the first input hold it only to know it again, and do not mind if it is written
/// to.
template <class T, class Device>
[[gnu::noinline]] void run_untraced(std::shared_ptr<const Op<T, Device>> op,
                                    std::span<Handle> inputs, std::span<Handle> outputs,
                                    int watchers = 0) {
    if (op == nullptr) {
        fail<GraphError>({"apply: the op is null"});
    }
    OpCall<T, Device> call{std::move(op)};
    call.shapes.reserve(inputs.size());
    call.inputs.reserve(inputs.size());
    bool records = false;
    for (const Handle& input : inputs) {
        call.shapes.push_back(input.value->shape());
    }
    const bool updates = is_update(*call.op);
    const bool in_place = updates && inputs[0].value->writable(watchers) && !modes().detecting;
    for (const Handle& input : inputs) {
        const Layout& layout = input.value->layout;
        const bool as_is = layout.dense ||
                           takes_strided(*call.op, call.inputs.size(), call.shapes) ||
                           (call.op->takes_matrix(call.inputs.size()) && is_matrix_layout(layout));
        if (input.value->dtype == Dtype::int64) {
            const bool on_cpu = call.op->reads_on_host(call.inputs.size());
            const ArrayRef there =
                (on_cpu ? on_host<Index, Device> : on_device<Index, Device>)(*input.value);
            call.inputs.push_back(as_is && !Floating<T> ? there
                                                        : contiguous<Index, Device>(*there));
        } else {
            call.inputs.push_back(as_is ? input.value : contiguous<T, Device>(*input.value));
        }
        records = records || (input.node && modes().recording);
    }
    for (std::size_t k = 0; k < outputs.size(); ++k) {
        // Offsets that are made from offsets stay on the host.
        const auto make =
            !Floating<T> && call.op->reads_on_host(0) ? filled<T, Cpu> : filled<T, Device>;
        const Shape shape = call.op->output_shape(call.shapes, k);
        outputs[k].value = in_place               ? call.inputs[0]
                           : overwrites(*call.op) ? allocate<T, Device>("apply", shape)
                                                  : make("apply", shape, 0);
        outputs[k].value->updated = updates;
        call.outputs.push_back(outputs[k].value);
    }
    call.op->forward(ForwardContext<T, Device>(call, inputs));
    if constexpr (Floating<T>) {
        for (const Handle& output : outputs) {
            if (modes().detecting && Backend<Device>::template has_nan<T>(*output.value)) {
                fail<NumericError>({call.op->name(), ": its result holds a NaN"});
            }
        }
        if (records) {
            OpNode<T, Device>::record(std::move(call), inputs, outputs);
        }
    }
}

/// Runs an op on `inputs`, whose nodes it takes, and fills `outputs`.
template <class T, class Device>
[[gnu::noinline]] void run_op(std::shared_ptr<const Op<T, Device>> op, std::span<Handle> inputs,
                              std::span<Handle> outputs) {
    if (tracer() == nullptr) {
        const bool traced = std::any_of(inputs.begin(), inputs.end(),
                                        [](const Handle& input) { return input.value->traced; });
        run_untraced<T, Device>(std::move(op), inputs, outputs);
        for (std::size_t k = 0; traced && k < outputs.size(); ++k) {
            mark_untold(*outputs[k].value);
        }
        return;
    }
    const PoolVector<Handle> before(inputs.begin(), inputs.end());
    // `before` and the tracer, or else a loop of updates would keep a copy for each step.
    run_untraced<T, Device>(op, inputs, outputs,
                            !inputs.empty() && inputs[0].value->traced ? 2 : 0);
    graph_tracer().op(IsCuda<Device>, std::move(op), before, outputs);
}

XGRAD_REALS_COMPILED_ONCE(ENGINE, run_op)

}}  // namespace xg::detail::XGRAD_ISA
