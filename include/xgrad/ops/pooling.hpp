// The maximum or the mean of each window, over one or two axes.
#pragma once

#include <xgrad/backend/cpu/convolution.hpp>
#include <xgrad/graph/apply.hpp>
#include <xgrad/ops/sliding.hpp>

#include <optional>

namespace xg {

struct MaxPoolOptions {
    PerAxis kernel = 0;
    std::optional<PerAxis> stride = std::nullopt;  ///< the kernel, unless given
    PerAxis padding = 0;                           ///< at most half the kernel; never the maximum
    PerAxis dilation = 1;
    bool ceil_mode = false;  ///< keeps a last window that hangs over the end
};

struct AvgPoolOptions {
    PerAxis kernel = 0;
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

    /// What a window's sum is divided by, along one axis.
    Index divisor(const WindowAxis& axis, Index window) const {
        const Index margin = count_include_pad ? axis.before : 0;
        Index count = 0;
        for (Index tap = 0; tap < axis.taps; ++tap) {
            const Index element = axis.element(window, tap);
            count += element >= -margin && element < axis.size + margin ? 1 : 0;
        }
        return count;
    }
};

}  // namespace xg::detail

namespace xg::detail { inline namespace XGRAD_ISA {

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
        for_each_choice(settings_, x_, taps_->data<const T>(),
                        [g = c.input(0).data(), dx = c.output().data()](Index window, Index at) {
                            dx[at] += g[window];
                        });
    }

    void backward(const Backward<T, Device>& c) const override {
        for_each_choice(settings_, x_, taps_->data<const T>(),
                        [v = c.output_grad().data(), dg = c.input_grad(0).data()](
                            Index window, Index at) { dg[window] += v[at]; });
    }

    /// Calls `f(window, element)`. A window that holds only padding has the tap -1.
    template <class F>
    static void for_each_choice(const PoolSettings& settings, const Shape& x, const T* taps, F f) {
        const auto [rows, cols] = settings.axes(x);
        PoolVector<Index> places;
        for (Index tap = 0; tap < rows.taps * cols.taps; ++tap) {
            places.push_back(rows.element(0, tap / cols.taps) * cols.size +
                             cols.element(0, tap % cols.taps));
        }
        const Index size = size_of(x);
        for (Index plane = 0, window = 0; plane < size; plane += rows.size * cols.size) {
            for (Index row = 0; row < rows.windows; ++row) {
                Index corner = plane + row * rows.stride * cols.size;
                for (Index col = 0; col < cols.windows; ++col, ++window, corner += cols.stride) {
                    if (const auto tap = static_cast<Index>(taps[window]); tap >= 0) {
                        f(window, corner + places[tap]);
                    }
                }
            }
        }
    }

private:
    PoolSettings settings_;
    Shape x_;
    ArrayRef taps_;
};

/// It saves the tap that each window took: the first of equals, or the last NaN, as in PyTorch.
template <class T, class Device>
class MaxPool final : public BuiltInOp<T, Device> {
    using P = Pack<T>;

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
        if (y.size() == 0) {
            return;
        }
        const auto [rows, cols] = settings_.axes(c.input_shape(0));
        const Windows<T> at(rows, cols);
        const PoolVector<T> firsts = first_taps(at);
        const Index planes = std::ssize(y) / at.count();
        const Index shares = threads_for(
            static_cast<double>(y.size()) * static_cast<double>(at.taps.size()) / 0x1p18, planes);
        const T* const x = c.input(0).data();
        run_shares(shares, [&](Index share) {
            const Buffer<T> memory(at.channel + 2 * at.span);
            T* const best = memory.data() + at.channel;
            fill(memory.data(), at.channel, lowest);
            for (Index i = planes * share / shares; i < planes * (share + 1) / shares; ++i) {
                at.stage(x + i * at.image_size(), memory.data(), lowest);
                choose(at, memory.data(), firsts.data(), best, best + at.span);
                at.for_each_run(0, at.span, [&](Index position, Index window, Index length) {
                    const Index to = i * at.count() + window;
                    put_run(best + position, length, y.data() + to, false, T{-0.0});
                    if (taps != nullptr) {
                        put_run(best + at.span + position, length, taps + to, false);
                    }
                });
            }
        });
    }

    void backward(const Backward<T, Device>& c) const override {
        Unpool<T, Device>::for_each_choice(
            settings_, c.input_shape(0), c.saved(0).data(),
            [g = c.output_grad().data(), dx = c.input_grad(0).data()](Index window, Index at) {
                dx[at] += g[window];
            });
    }

    void vjp(const Vjp<T, Device>& c) const override {
        c.add_to_grad(0, xg::apply(make_pooled<Unpool<T, Device>>(settings_, c.input_shape(0),
                                                                  c.call().saved[0]),
                                   c.output_grad()));
    }

