// The default device, and the element types that arrays can have.
#pragma once

#include <concepts>
#include <cstdint>
#include <string_view>

namespace xg {

/// Arrays in host memory, computed on by SIMD loops and BLAS. The default device.
struct Cpu {};

namespace detail {

template <class T>
concept Floating = std::same_as<T, float> || std::same_as<T, double>;

template <class T>
concept Element = Floating<T> || std::same_as<T, std::int64_t>;

template <class Device>
concept IsCpu = std::same_as<Device, Cpu>;

enum class Dtype : std::uint8_t { float32, float64, int64 };

template <Element T>
inline constexpr Dtype dtype_of = std::same_as<T, float>    ? Dtype::float32
                                  : std::same_as<T, double> ? Dtype::float64
                                                            : Dtype::int64;

constexpr std::string_view dtype_name(Dtype dtype) {
    return dtype == Dtype::float32 ? "float32" : dtype == Dtype::float64 ? "float64" : "int64";
}

/// Calls `f` with a zero of the element type.
template <class F>
auto with_type(Dtype dtype, F f) {
    return dtype == Dtype::float32   ? f(0.0F)
           : dtype == Dtype::float64 ? f(0.0)
                                     : f(std::int64_t{0});
}

/// The same for a type that is known to be float or double.
template <class F>
auto with_real(Dtype dtype, F f) {
    return dtype == Dtype::float32 ? f(0.0F) : f(0.0);
}

template <class T>
concept Arithmetic = std::is_arithmetic_v<std::remove_cvref_t<T>>;

template <class...>
inline constexpr bool never = false;

/// Ops, or further lists. Each header lists its ops, so that a saved Function can find them by
/// name.
template <class... Entries>
struct List {};

/// How arrays reach the memory of a device other than the CPU. Its back end specialises this.
template <class Device>
struct DeviceMemory {
    static_assert(never<Device>, "the device must be xg::Cpu or xg::Cuda");
};

}  // namespace detail
}  // namespace xg
