// Var: a value together with its place in the graph.
#pragma once

#include <xgrad/core/factories.hpp>
#include <xgrad/graph/view.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

/// What can become a Tensor of this type without losing a graph.
template <class A, class Result>
concept DataFor =
    XtensorExpression<A> || LazyOf<A, Result> || std::same_as<std::remove_cvref_t<A>, Result>;

/// The value of a Tensor or Var, and the node that its gradient goes to, neither of them counted.
/// Frozen leaves give no node.
template <class A>
Slot slot_of(const A& a) {
    Slot slot{&Access::array(a), nullptr, 0};
    if constexpr (HoldsVar<A>) {
        Node* const node = Access::parts(a).node.get();
        const Leaf* leaf = as_leaf(node);
        if (tracer() != nullptr && a.is_leaf()) [[unlikely]] {
            if (const Handle* stand_in = graph_tracer().stand_in(*leaf)) {
                return {stand_in->value.get(), stand_in->node.get(), 0};
            }
        }
        slot.node = leaf == nullptr || leaf->requires_grad ? node : nullptr;
    }
    return slot;
}

/// A snapshot of the same.
template <class A>
[[gnu::noinline]] Handle handle_of(const A& a) {
    const Slot slot = slot_of(a);
    return {ArrayRef::share(slot.value), NodeRef::share(slot.node)};
}

}}  // namespace xg::detail::XGRAD_ISA

namespace xg { inline namespace XGRAD_ISA {

/// A handle to a value whose gradient can be taken. Assignment rebinds this handle alone; the
/// const functions that change a leaf reach all its copies.
template <class T, class Device = Cpu>
class Var : public detail::sealed::Shaped<Var<T, Device>, detail::sealed::VarTag> {
    static_assert(detail::Floating<T>, "a Var holds float or double");

public:
    using value_type = T;
    using device_type = Device;

    /// An empty constant, of shape `[0]`.
    Var() = default;

    /// A new leaf, from a Tensor or from an expression that has no Var in it.
    template <detail::DataFor<Tensor<T, Device>> A>
    explicit Var(A&& data) {
        Tensor<T, Device> value(std::forward<A>(data));
        parts_.node = upcast(detail::Node::make<detail::Leaf>(0, detail::handle_of(value).value));
    }

    /// A new scalar leaf.
    template <detail::Arithmetic V>
    explicit Var(V number) : Var(full<T, Device>({}, number)) {}

    /// A new leaf with `values` in row-major order.
    Var(const Shape& shape, const std::vector<T>& values) : Var(Tensor<T, Device>(shape, values)) {}

    /// Runs and records an expression that has a Var in it.
    template <detail::LazyOf<Var> E>
    Var(E&& expression) : Var(std::forward<E>(expression).eval()) {}

    Var(const Var&) = default;
    Var(Var&&) noexcept = default;
    Var& operator=(const Var&) & = default;
    Var& operator=(Var&&) & noexcept = default;
    ~Var() = default;

    /// The value as it is now. Later changes to a leaf do not reach it.
    Tensor<T, Device> value() const { return tensor(detail::handle_of(*this).value); }

    /// The only element. `ShapeError` unless there is exactly one.
    T item() const { return value().item(); }

    /// A view of one index of the first axis; negatives wrap.
    Var operator[](detail::Integer index) const {
        return {detail::Access{},
                detail::view_of<T, Device>(
                    "index", std::array<detail::Index, 1>{index}, detail::handle_of(*this),
                    [&](const detail::Layout& base) { return subscript_layout(base, index); })};
    }

    /// One element as a Var of shape `[]`, by an index for every axis; negatives wrap. `IndexError`
    /// otherwise.
    template <detail::Whole... Position>
    Var operator()(Position... position) const {
        if (sizeof...(position) != this->rank()) {
            detail::fail<IndexError>({"operator(): shape ", this->shape(), " needs ", this->rank(),
                                      " indices, got ", sizeof...(position)});
        }
        [[maybe_unused]] std::size_t axis = 0;
        ((detail::resolve_index("operator()", detail::Integer(position), axis, this->shape(axis)),
          ++axis),
         ...);
        Var element = *this;
        ((element = element[position]), ...);
        return element;
    }

    /// The Var itself, so that generic code can treat it as it would an expression.
    Var eval() const { return *this; }

    bool is_leaf() const { return !parts_.value && parts_.node; }

    /// False for constants and frozen leaves.
    bool requires_grad() const {
        return is_leaf() ? as_leaf(parts_.node.get())->requires_grad
                         : static_cast<bool>(parts_.node);
    }

    // The rest are for leaves, and throw `GraphError` on any other Var.

