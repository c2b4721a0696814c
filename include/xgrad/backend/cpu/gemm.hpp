// The matrix product on the CPU: BLAS, except for the shapes where a kernel of ours is faster.
#pragma once

#include <xgrad/backend/cpu/blas.hpp>
#include <xgrad/backend/cpu/blocked_gemm.hpp>
#include <xgrad/backend/cpu/narrow_gemv.hpp>
#include <xgrad/core/pool.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

/// Our kernels need fused multiply-adds, which BLAS finds at run time whatever the flags.
/// Unoptimised, they are hundreds of times slower than BLAS, and run only for a sanitizer to check
/// them.
#if (defined(__AVX512F__) || (defined(__AVX2__) && defined(__FMA__))) && \
    (defined(__OPTIMIZE__) || defined(XGRAD_UNDER_ASAN))
inline constexpr bool has_own_products = true;
#else
inline constexpr bool has_own_products = false;
#endif

/// Whether our kernel beats BLAS on an [m, k] by [k, n] product. Large products that are not thin
/// stay with BLAS, unless its threads would get in the way of ours.
inline bool suits_own_kernel(Index m, Index n, Index k) {
    const auto [least, most] = std::minmax({m, n, k});
    if (std::min(m, n) < 4 || m * n < (Index{1} << 18) / k) {
        return false;
    }
    const bool thin = k >= 32 && n >= 8 && least <= 512 && most >= 2 * least;
    return thin || (available_threads() > 1 && blas_has_own_threads());
}

/// c += a·b, where nothing is empty and c is `row_major`.
template <Floating T>
[[gnu::noinline]] void add_short_product(const Matrix<const T>& a, const Matrix<const T>& b,
                                         const Matrix<T>& c) {
    if constexpr (has_own_products) {
        if (c.cols == 1 && b.row_stride == 1 && c.row_stride == 1 &&
            NarrowGemv<T>::add(a, b.data, c.data)) {
            return;
        }
        if (suits_own_kernel(c.rows, c.cols, a.cols)) {
            BlockedGemm<T>::add(a, b, c);
            return;
        }
    }
    blas_product(a, b, c);
}

/// A row-major matrix of working memory, which starts as zeros.
template <Floating T>
class OwnMatrix {
public:
    OwnMatrix(Index rows, Index cols) : memory_(rows * cols), rows_(rows), cols_(cols) { clear(); }

    Matrix<T> matrix() const { return {memory_.data(), rows_, cols_, cols_, 1}; }
    Matrix<const T> read() const { return {memory_.data(), rows_, cols_, cols_, 1}; }
    void clear() const { fill(memory_.data(), rows_ * cols_, T{0}); }

    template <class V>
    void add_to(const Matrix<V>& sums) const {
        const T* from = memory_.data();
        for (Index row = 0; row < rows_; ++row) {
            for (Index col = 0; col < cols_; ++col) {
                *sums.at(row, col) += static_cast<V>(*from++);
            }
        }
    }

private:
    Buffer<T> memory_;
    Index rows_;
    Index cols_;
};

/// The most terms that a product of floats sums in float. BLAS adds them one by one in thin
/// products, and by blocks in the others, for which a pass over the result also costs more.
inline Index float_product_depth(Index rows, Index cols) {
    return std::min(rows, cols) >= 4 && rows * cols >= 256 ? 8192 : 512;
}

/// c += a·b.
template <Floating T>
[[gnu::noinline]] void add_product(Matrix<const T> a, Matrix<const T> b, Matrix<T> c) {
    if (c.rows == 0 || c.cols == 0 || a.cols == 0) {
        return;
    }
    if (!c.row_major()) {  // cᵀ += bᵀ·aᵀ, which also turns a row into a column
        a = std::exchange(b, a.transposed()).transposed();
        c = c.transposed();
    }
    if constexpr (std::same_as<T, float>) {
        if (const Index depth = float_product_depth(c.rows, c.cols); a.cols > 4 * depth) {
            require_blas_extents(c.rows, c.cols, a.cols);
            const OwnMatrix<T> part(c.rows, c.cols);
            const OwnMatrix<double> sums(c.rows, c.cols);
            for (Index k = 0; k < a.cols;) {
                // The last piece takes the rest along, since a piece of one would lose its layout.
                const Index length = a.cols - k < 2 * depth ? a.cols - k : depth;
                add_short_product(a.block(0, k, a.rows, length), b.block(k, 0, length, b.cols),
                                  part.matrix());
                k += length;
                part.add_to(sums.matrix());
                part.clear();
            }
            sums.add_to(c);
            return;
        }
    }
    add_short_product(a, b, c);
}

XGRAD_COMPILED_ONCE(OPS, add_product<float>)
XGRAD_COMPILED_ONCE(OPS, add_product<double>)

}}  // namespace xg::detail::XGRAD_ISA
