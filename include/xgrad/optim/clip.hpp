// Gradient clipping.
#pragma once

#include <xgrad/ops/piecewise.hpp>
#include <xgrad/ops/reduce.hpp>
#include <xgrad/optim/optimizer.hpp>

namespace xg::detail::inline XGRAD_ISA {

/// The norm of an array, also where its squares overflow, as exploding gradients' do.
template <class T, class Device>
double wide_norm(const Tensor<T, Device>& x) {
    const double plain = xg::norm(x).item();
    if (!std::isinf(plain)) {
        return plain;
    }
    const T largest = xg::max(xg::abs(x)).item();
    return std::isinf(largest) ? largest
                               : static_cast<double>(xg::norm(x / largest).item()) * largest;
}

}  // namespace xg::detail::inline XGRAD_ISA

namespace xg::optim::inline XGRAD_ISA {

/// Scales all gradients by max_norm / (norm + 1e-6) if that is below 1, and returns their joint
/// norm from before. If that is not finite they are left as they are, so test the result.
template <class T, class Device>
double clip_grad_norm(const Parameters<T, Device>& parameters, double max_norm) {
    if (!(max_norm >= 0)) {
        detail::fail<NumericError>({"clip_grad_norm: max_norm must be 0 or more, got ", max_norm});
    }
    double total = 0;
    detail::for_each_trained(parameters, [&](std::size_t position, const detail::Leaf& /*leaf*/) {
        total = std::hypot(total, detail::wide_norm(parameters[position].grad()));
    });
    const double scale = max_norm / (total + 1e-6);
    if (std::isfinite(total) && scale < 1) {
        detail::for_each_trained(parameters, [&](std::size_t /*position*/, detail::Leaf& leaf) {
            T* gradient = detail::unshare<T, Device>(leaf.gradient.array);
            if constexpr (detail::IsCuda<Device>) {
                detail::cuda::Math<T>::divide(gradient, leaf.value->size(),
                                              static_cast<T>(1 / scale));
                return;
            }
            detail::update_in_place(
                leaf.value->size(), [scale](auto g, auto& scaled) { scaled = scale * g; }, gradient,
                gradient);
        });
    }
    return total;
}

/// As above, for a list of leaves.
template <class T, class Device>
double clip_grad_norm(std::initializer_list<Var<T, Device>> leaves, double max_norm) {
    return clip_grad_norm(Parameters<T, Device>(leaves), max_norm);
}

template <class T, class Device>
double clip_grad_norm(const std::vector<Var<T, Device>>& leaves, double max_norm) {
    return clip_grad_norm(Parameters<T, Device>(leaves), max_norm);
}

}  // namespace xg::optim::inline XGRAD_ISA
