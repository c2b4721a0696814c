// Matrix products in the chain rule, where a term with a zero factor is zero.
//
// The gradient of sum(sqrt(matmul(a, w))) meets an infinite adjoint wherever a row of a is zeros,
// and BLAS would make a NaN of that. Finite factors, the usual case, cost only a look at them or
// at their product.
#pragma once

#include <xgrad/backend/cpu/gemm.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

template <class T>
[[gnu::noinline]] bool is_finite(Matrix<const T> a) {
    a = a.col_stride == 1 && a.cols > 1 ? a : a.transposed();
    if (a.col_stride == 1 && a.row_stride == a.cols) {
        a = {a.data, 1, a.rows * a.cols, 0, 1};
    }
    // Zero times anything but a finite number is a NaN.
    using P = Pack<T>;
    std::array<P, 4> packs{0, 0, 0, 0};
    T rest = 0;
    for (Index row = 0; row < a.rows; ++row) {
        const T* const from = a.at(row, 0);
        Index col = 0;
        for (; a.col_stride == 1 && col + 4 * P::width <= a.cols; col += 4 * P::width) {
#pragma GCC unroll 4
            for (Index k = 0; k < 4; ++k) {
                packs[k] = fma(P::load(from + col + k * P::width), 0, packs[k]);
            }
        }
        for (; col < a.cols; ++col) {
            rest += 0 * from[col * a.col_stride];
        }
    }
    return !any(math::isnan(packs[0] + packs[1] + packs[2] + packs[3] + rest));
}

/// c += a·b for the terms in which a's factor is not finite.
template <class T>
[[gnu::cold]] void add_infinite_terms(const Matrix<const T>& a, const Matrix<const T>& b,
                                      const Matrix<T>& c) {
    const Buffer<Index> steps(a.cols);
    for (Index row = 0; row < c.rows; ++row) {
        Index count = 0;
        for (Index k = 0; k < a.cols; ++k) {
            steps.data()[count] = k;
            count += std::isfinite(*a.at(row, k)) ? 0 : 1;
        }
        for (Index col = 0; col < c.cols && count > 0; ++col) {
            T& sum = *c.at(row, col);
            for (Index i = 0; i < count && !std::isnan(sum); ++i) {
                const T factor = *b.at(steps.data()[i], col);
                sum += factor != 0 ? *a.at(row, steps.data()[i]) * factor : 0;
            }
        }
    }
}

template <class T>
[[gnu::cold]] void copy_finite_part(const Matrix<const T>& from, const Matrix<T>& to) {
    for (Index row = 0; row < from.rows; ++row) {
        for (Index col = 0; col < from.cols; ++col) {
            *to.at(row, col) = std::isfinite(*from.at(row, col)) ? *from.at(row, col) : 0;
        }
    }
}

/// c += a·b.
template <Floating T>
[[gnu::noinline]] void add_chained_product(Matrix<const T> a, Matrix<const T> b, Matrix<T> c) {
    if (32 * c.rows * c.cols < (c.rows + c.cols) * a.cols) {
        const OwnMatrix<T> product(c.rows, c.cols);
        add_product(a, b, product.matrix());
        if (is_finite(product.read())) {
            product.add_to(c);
            return;
        }
    } else if (is_finite(a) && is_finite(b)) {
        add_product(a, b, c);
        return;
    }
    const OwnMatrix<T> finite_a(a.rows, a.cols);
    const OwnMatrix<T> finite_b(b.rows, b.cols);
    copy_finite_part(a, finite_a.matrix());
    copy_finite_part(b, finite_b.matrix());
    add_product(finite_a.read(), finite_b.read(), c);
    add_infinite_terms(a, b, c);
    add_infinite_terms(b.transposed(), a.transposed(), c.transposed());
}

}}  // namespace xg::detail::XGRAD_ISA
