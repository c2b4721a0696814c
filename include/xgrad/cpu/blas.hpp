// Matrix products on the host's BLAS, through xtensor-blas.
#pragma once

#include <xgrad/core/device.hpp>
#include <xgrad/core/shape.hpp>

#include <complex>  // cxxblas uses it without including it

#if !__has_include(<xtensor-blas/xblas_config.hpp>)
#error "xgrad needs xtensor-blas: install libxtensor-blas-dev, or xtensor-blas from conda-forge"
#endif

// This defines HAVE_CBLAS, without which cxxblas silently runs its own slow loops.
#include <xtensor-blas/xblas_config.hpp>

// cxxblas declares the CBLAS functions itself, in a way that clashes with <cblas.h>. If the host
// has included that header, its declarations serve instead.
#ifdef CBLAS_H
#define CXXBLAS_DRIVERS_CBLAS_H 1
#endif

#include <xflens/cxxblas/cxxblas.cxx>  // NOLINT(bugprone-suspicious-include)

namespace xg::detail {

static_assert(std::is_void_v<decltype(::cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, 0, 0,
                                                    0, 0, nullptr, 0, nullptr, 0, 0, nullptr, 0))>,
              "include xgrad before xtensor-blas, or define HAVE_CBLAS");

/// A matrix in memory that BLAS can take as it lies; see `is_matrix_layout`.
template <class T>
struct Matrix {
    T* data;
    Index rows;
    Index cols;
    Index row_stride;
    Index col_stride;

    Matrix transposed() const { return {data, cols, rows, col_stride, row_stride}; }

    bool row_major() const { return cols == 1 || (col_stride == 1 && rows > 1); }

    cxxblas::Transpose order() const { return row_major() ? cxxblas::NoTrans : cxxblas::Trans; }

    /// The distance between rows, or between columns if those are contiguous.
    int leading() const {
        return static_cast<int>(!row_major() ? col_stride : rows == 1 ? cols : row_stride);
    }
};

/// c += a·b.
template <Real T>
[[gnu::noinline]] void add_product(Matrix<const T> a, Matrix<const T> b, Matrix<T> c) {
    if (c.rows == 0 || c.cols == 0 || a.cols == 0) {
        return;
    }
    if (std::max({c.rows, c.cols, a.cols}) > std::numeric_limits<int>::max()) {
        fail<ShapeError>({"matmul: BLAS takes extents below 2^31, got ", Shape{c.rows, a.cols},
                          " and ", Shape{a.cols, c.cols}});
    }
    if (!c.row_major()) {  // cᵀ += bᵀ·aᵀ, which also turns a row into a column
        const Matrix<const T> left = b.transposed();
        b = a.transposed();
        a = left;
        c = c.transposed();
    }
    const auto m = static_cast<int>(c.rows);
    const auto n = static_cast<int>(c.cols);
    const auto k = static_cast<int>(a.cols);
    // The factors are of type T: a double on float data would select cxxblas's own loop.
    if (n == 1) {
        cxxblas::gemv<int>(cxxblas::RowMajor, a.order(), a.row_major() ? m : k,
                           a.row_major() ? k : m, T{1}, a.data, a.leading(), b.data, b.leading(),
                           T{1}, c.data, c.leading());
    } else {
        cxxblas::gemm<int>(cxxblas::RowMajor, a.order(), b.order(), m, n, k, T{1}, a.data,
                           a.leading(), b.data, b.leading(), T{1}, c.data, c.leading());
    }
}

}  // namespace xg::detail
