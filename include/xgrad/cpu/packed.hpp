// A matrix that is packed once and then multiplies many small batches of rows.
//
// BLAS would pack it anew for every batch. The rows may lie anywhere, and nothing is allocated.
#pragma once

#include <xgrad/core/matrix.hpp>
#include <xgrad/core/number.hpp>
#include <xgrad/core/pooled.hpp>

#include <array>
#include <utility>

namespace xg::detail::inline XGRAD_ISA {

template <Real T>
class PackedMatrix {
    using P = Pack<T>;
    static constexpr Index width = P::width;
    static constexpr Index panel_packs = 3;
    static constexpr Index panel_cols = panel_packs * width;
    // A block of sums takes three quarters of the registers.
    static constexpr Index most_rows = sizeof(P) == 64 ? 8 : 4;

public:
    PackedMatrix() = default;

    /// Zeros. `cols` is a whole number of packs.
    PackedMatrix(Index rows, Index cols)
        : rows_(rows), cols_(cols), panels_(static_cast<std::size_t>(rows * cols)) {}

    /// Copies `part` to where its first element is at (row, col).
    [[gnu::noinline]] void set(Index row, Index col, const Matrix<const T>& part) {
        for (Index first = col; first < col + part.cols;) {
            const Index panel = first - first % panel_cols;
            const Index stride = std::min(panel_cols, cols_ - panel);
            const Index count = std::min(panel + stride, col + part.cols) - first;
            T* to = panels_.data() + panel * rows_ + row * stride + (first - panel);
            for (Index k = 0; k < part.rows; ++k, to += stride) {
                const T* from = part.at(k, first - col);
                if (part.col_stride == 1) {
                    std::copy_n(from, count, to);
                    continue;
                }
#pragma GCC unroll 4
                for (Index j = 0; j < count; ++j) {
                    to[j] = from[j * part.col_stride];
                }
            }
            first += count;
        }
    }

    /// For each i below `count`, adds the row at `a[i] + a_at` times this matrix to the row at
    /// `c[i] + c_at`.
    [[gnu::noinline]] void add_products(const T* const* a, Index a_at, T* const* c, Index c_at,
                                        Index count) const {
        for (Index col = 0; col < cols_; col += panel_cols) {
            const Job job{a, a_at, c, c_at + col, panels_.data() + col * rows_, rows_};
            if (cols_ - col >= panel_cols) {
                multiply<most_rows, 3>(job, count);
            } else if (cols_ - col == 2 * width) {
                multiply<most_rows, 2>(job, count);
            } else {
                multiply<most_rows, 1>(job, count);
            }
        }
    }

private:
    struct Job {
        const T* const* a;
        Index a_at;
        T* const* c;
        Index c_at;
        const T* panel;
        Index depth;
    };

    /// Takes blocks of `rows` rows, and halves that for what is left.
    template <Index rows, Index packs>
    static void multiply(Job job, Index count) {
        for (; count >= rows; count -= rows, job.a += rows, job.c += rows) {
            multiply_block<rows, packs>(job, std::make_index_sequence<rows * packs>{});
        }
        if constexpr (rows > 1) {
            if (count > 0) {
                multiply<rows / 2, packs>(job, count);
            }
        }
    }

    template <Index rows, Index packs, std::size_t... i>
    [[gnu::noinline, gnu::flatten]] static void multiply_block(const Job& job,
                                                               std::index_sequence<i...> /*sums*/) {
        using Sums = std::array<P, sizeof...(i)>;
        const std::array<const T*, sizeof...(i)> a{job.a[i / packs] + job.a_at...};
        const T* const panel = job.panel;
        const Index depth = job.depth;
        const auto step = [&](Sums& into, Index k) {
            ((into[i] = fma(P(a[i - i % packs][k]),
                            P::load(panel + (k * packs + i % packs) * width), into[i])),
             ...);
        };
        Sums sums{(static_cast<void>(i), P(0))...};
        Index k = 0;
        if constexpr (rows * packs <= 4) {  // too few sums to hide the latency of an fma
            Sums odd = sums;
            for (; k + 1 < depth; k += 2) {
                step(sums, k);
                step(odd, k + 1);
            }
            ((sums[i] += odd[i]), ...);
        }
        for (; k < depth; ++k) {
            step(sums, k);
        }
        const std::array<T*, sizeof...(i)> c{job.c[i / packs] + job.c_at + i % packs * width...};
        ((P::load(c[i]) + sums[i]).store(c[i]), ...);
    }

    Index rows_ = 0;
    Index cols_ = 0;
    PoolVector<T> panels_;  // each is row-major, and `panel_cols` wide unless it is the last
};

}  // namespace xg::detail::inline XGRAD_ISA
