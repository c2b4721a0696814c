// jvp, jacobian, hvp and hessian of a function. `f` takes a `const Var<T>&` and runs once; the Vars
// that it captures count as constants. Each records one derivative, and sweeps that plainly.
#pragma once

#include <xgrad/derivative/create_graph.hpp>
#include <xgrad/derivative/recording.hpp>
#include <xgrad/ops/shape.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

/// The products of a pullback with all unit vectors, as an array of shape `[seeds..., results...]`.
template <class T, class Device>
Tensor<T, Device> all_products(std::string_view op, Pullback<T, Device>& times, const Shape& seeds,
                               const Shape& results) {
    ArrayRef matrix = allocate<T, Device>(op, splice(results, 0, 0, seeds));
    for (Index i = 0; i < size_of(seeds); ++i) {
        ArrayRef unit = filled<T, Device>(op, seeds, 0);
        fill_on<Device>(unit->data<T>() + i, 1, T{1});
        const Tensor<T, Device> product = times(Access::make<Tensor<T, Device>>(std::move(unit)));
        const Array& row = Access::array(product);
        copy_out<T, Device>(row.data<const T>(), row.layout, matrix->data<T>() + i * row.size());
    }
    return Access::make<Tensor<T, Device>>(std::move(matrix));
}

/// What turns the input's tangents into the output's. The partials are computed once for all.
template <class T, class Device>
Pullback<T, Device> pushforward(const Recording<T, Device>& call);

/// The gradient of a scalar, with its graph.
template <class T, class Device>
Handle recorded_gradient(const Recording<T, Device>& call) {
    const Override<bool> recording(modes().recording, true);
    const Handle x = call.input();
    return derive<Device>(call.op(), false, call.output(), {&x, 1}, handle_of(call.seed()))[0];
}

/// What a `Pullback` would give, in the way that a tracer can follow.
template <class T, class Device>
Tensor<T, Device> traced_product(std::string_view op, bool forward, const Handle& y,
                                 const Handle& x, const Tensor<T, Device>& v) {
    const Override<bool> recording(modes().recording, true);
    return wrap<Tensor<T, Device>>(derive<Device>(op, forward, y, {&x, 1}, handle_of(v))[0]);
}

/// A view with each input's column contiguous, which is the order that they are computed in.
template <class T, class Device>
Tensor<T, Device> forward_jacobian(const Recording<T, Device>& call) {
    const Shape& in = call.input_shape();
    Pullback<T, Device> tangents = pushforward(call);
    const Tensor<T, Device> transposed =
        all_products("jacobian", tangents, in, call.output_shape());
    std::array<Index, max_rank> axes{};
    for (std::size_t axis = 0; axis < transposed.rank(); ++axis) {
        axes[axis] = static_cast<Index>((axis + in.rank()) % transposed.rank());
    }
    return xg::transpose(transposed, Axes(std::span<const Index>(axes).first(transposed.rank())));
}

template <class T, class Device>
Tensor<T, Device> jacobian_of(const Recording<T, Device>& call) {
    if (size_of(call.output_shape()) > size_of(call.input_shape())) {
        try {
            return forward_jacobian(call);
        } catch (const MissingRule&) {  // NOLINT(bugprone-empty-catch): every op can go backward
        }
    }
    Pullback<T, Device> gradients = call.pullback();
    return all_products("jacobian", gradients, call.output_shape(), call.input_shape());
}

XGRAD_REALS_COMPILED_ONCE(DERIVATIVE, jacobian_of)

template <class A>
auto point_of(const A& x) {
    return eager(x).value();
}

template <class X, class A>
X direction_at(std::string_view op, const X& x, const A& v) {
    require_shape(op, "v", x.shape(), v.shape());
    return eager<Common<X, A>>(v).value();
}

/// The call, its gradient, and the Hessian's product with v.
template <class F, class T, class Device, class V>
auto hessian_product(std::string_view op, F& f, const Tensor<T, Device>& x, const V& v) {
    const Tensor<T, Device> direction = direction_at(op, x, v);
    const Recording call(op, f, x, 2);
    const Handle gradient = recorded_gradient(call);
    return std::tuple(call, wrap<Tensor<T, Device>>(gradient),
                      tracer() != nullptr
                          ? traced_product(op, false, gradient, call.input(), direction)
                          : Pullback<T, Device>(op, gradient, call.input())(direction));
}

}}  // namespace xg::detail::XGRAD_ISA

namespace xg { inline namespace XGRAD_ISA {

/// A tuple of Tensors: `f(x)`, and its derivative along `v`.
template <class F, detail::ArrayLike A, detail::ArrayLike V>
auto jvp(F&& f, const A& x, const V& v) {
    const auto point = detail::point_of(x);
    const auto direction = detail::direction_at("jvp", point, v);
    const detail::Recording call("jvp", f, point, 1);
    return std::tuple(call.value(), detail::tracer() != nullptr
                                        ? detail::traced_product("jvp", true, call.output(),
                                                                 call.input(), direction)
                                        : detail::pushforward(call)(direction));
}

/// A tuple of Tensors: `f(x)`, and its Jacobian of shape `[outputs..., inputs...]`. That is taken
/// forward if the outputs outnumber the inputs and every op can, and backward otherwise.
template <class F, detail::ArrayLike A>
auto value_and_jacobian(F&& f, const A& x) {
    detail::require_untraced_call("jacobian");
    const detail::Recording call("jacobian", f, detail::point_of(x), 1);
    return std::tuple(call.value(), detail::jacobian_of(call));
}

/// The derivative of `f(x)` by `x`, of shape `[outputs..., inputs...]`.
template <class F, detail::ArrayLike A>
auto jacobian(F&& f, const A& x) {
    return std::get<1>(value_and_jacobian(f, x));
}

/// The Hessian of a scalar `f(x)` times `v`, without forming it.
template <class F, detail::ArrayLike A, detail::ArrayLike V>
auto hvp(F&& f, const A& x, const V& v) {
    return std::get<2>(detail::hessian_product("hvp", f, detail::point_of(x), v));
}

/// A tuple of Tensors: `f(x)`, its gradient and `hvp`, from one call of `f`.
template <class F, detail::ArrayLike A, detail::ArrayLike V>
auto value_grad_hvp(F&& f, const A& x, const V& v) {
    const auto [call, gradient, product] =
        detail::hessian_product("value_grad_hvp", f, detail::point_of(x), v);
    return std::tuple(call.value(), gradient, product);
}

/// The Hessian of a scalar `f(x)`, of shape `[inputs..., inputs...]`.
template <class F, detail::ArrayLike A>
auto hessian(F&& f, const A& x) {
    using C = detail::Common<A>;
    detail::require_untraced_call("hessian");
    const detail::Recording call("hessian", f, detail::point_of(x), 2);
    detail::Pullback<typename C::T, typename C::Device> products(
        "hessian", detail::recorded_gradient(call), call.input());
    return detail::all_products("hessian", products, call.input_shape(), call.input_shape());
}

}}  // namespace xg::XGRAD_ISA
