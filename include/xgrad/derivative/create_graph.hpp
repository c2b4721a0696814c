// grad, vjp and jvp with create_graph: derivatives that are Vars, and can be differentiated again.
#pragma once

#include <xgrad/derivative/recorded_sweep.hpp>

namespace xg {

/// The type of `create_graph`.
struct CreateGraph {
    explicit CreateGraph() = default;
};

/// Asks for a derivative that has a graph of its own.
inline constexpr CreateGraph create_graph{};

}  // namespace xg

namespace xg::detail { inline namespace XGRAD_ISA {

template <class Device>
ArrayRef zeros_as(const Array& like) {
    return like.dtype == Dtype::float64 ? filled<double, Device>("grad", like.shape(), 0)
                                        : filled<float, Device>("grad", like.shape(), 0);
}

/// The same value as a new array and, if it has a node, a new node.
template <class Device>
Handle renewed(const Handle& x) {
    const Layout whole = dense_layout(x.value->shape());
    return x.value->dtype == Dtype::float64 ? part_at<double, Device>(x, whole)
                                            : part_at<float, Device>(x, whole);
}

/// Forward mode needs no rules of its own. For any u, the gradient Jᵀ·u is linear in u, so its own
/// gradient by u, from a seed v, is J·v.
template <class Device>
struct Transpose {
    Handle u;
    Handle gradient;  // null if y does not depend on x

    Transpose(std::string_view op, const Handle& y, Node* x, RunMode mode)
        : u{zeros_as<Device>(*y.value)} {
        u.node = Origin::of(*u.value);
        u.node->lineage.scope = new_scope();
        const Override<bool> quiet(modes().detecting, false);  // the values mean nothing
        gradient = RecordedSweep<Device>::run(op, y, u, {&x, 1}, x->lineage.scope, mode)[0];
    }
};

/// The gradients of y by each x from the seed `along`, or y's tangent as the one x moves `along`.
template <class Device>
[[gnu::noinline]] PoolVector<Handle> derive(std::string_view op, bool forward, const Handle& y,
                                            std::span<const Handle> x, const Handle& along) {
    PoolVector<Node*> targets;
    std::uint64_t scope = ~std::uint64_t{0};
    for (const Handle& target : x) {
        require_target(op, targets.size(), target.node.get());
        targets.push_back(target.node.get());
        scope = std::min(scope, target.node->lineage.scope);
    }
    require_graph(op, y);

    // A trace keeps the request and not its steps, which depend on shapes that may be dynamic.
    PoolVector<Handle> results;
    Tracer* const tracing = tracer();
    {
        const Override<Tracer*> untraced(this_thread().tracer, nullptr);
        if (forward) {
            const Transpose<Device> transpose(op, y, targets[0], RunMode::normal);
            Node* const u = transpose.u.node.get();
            results = RecordedSweep<Device>::run(op, transpose.gradient, along, {&u, 1},
                                                 u->lineage.scope, RunMode::normal);
        } else {
            results = RecordedSweep<Device>::run(op, y, along, targets, scope, RunMode::normal);
        }
    }
    for (std::size_t i = 0; i < results.size(); ++i) {
        if (!results[i].value) {
            results[i].value = zeros_as<Device>(*(forward ? y : x[i]).value);
        } else if (tracing != nullptr || y.value->traced) {
            results[i] = renewed<Device>(results[i]);
        }
        if (tracing == nullptr && y.value->traced) {
            mark_untold(*results[i].value);
        }
    }
    if (tracing != nullptr) {
        graph_tracer().derivative(forward, y, x, along, results, derive<Device>);
    }
    return results;
}

XGRAD_COMPILED_ONCE(DERIVATIVE, derive<Cpu>)

template <class Device, class... Vars>
std::tuple<Vars...> recorded_gradients(std::string_view op, const Handle& root, const Handle& seed,
                                       const Vars&... vars) {
    static_assert((OnDevice<Vars, Device> && ...), "these Vars are on different devices");
    const std::array<Handle, sizeof...(Vars)> targets{handle_of(vars)...};
    PoolVector<Handle> results = derive<Device>(op, false, root, targets, seed);
    auto next = results.begin();
    return std::tuple<Vars...>{wrap<Vars>(std::move(*next++))...};
}

/// A seed or a tangent for `like`, with its graph if it has one.
template <class Like, class A>
Handle checked_along(std::string_view op, std::string_view name, const Like& like, A&& along) {
    using C = Common<Like, A>;
    Handle handle = capture<typename C::T, typename C::Device>(std::forward<A>(along));
    require_shape(op, name, like.shape(), handle.value->shape());
    return handle;
}

}}  // namespace xg::detail::XGRAD_ISA

namespace xg { inline namespace XGRAD_ISA {

/// As `grad`, but a tuple of Vars, which can be used and differentiated as any other.
template <detail::HoldsVar A, detail::IsVar... Vars>
auto grad(CreateGraph /*tag*/, A&& loss, const Vars&... vars) {
    using C = detail::Common<A>;
    const detail::Handle seed{detail::unit_seed<typename C::T, typename C::Device>(
        "grad", loss.shape(), "use vjp with a seed")};
    return detail::recorded_gradients<typename C::Device>(
        "grad", detail::capture_root(std::forward<A>(loss)), seed, vars...);
}

/// As `vjp`, but a tuple of Vars. They depend on `seed` too, if that is a Var.
template <detail::HoldsVar A, class Seed, detail::IsVar... Vars>
    requires detail::Arguments<A, Seed>
auto vjp(CreateGraph /*tag*/, A&& root, Seed&& seed, const Vars&... vars) {
    const detail::Handle along =
        detail::checked_along("vjp", "seed", root, std::forward<Seed>(seed));
    return detail::recorded_gradients<typename detail::Common<A>::Device>(
        "vjp", detail::capture_root(std::forward<A>(root)), along, vars...);
}

/// The tangent of `y` as `x` moves along `v`, a Tensor or a Var of x's shape. `x` is a leaf or an
/// intermediate. `GraphError` if it is a constant.
template <detail::HoldsVar A, detail::IsVar X, class V>
    requires detail::Arguments<X, V>
auto jvp(CreateGraph /*tag*/, A&& y, const X& x, V&& v) {
    using C = detail::Common<A>;
    static_assert(detail::OnDevice<X, typename C::Device>, "these Vars are on different devices");
    const detail::Handle along = detail::checked_along("jvp", "v", x, std::forward<V>(v));
    const detail::Handle target = detail::handle_of(x);
    return detail::wrap<typename C::Result>(detail::derive<typename C::Device>(
        "jvp", true, detail::capture_root(std::forward<A>(y)), {&target, 1}, along)[0]);
}

}}  // namespace xg::XGRAD_ISA
