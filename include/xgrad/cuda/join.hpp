// concat and stack of braced lists on the GPU. A list deduces nothing, so each type has overloads.
#pragma once

#include <xgrad/ops/join.hpp>

namespace xg::inline XGRAD_ISA {

template <std::same_as<float> T = float>
auto concat(detail::TensorList<T, Cuda> parts, detail::Integer axis = 0) {
    return detail::join_parts<Tensor<T, Cuda>>(parts, axis, false);
}

template <std::same_as<double> T = double>
auto concat(detail::TensorList<T, Cuda> parts, detail::Integer axis = 0) {
    return detail::join_parts<Tensor<T, Cuda>>(parts, axis, false);
}

template <std::same_as<std::int64_t> T = std::int64_t>
auto concat(detail::TensorList<T, Cuda> parts, detail::Integer axis = 0) {
    return detail::join_parts<Tensor<T, Cuda>>(parts, axis, false);
}

template <std::size_t count>
auto concat(const detail::MixedList<float, count, Cuda>& parts, detail::Integer axis = 0) {
    return detail::join_parts<Var<float, Cuda>>(parts, axis, false);
}

template <std::size_t count>
auto concat(const detail::MixedList<double, count, Cuda>& parts, detail::Integer axis = 0) {
    return detail::join_parts<Var<double, Cuda>>(parts, axis, false);
}

template <std::same_as<float> T = float>
auto stack(detail::TensorList<T, Cuda> parts, detail::Integer axis = 0) {
    return detail::join_parts<Tensor<T, Cuda>>(parts, axis, true);
}

template <std::same_as<double> T = double>
auto stack(detail::TensorList<T, Cuda> parts, detail::Integer axis = 0) {
    return detail::join_parts<Tensor<T, Cuda>>(parts, axis, true);
}

template <std::same_as<std::int64_t> T = std::int64_t>
auto stack(detail::TensorList<T, Cuda> parts, detail::Integer axis = 0) {
    return detail::join_parts<Tensor<T, Cuda>>(parts, axis, true);
}

template <std::size_t count>
auto stack(const detail::MixedList<float, count, Cuda>& parts, detail::Integer axis = 0) {
    return detail::join_parts<Var<float, Cuda>>(parts, axis, true);
}

template <std::size_t count>
auto stack(const detail::MixedList<double, count, Cuda>& parts, detail::Integer axis = 0) {
    return detail::join_parts<Var<double, Cuda>>(parts, axis, true);
}

}  // namespace xg::inline XGRAD_ISA
