// The CUDA runtime of a machine with two GPUs, to which XGRAD_TEST_GPU gives a fault.
//
// Work runs at once, but must be ordered after all earlier work, by its stream or by an event. A
// copy to pinned memory arrives only when the host waits.
#include "emulator.hpp"

#include <cuda_runtime_api.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

using emulator::Access;
using emulator::Counts;
using emulator::die;
using emulator::require_no_capture;

// NOLINTBEGIN(readability-identifier-naming)
struct CUgraph_st {
    std::vector<std::function<void(const Access&)>> nodes;
};

struct CUgraphExec_st : CUgraph_st {};

struct CUevent_st {
    std::size_t follows = 0;  // the number of the latest work that comes before it
};

struct CUstream_st : CUevent_st {
    int device = 0;
    CUgraph_st* capture = nullptr;
};
// NOLINTEND(readability-identifier-naming)

namespace {

thread_local int current = 0;
thread_local bool capturing = false;
int pool_device = -1;
std::size_t latest = 0;
CUstream_st default_stream;

struct Pinned {
    std::set<const void*> blocks;
    std::vector<std::pair<void*, std::string>> due;
};

Pinned& pinned() {
    static Pinned& instance = *new Pinned;
    return instance;
}

bool has(std::string_view fault) {
    const char* chosen = std::getenv("XGRAD_TEST_GPU");
    return chosen != nullptr && fault == chosen;
}

CUstream_st& stream_of(cudaStream_t stream) {
    return stream != nullptr ? *stream : default_stream;
}

/// Only under an `Access`, which keeps other threads out.
void take_turn(cudaStream_t stream) {
    require_no_capture("work that is not captured");
    if (current != pool_device || (stream != nullptr && stream->device != current)) {
        die("work on another GPU than that of its memory or stream");
    }
    if (stream_of(stream).follows != latest) {
        die("work that may overtake that of another stream");
    }
    stream_of(stream).follows = ++latest;
}

}  // namespace

void emulator::require_no_capture(const char* call) {
    if (capturing) {
        std::fprintf(stderr, "emulator: %s\n", call);
        die("operation not permitted when stream is capturing");
    }
}

