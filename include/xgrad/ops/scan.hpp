// Ops that run along one axis in order: cumsum, cumprod and linear_scan.
#pragma once

#include <xgrad/graph/formula.hpp>
#include <xgrad/ops/shift.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

template <class T, class Device>
class Cumsum final : public LinearOp<T, Device> {
public:
    explicit Cumsum(Index axis) : axis_(axis) {}

    std::string name() const override { return "cumsum"; }
    State state() const override { return State().set("axis", axis_); }

    static std::shared_ptr<Cumsum> load(const SavedOp& saved) {
        return saved.is("cumsum", "x") ? std::make_shared<Cumsum>(saved.get("axis")) : nullptr;
    }

    Shape output_shape(std::span<const Shape> inputs, std::size_t /*output*/) const override {
        resolve_axis("cumsum", axis_, inputs[0].rank());
        return inputs[0];
    }

    void forward(const Forward<T, Device>& c) const override {
        add_sums(c.input(0), c.output(), false);
    }

    void backward(const Backward<T, Device>& c) const override {
        add_sums(c.output_grad(), c.input_grad(0), true);
    }

private:
    /// The running sums are doubles, so that long float scans do not drift.
    void add_sums(ArrayView<const T> in, ArrayView<T> out, bool from_end) const {
        if (in.size() == 0) {
            return;
        }
        const AxisSplit split(in.shape(), resolve_axis("cumsum", axis_, in.rank()));
        if constexpr (IsCuda<Device>) {
            cuda::Math<T>::add_cumsum(in.data(), split, from_end, out.data());
            return;
        }
        const Buffer<double> sums(split.inner);
        for (Index outer = 0; outer < split.outer; ++outer) {
            std::fill_n(sums.data(), split.inner, 0.0);
            for (Index step = 0; step < split.extent; ++step) {
                const Index row =
                    outer * split.extent + (from_end ? split.extent - 1 - step : step);
                for (Index i = 0; i < split.inner; ++i) {
                    sums.data()[i] += in.data()[row * split.inner + i];
                    out.data()[row * split.inner + i] += static_cast<T>(sums.data()[i]);
                }
            }
        }
    }

    Index axis_;
};

/// h[t] = a[t]·h[t - 1] + b[t], where a and b broadcast. Its adjoints follow the same recurrence
/// from the other end: u[t] = a[t + 1]·u[t + 1] + g[t]. Then b gets u, and a[t] gets u[t]·h[t - 1].
template <class T, class Device>
class LinearScan final : public RuledOnGpu<T, Device> {
public:
    /// In a scan that is `chained`, as that of the adjoints is, zero wins.
    explicit LinearScan(Index axis, bool chained = false) : axis_(axis), chained_(chained) {}

    std::string name() const override { return "linear_scan"; }
    State state() const override { return State().set("axis", axis_); }
    bool keeps_input(std::size_t i) const override { return i == 0; }
    bool keeps_output(std::size_t /*k*/) const override { return true; }
    bool overwrites() const override { return true; }

    static std::shared_ptr<LinearScan> load(const SavedOp& saved) {
        return saved.is("linear_scan", "xx") ? std::make_shared<LinearScan>(saved.get("axis"))
                                             : nullptr;
    }

    Shape output_shape(std::span<const Shape> inputs, std::size_t /*output*/) const override {
        Shape shape = broadcast_shapes("linear_scan", inputs[0], inputs[1]);
        resolve_axis("linear_scan", axis_, shape.rank());
        return shape;
    }

    void forward(const Forward<T, Device>& c) const override {
        const ArrayView<T> h = c.output();
        const T* const a = spread_input(c, 0, h.shape());
        const T* const b = spread_input(c, 1, h.shape());
        if constexpr (IsCuda<Device>) {
            cuda::Math<T>::linear_scan(a, b, {h.shape(), resolve_axis("", axis_, h.rank())},
                                       chained_, h.data());
            return;
        }
        scan(h.shape(), false, [&](Index at, Index before, double state) {
            const double factor = before < 0 ? 0 : a[at];
            state = (chained_ ? chained(factor, state) : factor * state) + b[at];
            h.data()[at] = static_cast<T>(state);
            return state;
        });
    }

