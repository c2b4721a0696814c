// Running an Op: its contexts, and the node that records it.
#pragma once

#include <xgrad/graph/lean_op.hpp>
#include <xgrad/graph/view.hpp>

namespace xg::detail::inline XGRAD_ISA {

/// One call of an op. After forward, only what backward needs is left.
template <class T, class Device>
struct OpCall {
    std::shared_ptr<const Op<T, Device>> op;
    PoolVector<Shape> shapes{};
    PoolVector<ArrayRef> inputs{};
    PoolVector<ArrayRef> outputs{};
    PoolVector<ArrayRef> saved{};

    template <class Items>
    auto& at(Items& items, std::size_t i, const char* what) const {
        if (i >= items.size()) {
            fail<IndexError>({op->name(), ": there is no ", what, " ", i, ", only ", items.size()});
        }
        return items[i];
    }

    template <class V>
    ArrayView<V> view(const PoolVector<ArrayRef>& arrays, std::size_t i, const char* what) const {
        const ArrayRef& array = at(arrays, i, what);
        if (!array) {
            fail<GraphError>({op->name(), ": ", what, " ", i, " was not kept for backward"});
        }
        if (array->dtype != dtype_of<std::remove_const_t<V>>) {
            fail<GraphError>({op->name(), ": ", what, " ", i,
                              array->dtype == Dtype::int64 ? " must not be" : " must be",
                              " Indices"});
        }
        return {array->data<V>(), array->layout};
    }
};

/// The part of a context that is the same in both directions.
template <class Interface, class T, class Device>
class Context : public Interface {
public:
    explicit Context(OpCall<T, Device>& call) : call_(call) {}

    std::size_t input_count() const final { return call_.shapes.size(); }

    const Shape& input_shape(std::size_t i) const final {
        return call_.at(call_.shapes, i, "input");
    }

    ArrayView<const T> input(std::size_t i) const final {
        return call_.template view<const T>(call_.inputs, i, "input");
    }

    ArrayView<const std::int64_t> indices(std::size_t i) const final {
        return call_.template view<const std::int64_t>(call_.inputs, i, "input");
    }

    ArrayView<T> scratch(const Shape& shape) const final {
        return hold(scratch_, allocate<T, Device>("scratch", shape));
    }

protected:
    ~Context() = default;

    static ArrayView<T> hold(PoolVector<ArrayRef>& holder, ArrayRef array) {
        holder.push_back(std::move(array));
        return {holder.back()->data<T>(), holder.back()->layout};
    }

    OpCall<T, Device>& call_;
    mutable PoolVector<ArrayRef> scratch_;
};

template <class T, class Device>
class ForwardContext final : public Context<Forward<T, Device>, T, Device> {
public:
    ForwardContext(OpCall<T, Device>& call, std::span<const Handle> inputs)
        : Context<Forward<T, Device>, T, Device>(call), inputs_(inputs) {}

    bool needs(std::size_t i) const override {
        return this->call_.at(inputs_, i, "input").node && modes().recording;
    }

    ArrayView<T> save(const Shape& shape) const override {
        return this->hold(this->call_.saved, allocate<T, Device>("save", shape));
    }

private:
    ArrayView<T> output_at(std::size_t k) const override {
        return this->call_.template view<T>(this->call_.outputs, k, "output");
    }

    std::span<const Handle> inputs_;
};

template <class T, class Device, class Interface = Backward<T, Device>>
class BackwardContext : public Context<Interface, T, Device> {
public:
    BackwardContext(OpCall<T, Device>& call, Sweep& sweep, const Array& gradient,
                    std::span<const Layout> outputs)
        : Context<Interface, T, Device>(call),
          sweep_(sweep),
          gradient_(gradient),
          outputs_(outputs),
          sinks_(call.shapes.size()) {}

    bool needs(std::size_t i) const override {
        this->input_shape(i);
        return sweep_.needs(i);
    }

    ArrayView<T> input_grad(std::size_t i) const override {
        Target<T>& sink = this->call_.at(sinks_, i, "input");
        if (sink.layout == nullptr && sweep_.needs(i)) {
            const Op<T, Device>& op = *this->call_.op;
            sink = sweep_.exclusive_sink<T, Device>(i, [&](const Layout& layout) {
                return takes_strided(op, i, this->call_.shapes)
                           ? distinct_layout(layout).size == layout.size
                           : op.takes_matrix(i) && is_matrix_layout(layout);
            });
        } else if (sink.layout == nullptr) {
            this->hold(this->scratch_, filled<T, Device>("input_grad", this->input_shape(i), 0));
            sink = target_of<T>(*this->scratch_.back());
        }
        return {sink.data, *sink.layout};
    }

