// Running a pass in the order of its arrays' memory, where that is not row-major.
//
// `sum(transpose(x))` for x[1000, 3000] has the shape [3000, 1000], whose every step would be a
// cache line from the last, so it runs as [1000, 3000]. No order suits `transpose(x) * y`. That
// runs as [31, 3000, 32], in strips of 32 columns, and once more for the 8 columns left: a tile is
// then 16 rows by 32 columns, which has whole cache lines of both arrays.
#pragma once

#include <xgrad/backend/cpu/fold.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

/// Smaller passes are not worth rearranging.
inline constexpr Index min_reordered_size = 4096;

class LoopOrder {
public:
    /// For the layouts of a pass's arrays, broadcast to its shape.
    [[gnu::cold, gnu::noinline]] explicit LoopOrder(std::span<const Layout> arrays)
        : shape_(arrays[0].shape) {
        const Layout& lead = arrays[favoured(arrays, max_rank)];
        const auto step = [&](std::size_t axis) {
            return lead.extent(axis) == 1 || lead.strides[axis] == 0 ? max_elements
                                                                     : std::abs(lead.strides[axis]);
        };
        for (std::size_t axis = 0; axis < shape_.rank(); ++axis) {
            std::size_t at = axis;
            for (; at > 0 && step(axes_[at - 1]) < step(axis); --at) {
                axes_[at] = axes_[at - 1];
            }
            axes_[at] = axis;
        }
        const std::size_t last = shape_.rank() - 1;
        const std::size_t inner = axes_[last];
        const Layout& rival = arrays[favoured(arrays, inner)];
        const std::size_t across = fastest_axis(rival);
        if (across != inner && std::abs(rival.strides[inner]) > strip / 4 &&
            8 * distinct_layout(rival).size >= rival.size) {
            const auto found = std::find(axes_.begin(), axes_.end(), across);
            std::copy(found + 1, axes_.begin() + last, found);
            axes_[last - 1] = across;
            strips_ =
                shape_.rank() < max_rank && shape_[inner] > 2 * strip ? shape_[inner] / strip : 0;
        }
    }

    /// Whether the loop's own order is as good.
    bool is_row_major() const {
        std::size_t previous = 0;
        for (std::size_t i = 0; i < shape_.rank(); ++i) {
            if (shape_[axes_[i]] > 1 && std::exchange(previous, axes_[i]) > axes_[i]) {
                return false;
            }
        }
        return strips_ == 0;
    }

    /// Two if strips leave columns over.
    int parts() const {
        return strips_ > 0 && shape_[axes_[shape_.rank() - 1]] % strip != 0 ? 2 : 1;
    }

    /// One of the layouts as a part of the pass sees it.
    [[gnu::cold, gnu::noinline]] Layout arrange(const Layout& array, int part) const {
        const std::size_t last = shape_.rank() - 1;
        const Index step = array.strides[axes_[last]];
        Layout result{.offset = part * strips_ * strip * step};
        const bool in_strips = part == 0 && strips_ > 0;
        for (std::size_t i = 0; i < last; ++i) {
            if (in_strips && i + 1 == last) {
                result.append(strips_, strip * step);
            }
            result.append(shape_[axes_[i]], array.strides[axes_[i]]);
        }
        result.append(in_strips ? strip : shape_[axes_[last]] - strips_ * strip, step);
        return result;
    }

private:
    static constexpr Index strip = 32;

    /// The axis along which an array's elements are nearest.
    static std::size_t fastest_axis(const Layout& array) {
        std::size_t fastest = array.rank() - 1;
        Index least = max_elements;
        for (std::size_t axis = 0; axis < array.rank(); ++axis) {
            if (const Index step = std::abs(array.strides[axis]);
                array.extent(axis) > 1 && step != 0 && step <= least) {
                least = step;
                fastest = axis;
            }
        }
        return fastest;
    }

