// KernelVjp: an op's backward kernel as an op of its own, for those that have no rule on Vars.
//
// For y = f(x), it computes dx = Jᵀ·g from g and x. If f is linear, that is f's transpose, whose
// own transpose is f again, so the two serve every order. Otherwise an adjoint v of dx gives J·v to
// g, which is the op's `jvp` kernel, and to x what its `curvature` kernel adds along v, since
// second derivatives are symmetric. There it ends.
#pragma once

#include <xgrad/derivative/placed_sum.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

template <class T>
ArrayView<T> view_of_array(const ArrayRef& array) {
    return {array->data<T>(), array->layout};
}

/// A row-major view as an array that does not own its memory.
template <class T>
ArrayRef header_of(ArrayView<const T> view) {
    return borrowed_array(dense_layout(view.shape()), view.data(), dtype_of<T>);
}

/// An array for each of an op's inputs. One that is asked for and was not given is zeros.
template <class T, class Device>
class ArrayTable {
public:
    explicit ArrayTable(const OpCall<T, Device>& call)
        : call_(call), entries_(call.shapes.size()) {}

    void set(std::size_t i, const T* data) { entries_[i].given = const_cast<T*>(data); }
    bool has(std::size_t i) const { return call_.at(entries_, i, "input").given.has_value(); }

    ArrayRef operator[](std::size_t i) const {
        Entry& entry = call_.at(entries_, i, "input");
        if (!entry.array && entry.given) {
            entry.array = header_of<T>({*entry.given, dense_layout(call_.shapes[i])});
        } else if (!entry.array) {
            entry.array = filled<T, Device>("backward", call_.shapes[i], 0);
        }
        return entry.array;
    }

private:
    struct Entry {
        std::optional<T*> given;
        ArrayRef array;
    };

    const OpCall<T, Device>& call_;
    mutable PoolVector<Entry> entries_;
};

/// The context of `backward` and of `curvature`, with gradients that are no sweep's.
template <class T, class Device>
class TableContext final : public GradientContext<Curvature<T, Device>, T, Device> {
public:
    ArrayTable<T, Device> gradients{this->call_};
    const ArrayTable<T, Device>* tangents = nullptr;
    std::span<const ArrayRef> output_tangents;

    using TableContext::GradientContext::GradientContext;

    bool needs(std::size_t i) const override {
        return gradients.has(i) || (tangents != nullptr && tangents->has(i));
    }
    ArrayView<T> input_grad(std::size_t i) const override { return view_of_array<T>(gradients[i]); }
    ArrayView<const T> input_tangent(std::size_t i) const override {
        return view_of_array<const T>((*tangents)[i]);
    }

private:
    ArrayView<const T> output_tangent_at(std::size_t k) const override {
        return view_of_array<const T>(this->call_.at(output_tangents, k, "output"));
    }
};

template <class T, class Device>
class JvpContext final : public Context<Jvp<T, Device>, T, Device> {
public:
    JvpContext(OpCall<T, Device>& call, const ArrayTable<T, Device>& tangents,
               std::span<const ArrayRef> results)
        : Context<Jvp<T, Device>, T, Device>(call), tangents_(tangents), results_(results) {}

    bool needs(std::size_t i) const override { return tangents_.has(i); }
    ArrayView<const T> saved(std::size_t j) const override {
        return this->call_.template view<const T>(this->call_.saved, j, "saved array");
    }
    ArrayView<const T> input_tangent(std::size_t i) const override {
        return view_of_array<const T>(tangents_[i]);
    }

private:
    ArrayView<const T> output_at(std::size_t k) const override {
        return this->call_.template view<const T>(this->call_.outputs, k, "output");
    }
    ArrayView<T> output_tangent_at(std::size_t k) const override {
        return view_of_array<T>(this->call_.at(results_, k, "output"));
    }

    const ArrayTable<T, Device>& tangents_;
    std::span<const ArrayRef> results_;
};

/// Its first input is the gradient of the op's node. The op's own inputs follow, unless it is
/// linear. It has an output for each input that is `wanted`.
template <class T, class Device>
class KernelVjp final : public BuiltInOp<T, Device> {
public:
    KernelVjp(OpNode<T, Device>& node, PoolVector<std::size_t> wanted)
        : call_(node.call()),
          places_(node.outputs().begin(), node.outputs().end()),
          wanted_(std::move(wanted)),
          linear_(call_.op->is_linear()) {}

    std::string name() const override { return call_.op->name(); }
    bool keeps_input(std::size_t i) const override { return i == 0 && !linear_; }

