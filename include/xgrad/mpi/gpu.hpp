// Giving each rank a GPU of its own.
#pragma once

#include <xgrad/backend/cuda/kernels.hpp>
#include <xgrad/mpi/group.hpp>

namespace xg::mpi {

/// Deals each machine's GPUs out among its ranks in turn, through `set_cuda_device`, and returns
/// this rank's. Every rank calls it, before it uses a GPU. It needs xgrad::cuda. `DeviceError` if
/// there is no GPU.
inline int choose_gpu(MPI_Comm comm) {
    const int rank = detail::Group("choose_gpu", comm).local_rank();
    const int count = cuda_device_count();
    if (count == 0) {
        detail::fail<DeviceError>({"choose_gpu: this rank has no GPU, or no driver"});
    }
    set_cuda_device(rank % count);
    return rank % count;
}

}  // namespace xg::mpi
