// The platform's calls of cuBLAS and cuSOLVER.
#include "context.hpp"
#include "platform.hpp"

#include <xgrad/core/errors.hpp>

#include <cublas_v2.h>
#include <cusolverDn.h>

#include <mutex>

namespace xg::detail::cuda::platform {
namespace {

/// Up to this size, matrices are factored and solved as a batch, and above it one after the other.
constexpr int most_batched = 128;

void check_blas(cublasStatus_t status, const char* what) {
    if (status != CUBLAS_STATUS_SUCCESS) {
        fail<DeviceError>(
            {"cuBLAS: ", what, " failed: ", std::string(cublasGetStatusString(status))});
    }
}

void check_solver(cusolverStatus_t status, const char* what) {
    if (status != CUSOLVER_STATUS_SUCCESS) {
        fail<DeviceError>({"cuSOLVER: ", what, " failed with status ", static_cast<int>(status)});
    }
}

/// The libraries on the current stream, for one thread at a time.
class Handles {
public:
    cublasHandle_t blas() {
        // Without a workspace of ours, cuBLAS would allocate one in every graph.
        constexpr std::size_t workspace_bytes = std::size_t{32} << 20;
        if (state_.workspace == nullptr) {
            state_.workspace = allocate(workspace_bytes);
        }
        if (state_.blas == nullptr) {
            check_blas(cublasCreate(&state_.blas), "starting");
        }
        // Setting the stream forgets the workspace.
        check_blas(cublasSetStream(state_.blas, stream()), "setting the stream");
        check_blas(cublasSetWorkspace(state_.blas, state_.workspace, workspace_bytes),
                   "setting the workspace");
        return state_.blas;
    }

    cusolverDnHandle_t solver() {
        if (state_.solver == nullptr) {
            check_solver(cusolverDnCreate(&state_.solver), "starting");
        }
        check_solver(cusolverDnSetStream(state_.solver, stream()), "setting the stream");
        return state_.solver;
    }

private:
    struct State {
        std::mutex mutex;
        void* workspace = nullptr;
        cublasHandle_t blas = nullptr;
        cusolverDnHandle_t solver = nullptr;
    };

    static State& state() {
        static State& instance = *new State;
        return instance;
    }

    OnDevice guard_;
    State& state_ = state();
    std::lock_guard<std::mutex> lock_{state_.mutex};
};

template <class T>
auto of_type(auto in_float, auto in_double) {
    if constexpr (sizeof(T) == 4) {
        return in_float;
    } else {
        return in_double;
    }
}

cublasOperation_t operation(bool transposes) {
    return transposes ? CUBLAS_OP_T : CUBLAS_OP_N;
}

template <class V>
std::unique_ptr<V, void (*)(void*)> working_memory(std::size_t count) {
    return {static_cast<V*>(allocate(std::max<std::size_t>(count, 1) * sizeof(V))), release};
}

/// The batched routines read their lists of matrices on the device.
template <class V>
auto listed(std::span<V* const> matrices) {
    auto list = working_memory<V*>(matrices.size());
    upload({static_cast<void*>(list.get()), static_cast<const void*>(matrices.data()),
            matrices.size_bytes()});
    return list;
}

}  // namespace

template <class T>
void Libraries<T>::gemm(const Gemm<T>& job) {
    const auto& [m, n, k, count, alpha, a, b, beta, c] = job;
    Handles handles;
    check_blas(count == 1
                   ? of_type<T>(cublasSgemm, cublasDgemm)(
                         handles.blas(), operation(a.transposed), operation(b.transposed), m, n, k,
                         &alpha, a.data, a.leading, b.data, b.leading, &beta, c.data, c.leading)
                   : of_type<T>(cublasSgemmStridedBatched, cublasDgemmStridedBatched)(
                         handles.blas(), operation(a.transposed), operation(b.transposed), m, n, k,
                         &alpha, a.data, a.leading, a.step, b.data, b.leading, b.step, &beta,
                         c.data, c.leading, c.step, count),
               "a product");
}

template <class T>
void Libraries<T>::lu(std::span<T* const> matrices, int n, int* pivots, int* info) {
    const char* const what = "an LU factorisation";
    Handles handles;
    if (n <= most_batched) {
        check_blas(of_type<T>(cublasSgetrfBatched, cublasDgetrfBatched)(
                       handles.blas(), n, listed(matrices).get(), n, pivots, info,
                       static_cast<int>(matrices.size())),
                   what);
        return;
    }
    int size = 0;
    check_solver(of_type<T>(cusolverDnSgetrf_bufferSize, cusolverDnDgetrf_bufferSize)(
                     handles.solver(), n, n, matrices[0], n, &size),
                 what);
    const auto work = working_memory<T>(static_cast<std::size_t>(size));
    for (std::ptrdiff_t i = 0; i < std::ssize(matrices); ++i) {
        check_solver(
            of_type<T>(cusolverDnSgetrf, cusolverDnDgetrf)(handles.solver(), n, n, matrices[i], n,
                                                           work.get(), pivots + i * n, info + i),
            what);
    }
}

template <class T>
void Libraries<T>::cholesky(std::span<T* const> matrices, int n, int* info) {
    const char* const what = "a Cholesky factorisation";
    Handles handles;
    if (n <= most_batched) {
        check_solver(of_type<T>(cusolverDnSpotrfBatched, cusolverDnDpotrfBatched)(
                         handles.solver(), CUBLAS_FILL_MODE_LOWER, n, listed(matrices).get(), n,
                         info, static_cast<int>(matrices.size())),
                     what);
        return;
    }
    int size = 0;
    check_solver(of_type<T>(cusolverDnSpotrf_bufferSize, cusolverDnDpotrf_bufferSize)(
                     handles.solver(), CUBLAS_FILL_MODE_LOWER, n, matrices[0], n, &size),
                 what);
    const auto work = working_memory<T>(static_cast<std::size_t>(size));
    for (std::size_t i = 0; i < matrices.size(); ++i) {
        check_solver(of_type<T>(cusolverDnSpotrf, cusolverDnDpotrf)(
                         handles.solver(), CUBLAS_FILL_MODE_LOWER, n, matrices[i], n, work.get(),
                         size, info + i),
                     what);
    }
}

template <class T>
void Libraries<T>::divide_by(std::span<const T* const> a, Triangle part, std::span<T* const> b,
                             int m, int n) {
    const T one = 1;
    Handles handles;
    const auto call = [&](auto routine, auto triangles, auto sides, auto... count) {
        check_blas(
            routine(handles.blas(), CUBLAS_SIDE_RIGHT,
                    part.lower ? CUBLAS_FILL_MODE_LOWER : CUBLAS_FILL_MODE_UPPER,
                    operation(part.transposed), part.unit ? CUBLAS_DIAG_UNIT : CUBLAS_DIAG_NON_UNIT,
                    m, n, &one, triangles, n, sides, m, count...),
            "a triangular solve");
    };
    if (n <= most_batched && a.size() > 1) {
        call(of_type<T>(cublasStrsmBatched, cublasDtrsmBatched), listed(a).get(), listed(b).get(),
             static_cast<int>(a.size()));
        return;
    }
    for (std::size_t i = 0; i < a.size(); ++i) {
        call(of_type<T>(cublasStrsm, cublasDtrsm), a[i], b[i]);
    }
}

template struct Libraries<float>;
template struct Libraries<double>;

}  // namespace xg::detail::cuda::platform
