// A host's own stream and device memory.
#include "same.hpp"

#include <cuda_runtime_api.h>

using namespace test;

TEST_CASE("cuda: a host's stream and memory") {
    const xg::Var<double, xg::Cuda> w(on_gpu({1, 10}));  // from the default stream
    cudaStream_t stream = nullptr;
    REQUIRE(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking) == cudaSuccess);
    xg::set_cuda_stream(stream);
    CHECK(xg::cuda_stream() == stream);

    void* memory = nullptr;
    REQUIRE(cudaMalloc(&memory, 4 * sizeof(double)) == cudaSuccess);
    const auto* const data = static_cast<const double*>(memory);
    const auto write = [&](const Values& values) {
        cudaMemcpyAsync(memory, values.data(), 4 * sizeof(double), cudaMemcpyHostToDevice, stream);
    };
    write({1, 2, 3, 4});
    auto x = xg::cuda_borrow(data, {2, 2}, xg::col_major);
    CHECK(xg::cuda_data(xg::transpose(x)) == data);
    CHECK_VALUES(x, {1, 3, 2, 4});
    xg::backward(xg::sum(xg::solve(x, xg::matmul(x, w))));
    CHECK_NEAR(w.grad(), 1e-14, {1, 1});

    // A sum does not wait to be read, by when the memory may have changed.
    const xg::Var<double, xg::Cuda> total = xg::sum(x * w);
    write({5, 6, 7, 8});
    CHECK(total.item() == 73);
    auto flat = xg::cuda_borrow(data, {4});
    flat += 1;
    CHECK_VALUES(xg::cuda_borrow(data, {4}), {5, 6, 7, 8});
    Values read(4);
    cudaMemcpyAsync(read.data(), xg::cuda_data(flat), 4 * sizeof(double), cudaMemcpyDeviceToHost,
                    stream);
    cudaStreamSynchronize(stream);
    CHECK(read == Values{6, 7, 8, 9});

    CHECK_ERROR(ShapeError, "is not row-major", xg::cuda_data(x));
    CHECK_ERROR(DeviceError, "the memory is not on GPU", xg::cuda_borrow(read.data(), {4}));
    cudaFreeAsync(memory, stream);
    xg::set_cuda_stream(nullptr);
    cudaStreamDestroy(stream);
    CHECK_VALUES(flat + 1, {7, 8, 9, 10});
}
