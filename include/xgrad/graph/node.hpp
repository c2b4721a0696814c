// Graph nodes: the base class, leaves, and the handle that pairs a node with a value.
#pragma once

#include <xgrad/core/array.hpp>
#include <xgrad/graph/guards.hpp>
#include <xgrad/graph/sparse_rows.hpp>

#include <span>
#include <string>

namespace xg::detail { inline namespace XGRAD_ISA {

class Node;
class Sweep;
using NodeRef = Ref<Node>;

/// One operand of a statement or node. The pointers are counted by whoever holds the slot, which
/// keeps slots trivially copyable and expression types cheap to compile.
struct Slot {
    Array* value;  // null for a number, and for a value that backward does not need
    Node* node;    // null if no gradient is needed
    double number;
};

/// A bit for each of a statement's operands that needs a gradient.
inline std::uint32_t variables_among(std::span<const Slot> slots) {
    std::uint32_t variables = 0;
    for (std::size_t i = 0; i < slots.size(); ++i) {
        variables |= (slots[i].node != nullptr ? 1U : 0U) << i;
    }
    return variables;
}

/// A gradient being summed. Until `set`, it stands for zeros whatever the array holds.
struct Gradient {
    ArrayRef array;
    bool set = false;
};

/// What a node inherits from its inputs, on whichever thread it is made: the largest of each.
struct Lineage {
    /// A node whose scope is below that of a function's argument cannot depend on it.
    std::uint64_t scope = modes().scope;
    /// The longest chain of `with_slice` and the like that leads to it.
    std::uint32_t updates = 0;
    /// That of the derivatives which are known to follow, if they are not plain gradients.
    std::uint32_t order = 0;

    void inherit(const Lineage& input) {
        if (input.scope > scope || (input.updates | input.order) != 0) [[unlikely]] {
            scope = std::max(scope, input.scope);
            updates = std::max(updates, input.updates);
            order = std::max(order, input.order);
        }
    }
};

/// How a value was computed. Edges point to nodes, never to values, so a value lives only as long
/// as a handle or a backward rule needs it.
class Node : public Counted {
public:
    enum class Role : std::uint8_t { leaf, view, computed };

    /// Which class a node is of, for hosts that are built without RTTI.
    struct Type {
        enum Family : std::uint8_t { other, statement, reduction, view, op, cast, rerun };
        Family family = other;
        Dtype dtype{};
    };

    Role role;
    bool freed = false;
    bool in_expression = false;  // part of one that may run again, so a sweep must not free it
    std::atomic<bool> pending{false};  // its value awaits `complete` or `backward`
    std::uint32_t mark = 0;            // scratch for a sweep that owns the graph
    Lineage lineage;
    std::span<Slot> inputs;
    Shape shape;

    Node(Role node_role, const Shape& node_shape) : role(node_role), shape(node_shape) {}
    Node(const Node&) = delete;
    Node& operator=(const Node&) = delete;
    virtual ~Node() {
        if (!inputs.empty()) {
            release_slots(inputs);
        }
    }

    Index size() const { return size_of(shape); }

    virtual std::string name() const = 0;
    virtual Type type() const { return {}; }

    /// Takes over a count of `node`, which may be null, as input `i`.
    void set_input(std::size_t i, Node* node) {
        inputs[i].node = node;
        if (node != nullptr) {
            lineage.inherit(node->lineage);
        }
    }

    /// Adds this node's share into the sweep's sinks. `gradient` is row-major.
    virtual void backward(Sweep& /*sweep*/, const Array& /*gradient*/) {}

    /// Computes a `pending` value.
    virtual void complete() {}

    /// Throws if `backward` could not run. A sweep asks before it changes anything.
    virtual void validate() const {}

    /// Reports that `backward` made a NaN from `gradient`.
    virtual void blame_nan(const Array& /*gradient*/) const {
        fail<NumericError>({name(), ": made a NaN in backward"});
    }

    /// Lets go of all that `backward` needs.
    virtual void free() {
        freed = true;
        release_slots(std::exchange(inputs, {}));
    }

    /// A node of type N with `count` empty inputs. N's constructor must not throw.
    template <class N, class... Args>
    static Ref<N> make(std::size_t count, Args&&... args) {
        const std::size_t bytes = sizeof(N) + count * sizeof(Slot);
        auto* block = static_cast<std::byte*>(pool::allocate(bytes));
        N* node = new (block) N(std::forward<Args>(args)...);
        node->bytes_ = bytes;
        node->inputs = {static_cast<Slot*>(static_cast<void*>(block + sizeof(N))), count};
        std::uninitialized_fill(node->inputs.begin(), node->inputs.end(), Slot{});
        return Ref<N>::adopt(node);
    }

