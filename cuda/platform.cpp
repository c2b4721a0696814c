// The platform's calls of the CUDA runtime: one device and one stream for the whole process.
#include "platform.hpp"

#include "context.hpp"

#include <xgrad/backend/cuda/memory.hpp>
#include <xgrad/core/errors.hpp>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstdint>
#include <cstring>
#include <exception>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

namespace xg::detail::cuda::platform {
namespace {

constinit std::atomic<cudaStream_t> chosen_stream{nullptr};
constinit thread_local cudaStream_t capturing = nullptr;

/// Pinned memory that a transfer passes through. A copy from other memory may wait for the device.
struct Stage {
    void* memory = nullptr;
    std::size_t bytes = 0;
    cudaEvent_t done = nullptr;
};

struct Context {
    int device = 0;
    cudaMemPool_t pool = nullptr;
    std::mutex mutex;           // for the stages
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

void check(cudaError_t status, const char* what) {
    if (status != cudaSuccess) {
        cudaGetLastError();  // or the host would find it at its own next check
        fail<DeviceError>({"CUDA: ", what, " failed: ", std::string(cudaGetErrorString(status))});
    }
}

cudaStream_t stream() {
    return capturing != nullptr ? capturing : chosen_stream.load();
}

OnDevice::OnDevice() : device_(context().device) {
    check(cudaGetDevice(&before_), "finding a GPU");
    if (before_ != device_) {
        check(cudaSetDevice(device_), "choosing a GPU");
    }
}

OnDevice::~OnDevice() {
    // It fails if another process has that GPU to itself, and then the thread cannot need it.
    if (before_ != device_ && cudaSetDevice(before_) != cudaSuccess) {
        cudaGetLastError();
    }
}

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
    check(cudaMallocFromPoolAsync(&memory, bytes, context().pool, stream()), "an allocation");
    return memory;
}

void release(void* memory) noexcept {
    try {
        const OnDevice guard;
        check(cudaFreeAsync(memory, stream()), "freeing memory");
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
        // The runtime has shut down, or has met an error that the next call reports.
    }
}

bool is_on_device(const void* memory) {
    const OnDevice guard;
    cudaPointerAttributes found{};
    check(cudaPointerGetAttributes(&found, memory), "asking where memory is");
    return found.type == cudaMemoryTypeManaged ||
           (found.type == cudaMemoryTypeDevice && found.device == context().device);
}

void upload(const Transfer& transfer) {
    constexpr std::size_t largest_stage = std::size_t{4} << 20;
    const auto& [to, from, bytes] = transfer;
    const OnDevice guard;
    Context& state = context();
    const std::lock_guard lock(state.mutex);
    for (std::size_t done = 0; done < bytes; done += largest_stage) {
        const std::size_t part = std::min(largest_stage, bytes - done);
        const Stage& stage = free_stage(state.stages, part);
        std::memcpy(stage.memory, static_cast<const char*>(from) + done, part);
        check(cudaMemcpyAsync(static_cast<char*>(to) + done, stage.memory, part,
                              cudaMemcpyHostToDevice, stream()),
              "an upload");
        check(cudaEventRecord(stage.done, stream()), "an upload");
    }
}

void copy(const Transfer& transfer) {
    const OnDevice guard;
    check(cudaMemcpyAsync(transfer.to, transfer.from, transfer.bytes, cudaMemcpyDeviceToDevice,
                          stream()),
          "a copy");
}

void download(const Transfer& transfer, const Transfer& small) {
    const char* const what = "a kernel or a download";
    const OnDevice guard;
    const auto queue = [&](void* to, const Transfer& source) {
        if (source.bytes > 0) {
            check(cudaMemcpyAsync(to, source.from, source.bytes, cudaMemcpyDeviceToHost, stream()),
                  what);
        }
    };
    // A copy to pinned memory does not wait by itself.
    static std::mutex& mutex = *new std::mutex;
    static void* const pinned = [&] {
        void* memory = nullptr;
        check(cudaMallocHost(&memory, 4096), what);
        return memory;
    }();
    const std::lock_guard lock(mutex);
    queue(pinned, small);
    queue(transfer.to, transfer);
    check(cudaStreamSynchronize(stream()), what);
    std::memcpy(small.to, pinned, small.bytes);
}

void launch(const void* kernel, unsigned blocks, const void* parameter) {
    const OnDevice guard;
    void* address = const_cast<void*>(parameter);
    check(cudaLaunchKernel(kernel, dim3(blocks), dim3(block_size), &address, 0, stream()),
          "a launch");
}

// The default stream cannot be captured, and other threads may be using the host's. A stream that
// does not block, in the thread-local mode, lets them do all but wait for the whole device.
std::shared_ptr<void> capture(const std::function<void()>& work) {
    const char* const what = "capturing a graph";
    const OnDevice guard;
    cudaStream_t own = nullptr;
    check(cudaStreamCreateWithFlags(&own, cudaStreamNonBlocking), what);
    const std::unique_ptr<CUstream_st, decltype(&cudaStreamDestroy)> held(own, cudaStreamDestroy);
    check(cudaStreamBeginCapture(own, cudaStreamCaptureModeThreadLocal), what);
    std::exception_ptr failure;
    capturing = own;
    try {
        work();
    } catch (...) {
        failure = std::current_exception();
    }
    capturing = nullptr;
    cudaGraph_t graph = nullptr;
    const cudaError_t ended = cudaStreamEndCapture(own, &graph);
    const std::unique_ptr<CUgraph_st, decltype(&cudaGraphDestroy)> made(graph, cudaGraphDestroy);
    if (failure) {
        cudaGetLastError();
        std::rethrow_exception(failure);
    }
    check(ended, what);
    cudaGraphExec_t executable = nullptr;
    check(cudaGraphInstantiateWithFlags(&executable, graph, 0), what);
    return {executable, cudaGraphExecDestroy};
}

void launch_graph(void* graph) {
    const OnDevice guard;
    check(cudaGraphLaunch(static_cast<cudaGraphExec_t>(graph), stream()), "launching a graph");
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

void set_cuda_stream(CudaStream stream) {
    namespace platform = detail::cuda::platform;
    const char* const what = "changing the stream";
    const platform::OnDevice guard;
    if (stream == cudaStreamPerThread) {
        detail::fail<DeviceError>(
            {"set_cuda_stream: all threads share xgrad's stream, so it cannot be "
             "cudaStreamPerThread"});
    }
    int device = 0;
    platform::check(cudaStreamGetDevice(stream, &device), what);
    if (device != cuda_device()) {
        detail::fail<DeviceError>({"set_cuda_stream: the stream is of GPU ", device,
                                   ", and xgrad uses GPU ", cuda_device()});
    }
    cudaEvent_t done = nullptr;
    platform::check(cudaEventCreateWithFlags(&done, cudaEventDisableTiming), what);
    const std::unique_ptr<CUevent_st, decltype(&cudaEventDestroy)> held(done, cudaEventDestroy);
    platform::check(cudaEventRecord(done, cuda_stream()), what);
    platform::check(cudaStreamWaitEvent(stream, done, 0), what);
    platform::chosen_stream = stream;
}

CudaStream cuda_stream() {
    return detail::cuda::platform::chosen_stream;
}

}  // namespace xg