    /// The largest array of those whose fastest axis most elements share, not counting `excluded`.
    static std::size_t favoured(std::span<const Layout> arrays, std::size_t excluded) {
        Strides votes{};
        for (const Layout& array : arrays) {
            votes[fastest_axis(array)] += distinct_layout(array).size;
        }
        std::size_t best = 0;
        std::tuple<Index, std::size_t, Index> most{};
        for (std::size_t i = 0; i < arrays.size(); ++i) {
            const std::size_t axis = fastest_axis(arrays[i]);
            const std::tuple score{votes[axis], axis, distinct_layout(arrays[i]).size};
            if (axis != excluded && score > most) {
                most = score;
                best = i;
            }
        }
        return best;
    }

    Shape shape_;
    std::array<std::size_t, max_rank> axes_{};  // outermost first
    Index strips_ = 0;
};

/// The fold of a result that is simply written.
struct Replacing {
    static constexpr double identity = std::numeric_limits<double>::quiet_NaN();
    static auto combine(auto /*old*/, auto value) { return value; }
};

/// Has `run` run the pass in a better order and returns true, or does nothing if there is none.
template <class T>
[[gnu::cold, gnu::noinline]] bool run_reordered(const Pass<T>& pass, void (*run)(const Pass<T>&)) {
    // The operands, the adjoint, the gradients and the result.
    const std::size_t inputs = pass.operands.size() + 1;
    const std::size_t count = inputs + pass.gradients.size() + 1;
    const auto source = [&](std::size_t i) {
        return i + 1 < inputs ? pass.operands[i] : pass.adjoint;
    };
    const auto target = [&](std::size_t i) {
        return i + 1 < count ? pass.gradients[i - inputs] : pass.result;
    };
    const Buffer<Layout> layouts(2 * static_cast<Index>(count));
    Layout* const given = layouts.data();
    for (std::size_t i = 0; i < count; ++i) {
        const Layout* const layout = i < inputs ? source(i).layout : target(i).layout;
        std::construct_at(
            given + i, broadcast_layout(layout != nullptr ? *layout : scalar_layout, *pass.shape));
    }
    const LoopOrder order({given, count});
    if (order.is_row_major()) {
        return false;
    }
    static constexpr Fold<T> replacing{Replacing::identity, scatter<Replacing, T>,
                                       combine_into<Replacing, T>, nullptr, nullptr};
    std::array<Source<T>, max_pass_operands + 1> sources;
    std::array<Target<T>, max_pass_operands + 1> targets;
    for (int part = 0; part < order.parts(); ++part) {
        Shape shape;
        for (std::size_t i = 0; i < count; ++i) {
            const Layout arranged = order.arrange(given[i], part);
            const Layout* const layout =
                std::construct_at(given + count + i, distinct_layout(arranged));
            shape = arranged.shape;
            if (i < inputs) {
                sources[i] = {source(i).data + arranged.offset, layout};
                continue;
            }
            const Target<T> whole = target(i);
            const bool in_order = layout->dense && layout->size == pass.size;
            if (whole.unset && !in_order && part == 0) {
                fill(whole.data, pass.size, T{0});
            }
            targets[i - inputs] = {whole.data + (whole.data != nullptr ? arranged.offset : 0),
                                   layout, whole.unset && in_order};
        }
        const bool writes = pass.fold == nullptr && pass.result.data != nullptr;
        run({pass.loops,
             &shape,
             size_of(shape),
             {sources.data(), inputs - 1},
             targets[count - inputs - 1],
             writes ? &replacing : pass.fold,
             sources[inputs - 1],
             {targets.data(), pass.gradients.size()}});
    }
    return true;
}

/// A quick test that most passes fail.
template <class T>
bool may_reorder(const Pass<T>& pass) {
    const auto is_strided = [](const auto& array) {
        return array.layout != nullptr && !array.layout->dense && array.layout->rank() > 1;
    };
    bool strided = false;
    for (const Source<T>& operand : pass.operands) {
        strided = strided || is_strided(operand);
    }
    for (const Target<T>& gradient : pass.gradients) {
        strided = strided || is_strided(gradient);
    }
    return strided;
}

}}  // namespace xg::detail::XGRAD_ISA