    [[gnu::noinline]] static void release(Node* node) noexcept {
        if (node->drop()) {
            destroy(node);
        }
    }

    [[gnu::noinline]] static void release_slots(std::span<const Slot> slots) noexcept {
        for (const Slot& slot : slots) {
            if (slot.value != nullptr && slot.value->drop()) {
                Array::destroy(slot.value);
            }
            if (slot.node != nullptr && slot.node->drop()) {
                destroy(slot.node);
            }
        }
    }

private:
    /// Nodes that die while another is being destroyed wait in a list, so that a graph of any
    /// depth is freed without recursion.
    [[gnu::noinline]] static void destroy(Node* node) noexcept {
        static constinit thread_local Node* waiting = nullptr;
        static constinit thread_local bool destroying = false;
        node->next_ = std::exchange(waiting, node);
        if (std::exchange(destroying, true)) {
            return;
        }
        while (waiting != nullptr) {
            Node* dead = std::exchange(waiting, waiting->next_);
            const std::size_t bytes = dead->bytes_;
            dead->~Node();
            pool::deallocate(dead, bytes);
        }
        destroying = false;
    }

    std::size_t bytes_ = 0;
    Node* next_ = nullptr;
};

/// A variable. All its copies share this node, and through it one value and one gradient.
class Leaf final : public Node {
public:
    ArrayRef value;
    Gradient gradient;
    std::shared_ptr<SparseRows> sparse;  // if there is one, the gradient is the sum of both
    bool requires_grad = true;
    std::uint64_t version = 0;  // counts changes of `value`

    explicit Leaf(ArrayRef initial)
        : Node(Role::leaf, initial->shape()), value(std::move(initial)) {}

    std::string name() const override { return "leaf"; }

    bool has_sparse_rows() const { return sparse && sparse->is_set(); }
    bool has_gradient() const { return gradient.set || has_sparse_rows(); }

    /// For a leaf of rank 2 on the CPU.
    void make_sparse() { sparse = std::make_shared<SparseRows>(shape[0], shape[1]); }

    void clear_gradient() {
        gradient.set = false;
        if (sparse) {
            sparse->clear();
        }
    }

    /// For a sparse leaf: moves into its rows what other ops than `take` have added.
    template <class T>
    SparseRows& gather_rows() {
        if (gradient.set) {
            sparse->add_from(gradient.array->data<const T>());
            gradient = {};
        }
        return *sparse;
    }
};

/// Where a graph starts, if not at a leaf. Derivatives can be taken by it, but `backward` passes it
/// by.
class Origin final : public Node {
public:
    explicit Origin(const Shape& extents) : Node(Role::computed, extents) {}

    static NodeRef of(const Array& value) {
        return NodeRef::adopt(make<Origin>(0, value.shape()).leak());
    }

    std::string name() const override { return "an argument"; }
};

/// A node whose elements are among its input's. It has no buffer of its own unless it must: its
/// users add straight into the input's gradient.
class View : public Node {
public:
    /// Where the elements lie in a row-major array of the input's shape.
    Layout map;
    /// Set for a small part of an update, whose whole gradient should exist only when its turn
    /// comes.
    bool buffered = false;

    View(const char* op, const Layout& layout)
        : Node(Role::view, layout.shape), map(layout), op_(op) {}

    std::string name() const override { return op_; }

private:
    const char* op_;
};

/// The order of the derivatives that will be taken through a node, if they are not plain gradients.
inline int order_of(const Node* node) {
    return node != nullptr ? static_cast<int>(node->lineage.order) : 0;
}

inline Leaf* as_leaf(Node* node) {
    return node != nullptr && node->role == Node::Role::leaf ? static_cast<Leaf*>(node) : nullptr;
}

/// A value, and the node that its gradient goes to if it needs one.
struct Handle {
    ArrayRef value{};
    NodeRef node{};

    Slot into_slot() && { return {value.leak(), node.leak(), 0}; }
};

template <class N>
NodeRef upcast(Ref<N> node) {
    return NodeRef::adopt(node.leak());
}

}}  // namespace xg::detail::XGRAD_ISA
