// Sweep: runs a plan backward, and gives each node the places to add its inputs' gradients into.
#pragma once

#include <xgrad/backend/cpu/backend.hpp>
#include <xgrad/graph/long_gradients.hpp>

#include <optional>

namespace xg::detail { inline namespace XGRAD_ISA {

/// For a node whose backward has thrown: no gradient may be left holding garbage.
template <class T, class Device>
void clear_unset(std::span<const Target<T>> sinks) {
    for (const Target<T>& sink : sinks) {
        fill_on<Device>(sink.data, sink.unset ? sink.layout->size : 0, T{0});
    }
}

/// A node's `backward` asks for sinks, adds into them, and ends with `settle`.
class Sweep : public Plan {
public:
    using Plan::Plan;

    /// Whether the root leads to anything that is wanted.
    bool reaches_goal() const { return entries.front().needed; }

    template <class T, class Device>
    void run(Array& seed) {
        ArrayRef dense = contiguous<T, Device>(seed);
        if (kind() == Goal::Kind::leaves && entries.front().wanted) {
            Backend<Device>::add(*dense, open<T, Device>({0}, dense->size()));
        } else {
            entries.front().gradient = {std::move(dense), true};
            visit_all();
        }
    }

    /// After `run`: the gradient of a wanted node, or zeros.
    template <class T, class Device>
    ArrayRef gradient_of(const Node& node) const {
        const std::uint32_t entry = find(node);
        return entry != none && entries[entry].gradient.set
                   ? entries[entry].gradient.array
                   : filled<T, Device>("grad", node.shape, 0);
    }

    /// Forgets the targets' gradients, so that it can run from another seed.
    void reset() {
        for (Entry& entry : entries) {
            entry.gradient = {};
            entry.claimed_by = none;
        }
    }

    /// A sink for every input of a pass over `size` elements. Sinks may overlap.
    template <class T, class Device>
    void sinks(Index size, std::span<Target<T>> targets) {
        // A buffer may be left for the pass to clear tile by tile only if nothing writes ahead of
        // the tiles, so partial and strided sinks go first and clear theirs whole.
        std::uint32_t deferred = 0;
        for (std::size_t i = 0; i < targets.size(); ++i) {
            if (!needs(i)) {
                targets[i] = {};
            } else if (modes().detecting) {
                targets[i] = late_sink<T, Device>(i);
            } else if (const Place place = locate(i); is_first_write(place, size)) {
                deferred |= std::uint32_t{1} << i;
            } else {
                open<T, Device>(place, -1, targets[i]);
            }
        }
        for (; deferred != 0; deferred &= deferred - 1) {
            const auto i = static_cast<std::size_t>(std::countr_zero(deferred));
            open<T, Device>(locate(i), size, targets[i]);
        }
    }

    /// The same for inputs of rank 0. Those that need no gradient get `discarded`.
    template <class T, class Device>
    void scalar_sinks(std::span<T*> sinks, T* discarded) {
        const std::uint32_t* const edges = edges_of(running_);
        for (std::size_t i = 0; i < sinks.size(); ++i) {
            if (edges[i] == none) {
                sinks[i] = discarded;
                continue;
            }
            Entry& entry = entries[edges[i]];
            Gradient& buffer = entry.buffer();
            if (entry.is_view || modes().detecting) {
                sinks[i] = irregular_scalar_sink<T, Device>(i);
                continue;
            }
            if (!buffer.array && spare_ && spare_->dtype == dtype_of<T> &&
                spare_->residence == Residence::pool && entry.leaf_gradient == nullptr) {
                buffer.array = std::move(spare_);
            }
            if (!buffer.array || !buffer.array->writable()) {
                sinks[i] = irregular_scalar_sink<T, Device>(i);
                continue;
            }
            sinks[i] = buffer.array->data<T>();
            if (!std::exchange(buffer.set, true)) {
                *sinks[i] = 0;
            }
        }
    }

    /// A sink that overlaps no other of this node's. It is row-major unless `accepts` its layout.
    /// If the caller can write `size` elements, it may be left unset.
    template <class T, class Device, class Accepts>
    Target<T> exclusive_sink(std::size_t position, Accepts accepts, Index size = -1) {
        Place place = locate(position);
        if (place.layout != nullptr && !place.layout->dense && !accepts(*place.layout)) {
            place = {input(running_, position)};
        }
        if (modes().detecting ||
            std::exchange(entries[place.entry].claimed_by, running_) == running_) {
            return late_sink<T, Device>(position);
        }
        return open<T, Device>(place, size);
    }

    /// Where single rows of an input's gradient go if it is a sparse leaf; otherwise null.
    SparseRows* sparse_sink(std::size_t position) const {
        if (!needs(position)) {
            return nullptr;
        }
        const Entry& entry = entries[input(running_, position)];
        return entry.leaf_gradient != nullptr ? as_leaf(entry.node.get())->sparse.get() : nullptr;
    }

    /// Hands a finished row-major gradient to an input.
    void give(std::size_t position, ArrayRef gradient) {
        late_.push_back({position, std::move(gradient)});
    }

