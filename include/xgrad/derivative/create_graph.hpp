// grad, vjp and jvp with create_graph: derivatives that are Vars, and can be differentiated again.
#pragma once

#include <xgrad/graph/backward.hpp>

namespace xg {

/// The type of `create_graph`.
struct CreateGraph {
    explicit CreateGraph() = default;
};

/// Asks for a derivative that has a graph of its own.
inline constexpr CreateGraph create_graph{};

}  // namespace xg

namespace xg::detail { inline namespace XGRAD_ISA {

/// The gradients of y by each x from the seed `along`, or y's tangent as the one x moves `along`.
template <class Device>
PoolVector<Handle> derive(std::string_view op, bool forward, const Handle& y,
                          std::span<const Handle> x, const Handle& along);

template <class Device, class... Vars>
std::tuple<Vars...> recorded_gradients(std::string_view op, const Handle& root, const Handle& seed,
                                       const Vars&... vars) {
    static_assert((OnDevice<Vars, Device> && ...), "these Vars are on different devices");
    const std::array<Handle, sizeof...(Vars)> targets{handle_of(vars)...};
    PoolVector<Handle> results = derive<Device>(op, false, root, targets, seed);
    auto next = results.begin();
    return std::tuple<Vars...>{wrap<Vars>(std::move(*next++))...};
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