    void add_to_grad_rows(std::size_t i, std::span<const std::int64_t> rows,
                          const T* values) const override {
        const Shape& shape = this->input_shape(i);
        if (IsCuda<Device> || shape.empty() || this->call_.op->takes_matrix(i)) {
            fail<GraphError>(
                {this->call_.op->name(),
                 ": add_to_grad_rows needs a row-major input of rank 1 or more on the CPU"});
        }
        for (const Index row : rows) {
            if (row < 0 || row >= shape[0]) {
                fail<IndexError>({this->call_.op->name(), ": input ", i, " has no row ", row});
            }
        }
        const Index length = AxisSplit(shape, 0).inner;
        // DetectAnomaly looks for NaNs in the dense gradient, and finite rows make none.
        const auto is_finite = [](T value) { return std::isfinite(value); };
        SparseRows* const sparse = sweep_.sparse_sink(i);
        if (sparse != nullptr &&
            (!modes().detecting ||
             std::all_of(values, values + std::ssize(rows) * length, is_finite))) {
            sparse->add(rows, values);
            return;
        }
        const ArrayView<T> table = input_grad(i);
        IndexedRows<T>(layout_of_view(table), 0, rows).add_to(table.data(), values);
    }

    ArrayView<const T> saved(std::size_t j) const override {
        return this->call_.template view<const T>(this->call_.saved, j, "saved array");
    }

private:
    ArrayView<const T> output_at(std::size_t k) const override {
        return this->call_.template view<const T>(this->call_.outputs, k, "output");
    }

    ArrayView<const T> output_grad_at(std::size_t k) const override {
        this->call_.at(this->call_.outputs, k, "output");
        const Layout& layout = outputs_.empty() ? gradient_.layout : outputs_[k];
        return {gradient_.data<const T>() + layout.offset, layout};
    }

    Sweep& sweep_;
    const Array& gradient_;
    std::span<const Layout> outputs_;
    mutable PoolVector<Target<T>> sinks_;
};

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
        call_.op->backward(BackwardContext<T, Device>(call_, sweep, gradient, outputs_));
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

template <class T, class Device>
[[gnu::noinline]] void run_untraced(std::shared_ptr<const Op<T, Device>> op,
                                    std::span<Handle> inputs, std::span<Handle> outputs) {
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
    const bool in_place = updates && inputs[0].value->writable() && !modes().detecting;
    for (const Handle& input : inputs) {
        const Layout& layout = input.value->layout;
        const bool as_is = layout.dense ||
                           takes_strided(*call.op, call.inputs.size(), call.shapes) ||
                           (call.op->takes_matrix(call.inputs.size()) && is_matrix_layout(layout));
        if (input.value->dtype == Dtype::int64) {
            const bool on_cpu = call.op->reads_on_host(call.inputs.size());
            const ArrayRef there =
                (on_cpu ? on_host<Index, Device> : on_device<Index, Device>)(*input.value);
            call.inputs.push_back(as_is && !Real<T> ? there : contiguous<Index, Device>(*there));
        } else {
            call.inputs.push_back(as_is ? input.value : contiguous<T, Device>(*input.value));
        }
        records = records || (input.node && modes().recording);
    }
    for (std::size_t k = 0; k < outputs.size(); ++k) {
        // Offsets that are made from offsets stay on the host.
        const auto make =
            !Real<T> && call.op->reads_on_host(0) ? filled<T, Cpu> : filled<T, Device>;
        const Shape shape = call.op->output_shape(call.shapes, k);
        outputs[k].value = in_place ? call.inputs[0] : make("apply", shape, 0);
        outputs[k].value->updated = updates;
        call.outputs.push_back(outputs[k].value);
    }
    call.op->forward(ForwardContext<T, Device>(call, inputs));
    if constexpr (Real<T>) {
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
    run_untraced<T, Device>(op, inputs, outputs);
    graph_tracer().op(IsCuda<Device>, std::move(op), before, outputs);
}

}  // namespace xg::detail::inline XGRAD_ISA
