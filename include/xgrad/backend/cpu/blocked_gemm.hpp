// A matrix product on xgrad's own kernel and threads.
//
// BLAS packs both factors, which thin shapes cannot amortise. Here b is packed a panel at a time,
// and a is read in place unless it is transposed.
#pragma once

#include <xgrad/backend/cpu/panel.hpp>
#include <xgrad/backend/cpu/rows.hpp>
#include <xgrad/backend/cpu/threads.hpp>

#include <cstring>

namespace xg::detail { inline namespace XGRAD_ISA {

template <Floating T>
class BlockedGemm {
    static constexpr Index width = Panel<T>::width;
    static constexpr Index panel_cols = Panel<T>::most_cols;
    static constexpr Index block_rows = Panel<T>::block_rows;
    // A slab of a takes at most 256 KiB, and stays in the L2 cache while the panels pass.
    static constexpr Index most_depth = 1024 / sizeof(T);
    static constexpr Index most_rows = 240;
    static constexpr double products_per_thread = 0x1p23 / sizeof(T);

public:
    /// c += a·b, where nothing is empty and c is row-major.
    static void add(const Matrix<const T>& a, const Matrix<const T>& b, const Matrix<T>& c) {
        const bool by_rows = c.rows > c.cols;
        const Index unit = by_rows ? block_rows : width;
        const Index extent = std::max(c.rows, c.cols);
        const double work = static_cast<double>(c.rows * c.cols) * static_cast<double>(a.cols);
        const Index length =
            even_part(extent, threads_for(work / products_per_thread, extent / unit), unit);
        const Index shares = divided_up(extent, length);
        const BlockedGemm gemm(by_rows ? length : c.rows, by_rows ? c.cols : length, a);
        const Buffer<T> memory(shares * gemm.memory_size());
        run_shares(shares, [&](Index share) {
            const Index row = by_rows ? share * length : 0;
            const Index col = by_rows ? 0 : share * length;
            const Matrix<T> part =
                c.block(row, col, by_rows ? length : c.rows, by_rows ? c.cols : length);
            gemm.add_part(a.block(row, 0, part.rows, a.cols), b.block(0, col, b.rows, part.cols),
                          part, memory.data() + share * gemm.memory_size());
        });
    }

private:
    /// Some rows of a, over some of its depth, and the rows of c that they add to.
    struct Slab {
        std::array<const T*, most_rows> a;
        std::array<T*, most_rows> c;
        Index rows;
        Index a_step;
    };

    /// It also fetches a pack's width of the next panel, which packing would otherwise wait for.
    struct Fetching : Panel<T>::Adding {
        const T* next;
        Index row_stride;
        Index line_stride;

        const T* right(Index k) const {
            XGRAD_PREFETCH(next + (k & -width) * row_stride + (k & (width - 1)) * line_stride, 0,
                           2);
            return Panel<T>::Adding::right(k);
        }
    };

    /// For parts of c of up to `rows` by `cols`.
    BlockedGemm(Index rows, Index cols, const Matrix<const T>& a)
        : depth_(even_part(a.cols, divided_up(a.cols, most_depth), width)),
          rows_(even_part(rows, divided_up(rows, most_rows), block_rows)),
          packs_a_(a.row_stride == 1 && cols > 3 * panel_cols) {}

    /// For a panel, and then the slab if that is packed.
    Index memory_size() const { return depth_ * (panel_cols + (packs_a_ ? rows_ : 0)); }

    void add_part(const Matrix<const T>& a, const Matrix<const T>& b, const Matrix<T>& c,
                  T* memory) const {
        for (Index row = 0; row < a.rows; row += rows_) {
            for (Index k = 0; k < a.cols; k += depth_) {
                const Matrix<const T> part = a.block(row, k, rows_, depth_);
                Slab slab;
                slab.rows = part.rows;
                slab.a_step = part.col_stride;
                for (Index i = 0; i < part.rows; ++i) {
                    slab.a[i] = part.at(i, 0);
                    slab.c[i] = c.at(row + i, 0);
                }
                if (packs_a_) {
                    pack_blocks(part, memory + depth_ * panel_cols, slab);
                }
                for (Index col = 0; col < c.cols; col += panel_cols) {
                    const bool is_last = col + panel_cols >= c.cols;
                    const Index next_k = !is_last ? k : k + depth_ < a.cols ? k + depth_ : 0;
                    multiply(slab, b.block(k, col, depth_, panel_cols), col, memory,
                             b.at(next_k, is_last ? 0 : col + panel_cols));
                }
            }
        }
    }

