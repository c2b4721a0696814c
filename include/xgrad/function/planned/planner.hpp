// Planner: builds an Executor. Steps tell it which buffers their tasks read and write, and it finds
// those their places.
//
// Each step is planned twice: in order, when it makes its outputs, and then from last to first,
// when it knows whether its outputs get a gradient and who else needs them.
#pragma once

#include <xgrad/backend/cpu/backend.hpp>
#include <xgrad/function/planned/executor.hpp>
#include <xgrad/function/planned/placement.hpp>
#include <xgrad/graph/long_gradients.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

/// Elements of a buffer. The layout's offset counts from the buffer's start.
struct Region {
    static constexpr std::uint32_t none = ~std::uint32_t{0};

    std::uint32_t buffer = none;
    Layout layout{};

    explicit operator bool() const { return buffer != none; }
};

/// A value of a graph. A view is no task, but other parts of the same two buffers.
struct Planned {
    Dtype dtype{};
    Region value{};
    Region gradient{};  // none if it needs none

    const Shape& shape() const { return value.layout.shape; }
};

/// Whether a gradient has yet to be written: always, never, or if that of a source is `blank`.
struct Blank {
    bool may_be = false;
    std::uint32_t source = Region::none;

    bool in(const Workspace& space) const {
        return may_be && (source == Region::none || space.blank[source]);
    }
};

class Planner {
public:
    /// The number of a forward task, or of a backward one after all of those.
    using Time = std::uint32_t;

    explicit Planner(std::size_t sources) {
        plan_.pointers.resize(Executor::value_of(sources));
        plan_.reached.resize(sources);
    }

    // What both directions use.

    /// The next source, whose value may have any layout. Its gradient is row-major.
    Planned source(Dtype dtype, const Layout& layout, bool needs_gradient) {
        Planned x = make(dtype, layout.shape, needs_gradient);
        x.value.layout = layout;
        buffers_[x.value.buffer].base = Executor::value_of(sources_.size());
        if (needs_gradient) {
            buffers_[x.gradient.buffer].base = Executor::gradient_of(sources_.size());
            buffers_[x.gradient.buffer].source = static_cast<std::uint32_t>(sources_.size());
        }
        sources_.push_back(x.gradient.buffer);
        return x;
    }

    Planned constant(ArrayRef array) {
        Planned x = make(array->dtype, array->shape(), false);
        x.value.layout = array->layout;
        buffers_[x.value.buffer].base = Executor::nowhere;
        buffers_[x.value.buffer].constant = array.get();
        plan_.constants.push_back(std::move(array));
        return x;
    }

    /// Null unless the value is a constant.
    ArrayRef constant_of(const Planned& x) const {
        Array* const array = buffers_[x.value.buffer].constant;
        return array == nullptr ? ArrayRef() : with_type(x.dtype, [&]<class T>(T /*type*/) {
            return make_view<T>(*array, x.value.layout);
        });
    }

    Planned make(Dtype dtype, const Shape& shape, bool needs_gradient) {
        checked_size("Function", shape);
        return {dtype, buffer(dtype, shape), needs_gradient ? gradient(dtype, shape) : Region{}};
    }

    Region gradient(Dtype dtype, const Shape& shape) {
        const Region part = buffer(dtype, shape);
        buffers_.back().is_gradient = true;
        return part;
    }

    bool is_whole(const Region& part) const {
        return part.layout.dense && part.layout.size == buffers_[part.buffer].size;
    }

    /// Enters a part in the table, for the task at a time. Entries are numbered in order.
    Pin pin(const Region& part, Time time) {
        Buffer& buffer = buffers_[part.buffer];
        buffer.first = std::min(buffer.first, time);
        buffer.last = std::max(buffer.last, time);
        if (!buffer.is_gradient && time >= forward_.size()) {
            keep(part);
            need_early(part);
        }
        pins_.push_back({part.buffer, part.layout.offset});
        return static_cast<Pin>(pins_.size() - 1);
    }

    // Going forward.

    /// Reserves a place among the forward tasks.
    Time next_forward() {
        forward_.emplace_back();
        return static_cast<Time>(forward_.size() - 1);
    }

    /// A closing task may run after backward.
    void set_forward(Time time, Task task, bool closes = false) {
        forward_[time] = {std::move(task), closes};
    }

    /// Has a step's second half planned, once those of all later steps are.
    void on_return(std::function<void()> plan) { returns_.push_back(std::move(plan)); }

    void keep(const Region& part) { buffers_[part.buffer].kept = true; }

    /// For what backward or a task before it reads, and so no closing task may compute.
    void need_early(const Region& part) { buffers_[part.buffer].early = true; }
    bool is_early(const Region& part) const { return buffers_[part.buffer].early; }

    /// Marks the output of an update. It takes the memory of the `old` version if that has no
    /// further use.
    void update(const Region& output, const Region& old) {
        buffers_[output.buffer].is_version = true;
        buffers_[output.buffer].follows = old && is_whole(old) ? old.buffer : Region::none;
    }

