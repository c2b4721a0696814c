// checkpoint: trades a second run of a function for the memory of its graph.
#pragma once

#include <xgrad/graph/backward.hpp>

#include <atomic>

namespace xg::detail { inline namespace XGRAD_ISA {

/// One recorded run of a checkpointed function. The stand-ins for its arguments and the nodes made
/// during it carry its scope; the first nodes outside are those that it captured.
struct Rerun {
    PoolVector<NodeRef> stand_ins;  // null for an argument that needs no gradient
    PoolVector<Node*> targets;      // the same
    std::uint64_t scope = new_scope();
    Handle
        result;  // null if the function has taken a derivative, which the stand-ins would cut short

    Goal goal() const { return {Goal::Kind::boundary, targets, scope}; }
    bool captured(const Plan::Entry& entry) const { return entry.node->lineage.scope < scope; }
};

/// Stands for a graph that it does not hold, but can make again for higher derivatives.
class RerunNode : public Node {
public:
    explicit RerunNode(const Shape& result) : Node(Role::computed, result) {}

    /// That graph in full.
    virtual Handle rebuilt() const = 0;
};

/// Its inputs are the function's arguments, then the nodes it captured.
template <class T, class Device>
class CheckpointNode final : public RerunNode {
public:
    /// Runs the function again on the same arguments.
    struct Call {
        Call() = default;
        Call(const Call&) = delete;
        Call& operator=(const Call&) = delete;
        virtual ~Call() = default;
        virtual Rerun operator()() = 0;
        /// The same as if there were no checkpoint, so that the result's graph leads to them.
        virtual Handle inlined() = 0;
    };

    CheckpointNode(std::shared_ptr<Call> call, ArrayRef value)
        : RerunNode(value->shape()), call_(std::move(call)), value_(std::move(value)) {}

    /// Runs the function, and records a node in place of its graph. Returns nothing if it captures
    /// what higher derivatives will be taken by, which need the graph.
    static Handle record(std::shared_ptr<Call> call, std::span<const NodeRef> arguments) {
        const Rerun run = (*call)();
        PoolVector<NodeRef> sources(arguments.begin(), arguments.end());
        if (!run.result.node) {
            return {run.result.value};
        }
        if (order_of(run.result.node.get()) > 0) {
            return {};
        }
        for (const Plan::Entry& entry : Plan("checkpoint", *run.result.node, run.goal()).entries) {
            if (run.captured(entry)) {
                sources.push_back(entry.node);
            }
        }
        auto node = make<CheckpointNode>(sources.size(), std::move(call), run.result.value);
        for (std::size_t i = 0; i < sources.size(); ++i) {
            node->set_input(i, sources[i].leak());
        }
        node->arguments_ = arguments.size();
        node->versions_ = node->captured_versions();
        return {run.result.value, upcast(std::move(node))};
    }

    std::string name() const override { return "checkpoint"; }
    Type type() const override { return {Type::rerun, dtype_of<T>}; }

    Handle rebuilt() const override {
        Handle result = call_->inlined();
        if (!result.node || !repeats_value(*result.value)) {
            refuse();
        }
        return result;
    }

    [[noreturn]] static void refuse() {
        fail<GraphError>(
            {"checkpoint: the function did not repeat itself in backward; something "
             "it captures was changed or rebound, it draws random numbers, or another thread "
             "computes from its captures alone"});
    }

    void validate() const override {
        if (!freed && captured_versions() != versions_) {
            fail<GraphError>(
                {"checkpoint: a leaf that the function captures was changed before "
                 "backward; change it afterwards, or pass it as an argument"});
        }
    }

    void backward(Sweep& sweep, const Array& gradient) override {
        Rerun run = (*call_)();
        if (!run.result.node || !repeats_value(*run.result.value)) {
            refuse();
        }
        Sweep inner("checkpoint", *run.result.node, run.goal());
        auto unknown = std::count_if(inner.entries.begin(), inner.entries.end(),
                                     [&](const Plan::Entry& entry) { return run.captured(entry); });
        for (const Slot& captured : inputs.subspan(arguments_)) {
            run.stand_ins.push_back(NodeRef::share(captured.node));
            unknown -= inner.find(*captured.node) != Plan::none ? 1 : 0;
        }
        if (unknown > 0) {
            refuse();
        }
        run.result = {};
        run_sweep<T, Device>(inner, const_cast<Array&>(gradient));
        hand_over<float>(run, inner, sweep, gradient);
        hand_over<double>(run, inner, sweep, gradient);
    }

    void free() override {
        call_ = nullptr;
        value_ = {};
        Node::free();
    }

private:
    /// Passes on the gradients of type U. A function that casts has inputs of both types.
    template <class U>
    void hand_over(const Rerun& run, const Sweep& inner, Sweep& sweep,
                   const Array& gradient) const {
        for (std::size_t i = 0; i < inputs.size(); ++i) {
            const std::uint32_t entry = sweep.needs(i) ? inner.find(*run.stand_ins[i]) : Plan::none;
            if (entry == Plan::none) {
                continue;
            }
            const Gradient& found = inner.entries[entry].gradient;
            if (found.set && found.array->dtype == dtype_of<U>) {
                sweep.give(i, found.array);
            }
        }
        sweep.settle<U, Device>(gradient);
    }

    /// Versions only grow, so their sum changes whenever one does.
    std::uint64_t captured_versions() const {
        std::uint64_t sum = 0;
        for (const Slot& captured : inputs.subspan(arguments_)) {
            const Leaf* leaf = as_leaf(captured.node);
            sum += leaf != nullptr ? leaf->version : 0;
        }
        return sum;
    }

