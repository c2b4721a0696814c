// Runs of matrix products. Those of small matrices are multiplied here, since a call of BLAS for
// each would cost several times what its product does.
#pragma once

#include <xgrad/backend/cpu/chained_product.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

/// Matrices of one layout, evenly spaced in memory.
template <class T>
struct MatrixRun {
    Matrix<T> first;
    Index step;
    Index count;

    MatrixRun transposed() const { return {first.transposed(), step, count}; }

    Matrix<T> operator[](Index i) const {
        Matrix<T> matrix = first;
        matrix.data += i * step;
        return matrix;
    }
};

/// Products of small matrices, with one matrix in each SIMD lane.
template <Floating T>
class SmallProducts {
public:
    /// BLAS is faster on larger matrices, and where most lanes would be idle.
    static bool suit(Index rows, Index cols, Index depth, Index count) {
        return 2 * count > width &&
               std::max({rows * depth, depth * cols, rows * cols}) <= most_elements;
    }

    [[gnu::noinline]] static void add(const MatrixRun<const T>& a, const MatrixRun<const T>& b,
                                      const MatrixRun<T>& c, bool chained) {
        Lanes left;
        Lanes right;
        const Index depth = a.first.cols;
        for (Index first = 0; first < c.count; first += width) {
            spread(a, first, left);
            spread(b.transposed(), first, right);
            const Index count = std::min(width, c.count - first);
            for (Index row = 0; row < c.first.rows; ++row) {
                for (Index col = 0; col < c.first.cols; ++col) {
                    Pack<T> sum = 0;
                    for (Index k = 0; k < depth; ++k) {
                        sum = fma(left[row * depth + k], right[col * depth + k], sum);
                    }
                    if (any(math::isnan(sum)) && chained) [[unlikely]] {
                        sum = chained_dot(&left[row * depth], &right[col * depth], depth);
                    }
                    add_lanes(sum, c[first].at(row, col), c.step, count);
                }
            }
        }
    }

private:
    static constexpr Index width = Pack<T>::width;
    static constexpr Index most_elements = 64;
    using Lanes = std::array<Pack<T>, most_elements>;

    /// The elements, row by row, of the matrices from number `first`. Spare lanes repeat the last.
    static void spread(const MatrixRun<const T>& run, Index first, Lanes& lanes) {
        [&]<Index... lane>(std::integer_sequence<Index, lane...>) {
            const std::array from{run[std::min(first + lane, run.count - 1)].data...};
            const Matrix<const T> matrix = run.first;
            Pack<T>* to = lanes.data();
            for (Index row = 0; row < matrix.rows; ++row) {
                for (Index col = 0; col < matrix.cols; ++col) {
                    const Index at = row * matrix.row_stride + col * matrix.col_stride;
                    *to++ = xsimd::batch<T>(simd::Raw<T>{from[lane][at]...});
                }
            }
        }(std::make_integer_sequence<Index, width>());
    }

    static void add_lanes(Pack<T> sum, T* to, Index step, Index count) {
#pragma GCC unroll 16
        for (Index lane = 0; lane < width; ++lane) {
            if (lane < count) {
                to[lane * step] += sum.raw()[lane];
            }
        }
    }

    [[gnu::cold]] static Pack<T> chained_dot(const Pack<T>* x, const Pack<T>* y, Index depth) {
        Pack<T> sum = 0;
        for (Index k = 0; k < depth; ++k) {
            sum = select(x[k] == 0 || y[k] == 0, sum, fma(x[k], y[k], sum));
        }
        return sum;
    }
};

/// c[i] += a[i]·b[i]. In `chained` products, a term with a zero factor is zero.
template <Floating T, class Device>
[[gnu::noinline]] void add_products(const MatrixRun<const T>& a, const MatrixRun<const T>& b,
                                    const MatrixRun<T>& c, bool chained) {
    if constexpr (!IsCuda<Device>) {
        if (SmallProducts<T>::suit(c.first.rows, c.first.cols, a.first.cols, c.count)) {
            SmallProducts<T>::add(a, b, c, chained);
            return;
        }
    }
    for (Index i = 0; i < c.count; ++i) {
        (chained ? add_chained_product<T, Device> : add_product<T, Device>)(a[i], b[i], c[i]);
    }
}

}}  // namespace xg::detail::XGRAD_ISA