    /// The running node's gradient to write to: its own buffer if nothing else will read that.
    template <class T, class Device>
    ArrayRef take_gradient() {
        Entry& entry = entries[running_];
        ArrayRef& array = entry.gradient.array;
        return entry.wanted || !array->writable() ? clone<T, Device>(*array) : std::move(array);
    }

    /// Adds a view's own buffer into its input's gradient.
    template <class T, class Device>
    void pass_through(const Array& gradient) {
        Backend<Device>::add(gradient, open<T, Device>(place_of_view(running_), gradient.size()));
    }

    /// Adds in the late gradients, unless `DetectAnomaly` finds a NaN among them.
    template <class T, class Device>
    void settle(const Array& gradient) {
        if (!late_.empty()) {
            add_late_gradients<T, Device>(gradient);
        }
    }

private:
    /// Runs each node that has a gradient.
    [[gnu::noinline]] void visit_all() {
        std::optional<LongGradients> long_gradients;
        if (order.size() >= LongGradients::many) {
            long_gradients.emplace(*this);
        }
        for (std::size_t left = order.size(); left-- > 0;) {
            running_ = order[left];
            if (long_gradients) {
                long_gradients->reach(running_);
            }
            Entry& entry = entries[running_];
            Node& node = *entry.node;
            if (entry.gradient.set && (!entry.wanted || leads_on())) {
                node.backward(*this, *entry.gradient.array);
            }
            if (!entry.wanted) {
                if (entry.gradient.set && node.shape.empty() && !spare_) {
                    spare_ = std::move(entry.gradient.array);
                }
                entry.gradient = {};
            }
            if (kind() != Goal::Kind::targets && !node.in_expression) {
                node.free();
            }
            if (kind() == Goal::Kind::leaves) {
                entry.node = {};
            }
        }
    }

    struct LateGradient {
        std::size_t position;
        ArrayRef gradient;
    };

    template <class T, class Device>
    [[gnu::noinline]] T* irregular_scalar_sink(std::size_t position) {
        return (modes().detecting ? late_sink<T, Device>(position)
                                  : open<T, Device>(locate(position)))
            .data;
    }

    Gradient& buffer_of(const Place& place) { return entries[place.entry].buffer(); }

    /// Whether `size` elements in order are the whole of a buffer that nothing was added to yet.
    bool is_first_write(const Place& place, Index size) {
        return !buffer_of(place).set &&
               (place.layout == nullptr || (place.layout->dense && place.layout->size == size)) &&
               entries[place.entry].node->size() == size;
    }

    /// A target at a place. If the caller will write `size` elements, it may be left unset.
    template <class T, class Device>
    Target<T> open(const Place& place, Index size = -1) {
        Target<T> target;
        open<T, Device>(place, size, target);
        return target;
    }

    /// The same in place, since a wide copy of what narrow stores have just written would stall.
    template <class T, class Device>
    [[gnu::noinline]] void open(const Place& place, Index size, Target<T>& target) {
        const bool unset = size >= 0 && is_first_write(place, size);
        Gradient& buffer = buffer_of(place);
        if (!buffer.array || !buffer.array->writable()) {
            const Entry& entry = entries[place.entry];
            const auto lifetime =
                &buffer == &entry.gradient ? pool::Lifetime::passing : pool::Lifetime::lasting;
            buffer.array = buffer.set
                               ? clone<T, Device>(*buffer.array)
                               : allocate<T, Device>("backward", entry.node->shape, lifetime);
        }
        T* data = buffer.array->data<T>();
        if (!std::exchange(buffer.set, true) && !unset) {
            fill_on<Device>(data, buffer.array->size(), T{0});
        }
        target = {data + place.offset,
                  place.layout != nullptr ? place.layout : &buffer.array->layout, unset};
    }

    /// A private buffer that `settle` adds into the real one.
    template <class T, class Device>
    [[gnu::noinline]] Target<T> late_sink(std::size_t position) {
        const Shape& shape = entries[input(running_, position)].node->shape;
        give(position, filled<T, Device>("backward", shape, 0));
        return target_of<T>(*late_.back().gradient);
    }

    template <class T, class Device>
    [[gnu::noinline]] void add_late_gradients(const Array& gradient) {
        for (const LateGradient& taken : late_) {
            if (modes().detecting && Backend<Device>::template has_nan<T>(*taken.gradient)) {
                entries[running_].node->blame_nan(gradient);
            }
        }
        for (LateGradient& taken : late_) {
            const Place place = locate(taken.position);
            Entry& entry = entries[place.entry];
            if (place.layout == nullptr && entry.leaf_gradient == nullptr && !entry.gradient.set &&
                taken.gradient->writable()) {
                entry.gradient = {std::move(taken.gradient), true};
            } else {
                Backend<Device>::add(*taken.gradient,
                                     open<T, Device>(place, taken.gradient->size()));
            }
        }
        late_.clear();
    }

    PoolVector<LateGradient> late_;
    ArrayRef spare_;  // of rank 0: the gradient of a node that has run, for the next to take
};

template <class T, class Device>
[[gnu::noinline]] void run_sweep(Sweep& sweep, Array& seed) {
    sweep.run<T, Device>(seed);
}

XGRAD_REALS_COMPILED_ONCE(ENGINE, run_sweep)

}}  // namespace xg::detail::XGRAD_ISA
