// Batches of row-major matrices, and how each is sent to SIMD lanes or to LAPACK.
#pragma once

#include <xgrad/backend/cpu/lapack.hpp>
#include <xgrad/backend/cpu/small_matrices.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

/// The input of an op, as the matrices of a loop that its own batch broadcasts to.
template <class T>
class MatrixBatch {
public:
    Index rows;
    Index cols;
    Index count;

    /// With a `core` of 1, the last axis is a column.
    MatrixBatch(std::string op, const T* data, const Shape& shape, const Shape& loop,
                std::size_t core = 2)
        : rows(shape[shape.rank() - core]),
          cols(core == 2 ? shape[-1] : 1),
          count(size_of(loop)),
          op_(std::move(op)),
          data_(data),
          own_count_(size_of(batch_of(shape, core))) {
        if (count > 0 && own_count_ != count) {
            walk_ = Walk(dense_layout(batch_of(shape, core)), loop);
        }
    }

    MatrixBatch(std::string op, const T* data, const Shape& shape)
        : MatrixBatch(std::move(op), data, shape, batch_of(shape, 2)) {}

    Index size() const { return rows * cols; }
    bool is_small() const { return size() > 0 && std::max(rows, cols) <= most_on_lanes; }
    bool is_single() const { return own_count_ == 1; }

    /// Which of its own matrices a step of the loop takes.
    Index own(Index i) const {
        return own_count_ == count ? i : walk_.locate(i, [](std::size_t, Index) {});
    }

    const T* operator[](Index i) const { return data_ + own(i) * size(); }
    Dense<T> dense(Index i) const { return Dense<T>::from_row_major((*this)[i], rows, cols); }

    /// A `NumericError` about one matrix.
    [[noreturn, gnu::cold]] void refuse(Index i, std::string_view complaint) const {
        fail<NumericError>({op_, ": ", complaint,
                            is_single() ? "" : join({" (number ", own(i), " of the batch)"})});
    }

    Dense<T> finite(Index i, Dense<T> matrix) const {
        if (!matrix.is_finite()) {
            refuse(i, "the matrix holds a NaN or an infinity");
        }
        return matrix;
    }

private:
    std::string op_;
    const T* data_;
    Index own_count_;
    Walk walk_;
};

/// If the matrices are `small`, calls `on_lanes(first)` for each pack of them, which says where it
/// is sure. Calls `alone(i)` for all others.
template <class T, class OnLanes, class Alone>
void for_each_matrix(Index count, bool small, OnLanes on_lanes, Alone alone) {
    constexpr Index width = Pack<T>::width;
    for (Index first = 0; first < count; first += width) {
        std::array<T, width> done{};
        if (small) {
            select(on_lanes(first), 1, 0).store(done.data());
        }
        for (Index i = first; i < std::min(count, first + width); ++i) {
            if (done.data()[i - first] == 0) {
                alone(i);
            }
        }
    }
}

}}  // namespace xg::detail::XGRAD_ISA
