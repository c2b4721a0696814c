// Matrix: two axes of an array, in a layout that BLAS can take as it lies.
#pragma once

#include <xgrad/core/layout.hpp>

namespace xg::detail {

/// Rows or columns are contiguous; see `is_matrix_layout`. The stride of an extent of 1 is unused.
template <class T>
struct Matrix {
    T* data;
    Index rows;
    Index cols;
    Index row_stride;
    Index col_stride;

    Matrix transposed() const { return {data, cols, rows, col_stride, row_stride}; }
    Matrix<const T> read_only() const { return {data, rows, cols, row_stride, col_stride}; }

    /// A single column counts as row-major, and a single row as column-major.
    bool row_major() const { return cols == 1 || (col_stride == 1 && rows > 1); }

    /// The distance between rows, or between columns if those are contiguous.
    int leading() const {
        return static_cast<int>(!row_major() ? col_stride : rows == 1 ? cols : row_stride);
    }

    T* at(Index row, Index col) const { return data + row * row_stride + col * col_stride; }

    /// The part that starts at an element and is at most `height` by `width`.
    Matrix block(Index row, Index col, Index height, Index width) const {
        return {at(row, col), std::min(height, rows - row), std::min(width, cols - col), row_stride,
                col_stride};
    }
};

/// Matrices of one layout, each at its place from the first.
template <class T>
struct Batch {
    Matrix<T> first{};
    Layout places{};

    Batch transposed() const { return {first.transposed(), places}; }

    Matrix<T> operator[](Index i) const {
        Matrix<T> matrix = first;
        for (std::size_t axis = places.rank(); axis-- > 0; i /= places.extent(axis)) {
            matrix.data += i % places.extent(axis) * places.strides[axis];
        }
        return matrix;
    }

    Layout elements() const {
        Layout layout = places;
        layout.append(first.rows, first.row_stride);
        layout.append(first.cols, first.col_stride);
        layout.refresh();
        return layout;
    }
};

inline void require_blas_extents(Index m, Index n, Index k) {
    if (std::max({m, n, k}) > std::numeric_limits<int>::max()) {
        fail<ShapeError>(
            {"matmul: BLAS takes extents below 2^31, got ", Shape{m, k}, " and ", Shape{k, n}});
    }
}

}  // namespace xg::detail
