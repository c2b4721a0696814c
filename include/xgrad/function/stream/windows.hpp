// Convolutions and pooling in a stream. A window's reach over time is a history, and on any other
// axis each window has its own place in the frame.
#pragma once

#include <xgrad/function/stream/tasks.hpp>
#include <xgrad/ops/convolution.hpp>
#include <xgrad/ops/pooling.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

template <class T>
class StreamWindows {
    using Pick = typename Signals<T>::Pick;

public:
    /// `time` is that axis of x, and `shape` the frame of the result. Time has a stride of 1.
    StreamWindows(StreamTasks<T>& tasks, std::string op, std::size_t time, const Shape& shape)
        : tasks_(tasks), op_(std::move(op)), time_(time), shape_(shape) {}

    /// A transposed one is a convolution with the kernel flipped, on x with gaps between elements.
    Signal convolved(const Signal& given, const ConvSettings& settings, const Tensor<T>& w,
                     const std::vector<T>& bias) {
        const Signal x = slide(given, settings.sliding, splice(w.shape(), 0, 2), 0,
                               settings.transposed ? &settings.output_padding : nullptr);
        const std::size_t channels = shape_.rank() - settings.rank - 1;
        const Index in = x.shape()[channels] / settings.groups;
        const Index out = shape_[channels] / settings.groups;
        const Index channel_step = x.frame.layout.strides[channels];
        const Index taps = std::ssize(taps_);
        PoolVector<Index> places;
        for (Index k = 0; k < in * taps; ++k) {
            places.push_back(k % in * channel_step + taps_[k / in]);
        }
        const std::vector<T> weights = w.to_vector();
        std::vector<FrameProduct<T>> products;
        for (Index group = 0; group < settings.groups; ++group) {
            products.emplace_back(places, out, [&](Index k, Index o) {
                if (k == in * taps) {
                    return bias.empty() ? 0 : bias[group * out + o];
                }
                return settings.transposed
                           ? weights[((group * in + k % in) * out + o + 1) * taps - 1 - k / in]
                           : weights[((group * out + o) * in + k % in) * taps + k / in];
            });
        }
        // The channels of a window come out side by side.
        Layout starts = select_layout(windows_, channels, 0);
        const Layout rows =
            dense_layout(splice(starts.shape, starts.rank(), starts.rank(), {shape_[channels]}));
        starts.append(settings.groups, in * channel_step);
        starts.refresh();
        Signal y =
            tasks_.multiplied(x, offsets_of(starts), std::move(products), out, shape_, timing_);
        for (std::size_t axis = channels; axis < shape_.rank(); ++axis) {
            y.frame.layout.strides[axis] = axis == channels ? 1 : rows.strides[axis - 1];
        }
        y.frame.layout.refresh();
        return y;
    }

    Signal pooled(const Signal& given, const PoolSettings& settings) {
        const Signal x =
            slide(given, settings.sliding, settings.kernel,
                  settings.averages ? 0 : -std::numeric_limits<T>::infinity(), nullptr);
        std::vector<Pick> picks;
        for (const Index window : offsets_of(windows_)) {
            for (const Index tap : taps_) {
                picks.push_back({0, window + tap});
            }
        }
        const Signal all = tasks_.make({picks.size()}, timing_);
        tasks_.gather({&x, 1}, picks, all);
        std::vector<T> divisors(size_of(shape_), 1);
        const auto axes = settings.sliding.axes(given.shape(), shape_, settings.kernel);
        for (std::size_t back = 1; settings.averages && back <= settings.rank; ++back) {
            const WindowAxis& axis = axes[2 - back];
            for (Index i = 0; i < std::ssize(divisors); ++i) {
                const Index window = i / (back == 1 ? 1 : axes[1].windows) % axis.windows;
                divisors[i] *=
                    static_cast<T>(time_ + back == shape_.rank()
                                       ? axis.taps
                                       : axis.counted(window, settings.count_include_pad));
            }
        }
        return tasks_.folded(all, settings.averages ? fold_of<Adding, T> : fold_of<Maximising, T>,
                             std::move(divisors), shape_);
    }

private:
    /// Pads x and gives it its history, and finds where the windows and their taps lie in that.
    Signal slide(Signal x, const Sliding& sliding, const Shape& kernel, T filler,
                 const Shape* output_padding) {
        const bool transposed = output_padding != nullptr;
        const std::size_t first = shape_.rank() - sliding.rank();
        Index history = 0;
        for (std::size_t i = 0; i < sliding.rank(); ++i) {
            const Index reach = sliding.reach(i, kernel);
            const Index before = transposed ? reach - sliding.padding[i] : sliding.padding[i];
            const Index stride = sliding.stride[i];
            if (first + i == time_) {
                x = tasks_.padded(op_, x, before, before + (transposed ? (*output_padding)[i] : 0),
                                  filler);
                history = reach;
            } else {
                x = widened(x, first + i, before, transposed ? stride : 1,
                            (shape_[first + i] - 1) * (transposed ? 1 : stride) + reach + 1,
                            filler);
            }
        }
        timing_ = x.timing.moved(op_, -history, 0);
        x = tasks_.remembered(x, history);
        windows_ = x.frame.layout;
        windows_.shape = shape_;
        Layout taps;
        for (std::size_t i = 0; i < sliding.rank(); ++i) {
            Index& step = windows_.strides[first + i];
            taps.append(kernel[i], (first + i == time_ ? x.pitch : step) * sliding.dilation[i]);
            step *= transposed ? 1 : sliding.stride[i];
        }
        windows_.refresh();
        taps.refresh();
        taps_ = offsets_of(taps);
        for (Index& tap : taps_) {
            tap -= history * x.pitch;
        }
        return x;
    }

    /// An axis of `length`, in which element i of x lies at before + i·spacing.
    Signal widened(const Signal& x, std::size_t axis, Index before, Index spacing, Index length,
                   T filler) {
        const Index extent = x.shape()[axis];
        if (before == 0 && spacing == 1 && length <= extent) {
            return x;
        }
        const Signal y = tasks_.make(splice(x.shape(), axis, axis + 1, {length}), x.timing);
        const std::vector<Index> offsets = offsets_of(x.frame.layout);
        const Index inner = AxisSplit(x.shape(), axis).inner;
        std::vector<Pick> picks;
        for (Index i = 0; i < y.size(); ++i) {
            const Index at = i / inner % length - before;
            const bool is_given = at >= 0 && at % spacing == 0 && at / spacing < extent;
            picks.push_back(
                is_given ? Pick{0, offsets[(i / inner / length * extent + at / spacing) * inner +
                                           i % inner]}
                         : Pick{1, 0});
        }
        tasks_.gather(std::array{x, tasks_.constant(full<T>({}, filler))}, picks, y);
        return y;
    }

    StreamTasks<T>& tasks_;
    std::string op_;
    std::size_t time_;
    Shape shape_;
    Timing timing_;
    Layout windows_;  // in the result's shape
    std::vector<Index> taps_;
};

}}  // namespace xg::detail::XGRAD_ISA
