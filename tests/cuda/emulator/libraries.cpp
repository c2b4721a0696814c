// cuBLAS and cuSOLVER as plain loops on column-major matrices. Products add one term after the
// other, which is the least accurate order that cuBLAS could take.
#include "emulator.hpp"

#include <cublas_v2.h>
#include <cusolverDn.h>

#include <cmath>
#include <utility>

using emulator::Access;
using emulator::die;

// NOLINTBEGIN(readability-identifier-naming)
struct cublasContext {
    cudaStream_t stream = nullptr;
    bool has_workspace = false;
};

struct cusolverDnContext {
    cudaStream_t stream = nullptr;
};
// NOLINTEND(readability-identifier-naming)

namespace {

using Index = std::ptrdiff_t;

template <class T>
struct Matrix {
    T* data;
    int leading;
    bool transposed;

    /// The extents are those after the transpose.
    Matrix(const Access& access, T* first, int rows, int cols, int ld,
           cublasOperation_t op = CUBLAS_OP_N)
        : data(first), leading(ld), transposed(op != CUBLAS_OP_N) {
        if (transposed) {
            std::swap(rows, cols);
        }
        if (rows < 1 || cols < 1 || leading < rows) {
            die("an extent or a leading dimension has an illegal value");
        }
        access.require(data, (Index{cols - 1} * leading + rows) * sizeof(T));
    }

