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

struct Summing {
    bool chained;        // a term with a zero factor is zero
    bool blank = false;  // the results hold garbage, and have no gaps or overlaps
};

/// Products of small matrices, with one matrix in each SIMD lane.
template <Floating T>
class SmallProducts {
public:
    /// BLAS is faster on larger matrices, and where most lanes would be idle.
    static bool suit(const MatrixRun<const T>& a, const MatrixRun<const T>& b,
                     const MatrixRun<T>& c) {
        return 2 * c.count > width &&
               std::max({span(a.first), span(b.first), span(c.first)}) <= most_elements;
    }

    [[gnu::noinline]] static void add(const MatrixRun<const T>& a, const MatrixRun<const T>& b,
                                      const MatrixRun<T>& c, Summing how) {
        Lanes left;
        Lanes right;
        Lanes sums;
        const Matrix<const P> x = in_lanes(a.first, left);
        const Matrix<const P> y = in_lanes(b.first, right);
        const Matrix<T> z = c.first;
        const auto multiply = x.cols == 2   ? multiply_at<2>
                              : x.cols == 3 ? multiply_at<3>
                              : x.cols == 4 ? multiply_at<4>
                                            : multiply_at<0>;
        const Matrix<P> product{sums.data(), z.rows, z.cols, z.row_stride, z.col_stride};
        for (Index first = 0; first < c.count; first += width) {
            if (first == 0 || a.step != 0) {
                spread(a, first, left);
            }
            if (first == 0 || b.step != 0) {
                spread(b, first, right);
            }
            if (any(math::isnan(multiply(x, y, product))) && how.chained) [[unlikely]] {
                multiply_chained(x, y, product);
            }
            collect(sums, c, first, how.blank);
        }
    }

private:
    using P = Pack<T>;
    static constexpr Index width = P::width;
    static constexpr Index most_elements = 64;
    /// The memory of a matrix, from its first element to its last, for a matrix in each lane.
    using Lanes = std::array<P, most_elements>;

    template <class V>
    static Index span(const Matrix<V>& m) {
        return (m.rows - 1) * m.row_stride + (m.cols - 1) * m.col_stride + 1;
    }

    static Matrix<const P> in_lanes(const Matrix<const T>& m, Lanes& lanes) {
        return {lanes.data(), m.rows, m.cols, m.row_stride, m.col_stride};
    }

    /// Returns the sum of all results, which shows a NaN among them.
    template <Index fixed_depth>
    static P multiply_at(const Matrix<const P>& a, const Matrix<const P>& b, const Matrix<P>& c) {
        const Matrix<const P> x = a;
        const Matrix<const P> y = b;
        const Matrix<P> z = c;
        const Index depth = fixed_depth > 0 ? fixed_depth : x.cols;
        P total = 0;
        for (Index row = 0; row < z.rows; ++row) {
            for (Index col = 0; col < z.cols; ++col) {
                P sum = *x.at(row, 0) * *y.at(0, col);
#pragma GCC unroll 3
                for (Index k = 1; k < depth; ++k) {
                    sum = fma(*x.at(row, k), *y.at(k, col), sum);
                }
                total += *z.at(row, col) = sum;
            }
        }
        return total;
    }

    [[gnu::cold]] static void multiply_chained(const Matrix<const P>& x, const Matrix<const P>& y,
                                               const Matrix<P>& z) {
        for (Index row = 0; row < z.rows; ++row) {
            for (Index col = 0; col < z.cols; ++col) {
                P sum = 0;
                for (Index k = 0; k < x.cols; ++k) {
                    const P p = *x.at(row, k);
                    const P q = *y.at(k, col);
                    sum = select(p == 0 || q == 0, sum, fma(p, q, sum));
                }
                *z.at(row, col) = sum;
            }
        }
    }

