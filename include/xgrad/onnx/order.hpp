// An order in which a graph's nodes can run. Files should have one already, but not all do.
#pragma once

#include <xgrad/onnx/messages.hpp>

#include <map>
#include <set>

namespace xg::detail::onnx {

/// The names that a node reads, those that its graphs take from outside included.
// NOLINTNEXTLINE(misc-no-recursion): as deep as graphs nest
inline std::set<std::string_view> names_read(const NodeProto& node) {
    std::set<std::string_view> names(node.inputs.begin(), node.inputs.end());
    for (const AttributeProto& attribute : node.attributes) {
        for (const std::shared_ptr<const GraphProto>& pointer : attribute.graphs) {
            const GraphProto& graph = *pointer;
            std::set<std::string_view> inner;
            for (const ValueInfoProto& output : graph.outputs) {
                inner.insert(output.name);
            }
            for (const NodeProto& own : graph.nodes) {
                inner.merge(names_read(own));
            }
            for (const NodeProto& own : graph.nodes) {
                std::ranges::for_each(own.outputs, [&](const auto& name) { inner.erase(name); });
            }
            std::ranges::for_each(graph.inputs, [&](const auto& own) { inner.erase(own.name); });
            std::ranges::for_each(graph.initializers,
                                  [&](const auto& own) { inner.erase(own.name); });
            names.merge(inner);
        }
    }
    names.erase("");
    return names;
}

/// The file's own order, as far as that serves. `FormatError` for a cycle.
inline std::vector<const NodeProto*> in_order(const GraphProto& graph) {
    const std::vector<NodeProto>& nodes = graph.nodes;
    std::map<std::string_view, std::size_t> makers;
    for (std::size_t at = 0; at < nodes.size(); ++at) {
        std::ranges::for_each(nodes[at].outputs,
                              [&](const auto& name) { makers.emplace(name, at); });
    }
    std::vector<std::vector<std::size_t>> users(nodes.size());
    std::vector<std::size_t> awaited(nodes.size());
    std::set<std::size_t> ready;
    for (std::size_t at = 0; at < nodes.size(); ++at) {
        for (const std::string_view name : names_read(nodes[at])) {
            if (const auto maker = makers.find(name); maker != makers.end()) {
                users[maker->second].push_back(at);
                ++awaited[at];
            }
        }
        if (awaited[at] == 0) {
            ready.insert(at);
        }
    }
    std::vector<const NodeProto*> order;
    while (!ready.empty()) {
        const std::size_t at = ready.extract(ready.begin()).value();
        order.push_back(&nodes[at]);
        for (const std::size_t user : users[at]) {
            if (--awaited[user] == 0) {
                ready.insert(user);
            }
        }
    }
    for (std::size_t at = 0; at < nodes.size(); ++at) {
        if (awaited[at] > 0) {
            fail<FormatError>({"its graph has a cycle, on which ", nodes[at].op, " '",
                               nodes[at].name, "' depends"});
        }
    }
    return order;
}

}  // namespace xg::detail::onnx
