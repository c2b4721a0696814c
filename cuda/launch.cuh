// Launching hand-written kernels, and the strided walks that they take.
#pragma once

#include "runtime.hpp"

namespace xg::detail::cuda {

#include "device.cuh"

/// Kernels loop over what is left when there would be more blocks than this.
inline constexpr Index most_blocks = Index{1} << 16;

#ifdef __CUDACC__  // the emulator has its own
template <class Job>
const void* entry_of(void (*kernel)(Job)) {
    return reinterpret_cast<const void*>(kernel);
}
#endif

template <class Job>
void launch(void (*kernel)(Job), Index blocks, const Job& job) {
    if (blocks > 0) {
        launch(entry_of(kernel), static_cast<unsigned>(std::min(blocks, most_blocks)),
               std::as_bytes(std::span(&job, 1)));
    }
}

template <class F>
struct Loop {
    F body;
    Index count;
};

template <class F>
__global__ void run_loop(Loop<F> loop) {
    for (Index i = Index{blockIdx.x} * platform::block_size + threadIdx.x; i < loop.count;
         i += Index{gridDim.x} * platform::block_size) {
        loop.body(i);
    }
}

/// Calls `body(i)` for each i below `count`. If that is a multiple of 32, warps call it together,
/// and if of 256, blocks do.
template <class F>
void for_each(Index count, F body) {
    launch(run_loop<F>, divided_up(count, platform::block_size), Loop<F>{body, count});
}

/// Some axes of two arrays, innermost first, merged where both allow it.
struct Axes {
    struct Axis {
        Index extent;
        Index from;
        Index to;
    };
    struct Offsets {
        Index from;
        Index to;
    };

    Axis axes[max_rank] = {{1, 0, 0}};  // NOLINT(modernize-avoid-c-arrays): std::array is for hosts
    int rank = 1;
    Index size = 1;

    /// The axes for which `wanted(stride in target)` holds.
    template <class F>
    Axes(const Layout& source, const Layout& target, F wanted) {
        for (std::size_t i = source.rank(); i-- > 0;) {
            const Axis next{source.extent(i), source.strides[i], target.strides[i]};
            if (next.extent == 1 || !wanted(next.to)) {
                continue;
            }
            Axis& last = axes[rank - 1];
            if (size > 1 && next.from == last.from * last.extent &&
                next.to == last.to * last.extent) {
                last.extent *= next.extent;
            } else {
                (size == 1 ? last : axes[rank++]) = next;
            }
            size *= next.extent;
        }
    }

    /// All of them.
    Axes(const Layout& source, const Layout& target)
        : Axes(source, target, [](Index /*stride*/) { return true; }) {}

    __host__ __device__ Offsets operator[](Index i) const {
        Offsets at{0, 0};
        for (int axis = 0; axis < rank; ++axis) {
            const Index outer = axis + 1 < rank ? i / axes[axis].extent : 0;
            at.from += (i - outer * axes[axis].extent) * axes[axis].from;
            at.to += (i - outer * axes[axis].extent) * axes[axis].to;
            i = outer;
        }
        return at;
    }
};

/// Puts a fault on record if it is the first.
__device__ inline void report(Fault* fault, int kind, Index position, Index value = 0,
                              Index extent = 0) {
    if (atomicCAS(&fault->kind, 0, kind) == 0) {
        fault->value = value;
        fault->extent = extent;
        fault->position = position;
    }
}

/// Whether an index is in range. If not, it is reported.
__device__ inline bool in_range(Fault* fault, int kind, Index value, Index extent, Index position) {
    const bool good = value >= 0 && value < extent;
    if (!good) {
        report(fault, kind, position, value, extent);
    }
    return good;
}

template <class T>
__device__ bool is_finite(T x) {
    return fabs(x) < T(infinity());
}

template <class T>
__device__ bool is_nan(T x) {
    return !(static_cast<double>(x) <= infinity());
}

/// A product of the chain rule, in which zero wins over an infinity or a NaN.
template <class T>
__device__ T chained(T a, T b) {
    return a == 0 || b == 0 ? 0 : a * b;
}

}  // namespace xg::detail::cuda
