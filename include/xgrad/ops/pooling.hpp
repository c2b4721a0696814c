// The maximum or the mean of each window, over one or two axes.
#pragma once

#include <xgrad/backend/cpu/pooling.hpp>
#include <xgrad/backend/cuda/layers.hpp>
#include <xgrad/graph/apply.hpp>
#include <xgrad/ops/sliding.hpp>

#include <optional>

namespace xg {

struct MaxPoolOptions {
    PerAxis kernel = 0;                            ///< must be given
    std::optional<PerAxis> stride = std::nullopt;  ///< the kernel, unless given
    PerAxis padding = 0;                           ///< at most half the dilated kernel; never wins
    PerAxis dilation = 1;
    bool ceil_mode = false;  ///< keeps a last window that hangs over the end
};

struct AvgPoolOptions {
    PerAxis kernel = 0;  ///< must be given
    std::optional<PerAxis> stride = std::nullopt;
    PerAxis padding = 0;
    bool ceil_mode = false;
    bool count_include_pad = true;  ///< whether the padding's zeros count as elements
};

}  // namespace xg

namespace xg::detail {

struct PoolSettings {
    bool averages;
    std::size_t rank;
    Shape kernel;
    Sliding sliding;
    bool ceil_mode;
    bool count_include_pad = false;

    static std::string name(bool averages, std::size_t rank) {
        return join({averages ? "avg" : "max", "_pool", rank, "d"});
    }
    std::string name() const { return name(averages, rank); }

    static PoolSettings of(std::size_t rank, const MaxPoolOptions& o, bool averages = false) {
        const std::string op = name(averages, rank);
        return {averages, rank, Sliding::on_axes(op, "the kernel", rank, o.kernel),
                Sliding::of(op, rank, o.stride.value_or(o.kernel), o.padding, o.dilation),
                o.ceil_mode};
    }

    static PoolSettings of(std::size_t rank, const AvgPoolOptions& o) {
        PoolSettings settings = of(rank, {o.kernel, o.stride, o.padding, 1, o.ceil_mode}, true);
        settings.count_include_pad = o.count_include_pad;
        return settings;
    }

    /// Nothing for a step that is another op.
    static std::optional<PoolSettings> read(std::string_view op, const State& state) {
        const bool is_mean = op == "avg_pool1d" || op == "avg_pool2d";
        if (!is_mean && op != "max_pool1d" && op != "max_pool2d") {
            return std::nullopt;
        }
        return PoolSettings{is_mean,
                            op.ends_with("1d") ? 1U : 2U,
                            Sliding::read(state, "kernel"),
                            Sliding::read(state),
                            state.get<bool>("ceil_mode"),
                            is_mean && state.get<bool>("count_include_pad")};
    }

    State state() const {
        State all = sliding.state().set("kernel", Sliding::listed(kernel));
        all.set("ceil_mode", ceil_mode);
        return averages ? all.set("count_include_pad", count_include_pad) : all;
    }

    Shape output_shape(const Shape& x) const {
        const std::string op = name();
        sliding.check(op, rank, kernel);
        if (size_of(kernel) > Index{1} << 24) {  // a tap's number must fit in a float
            fail<ShapeError>({op, ": the kernel must have at most 2^24 elements, got ", kernel});
        }
        for (std::size_t axis = 0; axis < rank; ++axis) {
            if (2 * sliding.padding[axis] > sliding.reach(axis, kernel) + 1) {
                fail<ShapeError>({op, ": padding must be at most half the kernel ", kernel,
                                  ", got ", sliding.padding});
            }
        }
        const Shape extents = Sliding::extents_of(op, rank, x);
        return splice(x, x.rank() - rank, x.rank(),
                      sliding.windows(op, extents, kernel, ceil_mode));
    }

    std::array<WindowAxis, 2> axes(const Shape& x) const {
        return sliding.axes(x, output_shape(x), kernel);
    }
};

}  // namespace xg::detail

namespace xg::detail { inline namespace XGRAD_ISA {

/// Calls `f` with the device's kernels for an array of shape `x`, unless that is empty.
template <class T, class Device, class F>
void with_pooling(const PoolSettings& settings, const Shape& x, F f) {
    using Kernels = std::conditional_t<IsCuda<Device>, cuda::Pooling<T>, PoolingKernels<T>>;
    const auto [rows, cols] = settings.axes(x);
    if (const Index planes = size_of(batch_of(x, settings.rank)); planes > 0) {
        f(Kernels{planes, rows, cols});
    }
}

/// Adds each window's number to the element at its chosen tap. It is the gradient of a maximum.
template <class T, class Device>
class Unpool final : public LinearOp<T, Device> {
public:
    Unpool(const PoolSettings& settings, const Shape& x, ArrayRef taps)
        : settings_(settings), x_(x), taps_(std::move(taps)) {}

    std::string name() const override { return settings_.name(); }
    Shape output_shape(std::span<const Shape> /*inputs*/, std::size_t /*k*/) const override {
        return x_;
    }

    void forward(const Forward<T, Device>& c) const override {
        with_pooling<T, Device>(settings_, x_, [&](const auto& kernels) {
            kernels.add_to_chosen(taps_->data<const T>(), c.input(0).data(), c.output().data());
        });
    }

