// What the platform's files share: the process's one GPU, and the stream that work goes to.
#pragma once

#include <cuda_runtime_api.h>

namespace xg::detail::cuda::platform {

void check(cudaError_t status, const char* what);

/// xgrad's stream or, while this thread captures, the one that it captures on.
cudaStream_t stream();

/// CUDA's current device is the thread's own, and a new thread's is 0. This makes it xgrad's for
/// the length of one call.
class OnDevice {
public:
    OnDevice();
    OnDevice(const OnDevice&) = delete;
    OnDevice& operator=(const OnDevice&) = delete;
    ~OnDevice();

private:
    int device_;
    int before_ = 0;
};

}  // namespace xg::detail::cuda::platform
