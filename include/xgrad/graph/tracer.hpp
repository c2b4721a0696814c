// What the graph tells a running `trace_function`.
#pragma once

#include <xgrad/core/tracing.hpp>
#include <xgrad/graph/node.hpp>
#include <xgrad/graph/op.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

template <class T>
struct Kernels;
template <class T>
struct Reduce;

/// `derive`, on some device. It is handed to a tracer, so that only its users compile it.
using Deriving = PoolVector<Handle> (*)(std::string_view op, bool forward, const Handle& y,
                                        std::span<const Handle> x, const Handle& along);

class GraphTracer : public Tracer {
public:
    /// What takes the place of a parameter in the trace; null for any other leaf.
    virtual const Handle* stand_in(const Leaf& leaf) const = 0;

    virtual void statement(bool on_cuda, const Kernels<float>& kernels, const Reduce<float>* reduce,
                           std::span<const Slot> operands, const Handle& result) = 0;
    virtual void statement(bool on_cuda, const Kernels<double>& kernels,
                           const Reduce<double>* reduce, std::span<const Slot> operands,
                           const Handle& result) = 0;

    /// `op` is an `Op` on that device, of the element type of its outputs.
    virtual void op(bool on_cuda, std::shared_ptr<const void> op, std::span<const Handle> inputs,
                    std::span<const Handle> outputs) = 0;

    /// The derivatives that `create_graph` took of `y` by `x`, forward or backward. `along` is a
    /// tangent of the one x, or a seed for y.
    virtual void derivative(bool forward, const Handle& y, std::span<const Handle> x,
                            const Handle& along, std::span<const Handle> results,
                            Deriving deriving) = 0;

protected:
    ~GraphTracer() = default;
};

/// The thread's tracer, which must exist.
inline GraphTracer& graph_tracer() {
    return *static_cast<GraphTracer*>(tracer());
}

/// Whether an op on these operands is part of a trace, this thread's or another's.
inline bool is_traced(std::span<const Slot> operands) {
    const auto marked = [](const Slot& slot) {
        return slot.value != nullptr && slot.value->traced;
    };
    return process().tracers.load(std::memory_order_relaxed) > 0 &&
           (tracer() != nullptr || std::any_of(operands.begin(), operands.end(), marked));
}

/// Whether an op on these operands is recorded, and neither a tracer nor DetectAnomaly looks on.
inline bool is_plainly_recorded(std::span<const Slot> operands) {
    return modes().recording && !modes().detecting && !is_traced(operands);
}

inline Use use_of(const Handle& handle) {
    return {handle.value.get(), handle.node.get()};
}

}}  // namespace xg::detail::XGRAD_ISA