    /// Takes the matrices from number `first`. Spare lanes repeat the last.
    [[gnu::flatten]] static void spread(const MatrixRun<const T>& run, Index first, Lanes& lanes) {
        [&]<Index... lane>(std::integer_sequence<Index, lane...>) {
            const T* const from = run[first].data;
            const Index last = run.count - 1 - first;
            const std::array starts{from + std::min(lane, last) * run.step...};
            const Index size = span(run.first);
            Index at = 0;
            for (; size - at > width / 4; at += width) {
                const FirstLanes<T> part(std::min(width, size - at));
                simd::Square<T> square{part.load(starts[lane] + at)...};
                simd::transpose<T>(square);
                ((lanes[at + lane] = square[lane]), ...);
            }
            for (; at < size; ++at) {
                lanes[at] = xsimd::batch<T>(simd::Raw<T>{starts[lane][at]...});
            }
        }(std::make_integer_sequence<Index, width>());
    }

    [[gnu::flatten]] static void collect(const Lanes& sums, const MatrixRun<T>& run, Index first,
                                         bool blank) {
        const Matrix<T> z = run[first];
        const Index step = run.step;
        const Index count = std::min(width, run.count - first);
        const Index size = z.rows * z.cols;
        const auto collect_one = [&](Index at) {
            const T* const lanes = static_cast<const T*>(static_cast<const void*>(&sums[at]));
            for (Index lane = 0; lane < count; ++lane) {
                z.data[lane * step + at] = lanes[lane] + (blank ? 0 : z.data[lane * step + at]);
            }
        };
        if (size != span(z)) {
            for (Index i = 0; i < size; ++i) {
                collect_one(i / z.cols * z.row_stride + i % z.cols * z.col_stride);
            }
            return;
        }
        Index at = 0;
        for (; size - at > width / 4; at += width) {
            const FirstLanes<T> part(std::min(width, size - at));
            simd::Square<T> square;
#pragma GCC unroll 16
            for (Index i = 0; i < width; ++i) {
                square[i] = sums[std::min(at + i, size - 1)];
            }
            simd::transpose<T>(square);
#pragma GCC unroll 16
            for (Index lane = 0; lane < width; ++lane) {
                if (T* const to = z.data + lane * step + at; lane < count) {
                    const P sum = blank ? square[lane] : part.load(to) + square[lane];
                    size - at >= width ? sum.store(to) : part.store(sum, to);
                }
            }
        }
        for (; at < size; ++at) {
            collect_one(at);
        }
    }
};

/// For a product of so few terms that a plain loop has done before BLAS has begun.
template <class T>
void add_tiny_product(const Matrix<const T> a, const Matrix<const T> b, const Matrix<T> c,
                      Summing how) {
    for (Index row = 0; row < c.rows; ++row) {
        for (Index col = 0; col < c.cols; ++col) {
            const auto sum_of = [&](auto times) {
                T sum = how.blank ? 0 : *c.at(row, col);
                for (Index k = 0; k < a.cols; ++k) {
                    sum += times(*a.at(row, k), *b.at(k, col));
                }
                return sum;
            };
            const T sum = sum_of(std::multiplies<>{});
            *c.at(row, col) = std::isnan(sum) && how.chained
                                  ? sum_of([](T x, T y) { return chained(x, y); })
                                  : sum;
        }
    }
}

/// c[i] += a[i]·b[i].
template <Floating T>
[[gnu::noinline]] void add_products(const MatrixRun<const T>& a, const MatrixRun<const T>& b,
                                    const MatrixRun<T>& c, Summing how) {
    if (SmallProducts<T>::suit(a, b, c)) {
        SmallProducts<T>::add(a, b, c, how);
        return;
    }
    for (Index i = 0; i < c.count; ++i) {
        if (c.first.rows * c.first.cols <= 128 / std::max<Index>(a.first.cols, 1)) {
            add_tiny_product(a[i], b[i], c[i], how);
            continue;
        }
        if (how.blank) {  // one at a time, while it is in cache
            fill(c[i].data, c.first.rows * c.first.cols, T{0});
        }
        (how.chained ? add_chained_product<T> : add_product<T>)(a[i], b[i], c[i]);
    }
}

}}  // namespace xg::detail::XGRAD_ISA
