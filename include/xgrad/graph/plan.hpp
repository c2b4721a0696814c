// Plan: the nodes under a root, in the order of a backward sweep.
#pragma once

#include <xgrad/graph/node.hpp>

#include <bit>

namespace xg::detail::inline XGRAD_ISA {

/// Which gradients a sweep is after.
struct Goal {
    enum class Kind : std::uint8_t {
        leaves,    // every leaf's, added to its grad(); the graph is freed
        targets,   // those of `targets`; nothing in the graph is written to
        boundary,  // those of the first nodes outside `scope`; what is inside is freed
    };

    Kind kind = Kind::leaves;
    std::span<Node* const> targets{};
    std::uint64_t scope = 0;
};

/// All of a sweep's state lives here and not in the nodes, so threads can sweep a shared graph.
class Plan {
public:
    struct Entry {
        NodeRef node;
        std::size_t first_edge = 0;
        bool wanted = false;  // its gradient is part of the goal
        bool needed = false;  // it is wanted, or leads to a node that is
        std::uint32_t claimed_by = none;
        Gradient gradient{};
    };

    static constexpr std::uint32_t none = ~std::uint32_t{0};

    PoolVector<Entry> entries;        // the root is first
    PoolVector<std::uint32_t> order;  // each needed entry, after those of its inputs

    /// Finds the nodes, without recursion. Throws if any cannot run.
    [[gnu::noinline]] Plan(std::string_view op, Node& root, const Goal& goal)
        : op_(op), goal_(goal) {
        struct Visit {
            std::uint32_t entry;
            std::uint32_t next_input;
        };
        PoolVector<Visit> stack;
        stack.reserve(16);
        entries.reserve(16);
        order.reserve(16);
        edges_.reserve(32);
        stack.push_back({add(root), 0});
        while (!stack.empty()) {
            const auto [index, next] = stack.back();
            const Node& node = *entries[index].node;
            if (next == node.inputs.size() || outside(node)) {
                stack.pop_back();
                if (entries[index].needed) {
                    order.push_back(index);
                    node.validate();
                }
                continue;
            }
            if (Node* input = node.inputs[next].node) {
                const std::uint32_t found = find(*input);
                if (found == none) {
                    stack.push_back({add(*input), 0});  // this input is looked at again afterwards
                    continue;
                }
                if (entries[found].needed) {
                    edges_[entries[index].first_edge + next] = found;
                    entries[index].needed = true;
                }
            }
            ++stack.back().next_input;
        }
    }

    Goal::Kind kind() const { return goal_.kind; }

    /// The entry of an entry's input, or `none` if that needs no gradient.
    std::uint32_t input(std::uint32_t entry, std::size_t position) const {
        return edges_[entries[entry].first_edge + position];
    }

    /// A node's entry, or `none`.
    std::uint32_t find(const Node& node) const {
        if (owns_graph()) {
            const bool seen = node.mark < entries.size() && entries[node.mark].node.get() == &node;
            return seen ? node.mark : none;
        }
        return table_[probe(node)];
    }

    /// Whether the sweep stops at this node.
    bool outside(const Node& node) const {
        return goal_.kind == Goal::Kind::boundary && node.scope != goal_.scope;
    }

private:
    /// Only then may nodes be marked; otherwise they are looked up in a hash table.
    bool owns_graph() const { return goal_.kind == Goal::Kind::leaves; }

    bool wants(Node& node) const {
        if (goal_.kind == Goal::Kind::leaves) {
            const Leaf* leaf = as_leaf(&node);
            return leaf != nullptr && leaf->requires_grad;
        }
        return outside(node) ||
               std::find(goal_.targets.begin(), goal_.targets.end(), &node) != goal_.targets.end();
    }

    std::uint32_t add(Node& node) {
        if (node.freed && !outside(node)) {
            fail<GraphError>({op_, ": the graph through ", node.name(),
                              " was freed by an earlier backward; compute it again, cut it off "
                              "with detach, or use grad, which keeps the graph"});
        }
        const auto index = static_cast<std::uint32_t>(entries.size());
        const bool wanted = wants(node);
        entries.push_back({NodeRef::share(&node), edges_.size(), wanted, wanted});
        for (std::size_t left = node.inputs.size(); left > 0; --left) {
            edges_.push_back(none);
        }
        if (owns_graph()) {
            node.mark = index;
        } else if (2 * entries.size() <= table_.size()) {
            table_[probe(node)] = index;
        } else {
            table_ = PoolVector<std::uint32_t>(std::max<std::size_t>(64, 4 * table_.size()), none);
            for (std::uint32_t i = 0; i <= index; ++i) {
                table_[probe(*entries[i].node)] = i;
            }
        }
        return index;
    }

    /// The bucket that holds a node, or the empty one where it belongs.
    std::size_t probe(const Node& node) const {
        const std::uint64_t hash = std::bit_cast<std::uintptr_t>(&node) * 0x9e3779b97f4a7c15;
        std::size_t bucket = hash >> (64 - std::countr_zero(table_.size()));
        while (table_[bucket] != none && entries[table_[bucket]].node.get() != &node) {
            bucket = (bucket + 1) & (table_.size() - 1);
        }
        return bucket;
    }

    std::string_view op_;
    Goal goal_;
    PoolVector<std::uint32_t> edges_;
    PoolVector<std::uint32_t> table_;
};

}  // namespace xg::detail::inline XGRAD_ISA
