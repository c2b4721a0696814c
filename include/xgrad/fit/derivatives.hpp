// jvp, jacobian, hvp and hessian. `f` takes a `const Var<T>&` and runs once; the Vars that it
// captures count as constants. An op without the rule that is needed is a `GraphError`.
#pragma once

#include <xgrad/fit/linearization.hpp>

namespace xg::detail::inline XGRAD_ISA {

template <class T>
Tensor<T> unit_vector(const Shape& shape, Index position) {
    Tensor<T> unit = zeros<T>(shape);
    unit.mutable_data()[position] = 1;
    return unit;
}

/// `row(i)` for each i, as an array of shape `[rows..., columns...]`.
template <class T, class F>
Tensor<T> from_rows(std::string_view op, const Shape& rows, const Shape& columns, F row) {
    ArrayRef result = allocate<T, Cpu>(op, splice(columns, 0, 0, rows));
    for (Index i = 0; i < size_of(rows); ++i) {
        const ArrayRef values = row(i);
        copy_out(values->data<const T>(), values->layout, result->data<T>() + i * values->size());
    }
    return Access::make<Tensor<T>>(std::move(result));
}

/// The output's tangents for the input's.
template <class T>
PoolVector<ArrayRef> push_forward(const Recording<T>& call, std::span<const ArrayRef> seeds) {
    const std::optional<Sweep> plan = call.sweep();
    if (!plan) {
        return PoolVector<ArrayRef>(seeds.size(), filled<T, Cpu>("jvp", call.output_shape(), 0));
    }
    Tangents tangents(*plan);
    tangents.keep(0);
    tangents.push<T>(seeds);
    return {tangents.of(0).begin(), tangents.of(0).end()};
}

/// A view with each input's column contiguous, which is the order that they are computed in.
template <class T>
Tensor<T> forward_jacobian(const Recording<T>& call) {
    constexpr Index at_once = 8;
    const Shape& in = call.input_shape();
    PoolVector<ArrayRef> columns;
    const Tensor<T> transposed = from_rows<T>("jacobian", in, call.output_shape(), [&](Index i) {
        if (i % at_once == 0) {
            PoolVector<ArrayRef> seeds;
            for (Index j = i; j < std::min(i + at_once, size_of(in)); ++j) {
                seeds.push_back(handle_of(unit_vector<T>(in, j)).value);
            }
            columns = push_forward(call, seeds);
        }
        return columns[i % at_once];
    });
    std::array<Index, max_rank> axes{};
    for (std::size_t axis = 0; axis < transposed.rank(); ++axis) {
        axes[axis] = static_cast<Index>((axis + in.rank()) % transposed.rank());
    }
    return xg::transpose(transposed, Axes(std::span<const Index>(axes).first(transposed.rank())));
}

template <class T>
Tensor<T> jacobian_of(const Recording<T>& call) {
    const Shape& out = call.output_shape();
    if (size_of(out) > size_of(call.input_shape())) {
        try {
            return forward_jacobian(call);
        } catch (const MissingRule&) {  // NOLINT(bugprone-empty-catch): every op can go backward
        }
    }
    return from_rows<T>("jacobian", out, call.input_shape(),
                        [&](Index i) { return handle_of(call.vjp(unit_vector<T>(out, i))).value; });
}

template <class A>
auto point_of(const A& x) {
    static_assert(OnDevice<A, Cpu>,
                  "jvp, jacobian, hvp, hessian, minimize and least_squares run on the CPU");
    return eager(x).value();
}

template <class T, class A>
Tensor<T> direction_at(std::string_view op, const Tensor<T>& x, const A& v) {
    require_shape(op, "v", x.shape(), v.shape());
    return eager<Common<Tensor<T>, A>>(v).value();
}

}  // namespace xg::detail::inline XGRAD_ISA

namespace xg::inline XGRAD_ISA {

/// A tuple of Tensors: `f(x)`, and its derivative along `v`.
template <class F, detail::ArrayLike A, detail::ArrayLike V>
auto jvp(F&& f, const A& x, const V& v) {
    const auto point = detail::point_of(x);
    const detail::ArrayRef seed = detail::handle_of(detail::direction_at("jvp", point, v)).value;
    const detail::Recording call("jvp", f, point, 1);
    return std::tuple(call.value(), detail::Access::make<decltype(call.value())>(
                                        detail::push_forward(call, {&seed, 1})[0]));
}

/// A tuple of Tensors: `f(x)`, and its Jacobian of shape `[outputs..., inputs...]`. That is taken
/// forward if the outputs outnumber the inputs and every op can, and backward otherwise.
template <class F, detail::ArrayLike A>
auto value_and_jacobian(F&& f, const A& x) {
    const detail::Recording call("jacobian", f, detail::point_of(x), 1);
    return std::tuple(call.value(), detail::jacobian_of(call));
}

template <class F, detail::ArrayLike A>
auto jacobian(F&& f, const A& x) {
    return std::get<1>(value_and_jacobian(f, x));
}

/// The Hessian of a scalar `f(x)` times `v`, without forming it.
template <class F, detail::ArrayLike A, detail::ArrayLike V>
auto hvp(F&& f, const A& x, const V& v) {
    const auto point = detail::point_of(x);
    const auto direction = detail::direction_at("hvp", point, v);
    const detail::Recording call("hvp", f, point, 2);
    return detail::HessianProducts(call)(direction);
}

/// The Hessian of a scalar `f(x)`, of shape `[inputs..., inputs...]`.
template <class F, detail::ArrayLike A>
auto hessian(F&& f, const A& x) {
    using T = typename detail::Common<A>::T;
    const detail::Recording call("hessian", f, detail::point_of(x), 2);
    detail::HessianProducts times(call);
    const Shape& in = call.input_shape();
    return detail::from_rows<T>("hessian", in, in, [&](detail::Index i) {
        return detail::handle_of(times(detail::unit_vector<T>(in, i))).value;
    });
}

}  // namespace xg::inline XGRAD_ISA
