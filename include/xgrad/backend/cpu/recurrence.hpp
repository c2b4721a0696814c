// A GRU or an LSTM over whole sequences. Only the recurrent product must go step by step: the input
// product takes many rows at once, and each weight's gradient is one matrix product over all of
// them.
#pragma once

#include <xgrad/backend/cpu/cells.hpp>
#include <xgrad/backend/cpu/gemm.hpp>
#include <xgrad/backend/cpu/recurrent_lanes.hpp>
#include <xgrad/backend/cpu/rows.hpp>
#include <xgrad/backend/recurrent_arrays.hpp>

#include <algorithm>

namespace xg::detail { inline namespace XGRAD_ISA {

/// `lanes` are sorted by length, longest first, so that those live at any step come first.
template <Floating T>
class RecurrentPass {
public:
    RecurrentPass(const RecurrentArrays<const T>& in, CellKind kind,
                  std::span<const SequenceLane> lanes)
        : in_(in), at_(cell_row<T>(kind, in.wh.rows)), lanes_(lanes) {}

    /// The shape of `work`.
    Shape work_shape() const { return {in_.x.rows, at_.size}; }

    /// Writes every step's state to `y`, and each sequence's final one to `last` unless null.
    void forward(T* work, T* y, T* last) const {
        const ForwardCell<T> cell(in_.wh, at_.kind);
        const Buffer<T> biases(at_.previous);
        fill(biases.data(), at_.previous, T{0});
        at_.add_biases(in_.bx, in_.bh, biases.data());
        PackedMatrix<T> wx(in_.wx.rows, at_.gates * at_.padded);
        for_each_block(at_.gates, [&](Index col, Index place, Index width) {
            wx.set(0, place - at_.gate(0), columns(in_.wx, col, width));
        });
        const Matrix<T> rows{work, in_.x.rows, at_.previous, at_.size, 1};
        for_each_share(rows, nullptr, [&](RecurrentLanes<T>& lanes, Index /*share*/) {
            Index ready = 0;
            lanes.run_forward(in_.h0, y, last, [&](const CellBatch<T>& batch, Index step) {
                if (step == ready) {
                    ready = lanes.start_rows(step, biases.data(), in_.x, wx);
                }
                cell.step(batch);
            });
        });
    }

    /// Adds into each gradient that is not null. `dlast` may be null.
    void backward(const T* work, const T* dy, const T* dlast,
                  const RecurrentArrays<T>& into) const {
        // The rows are a little apart, or for some n they would all share a few cache sets.
        const Index stride = at_.previous + Pack<T>::width;
        const Buffer<T> memory(in_.x.rows * stride);
        const Matrix<T> rows{memory.data(), in_.x.rows, at_.previous, stride, 1};
        PoolVector<T> sums(static_cast<std::size_t>(shares_ * rows.cols));
        {
            const AdjointCell<T> cell(in_.wh, at_.kind);
            for_each_share(rows, work, [&](RecurrentLanes<T>& lanes, Index share) {
                lanes.run_backward(cell, dy, dlast, into.h0, sums.data() + share * rows.cols);
            });
        }
        add_rows<T>({sums.data() + rows.cols, rows.cols}, {sums.data(), 0}, shares_ - 1, rows.cols);
        for (Index number = 0; number < at_.gates; ++number) {
            for (const auto& [bias, place] : {std::pair{into.bx, at_.gate(number)},
                                              std::pair{into.bh, at_.recurrent_gate(number)}}) {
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
        const bool is_lstm = at_.kind == CellKind::lstm;
        for_each_block(is_lstm ? 4 : 2,
                       [&](Index col, Index place, Index width) { f(states, col, place, width); });
        if (!is_lstm) {
            f(at_.kind == CellKind::gru ? columns(saved, CellRow::inner, at_.n) : states, 2 * at_.n,
              at_.recurrent_gate(2), at_.n);
        }
    }

    void add_matrix_gradients(const T* work, const Matrix<const T>& rows,
                              const RecurrentArrays<T>& into) const {
        for_each_block(at_.gates, [&](Index col, Index place, Index width) {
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

    /// Sequences do not depend on one another, so each thread takes its own from start to end.
    template <class F>
    void for_each_share(const Matrix<T>& rows, const T* work, F f) const {
        run_shares(shares_, [&](Index share) {
            RecurrentLanes<T> lanes(lanes_, share, shares_, at_, rows, work);
            f(lanes, share);
        });
    }

    /// A thread needs some 50 µs of work, and a few sequences for each reading of the weights.
    Index share_count() const {
        constexpr double products_per_thread = 1 << 21;
        constexpr Index lanes_per_thread = 4;
        const auto weights = static_cast<double>((in_.wx.rows + at_.n) * at_.gates * at_.padded);
        return threads_for(weights * static_cast<double>(in_.x.rows) / products_per_thread,
                           std::ssize(lanes_) / lanes_per_thread);
    }

    RecurrentArrays<const T> in_;
    CellRow at_;
    std::span<const SequenceLane> lanes_;
    Index shares_ = share_count();
};

}}  // namespace xg::detail::XGRAD_ISA