    T& operator()(Index i, Index j) const {
        return data[transposed ? j + i * leading : i + j * leading];
    }
};

/// Calls `f(access, i)` for each item of a batch.
template <class Handle, class F>
void submit(Handle handle, int count, F f) {
    if (count < 1) {
        die("a batch is empty");
    }
    emulator::submit(handle->stream, &emulator::Counts::library_calls, [=](const Access& access) {
        for (Index i = 0; i < count && !emulator::controls().idle; ++i) {
            f(access, i);
        }
    });
}

/// An item of an array in device memory.
template <class V>
V& item(const Access& access, V* list, Index i) {
    access.require(static_cast<const void*>(list + i), sizeof(V));
    return list[i];
}

template <class T>
cublasStatus_t gemm(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b, int m,
                    int n, int k, T alpha, const T* first_a, int lda, Index a_step,
                    const T* first_b, int ldb, Index b_step, T beta, T* first_c, int ldc,
                    Index c_step, int count) {
    if (!handle->has_workspace) {
        emulator::require_no_capture("cuBLAS allocating its workspace");
    }
    if (count > 1 && c_step < Index{n - 1} * ldc + m) {
        die("the results of a batch may overlap");
    }
    submit(handle, count, [=](const Access& access, Index at) {
        const Matrix a(access, first_a + at * a_step, m, k, lda, op_a);
        const Matrix b(access, first_b + at * b_step, k, n, ldb, op_b);
        const Matrix c(access, first_c + at * c_step, m, n, ldc);
        for (Index j = 0; j < n; ++j) {
            for (Index i = 0; i < m; ++i) {
                T sum = beta != 0 ? beta * c(i, j) : 0;
                for (Index p = 0; p < k; ++p) {
                    sum += alpha * a(i, p) * b(p, j);
                }
                c(i, j) = sum;
            }
        }
    });
    return CUBLAS_STATUS_SUCCESS;
}

/// `matrices(access, i)` gives an a and its b.
template <class T, class F>
cublasStatus_t trsm(cublasHandle_t handle, cublasSideMode_t side, cublasFillMode_t part,
                    cublasOperation_t op, cublasDiagType_t diagonal, int m, int n, T alpha, int lda,
                    int ldb, int count, F matrices) {
    emulator::require_no_capture("trsm");
    if (side != CUBLAS_SIDE_RIGHT) {
        die("only the right side is emulated");
    }
    submit(handle, count, [=](const Access& access, Index at) {
        const auto [triangle, sides] = matrices(access, at);
        const Matrix a(access, triangle, n, n, lda, op);
        const Matrix b(access, sides, m, n, ldb);
        const bool lower = (part == CUBLAS_FILL_MODE_LOWER) == (op == CUBLAS_OP_N);
        for (Index step = 0; step < Index{m} * n; ++step) {
            const Index i = step / n;
            const Index j = lower ? n - 1 - step % n : step % n;
            T rest = alpha * b(i, j);
            for (Index p = lower ? j + 1 : 0; p < (lower ? n : j); ++p) {
                rest -= b(i, p) * a(p, j);
            }
            b(i, j) = diagonal == CUBLAS_DIAG_UNIT ? rest : rest / a(j, j);
        }
    });
    return CUBLAS_STATUS_SUCCESS;
}

template <class T>
void getrf(const Access& access, T* first, int n, int lda, int* pivots, int& info) {
    const Matrix a(access, first, n, n, lda);
    info = 0;
    for (int k = 0; k < n; ++k) {
        int best = k;
        for (int i = k + 1; i < n; ++i) {
            best = std::abs(a(i, k)) > std::abs(a(best, k)) ? i : best;
        }
        item(access, pivots, k) = best + 1;
        for (int j = 0; j < n; ++j) {
            std::swap(a(k, j), a(best, j));
        }
        info = info == 0 && a(k, k) == 0 ? k + 1 : info;
        for (int i = k + 1; i < n && a(k, k) != 0; ++i) {
            a(i, k) /= a(k, k);
            for (int j = k + 1; j < n; ++j) {
                a(i, j) -= a(i, k) * a(k, j);
            }
        }
    }
}

/// The other triangle may serve as working memory, and so ends as NaNs.
template <class T>
void potrf(const Access& access, cublasFillMode_t part, T* first, int n, int lda, int& info) {
    if (part != CUBLAS_FILL_MODE_LOWER) {
        die("only the lower triangle is emulated");
    }
    const Matrix a(access, first, n, n, lda);
    info = 0;
    for (int j = 0; j < n && info == 0; ++j) {
        for (int i = j; i < n; ++i) {
            T rest = a(i, j);
            for (int p = 0; p < j; ++p) {
                rest -= a(i, p) * a(j, p);
            }
            info = i == j && !(rest > 0) ? j + 1 : info;
            a(j, i) = NAN;
            a(i, j) = i == j ? std::sqrt(std::abs(rest)) : rest / a(j, j);
        }
    }
}

template <class F>
cusolverStatus_t solve(cusolverDnHandle_t handle, int count, F f) {
    emulator::require_no_capture("cuSOLVER");
    submit(handle, count, f);
    return CUSOLVER_STATUS_SUCCESS;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name,bugprone-macro-parentheses,readability-non-const-parameter)
const char* cublasGetStatusString(cublasStatus_t /*status*/) {
    return "an emulated fault";
}

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
    emulator::require_no_capture("cublasCreate");
    *handle = new cublasContext;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
    *handle = {stream, false};
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void* memory, std::size_t bytes) {
    Access().require(memory, bytes);
    handle->has_workspace = true;
    return reinterpret_cast<std::uintptr_t>(memory) % 256 == 0 ? CUBLAS_STATUS_SUCCESS
                                                               : CUBLAS_STATUS_INVALID_VALUE;
}

