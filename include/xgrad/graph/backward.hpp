// The ways to ask for gradients: backward, grad, vjp and value_and_grad.
#pragma once

#include <xgrad/graph/expression.hpp>

#include <ranges>
#include <tuple>

namespace xg::detail { inline namespace XGRAD_ISA {

template <class T, class Device>
ArrayRef unit_seed(std::string_view op, const Shape& root, const char* remedy) {
    if (root.elements() != 1) {
        fail<ShapeError>(
            {op, ": the root must be a scalar, got ", root, "; reduce it, or ", remedy});
    }
    return filled<T, Device>(op, root, 1);
}

/// A seed or a tangent for `like`, with its graph if it has one.
template <class Like, class A>
Handle checked_along(std::string_view op, std::string_view name, const Like& like, A&& along) {
    using C = Common<Like, A>;
    Handle handle = capture<typename C::T, typename C::Device>(std::forward<A>(along));
    require_shape(op, name, like.shape(), handle.value->shape());
    return handle;
}

template <class Root, class Seed>
ArrayRef checked_seed(std::string_view op, const Root& root, Seed&& seed) {
    const NoGrad guard;
    return checked_along(op, "seed", root, std::forward<Seed>(seed)).value;
}

inline void require_untraced_root(std::string_view op, const Handle& root) {
    if (root.value->traced) {
        fail<GraphError>({op,
                          " cannot be traced: use create_graph, or trace the function alone and "
                          "differentiate its result"});
    }
}

inline void require_target(std::string_view op, std::size_t position, const Node* target) {
    if (target == nullptr) {
        fail<GraphError>(
            {op, ": Var ", position,
             " is a constant or a frozen leaf, so the graph holds no gradient for it"});
    }
}

inline void require_graph(std::string_view op, const Handle& root) {
    if (!root.node && !modes().recording) {
        fail<GraphError>({op,
                          ": the root has no graph, and NoGrad is active; compute it before the "
                          "guard, or use value_and_grad, which records under one"});
    }
}

template <class T, class Device>
[[gnu::noinline]] Tensor<T, Device> run_backward(Handle root, Array& seed) {
    require_untraced_root("backward", root);
    require_untraced("backward", seed);
    if (root.node) {
        Sweep sweep("backward", *root.node, {});
        if (sweep.reaches_goal()) {
            if (!root.node->pending.load(std::memory_order_acquire)) {
                root.node = {};
            }
            run_sweep<T, Device>(sweep, seed);
            if (root.node) {
                root.node->complete();
            }
            return wrap<Tensor<T, Device>>(std::move(root));
        }
    }
    fail<GraphError>(
        {"backward: the root depends on no Var that needs a gradient; it is a "
         "constant, was computed under NoGrad, or all its leaves are frozen"});
}

XGRAD_REALS_COMPILED_ONCE(ENGINE, run_backward)

/// The root of a sweep that will run at once, and whose value may be left for it to compute.
template <class A>
Handle capture_root(A&& root) {
    if constexpr (Lazy<A>) {
        return run_expression(std::forward<A>(root), RunMode::with_backward);
    } else {
        return root.is_leaf() || !root.requires_grad() ? handle_of(root) : Access::parts(root);
    }
}

/// The gradients of a root with respect to `vars`, which it need not depend on. The nodes of
/// scopes before `scope` count as constants.
template <class T, class Device, class... Vars>
std::tuple<Tensor<typename Vars::value_type, typename Vars::device_type>...> gradients_of(
    std::string_view op, std::uint64_t scope, const Handle& root, Array& seed,
    const Vars&... vars) {
    require_untraced_root(op, root);
    require_untraced(op, seed);
    const std::array<Node*, sizeof...(Vars)> targets{handle_of(vars).node.get()...};
    for (std::size_t i = 0; i < targets.size(); ++i) {
        require_target(op, i, targets[i]);
    }
    require_graph(op, root);
    if (!root.node) {
        return {zeros_like(vars)...};
    }
    Sweep sweep(op, *root.node, {.kind = Goal::Kind::targets, .targets = targets, .scope = scope});
    run_sweep<T, Device>(sweep, seed);
    return {Access::make<Tensor<typename Vars::value_type, typename Vars::device_type>>(
        sweep.gradient_of<typename Vars::value_type, typename Vars::device_type>(
            *Access::parts(vars).node))...};
}

template <class A>
concept IsVar = HoldsVar<A> && !Lazy<A>;

}}  // namespace xg::detail::XGRAD_ISA

