// The platform on a real GPU: one device for the whole process, and its default stream.
#include "platform.hpp"

#include <xgrad/backend/cuda/kernels.hpp>
#include <xgrad/core/errors.hpp>

#include <cublas_v2.h>
#include <cuda_runtime_api.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <mutex>
#include <optional>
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

    explicit Context(std::optional<int> chosen) {
        if (chosen) {
            check(cudaSetDevice(*chosen), "choosing a GPU");
        }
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

/// Made by the first call, and never destroyed, so that arrays may outlive main.
Context& context(std::optional<int> chosen = std::nullopt) {
    static Context* const instance = new Context(chosen);
    return *instance;
}

/// CUDA's current device is the thread's own, and a new thread's is 0. This makes it xgrad's for
/// the length of one call.
class OnDevice {
public:
    OnDevice() : device_(context().device) {
        check(cudaGetDevice(&before_), "finding a GPU");
        if (before_ != device_) {
            check(cudaSetDevice(device_), "choosing a GPU");
        }
    }
    OnDevice(const OnDevice&) = delete;
    OnDevice& operator=(const OnDevice&) = delete;
    ~OnDevice() {
        // It fails if another process has that GPU to itself, and then the thread cannot need it.
        if (before_ != device_ && cudaSetDevice(before_) != cudaSuccess) {
            cudaGetLastError();
        }
    }

private:
    int device_;
    int before_ = 0;
};

/// Calls `f(handle)`, one thread at a time.
template <class F>
void with_blas(F f) {
    const OnDevice guard;
    Context& state = context();
    const std::lock_guard lock(state.mutex);
    if (state.blas == nullptr) {
        check(cublasCreate(&state.blas), "starting");
    }
    check(f(state.blas), "a product");
}

cublasOperation_t operation(bool transposes) {
    return transposes ? CUBLAS_OP_T : CUBLAS_OP_N;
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
    const OnDevice guard;
    void* memory = nullptr;
    check(cudaMallocFromPoolAsync(&memory, bytes, context().pool, nullptr), "an allocation");
    return memory;
}

void release(void* memory) noexcept {
    try {
        const OnDevice guard;
        check(cudaFreeAsync(memory, nullptr), "freeing memory");
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
        // The runtime has shut down, or has met an error that the next call reports.
    }
}

void upload(void* to, const void* host, std::size_t bytes) {
    constexpr std::size_t largest_stage = std::size_t{4} << 20;
    const OnDevice guard;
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
    const OnDevice guard;
    check(cudaMemcpy(host, from, bytes, cudaMemcpyDeviceToHost), "a kernel or a download");
}

Kernel load(const std::string& image, const std::string& /*source*/) {
    const OnDevice guard;
    cudaLibrary_t library = nullptr;
    cudaKernel_t kernel = nullptr;
    check(cudaLibraryLoadData(&library, image.data(), nullptr, nullptr, 0, nullptr, nullptr, 0),
          "loading a kernel");
    check(cudaLibraryGetKernel(&kernel, library, "statement"), "loading a kernel");
    return {kernel, nullptr};
}

void launch(const Kernel& kernel, unsigned blocks, const void* parameter) {
    const OnDevice guard;
    void* address = const_cast<void*>(parameter);
    check(cudaLaunchKernel(kernel.entry, dim3(blocks), dim3(block_size), &address, 0, nullptr),
          "a launch");
}

template <class T>
void gemm(bool transpose_a, bool transpose_b, int m, int n, int k, const T* a, int lda, const T* b,
          int ldb, T beta, T* c, int ldc) {
    const T one = 1;
    const auto call = [&](auto routine) {
        with_blas([&](cublasHandle_t blas) {
            return routine(blas, operation(transpose_a), operation(transpose_b), m, n, k, &one, a,
                           lda, b, ldb, &beta, c, ldc);
        });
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

void gemm_batch(bool transpose_a, bool transpose_b, int m, int n, int k, const float* a, int lda,
                std::ptrdiff_t a_step, const float* b, int ldb, std::ptrdiff_t b_step, float* c,
                int count) {
    const float one = 1;
    const float zero = 0;
    with_blas([&](cublasHandle_t blas) {
        return cublasSgemmStridedBatched(blas, operation(transpose_a), operation(transpose_b), m, n,
                                         k, &one, a, lda, a_step, b, ldb, b_step, &zero, c, m,
                                         std::ptrdiff_t{m} * n, count);
    });
}

}  // namespace xg::detail::cuda::platform

namespace xg {

int cuda_device_count() {
    int count = 0;
    int driver = 0;
    const cudaError_t status = cudaGetDeviceCount(&count);
    // A missing driver has the same error as an old one, but its version is 0.
    if (status == cudaErrorNoDevice ||
        (status == cudaErrorInsufficientDriver && cudaDriverGetVersion(&driver) == cudaSuccess &&
         driver == 0)) {
        cudaGetLastError();
        return 0;
    }
    detail::cuda::platform::check(status, "counting the GPUs");
    return count;
}

void set_cuda_device(int device) {
    if (const int used = detail::cuda::platform::context(device).device; used != device) {
        detail::fail<DeviceError>({"set_cuda_device: xgrad already uses GPU ", used,
                                   "; choose GPU ", device, " before anything else runs on one"});
    }
    detail::cuda::platform::check(cudaSetDevice(device), "choosing a GPU");
}

int cuda_device() {
    return detail::cuda::platform::context().device;
}

}  // namespace xg
