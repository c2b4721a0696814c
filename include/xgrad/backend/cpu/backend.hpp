// Backend: what the graph asks of a device, and the CPU's answer.
#pragma once

#include <xgrad/backend/cpu/loop_order.hpp>
#include <xgrad/backend/cpu/parallel.hpp>
#include <xgrad/backend/cpu/small_pass.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

template <class T>
void run_in_order(const Pass<T>& pass) {
    if (pass.size < min_shared_size || !run_in_parallel(pass)) {
        run_steps(pass, tile_length(pass), 0, pass.size);
    }
}

template <class T>
[[gnu::noinline]] void run_pass(const Pass<T>& pass) {
    const bool done = pass.size == 0 || (pass.size <= max_tile && SmallPass<T>::run(pass)) ||
                      (pass.size >= min_reordered_size && may_reorder(pass) &&
                       run_reordered(pass, run_in_order<T>));
    if (!done) {
        run_in_order(pass);
    }
}

XGRAD_COMPILED_ONCE(ENGINE, run_pass<float>)
XGRAD_COMPILED_ONCE(ENGINE, run_pass<double>)

template <class T>
void divide_into(const T* from, Index count, Index divisor, T* to) {
    fold_row(from, count, to, 1, [divisor](auto value, T* at) { (value / divisor).store(at); });
}

template <class Device>
struct Backend {
    static_assert(never<Device>, "the device must be xg::Cpu or, after <xgrad/cuda.hpp>, xg::Cuda");
};

template <>
struct Backend<Cpu> {
    template <class T>
    static void run(const Pass<T>& pass) {
        run_pass(pass);
    }

    /// Adds a row-major array into a target of its shape.
    template <class T>
    static void add(const Array& values, const Target<T>& target) {
        accumulate(values.data<const T>(), target);
    }

    /// Divides a row-major array in place.
    template <class T>
    static void divide(Array& array, Index divisor) {
        divide_into(array.data<const T>(), array.size(), divisor, array.data<T>());
    }

    /// Whether a row-major array holds a NaN.
    template <class T>
    static bool has_nan(const Array& array) {
        return std::any_of(array.data<T>(), array.data<T>() + array.size(),
                           [](T value) { return std::isnan(value); });
    }
};

}}  // namespace xg::detail::XGRAD_ISA
