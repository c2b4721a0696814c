// Plan: the nodes under a root, in the order of a backward sweep.
#pragma once

#include <xgrad/graph/node.hpp>

#include <bit>
#include <cstdlib>

namespace xg::detail { inline namespace XGRAD_ISA {

/// Which gradients a sweep is after.
struct Goal {
    enum class Kind : std::uint8_t {
        leaves,    // every leaf's, added to its grad(); the graph is freed
        targets,   // those of `targets`; nothing in the graph is written to
        boundary,  // also those of the first nodes outside `scope`; what is inside is freed
    };

    Kind kind = Kind::leaves;
    std::span<Node* const> targets{};
    std::uint64_t scope = 0;  // the sweep stops at nodes of earlier scopes
};

/// All of a sweep's state lives here and not in the nodes, so threads can sweep a shared graph.
class Plan {
public:
    static constexpr std::uint32_t none = ~std::uint32_t{0};

    struct alignas(64) Entry {
        NodeRef node;
        std::uint32_t first_edge = 0;
        std::uint32_t next_edge = 0;  // that the depth-first search will follow
        std::uint32_t last_edge = 0;
        std::uint32_t parent = none;  // through which the search came
        bool wanted = false;          // its gradient is part of the goal
        bool needed = false;          // it is wanted, or leads to a node that is
        bool is_view = false;         // and not wanted, so that its users add into its base
        bool long_sum = false;        // see LongGradients
        std::uint32_t claimed_by = none;
        std::uint32_t placement = none;     // of a view of a view
        Gradient* leaf_gradient = nullptr;  // if that is where its gradient goes
        Gradient gradient{};

        Entry(Node& reached, std::uint32_t first, std::uint32_t last, std::uint32_t from)
            : node(NodeRef::share(&reached)),
              first_edge(first),
              next_edge(first),
              last_edge(last),
              parent(from) {}

        Gradient& buffer() { return leaf_gradient != nullptr ? *leaf_gradient : gradient; }
    };

    /// Part of an entry's gradient; all of it if `layout` is null.
    struct Place {
        std::uint32_t entry;
        Index offset = 0;
        const Layout* layout = nullptr;
    };

    PoolVector<Entry> entries;        // the root is first
    PoolVector<std::uint32_t> order;  // each needed entry that has inputs, after theirs

    /// Finds the nodes, without recursion. Throws if any cannot run.
    [[gnu::noinline]] Plan(std::string_view op, Node& root, const Goal& goal)
        : op_(op), goal_(goal) {
        for (const Node* target : goal.targets) {
            if (target != nullptr && goal.kind == Goal::Kind::targets) {
                std::uint64_t& oldest = this_thread().oldest_target;
                oldest = std::min(oldest, target->lineage.scope);
            }
        }
        entries.reserve(16);
        order.reserve(16);
        for (std::uint32_t current = add(root, none); current != none;) {
            Node* const unseen = link_known(entries[current]);
            current = unseen != nullptr ? add(*unseen, current) : finish(current);
        }
        if (root.lineage.updates > 0) {
            order_by_updates();
        }
    }

    Goal::Kind kind() const { return goal_.kind; }

    /// The entry of an entry's input, or `none` if that needs no gradient.
    std::uint32_t input(std::uint32_t entry, std::size_t position) const {
        return edges_of(entry)[position];
    }

    const std::uint32_t* edges_of(std::uint32_t entry) const {
        return edges_.data() + entries[entry].first_edge;
    }

    /// Where a view's elements are, as far down its bases as strides can say.
    Place place_of_view(std::uint32_t entry) const {
        if (const std::uint32_t found = entries[entry].placement; found != none) {
            return {placements_[found].entry, placements_[found].layout.offset,
                    &placements_[found].layout};
        }
        const Layout& map = static_cast<const View&>(*entries[entry].node).map;
        return {input(entry, 0), map.offset, &map};
    }

    /// A node's entry, or `none`.
    std::uint32_t find(const Node& node) const {
        if (owns_graph()) {
            const bool seen = node.mark < entries.size() && entries[node.mark].node.get() == &node;
            return seen ? node.mark : none;
        }
        return table_[probe(node)];
    }

    /// Where the users of an entry add its gradient.
    Place place_of(std::uint32_t entry) const {
        return entries[entry].is_view ? place_of_view(entry) : Place{entry};
    }

    /// Whether an input of the running node needs its gradient.
    bool needs(std::size_t position) const { return input(running_, position) != none; }

protected:
    /// Whether any input of the running node does.
    bool leads_on() const {
        const std::uint32_t* const edges = edges_of(running_);
        return std::any_of(edges, edges + entries[running_].node->inputs.size(),
                           [](std::uint32_t edge) { return edge != none; });
    }

    Place locate(std::size_t position) const { return place_of(input(running_, position)); }

    std::uint32_t running_ = 0;

private:
    struct Placement {
        std::uint32_t entry;
        Layout layout;
    };

    /// Once for each view, so that a chain of them costs its users nothing.
    [[gnu::noinline]] void place_within(std::uint32_t index, std::uint32_t base) {
        const Place outer = place_of_view(base);
        if (auto layout =
                compose(*outer.layout, static_cast<const View&>(*entries[index].node).map)) {
            layout->offset += outer.offset;
            entries[index].placement = static_cast<std::uint32_t>(placements_.size());
            placements_.push_back({outer.entry, *layout});
        }
    }

