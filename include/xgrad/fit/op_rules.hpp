// Tangents and curvature of array ops, views and casts.
#pragma once

#include <xgrad/fit/rule.hpp>
#include <xgrad/graph/op_node.hpp>
#include <xgrad/ops/cast.hpp>

namespace xg::detail::inline XGRAD_ISA {

/// An op's tangents in one direction, as its contexts hand them out.
template <class T>
class OpTangentViews {
public:
    OpTangentViews(OpNode<T, Cpu>& node, InputTangents inputs, std::size_t direction,
                   const Array& own)
        : node_(node), inputs_(inputs), direction_(direction), own_(own), dense_(inputs.size()) {}

    bool moves(std::size_t i) const { return !node_.call().at(inputs_, i, "input").empty(); }

    const ArrayRef& input_array(std::size_t i) const {
        if (ArrayRef& array = node_.call().at(dense_, i, "input"); !array) {
            array = moves(i) ? contiguous<T, Cpu>(*inputs_[i][direction_])
                             : filled<T, Cpu>("jvp", node_.call().shapes[i], 0);
        }
        return dense_[i];
    }

    ArrayView<const T> input(std::size_t i) const {
        return {input_array(i)->template data<const T>(), input_array(i)->layout};
    }

    template <class V>
    ArrayView<V> output(std::size_t k) const {
        node_.call().at(node_.call().outputs, k, "output");
        const Layout& layout = node_.outputs().empty() ? own_.layout : node_.outputs()[k];
        return {own_.data<V>() + layout.offset, layout};
    }

private:
    OpNode<T, Cpu>& node_;
    InputTangents inputs_;
    std::size_t direction_;
    const Array& own_;
    mutable PoolVector<ArrayRef> dense_;
};

template <class T>
class JvpContext final : public Context<Jvp<T>, T, Cpu> {
public:
    JvpContext(OpCall<T, Cpu>& call, const OpTangentViews<T>& views)
        : Context<Jvp<T>, T, Cpu>(call), views_(views) {}

    bool needs(std::size_t i) const override { return views_.moves(i); }
    ArrayView<const T> saved(std::size_t j) const override {
        return this->call_.template view<const T>(this->call_.saved, j, "saved array");
    }
    ArrayView<const T> input_tangent(std::size_t i) const override { return views_.input(i); }

private:
    ArrayView<const T> output_at(std::size_t k) const override {
        return this->call_.template view<const T>(this->call_.outputs, k, "output");
    }
    ArrayView<T> output_tangent_at(std::size_t k) const override {
        return views_.template output<T>(k);
    }

    const OpTangentViews<T>& views_;
};

template <class T>
class CurvatureContext final : public BackwardContext<T, Cpu, Curvature<T>> {
public:
    CurvatureContext(OpNode<T, Cpu>& node, Sweep& sweep, const Array& gradient,
                     const OpTangentViews<T>& views)
        : BackwardContext<T, Cpu, Curvature<T>>(node.call(), sweep, gradient, node.outputs()),
          views_(views) {}

    ArrayView<const T> input_tangent(std::size_t i) const override { return views_.input(i); }

private:
    ArrayView<const T> output_tangent_at(std::size_t k) const override {
        return views_.template output<const T>(k);
    }

    const OpTangentViews<T>& views_;
};

template <class T>
class OpTangents final : public TangentRule {
public:
    explicit OpTangents(OpNode<T, Cpu>& node) : node_(node) {}

    void push(InputTangents inputs, std::span<ArrayRef> tangents) override {
        OpCall<T, Cpu>& call = node_.call();
        for (std::size_t k = 0; k < tangents.size(); ++k) {
            tangents[k] = filled<T, Cpu>("jvp", node_.shape, 0);
            const OpTangentViews<T> views(node_, inputs, k, *tangents[k]);
            if (!call.op->is_linear()) {
                call.op->jvp(JvpContext<T>(call, views));
                continue;
            }
            // A linear op is its own derivative.
            OpCall<T, Cpu> again{call.op, call.shapes};
            for (std::size_t i = 0; i < inputs.size(); ++i) {
                const bool is_indices = call.inputs[i] && call.inputs[i]->dtype == Dtype::int64;
                again.inputs.push_back(is_indices ? call.inputs[i] : views.input_array(i));
            }
            for (std::size_t j = 0; j < call.outputs.size(); ++j) {
                again.outputs.push_back(node_.outputs().empty()
                                            ? tangents[k]
                                            : make_view<T>(*tangents[k], node_.outputs()[j]));
            }
            call.op->forward(ForwardContext<T, Cpu>(again, PoolVector<Handle>(inputs.size())));
        }
    }

private:
    OpNode<T, Cpu>& node_;
};

template <class T>
class OpCurvature final : public CurvatureRule {
public:
    explicit OpCurvature(OpNode<T, Cpu>& node) : node_(node) {}

    bool reads_input(std::size_t /*i*/) const override { return true; }
    bool reads_own() const override { return true; }

    void bend(Sweep& sweep, Array& gradient, InputTangents inputs, const ArrayRef& own) override {
        const OpTangentViews<T> views(node_, inputs, 0, *own);
        node_.call().op->curvature(CurvatureContext<T>(node_, sweep, gradient, views));
        sweep.settle<T, Cpu>(gradient);
    }

private:
    OpNode<T, Cpu>& node_;
};

/// A view's tangent is the same view of its input's, whose layout must allow that.
template <class T>
class ViewTangents final : public TangentRule {
public:
    explicit ViewTangents(const View& node) : node_(node) {}

    void push(InputTangents inputs, std::span<ArrayRef> tangents) override {
        for (std::size_t k = 0; k < tangents.size(); ++k) {
            Array& base = *inputs[0][k];
            tangents[k] = make_view<T>(base, compose(base.layout, node_.map).value());
            if (node_.buffered) {
                tangents[k] = clone<T, Cpu>(*tangents[k]);
            }
        }
    }

private:
    const View& node_;
};

template <class To, class From>
class CastTangents final : public TangentRule {
public:
    void push(InputTangents inputs, std::span<ArrayRef> tangents) override {
        for (std::size_t k = 0; k < tangents.size(); ++k) {
            tangents[k] = convert_array<To, From, Cpu>(*inputs[0][k]);
        }
    }
};

}  // namespace xg::detail::inline XGRAD_ISA
