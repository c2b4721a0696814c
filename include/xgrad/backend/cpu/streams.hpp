// Staging: how arrays of any layout reach a loop as contiguous tiles of whole packs.
#pragma once

#include <xgrad/backend/cpu/fold.hpp>

#include <numeric>

namespace xg::detail { inline namespace XGRAD_ISA {

/// Steps `[begin, begin + count)` of a pass. The loop runs `padded` of them.
struct Tile {
    Index begin;
    Index count;
    Index padded;
    Index number = 0;  // among the pass's tiles

    bool whole() const { return count == padded; }

    /// Whether the loop can run in place from an offset, in an array that goes on until `end`.
    bool lies_within(Index offset, Index end) const { return whole() || offset + padded <= end; }
};

/// A pass's index space, flattened and cut into tiles that stay in the L1 cache.
///
/// Where the tiles are the rows of a slice, they need not be whole packs. The loop then runs on
/// into what follows a row, as far as the array goes, and a zero adjoint keeps that harmless.
struct Tiling {
    /// Streams that repeat within this many steps are staged once, not for every tile.
    static constexpr Index max_period = 2048;

    const Shape& shape;
    Index size;
    Index length;
    Index room;         // the length in whole packs
    Arena& arena;       // for whatever its streams stage
    bool alone = true;  // no other thread writes to the outputs

    bool covered_by(const Layout& layout) const { return layout.dense && layout.size == size; }

    /// The walk's period if it is worth staging once, else 0.
    Index period_of(const Walk& walk) const {
        if (size <= 2 * length) {
            return 0;
        }
        const Index period = walk.period();
        const bool suits = length == room || in_phase(period);
        return suits && period <= max_period && 2 * (period + length) <= size ? period : 0;
    }

    /// Whether a walk's rows are the tiles, and evenly spaced.
    bool has_rows_of(const Walk& walk) const {
        return walk.rank == 2 && walk.extents[0] == length && walk.strides[0] == 1;
    }

    /// The steps to stage so that every tile of a periodic stream lies within them.
    Index window(Index period) const { return in_phase(period) ? length : length + period; }

    /// Whether every tile of a stream with this period, if it has one, starts its window.
    bool in_phase(Index period) const { return period > 0 && length % period == 0; }
};

/// The offset of a tile's first element if the tile is contiguous in memory, and either is whole or
/// has its padding before `end`.
inline std::optional<Index> contiguous_run(const Walk& walk, const Tile& tile, Index end) {
    if (walk.strides[0] != 1 || walk.extents[0] < tile.count) {
        return std::nullopt;
    }
    Index column = 0;
    const Index offset =
        walk.locate(tile.begin, [&](std::size_t axis, Index at) { column += axis == 0 ? at : 0; });
    return column + tile.count <= walk.extents[0] && tile.lies_within(offset, end)
               ? std::optional(offset)
               : std::nullopt;
}

/// Serves the tiles of one input.
template <class T>
class Reader {
public:
    /// The lanes past the end of a tile are zeros for an adjoint, and otherwise any numbers.
    [[gnu::noinline]] Reader(const Source<T>& source, const Tiling& tiling, bool is_adjoint)
        : data_(source.data),
          tiling_(tiling),
          padding_(is_adjoint ? 0 : 1),
          dense_(tiling.covered_by(*source.layout)) {
        if (!dense_) {
            walk_ = Walk(*source.layout, tiling.shape);
            period_ = tiling.period_of(walk_);
        }
        end_ = is_adjoint ? 0 : dense_ ? tiling.size : walk_.reach();
        regular_ = dense_ || (period_ == 0 && tiling.has_rows_of(walk_));
        step_ = dense_ ? tiling.length : walk_.strides[1];
        if (period_ > 0) {
            staged_ = tiling_.arena.take<T>(tiling.window(period_) + Pack<T>::width);
            gather(data_, walk_, 0, tiling.window(period_), staged_);
            Pack<T>(padding_).store(staged_ + tiling.window(period_));
            fixed_ = tiling.in_phase(period_);
        }
    }

    const T* read(const Tile& tile) {
        if (regular_ && tile.lies_within(tile.number * step_, end_)) {
            return data_ + tile.number * step_;
        }
        return fixed_ && tile.count == tiling_.length ? staged_ : stage(tile);
    }

private:
    [[gnu::noinline]] const T* stage(const Tile& tile) {
        if (period_ > 0 && tile.whole()) {
            return staged_ + tile.begin % period_;
        }
        if (const auto offset = dense_ ? std::nullopt : contiguous_run(walk_, tile, end_)) {
            return data_ + *offset;
        }
        if (staged_ == nullptr) {
            staged_ = tiling_.arena.take<T>(tiling_.room);
        }
        if (!tile.whole()) {
            Pack<T>(padding_).store(staged_ + tile.padded - Pack<T>::width);
        }
        if (dense_) {
            copy_run(data_ + tile.begin, tile.count, staged_);
        } else {
            gather(data_, walk_, tile.begin, tile.count, staged_);
        }
        return staged_;
    }

