// Calling a Graph on the GPU: as one CUDA graph forward and one backward, once its shapes recur.
//
// A CUDA graph has fixed addresses. So a Replay has a copy of each source and all the memory of one
// call, and serves no other call until that one's node is freed.
#pragma once

#include <xgrad/function/planned/node.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

template <class T, class Device>
class Replay {
public:
    /// The result, or null if the graph cannot be replayed.
    ArrayRef forward(const Graph& graph, std::span<const Handle> sources) {
        if (!std::exchange(tried_, true)) {
            try {
                record(graph, sources);
            } catch (const DeviceError&) {  // NOLINT(bugprone-empty-catch): steps need less memory
            }
            if (!forward_) {
                result_ = {};
                seed_ = {};
                sources_.clear();
                gradients_.clear();
                backward_ = {};
            }
        } else if (forward_) {
            copy_in(sources);
            forward_.replay();
        }
        return forward_ ? clone<T, Device>(*result_.value) : ArrayRef();
    }

    bool reaches(std::size_t source) const { return static_cast<bool>(gradients_[source]); }
    bool has_gradient() const { return static_cast<bool>(backward_); }

    /// `sinks` has a target for each source, which is null if it needs no gradient.
    void backward(const Array& seed, std::span<const Target<T>> sinks) {
        const std::lock_guard lock(mutex_);  // threads may take gradients of one graph at once
        copy_out<T, Device>(seed.data<const T>(), seed.layout, seed_->data<T>());
        backward_.replay();
        PoolVector<cuda::Stretch<T>> terms;
        for (std::size_t i = 0; i < sinks.size(); ++i) {
            if (sinks[i].data != nullptr) {
                terms.push_back({gradients_[i]->template data<const T>(), sinks[i].data,
                                 gradients_[i]->size(), !sinks[i].unset});
            }
        }
        cuda::Many<T>::move(terms);
    }

private:
    void copy_in(std::span<const Handle> sources) const {
        PoolVector<ArrayRef> dense;
        PoolVector<cuda::Stretch<T>> copies;
        for (std::size_t i = 0; i < sources.size(); ++i) {
            with_type(sources[i].value->dtype, [&]<class V>(V /*type*/) {
                const Array& from = *dense.emplace_back(contiguous<V, Device>(*sources[i].value));
                copies.push_back({from.data<const T>(), sources_[i].value->template data<T>(),
                                  from.size() * Index{sizeof(V)} / Index{sizeof(T)}});
            });
        }
        cuda::Many<T>::move(copies);
    }

    void record(const Graph& graph, std::span<const Handle> sources) {
        const Override<std::uint64_t> scope(modes().scope, new_scope());
        PoolVector<Node*> targets;
        for (const Handle& source : sources) {
            const ArrayRef copy = with_type(source.value->dtype, [&]<class V>(V /*type*/) {
                return clone<V, Device>(*source.value);
            });
            sources_.push_back({copy, source.node ? Origin::of(*copy) : NodeRef()});
            targets.push_back(sources_.back().node.get());
        }
        gradients_.resize(sources.size());
        cuda::Recording forward([&] {
            result_ = graph.run({sources_.begin(), sources_.end()});
            if (result_.node) {
                result_.node->complete();
            }
        });
        if (forward && result_.node) {
            seed_ = filled<T, Device>("Function", result_.value->shape(), 0);
            backward_ = cuda::Recording([&] { sweep(targets); });
        }
        if (forward && (backward_ || !result_.node)) {
            forward_ = std::move(forward);
        }
    }

    void sweep(std::span<Node* const> targets) {
        Sweep inner("Function", *result_.node,
                    {.kind = Goal::Kind::targets, .targets = targets, .scope = modes().scope});
        run_sweep<T, Device>(inner, *seed_);
        for (std::size_t i = 0; i < targets.size(); ++i) {
            const std::uint32_t entry =
                targets[i] != nullptr ? inner.find(*targets[i]) : Plan::none;
            if (entry != Plan::none && inner.entries[entry].gradient.set) {
                gradients_[i] = inner.entries[entry].gradient.array;
            }
        }
    }

    bool tried_ = false;
    std::vector<Handle> sources_;
    Handle result_;  // whose graph holds what forward leaves for backward
    ArrayRef seed_;
    std::vector<ArrayRef> gradients_;
    cuda::Recording forward_;
    cuda::Recording backward_;
    std::mutex mutex_;
};

template <class T, class Device>
class ReplayNode final : public GraphNode<T> {
public:
    ReplayNode(std::shared_ptr<const Graph> graph, const Shape& result,
               std::shared_ptr<Replay<T, Device>> replay)
        : GraphNode<T>(std::move(graph), result), replay_(std::move(replay)) {}

    void backward(Sweep& sweep, const Array& gradient) override {
        PoolVector<Target<T>> sinks(this->inputs.size(), Target<T>{});
        try {
            for (std::size_t i = 0; i < sinks.size(); ++i) {
                sinks[i] = sweep.needs(i) ? this->template sink<Device>(sweep, i) : Target<T>{};
            }
            replay_->backward(gradient, sinks);
        } catch (...) {
            clear_unset<T, Device>(sinks);
            throw;
        }
        sweep.settle<T, Device>(gradient);
    }

    void free() override {
        replay_ = nullptr;
        GraphNode<T>::free();
    }

private:
    std::shared_ptr<Replay<T, Device>> replay_;
};

/// A user's op may launch what it likes, unseen. And to copy a megabyte costs about what a launch
/// does, so larger sources than that for each step would take more time than a graph saves.
inline bool suits_replay(const Graph& graph, std::span<const Handle> sources) {
    Index elements = 0;
    for (const Handle& source : sources) {
        if (!source.value->is_on_device()) {
            return false;
        }
        elements += source.value->size();
    }
    return elements <= std::ssize(graph.steps) << 18 &&
           std::ranges::none_of(
               graph.steps, [](const Step& step) { return step.op.starts_with(custom_prefix); });
}

template <class T, class Device>
Handle replay_graph(const std::shared_ptr<const Graph>& graph, PoolVector<Handle> sources) {
    if (!cuda::Recording::is_allowed() || !suits_replay(*graph, sources)) {
        return graph->run(std::move(sources));
    }
    std::vector<Index> key;
    for (const Handle& source : sources) {
        key.insert(key.end(), source.value->shape().begin(), source.value->shape().end());
        key.push_back(source.node ? -1 : -2);
    }
    const auto replay = graph->executors->replays.template take<Replay<T, Device>>(key);
    Handle result{replay ? replay->forward(*graph, sources) : ArrayRef()};
    if (!result.value) {
        return graph->run(std::move(sources));
    }
    if (replay->has_gradient()) {
        auto node =
            Node::make<ReplayNode<T, Device>>(sources.size(), graph, result.value->shape(), replay);
        node->take(sources, [&](std::size_t i) { return replay->reaches(i); });
        result.node = upcast(std::move(node));
    }
    return result;
}

}}  // namespace xg::detail::XGRAD_ISA
