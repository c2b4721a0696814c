// Ops that run along one axis in order: cumsum and argmax.
#pragma once

#include <xgrad/graph/apply.hpp>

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

inline Shape argmax_shape(const Shape& x, Index signed_axis) {
    const std::size_t axis = resolve_axis("argmax", signed_axis, x.rank());
    if (x[axis] == 0) {
        fail<ShapeError>({"argmax: axis ", axis, " of ", x, " is empty"});
    }
    return splice(x, axis, axis + 1);
}

template <class T>
void find_maxima(const T* x, const AxisSplit& split, Index* positions) {
    for (Index i = 0; i < split.outer * split.inner; ++i) {
        const T* line = x + i / split.inner * split.extent * split.inner + i % split.inner;
        Index best = 0;
        for (Index at = 1; at < split.extent && !std::isnan(line[best * split.inner]); ++at) {
            best = line[at * split.inner] <= line[best * split.inner] ? best : at;
        }
        positions[i] = best;
    }
}

template <class T, class Device>
Tensor<Index, Device> positions_of_max(const Tensor<T, Device>& x, Index axis) {
    ArrayRef positions = allocate<Index, Device>("argmax", argmax_shape(x.shape(), axis));
    const AxisSplit split(x.shape(), resolve_axis("argmax", axis, x.rank()));
    const ArrayRef values = contiguous<T, Device>(Access::array(x));
    if constexpr (IsCuda<Device>) {
        cuda::Data<T>::argmax(values->data<T>(), split, positions->data<Index>());
    } else {
        find_maxima(values->data<T>(), split, positions->data<Index>());
    }
    trace_unary("argmax", {&axis, 1}, {&Access::array(x)}, {positions.get()});
    return Access::make<Tensor<Index, Device>>(std::move(positions));
}

using Scans = List<ArrayOp<Cumsum>>;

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

/// The position of the first maximum, or first NaN, along an axis, which is dropped.
/// `ShapeError` if that axis is empty.
template <detail::ArrayLike A>
auto argmax(A&& x, detail::Integer axis) {
    const NoGrad guard;
    return detail::positions_of_max(detail::eager(std::forward<A>(x)).value(), axis);
}

}}  // namespace xg::XGRAD_ISA
