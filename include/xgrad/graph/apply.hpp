// apply: runs an Op on Tensors, Vars, expressions and Indices.
#pragma once

#include <xgrad/graph/op_node.hpp>
#include <xgrad/graph/operand_traits.hpp>

namespace xg { inline namespace XGRAD_ISA {

/// The output of an op, or a `std::array` of its `N` outputs: Vars if any input holds one, else
/// Tensors. Inputs that are `Indices` reach the op through `c.indices(i)`.
template <std::size_t N = 1, class O, class... A>
    requires(N > 0 && ((detail::ArrayLike<A> || detail::Arithmetic<A>) && ...))
auto apply(std::shared_ptr<O> op, A&&... inputs) {
    using T = typename O::value_type;
    using Device = typename O::device_type;
    using Result = detail::ResultOf<T, Device, (detail::HoldsVar<A> || ...)>;
    // Indices may be on the host, whatever the device.
    static_assert(
        (detail::agreement_checked<
             std::conditional_t<detail::OfType<A, std::int64_t>, std::int64_t, T>,
             std::conditional_t<std::same_as<std::remove_cvref_t<A>, Indices>, Cpu, Device>, A> &&
         ...));
    std::array<detail::Handle, sizeof...(A)> handles{
        detail::capture<T, Device>(std::forward<A>(inputs))...};
    std::array<detail::Handle, N> outputs;
    detail::run_op<T, Device>(std::move(op), handles, outputs);
    if constexpr (N == 1) {
        return detail::wrap<Result>(std::move(outputs[0]));
    } else {
        std::array<Result, N> results;
        std::transform(outputs.begin(), outputs.end(), results.begin(), detail::wrap<Result>);
        return results;
    }
}

}}  // namespace xg::XGRAD_ISA

namespace xg::detail { inline namespace XGRAD_ISA {

[[noreturn]] inline void refuse_on_cuda(std::string_view op) {
    fail<DeviceError>({op, ": has no CUDA kernel; it runs on the CPU"});
}

/// The function that applies a built-in op on reals.
template <template <class, class> class Kind, std::size_t outputs = 1, class... Settings>
auto real_op(Settings... settings) {
    return [=]<class... A>(A&&... inputs) {
        using C = Common<A...>;
        static_assert(Floating<typename C::T>,
                      "Indices have no arithmetic: convert with xg::cast<T>(x)");
        return xg::apply<outputs>(make_pooled<Kind<typename C::T, typename C::Device>>(settings...),
                                  std::forward<A>(inputs)...);
    };
}

/// The same for one that has no CUDA kernel.
template <template <class, class> class Kind, std::size_t outputs = 1, class... Settings>
auto cpu_op(Settings... settings) {
    return [=]<class... A>(A&&... inputs) {
        using C = Common<A...>;
        if constexpr (IsCuda<typename C::Device>) {
            refuse_on_cuda(Kind<typename C::T, Cpu>(settings...).name());
            return std::conditional_t<outputs == 1, typename C::Result,
                                      std::array<typename C::Result, outputs>>();
        } else {
            return real_op<Kind, outputs>(settings...)(std::forward<A>(inputs)...);
        }
    };
}

}}  // namespace xg::detail::XGRAD_ISA
