// Copying and adding runs of elements, for the ops that only move data.
#pragma once

#include <xgrad/backend/cpu/fold.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

/// Rows of contiguous elements, `stride` apart.
template <class T>
struct Rows {
    T* data;
    Index stride;
};

template <class T>
void move_rows_on_cuda(Rows<const T> from, Rows<T> to, Index rows, Index length, bool add) {
    const auto layout = [&](Index stride) {
        return Layout{{rows, length}, {stride, 1}, rows * length};
    };
    if (length > 0) {
        cuda::Memory<T>::move(from.data, layout(from.stride), to.data, layout(to.stride), add);
    }
}

template <class T, class Device = Cpu>
void copy_rows(Rows<const T> from, Rows<T> to, Index rows, Index length) {
    if constexpr (IsCuda<Device>) {
        move_rows_on_cuda(from, to, rows, length, false);
        return;
    }
    for (Index row = 0; row < rows && length > 0; ++row) {
        if (length == 1) {
            to.data[row * to.stride] = from.data[row * from.stride];
        } else {
            copy_run(from.data + row * from.stride, length, to.data + row * to.stride);
        }
    }
}

template <class T, class Device = Cpu>
void add_rows(Rows<const T> from, Rows<T> to, Index rows, Index length) {
    if constexpr (IsCuda<Device>) {
        move_rows_on_cuda(from, to, rows, length, true);
        return;
    }
    for (Index row = 0; row < rows && length > 0; ++row) {
        const T* in = from.data + row * from.stride;
        T* out = to.data + row * to.stride;
        if constexpr (Floating<T>) {
            fold_row(in, length, out, 1, Plainly<Adding>{});
        } else {
            std::transform(in, in + length, out, out, std::plus<>{});
        }
    }
}

}}  // namespace xg::detail::XGRAD_ISA
