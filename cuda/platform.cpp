// The platform on a real GPU: the device that is current at first use, and its default stream.
#include "platform.hpp"

#include <xgrad/core/errors.hpp>

#include <cublas_v2.h>
#include <cuda_runtime_api.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <mutex>
#include <utility>
#include <vector>

namespace xg::detail::cuda::platform {
namespace {

void check(cudaError_t status, const char* what) {
    if (status != cudaSuccess) {
        cudaGetLastError();  // or the host would find it at its own next check
        fail<DeviceError>({"CUDA: ", what, " failed: ", std::string(cudaGetErrorString(status))});
    }
}

void check(cublasStatus_t status, const char* what) {
    if (status != CUBLAS_STATUS_SUCCESS) {
        fail<DeviceError>(
            {"cuBLAS: ", what, " failed: ", std::string(cublasGetStatusString(status))});
    }
}

/// Pinned memory that an upload passes through. A copy from other memory may wait for the device.
struct Stage {
    void* memory = nullptr;
    std::size_t bytes = 0;
    cudaEvent_t done = nullptr;
};

struct Context {
    int device = 0;
    cudaMemPool_t pool = nullptr;
    std::mutex mutex;  // for the rest
    cublasHandle_t blas = nullptr;
    std::vector<Stage> stages;  // the least recently used first

    Context() {
        check(cudaGetDevice(&device), "finding a GPU");
        cudaMemPoolProps properties{};
        properties.allocType = cudaMemAllocationTypePinned;
        properties.location.type = cudaMemLocationTypeDevice;
        properties.location.id = device;
        check(cudaMemPoolCreate(&pool, &properties), "making a memory pool");
        // Otherwise every read would hand the pool's free memory back.
        std::uint64_t kept = UINT64_MAX;
        check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &kept),
              "making a memory pool");
    }
};

/// Never destroyed, so that arrays may outlive main.
Context& context() {
    static Context* const instance = new Context;
    int current = 0;
    check(cudaGetDevice(&current), "finding a GPU");
    if (current != instance->device) {
        fail<DeviceError>({"CUDA: xgrad uses device ", instance->device,
                           ", but this thread's current one is ", current});
    }
    return *instance;
}

/// A stage that no copy is reading, moved to the end of the list.
Stage& free_stage(std::vector<Stage>& stages, std::size_t bytes) {
    constexpr std::size_t most_of_a_size = 64;
    const std::size_t size = std::bit_ceil(std::max<std::size_t>(bytes, 4096));
    const auto fits = [&](const Stage& stage) { return stage.bytes == size; };
    const auto oldest = std::find_if(stages.begin(), stages.end(), fits);
    if (oldest != stages.end() &&
        (cudaEventQuery(oldest->done) == cudaSuccess ||
         std::cmp_equal(std::count_if(stages.begin(), stages.end(), fits), most_of_a_size))) {
        check(cudaEventSynchronize(oldest->done), "an upload");
        std::rotate(oldest, oldest + 1, stages.end());
        return stages.back();
    }
    Stage stage{.bytes = size};
    check(cudaEventCreateWithFlags(&stage.done, cudaEventDisableTiming), "an upload");
    if (const cudaError_t status = cudaMallocHost(&stage.memory, size); status != cudaSuccess) {
        cudaEventDestroy(stage.done);
        check(status, "an upload");
    }
    return stages.emplace_back(stage);
}

}  // namespace

int architecture() {
    int major = 0;
    int minor = 0;
    check(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, context().device),
          "asking for the architecture");
    check(cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, context().device),
          "asking for the architecture");
    return 10 * major + minor;
}

void* allocate(std::size_t bytes) {
    void* memory = nullptr;
    check(cudaMallocFromPoolAsync(&memory, bytes, context().pool, nullptr), "an allocation");
    return memory;
}

void release(void* memory) noexcept {
    // This fails once the runtime has shut down, or after an error that was already reported.
    if (cudaFreeAsync(memory, nullptr) != cudaSuccess) {
        cudaGetLastError();
    }
}

void upload(void* to, const void* host, std::size_t bytes) {
    constexpr std::size_t largest_stage = std::size_t{4} << 20;
    Context& state = context();
    const std::lock_guard lock(state.mutex);
    for (std::size_t done = 0; done < bytes; done += largest_stage) {
        const std::size_t part = std::min(largest_stage, bytes - done);
        const Stage& stage = free_stage(state.stages, part);
        std::memcpy(stage.memory, static_cast<const char*>(host) + done, part);
        check(cudaMemcpyAsync(static_cast<char*>(to) + done, stage.memory, part,
                              cudaMemcpyHostToDevice, nullptr),
              "an upload");
        check(cudaEventRecord(stage.done, nullptr), "an upload");
    }
}

void download(void* host, const void* from, std::size_t bytes) {
    context();
    check(cudaMemcpy(host, from, bytes, cudaMemcpyDeviceToHost), "a kernel or a download");
}

Kernel load(const std::string& image, const std::string& /*source*/) {
    cudaLibrary_t library = nullptr;
    cudaKernel_t kernel = nullptr;
    check(cudaLibraryLoadData(&library, image.data(), nullptr, nullptr, 0, nullptr, nullptr, 0),
          "loading a kernel");
    check(cudaLibraryGetKernel(&kernel, library, "statement"), "loading a kernel");
    return {kernel, nullptr};
}

void launch(const Kernel& kernel, unsigned blocks, const void* parameter) {
    context();
    void* address = const_cast<void*>(parameter);
    check(cudaLaunchKernel(kernel.entry, dim3(blocks), dim3(block_size), &address, 0, nullptr),
          "a launch");
}

template <class T>
void gemm(bool transpose_a, bool transpose_b, int m, int n, int k, const T* a, int lda, const T* b,
          int ldb, T beta, T* c, int ldc) {
    Context& state = context();
    const std::lock_guard lock(state.mutex);
    if (state.blas == nullptr) {
        check(cublasCreate(&state.blas), "starting");
    }
    const T one = 1;
    const auto call = [&](auto routine) {
        check(routine(state.blas, transpose_a ? CUBLAS_OP_T : CUBLAS_OP_N,
                      transpose_b ? CUBLAS_OP_T : CUBLAS_OP_N, m, n, k, &one, a, lda, b, ldb, &beta,
                      c, ldc),
              "a product");
    };
    if constexpr (sizeof(T) == 4) {
        call(cublasSgemm);
    } else {
        call(cublasDgemm);
    }
}

template void gemm(bool, bool, int, int, int, const float*, int, const float*, int, float, float*,
                   int);
template void gemm(bool, bool, int, int, int, const double*, int, const double*, int, double,
                   double*, int);

}  // namespace xg::detail::cuda::platform
