// The thin layer over the CUDA runtime, cuBLAS and cuSOLVER. Any failure is a `DeviceError`.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>

namespace xg::detail::cuda::platform {

/// The GPU's compute capability, such as 90.
int architecture();

/// From the stream-ordered pool. `bytes` is not 0, here and below.
void* allocate(std::size_t bytes);
void release(void* memory) noexcept;

/// Whether kernels on xgrad's GPU can read at this address.
bool is_on_device(const void* memory);

struct Transfer {
    void* to;
    const void* from;
    std::size_t bytes;
};

/// Neither waits for the device.
void upload(const Transfer& transfer);
void copy(const Transfer& transfer);

/// Waits once, for all work so far. Either may be empty, and `small` has at most 4,096 bytes.
void download(const Transfer& transfer, const Transfer& small);

/// The kernel `statement` of an image that NVRTC compiled from `source`. It stays loaded.
const void* load(const std::string& image, const std::string& source);

inline constexpr int block_size = 256;

/// A kernel of one parameter, on 1 to 2^31 - 1 blocks of `block_size` threads.
void launch(const void* kernel, unsigned blocks, const void* parameter);

/// What `work` asks of the device, as a graph that has not run. That may only be `copy`, `launch`
/// and `gemm`, each of which must have run before: a first use loads code and allocates.
std::shared_ptr<void> capture(const std::function<void()>& work);
void launch_graph(void* graph);

/// Column-major matrices that lie a step apart, as those below all are.
template <class T>
struct Operand {
    T* data;
    int leading;
    std::ptrdiff_t step;
    bool transposed = false;
};

/// c = alpha·a·b + beta·c for `count` triples, none of them empty.
template <class T>
struct Gemm {
    int m;
    int n;
    int k;
    int count;
    T alpha;
    Operand<const T> a;
    Operand<const T> b;
    T beta;
    Operand<T> c;
};

template <class T>
struct Libraries {
    static void gemm(const Gemm<T>& job);

    // These take dense matrices, by their addresses in host memory. `info` gets a number for each.

    /// In place, with n 1-based `pivots` for each.
    static void lu(std::span<T* const> matrices, int n, int* pivots, int* info);

    /// Of the lower triangle, in place. `info` is the order of a minor that is not positive, or 0.
    static void cholesky(std::span<T* const> matrices, int n, int* info);

    struct Triangle {
        bool lower;
        bool transposed;
        bool unit = false;
    };

    /// Replaces each b[m, n] by b·a⁻¹.
    static void divide_by(std::span<const T* const> a, Triangle part, std::span<T* const> b, int m,
                          int n);
};

}  // namespace xg::detail::cuda::platform
