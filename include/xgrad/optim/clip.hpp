// Gradient clipping.
#pragma once

#include <xgrad/ops/piecewise.hpp>
#include <xgrad/ops/reduce.hpp>
#include <xgrad/optim/optimizer.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

/// All the elements that a sparse leaf's gradient has.
template <class T>
std::span<T> sparse_gradient(Leaf& leaf) {
    const SparseRows& sparse = leaf.gather_rows<T>();
    return {sparse.values<T>(), sparse.rows().size() * static_cast<std::size_t>(sparse.length())};
}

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

template <class T, class Device>
double gradient_norm(const Parameters<T, Device>& parameters) {
    if constexpr (IsCuda<Device>) {
        PoolVector<cuda::Stretch<T>> all;
        for_each_trained(parameters, [&](std::size_t /*position*/, Leaf& leaf) {
            all.push_back({leaf.gradient.array->data<const T>(), nullptr, leaf.value->size()});
        });
        // One read serves, unless the squares overflow a double.
        if (const double squares = cuda::Many<T>::sum_of_squares(all); !std::isinf(squares)) {
            return std::sqrt(squares);
        }
    }
    double total = 0;
    for_each_trained(parameters, [&](std::size_t position, Leaf& leaf) {
        if (leaf.sparse) {
            const std::span<T> rows = sparse_gradient<T>(leaf);
            total = std::hypot(total, wide_norm(borrow(rows.data(), {rows.size()})));
        } else {
            total = std::hypot(total, wide_norm(parameters[position].grad()));
        }
    });
    return total;
}

template <class T, class Device>
void scale_gradients(const Parameters<T, Device>& parameters, double scale) {
    PoolVector<cuda::Stretch<T>> on_gpu;
    for_each_trained(parameters, [&](std::size_t /*position*/, Leaf& leaf) {
        const std::span<T> gradient =
            leaf.sparse ? sparse_gradient<T>(leaf)
                        : std::span(unshare<T, Device>(leaf.gradient.array), leaf.value->size());
        if constexpr (IsCuda<Device>) {
            on_gpu.push_back({gradient.data(), gradient.data(), std::ssize(gradient)});
        } else {
            update_in_place(
                std::ssize(gradient), [scale](auto g, auto& scaled) { scaled = scale * g; },
                gradient.data(), gradient.data());
        }
    });
    if constexpr (IsCuda<Device>) {
        cuda::Many<T>::move(on_gpu, static_cast<T>(scale));
    }
}

}}  // namespace xg::detail::XGRAD_ISA

namespace xg::optim { inline namespace XGRAD_ISA {

/// Scales all gradients by max_norm / (norm + 1e-6) if that is below 1, and returns their joint
/// norm from before. If that is not finite they are left as they are, so test the result.
template <class T, class Device>
double clip_grad_norm(const Parameters<T, Device>& parameters, double max_norm) {
    if (!(max_norm >= 0)) {
        detail::fail<NumericError>({"clip_grad_norm: max_norm must be 0 or more, got ", max_norm});
    }
    const double total = detail::gradient_norm(parameters);
    const double scale = max_norm / (total + 1e-6);
    if (std::isfinite(total) && scale < 1) {
        detail::scale_gradients(parameters, scale);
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

}}  // namespace xg::optim::XGRAD_ISA
