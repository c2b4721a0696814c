// Signals, the values of a stream that run with time, and the tasks that move their frames.
//
// With input frame t, a signal gives its element t + lead. Padding on the left raises the lead, and
// whatever reads later elements lowers it. A stream starts early enough to make every element 0.
#pragma once

#include <xgrad/backend/cpu/windows.hpp>
#include <xgrad/function/planned/planner.hpp>
#include <xgrad/ops/shape.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

struct Timing {
    Index lead = 0;
    Index extra = 0;      // its length, less the input's
    Index settled = 0;    // the same for the elements that do not depend on where the input ends
    std::string blame{};  // the op that last lowered `lead` or `settled`

    /// After elements are added to its ends, or taken off by negative counts.
    Timing moved(std::string_view op, Index before, Index after) const {
        const Index length = extra + before + after;
        return {lead + before, length, std::min(settled + before, length),
                std::min(before, after) < 0 ? std::string(op) : blame};
    }
};

struct Signal {
    Region frame;     // the first of a block, with an extent of 1 for time
    Index pitch = 0;  // from one frame to the next; 0 for a constant
    Timing timing{};
    Pin moving = Region::none;  // in a history, the entry that points to the block

    const Shape& shape() const { return frame.layout.shape; }
    Index size() const { return frame.layout.size; }
};

/// Where a task finds a signal's block.
struct Place {
    Pin pin;
    Index offset;
    Index pitch;

    template <class T>
    T* in(const Workspace& space) const {
        return space.at<T>(pin) + offset;
    }
};

/// The distance of each element from the first, in row-major order.
inline std::vector<Index> offsets_of(const Layout& layout) {
    std::vector<Index> offsets(layout.size > 0 ? 1 : 0);
    for (std::size_t axis = layout.rank(); axis-- > 0;) {
        const std::size_t count = offsets.size();
        for (std::size_t i = count; i < count * layout.extent(axis); ++i) {
            offsets.push_back(offsets[i - count] + layout.strides[axis]);
        }
    }
    return offsets;
}

template <class T>
class Signals {
public:
    /// Past the last frame, for the loops that take whole packs.
    static constexpr Index spare = 128 / sizeof(T);

    /// An element of one of several signals.
    struct Pick {
        std::size_t source;
        Index offset;
    };

    explicit Signals(Index block) : block_(block) {}

    Index block() const { return block_; }

    /// The caller's input, and then its output.
    Signal source(const Shape& shape) {
        return {planner_.source(dtype_of<T>, dense_layout(shape), false).value, size_of(shape)};
    }

    Signal constant(const Tensor<T>& value) {
        return {planner_.constant(handle_of(value).value).value};
    }

    /// Memory for a block. Its frames are row-major, and by default have no gaps.
    Signal make(const Shape& shape, const Timing& timing, Index pitch = -1) {
        pitch = pitch < 0 ? size_of(shape) : pitch;
        Region frame = memory(checked_size("Stream", {block_, pitch}) + spare);
        frame.layout = dense_layout(shape);
        lead_ = std::max(lead_, timing.lead);
        return {frame, pitch, timing};
    }

    /// Memory that lasts from block to block. It starts as zeros.
    Signal state(Index size) {
        const Region part = memory(size);
        planner_.keep(part);
        return {part};
    }

    /// Starts a task: `place` gives its arrays, and `add` its code.
    void begin() { time_ = planner_.next_forward(); }
    void add(Task task) { planner_.set_forward(time_, std::move(task)); }

    Place place(const Signal& x) {
        return x.moving != Region::none ? Place{x.moving, x.frame.layout.offset, x.pitch}
                                        : Place{planner_.pin(x.frame, time_), 0, x.pitch};
    }

    /// Writes the elements of each frame of `y`, which is row-major.
    void gather(std::span<const Signal> sources, std::span<const Pick> picks, const Signal& y) {
        struct Stretch {
            Place from;
            Index to;
            Index length;
        };
        begin();
        std::vector<Place> places;
        for (const Signal& source : sources) {
            places.push_back(place(source));
        }
        std::vector<Stretch> runs;
        for (std::size_t i = 0; i < picks.size(); ++i) {
            if (i > 0 && picks[i].source == picks[i - 1].source &&
                picks[i].offset == picks[i - 1].offset + 1) {
                ++runs.back().length;
            } else {
                runs.push_back({places[picks[i].source], static_cast<Index>(i), 1});
                runs.back().from.offset += picks[i].offset;
            }
        }
        add([runs = std::move(runs), out = place(y)](const Workspace& space) {
            for (const Stretch& run : runs) {
                copy(run.from.template in<const T>(space), run.from.pitch,
                     out.template in<T>(space) + run.to, out.pitch, space.frames, run.length);
            }
        });
    }

