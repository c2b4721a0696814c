// One call of an Op, and the contexts through which its kernels see it.
#pragma once

#include <xgrad/graph/built_in_op.hpp>
#include <xgrad/graph/view.hpp>
#include <xgrad/graph/vjp.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

template <class O, class Items>
auto& item_of(const O& op, Items& items, std::size_t i, const char* what) {
    if (i >= items.size()) {
        fail<IndexError>({op.name(), ": there is no ", what, " ", i, ", only ", items.size()});
    }
    return items[i];
}

/// `dtype` is that of an array which is read as V, or null if there is no such array.
template <class V, class O>
void require_kept(const O& op, const Dtype* dtype, const char* what, std::size_t i) {
    if (dtype == nullptr) {
        fail<GraphError>({op.name(), ": ", what, " ", i, " was not kept for backward"});
    }
    if (*dtype != dtype_of<std::remove_const_t<V>>) {
        fail<GraphError>({op.name(), ": ", what, " ", i,
                          *dtype == Dtype::int64 ? " must not be" : " must be", " Indices"});
    }
}

template <class T, class Device>
void require_rows(const Op<T, Device>& op, std::size_t i, const Shape& shape,
                  std::span<const Index> rows) {
    if (IsCuda<Device> || shape.empty() || op.takes_matrix(i)) {
        fail<GraphError>(
            {op.name(), ": add_to_grad_rows needs a row-major input of rank 1 or more on the CPU"});
    }
    for (const Index row : rows) {
        if (row < 0 || row >= shape[0]) {
            fail<IndexError>({op.name(), ": input ", i, " has no row ", row});
        }
    }
}

/// Adds a row-major array to a view of its shape.
template <class T, class Device = Cpu>
void add_to_view(const Array& term, ArrayView<T> sum) {
    const Layout layout = layout_of_view(sum);
    accumulate<T, Device>(term.data<T>(), Target<T>{sum.data(), &layout, false});
}

