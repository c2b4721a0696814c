// The heart of xgrad's own matrix products: rows times a panel, a few packs wide, of the other
// factor. The rows may lie anywhere, and nothing is allocated.
#pragma once

#include <xgrad/backend/matrix.hpp>
#include <xgrad/core/partial_pack.hpp>

#include <array>
#include <utility>

namespace xg::detail { inline namespace XGRAD_ISA {

template <Floating T>
class Panel {
    using P = Pack<T>;

public:
    static constexpr Index width = P::width;
    // A block of sums takes three quarters of the registers. Of 16, 4 rows by 3 packs would leave
    // too few for the panel's row.
    static constexpr Index block_rows = sizeof(P) == 64 ? 8 : 6;
    static constexpr Index most_cols = (sizeof(P) == 64 ? 3 : 2) * width;

    /// A job says where the factors lie, and takes the sums. In this one, row i of the left factor
    /// starts at `a[i] + a_at`, and its products are added to the row at `c[i] + c_at`.
    struct Adding {
        const T* const* a;
        Index a_at;
        Index a_step;
        T* const* c;
        Index c_at;
        const T* panel;
        Index panel_step;  // between its rows
        Index depth;

        const T* left(Index row) const { return a[row] + a_at; }
        Index in_left(Index k) const { return k * a_step; }
        const T* right(Index k) const { return panel + k * panel_step; }
        T* result(Index row) const { return c[row] + c_at; }
        static P finish(P sum, const T* at, Index /*col*/) { return P::load(at) + sum; }
    };

    /// Multiplies `count` rows with a panel of `cols` columns, which are whole packs.
    template <class Job = Adding>
    static void multiply(const Job& job, Index count, Index cols) {
        if (cols == most_cols) {
            multiply_rows<block_rows, most_cols / width>(job, 0, count);
        } else if (cols == 2 * width) {
            multiply_rows<block_rows, 2>(job, 0, count);
        } else {
            multiply_rows<block_rows, 1>(job, 0, count);
        }
    }

    /// The same for one whole block, from row `first`, and a whole panel.
    template <class Job>
    static void multiply_whole(const Job& job, Index first) {
        constexpr Index packs = most_cols / width;
        multiply_block<block_rows, packs>(job, first,
                                          std::make_index_sequence<block_rows * packs>{});
    }

    /// The next panel's width, of `left` columns. One pack alone would be slow, so four are halved.
    static Index next_cols(Index left) {
        return left == most_cols + width && most_cols > 2 * width ? 2 * width
                                                                  : std::min(left, most_cols);
    }

    /// Copies a matrix into rows that are `stride` apart.
    [[gnu::noinline]] static void pack(const Matrix<const T> from, T* to, Index stride) {
        const bool by_rows = from.col_stride == 1;
        const Index cols = by_rows || from.row_stride == 1 ? from.cols - from.cols % width : 0;
        const Index rows = by_rows ? from.rows : from.rows - from.rows % width;
        for (Index row = 0; row < rows && by_rows; ++row) {
            XGRAD_PREFETCH(from.at(std::min(row + 16, rows - 1), 0) + cols);
            for (Index col = 0; col < cols; col += width) {
                P::load(from.at(row, 0) + col).store(to + row * stride + col);
            }
        }
        for (Index col = 0; col < cols && !by_rows; col += width) {
            for (Index row = 0; row < rows; row += width) {
                transpose(from.at(row, col), from.col_stride, to + row * stride + col, stride,
                          std::make_index_sequence<width>{});
            }
        }
        for (Index row = cols < from.cols ? 0 : rows; row < from.rows; ++row) {
            for (Index col = row < rows ? cols : 0; col < from.cols; ++col) {
                to[row * stride + col] = *from.at(row, col);
            }
        }
    }

private:
    template <std::size_t... i>
    [[gnu::flatten]] static void transpose(const T* from, Index from_stride, T* to, Index to_stride,
                                           std::index_sequence<i...> /*lanes*/) {
        simd::Square<T> rows{P::load(from + static_cast<Index>(i) * from_stride)...};
        simd::transpose<T>(rows);
        (rows[i].store(to + static_cast<Index>(i) * to_stride), ...);
    }

    /// Takes blocks of `rows` rows, and smaller powers of two for what is left.
    template <Index rows, Index packs, class Job>
    static void multiply_rows(const Job& job, Index first, Index end) {
        for (; first + rows <= end; first += rows) {
            multiply_block<rows, packs>(job, first, std::make_index_sequence<rows * packs>{});
        }
        if constexpr (rows > 1) {
            if (first < end) {
                multiply_rows<std::bit_floor(std::size_t{rows - 1}), packs>(job, first, end);
            }
        }
    }

    template <Index rows, Index packs, class Job, std::size_t... i>
    [[gnu::noinline, gnu::flatten]] static void multiply_block(const Job& job, Index first,
                                                               std::index_sequence<i...> /*sums*/) {
        using Sums = std::array<P, sizeof...(i)>;
        const std::array<const T*, sizeof...(i)> a{job.left(first + Index{i / packs})...};
        const auto result = [&](Index sum) {
            return job.result(first + sum / packs) + sum % packs * width;
        };
        const auto step = [&](Sums& into, Index k) {
            const Index at = job.in_left(k);
            const T* const panel = job.right(k);
            ((into[i] = fma(P(a[i - i % packs][at]), P::load(panel + i % packs * width), into[i])),
             ...);
        };
        const Index depth = job.depth;
        Index k = 0;
        Sums sums{(static_cast<void>(i), P(0))...};
        if constexpr (rows * packs <= 4) {  // too few sums to hide the latency of an fma
            Sums odd = sums;
            for (; k + 1 < depth; k += 2) {
                step(sums, k);
                step(odd, k + 1);
            }
            ((sums[i] += odd[i]), ...);
        } else {
            (XGRAD_PREFETCH(result(i)), ...);
        }
#pragma GCC unroll 2
        for (; k < depth; ++k) {
            step(sums, k);
        }
        const std::array<T*, sizeof...(i)> c{result(i)...};
        (job.finish(sums[i], c[i], i % packs * width).store(c[i]), ...);
    }
};

}}  // namespace xg::detail::XGRAD_ISA
