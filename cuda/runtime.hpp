// Working memory on the device, and the record of bad indices.
#pragma once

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
    enum Kind : std::uint8_t { none, take, index_add, label, cast };
    int kind;
    Index value;
    Index extent;
    Index position;
};

/// The one record on the device, which the next `download` will look at.
Fault* fault_record();

inline Index divided_up(Index count, Index divisor) {
    return (count + divisor - 1) / divisor;
}

}  // namespace xg::detail::cuda
