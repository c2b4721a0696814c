// The node of a Graph that is called as a whole, on either device.
#pragma once

#include <xgrad/function/graph.hpp>
#include <xgrad/graph/checkpoint.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

/// Stands for a call of a Graph, whose sources are its inputs.
template <class T>
class GraphNode : public RerunNode {
public:
    GraphNode(std::shared_ptr<const Graph> graph, const Shape& result)
        : RerunNode(result), graph_(std::move(graph)) {}

    std::string name() const override { return "Function"; }
    Type type() const override { return {Type::rerun, dtype_of<T>}; }

    Handle rebuilt() const override {
        PoolVector<Handle> sources;
        for (const Slot& slot : inputs) {
            sources.push_back({ArrayRef::share(slot.value), NodeRef::share(slot.node)});
        }
        return graph_->run(std::move(sources));
    }

    void free() override {
        graph_ = nullptr;
        Node::free();
    }

    /// Takes the sources over, with the nodes of those that backward `reaches`.
    void take(std::span<Handle> sources, auto reaches) {
        for (std::size_t i = 0; i < sources.size(); ++i) {
            inputs[i].value = sources[i].value.leak();
            set_input(i, reaches(i) ? sources[i].node.leak() : nullptr);
        }
    }

protected:
    /// Row-major, and perhaps unset.
    template <class Device>
    Target<T> sink(Sweep& sweep, std::size_t i) const {
        return sweep.exclusive_sink<T, Device>(
            i, [](const Layout& /*strided*/) { return false; }, inputs[i].value->size());
    }

private:
    std::shared_ptr<const Graph> graph_;
};

}}  // namespace xg::detail::XGRAD_ISA
