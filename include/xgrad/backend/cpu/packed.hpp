// A matrix that is packed once and then multiplies many small batches of rows, for each of which
// BLAS would pack it anew.
#pragma once

#include <xgrad/backend/cpu/panel.hpp>
#include <xgrad/core/pooled.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

template <Floating T>
class PackedMatrix {
    static constexpr Index panel_cols = Panel<T>::most_cols;

public:
    PackedMatrix() = default;

    /// Zeros. `cols` is a whole number of packs.
    PackedMatrix(Index rows, Index cols)
        : rows_(rows), cols_(cols), panels_(static_cast<std::size_t>(rows * cols)) {}

    /// Copies `part` to where its first element is at (row, col).
    [[gnu::noinline]] void set(Index row, Index col, const Matrix<const T>& part) {
        for (Index first = col; first < col + part.cols && part.rows > 0;) {
            const Index panel = first - first % panel_cols;
            const Index stride = std::min(panel_cols, cols_ - panel);
            const Matrix<const T> piece =
                part.block(0, first - col, part.rows, panel + stride - first);
            Panel<T>::pack(piece, panels_.data() + panel * rows_ + row * stride + (first - panel),
                           stride);
            first += piece.cols;
        }
    }

    /// For each i below `count`, adds the row at `a[i] + a_at` times this matrix to the row at
    /// `c[i] + c_at`.
    [[gnu::noinline]] void add_products(const T* const* a, Index a_at, T* const* c, Index c_at,
                                        Index count) const {
        for (Index col = 0; col < cols_; col += panel_cols) {
            const Index cols = std::min(panel_cols, cols_ - col);
            Panel<T>::multiply(
                {a, a_at, 1, c, c_at + col, panels_.data() + col * rows_, cols, rows_}, count,
                cols);
        }
    }

private:
    Index rows_ = 0;
    Index cols_ = 0;
    PoolVector<T> panels_;  // each is `panel_cols` wide unless it is the last
};

}}  // namespace xg::detail::XGRAD_ISA
