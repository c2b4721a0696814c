// What all kernels' hosts use: working memory, the queue, and the record of bad values.
#pragma once

#include "platform.hpp"

#include <xgrad/backend/cuda/kernels.hpp>

#include <memory>

namespace xg::detail::cuda {

/// Freed in stream order, so it may go out of scope while its kernels are still queued.
template <class T>
class Scratch {
public:
    explicit Scratch(Index count)
        : memory_(static_cast<T*>(allocate(static_cast<std::size_t>(count) * sizeof(T))), release) {
    }

    explicit Scratch(std::span<const T> host) : Scratch(std::ssize(host)) {
        upload(data(), host.data(), host.size_bytes());
    }

    T* data() const { return memory_.get(); }

private:
    std::unique_ptr<T, void (*)(void*)> memory_;
};

/// The first bad value that a kernel has met. Kernels skip such values.
struct Fault {
    enum Kind : std::uint8_t {
        none,
        take,
        index_add,
        take_along_axis,
        label,
        cast,
        // For these the position is that of a matrix in its batch.
        not_finite,
        singular,
        indefinite,
        negative,
    };
    int kind;
    Index value;
    Index extent;
    Index position;
};

/// The one record on the device, which the next `download` will look at.
Fault* fault_record();

/// As the platform's, but a `Recording` sees them.
void launch(const void* kernel, unsigned blocks, std::span<const std::byte> parameter);
template <class T>
void gemm(const platform::Gemm<T>& job);

bool is_recording();

/// For work that goes to the platform directly, and so cannot be replayed.
void spoil_recording();

template <class V>
Matrix<V> dense_rows(V* data, Index rows, Index cols) {
    return {data, rows, cols, cols, 1};
}

}  // namespace xg::detail::cuda
