// Copies between Eigen's dense matrices and Tensors.
#pragma once

#include <xgrad/core/tensor.hpp>

#include <Eigen/Core>

namespace xg::detail {

template <class T>
using RowMajorMatrix = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

}  // namespace xg::detail

namespace xg { inline namespace XGRAD_ISA {

/// A copy, of shape `[size]` for one of Eigen's vector types, and else `[rows, cols]`.
template <class Derived, class T = typename Derived::Scalar>
Tensor<T> from_eigen(const Eigen::DenseBase<Derived>& m) {
    const Shape shape =
        Derived::IsVectorAtCompileTime ? Shape{m.size()} : Shape{m.rows(), m.cols()};
    detail::ArrayRef array = detail::allocate<T, Cpu>("from_eigen", shape);
    Eigen::Map<detail::RowMajorMatrix<T>>(array->data<T>(), m.rows(), m.cols()) =
        m.derived().matrix();
    return detail::Access::make<Tensor<T>>(std::move(array));
}

/// A copy of the value of a Tensor, Var or expression. A vector becomes a column. `ShapeError` past
/// rank 2.
template <detail::Native A, class T = typename A::value_type>
Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic> to_eigen(const A& x) {
    if (x.rank() > 2) {
        detail::fail<ShapeError>({"to_eigen: needs at most 2 axes, got ", x.shape()});
    }
    const std::vector<T> values = x.value().to_vector();
    return Eigen::Map<const detail::RowMajorMatrix<T>>(values.data(), x.rank() > 0 ? x.shape(0) : 1,
                                                       x.rank() > 1 ? x.shape(1) : 1);
}

}}  // namespace xg::XGRAD_ISA