    const T* data_;
    const Tiling& tiling_;
    T padding_;
    bool dense_;
    bool fixed_ = false;  // every tile of full length is the staged one
    Index period_ = 0;
    bool regular_ = false;  // each tile is contiguous, and `step_` from the last
    Index step_ = 0;
    Index end_ = 0;  // of the memory that may serve as padding
    T* staged_ = nullptr;
    Walk walk_;
};

/// Folds tiles into one output: a gradient, or the result of a reduction.
template <class T>
class Writer {
public:
    /// One that is `apart` is never added to in place.
    [[gnu::noinline]] Writer(const Target<T>& target, const Tiling& tiling, const Fold<T>& fold,
                             bool apart = false)
        : target_(target),
          tiling_(tiling),
          fold_(fold),
          apart_(apart),
          dense_(target.data != nullptr && tiling.covered_by(*target.layout)) {
        if (target.data == nullptr) {
            staged_ = tiling.arena.take<T>(tiling.room);
        } else if (!dense_) {
            walk_ = Walk(*target.layout, tiling.shape);
            period_ = tiling.period_of(walk_);
            compensate_if_long();
            if (period_ > 0) {
                fixed_ = tiling.in_phase(period_);
                clear_stage(tiling.window(period_));
            }
        }
        if (target.data != nullptr) {
            end_ = !tiling.alone ? 0 : dense_ ? tiling.size : walk_.reach();
            regular_ = dense_ || (period_ == 0 && sums_ == nullptr && tiling.has_rows_of(walk_));
            step_ = dense_ ? tiling.length : walk_.strides[1];
        }
    }

    /// Memory for a loop to add this tile into, or to write it to if that `is_blank`. `commit` must
    /// follow.
    T* open(const Tile& tile) {
        pending_ = false;
        if (regular_ && !apart_ && tile.lies_within(tile.number * step_, end_)) {
            return target_.data + tile.number * step_;
        }
        if (fits_window(tile)) {
            return in_window(tile);
        }
        return target_.data == nullptr ? staged_ : open_irregular(tile);
    }

    bool is_blank() const { return pending_ || target_.unset || target_.data == nullptr; }

    void commit(const Tile& tile) {
        if (pending_ && regular_) {
            fold_.combine(staged_, tile.count, target_.data + tile.number * step_);
        } else if (pending_) {
            send(staged_, tile.begin, tile.count);
        }
    }

    /// Folds in a tile of values that a loop wrote elsewhere.
    void take(const T* values, const Tile& tile) {
        if (fits_window(tile)) {
            const auto fold = period_ == 1 && tile.whole() ? fold_.narrow : fold_.combine;
            fold(values, tile.count, in_window(tile));
        } else {
            send(values, tile.begin, tile.count);
        }
    }

    /// Moves whatever is still staged into the target.
    [[gnu::noinline]] void finish() {
        flush_window();
        if (sums_ != nullptr) {
            const Layout distinct = distinct_layout(*target_.layout);
            fold_.scatter(sums_, Walk(distinct, distinct.shape), 0, distinct.size, target_.data);
        }
    }

private:
    /// A window is flushed after this many tiles, and longer sums than this are compensated.
    static constexpr Index block = 64;

    bool fits_window(const Tile& tile) const {
        return period_ > 0 && (tile.whole() || tile.count == tiling_.length);
    }

    [[gnu::noinline]] T* open_irregular(const Tile& tile) {
        if (period_ > 0) {
            flush_window();
        } else if (!dense_ && !apart_ && sums_ == nullptr) {
            if (const auto offset = contiguous_run(walk_, tile, end_)) {
                return target_.data + *offset;
            }
        }
        if (target_.unset) {
            fill(target_.data + tile.begin, tile.count, T{0});
        }
        if (staged_ == nullptr) {
            staged_ = tiling_.arena.take<T>(tiling_.room);
        }
        pending_ = true;
        return staged_;
    }

    void compensate_if_long() {
        Index additions = 1;
        for (std::size_t axis = 0; axis < walk_.rank; ++axis) {
            if (walk_.strides[axis] == 0) {
                // The innermost run arrives already summed, once for each tile that it touches.
                additions *= axis > 0 ? walk_.extents[axis] : 1 + walk_.extents[0] / tiling_.length;
            }
        }
        if (additions > block && fold_.identity == Adding::identity) {
            const Layout sums = dense_layout(distinct_layout(*target_.layout).shape);
            sum_count_ = sums.size;
            sums_ = tiling_.arena.take<T>(2 * sum_count_);
            fill(sums_, 2 * sum_count_, T{0});
            walk_ = Walk(sums, tiling_.shape);
        }
    }

    void clear_stage(Index count) {
        count = round_up_to_packs<T>(count);
        if (staged_ == nullptr) {
            staged_ = tiling_.arena.take<T>(std::max(count, tiling_.room));
        }
        fill(staged_, count, fold_.identity);
    }

    T* in_window(const Tile& tile) {
        if (tiles_in_window_ == block) {
            flush_window();
        }
        ++tiles_in_window_;
        return fixed_ ? staged_ : staged_ + tile.begin % period_;
    }

    [[gnu::noinline]] void flush_window() {
        if (tiles_in_window_ > 0) {
            send(staged_, 0, tiling_.window(period_));
            clear_stage(tiling_.window(period_));
            tiles_in_window_ = 0;
        }
    }

    [[gnu::noinline]] void send(const T* values, Index begin, Index count) {
        if (dense_) {
            fold_.combine(values, count, target_.data + begin);
        } else if (sums_ != nullptr) {
            scatter_with<Adding>(values, walk_, begin, count, sums_, Compensated{sum_count_});
        } else {
            fold_.scatter(values, walk_, begin, count, target_.data);
        }
    }

    Target<T> target_;
    const Tiling& tiling_;
    const Fold<T>& fold_;
    bool apart_;
    bool dense_;
    bool fixed_ = false;  // every tile starts the window
    bool pending_ = false;
    Index period_ = 0;
    bool regular_ = false;  // these three are as a Reader's
    Index step_ = 0;
    Index end_ = 0;
    Index tiles_in_window_ = 0;
    Index sum_count_ = 0;
    T* staged_ = nullptr;
    T* sums_ = nullptr;  // running sums, then their rounding errors
    Walk walk_;
};

}}  // namespace xg::detail::XGRAD_ISA
