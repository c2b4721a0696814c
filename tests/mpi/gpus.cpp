#include "gpus.hpp"

// As <xgrad/backend/cuda/kernels.hpp> declares them.
namespace xg {

int cuda_device_count() {
    return gpus::count;
}

void set_cuda_device(int device) {
    gpus::chosen = device;
}

}  // namespace xg