    /// As `is_part_of_version`.
    bool is_in_version(const Region& part) const {
        const Buffer& buffer = buffers_[part.buffer];
        return buffer.is_version && 8 * part.layout.size <= buffer.size;
    }

    /// Whether a value could be computed straight into the result.
    bool is_own(const Planned& x) const {
        const auto is_plain = [&](const Region& part) {
            const Buffer& buffer = buffers_[part.buffer];
            return is_whole(part) && buffer.base == Executor::scratch && !buffer.is_version;
        };
        return is_plain(x.value) && (!x.gradient || is_plain(x.gradient));
    }

    std::size_t next_op() { return plan_.ops++; }

    // Going backward.

    /// Whether the result is one number with a gradient, and so there may be closing tasks.
    bool has_loss() const { return has_loss_; }

    /// That of the task which `add_backward` will add next.
    Time now() const { return static_cast<Time>(forward_.size() + plan_.backward.size()); }
    void add_backward(Task task) { plan_.backward.push_back(std::move(task)); }

    bool is_reached(const Region& gradient) const {
        return gradient && buffers_[gradient.buffer].terms > 0;
    }

    /// Before a task adds to a gradient. If that `may_write` all of it, the result says whether it
    /// must. Otherwise, this has the gradient cleared where it needs to be.
    Blank open(const Region& gradient, bool may_write = false) {
        Buffer& buffer = buffers_[gradient.buffer];
        const Blank blank{buffer.terms++ == 0 && !is_cleared(buffer), buffer.source};
        if (blank.may_be && may_write && is_whole(gradient)) {
            return blank;
        }
        if (blank.may_be) {
            clear(gradient.buffer, blank);
        } else if (buffer.dtype == Dtype::float32 &&
                   buffer.terms % std::max<Index>(LongGradients::many, buffer.size / 16) == 0) {
            set_aside(gradient.buffer);
        }
        return {};
    }

    /// Before a task reads a gradient, to which nothing more will be added.
    void close(const Region& gradient) {
        if (!is_reached(gradient)) {
            open(gradient);
        }
        take_back(gradient.buffer);
    }

    /// Has a row-major gradient added to another.
    template <class T>
    void add_to(const Region& from, const Region& to) {
        close(from);
        const Blank blank = open(to, true);
        const Pin first = pin(from, now());
        pin(to, now());
        add_backward([first, blank, layout = to.layout](const Workspace& space) {
            accumulate(space.at<const T>(first),
                       Target<T>{space.at<T>(first + 1), &layout, blank.in(space)});
        });
    }

    /// The same for the last use of `from`, whose memory `to` takes if it has had no term yet.
    template <class T>
    void hand_over(const Region& from, const Region& to) {
        Buffer& heir = buffers_[to.buffer];
        if (is_reached(to) || !is_whole(to) || heir.base != Executor::scratch) {
            add_to<T>(from, to);
        } else {
            heir.terms = 1;
            heir.same_as = from.buffer;
        }
    }

    /// Plans backward and places the buffers. The result must be `is_own`.
    [[gnu::cold, gnu::noinline]] Executor finish(const Planned& result) {
        plan_.shape = result.shape();
        buffers_[result.value.buffer].base = Executor::result;
        if (result.gradient) {
            has_loss_ = result.value.layout.size == 1;
            buffers_[result.gradient.buffer].base = Executor::seed;
            buffers_[result.gradient.buffer].terms = 1;
        }
        for (; !returns_.empty(); returns_.pop_back()) {
            returns_.back()();
        }
        for (std::size_t i = 0; i < sources_.size(); ++i) {
            plan_.reached[i] = is_reached({sources_[i]});
            if (plan_.reached[i]) {
                take_back(sources_[i]);
            }
        }
        join_versions();
        place();
        for (auto& [task, closes] : forward_) {
            (closes ? plan_.closing : plan_.forward).push_back(std::move(task));
        }
        return std::move(plan_);
    }

private:
    struct Buffer {
        Dtype dtype;
        Index size;
        std::uint32_t base = Executor::scratch;
        Index offset = 0;
        Time first = ~Time{0};
        Time last = 0;
        std::uint32_t same_as = Region::none;  // an earlier buffer, whose memory it takes over
        // Of a value:
        Array* constant = nullptr;
        bool kept = false;
        bool early = false;
        bool is_version = false;
        std::uint32_t follows = Region::none;
        // Of a gradient:
        bool is_gradient = false;
        Index terms = 0;
        std::uint32_t source = Region::none;
        std::uint32_t aside = Region::none;

        Index element() const { return dtype == Dtype::float32 ? 4 : 8; }
        Index bytes() const { return size * element(); }
    };

    struct Pinned {
        std::uint32_t buffer;
        Index offset;
    };

    Region buffer(Dtype dtype, const Shape& shape) {
        const Region part{static_cast<std::uint32_t>(buffers_.size()), dense_layout(shape)};
        buffers_.push_back({dtype, part.layout.size});
        return part;
    }