private:
    static constexpr T lowest = -std::numeric_limits<T>::infinity();

    /// For each position, the first tap that is no padding.
    static PoolVector<T> first_taps(const Windows<T>& at) {
        const auto first = [](const WindowAxis& axis, Index window) {
            const Index tap =
                (std::max<Index>(0, -axis.element(window, 0)) + axis.dilation - 1) / axis.dilation;
            return tap < axis.taps && axis.holds(axis.element(window, tap)) ? tap : -1;
        };
        PoolVector<T> taps(static_cast<std::size_t>(at.span));
        for (Index col = 0; col < at.cols.windows; ++col) {
            taps[col] = static_cast<T>(first(at.cols, col));
        }
        for (Index row = at.rows.windows; row-- > 0;) {
            const auto start = static_cast<T>(first(at.rows, row) * at.cols.taps);
            std::transform(taps.data(), taps.data() + at.cols.windows, &taps[row * at.pitch],
                           [start](T tap) { return start < 0 || tap < 0 ? -1 : start + tap; });
        }
        return taps;
    }

    [[gnu::flatten]] static void choose(const Windows<T>& at, const T* staged, const T* firsts,
                                        T* maxima, T* taps) {
        const std::span<const Index> places(at.taps);
        for (Index position = 0, end = at.span; position < end; position += P::width) {
            P best = lowest;
            P chosen = P::load(firsts + position);
            P tap = 0;
            for (const Index place : places) {
                const P value = P::load(staged + place + position);
                const auto wins = value > best || math::isnan(value);
                best = select(wins, value, best);
                chosen = select(wins, tap, chosen);
                tap += 1;
            }
            best.store(maxima + position);
            chosen.store(taps + position);
        }
    }

    PoolSettings settings_;
};

XGRAD_CLASS_COMPILED_ONCE(OPS, MaxPool)

/// Each plane is convolved with ones, and divided.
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
        if (const ArrayView<T> y = c.output(); y.size() > 0) {
            kernels(c).make_y(c.input(0).data(), ones().data(), y.data(), false, nullptr);
            divide(c, y.data(), std::ssize(y), y.data());
        }
    }

    void backward(const Backward<T, Device>& c) const override {
        if (const ArrayView<const T> g = c.output_grad(); g.size() > 0) {
            T* const shares = c.scratch(g.shape()).data();
            divide(c, g.data(), std::ssize(g), shares);
            kernels(c).add_to_x(shares, ones().data(), c.input_grad(0).data());
        }
    }

private:
    PoolVector<T> ones() const { return PoolVector<T>(size_of(settings_.kernel), 1); }

    ConvolutionKernels<T> kernels(const OpContext<T, Device>& c) const {
        const auto [rows, cols] = settings_.axes(c.input_shape(0));
        return {{size_of(batch_of(c.input_shape(0), settings_.rank)), 1, 1, 1}, rows, cols, false};
    }

    void divide(const OpContext<T, Device>& c, const T* from, Index size, T* to) const {
        const auto [rows, cols] = settings_.axes(c.input_shape(0));
        PoolVector<T> divisors(static_cast<std::size_t>(rows.windows * cols.windows));
        for (Index col = 0; col < cols.windows; ++col) {
            divisors[col] = static_cast<T>(settings_.divisor(cols, col));
        }
        for (Index row = rows.windows; row-- > 0;) {
            std::transform(divisors.data(), divisors.data() + cols.windows,
                           &divisors[row * cols.windows],
                           [count = static_cast<T>(settings_.divisor(rows, row))](T across) {
                               return count * across;
                           });
        }
        for (Index at = 0; at < size; at += std::ssize(divisors)) {
            fold_row(from + at, std::ssize(divisors), to + at, 1, [&]<class N>(N sum, T* mean) {
                (sum / N::load(divisors.data() + (mean - to - at))).store(mean);
            });
        }
    }

    PoolSettings settings_;
};

XGRAD_CLASS_COMPILED_ONCE(OPS, AvgPool)

using PoolingOps =
    List<ArrayOp<MaxPool, Takes::reals_on_cpu>, ArrayOp<AvgPool, Takes::reals_on_cpu>>;

}}  // namespace xg::detail::XGRAD_ISA

namespace xg { inline namespace XGRAD_ISA {

/// As in PyTorch, for `x[batch, channels, length]` with or without the batch. The first of equal
/// elements gets the gradient.
template <detail::ArrayLike A>
auto max_pool1d(A&& x, const MaxPoolOptions& options) {
    return detail::cpu_op<detail::MaxPool>(detail::PoolSettings::of(1, options))(
        std::forward<A>(x));
}

/// The same for `x[batch, channels, height, width]`.
template <detail::ArrayLike A>
auto max_pool2d(A&& x, const MaxPoolOptions& options) {
    return detail::cpu_op<detail::MaxPool>(detail::PoolSettings::of(2, options))(
        std::forward<A>(x));
}

/// Each window's mean, with the shapes of `max_pool1d`.
template <detail::ArrayLike A>
auto avg_pool1d(A&& x, const AvgPoolOptions& options) {
    return detail::cpu_op<detail::AvgPool>(detail::PoolSettings::of(1, options))(
        std::forward<A>(x));
}

/// Each window's mean, with the shapes of `max_pool2d`.
template <detail::ArrayLike A>
auto avg_pool2d(A&& x, const AvgPoolOptions& options) {
    return detail::cpu_op<detail::AvgPool>(detail::PoolSettings::of(2, options))(
        std::forward<A>(x));
}

}}  // namespace xg::XGRAD_ISA
