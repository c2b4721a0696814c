// Matrix products on the host's BLAS.
//
// Every vendor's header declares BLAS and LAPACK with types of its own, and a host may include any
// of them. So the few routines that xgrad calls are declared under private names, and only the
// linker learns which symbols those stand for.
#pragma once

#include <xgrad/backend/cpu/cblas_headers.hpp>
#include <xgrad/backend/cpu/threads.hpp>
#include <xgrad/backend/matrix.hpp>
#include <xgrad/core/device.hpp>

#include <bit>

namespace xg::detail {

/// Serves a library of 32-bit integers and one of 64-bit integers alike, whose symbols are the
/// same. An argument takes a whole word in either case, and the first reads its lower half. Only
/// Apple's ABI packs arguments more tightly.
using BlasInt =
    std::conditional_t<std::endian::native == std::endian::little && !platform::packs_arguments,
                       std::ptrdiff_t, int>;

namespace blas {

enum class Order { by_rows = 101 };
enum class Form { plain = 111, transposed = 112 };

template <class T>
using Gemm = void(Order, Form of_a, Form of_b, BlasInt m, BlasInt n, BlasInt k, T alpha, const T* a,
                  BlasInt lda, const T* b, BlasInt ldb, T beta, T* c, BlasInt ldc);
Gemm<float> gemm XGRAD_SYMBOL("cblas_sgemm");
Gemm<double> gemm XGRAD_SYMBOL("cblas_dgemm");

template <class T>
using Gemv = void(Order, Form of_a, BlasInt m, BlasInt n, T alpha, const T* a, BlasInt lda,
                  const T* x, BlasInt x_stride, T beta, T* y, BlasInt y_stride);
Gemv<float> gemv XGRAD_SYMBOL("cblas_sgemv");
Gemv<double> gemv XGRAD_SYMBOL("cblas_dgemv");

template <class T>
Form form_of(const Matrix<T>& matrix) {
    return matrix.row_major() ? Form::plain : Form::transposed;
}

}  // namespace blas

inline const char* blas_description() {
    // Without a reference, the linker drops a BLAS that the program does not otherwise call.
    [[maybe_unused]] blas::Gemm<float>* volatile linked = &blas::gemm;
    return platform::openblas_configuration != nullptr ? platform::openblas_configuration()
                                                       : "a CBLAS that does not describe itself";
}

/// Whether BLAS runs on threads that are not OpenMP's.
inline bool blas_has_own_threads() {
    return platform::openblas_threading != nullptr && platform::openblas_threading() == 1 &&
           platform::openblas_thread_count() > 1;
}

/// c += a·b, where nothing is empty and c is `row_major`.
template <Floating T>
void blas_product(const Matrix<const T>& a, const Matrix<const T>& b, const Matrix<T>& c) {
    require_blas_extents(c.rows, c.cols, a.cols);
    const auto m = static_cast<int>(c.rows);
    const auto n = static_cast<int>(c.cols);
    const auto k = static_cast<int>(a.cols);
    if (n == 1) {
        blas::gemv(blas::Order::by_rows, blas::form_of(a), a.row_major() ? m : k,
                   a.row_major() ? k : m, T{1}, a.data, a.leading(), b.data, b.leading(), T{1},
                   c.data, c.leading());
    } else {
        blas::gemm(blas::Order::by_rows, blas::form_of(a), blas::form_of(b), m, n, k, T{1}, a.data,
                   a.leading(), b.data, b.leading(), T{1}, c.data, c.leading());
    }
    const Index smallest_threaded = n == 1 ? 9216 : 262144;  // multiplications, in OpenBLAS
    if (c.rows * c.cols >= smallest_threaded / k && blas_has_own_threads()) {
        note_blas_threads();
    }
}

}  // namespace xg::detail
