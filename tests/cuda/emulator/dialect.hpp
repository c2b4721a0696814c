// What CUDA C++ adds to C++, so that a host compiler takes the kernels' sources as they are. For
// generated kernels, which are compiled freestanding, it includes nothing: that is twice as quick.
#pragma once

namespace emulator {

struct Position {
    unsigned x;
};

extern Position thread_index;
extern Position block_index;
extern Position grid_size;

/// Waits for the threads of the block. `line` tells barriers apart.
void barrier(int line);

/// Gives the `value` of the thread in this warp whose lane differs in the bits of `mask`.
double exchange(double value, int mask);

}  // namespace emulator

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
#define __global__
#define __device__
#define __host__
#define __launch_bounds__(threads)
#define __shared__ static  // one block runs at a time
#define __syncthreads() emulator::barrier(__LINE__)
#define threadIdx emulator::thread_index
#define blockIdx emulator::block_index
#define gridDim emulator::grid_size

template <class T>
T __shfl_xor_sync(unsigned /*participants*/, T value, int mask) {
    return static_cast<T>(emulator::exchange(value, mask));
}

template <class T>
T __ldg(const T* at) {
    return *at;
}

inline double __longlong_as_double(long long bits) {
    return __builtin_bit_cast(double, bits);
}

template <class T>
T atomicAdd(T* at, T value) {
    const T old = *at;
    *at += value;
    return old;
}

inline int atomicCAS(int* at, int expected, int value) {
    const int old = *at;
    *at = old == expected ? value : old;
    return old;
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

#if __STDC_HOSTED__
#include <math.h>  // NOLINT(modernize-deprecated-headers): CUDA has these overloads in the global namespace
#else
#define XGRAD_UNARY(name)              \
    inline float name(float x) {       \
        return __builtin_##name##f(x); \
    }                                  \
    inline double name(double x) {     \
        return __builtin_##name(x);    \
    }
#define XGRAD_BINARY(name)                   \
    inline float name(float x, float y) {    \
        return __builtin_##name##f(x, y);    \
    }                                        \
    inline double name(double x, double y) { \
        return __builtin_##name(x, y);       \
    }
// clang-format off
XGRAD_UNARY(fabs) XGRAD_UNARY(sqrt) XGRAD_UNARY(floor) XGRAD_UNARY(exp) XGRAD_UNARY(expm1)
XGRAD_UNARY(log) XGRAD_UNARY(log1p) XGRAD_UNARY(sin) XGRAD_UNARY(cos) XGRAD_UNARY(tan)
XGRAD_UNARY(asin) XGRAD_UNARY(acos) XGRAD_UNARY(atan) XGRAD_UNARY(sinh) XGRAD_UNARY(cosh)
XGRAD_UNARY(tanh) XGRAD_UNARY(erf) XGRAD_UNARY(erfc) XGRAD_UNARY(lgamma) XGRAD_UNARY(tgamma)
XGRAD_BINARY(pow) XGRAD_BINARY(atan2) XGRAD_BINARY(hypot) XGRAD_BINARY(fmod)
    // clang-format on

    /// By bisection, on the side where the probability is small.
    inline double normcdfinv(double p) {
    const double tail = p < 0.5 ? p : 1 - p;
    double z = 0;
    for (double step = 32; step > 1e-18; step /= 2) {
        z += erfc((z + step) / sqrt(2.0)) / 2 >= tail ? step : 0;
    }
    z = tail > 0 ? z : tail == 0 ? __builtin_inf() : __builtin_nan("");
    return p < 0.5 ? -z : z;
}
#endif
