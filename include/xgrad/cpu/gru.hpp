// A GRU over whole sequences. Only the recurrent product is in the loop over time: the input
// product and each weight's gradient are one matrix product over all rows.
#pragma once

#include <xgrad/core/gru_arrays.hpp>
#include <xgrad/cpu/gemm.hpp>
#include <xgrad/cpu/gru_cell.hpp>
#include <xgrad/cpu/rows.hpp>

#include <algorithm>

namespace xg::detail::inline XGRAD_ISA {

/// `lanes` are sorted by length, longest first, so that those live at any step come first.
template <Real T>
class GruPass {
public:
    GruPass(const GruArrays<const T>& in, bool reset_after, std::span<const GruLane> lanes)
        : in_(in),
          at_(gru_row<T>(in.wh.rows)),
          reset_after_(reset_after),
          lanes_(lanes),
          count_(std::ssize(lanes_)),
          memory_(count_ * at_.padded),
          states_(lanes_.size()),
          rows_(lanes_.size()),
          saved_(lanes_.size()) {
        for (Index i = 0; i < count_; ++i) {
            states_[i] = memory_.data() + i * at_.padded;
        }
    }

    /// The shape of `work`.
    Shape work_shape() const { return {in_.x.rows, at_.size}; }

    /// Writes every step's state to `y`, and each sequence's final one to `last` unless null.
    void forward(T* work, T* y, T* last) {
        const Matrix<T> rows = start_rows(in_, work, at_.size);
        add_input_product(in_.x, in_.wx, rows);
        const GruCell<T> cell(in_.wh, reset_after_);
        run_forward(in_.h0, rows, nullptr, y, last,
                    [&](const GruBatch<T>& batch) { cell.step(batch); });
    }

    /// As `forward`, for the tangents. Those of the biases must not be null.
    void jvp(const T* work, const GruArrays<const T>& moves, T* y, T* last) {
        const Buffer<T> memory(in_.x.rows * at_.previous);
        const Matrix<T> rows = start_rows(moves, memory.data(), at_.previous);
        if (moves.x.data != nullptr) {
            add_input_product(moves.x, in_.wx, rows);
        }
        if (moves.wx.data != nullptr) {
            add_input_product(in_.x, moves.wx, rows);
        }
        if (moves.wh.data != nullptr) {
            for_each_recurrent_block(work, [&](auto states, Index col, Index place, Index width) {
                add_product(states, columns(moves.wh, col, width), columns(rows, place, width));
            });
        }
        const GruCell<T> cell(in_.wh, reset_after_);
        run_forward(moves.h0, rows, work, y, last,
                    [&](const GruBatch<T>& batch) { cell.tangent_step(batch, saved_.data()); });
    }

    /// Adds into each gradient that is not null. `dlast` may be null.
    void backward(const T* work, const T* dy, const T* dlast, const GruArrays<T>& into) {
        // The rows are a little apart, or for some n they would all share a few cache sets.
        const Index stride = at_.previous + Pack<T>::width;
        const Buffer<T> memory(in_.x.rows * stride);
        const Matrix<T> rows{memory.data(), in_.x.rows, at_.previous, stride, 1};
        const Buffer<T> sums(2 * at_.previous);
        fill(sums.data(), 2 * at_.previous, T{0});
        run_backward(work, dy, dlast, rows, sums.data());
        for (Index i = 0; i < count_ && into.h0 != nullptr; ++i) {
            add_rows<T>({states_[i], 0}, {into.h0 + lanes_[i].sequence * at_.n, 0}, 1, at_.n);
        }
        for (Index number = 0; number < 3; ++number) {
            for (const auto& [bias, place] :
                 {std::pair{into.bx, at_.gate(number)},
                  std::pair{into.bh, at_.recurrent_gate(number, true)}}) {
                if (bias != nullptr) {
                    add_rows<T>({sums.data() + place, 0}, {bias + number * at_.n, 0}, 1, at_.n);
                }
            }
        }
        add_matrix_gradients(work, {rows.data, rows.rows, rows.cols, stride, 1}, into);
    }

private:
    template <class V>
    static Matrix<V> columns(const Matrix<V>& matrix, Index first, Index count) {
        return matrix.block(0, first, matrix.rows, count);
    }

    /// Calls `f(column in the weights, place in a row, width)` for the first `gates` gates, at
    /// once if no padding lies between them.
    template <class F>
    void for_each_block(Index gates, F f) const {
        const Index together = at_.n == at_.padded ? gates : 1;
        for (Index number = 0; number < gates; number += together) {
            f(number * at_.n, at_.gate(number), together * at_.n);
        }
    }

    /// As above for the recurrent weights, after the saved rows that multiply each block.
    template <class F>
    void for_each_recurrent_block(const T* work, F f) const {
        const Matrix<const T> saved{work, in_.x.rows, at_.size, at_.size, 1};
        const Matrix<const T> states = columns(saved, at_.previous, at_.n);
        for_each_block(2,
                       [&](Index col, Index place, Index width) { f(states, col, place, width); });
        f(reset_after_ ? states : columns(saved, GruRow::inner, at_.n), 2 * at_.n,
          at_.recurrent_gate(2, reset_after_), at_.n);
    }

