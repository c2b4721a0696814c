// The thin layer over the CUDA runtime and cuBLAS. The tests' emulator stands in for just this.
#pragma once

#include <cstddef>
#include <string>

namespace xg::detail::cuda::platform {

/// The GPU's compute capability, such as 90. Like all below, `DeviceError` if there is no GPU.
int architecture();

/// From the stream-ordered pool. `bytes` is not 0, here and below.
void* allocate(std::size_t bytes);
void release(void* memory) noexcept;

/// Does not wait for the device.
void upload(void* to, const void* host, std::size_t bytes);

/// Waits for all work so far.
void download(void* host, const void* from, std::size_t bytes);

/// A kernel of one parameter.
struct Kernel {
    const void* entry;
    /// Calls it as a host function, which only an emulator can do.
    void (*call)(const void* entry, const void* parameter);
};

/// The kernel `statement` of an image that NVRTC compiled from `source`. It stays loaded.
Kernel load(const std::string& image, const std::string& source);

/// From 1 to 2^31 - 1 blocks of `block_size` threads.
void launch(const Kernel& kernel, unsigned blocks, const void* parameter);

inline constexpr int block_size = 256;

/// c = a·b + beta·c on column-major matrices, none of them empty.
template <class T>
void gemm(bool transpose_a, bool transpose_b, int m, int n, int k, const T* a, int lda, const T* b,
          int ldb, T beta, T* c, int ldc);

/// `count` such products, whose factors lie a step apart, into dense matrices from `c` on.
void gemm_batch(bool transpose_a, bool transpose_b, int m, int n, int k, const float* a, int lda,
                std::ptrdiff_t a_step, const float* b, int ldb, std::ptrdiff_t b_step, float* c,
                int count);

}  // namespace xg::detail::cuda::platform
