// One thread's share of a recurrence's sequences, and its loops over time.
#pragma once

#include <xgrad/backend/cpu/cells.hpp>
#include <xgrad/backend/cpu/rows.hpp>
#include <xgrad/backend/recurrent_arrays.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

template <Floating T>
class RecurrentLanes {
public:
    /// Takes every `shares`th lane, which keeps them sorted and the shares even. `rows` are those
    /// that the steps work on, and `work` is null or what forward left.
    RecurrentLanes(std::span<const SequenceLane> lanes, Index share, Index shares,
                   const CellRow& at, const Matrix<T>& rows, const T* work)
        : at_(at),
          all_rows_(rows),
          work_(work),
          count_(divided_up(std::ssize(lanes) - share, shares)),
          memory_(count_ * at.states * at.padded),
          lanes_(count_),
          states_(count_),
          rows_(count_),
          saved_(count_) {
        for (Index i = 0; i < count_; ++i) {
            lanes_[i] = lanes[share + i * shares];
            states_[i] = memory_.data() + i * at_.states * at_.padded;
        }
    }

    /// The rows of `work` at the current step.
    const T* const* saved() const { return saved_.data(); }

    /// Writes the biases and the input product into the rows of the steps from `step` on: enough
    /// to keep the kernel busy, and few enough to stay in cache. Returns the first step not done.
    Index start_rows(Index step, const T* biases, const Matrix<const T>& x,
                     const PackedMatrix<T>& wx) const {
        constexpr Index most = 64;
        std::array<const T*, most> inputs;
        std::array<T*, most> rows;
        Index count = 0;
        const auto flush = [&] {
            wx.add_products(inputs.data(), 0, rows.data(), at_.gate(0), std::exchange(count, 0));
        };
        for (const Index end = std::min(longest(), step + divided_up(most, count_)); step < end;
             ++step) {
            for (Index i = 0; i < count_ && lanes_[i].length > step; ++i) {
                inputs[count] = x.at(row(i, step), 0);
                rows[count] = all_rows_.at(row(i, step), 0);
                copy(biases, at_.previous, rows[count]);
                if (++count == most) {
                    flush();
                }
            }
        }
        flush();
        return step;
    }

    /// Calls `advance(batch, step)` for each step, and writes the states to `y` and `last`.
    template <class Step>
    void run_forward(const T* h0, T* y, T* last, Step advance) {
        load_states(h0);
        for (Index step = 0; step < longest(); ++step) {
            const CellBatch<T> batch = batch_at(step);
            advance(batch, step);
            for (Index i = 0; i < batch.count; ++i) {
                copy(states_[i], at_.n, y + row(i, step) * at_.n);
            }
        }
        for_each_state(last, [&](const T* own, T* to) { copy(own, at_.n, to); });
    }

    /// Writes the rows' gradients, and their sum to `total`, and adds into `dh0` unless it is null.
    void run_backward(const AdjointCell<T>& cell, const T* dy, const T* dlast, T* dh0, T* total) {
        constexpr Index rows_per_sum = 64;
        const Index cols = all_rows_.cols;
        PoolVector<T> memory(static_cast<std::size_t>(3 * cols));
        T* const recent = memory.data();
        T* const sums = recent + cols;  // and then their rounding errors
        const auto flush = [&] {
            fold_row(recent, cols, sums, 1, Compensated{cols});
            fill(recent, cols, T{0});
        };
        load_states(dlast);
        for (Index step = longest(), summed = 0; step-- > 0;) {
            const CellBatch<T> batch = batch_at(step);
            for (Index i = 0; i < batch.count; ++i) {
                fold_row(dy + row(i, step) * at_.n, at_.n, states_[i], 1, Plainly<Adding>{});
            }
            cell.step(batch, saved());
            for (Index i = 0; i < batch.count; ++i) {
                fold_row(rows_[i], cols, recent, 1, Plainly<Adding>{});
                if (++summed % rows_per_sum == 0) {
                    flush();
                }
            }
        }
        flush();
        copy(sums, cols, total);
        for_each_state(dh0, [&](const T* own, T* to) { combine_into<Adding>(own, at_.n, to); });
    }

private:
    static void copy(const T* from, Index count, T* to) {
        fold_row(from, count, to, 1, [](auto value, T* at) { value.store(at); });
    }

    Index row(Index lane, Index step) const {
        return lanes_[lane].first + step * lanes_[lane].stride;
    }
    Index longest() const { return count_ > 0 ? lanes_[0].length : 0; }

    /// Calls `f` with each part of each state, and the same part of an array that may be null.
    template <class V, class F>
    void for_each_state(V* array, F f) const {
        for (Index i = 0; i < count_ && array != nullptr; ++i) {
            for (Index part = 0; part < at_.states; ++part) {
                f(states_[i] + part * at_.padded,
                  array + (lanes_[i].sequence * at_.states + part) * at_.n);
            }
        }
    }

    void load_states(const T* array) {
        fill(memory_.data(), count_ * at_.states * at_.padded, T{0});
        for_each_state(array, [&](T* own, const T* from) { copy(from, at_.n, own); });
    }

    /// Points at the rows of one step.
    CellBatch<T> batch_at(Index step) {
        Index live = 0;
        for (; live < count_ && lanes_[live].length > step; ++live) {
            rows_[live] = all_rows_.at(row(live, step), 0);
            saved_[live] = work_ != nullptr ? work_ + row(live, step) * at_.size : nullptr;
        }
        return {rows_.data(), states_.data(), live};
    }

    CellRow at_;
    Matrix<T> all_rows_;
    const T* work_;
    Index count_;
    Buffer<T> memory_;  // of the states
    // For each lane:
    PoolVector<SequenceLane> lanes_;
    PoolVector<T*> states_;
    PoolVector<T*> rows_;
    PoolVector<const T*> saved_;
};

}}  // namespace xg::detail::XGRAD_ISA
