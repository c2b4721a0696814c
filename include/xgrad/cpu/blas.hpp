// Matrix products on the host's BLAS, through xtensor-blas.
#pragma once

#include <xgrad/core/device.hpp>
#include <xgrad/core/matrix.hpp>
#include <xgrad/cpu/threads.hpp>

#include <complex>  // cxxblas uses it without including it

#if !__has_include(<xtensor-blas/xblas_config.hpp>)
#error "xgrad needs xtensor-blas: install libxtensor-blas-dev, or xtensor-blas from conda-forge"
#endif

// This defines HAVE_CBLAS, without which cxxblas silently runs its own slow loops.
#include <xtensor-blas/xblas_config.hpp>

// cxxblas declares the CBLAS functions itself, in a way that clashes with <cblas.h>. Where that
// header exists, its declarations serve instead, so a host may include it before or after.
#if __has_include(<cblas.h>) && !defined(CXXBLAS_DRIVERS_CBLAS_H)
#include <cblas.h>
#endif
#ifdef CBLAS_H
#define CXXBLAS_DRIVERS_CBLAS_H 1
#endif

#include <xflens/cxxblas/cxxblas.cxx>  // NOLINT(bugprone-suspicious-include)

#ifdef __ELF__
// Weak, so that they are null with any other BLAS.
// NOLINTBEGIN(readability-redundant-declaration)
extern "C" {
[[gnu::weak]] char* openblas_get_config();
[[gnu::weak]] int openblas_get_num_threads();
[[gnu::weak]] int openblas_get_parallel();
}
// NOLINTEND(readability-redundant-declaration)
#endif

namespace xg::detail {

static_assert(std::is_void_v<decltype(::cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, 0, 0,
                                                    0, 0, nullptr, 0, nullptr, 0, 0, nullptr, 0))>,
              "include xgrad before xtensor-blas, or define HAVE_CBLAS");

inline const char* blas_description() {
    // Without a reference, the linker drops a BLAS that the program does not otherwise call.
    [[maybe_unused]] auto* volatile linked = &::cblas_sgemm;
#ifdef __ELF__
    if (openblas_get_config != nullptr) {
        return openblas_get_config();
    }
#endif
    return "a CBLAS other than OpenBLAS";
}

/// Whether BLAS runs on threads that are not OpenMP's.
inline bool blas_has_own_threads() {
#ifdef __ELF__
    return openblas_get_parallel != nullptr && openblas_get_parallel() == 1 &&
           openblas_get_num_threads() > 1;
#else
    return false;
#endif
}

template <class T>
cxxblas::Transpose order_of(const Matrix<T>& matrix) {
    return matrix.row_major() ? cxxblas::NoTrans : cxxblas::Trans;
}

/// c += a·b, where nothing is empty and c is `row_major`.
template <Real T>
void blas_product(const Matrix<const T>& a, const Matrix<const T>& b, const Matrix<T>& c) {
    require_blas_extents(c.rows, c.cols, a.cols);
    const auto m = static_cast<int>(c.rows);
    const auto n = static_cast<int>(c.cols);
    const auto k = static_cast<int>(a.cols);
    // The factors are of type T: a double on float data would select cxxblas's own loop.
    if (n == 1) {
        cxxblas::gemv<int>(cxxblas::RowMajor, order_of(a), a.row_major() ? m : k,
                           a.row_major() ? k : m, T{1}, a.data, a.leading(), b.data, b.leading(),
                           T{1}, c.data, c.leading());
    } else {
        cxxblas::gemm<int>(cxxblas::RowMajor, order_of(a), order_of(b), m, n, k, T{1}, a.data,
                           a.leading(), b.data, b.leading(), T{1}, c.data, c.leading());
    }
    const Index smallest_threaded = n == 1 ? 9216 : 262144;  // multiplications, in OpenBLAS
    if (c.rows * c.cols >= smallest_threaded / k && blas_has_own_threads()) {
        note_blas_threads();
    }
}

}  // namespace xg::detail
