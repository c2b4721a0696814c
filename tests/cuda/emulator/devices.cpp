// Which GPU each thread works on, and on which stream, above the emulator's two GPUs.
#include <cuda_runtime_api.h>
#include <xgrad/backend/cuda/kernels.hpp>

#include <cstdio>
#include <cstdlib>
#include <thread>

namespace {

void expect(bool holds, const char* what) {
    if (!holds) {
        std::fprintf(stderr, "failed: %s\n", what);
        std::_Exit(EXIT_FAILURE);
    }
}

template <class F>
bool is_refused(F f) {
    try {
        f();
    } catch (const xg::DeviceError&) {
        return true;
    }
    return false;
}

bool is_refused(int device) {
    return is_refused([&] { xg::set_cuda_device(device); });
}

int current_device() {
    int device = -1;
    cudaGetDevice(&device);
    return device;
}

}  // namespace

/// With an argument, the host chooses the GPU through CUDA.
int main(int argc, char** /*argv*/) {
    namespace cuda = xg::detail::cuda;
    expect(is_refused(2) && is_refused(-1), "there is no such GPU");
    if (argc > 1) {
        cudaSetDevice(1);
    } else {
        xg::set_cuda_device(1);
    }
    void* memory = cuda::allocate(sizeof(float));
    std::thread([&] {
        float value = 0;
        cuda::Memory<float>::fill(static_cast<float*>(memory), 1, 1);
        cuda::download(&value, memory, sizeof(value));
        cuda::release(cuda::allocate(1));
        cuda::release(memory);
        expect(xg::cuda_device() == 1, "every thread uses one GPU");
        expect(current_device() == 0, "a thread keeps its own current device");
    }).join();
    expect(is_refused(0) && current_device() == 1, "the choice is final");
    expect(!is_refused(1), "it may be repeated");

    cudaStream_t foreign = nullptr;
    cudaSetDevice(0);
    cudaStreamCreateWithFlags(&foreign, cudaStreamNonBlocking);
    for (cudaStream_t stream : {foreign, cudaStreamPerThread}) {
        expect(is_refused([&] { xg::set_cuda_stream(stream); }), "a stream that cannot serve");
    }
}
