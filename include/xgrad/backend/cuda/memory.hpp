// The Cuda tag, a GPU and its memory, which the library xgrad::cuda provides. Only programs that
// use the Cuda tag refer to any of it. A failure is a `DeviceError`.
#pragma once

#include <xgrad/core/device.hpp>
#include <xgrad/core/layout.hpp>

struct CUstream_st;  // NOLINT(readability-identifier-naming): CUDA's own

namespace xg {

/// Arrays on an NVIDIA GPU, for programs that link xgrad::cuda.
struct Cuda {};

/// How many GPUs the process can see: 0 without one or without a driver. `DeviceError` if the
/// driver is there and fails, as when it is too old.
int cuda_device_count();

/// Chooses the GPU that xgrad uses in every thread, and makes it this thread's current one.
/// `DeviceError` if there is no such GPU, or if xgrad already uses another.
void set_cuda_device(int device);

/// The GPU that xgrad uses. Unless one was chosen, it is the thread's current one at first use.
int cuda_device();

/// The type that CUDA calls `cudaStream_t`.
using CudaStream = CUstream_st*;

/// Sends all threads' work to a stream of yours, behind what is queued so far; null is the default
/// stream. Call it while no other thread uses xgrad's GPU, and again before you destroy the stream.
/// `DeviceError` for a stream of another GPU, or `cudaStreamPerThread`.
void set_cuda_stream(CudaStream stream);

/// The stream that xgrad's work is queued on.
CudaStream cuda_stream();

/// Whether recurring work is captured and replayed as CUDA graphs, as it is at first. Turn that off
/// if another thread may call `cudaDeviceSynchronize`, which fails during any capture.
void set_cuda_graphs(bool allowed);

}  // namespace xg

namespace xg::detail::cuda {

void* allocate(std::size_t bytes);
void release(void* memory) noexcept;
bool is_on_device(const void* memory);

/// `host` may change as soon as this returns.
void upload(void* to, const void* host, std::size_t bytes);

/// Also throws the first bad index, label, cast or matrix that a kernel has met since the last
/// call.
void download(void* host, const void* from, std::size_t bytes);

/// For float, double and Index.
template <class T>
struct Memory {
    static void fill(T* to, Index count, T value);

    /// Copies or adds between two layouts of one shape. `to` repeats no element.
    static void move(const T* from, const Layout& source, T* to, const Layout& target, bool add);
};

}  // namespace xg::detail::cuda

namespace xg::detail {

template <class Device>
concept IsCuda = std::same_as<Device, Cuda>;

template <>
struct DeviceMemory<Cuda> {
    static constexpr auto& allocate = cuda::allocate;
    static constexpr auto& release = cuda::release;
    static constexpr auto& upload = cuda::upload;
    static constexpr auto& download = cuda::download;
    template <class T>
    using Elements = cuda::Memory<T>;
};

}  // namespace xg::detail