    /// The sum of the gradients since `zero_grad`; zeros at first.
    Tensor<T, Device> grad() const {
        const detail::Leaf& node = leaf("grad");
        Tensor<T, Device> result =
            node.gradient.set ? tensor(node.gradient.array) : zeros<T, Device>(this->shape());
        if constexpr (!detail::IsCuda<Device>) {
            if (node.has_sparse_rows()) {
                node.sparse->add_to(result.mutable_data().data());
            }
        }
        return result;
    }

    /// Resets the gradient, and keeps its memory for the next backward.
    void zero_grad() const { leaf("zero_grad").clear_gradient(); }

    /// Replaces the value by one of the same shape, or fills it with a number. Records nothing.
    template <class A>
    void set_value(A&& value) const {
        detail::Leaf& node = leaf("set_value");
        node.value = fitted("set_value", std::forward<A>(value));
        ++node.version;
    }

    /// Replaces the gradient, as `set_value` does the value.
    template <class A>
    void set_grad(A&& gradient) const {
        detail::Leaf& node = leaf("set_grad");
        detail::ArrayRef array =
            detail::contiguous<T, Device>(*fitted("set_grad", std::forward<A>(gradient)));
        node.clear_gradient();
        node.gradient = {std::move(array), true};
    }

    /// A frozen leaf counts as a constant, and optimisers skip it.
    void set_requires_grad(bool requires_grad) const {
        leaf("set_requires_grad").requires_grad = requires_grad;
    }

    friend std::ostream& operator<<(std::ostream& out, const Var& var) {
        return out << var.value();
    }

private:
    friend detail::Access;

    Var(detail::Access /*key*/, detail::Handle parts) : parts_(std::move(parts)) {}

    static Tensor<T, Device> tensor(detail::ArrayRef array) {
        return detail::Access::make<Tensor<T, Device>>(std::move(array));
    }

    detail::Array& array() const {
        if (parts_.value) {
            if (parts_.node && parts_.node->pending.load(std::memory_order_acquire)) {
                parts_.node->complete();
            }
            return *parts_.value;
        }
        return parts_.node ? *as_leaf(parts_.node.get())->value : detail::empty_array<T>();
    }

    const Shape& stored_shape() const { return parts_.node ? parts_.node->shape : array().shape(); }

    detail::Leaf& leaf(std::string_view op) const {
        if (!is_leaf()) {
            detail::fail<GraphError>(
                {op, ": this Var is ", parts_.node ? "the result of an op" : "a constant",
                 ", not a leaf; update a leaf with set_value, since assignment rebinds it, or "
                 "use xg::grad for the gradient of an intermediate"});
        }
        if (parts_.node->lineage.scope != detail::modes().scope) {
            detail::require_no_tracer(op,
                                      "a Function only computes its result; do this outside it");
        }
        return *as_leaf(parts_.node.get());
    }

    template <class A>
    detail::ArrayRef fitted(std::string_view op, A&& source) const {
        Tensor<T, Device> value;
        if constexpr (detail::Arithmetic<A>) {
            value = full<T, Device>(this->shape(), source);
        } else if constexpr (detail::Native<A>) {
            static_assert(std::same_as<decltype(source.value()), Tensor<T, Device>>,
                          "this value differs from the Var in type or device: use xg::cast or to");
            value = std::forward<A>(source).value();
        } else {
            value = source;
        }
        detail::require_shape(op, "the argument", this->shape(), value.shape());
        return detail::handle_of(value).value;
    }

    detail::Handle parts_;  // a leaf's value is in its node, where all copies see it
};

template <class T, class Device>
Var(const Tensor<T, Device>&) -> Var<T, Device>;

template <detail::Lazy E>
Var(const E&) -> Var<typename E::value_type, typename E::device_type>;

/// A Var that needs no gradient, such as the start of a loop's state. Takes a Tensor, a Var or an
/// expression; no gradient flows back through it.
template <detail::Native A>
auto constant(A&& data) {
    using Plain = std::remove_cvref_t<A>;
    return detail::Access::make<Var<typename Plain::value_type, typename Plain::device_type>>(
        detail::handle_of(std::forward<A>(data).value()));
}

/// A constant from a float or double xtensor expression or number.
template <class A>
    requires(detail::XtensorExpression<A> || detail::Floating<A>)
auto constant(const A& data) {
    if constexpr (detail::Floating<A>) {
        return constant(Tensor<A>(data));
    } else {
        return constant(Tensor<typename A::value_type>(data));
    }
}

/// A constant Var with the value of `x`.
template <detail::Native A>
auto detach(A&& x) {
    return constant(std::forward<A>(x));
}

}}  // namespace xg::XGRAD_ISA