namespace xg { inline namespace XGRAD_ISA {

/// Adds the gradient of a scalar to each leaf's `grad()`, frees the graph and returns the value.
/// For `sum(e)`, `mean(e)` and sums of their multiples, value and gradients take one pass over `e`.
/// `ShapeError` if the root has several elements; `GraphError` if its graph is freed or missing.
template <detail::HoldsVar A>
auto backward(A&& loss) {
    using C = detail::Common<A>;
    const auto seed = detail::unit_seed<typename C::T, typename C::Device>("backward", loss.shape(),
                                                                           "pass a seed");
    return detail::run_backward<typename C::T, typename C::Device>(
        detail::capture_root(std::forward<A>(loss)), *seed);
}

/// As above, for the scalar `sum(root * seed)`. `seed` has the root's shape.
template <detail::HoldsVar A, class Seed>
    requires detail::Arguments<A, Seed>
auto backward(A&& root, Seed&& seed) {
    using C = detail::Common<A>;
    const auto array = detail::checked_seed("backward", root, std::forward<Seed>(seed));
    return detail::run_backward<typename C::T, typename C::Device>(
        detail::capture_root(std::forward<A>(root)), *array);
}

/// A tuple of the gradients of a scalar with respect to `vars`, leaves or not; zeros for one that
/// it does not depend on. Keeps the graph and writes to no Var, so threads may share both.
/// `GraphError` under `NoGrad` if the root was computed there too.
template <detail::HoldsVar A, detail::IsVar... Vars>
auto grad(A&& loss, const Vars&... vars) {
    using T = typename detail::Common<A>::T;
    using Device = typename detail::Common<A>::Device;
    const auto seed = detail::unit_seed<T, Device>("grad", loss.shape(), "use vjp with a seed");
    return detail::gradients_of<T, Device>("grad", 0, detail::capture_root(std::forward<A>(loss)),
                                           *seed, vars...);
}

/// As `grad`, for the scalar `sum(root * seed)`.
template <detail::HoldsVar A, class Seed, detail::IsVar... Vars>
    requires detail::Arguments<A, Seed>
auto vjp(A&& root, Seed&& seed, const Vars&... vars) {
    using C = detail::Common<A>;
    const auto array = detail::checked_seed("vjp", root, std::forward<Seed>(seed));
    return detail::gradients_of<typename C::T, typename C::Device>(
        "vjp", 0, detail::capture_root(std::forward<A>(root)), *array, vars...);
}

/// A tuple of Tensors: the scalar `f(x...)`, then its gradient for each argument. `f` takes
/// `const Var<T>&`; the Vars that it captures count as constants. It works under `NoGrad` too.
template <class F, detail::ArrayLike... A>
auto value_and_grad(F&& f, const A&... arguments) {
    using C = detail::Common<A...>;
    const std::uint64_t scope =
        detail::tracer() == nullptr ? detail::new_scope() : detail::modes().scope;
    const detail::Override<bool> recording(detail::modes().recording, true);
    const detail::Override<std::uint64_t> scoped(detail::modes().scope, scope);
    return [&](const auto&... leaves) {
        const auto loss = detail::as_var<C>(f(leaves...));
        const auto seed = detail::unit_seed<typename C::T, typename C::Device>(
            "value_and_grad", loss.shape(), "use vjp with a seed");
        const auto gradients = detail::gradients_of<typename C::T, typename C::Device>(
            "value_and_grad", scope, detail::capture_root(loss), *seed, leaves...);
        return std::tuple_cat(std::tuple(loss.value()), gradients);
    }(Var<typename C::T, typename C::Device>(detail::eager<C>(arguments).value())...);
}

/// `value_and_grad` of one vector, for a host's own optimiser or sampler: returns `f(x)` and
/// writes the gradient. Takes spans or other contiguous ranges; `ShapeError` if their sizes differ.
template <class F, std::ranges::contiguous_range In, std::ranges::contiguous_range Out>
auto value_and_grad_into(F&& f, const In& x, Out&& gradient) {
    using T = std::ranges::range_value_t<In>;
    const std::span<const T> in(x);
    const std::span<T> out(gradient);
    detail::require_shape("value_and_grad_into", "the gradient", {in.size()}, {out.size()});
    const auto point = detail::generate<T, Cpu>("value_and_grad_into", {in.size()},
                                                [&](detail::Index i) { return in.data()[i]; });
    const auto [value, result] = value_and_grad(std::forward<F>(f), point);
    result.copy_to(out);
    return value.item();
}

}}  // namespace xg::XGRAD_ISA