    /// Read in place, a transposed a would take a cache line for each step of each block.
    static void pack_blocks(const Matrix<const T> a, T* to, Slab& slab) {
        const Index whole = a.rows - a.rows % block_rows;
        // Blocks may share cache sets, so each gets several steps at a time.
        constexpr Index run = 8;
        for (Index first = 0; first < a.cols; first += run) {
            const Index last = std::min(a.cols, first + run);
            for (Index i = 0; i < whole; i += block_rows) {
                for (Index k = first; k < last; ++k) {
                    XGRAD_PREFETCH(a.at(i, std::min(k + run, a.cols - 1)));
                    std::memcpy(to + i * a.cols + k * block_rows, a.at(i, k),
                                sizeof(T) * block_rows);
                }
            }
            for (Index k = first; k < last; ++k) {
                std::copy_n(a.at(0, k) + whole, a.rows - whole,
                            to + whole * a.cols + k * block_rows);
            }
        }
        for (Index i = 0; i < a.rows; ++i) {
            slab.a[i] = to + (i - i % block_rows) * a.cols + i % block_rows;
        }
        slab.a_step = block_rows;
    }

    static void multiply(const Slab& slab, const Matrix<const T>& b, Index col, T* panel,
                         const T* next) {
        const Index cols = even_part(b.cols, 1, width);
        if (cols == b.cols) {
            // Few rows do not repay packing, unless b's are far enough apart to evict each other.
            const bool in_place = b.col_stride == 1 && slab.rows <= 8 * block_rows &&
                                  b.row_stride * sizeof(T) <= 1024;
            if (!in_place) {
                Panel<T>::pack(b, panel, cols);
            }
            typename Panel<T>::Adding job{slab.a.data(),
                                          0,
                                          slab.a_step,
                                          slab.c.data(),
                                          col,
                                          in_place ? b.data : panel,
                                          in_place ? b.row_stride : cols,
                                          b.rows};
            Index done = 0;
            for (Index ahead = 0;
                 cols == panel_cols && !in_place && ahead < cols && done + block_rows <= slab.rows;
                 ahead += width, done += block_rows) {
                Panel<T>::multiply_whole(Fetching{job, next + ahead * b.col_stride, b.row_stride,
                                                  std::max(b.row_stride, b.col_stride)},
                                         done);
            }
            job.a += done;
            job.c += done;
            Panel<T>::multiply(job, slab.rows - done, cols);
            return;
        }
        // The last pack reaches past c, so the sums take a detour.
        fill(panel, b.rows * cols, T{0});
        Panel<T>::pack(b, panel, cols);
        alignas(64) std::array<T, block_rows * panel_cols> sums;
        std::array<T*, block_rows> rows;
        for (Index i = 0; i < block_rows; ++i) {
            rows[i] = sums.data() + i * cols;
        }
        for (Index row = 0; row < slab.rows; row += block_rows) {
            const Index count = std::min(block_rows, slab.rows - row);
            fill(sums.data(), count * cols, T{0});
            Panel<T>::multiply({&slab.a[row], 0, slab.a_step, rows.data(), 0, panel, cols, b.rows},
                               count, cols);
            for (Index i = 0; i < count; ++i) {
                combine_into<Adding>(rows[i], b.cols, slab.c[row + i] + col);
            }
        }
    }

    Index depth_;
    Index rows_;  // of a slab
    bool packs_a_;
};

}}  // namespace xg::detail::XGRAD_ISA
