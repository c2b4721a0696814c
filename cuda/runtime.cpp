// Memory, transfers and products, above the platform.
#include "runtime.hpp"

#include "platform.hpp"

#include <atomic>

namespace xg::detail::cuda {
namespace {

constinit std::atomic<Fault*> record{nullptr};

void report_fault() {
    Fault* const on_device = record.load();
    Fault fault{};
    if (on_device != nullptr) {
        platform::download(&fault, on_device, sizeof(fault));
    }
    if (fault.kind == Fault::none) {
        return;
    }
    const Fault clear{};
    platform::upload(on_device, &clear, sizeof(clear));
    if (fault.kind == Fault::cast) {
        fail<NumericError>({"cast: element ", fault.position,
                            " is not a 64-bit integer; the GPU met it before this read"});
    }
    fail<IndexError>({fault.kind == Fault::take    ? "take: indices"
                      : fault.kind == Fault::label ? "cross_entropy: labels"
                                                   : "index_add: indices",
                      " must be in [0, ", fault.extent, "), got ", fault.value, " at position ",
                      fault.position, "; the GPU met it before this read"});
}

}  // namespace

void* allocate(std::size_t bytes) {
    return platform::allocate(std::max<std::size_t>(bytes, 1));
}

void release(void* memory) noexcept {
    platform::release(memory);
}

void upload(void* to, const void* host, std::size_t bytes) {
    if (bytes > 0) {
        platform::upload(to, host, bytes);
    }
}

void download(void* host, const void* from, std::size_t bytes) {
    report_fault();
    if (bytes > 0) {
        platform::download(host, from, bytes);
    }
}

Fault* fault_record() {
    static Fault* const made = [] {
        const Fault clear{};
        auto* memory = static_cast<Fault*>(allocate(sizeof(clear)));
        upload(memory, &clear, sizeof(clear));
        return record = memory;
    }();
    return made;
}

template <class T>
void Math<T>::product(Matrix<const T> a, Matrix<const T> b, Matrix<T> c, T kept) {
    if (c.rows == 0 || c.cols == 0 || a.cols == 0) {
        return;
    }
    require_blas_extents(c.rows, c.cols, a.cols);
    if (!c.row_major()) {
        product(b.transposed(), a.transposed(), c.transposed(), kept);
        return;
    }
    // Read as column-major, a row-major matrix is its transpose, and cᵀ = bᵀ·aᵀ.
    platform::gemm(!b.row_major(), !a.row_major(), static_cast<int>(c.cols),
                   static_cast<int>(c.rows), static_cast<int>(a.cols), b.data, b.leading(), a.data,
                   a.leading(), kept, c.data, c.leading());
}

template void Math<float>::product(Matrix<const float>, Matrix<const float>, Matrix<float>, float);
template void Math<double>::product(Matrix<const double>, Matrix<const double>, Matrix<double>,
                                    double);

}  // namespace xg::detail::cuda
