// Calling a Graph on Vars: as one node, by an Executor or a Replay, or else step by step.
#pragma once

#include <xgrad/function/planned/moves.hpp>
#include <xgrad/function/planned/replay.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

/// The executor for sources of these layouts. Those with a node get a gradient.
template <class T>
[[gnu::cold, gnu::noinline]] Executor plan_graph(const Graph& graph,
                                                 std::span<const Handle> sources) {
    Planner planner(sources.size());
    std::vector<Planned> values;
    values.reserve(graph.types.size());
    for (const Handle& source : sources) {
        values.push_back(planner.source(source.value->dtype, source.value->layout,
                                        static_cast<bool>(source.node)));
    }
    std::vector<Planned> inputs;
    std::vector<Type> types;
    std::vector<Shape> shapes;
    for (const Step& step : graph.steps) {
        inputs.clear();
        types.clear();
        shapes.clear();
        for (const std::size_t input : step.inputs) {
            inputs.push_back(values[input]);
            types.push_back({values[input].dtype, values[input].shape()});
        }
        for (std::size_t k = 0; k < step.outputs; ++k) {
            shapes.push_back(step.action->output_shape(types, k));
        }
        step.action->plan(planner, inputs, shapes, values);
    }
    const Planned& y = values[graph.output];
    return planner.finish(
        planner.is_own(y) ? y : with_own_gradient<T>(planner, with_own_value<T>(planner, y)));
}

/// What forward leaves behind, and the table for one run of tasks on it.
class Call {
public:
    /// The sources must stay alive.
    Call(std::shared_ptr<const Executor> executor, ArrayRef value)
        : plan(std::move(executor)),
          result(std::move(value)),
          kept_(plan->kept_bytes),
          saved_(plan->has_gradient() ? plan->ops : 0) {}

    std::shared_ptr<const Executor> plan;
    ArrayRef result;

    /// Binds all but the sources and the seed.
    Workspace bind(void** table, std::byte* scratch) {
        plan->bind(table, Executor::nowhere, nullptr);
        plan->bind(table, Executor::kept, kept_.data());
        plan->bind(table, Executor::scratch, scratch);
        plan->bind(table, Executor::result, result->memory);
        return {table, nullptr, saved_.empty() ? nullptr : saved_.data(), false};
    }

private:
    Buffer<std::byte> kept_;
    PoolVector<PoolVector<ArrayRef>> saved_;
};

/// A sum at its end stays pending, as a statement's does.
template <class T>
class CallNode final : public GraphNode<T> {
public:
    using Node::inputs;

    CallNode(std::shared_ptr<const Graph> graph, std::shared_ptr<Call> call)
        : GraphNode<T>(std::move(graph), call->plan->shape), call_(std::move(call)) {}

    void complete() override {
        completion_.run(*this, [&] {
            const Buffer<void*> table(call_->plan->pins);
            Executor::run(call_->plan->closing, bind(table.data(), nullptr));
        });
    }

    void backward(Sweep& sweep, const Array& gradient) override {
        const Executor& plan = *call_->plan;
        const Buffer<void*> table(plan.pins);
        const Buffer<std::byte> scratch(plan.backward_bytes);
        const Buffer<bool> blank(std::ssize(inputs));
        Workspace space = bind(table.data(), scratch.data());
        space.blank = blank.data();
        plan.bind(table.data(), Executor::seed, gradient.memory);
        std::memset(scratch.data(), 0, static_cast<std::size_t>(plan.cleared_bytes));
        PoolVector<ArrayRef> discarded;
        PoolVector<Target<T>> sinks;
        try {
            for (std::size_t i = 0; i < inputs.size(); ++i) {
                if (plan.reached[i]) {
                    sinks.push_back({});
                    sinks.back() = any_sink(sweep, i, discarded);
                    blank.data()[i] = sinks.back().unset;
                    plan.bind(table.data(), Executor::gradient_of(i), sinks.back().data);
                }
            }
            const auto fused = [&] {
                space.fuses = true;
                Executor::run(plan.backward, space);
                Executor::run(plan.closing, space);
            };
            if (!completion_.run(*this, fused)) {
                Executor::run(plan.backward, space);
            }
        } catch (...) {
            clear_unset<T, Cpu>(sinks);
            throw;
        }
        sweep.settle<T, Cpu>(gradient);
    }

    void free() override {
        call_ = nullptr;
        GraphNode<T>::free();
    }

private:
    Workspace bind(void** table, std::byte* scratch) const {
        for (std::size_t i = 0; i < inputs.size(); ++i) {
            call_->plan->bind(table, Executor::value_of(i), inputs[i].value->memory);
        }
        return call_->bind(table, scratch);
    }

    Target<T> any_sink(Sweep& sweep, std::size_t i, PoolVector<ArrayRef>& discarded) const {
        if (sweep.needs(i)) {
            return this->template sink<Cpu>(sweep, i);
        }
        const Array& value = *inputs[i].value;
        const ArrayRef& array = discarded.emplace_back(allocate<T, Cpu>("backward", value.shape()));
        return {array->data<T>(), &array->layout, true};
    }

    std::shared_ptr<Call> call_;
    Completion completion_;
};

/// Tracers, DetectAnomaly and higher derivatives need to see each step, and so does a sparse leaf.
inline bool needs_steps(const Graph& graph, std::span<const Handle> sources) {
    const auto looks_inside = [](const Handle& source) {
        const Leaf* const leaf = as_leaf(source.node.get());
        return source.value->traced || order_of(source.node.get()) > 0 ||
               (leaf != nullptr && leaf->sparse);
    };
    return !graph.executors || tracer() != nullptr || modes().detecting ||
           std::ranges::any_of(sources, looks_inside);
}

/// An executor is planned when sources of these layouts first come.
template <class T>
Handle execute_graph(const std::shared_ptr<const Graph>& graph, PoolVector<Handle> sources) {
    const std::shared_ptr<const Executor> plan =
        graph->executors->find(sources, [&] { return plan_graph<T>(*graph, sources); });
    auto call = make_pooled<Call>(plan, allocate<T, Cpu>("Function", plan->shape));
    const Buffer<void*> table(plan->pins);
    const Buffer<std::byte> scratch(plan->forward_bytes);
    const Workspace space = call->bind(table.data(), scratch.data());
    bool defers = !plan->closing.empty();
    for (std::size_t i = 0; i < sources.size(); ++i) {
        plan->bind(table.data(), Executor::value_of(i), sources[i].value->memory);
        defers = defers && !sources[i].value->is_borrowed();
    }
    Executor::run(plan->forward, space);
    if (!defers) {
        Executor::run(plan->closing, space);
    }
    Handle result{call->result};
    if (plan->has_gradient()) {
        auto node = Node::make<CallNode<T>>(sources.size(), graph, std::move(call));
        node->take(sources, [&](std::size_t i) { return plan->reached[i]; });
        node->pending.store(defers, std::memory_order_relaxed);
        result.node = upcast(std::move(node));
    }
    return result;
}

template <class T, class Device>
Handle call_graph(const std::shared_ptr<const Graph>& graph, PoolVector<Handle> sources) {
    for (Handle& source : sources) {
        source.node = modes().recording ? std::move(source.node) : NodeRef();
    }
    if (needs_steps(*graph, sources)) {
        return graph->run(std::move(sources));
    }
    if constexpr (IsCuda<Device>) {
        return replay_graph<T, Device>(graph, std::move(sources));
    } else {
        return execute_graph<T>(graph, std::move(sources));
    }
}

}}  // namespace xg::detail::XGRAD_ISA