    /// Captured Tensors and constants are not in the graph, so only the value shows a change.
    /// Rounding may differ, as when BLAS has been given other threads.
    bool repeats_value(Array& value) const {
        if (value.shape() != shape || IsCuda<Device>) {  // the GPU is not waited for
            return value.shape() == shape;
        }
        const ArrayRef first = contiguous<T, Device>(*value_);
        const ArrayRef second = contiguous<T, Device>(value);
        const std::span<const T> old(first->data<T>(), static_cast<std::size_t>(first->size()));
        T tolerance = 0;
        for (const T a : old) {
            tolerance = std::isfinite(a) ? std::max(tolerance, std::abs(a)) : tolerance;
        }
        tolerance *= 256 * std::numeric_limits<T>::epsilon();
        return std::equal(old.begin(), old.end(), second->data<T>(), [&](T a, T b) {
            return a == b || std::abs(a - b) <= tolerance || (std::isnan(a) && std::isnan(b));
        });
    }

    std::shared_ptr<Call> call_;
    ArrayRef value_;
    std::size_t arguments_ = 0;
    std::uint64_t versions_ = 0;
};

/// A Var argument of a checkpointed function, as it was when first passed.
template <class V>
struct VarArgument {
    V value;  // a constant
    NodeRef node;
};

template <class A>
auto keep_argument(A&& argument) {
    if constexpr (HoldsVar<A>) {
        const auto var = eager(std::forward<A>(argument));
        return VarArgument<decltype(constant(var))>{constant(var), handle_of(var).node};
    } else if constexpr (Lazy<A>) {
        return std::forward<A>(argument).eval();
    } else {
        return std::decay_t<A>(std::forward<A>(argument));
    }
}

template <class A>
const A& stand_in(const A& argument, PoolVector<NodeRef>& nodes) {
    nodes.emplace_back();
    return argument;  // NOLINT(bugprone-return-const-ref-from-parameter): the call keeps it
}

template <class V>
V stand_in(const VarArgument<V>& argument, PoolVector<NodeRef>& nodes) {
    V var = argument.node ? V(argument.value.value()) : argument.value;
    nodes.push_back(Access::parts(var).node);
    return var;
}

template <class A>
const A& as_passed(const A& argument) {
    return argument;  // NOLINT(bugprone-return-const-ref-from-parameter): the caller keeps it
}

template <class V>
V as_passed(const VarArgument<V>& argument) {
    return wrap<V>({handle_of(argument.value).value, argument.node});
}

template <class A>
NodeRef node_of(const A& /*argument*/) {
    return {};
}

template <class V>
NodeRef node_of(const VarArgument<V>& argument) {
    return argument.node;
}

template <class Kept>
using StandIn =
    decltype(stand_in(std::declval<const Kept&>(), std::declval<PoolVector<NodeRef>&>()));

template <class C, class F, class... Kept>
class CheckpointCall final : public CheckpointNode<typename C::T, typename C::Device>::Call {
public:
    explicit CheckpointCall(F f, Kept... arguments)
        : f_(std::move(f)), arguments_(std::move(arguments)...) {}

    Rerun operator()() override {
        Rerun run;
        const Override<bool> recording(modes().recording, true);
        const Override<std::uint64_t> scope(modes().scope, run.scope);
        const auto stand_ins = std::apply(
            [&](const Kept&... kept) {
                return std::tuple<StandIn<Kept>...>{stand_in(kept, run.stand_ins)...};
            },
            arguments_);
        for (const NodeRef& node : run.stand_ins) {
            run.targets.push_back(node.get());
        }
        std::uint64_t& oldest = this_thread().oldest_target;
        const std::uint64_t before = std::exchange(oldest, ~std::uint64_t{0});
        run.result = capture<typename C::T, typename C::Device>(std::apply(f_, stand_ins));
        if (std::exchange(oldest, std::min(oldest, before)) <= run.scope) {
            run.result = {};
        }
        return run;
    }

    Handle inlined() override {
        const auto passed = std::apply(
            [](const Kept&... kept) { return std::tuple<StandIn<Kept>...>{as_passed(kept)...}; },
            arguments_);
        return capture<typename C::T, typename C::Device>(std::apply(f_, passed));
    }

private:
    F f_;
    std::tuple<Kept...> arguments_;
};

}}  // namespace xg::detail::XGRAD_ISA

namespace xg { inline namespace XGRAD_ISA {

/// `f(arguments...)` as a Var, keeping only the arguments: backward runs `f` again. `f` and the
/// arguments are copied, and whatever `f` captures by reference must live until then. Captured
/// Vars get gradients. `GraphError` in backward if one was changed, or `f` does not repeat itself.
template <class F, class... A>
auto checkpoint(F f, A&&... arguments) {
    return [&]<class... Kept>(Kept... kept) {
        using C = detail::Common<std::invoke_result_t<F&, const detail::StandIn<Kept>&...>>;
        using Result = Var<typename C::T, typename C::Device>;
        const std::array<detail::NodeRef, sizeof...(Kept)> nodes{detail::node_of(kept)...};
        const auto call = detail::make_pooled<detail::CheckpointCall<C, F, Kept...>>(
            std::move(f), std::move(kept)...);
        const auto needs_graph = [](const detail::NodeRef& node) {
            return detail::order_of(node.get()) > 0;
        };
        detail::Handle result;
        if (detail::tracer() == nullptr && std::none_of(nodes.begin(), nodes.end(), needs_graph)) {
            using Node = detail::CheckpointNode<typename C::T, typename C::Device>;
            result = detail::modes().recording ? Node::record(call, nodes)
                                               : detail::Handle{(*call)().result.value};
        }
        return detail::wrap<Result>(result.value ? std::move(result) : call->inlined());
    }(detail::keep_argument(std::forward<A>(arguments))...);
}

}}  // namespace xg::XGRAD_ISA
