// The matrix product on the CPU: BLAS, except for the shapes where a kernel of ours is faster.
#pragma once

#include <xgrad/cpu/blas.hpp>
#include <xgrad/cpu/thin_gemm.hpp>

namespace xg::detail::inline XGRAD_ISA {

/// c += a·b.
template <Real T, class Device = Cpu>
[[gnu::noinline]] void add_product(Matrix<const T> a, Matrix<const T> b, Matrix<T> c) {
    if constexpr (IsCuda<Device>) {
        cuda::Math<T>::product(a, b, c);
        return;
    }
    if (c.rows == 0 || c.cols == 0 || a.cols == 0) {
        return;
    }
    if (!c.row_major()) {  // cᵀ += bᵀ·aᵀ, which also turns a row into a column
        a = std::exchange(b, a.transposed()).transposed();
        c = c.transposed();
    }
    if constexpr (ThinGemm<T>::available) {
        if (ThinGemm<T>::suits(c.rows, c.cols, a.cols)) {
            ThinGemm<T>::add(a, b, c);
            return;
        }
    }
    blas_product(a, b, c);
}

}  // namespace xg::detail::inline XGRAD_ISA
