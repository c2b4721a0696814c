// Passing device memory between a host's own CUDA code and xgrad, without a copy.
#pragma once

#include <xgrad/backend/cuda/memory.hpp>
#include <xgrad/core/factories.hpp>

namespace xg { inline namespace XGRAD_ISA {

/// As `borrow`, for memory on xgrad's GPU or managed memory. What writes it must come earlier on
/// `cuda_stream()`, and what changes or frees it later. `DeviceError` for any other memory.
template <detail::Element T>
Tensor<T, Cuda> cuda_borrow(const T* data, const Shape& shape, Order order = row_major) {
    auto array = detail::borrow_layout<T, Cuda>(data, detail::ordered_layout(shape, order));
    if (array.size() > 0 && !detail::cuda::is_on_device(data)) {
        detail::fail<DeviceError>({"cuda_borrow: the memory is not on GPU ", cuda_device(),
                                   "; for host memory, use borrow(data, shape).to<xg::Cuda>()"});
    }
    return array;
}

/// The address of a Tensor's elements, for work on `cuda_stream()` that reads them and is queued
/// while the Tensor is unchanged. `ShapeError` unless they are in row-major order without gaps.
template <class T>
const T* cuda_data(const Tensor<T, Cuda>& x) {
    const detail::Array& array = detail::Access::array(x);
    detail::require_untraced("cuda_data", array);
    if (!array.layout.dense) {
        detail::fail<ShapeError>({"cuda_data: this view of shape ", x.shape(),
                                  " is not row-major; reshape(x, {-1}) makes a copy that is"});
    }
    return array.data<const T>();
}

}}  // namespace xg::XGRAD_ISA
