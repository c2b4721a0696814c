// The device tags, and the element types that arrays can have.
#pragma once

#include <concepts>
#include <cstdint>

namespace xg {

/// Arrays in host memory, computed on by SIMD loops and BLAS. The default device.
struct Cpu {};

/// Arrays on an NVIDIA GPU. Reserved: no back end implements it.
struct Cuda;

namespace detail {

template <class T>
concept Real = std::same_as<T, float> || std::same_as<T, double>;

template <class T>
concept Element = Real<T> || std::same_as<T, std::int64_t>;

enum class Dtype : std::uint8_t { float32, float64, int64 };

template <Element T>
inline constexpr Dtype dtype_of = std::same_as<T, float>    ? Dtype::float32
                                  : std::same_as<T, double> ? Dtype::float64
                                                            : Dtype::int64;

template <class T>
concept Arithmetic = std::is_arithmetic_v<std::remove_cvref_t<T>>;

template <class...>
inline constexpr bool never = false;

}  // namespace detail
}  // namespace xg
