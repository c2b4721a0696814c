// Stands in for the CUDA runtime below cuda/platform.cpp, as a machine with two GPUs whose kernels
// do nothing. XGRAD_TEST_GPU gives it a fault. Work on another device than the pool's is fatal.
#include <cuda_runtime_api.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string_view>

namespace {

thread_local int current = 0;
int pool_device = -1;

bool has(std::string_view fault) {
    const char* chosen = std::getenv("XGRAD_TEST_GPU");
    return chosen != nullptr && fault == chosen;
}

cudaError_t work() {
    if (current != pool_device) {
        std::fprintf(stderr, "work on GPU %d with the memory of GPU %d\n", current, pool_device);
        std::abort();
    }
    return cudaSuccess;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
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

cudaError_t cudaMemPoolCreate(cudaMemPool_t* /*pool*/, const cudaMemPoolProps* properties) {
    pool_device = properties->location.id;
    return cudaSuccess;
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t /*pool*/, cudaMemPoolAttr /*which*/,
                                    void* /*value*/) {
    return cudaSuccess;
}

cudaError_t cudaMallocFromPoolAsync(void** memory, std::size_t bytes, cudaMemPool_t /*pool*/,
                                    cudaStream_t /*stream*/) {
    *memory = std::calloc(bytes, 1);
    return work();
}

cudaError_t cudaFreeAsync(void* memory, cudaStream_t /*stream*/) {
    std::free(memory);
    return work();
}

cudaError_t cudaMemcpy(void* to, const void* from, std::size_t bytes, cudaMemcpyKind /*kind*/) {
    std::memcpy(to, from, bytes);
    return work();
}

cudaError_t cudaLaunchKernel(const void* /*kernel*/, dim3 /*grid*/, dim3 /*block*/,
                             void** /*arguments*/, std::size_t /*shared*/,
                             cudaStream_t /*stream*/) {
    return has("no_image") ? cudaErrorNoKernelImageForDevice : work();
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