    /// Runs each update before whatever read the version that it replaced. It then finds that
    /// version's gradient empty, and hands its own over.
    [[gnu::cold, gnu::noinline]] void order_by_updates() {
        using Key = std::array<std::uint32_t, 3>;
        const Buffer<Key> keys(std::ssize(order));
        for (std::uint32_t i = 0; i < order.size(); ++i) {
            keys.data()[i] = {entries[order[i]].node->lineage.updates, i, order[i]};
        }
        std::qsort(keys.data(), order.size(), sizeof(Key), [](const void* a, const void* b) {
            const Key& x = *static_cast<const Key*>(a);
            const Key& y = *static_cast<const Key*>(b);
            return (x[0] != y[0] ? x[0] < y[0] : x[1] < y[1]) ? -1 : 1;
        });
        for (std::size_t i = 0; i < order.size(); ++i) {
            order[i] = keys.data()[i][2];
        }
    }

    /// Whether the sweep stops at this node.
    bool outside(const Node& node) const { return node.lineage.scope < goal_.scope; }

    /// Only then may nodes be marked; otherwise they are looked up in a hash table.
    bool owns_graph() const { return goal_.kind == Goal::Kind::leaves; }

    bool wants(Node& node) const {
        if (goal_.kind == Goal::Kind::leaves) {
            const Leaf* leaf = as_leaf(&node);
            return leaf != nullptr && leaf->requires_grad;
        }
        return (goal_.kind == Goal::Kind::boundary && outside(node)) ||
               std::find(goal_.targets.begin(), goal_.targets.end(), &node) != goal_.targets.end();
    }

    /// Sets an entry's next edge to an input whose search is finished.
    void link(Entry& entry, std::uint32_t input) {
        const bool needed = entries[input].needed;
        edges_[entry.next_edge++] = needed ? input : none;
        entry.needed = entry.needed || needed;
    }

    /// Links an entry's inputs up to the first that has no entry yet, and returns that one.
    Node* link_known(Entry& entry) {
        const Slot* slot = entry.node->inputs.data() + (entry.next_edge - entry.first_edge);
        for (const Slot* end = slot + (entry.last_edge - entry.next_edge); slot < end; ++slot) {
            if (slot->node == nullptr) {
                edges_[entry.next_edge++] = none;
            } else if (const std::uint32_t found = find(*slot->node); found != none) {
                link(entry, found);
            } else {
                return slot->node;
            }
        }
        return nullptr;
    }

    /// Ends the search at an entry, and returns its parent.
    std::uint32_t finish(std::uint32_t index) {
        const Entry& entry = entries[index];
        if (entry.needed && entry.last_edge > entry.first_edge) {
            order.push_back(index);
            entry.node->validate();
            const std::uint32_t base =
                entry.node->role == Node::Role::view ? input(index, 0) : none;
            if (base != none && entries[base].is_view) {
                place_within(index, base);
            }
        }
        if (entry.parent != none) {
            link(entries[entry.parent], index);
        }
        return entry.parent;
    }

    std::uint32_t add(Node& node, std::uint32_t parent) {
        const bool stops = outside(node);
        if (node.freed && !stops) {
            fail<GraphError>({op_, ": the graph through ", node.name(),
                              " was freed by an earlier backward; compute it again, cut it off "
                              "with detach, or use grad, which keeps the graph"});
        }
        const auto index = static_cast<std::uint32_t>(entries.size());
        const std::size_t first_edge = index == 0 ? 0 : entries.back().last_edge;
        const std::size_t last_edge = first_edge + (stops ? 0 : node.inputs.size());
        if (last_edge > edges_.size()) {
            grow_edges(last_edge);
        }
        Entry& entry = entries.emplace_back(node, static_cast<std::uint32_t>(first_edge),
                                            static_cast<std::uint32_t>(last_edge), parent);
        entry.needed = entry.wanted = wants(node);
        entry.is_view =
            node.role == Node::Role::view && !entry.wanted && !static_cast<View&>(node).buffered;
        if (entry.wanted && goal_.kind == Goal::Kind::leaves) {
            entry.leaf_gradient = &static_cast<Leaf&>(node).gradient;
        }
        if (owns_graph()) {
            node.mark = index;
        } else {
            remember(index);
        }
        return index;
    }

    [[gnu::noinline]] void grow_edges(std::size_t count) {
        if (count >= none / 2) {
            fail<GraphError>({op_, ": the graph has more than 2^31 edges; use checkpoint"});
        }
        edges_.resize(std::max<std::size_t>(64, 2 * count));
    }

    [[gnu::noinline]] void remember(std::uint32_t index) {
        std::uint32_t first = index;
        if (2 * entries.size() > table_.size()) {
            table_ = PoolVector<std::uint32_t>(std::max<std::size_t>(64, 4 * table_.size()), none);
            first = 0;
        }
        for (std::uint32_t i = first; i <= index; ++i) {
            table_[probe(*entries[i].node)] = i;
        }
    }

    /// The bucket that holds a node, or the empty one where it belongs.
    std::size_t probe(const Node& node) const {
        const std::uint64_t hash = reinterpret_cast<std::uintptr_t>(&node) * 0x9e3779b97f4a7c15;
        std::size_t bucket = hash >> (64 - std::countr_zero(table_.size()));
        while (table_[bucket] != none && entries[table_[bucket]].node.get() != &node) {
            bucket = (bucket + 1) & (table_.size() - 1);
        }
        return bucket;
    }

    std::string_view op_;
    Goal goal_;
    UnsetVector<std::uint32_t> edges_;
    PoolVector<std::uint32_t> table_;
    PoolVector<Placement> placements_;
};

}}  // namespace xg::detail::XGRAD_ISA