    void backward_on_cpu(const Backward<T>& c) const override {
        const ArrayView<const T> h = c.output();
        const T* const a = spread_input(c, 0, h.shape());
        const T* const g = c.output_grad().data();
        const Layout loop = dense_layout(h.shape());
        T* const to_a = c.scratch(loop.shape).data();
        T* const to_b = c.scratch(loop.shape).data();
        scan(loop.shape, true, [&](Index at, Index before, double state) {
            to_b[at] = static_cast<T>(state += g[at]);
            to_a[at] = before < 0 ? 0 : chained(to_b[at], h.data()[before]);
            return chained<double>(a[at], state);
        });
        for (const std::size_t i : {0U, 1U}) {
            if (c.needs(i) && loop.size > 0) {
                const Layout spread = broadcast_layout(dense_layout(c.input_shape(i)), loop.shape);
                accumulate(i == 0 ? to_a : to_b, Target<T>{c.input_grad(i).data(), &spread, false});
            }
        }
    }

    void vjp(const Vjp<T, Device>& c) const override {
        using V = Var<T, Device>;
        const auto delayed = [&](const V& x) {
            return xg::slice(xg::pad(x, axis_, 1, 0), axis_, none, -1);
        };
        const V a = xg::flip(xg::broadcast_to(c.input(0), c.output().shape()), axis_);
        const V u = xg::flip(xg::apply(make_pooled<LinearScan>(axis_, true), delayed(a),
                                       xg::flip(c.output_grad(), axis_)),
                             axis_);
        c.add_to_grad(1, reduced_to(u, c.input_shape(1)));
        if (c.needs(0)) {
            const auto product = [](auto x, auto y) { return chained(x, y); };
            c.add_to_grad(0,
                          reduced_to(formula(product, u, delayed(c.output())), c.input_shape(0)));
        }
    }

private:
    /// Calls `state = step(at, before, state)` for each element, along each line from a state of 0.
    /// `before` is the position of the line's previous element, or -1. The states are doubles.
    template <class Step>
    void scan(const Shape& shape, bool from_end, Step step) const {
        const auto [outer, extent, inner] = AxisSplit(shape, resolve_axis("", axis_, shape.rank()));
        const Buffer<double> states(outer * extent > 0 ? inner : 0);
        for (Index line = 0; line < outer && extent * inner > 0; ++line) {
            double lone = 0;  // stays in a register, where each step waits for the last
            std::fill_n(states.data(), inner, 0.0);
            for (Index i = 0; i < extent; ++i) {
                const Index t = from_end ? extent - 1 - i : i;
                const Index row = (line * extent + t) * inner;
                if (inner == 1) {
                    lone = step(row, t > 0 ? row - 1 : -1, lone);
                    continue;
                }
                for (Index j = 0; j < inner; ++j) {
                    states.data()[j] =
                        step(row + j, t > 0 ? row + j - inner : -1, states.data()[j]);
                }
            }
        }
    }

    Index axis_;
    bool chained_;
};

using Scans = List<ArrayOp<Cumsum>, ArrayOp<LinearScan>>;

}}  // namespace xg::detail::XGRAD_ISA

namespace xg { inline namespace XGRAD_ISA {

/// The running sums along an axis.
template <detail::ArrayLike A>
auto cumsum(A&& x, detail::Integer axis) {
    using C = detail::Common<A>;
    static_assert(detail::Floating<typename C::T>,
                  "Indices have no arithmetic: convert with xg::cast<T>(x)");
    return xg::apply(detail::make_pooled<detail::Cumsum<typename C::T, typename C::Device>>(axis),
                     std::forward<A>(x));
}

/// h[t] = a[t]·h[t - 1] + b[t] along an axis, from h = 0, so `a[0]` is not used. `a` and `b`
/// broadcast, and either may be a number.
template <class A, class B>
    requires detail::Arguments<A, B>
auto linear_scan(A&& a, B&& b, detail::Integer axis) {
    return detail::real_op<detail::LinearScan>(detail::Index{axis})(std::forward<A>(a),
                                                                    std::forward<B>(b));
}

/// The running products along an axis. Its gradient is right where factors are 0.
template <detail::ArrayLike A>
auto cumprod(A&& x, detail::Integer axis) {
    const auto factors = detail::eager(std::forward<A>(x));
    detail::resolve_axis("cumprod", axis, factors.rank());
    return xg::linear_scan(
        factors,
        xg::with_slice(xg::zeros_like(factors), axis, 0, 1, xg::slice(factors, axis, 0, 1)), axis);
}

}}  // namespace xg::XGRAD_ISA