void emulator::submit(cudaStream_t stream, int Counts::* count,
                      std::function<void(const Access&)> work) {
    if (stream != nullptr && stream->capture != nullptr) {
        stream->capture->nodes.push_back(std::move(work));
        return;
    }
    const Access access;
    take_turn(stream);
    controls().counts.*count += 1;
    work(access);
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
cudaError_t cudaGetLastError() {
    return cudaSuccess;
}

const char* cudaGetErrorString(cudaError_t error) {
    return error == cudaErrorMemoryAllocation ? "out of memory" : "an emulated fault";
}

cudaError_t cudaDriverGetVersion(int* version) {
    *version = has("no_driver") ? 0 : 11000;
    return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
    *count = 2;
    return has("no_device")                        ? cudaErrorNoDevice
           : has("no_driver") || has("old_driver") ? cudaErrorInsufficientDriver
           : has("stub")                           ? cudaErrorStubLibrary
                                                   : cudaSuccess;
}

cudaError_t cudaGetDevice(int* device) {
    *device = current;
    return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
    if (device < 0 || device > 1) {
        return cudaErrorInvalidDevice;
    }
    current = device;
    return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr which, int /*device*/) {
    *value = which == cudaDevAttrComputeCapabilityMajor ? 9 : 0;
    return cudaSuccess;
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t* /*pool*/, const cudaMemPoolProps* properties) {
    pool_device = properties->location.id;
    return cudaSuccess;
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t /*pool*/, cudaMemPoolAttr /*which*/,
                                    void* /*value*/) {
    return cudaSuccess;
}

cudaError_t cudaMalloc(void** memory, std::size_t bytes) {
    require_no_capture("cudaMalloc");
    *memory = Access().allocate(bytes);
    return *memory != nullptr ? cudaSuccess : cudaErrorMemoryAllocation;
}

// In a capture, CUDA would make the memory the graph's own. xgrad must never ask for that.
cudaError_t cudaMallocFromPoolAsync(void** memory, std::size_t bytes, cudaMemPool_t /*pool*/,
                                    cudaStream_t stream) {
    const Access access;
    take_turn(stream);
    *memory = access.allocate(bytes);
    return *memory != nullptr ? cudaSuccess : cudaErrorMemoryAllocation;
}

cudaError_t cudaFreeAsync(void* memory, cudaStream_t stream) {
    const Access access;
    take_turn(stream);
    access.release(memory);
    return cudaSuccess;
}

cudaError_t cudaMallocHost(void** memory, std::size_t bytes) {
    require_no_capture("cudaMallocHost");
    const Access access;
    pinned().blocks.insert(*memory = std::calloc(bytes, 1));
    return cudaSuccess;
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* found, const void* memory) {
    found->type = Access().holds(memory, 1) ? cudaMemoryTypeDevice : cudaMemoryTypeUnregistered;
    found->device = pool_device;
    return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
    if (kind == cudaMemcpyDeviceToHost) {
        const Access access;
        take_turn(stream);
        access.require(from, bytes);
        if (pinned().blocks.contains(to)) {
            pinned().due.emplace_back(to, std::string(static_cast<const char*>(from), bytes));
        } else {
            std::memcpy(to, from, bytes);
        }
        return cudaSuccess;
    }
    const bool uploads = kind == cudaMemcpyHostToDevice;
    if (uploads) {
        require_no_capture("an upload, which each launch of the graph would read anew");
    }
    emulator::submit(stream, uploads ? &Counts::uploads : &Counts::launches,
                     [=](const Access& access) {
                         access.require(to, bytes);
                         if (access.holds(from, bytes) == uploads) {
                             die("a copy's source is not where its kind says");
                         }
                         std::memcpy(to, from, bytes);
                     });
    return cudaSuccess;
}

cudaError_t cudaLaunchKernel(const void* entry, dim3 grid, dim3 block, void** arguments,
                             std::size_t /*shared*/, cudaStream_t stream) {
    if (grid.x == 0 || grid.x > 0x7fffffff || block.x != 256) {
        die("invalid configuration argument");
    }
    if (has("no_image")) {
        return cudaErrorNoKernelImageForDevice;
    }
    const auto& kernel = *static_cast<const emulator::Kernel*>(entry);
    const auto* given = static_cast<const char*>(arguments[0]);
    emulator::submit(
        stream, &Counts::launches,
        [&kernel, grid,
         parameter = std::vector(given, given + kernel.parameter_bytes)](const Access& /*open*/) {
            emulator::run_grid(has("idle") || emulator::controls().idle ? 0 : grid.x,
                               [&] { kernel.call(kernel.function, parameter.data()); });
        });
    return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
    if (flags != cudaStreamNonBlocking) {
        die("a stream that blocks is not emulated");
    }
    *stream = new CUstream_st{{}, current};
    return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
    delete stream;
    return cudaSuccess;
}

cudaError_t cudaStreamGetDevice(cudaStream_t stream, int* device) {
    *device = stream != nullptr ? stream->device : current;
    return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    const Access access;
    take_turn(stream);
    for (const auto& [to, bytes] : std::exchange(pinned().due, {})) {
        bytes.copy(static_cast<char*>(to), bytes.size());
    }
    ++emulator::controls().counts.waits;
    return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
    *event = new CUevent_st;
    return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
    delete event;
    return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
    const Access access;
    event->follows = stream_of(stream).follows;
    return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
    const Access access;
    stream_of(stream).follows = std::max(stream_of(stream).follows, event->follows);
    return cudaSuccess;
}

cudaError_t cudaEventQuery(cudaEvent_t /*event*/) {
    require_no_capture("cudaEventQuery");
    return cudaSuccess;
}

cudaError_t cudaEventSynchronize(cudaEvent_t /*event*/) {
    require_no_capture("cudaEventSynchronize");
    return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
    require_no_capture("a second capture");
    if (stream == nullptr || mode != cudaStreamCaptureModeThreadLocal) {
        die("the default stream cannot be captured, and only the thread-local mode is emulated");
    }
    stream->capture = new CUgraph_st;
    capturing = true;
    return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
    *graph = std::exchange(stream->capture, nullptr);
    return std::exchange(capturing, false) ? cudaSuccess : cudaErrorStreamCaptureWrongThread;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph,
                                          unsigned long long /*flags*/) {
    *executable = new CUgraphExec_st{*graph};
    return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graph, cudaStream_t stream) {
    require_no_capture("cudaGraphLaunch");
    emulator::submit(stream, &Counts::graphs, [graph](const Access& access) {
        for (const auto& node : graph->nodes) {
            node(access);
        }
    });
    return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
    delete graph;
    return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graph) {
    delete graph;
    return cudaSuccess;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