    /// Rows that hold the biases.
    Matrix<T> start_rows(const GruArrays<const T>& from, T* memory, Index stride) const {
        if (in_.x.rows > 0) {
            fill(memory, at_.previous, T{0});
            at_.add_biases(from.bx, from.bh, memory);
            copy_rows<T>({memory, 0}, {memory + stride, stride}, in_.x.rows - 1, at_.previous);
        }
        return {memory, in_.x.rows, at_.previous, stride, 1};
    }

    void add_input_product(const Matrix<const T>& x, const Matrix<const T>& wx,
                           const Matrix<T>& rows) const {
        for_each_block(3, [&](Index col, Index place, Index width) {
            add_product(x, columns(wx, col, width), columns(rows, place, width));
        });
    }

    void add_matrix_gradients(const T* work, const Matrix<const T>& rows,
                              const GruArrays<T>& into) const {
        for_each_block(3, [&](Index col, Index place, Index width) {
            if (into.x.data != nullptr) {
                add_product(columns(rows, place, width), columns(in_.wx, col, width).transposed(),
                            into.x);
            }
            if (into.wx.data != nullptr) {
                add_product(in_.x.transposed(), columns(rows, place, width),
                            columns(into.wx, col, width));
            }
        });
        if (into.wh.data != nullptr) {
            for_each_recurrent_block(work, [&](auto states, Index col, Index place, Index width) {
                add_product(states.transposed(), columns(rows, place, width),
                            columns(into.wh, col, width));
            });
        }
    }

    void load_states(const T* from) {
        fill(memory_.data(), count_ * at_.padded, T{0});
        for (Index i = 0; i < count_ && from != nullptr; ++i) {
            std::copy_n(from + lanes_[i].sequence * at_.n, at_.n, states_[i]);
        }
    }

    /// Points at the rows of one step.
    GruBatch<T> batch_at(Index step, const Matrix<T>& rows, const T* work) {
        Index live = 0;
        for (; live < count_ && lanes_[live].length > step; ++live) {
            rows_[live] = rows.at(row(live, step), 0);
            saved_[live] = work != nullptr ? work + row(live, step) * at_.size : nullptr;
        }
        return {rows_.data(), states_.data(), live};
    }

    Index row(Index lane, Index step) const {
        return lanes_[lane].first + step * lanes_[lane].stride;
    }
    Index longest() const { return count_ > 0 ? lanes_[0].length : 0; }

    template <class Step>
    void run_forward(const T* h0, const Matrix<T>& rows, const T* work, T* y, T* last,
                     Step advance) {
        load_states(h0);
        for (Index step = 0; step < longest(); ++step) {
            const GruBatch<T> batch = batch_at(step, rows, work);
            advance(batch);
            for (Index i = 0; i < batch.count; ++i) {
                fold_row(states_[i], at_.n, y + row(i, step) * at_.n, 1,
                         [](auto h, T* to) { h.store(to); });
            }
        }
        for (Index i = 0; i < count_ && last != nullptr; ++i) {
            std::copy_n(states_[i], at_.n, last + lanes_[i].sequence * at_.n);
        }
    }

    /// Also sums the rows, while they are in cache, into `sums` and its rounding errors.
    void run_backward(const T* work, const T* dy, const T* dlast, const Matrix<T>& rows, T* sums) {
        constexpr Index rows_per_sum = 64;
        const GruAdjointCell<T> cell(in_.wh, reset_after_);
        const Buffer<T> recent(rows.cols);
        const auto flush = [&] {
            fold_row(recent.data(), rows.cols, sums, 1, Compensated{rows.cols});
            fill(recent.data(), rows.cols, T{0});
        };
        fill(recent.data(), rows.cols, T{0});
        load_states(dlast);
        for (Index step = longest(), summed = 0; step-- > 0;) {
            const GruBatch<T> batch = batch_at(step, rows, work);
            for (Index i = 0; i < batch.count; ++i) {
                fold_row(dy + row(i, step) * at_.n, at_.n, states_[i], 1, Plainly<Adding>{});
            }
            cell.step(batch, saved_.data());
            for (Index i = 0; i < batch.count; ++i) {
                fold_row(rows_[i], rows.cols, recent.data(), 1, Plainly<Adding>{});
                if (++summed % rows_per_sum == 0) {
                    flush();
                }
            }
        }
        flush();
    }

    GruArrays<const T> in_;
    GruRow at_;
    bool reset_after_;
    std::span<const GruLane> lanes_;
    Index count_;
    Buffer<T> memory_;  // of the states
    // For each lane:
    PoolVector<T*> states_;
    PoolVector<T*> rows_;
    PoolVector<const T*> saved_;
};

}  // namespace xg::detail::inline XGRAD_ISA
