// Executor: a Graph at fixed shapes, as lists of tasks whose arrays all have fixed places.
//
// A task finds its arrays in a table of pointers. Each pointer is an offset from one of a few
// bases, so an Executor is immutable, and any number of calls can run it on memory of their own.
#pragma once

#include <xgrad/core/array.hpp>

#include <functional>
#include <span>

namespace xg::detail { inline namespace XGRAD_ISA {

/// The number of an entry in the table of pointers.
using Pin = std::uint32_t;

/// What the tasks of one call work on.
struct Workspace {
    void** table;
    /// For each source, whether its gradient holds garbage, and must be written and not added to.
    const bool* blank;
    /// For each array op, what it has saved; null if no backward follows.
    PoolVector<ArrayRef>* saved;
    /// Whether backward computes the closing sums, in the same pass as their gradients.
    bool fuses;
    /// In a stream: the frames of this block, and the number of its first.
    Index frames = 0;
    Index clock = 0;

    template <class T>
    T* at(Pin pin) const {
        return static_cast<T*>(table[pin]);
    }

    /// Consecutive entries.
    template <class T>
    T* const* from(Pin pin) const {
        return static_cast<T* const*>(static_cast<const void*>(table + pin));
    }
};

using Task = std::function<void(const Workspace&)>;

struct Executor {
    /// The bases. Those of the sources follow, each one's value and then its gradient.
    enum Base : std::uint32_t {
        nowhere,  // constants, whose offset is their address
        kept,     // what forward leaves for backward
        scratch,  // forward's other results, and then backward's gradients
        result,
        seed,  // the result's gradient, which is only read
        first_source,
    };

    static std::uint32_t value_of(std::size_t source) {
        return static_cast<std::uint32_t>(first_source + 2 * source);
    }
    static std::uint32_t gradient_of(std::size_t source) { return value_of(source) + 1; }

    struct Pointer {
        Pin pin;
        std::uintptr_t offset;  // in bytes
    };

    std::vector<std::vector<Pointer>> pointers;  // for each base
    Index pins = 0;
    Index kept_bytes = 0;
    Index forward_bytes = 0;   // of scratch
    Index backward_bytes = 0;  // the same
    Index cleared_bytes = 0;   // at the start of that: small gradients, which are zeroed together
    std::size_t ops = 0;

    std::vector<Task> forward;
    /// The rest of forward, which no gradient depends on: a loss's sums, and how they add up.
    std::vector<Task> closing;
    std::vector<Task> backward;

    Shape shape;                // of the result
    std::vector<bool> reached;  // for each source, whether backward gives it a gradient
    std::vector<ArrayRef> constants;

    bool has_gradient() const { return std::ranges::find(reached, true) != reached.end(); }

    void bind(void** table, std::uint32_t base, const void* memory) const {
        for (const Pointer& pointer : pointers[base]) {
            table[pointer.pin] =
                reinterpret_cast<void*>(reinterpret_cast<std::uintptr_t>(memory) + pointer.offset);
        }
    }

    static void run(const std::vector<Task>& tasks, const Workspace& space) {
        for (const Task& task : tasks) {
            task(space);
        }
    }
};

}}  // namespace xg::detail::XGRAD_ISA
