// A matrix product for 512-bit packs, for the thin shapes of a small batch through a wide layer.
//
// BLAS packs both factors, which such shapes cannot amortise, and may run narrower kernels than
// the CPU has. Here only b is packed, a panel at a time into the L1 cache, and a is read in place.
#pragma once

#include <xgrad/core/matrix.hpp>
#include <xgrad/cpu/rows.hpp>

namespace xg::detail::inline XGRAD_ISA {

template <Real T>
class ThinGemm {
    using P = Pack<T>;
    static constexpr Index width = P::width;

    // A block of c fills 24 of the 32 registers, and a panel of b takes 24 KiB.
    static constexpr Index block_rows = 6;
    static constexpr Index block_packs = 4;
    static constexpr Index panel_cols = block_packs * width;
    static constexpr Index panel_rows = 96;

public:
#if __has_builtin(__builtin_shufflevector)
    static constexpr bool available = sizeof(P) == 64;
#else
    static constexpr bool available = false;
#endif

    /// Whether an [m, k] by [k, n] product is thin, is not so small that the choice is moot, and
    /// about fits the L2 cache, beyond which BLAS's blocking wins.
    static bool suits(Index m, Index n, Index k) {
        constexpr Index most_elements = (Index{3} << 19) / sizeof(T);
        const auto [least, most] = std::minmax({m, n, k});
        return least >= 16 && most >= 4 * least && n >= 2 * width &&
               m * k + k * n + m * n <= most_elements && m * n * k >= Index{1} << 20;
    }

    /// c += a·b, where c is row-major.
    static void add(const Matrix<const T>& a, const Matrix<const T>& b, const Matrix<T>& c) {
        const Buffer<T> panel(panel_rows * panel_cols);
        for (Index depth = 0; depth < b.rows; depth += panel_rows) {
            for (Index col = 0; col < b.cols; col += panel_cols) {
                const Matrix<const T> part = b.block(depth, col, panel_rows, panel_cols);
                pack(part, panel.data());
                constexpr std::array kernels{multiply<1>, multiply<2>, multiply<3>, multiply<4>};
                const auto kernel = kernels[static_cast<std::size_t>((part.cols - 1) / width)];
                for (Index row = 0; row < c.rows; row += block_rows) {
                    kernel(a.block(row, depth, block_rows, part.rows), panel.data(),
                           c.block(row, col, block_rows, part.cols));
                }
            }
        }
    }

private:
    /// Copies part of b into rows of `panel_cols` elements, padded to whole packs with zeros.
    static void pack(const Matrix<const T>& b, T* panel) {
        const Index whole_cols = b.cols - b.cols % width;
        const Index whole_rows = b.col_stride == 1 ? b.rows : b.rows - b.rows % width;
        if (b.col_stride == 1) {
            for (Index row = 0; row < b.rows; ++row) {
                for (Index col = 0; col < whole_cols; col += width) {
                    P::load(b.at(row, col)).store(panel + row * panel_cols + col);
                }
            }
        } else {
            for (Index col = 0; col < whole_cols; col += width) {
                for (Index row = 0; row < whole_rows; row += width) {
                    transpose(b.at(row, col), b.col_stride, panel + row * panel_cols + col,
                              std::make_index_sequence<width>{});
                }
            }
        }
        for (Index row = whole_cols < b.cols ? 0 : whole_rows; row < b.rows; ++row) {
            if (whole_cols < b.cols) {
                P(0).store(panel + row * panel_cols + whole_cols);
            }
            for (Index col = row < whole_rows ? whole_cols : 0; col < b.cols; ++col) {
                panel[row * panel_cols + col] = *b.at(row, col);
            }
        }
    }

    /// Transposes a square of packs by interleaving its halves log₂(width) times. xsimd 8 has no
    /// shuffle of two packs, so the compiler's is used.
    template <std::size_t... i>
    [[gnu::flatten]] static void transpose(const T* from, Index stride, T* to,
                                           std::index_sequence<i...> /*lanes*/) {
        using Raw = typename P::Register::register_type;
        const auto interleave = []<std::size_t half>(P a, P b) -> P {
            return typename P::Register(__builtin_shufflevector(
                Raw(a.lanes), Raw(b.lanes), (half * width / 2 + i / 2 + i % 2 * width)...));
        };
        std::array<P, width> rows{P::load(from + static_cast<Index>(i) * stride)...};
#pragma GCC unroll 4
        for (Index span = 1; span < width; span *= 2) {
            rows = {
                interleave.template operator()<i % 2>(rows[i / 2], rows[i / 2 + width / 2])...
            };
        }
        (rows[i].store(to + i * panel_cols), ...);
    }

    /// One block of c, `packs` wide, from a packed panel.
    template <Index packs>
    static void multiply(const Matrix<const T>& a, const T* panel, const Matrix<T>& c) {
        multiply_block<packs>(a, panel, c, std::make_index_sequence<block_rows * packs>{});
    }

    template <Index packs, std::size_t... i>
    [[gnu::flatten]] static void multiply_block(const Matrix<const T>& a, const T* panel,
                                                const Matrix<T>& c,
                                                std::index_sequence<i...> /*sums*/) {
        std::array<const T*, block_rows> rows{};  // a short block repeats its last row
#pragma GCC unroll 6
        for (Index row = 0; row < block_rows; ++row) {
            rows[row] = a.at(std::min(row, a.rows - 1), 0);
        }
        std::array<P, sizeof...(i)> sums{(static_cast<void>(i), P(0))...};
        for (Index at = 0, left = a.cols; left > 0;
             --left, at += a.col_stride, panel += panel_cols) {
            ((sums[i] = fma(P(rows[i / packs][at]), P::load(panel + i % packs * width), sums[i])),
             ...);
        }
        if (c.rows == block_rows && c.cols == packs * width) {
            const auto add_at = [](P sum, T* at) { (P::load(at) + sum).store(at); };
            T* const first = c.data;
            const Index stride = c.row_stride;
            (add_at(sums[i], first + i / packs * stride + i % packs * width), ...);
        } else {
            std::array<T, sizeof...(i) * width> spilled;
            (sums[i].store(spilled.data() + i * width), ...);
            add_rows<T>({spilled.data(), packs * width}, {c.data, c.row_stride}, c.rows, c.cols);
        }
    }
};

}  // namespace xg::detail::inline XGRAD_ISA
