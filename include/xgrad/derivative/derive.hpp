// Reverse and forward mode with a graph, both by a RecordedSweep.
#pragma once

#include <xgrad/derivative/jacobian.hpp>
#include <xgrad/derivative/recorded_sweep.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

template <class Device>
ArrayRef zeros_as(const Array& like) {
    return with_real(like.dtype, [&](auto zero) {
        return filled<decltype(zero), Device>("grad", like.shape(), zero);
    });
}

/// The same value as a new array and, if it has a node, a new node.
template <class Device>
Handle renewed(const Handle& x) {
    const Layout whole = dense_layout(x.value->shape());
    return with_real(x.value->dtype,
                     [&]<class T>(T /*type*/) { return part_at<T, Device>(x, whole); });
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

template <class T, class Device>
Pullback<T, Device> pushforward(const Recording<T, Device>& call) {
    Transpose<Device> transpose(call.op(), call.output(), call.input().node.get(),
                                RunMode::value_only);
    return {call.op(), std::move(transpose.gradient), std::move(transpose.u)};
}

XGRAD_REALS_COMPILED_ONCE(DERIVATIVE, pushforward)

}}  // namespace xg::detail::XGRAD_ISA