    void backward(const Backward<T, Device>& c) const override {
        with_pooling<T, Device>(settings_, x_, [&](const auto& kernels) {
            kernels.add_from_chosen(taps_->data<const T>(), c.output_grad().data(),
                                    c.input_grad(0).data());
        });
    }

private:
    PoolSettings settings_;
    Shape x_;
    ArrayRef taps_;
};

/// It saves the tap that each window took: the first of equals, or the last NaN, as in PyTorch.
template <class T, class Device>
class MaxPool final : public BuiltInOp<T, Device> {
public:
    explicit MaxPool(const PoolSettings& settings) : settings_(settings) {}

    std::string name() const override { return settings_.name(); }
    State state() const override { return settings_.state(); }
    bool overwrites() const override { return true; }

    static std::shared_ptr<MaxPool> load(const SavedOp& saved) {
        const std::optional<PoolSettings> settings = PoolSettings::read(saved.name, saved.state);
        return settings && !settings->averages && saved.is(saved.name, "x")
                   ? std::make_shared<MaxPool>(*settings)
                   : nullptr;
    }

    Shape output_shape(std::span<const Shape> inputs, std::size_t /*output*/) const override {
        return settings_.output_shape(inputs[0]);
    }

    void forward(const Forward<T, Device>& c) const override {
        const ArrayView<T> y = c.output();
        T* const taps = c.needs(0) ? c.save(y.shape()).data() : nullptr;
        with_pooling<T, Device>(settings_, c.input_shape(0), [&](const auto& kernels) {
            kernels.maximum(c.input(0).data(), y.data(), taps);
        });
    }

    void backward(const Backward<T, Device>& c) const override {
        with_pooling<T, Device>(settings_, c.input_shape(0), [&](const auto& kernels) {
            kernels.add_to_chosen(c.saved(0).data(), c.output_grad().data(),
                                  c.input_grad(0).data());
        });
    }

    void vjp(const Vjp<T, Device>& c) const override {
        c.add_to_grad(0, xg::apply(make_pooled<Unpool<T, Device>>(settings_, c.input_shape(0),
                                                                  c.call().saved[0]),
                                   c.output_grad()));
    }

private:
    PoolSettings settings_;
};

XGRAD_CLASS_COMPILED_ONCE(OPS, MaxPool)

template <class T, class Device>
class AvgPool final : public LinearOp<T, Device> {
public:
    explicit AvgPool(const PoolSettings& settings) : settings_(settings) {}

    std::string name() const override { return settings_.name(); }
    State state() const override { return settings_.state(); }
    bool overwrites() const override { return true; }

    static std::shared_ptr<AvgPool> load(const SavedOp& saved) {
        const std::optional<PoolSettings> settings = PoolSettings::read(saved.name, saved.state);
        return settings && settings->averages && saved.is(saved.name, "x")
                   ? std::make_shared<AvgPool>(*settings)
                   : nullptr;
    }

    Shape output_shape(std::span<const Shape> inputs, std::size_t /*output*/) const override {
        return settings_.output_shape(inputs[0]);
    }

    void forward(const Forward<T, Device>& c) const override {
        with_pooling<T, Device>(settings_, c.input_shape(0), [&](const auto& kernels) {
            kernels.mean(c.input(0).data(), settings_.count_include_pad, c.output().data());
        });
    }

    void backward(const Backward<T, Device>& c) const override {
        with_pooling<T, Device>(settings_, c.input_shape(0), [&](const auto& kernels) {
            kernels.mean_back(c.output_grad().data(), settings_.count_include_pad,
                              c.input_grad(0).data());
        });
    }

private:
    PoolSettings settings_;
};

XGRAD_CLASS_COMPILED_ONCE(OPS, AvgPool)

using PoolingOps = List<ArrayOp<MaxPool>, ArrayOp<AvgPool>>;

}}  // namespace xg::detail::XGRAD_ISA

namespace xg { inline namespace XGRAD_ISA {

/// As in PyTorch, for `x[batch, channels, length]` with or without the batch. The first of equal
/// elements gets the gradient.
template <detail::ArrayLike A>
auto max_pool1d(A&& x, const MaxPoolOptions& options) {
    return detail::real_op<detail::MaxPool>(detail::PoolSettings::of(1, options))(
        std::forward<A>(x));
}

/// The same for `x[batch, channels, height, width]`.
template <detail::ArrayLike A>
auto max_pool2d(A&& x, const MaxPoolOptions& options) {
    return detail::real_op<detail::MaxPool>(detail::PoolSettings::of(2, options))(
        std::forward<A>(x));
}

/// Each window's mean, with the shapes of `max_pool1d`.
template <detail::ArrayLike A>
auto avg_pool1d(A&& x, const AvgPoolOptions& options) {
    return detail::real_op<detail::AvgPool>(detail::PoolSettings::of(1, options))(
        std::forward<A>(x));
}

/// Each window's mean, with the shapes of `max_pool2d`.
template <detail::ArrayLike A>
auto avg_pool2d(A&& x, const AvgPoolOptions& options) {
    return detail::real_op<detail::AvgPool>(detail::PoolSettings::of(2, options))(
        std::forward<A>(x));
}

}}  // namespace xg::XGRAD_ISA
