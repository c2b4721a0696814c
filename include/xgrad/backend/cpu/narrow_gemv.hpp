// A tall matrix with short rows, or its transpose, times a vector. BLAS spends most of its time
// there on starting and ending rows.
#pragma once

#include <xgrad/backend/cpu/fold.hpp>
#include <xgrad/backend/matrix.hpp>

#include <numeric>
#include <utility>

namespace xg::detail { inline namespace XGRAD_ISA {

/// A row's last pack reaches into what follows it, so the last few rows are taken one by one.
template <Floating T>
class NarrowGemv {
    using P = Pack<T>;
    static constexpr Index width = P::width;
    static constexpr Index most_cols = 48;
    static constexpr Index block_rows = 8;

public:
    /// y += a·x. Returns false, having done nothing, if BLAS is better at it.
    [[gnu::noinline]] static bool add(const Matrix<const T>& a, const T* x, T* y) {
        const bool transposed = a.col_stride != 1 || a.cols > a.rows;
        const Matrix<const T> tall = transposed ? a.transposed() : a;
        const bool narrow = tall.cols >= 4 && tall.cols <= most_cols && tall.rows >= 128;
        if (!narrow || tall.col_stride != 1 || tall.cols > tall.row_stride ||
            tall.rows > (Index{1} << 19) / tall.cols) {
            return false;
        }
        const Index packs = divided_up(tall.cols, width);
        const Index safe = tall.rows - divided_up(packs * width - tall.cols, tall.row_stride);
        const Index whole = safe - safe % (transposed ? block_rows : width);
        if (transposed) {
            add_rows(tall, whole, packs, x, y, std::make_index_sequence<block_rows>{});
        } else {
            add_dots(tall, whole, packs, x, y, std::make_index_sequence<width>{});
        }
        for (Index row = whole; row < tall.rows; ++row) {
            const T* const from = tall.at(row, 0);
            if (transposed) {
                std::transform(from, from + tall.cols, y, y,
                               [&](T v, T sum) { return sum + v * x[row]; });
            } else {
                y[row] += std::inner_product(from, from + tall.cols, x, T{0});
            }
        }
        return true;
    }

private:
    template <std::size_t... i>
    [[gnu::flatten]] static void add_dots(const Matrix<const T> a, Index rows, Index packs,
                                          const T* x, T* y, std::index_sequence<i...> /*lanes*/) {
        std::array<T, most_cols> padded{};
        std::copy_n(x, a.cols, padded.data());
        const Index last = (packs - 1) * width;
        const std::array<T, width> lanes{i...};
        const auto inside = P::load(lanes.data()) < a.cols - last;
        for (Index row = 0; row < rows; row += width) {
            const T* const from = a.at(row, 0);
            const auto load = [&](Index r, Index col) {
                return P::load(from + r * a.row_stride + col);
            };
            std::array<P, width> sums{select(inside, load(i, last), 0) * P::load(&padded[last])...};
            for (Index col = 0; col < last; col += width) {
                ((sums[i] = fma(load(i, col), P::load(&padded[col]), sums[i])), ...);
            }
            const P dots = RowFolder<Adding, T>::across([&](Index lane) { return sums[lane]; });
            (P::load(y + row) + dots).store(y + row);
        }
    }

    /// Takes the rows in runs that stay in the L1 cache while each column of packs passes.
    template <std::size_t... i>
    [[gnu::flatten]] static void add_rows(const Matrix<const T> a, Index rows, Index packs,
                                          const T* x, T* y, std::index_sequence<i...> /*block*/) {
        constexpr Index run = 4 * block_rows;
        std::array<T, most_cols> totals{};
        for (Index first = 0; first < rows; first += run) {
            const Index end = std::min(rows, first + run);
            for (Index col = 0; col < packs * width; col += width) {
                std::array<P, 4> sums{0, 0, 0, 0};
                for (Index row = first; row < end; row += block_rows) {
                    const T* const from = a.data + row * a.row_stride + col;
                    ((sums[i % 4] = fma(P::load(from + Index{i} * a.row_stride), x[row + Index{i}],
                                        sums[i % 4])),
                     ...);
                }
                (P::load(&totals[col]) + ((sums[0] + sums[1]) + (sums[2] + sums[3])))
                    .store(&totals[col]);
            }
        }
        std::transform(y, y + a.cols, totals.data(), y, std::plus<>{});
    }
};

}}  // namespace xg::detail::XGRAD_ISA