cusolverStatus_t cusolverDnCreate(cusolverDnHandle_t* handle) {
    *handle = new cusolverDnContext;
    return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnSetStream(cusolverDnHandle_t handle, cudaStream_t stream) {
    handle->stream = stream;
    return CUSOLVER_STATUS_SUCCESS;
}

#define XGRAD_ROUTINES(T, X)                                                                       \
    cublasStatus_t cublas##X##gemm_v2(cublasHandle_t handle, cublasOperation_t op_a,               \
                                      cublasOperation_t op_b, int m, int n, int k, const T* alpha, \
                                      const T* a, int lda, const T* b, int ldb, const T* beta,     \
                                      T* c, int ldc) {                                             \
        return gemm(handle, op_a, op_b, m, n, k, *alpha, a, lda, 0, b, ldb, 0, *beta, c, ldc, 0,   \
                    1);                                                                            \
    }                                                                                              \
    cublasStatus_t cublas##X##gemmStridedBatched(                                                  \
        cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b, int m, int n,       \
        int k, const T* alpha, const T* a, int lda, long long a_step, const T* b, int ldb,         \
        long long b_step, const T* beta, T* c, int ldc, long long c_step, int count) {             \
        return gemm(handle, op_a, op_b, m, n, k, *alpha, a, lda, a_step, b, ldb, b_step, *beta, c, \
                    ldc, c_step, count);                                                           \
    }                                                                                              \
    cublasStatus_t cublas##X##trsm_v2(cublasHandle_t handle, cublasSideMode_t side,                \
                                      cublasFillMode_t part, cublasOperation_t op,                 \
                                      cublasDiagType_t diagonal, int m, int n, const T* alpha,     \
                                      const T* a, int lda, T* b, int ldb) {                        \
        return trsm(handle, side, part, op, diagonal, m, n, *alpha, lda, ldb, 1,                   \
                    [=](const Access&, Index) { return std::pair(a, b); });                        \
    }                                                                                              \
    cublasStatus_t cublas##X##trsmBatched(                                                         \
        cublasHandle_t handle, cublasSideMode_t side, cublasFillMode_t part, cublasOperation_t op, \
        cublasDiagType_t diagonal, int m, int n, const T* alpha, const T* const* a, int lda,       \
        T* const* b, int ldb, int count) {                                                         \
        return trsm(handle, side, part, op, diagonal, m, n, *alpha, lda, ldb, count,               \
                    [=](const Access& access, Index i) {                                           \
                        return std::pair(item(access, a, i), item(access, b, i));                  \
                    });                                                                            \
    }                                                                                              \
    cublasStatus_t cublas##X##getrfBatched(cublasHandle_t handle, int n, T* const* a, int lda,     \
                                           int* pivots, int* info, int count) {                    \
        submit(handle, count, [=](const Access& access, Index i) {                                 \
            getrf(access, item(access, a, i), n, lda, pivots + i * n, item(access, info, i));      \
        });                                                                                        \
        return CUBLAS_STATUS_SUCCESS;                                                              \
    }                                                                                              \
    cusolverStatus_t cusolverDn##X##getrf_bufferSize(cusolverDnHandle_t, int, int n, T*, int,      \
                                                     int* size) {                                  \
        *size = n;                                                                                 \
        return CUSOLVER_STATUS_SUCCESS;                                                            \
    }                                                                                              \
    cusolverStatus_t cusolverDn##X##getrf(cusolverDnHandle_t handle, int, int n, T* a, int lda,    \
                                          T* work, int* pivots, int* info) {                       \
        return solve(handle, 1, [=](const Access& access, Index) {                                 \
            item(access, work, n - 1);                                                             \
            getrf(access, a, n, lda, pivots, item(access, info, 0));                               \
        });                                                                                        \
    }                                                                                              \
    cusolverStatus_t cusolverDn##X##potrf_bufferSize(cusolverDnHandle_t handle, cublasFillMode_t,  \
                                                     int n, T* a, int lda, int* size) {            \
        return cusolverDn##X##getrf_bufferSize(handle, n, n, a, lda, size);                        \
    }                                                                                              \
    cusolverStatus_t cusolverDn##X##potrf(cusolverDnHandle_t handle, cublasFillMode_t part, int n, \
                                          T* a, int lda, T* work, int size, int* info) {           \
        return solve(handle, 1, [=](const Access& access, Index) {                                 \
            item(access, work, size - 1);                                                          \
            potrf(access, part, a, n, lda, item(access, info, 0));                                 \
        });                                                                                        \
    }                                                                                              \
    cusolverStatus_t cusolverDn##X##potrfBatched(cusolverDnHandle_t handle, cublasFillMode_t part, \
                                                 int n, T** a, int lda, int* info, int count) {    \
        return solve(handle, count, [=](const Access& access, Index i) {                           \
            potrf(access, part, item(access, a, i), n, lda, item(access, info, i));                \
        });                                                                                        \
    }

XGRAD_ROUTINES(float, S)
XGRAD_ROUTINES(double, D)
// NOLINTEND(readability-inconsistent-declaration-parameter-name,bugprone-macro-parentheses,readability-non-const-parameter)
