// Launching hand-written kernels, and the strided walks that they take.
#pragma once

#include "platform.hpp"
#include "runtime.hpp"

namespace xg::detail::cuda {

#include "device.cuh"

/// Kernels loop over what is left when there would be more blocks than this.
inline constexpr Index most_blocks = Index{1} << 16;

template <class Job>
void launch(void (*kernel)(Job), Index blocks, const Job& job) {
    if (blocks > 0) {
        const auto call = [](const void* entry, const void* parameter) {
            reinterpret_cast<void (*)(Job)>(const_cast<void*>(entry))(
                *static_cast<const Job*>(parameter));
        };
        platform::launch({reinterpret_cast<const void*>(kernel), call},
                         static_cast<unsigned>(std::min(blocks, most_blocks)), &job);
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

/// Calls `body(i)` for each i below `count`. If that is a multiple of 32, warps call it together.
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

    __device__ Offsets operator[](Index i) const {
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

/// Whether an index is in range. If not, and if it is the first, it goes on record.
__device__ inline bool in_range(Fault* fault, int kind, Index value, Index extent, Index position) {
    const bool good = value >= 0 && value < extent;
    if (!good && atomicCAS(&fault->kind, 0, kind) == 0) {
        fault->value = value;
        fault->extent = extent;
        fault->position = position;
    }
    return good;
}

}  // namespace xg::detail::cuda
