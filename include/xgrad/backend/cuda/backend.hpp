// What the graph asks of a device, answered by xgrad::cuda.
#pragma once

#include <xgrad/backend/cpu/backend.hpp>
#include <xgrad/backend/cuda/statement.hpp>
#include <xgrad/ir/symbol.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

template <>
struct Backend<Cuda> {
    template <class T>
    [[gnu::noinline]] static void run(const Pass<T>& pass) {
        if (pass.size == 0) {
            return;
        }
        PoolVector<cuda::Stream> operands(pass.operands.size());
        PoolVector<cuda::Stream> gradients(pass.gradients.size());
        std::transform(pass.operands.begin(), pass.operands.end(), operands.begin(), input<T>);
        std::transform(pass.gradients.begin(), pass.gradients.end(), gradients.begin(), output<T>);
        const T identity = pass.fold != nullptr ? pass.fold->identity : 0;
        using enum cuda::Folding;
        cuda::run({sizeof(T) == 8, *pass.shape, pass.loops->code->program(), pass.loops->formula,
                   *op_info<T, ops::Chain, 2>, operands, input(pass.adjoint), gradients,
                   output<T>({pass.result.data, pass.result.layout, pass.fold == nullptr}),
                   identity == 0   ? sum
                   : identity == 1 ? product
                   : identity < 0  ? max
                                   : min});
    }

    template <class T>
    static void add(const Array& values, const Target<T>& target) {
        accumulate<T, Cuda>(values.data<const T>(), target);
    }

    template <class T>
    static void divide(Array& array, Index divisor) {
        cuda::Math<T>::divide(array.data<T>(), array.size(), static_cast<T>(divisor));
    }

    /// Waits for the device.
    template <class T>
    static bool has_nan(const Array& array) {
        return Backend<Cpu>::has_nan<T>(*on_host<T, Cuda>(const_cast<Array&>(array)));
    }

private:
    /// Numbers are in host memory, and are known by their layout.
    template <class T>
    static cuda::Stream input(const Source<T>& source) {
        return source.layout == &scalar_layout
                   ? cuda::Stream{nullptr, source.layout, *source.data}
                   : cuda::Stream{const_cast<T*>(source.data), source.layout};
    }

    template <class T>
    static cuda::Stream output(const Target<T>& target) {
        return {target.data, target.layout, 0, target.unset};
    }
};

}}  // namespace xg::detail::XGRAD_ISA