    Shape output_shape(std::span<const Shape> /*inputs*/, std::size_t output) const override {
        return call_.shapes[wanted_[output]];
    }

    void forward(const Forward<T, Device>& c) const override {
        const ArrayView<const T> g = c.input(0);
        if (!IsCuda<Device> &&
            std::all_of(g.data(), g.data() + g.size(), [](T v) { return v == 0; })) {
            return;  // as in forward mode, which needs only the graph
        }
        const ArrayRef gradient = header_of(g);
        TableContext<T, Device> context(call_, *gradient, places_);
        for (std::size_t k = 0; k < wanted_.size(); ++k) {
            context.gradients.set(wanted_[k], c.output(k).data());
        }
        call_.op->backward(context);
        if (is_update(*call_.op) && wanted_[0] == 0) {
            add_rows<T, Device>({g.data(), 0}, {c.output(0).data(), 0}, 1, std::ssize(g));
            as_built_in(*call_.op)->clear_replaced(c.output(0));
        }
    }

    void backward(const Backward<T, Device>& c) const override {
        ArrayTable<T, Device> tangents(call_);
        for (std::size_t k = 0; k < wanted_.size(); ++k) {
            tangents.set(wanted_[k], c.output_grad(k).data());
        }
        ArrayRef moved = filled<T, Device>("jvp", c.input_shape(0), 0);
        PoolVector<ArrayRef> results{moved};
        results.resize(call_.outputs.size());
        for (std::size_t k = 0; k < places_.size(); ++k) {
            results[k] = make_view<T>(*moved, places_[k]);
        }
        linear_ ? run_on(tangents, results)
                : call_.op->jvp(JvpContext<T, Device>(call_, tangents, results));
        if (!linear_) {
            add_curvature(c, tangents, results);
        }
        if (c.needs(0)) {
            results.clear();
            c.give({}, 0, std::move(moved));
        }
    }

    void vjp(const Vjp<T, Device>& c) const override {
        if (!linear_) {
            c.declined = true;
            return;
        }
        PoolVector<Handle> inputs(call_.shapes.size());
        for (std::size_t k = 0; k < wanted_.size(); ++k) {
            inputs[wanted_[k]] = c.call().output_grads[k];
        }
        for (std::size_t i = 0; i < inputs.size(); ++i) {
            if (!inputs[i].value) {
                inputs[i].value =
                    is_indices(i) ? call_.inputs[i] : filled<T, Device>("jvp", call_.shapes[i], 0);
            }
        }
        PoolVector<Handle> outputs(call_.outputs.size());
        run_op<T, Device>(call_.op, inputs, outputs);
        c.call().add(0, places_.empty()
                            ? outputs[0]
                            : placed_sum<T, Device>(outputs, places_, c.input_shape(0)));
    }

    void jvp(const Jvp<T, Device>& /*c*/) const override {
        fail<GraphError>(
            {name(), ": has no vjp rule on Vars, which derivatives of this order need"});
    }

private:
    bool is_indices(std::size_t i) const {
        return call_.inputs[i] && call_.inputs[i]->dtype == Dtype::int64;
    }

    /// A linear op is its own derivative.
    void run_on(const ArrayTable<T, Device>& tangents, const PoolVector<ArrayRef>& results) const {
        OpCall<T, Device> again{call_.op, call_.shapes, {}, results};
        for (std::size_t i = 0; i < call_.shapes.size(); ++i) {
            again.inputs.push_back(is_indices(i) ? call_.inputs[i] : tangents[i]);
        }
        call_.op->forward(
            ForwardContext<T, Device>(again, PoolVector<Handle>(call_.shapes.size())));
    }

    void add_curvature(const Backward<T, Device>& c, const ArrayTable<T, Device>& tangents,
                       std::span<const ArrayRef> results) const {
        const ArrayRef gradient = header_of(c.input(0));
        TableContext<T, Device> context(call_, *gradient, places_);
        bool needed = false;
        for (std::size_t i = 0; i < call_.shapes.size(); ++i) {
            if (c.needs(1 + i)) {
                context.gradients.set(i, c.input_grad(1 + i).data());
                needed = true;
            }
        }
        context.tangents = &tangents;
        context.output_tangents = results;
        if (needed) {
            call_.op->curvature(context);
        }
    }

    mutable OpCall<T, Device> call_;  // which no kernel but `forward` changes
    PoolVector<Layout> places_;
    PoolVector<std::size_t> wanted_;
    bool linear_;
};

}}  // namespace xg::detail::XGRAD_ISA
