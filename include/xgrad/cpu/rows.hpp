// Copying and adding runs of elements, for the ops that only move data.
#pragma once

#include <xgrad/cpu/fold.hpp>

namespace xg::detail::inline XGRAD_ISA {

/// Rows of contiguous elements, `stride` apart.
template <class T>
struct Rows {
    T* data;
    Index stride;
};

template <class T>
void copy_rows(Rows<const T> from, Rows<T> to, Index rows, Index length) {
    for (Index row = 0; row < rows && length > 0; ++row) {
        if (length == 1) {
            to.data[row * to.stride] = from.data[row * from.stride];
        } else {
            std::copy_n(from.data + row * from.stride, length, to.data + row * to.stride);
        }
    }
}

template <class T>
void add_rows(Rows<const T> from, Rows<T> to, Index rows, Index length) {
    for (Index row = 0; row < rows && length > 0; ++row) {
        const T* in = from.data + row * from.stride;
        T* out = to.data + row * to.stride;
        if constexpr (Real<T>) {
            fold_row(in, length, out, 1, Plainly<Adding>{});
        } else {
            std::transform(in, in + length, out, out, std::plus<>{});
        }
    }
}

}  // namespace xg::detail::inline XGRAD_ISA