/// Runs an op's rule on Vars for its values alone.
template <class T, class Device>
void give_terms(const Op<T, Device>& op, VjpCall& rule, const Backward<T, Device>& to) {
    const NoGrad guard;
    const Vjp<T, Device> c({}, &rule);
    op.vjp(c);
    if (c.declined) {
        fail<GraphError>({rule.op, ": has neither a backward nor a vjp rule"});
    }
    for (const auto& [i, term] : rule.terms) {
        to.give({}, i, contiguous<T, Device>(*term.value));
    }
}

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
        return item_of(*op, items, i, what);
    }

    template <class V>
    ArrayView<V> view(const PoolVector<ArrayRef>& arrays, std::size_t i, const char* what) const {
        const ArrayRef& array = at(arrays, i, what);
        require_kept<V>(*op, array ? &array->dtype : nullptr, what, i);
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

/// What every backward context reads: the call's values, and a gradient for each output.
template <class Interface, class T, class Device>
class GradientContext : public Context<Interface, T, Device> {
public:
    /// `gradient` has the outputs' end to end, at `outputs` if there are several.
    GradientContext(OpCall<T, Device>& call, const Array& gradient, std::span<const Layout> outputs)
        : Context<Interface, T, Device>(call), gradient_(gradient), outputs_(outputs) {}

    ArrayView<const T> saved(std::size_t j) const final {
        return this->call_.template view<const T>(this->call_.saved, j, "saved array");
    }

    void add_to_grad_rows(std::size_t i, std::span<const std::int64_t> rows,
                          const T* values) const final {
        require_rows(*this->call_.op, i, this->input_shape(i), rows);
        if (!add_sparse_rows(i, rows, values)) {
            const ArrayView<T> table = this->input_grad(i);
            IndexedRows<T>(layout_of_view(table), 0, rows).add_to(table.data(), values);
        }
    }

    void give(BuiltIn /*key*/, std::size_t i, ArrayRef gradient) const override {
        if constexpr (Floating<T>) {
            add_to_view<T, Device>(*gradient, this->input_grad(i));
        }
    }

protected:
    ~GradientContext() = default;

private:
    /// False if the input's gradient is dense.
    virtual bool add_sparse_rows(std::size_t /*i*/, std::span<const Index> /*rows*/,
                                 const T* /*values*/) const {
        return false;
    }

    ArrayView<const T> output_at(std::size_t k) const final {
        return this->call_.template view<const T>(this->call_.outputs, k, "output");
    }

    ArrayView<const T> output_grad_at(std::size_t k) const final {
        this->call_.at(this->call_.outputs, k, "output");
        const Layout& layout = outputs_.empty() ? gradient_.layout : outputs_[k];
        return {gradient_.data<const T>() + (outputs_.empty() ? 0 : layout.offset), layout};
    }

    [[gnu::cold]] void run_vjp() const final {
        if constexpr (Floating<T>) {
            const OpCall<T, Device>& call = this->call_;
            VjpCall rule{call.op->name(), call.shapes};
            for (std::size_t i = 0; i < call.inputs.size(); ++i) {
                rule.inputs.push_back({call.inputs[i]});
                rule.needed.push_back(this->needs(i));
            }
            auto& gradient = const_cast<Array&>(gradient_);
            for (std::size_t k = 0; k < call.outputs.size(); ++k) {
                rule.outputs.push_back({call.outputs[k]});
                rule.output_grads.push_back({outputs_.empty()
                                                 ? ArrayRef::share(&gradient)
                                                 : make_view<T>(gradient, outputs_[k])});
            }
            give_terms(*call.op, rule, *this);
        }
    }

    const Array& gradient_;
    std::span<const Layout> outputs_;
};

/// Adds straight into a sweep's gradients.
template <class T, class Device>
class BackwardContext final : public GradientContext<Backward<T, Device>, T, Device> {
public:
    BackwardContext(OpCall<T, Device>& call, Sweep& sweep, const Array& gradient,
                    std::span<const Layout> outputs)
        : GradientContext<Backward<T, Device>, T, Device>(call, gradient, outputs),
          sweep_(sweep),
          sinks_(call.shapes.size()) {}

    bool needs(std::size_t i) const override {
        this->input_shape(i);
        return sweep_.needs(i);
    }

    ArrayView<T> input_grad(std::size_t i) const override { return open(i, -1).first; }

    std::pair<ArrayView<T>, bool> blank_grad(BuiltIn /*key*/, std::size_t i) const override {
        return open(i, size_of(this->input_shape(i)));
    }

    void clear_blanks() const { clear_unset<T, Device>(sinks_); }

    void give(BuiltIn /*key*/, std::size_t i, ArrayRef gradient) const override {
        sweep_.give(i, std::move(gradient));
    }

private:
    std::pair<ArrayView<T>, bool> open(std::size_t i, Index writes) const {
        Target<T>& sink = this->call_.at(sinks_, i, "input");
        const bool is_new = sink.layout == nullptr;
        if (is_new && sweep_.needs(i)) {
            const Op<T, Device>& op = *this->call_.op;
            const auto accepts = [&](const Layout& layout) {
                return takes_strided(op, i, this->call_.shapes)
                           ? distinct_layout(layout).size == layout.size
                           : op.takes_matrix(i) && is_matrix_layout(layout);
            };
            sink = sweep_.exclusive_sink<T, Device>(i, accepts, writes);
        } else if (is_new) {
            this->hold(this->scratch_, filled<T, Device>("input_grad", this->input_shape(i), 0));
            sink = target_of<T>(*this->scratch_.back());
        }
        return {{sink.data, *sink.layout}, is_new && sink.unset};
    }

    bool add_sparse_rows(std::size_t i, std::span<const Index> rows,
                         const T* values) const override {
        const Index length = AxisSplit(this->input_shape(i), 0).inner;
        // DetectAnomaly looks for NaNs in the dense gradient, and finite rows make none.
        const auto is_finite = [](T value) { return std::isfinite(value); };
        SparseRows* const sparse = sweep_.sparse_sink(i);
        if (sparse == nullptr ||
            (modes().detecting &&
             !std::all_of(values, values + std::ssize(rows) * length, is_finite))) {
            return false;
        }
        sparse->add(rows, values);
        return true;
    }

    Sweep& sweep_;
    mutable PoolVector<Target<T>> sinks_;
};

}}  // namespace xg::detail::XGRAD_ISA