    /// A task of their own would cost these more than the clearing does.
    static bool is_cleared(const Buffer& buffer) {
        return buffer.is_gradient && buffer.base == Executor::scratch && buffer.bytes() <= 256;
    }

    void clear(std::uint32_t gradient, Blank blank) {
        const auto bytes = static_cast<std::size_t>(buffers_[gradient].bytes());
        add_backward([at = pin({gradient}, now()), bytes, blank](const Workspace& space) {
            if (blank.in(space) && bytes > 0) {
                std::memset(space.table[at], 0, bytes);
            }
        });
    }

    /// As `LongGradients` does.
    void set_aside(std::uint32_t floats) {
        const Index size = buffers_[floats].size;
        if (buffers_[floats].aside == Region::none) {
            const std::uint32_t aside = gradient(Dtype::float64, {size}).buffer;
            buffers_[floats].aside = aside;
            if (!is_cleared(buffers_[aside])) {
                clear(aside, {true});
            }
        }
        const Pin first = pin({floats}, now());
        pin({buffers_[floats].aside}, now());
        add_backward([first, size](const Workspace& space) {
            for (Index i = 0; i < size; ++i) {
                space.at<double>(first + 1)[i] += std::exchange(space.at<float>(first)[i], 0);
            }
        });
    }

    void take_back(std::uint32_t floats) {
        const std::uint32_t aside = std::exchange(buffers_[floats].aside, Region::none);
        if (aside != Region::none) {
            const Pin first = pin({floats}, now());
            pin({aside}, now());
            add_backward([first, size = buffers_[floats].size](const Workspace& space) {
                for (Index i = 0; i < size; ++i) {
                    float& sum = space.at<float>(first)[i];
                    sum = static_cast<float>(sum + space.at<double>(first + 1)[i]);
                }
            });
        }
    }

    /// Gives each chain of buffers that hand their memory on one buffer's life.
    void join_versions() {
        for (Buffer& buffer : buffers_) {
            if (buffer.follows != Region::none) {
                const Buffer& old = buffers_[buffer.follows];
                if (old.base == Executor::scratch && !old.kept && old.last == buffer.first) {
                    buffer.same_as = buffer.follows;
                }
            }
        }
        // Values are handed on to later buffers, and gradients to earlier ones.
        const auto join = [&](Buffer& buffer, bool of_gradients) {
            if (buffer.same_as != Region::none && buffer.is_gradient == of_gradients) {
                const std::uint32_t further = buffers_[buffer.same_as].same_as;
                buffer.same_as = further != Region::none ? further : buffer.same_as;
                Buffer& root = buffers_[buffer.same_as];
                root.last = std::max(root.last, buffer.last);
                root.kept = root.kept || buffer.kept;
            }
        };
        for (std::size_t i = 0; i < buffers_.size(); ++i) {
            join(buffers_[i], false);
            join(buffers_[buffers_.size() - 1 - i], true);
        }
    }

    void place() {
        const auto append = [](Index& end, const Buffer& buffer) {
            const Index start =
                buffer.bytes() >= Placement::line ? Placement::whole_lines(end) : end;
            end = start + (buffer.bytes() + 7) / 8 * 8;
            return start;
        };
        std::multimap<Time, Buffer*> passing;
        for (Buffer& buffer : buffers_) {
            if (buffer.base != Executor::scratch || buffer.same_as != Region::none ||
                buffer.first > buffer.last) {
                continue;
            }
            if (buffer.kept) {
                buffer.base = Executor::kept;
                buffer.offset = append(plan_.kept_bytes, buffer);
            } else if (is_cleared(buffer)) {
                buffer.offset = append(plan_.cleared_bytes, buffer);
            } else {
                passing.emplace_hint(passing.end(), buffer.first, &buffer);
            }
        }
        Placement values;
        Placement gradients(plan_.cleared_bytes);
        for (const auto& [first, buffer] : passing) {
            buffer->offset = (buffer->is_gradient ? gradients : values)
                                 .take(buffer->bytes(), first, buffer->last);
        }
        plan_.forward_bytes = values.size();
        plan_.backward_bytes = gradients.size();
        for (const Pinned& pinned : pins_) {
            const Buffer& own = buffers_[pinned.buffer];
            const Buffer& buffer = own.same_as != Region::none ? buffers_[own.same_as] : own;
            const std::uintptr_t start =
                buffer.constant != nullptr
                    ? reinterpret_cast<std::uintptr_t>(buffer.constant->memory)
                    : static_cast<std::uintptr_t>(buffer.offset);
            plan_.pointers[buffer.base].push_back(
                {static_cast<Pin>(plan_.pins++),
                 start + static_cast<std::uintptr_t>(pinned.offset * buffer.element())});
        }
    }

    Executor plan_;
    std::vector<Buffer> buffers_;
    std::vector<Pinned> pins_;
    std::vector<std::uint32_t> sources_;  // their gradients
    std::vector<std::pair<Task, bool>> forward_;
    std::vector<std::function<void()>> returns_;
    bool has_loss_ = false;
};

}}  // namespace xg::detail::XGRAD_ISA