    /// Copies `x`, broadcast to the shape of `y`.
    void copy_into(const Signal& x, const Signal& y) {
        std::vector<Pick> picks;
        for (const Index offset : offsets_of(broadcast_layout(x.frame.layout, y.shape()))) {
            picks.push_back({0, offset});
        }
        gather({&x, 1}, picks, y);
    }

    /// `x` broadcast to row-major frames with no gaps between them.
    Signal dense(const Signal& x, const Shape& shape) {
        if (x.size() == size_of(shape) && x.frame.layout.dense && x.pitch == x.size()) {
            Signal same = x;
            same.frame.layout.make_dense(shape);
            return same;
        }
        const Signal y = make(shape, x.timing);
        copy_into(x, y);
        return y;
    }

    /// `x`, row-major, with the last `reach` frames lying before each block.
    Signal remembered(const Signal& x, Index reach) {
        if (reach == 0) {
            return x;
        }
        // Blocks are appended, and only now and then are the last frames moved back to the start.
        const Index room = std::max(reach, 4 * block_);
        const Index size = x.size();
        const Signal given = x.frame.layout.dense ? x : dense(x, x.shape());
        Signal y = state(checked_size("Stream", {reach + room, size}) + spare);
        const Region used = planner_.make(Dtype::int64, {}, false).value;
        planner_.keep(used);
        begin();
        const Place start = place(y);
        y = {{y.frame.buffer, dense_layout(x.shape())}, size, x.timing, place(y).pin};
        add([from = place(given), start, count = planner_.pin(used, time_), moving = y.moving,
             reach, room, size](const Workspace& space) {
            T* const first = start.in<T>(space);
            Index& frames = *space.at<Index>(count);
            if (frames + space.frames > room) {
                std::memmove(first, first + std::exchange(frames, 0) * size,
                             reach * size * sizeof(T));
            }
            T* const to = first + (reach + frames) * size;
            copy(from.template in<const T>(space), from.pitch, to, size, space.frames, size);
            space.table[moving] = to;
            frames += space.frames;
        });
        return y;
    }

    /// `x` as it was some frames ago, so that its lead falls to `lead`.
    Signal delayed(const Signal& x, Index lead) {
        const Index delay = x.timing.lead - lead;
        Signal y = remembered(x, delay);
        y.frame.layout.offset -= delay * y.pitch;
        y.timing.lead = lead;
        return y;
    }

    /// `x` after `count` frames of padding. `prefix` has them all, or else the one that they
    /// repeat.
    Signal after(const Tensor<T>& prefix, Index count, const Signal& x, const Timing& timing) {
        const Signal given = dense(x, x.shape());
        const Signal y = make(x.shape(), timing);
        const Index size = x.size();
        begin();
        add([from = place(given), to = place(y), padding = place(constant(prefix)), count, size,
             step = std::cmp_greater(prefix.size(), size) ? size : 0,
             lead = x.timing.lead](const Workspace& space) {
            const Index first = space.clock + lead;
            copy(from.template in<const T>(space), size, to.template in<T>(space), size,
                 space.frames, size);
            for (Index i = 0; i < std::min(space.frames, -first); ++i) {
                std::copy_n(padding.template in<const T>(space) +
                                std::max<Index>(0, count + first + i) * step,
                            size, to.template in<T>(space) + i * size);
            }
        });
        return y;
    }

    /// With a number added at the ends of time, or with elements taken off by negative counts.
    Signal padded(std::string_view op, Signal x, Index before, Index past, T value) {
        const Timing timing = x.timing.moved(op, before, past);
        if (before > 0) {
            return after(full<T>(x.shape(), value), before, x, timing);
        }
        x.timing = timing;
        return x;
    }

    /// The executor, and how many frames before the first it must start.
    std::pair<Executor, Index> finish() {
        return {planner_.finish(planner_.make(dtype_of<T>, {0}, false)), lead_};
    }

private:
    Region memory(Index size) { return planner_.make(dtype_of<T>, {size}, false).value; }

    static void copy(const T* from, Index from_pitch, T* to, Index to_pitch, Index frames,
                     Index length) {
        if (from_pitch == length && to_pitch == length) {
            length *= std::exchange(frames, 1);
        }
        for (; frames > 0; --frames, from += from_pitch, to += to_pitch) {
            length == 1 ? void(*to = *from) : put_run(from, length, to, false, T{-0.0});
        }
    }

    Index block_;
    Planner planner_{2};
    Planner::Time time_ = 0;
    Index lead_ = 1;  // one frame also makes the interpreters, which would allocate
};

}}  // namespace xg::detail::XGRAD_ISA
