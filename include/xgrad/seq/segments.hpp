// The array ops between the rows of sequences and one row for each sequence.
#pragma once

#include <xgrad/backend/cpu/rows.hpp>
#include <xgrad/graph/apply.hpp>
#include <xgrad/graph/formula.hpp>
#include <xgrad/seq/offsets.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

/// An op's input of offsets. It is checked on every call, since a file may pass any Indices.
struct Sequences {
    std::span<const Index> starts;
    Index count;
    Index longest;

    Sequences(std::string_view op, ArrayView<const Index> offsets, Index rows)
        : starts(offsets.data(), offsets.size()),
          count(std::ssize(starts) - 1),
          longest(checked_longest(op, starts)) {
        require_end(op, starts.size() - 1, starts.back(), rows);
    }

    Index start(Index i) const { return starts[static_cast<std::size_t>(i)]; }
    Index length(Index i) const { return start(i + 1) - start(i); }
};

/// `[rows, ...]` with `leading` in place of the rows.
inline Shape with_rows(std::string_view op, const Shape& rows, const Shape& leading) {
    if (rows.rank() == 0) {
        fail<ShapeError>({op, ": needs an array of [rows, ...], got []"});
    }
    return splice(rows, 0, 1, leading);
}

/// The elements in one row of `[rows, ...]`.
inline Index row_size(const Shape& shape) {
    return AxisSplit(shape, 0).inner;
}

/// Adds each sequence's sum or mean to its row of `sums`.
template <class Device, class T>
void add_segment_sums(const Sequences& sequences, const T* rows, Index width, bool averages,
                      T* sums) {
    if constexpr (IsCuda<Device>) {
        cuda::Data<T>::sum_segments(rows, sequences.starts, width, averages, false, sums);
        return;
    }
    constexpr Index most_summed_plainly = 64;
    const Buffer<T> sum(width);
    for (Index i = 0; i < sequences.count && width > 0; ++i) {
        const Index length = sequences.length(i);
        const T* first = rows + sequences.start(i) * width;
        fill(sum.data(), width, T{0});
        if (length <= most_summed_plainly) {
            add_rows<T>({first, width}, {sum.data(), 0}, length, width);
        } else if constexpr (Floating<T>) {
            const Layout spread = broadcast_layout(dense_layout({width}), {length, width});
            accumulate(first, Target<T>{sum.data(), &spread, false});
        }
        const auto divisor = static_cast<T>(averages && length > 0 ? length : 1);
        for (Index j = 0; j < width; ++j) {
            sums[i * width + j] += sum.data()[j] / divisor;
        }
    }
}

/// The adjoint of the above: adds each sequence's row, or its share, to all the sequence's rows.
template <class Device, class T>
void add_spread_rows(const Sequences& sequences, const T* each, Index width, bool averages,
                     T* rows) {
    if constexpr (IsCuda<Device>) {
        cuda::Data<T>::sum_segments(each, sequences.starts, width, averages, true, rows);
        return;
    }
    const Buffer<T> share(width);
    for (Index i = 0; i < sequences.count; ++i) {
        const Index length = sequences.length(i);
        const auto divisor = static_cast<T>(averages && length > 0 ? length : 1);
        std::transform(each + i * width, each + (i + 1) * width, share.data(),
                       [&](T value) { return value / divisor; });
        add_rows<T>({share.data(), 0}, {rows + sequences.start(i) * width, width}, length, width);
    }
}

/// A linear op whose inputs after the first are offsets and the like.
template <class T, class Device>
class SequenceOp : public LinearOp<T, Device> {
public:
    bool reads_on_host(std::size_t i) const override { return i > 0; }
};

/// Inputs: the rows and their offsets.
template <class T, class Device>
class SegmentSum final : public SequenceOp<T, Device> {
public:
    explicit SegmentSum(bool averages) : averages_(averages) {}

    std::string name() const override { return averages_ ? "seq.mean" : "seq.sum"; }

    static std::shared_ptr<SegmentSum> load(const SavedOp& saved) {
        return saved.is("seq.sum", "xi") || saved.is("seq.mean", "xi")
                   ? std::make_shared<SegmentSum>(saved.name == "seq.mean")
                   : nullptr;
    }

    Shape output_shape(std::span<const Shape> inputs, std::size_t /*output*/) const override {
        return with_rows(name(), inputs[0], {sequence_count(name(), inputs[1])});
    }

    void forward(const Forward<T, Device>& c) const override {
        add_segment_sums<Device>(sequences(c), c.input(0).data(), row_size(c.input_shape(0)),
                                 averages_, c.output().data());
    }

    void backward(const Backward<T, Device>& c) const override {
        add_spread_rows<Device>(sequences(c), c.output_grad().data(), row_size(c.input_shape(0)),
                                averages_, c.input_grad(0).data());
    }

private:
    Sequences sequences(const OpContext<T, Device>& c) const {
        return {name(), c.indices(1), c.input_shape(0)[0]};
    }

    bool averages_;
};

/// Inputs: a row for each sequence, the offsets and their frame.
template <class T, class Device>
class Expand final : public SequenceOp<T, Device> {
public:
    std::string name() const override { return "seq.expand"; }

    static std::shared_ptr<Expand> load(const SavedOp& saved) {
        return saved.is("seq.expand", "xii") ? std::make_shared<Expand>() : nullptr;
    }

    Shape output_shape(std::span<const Shape> inputs, std::size_t /*output*/) const override {
        require_shape(name(), "per_sequence",
                      with_rows(name(), inputs[0], {sequence_count(name(), inputs[1])}), inputs[0]);
        return with_rows(name(), inputs[0], {inputs[2][0]});
    }

    void forward(const Forward<T, Device>& c) const override {
        add_spread_rows<Device>(sequences(c), c.input(0).data(), row_size(c.input_shape(0)), false,
                                c.output().data());
    }

    void backward(const Backward<T, Device>& c) const override {
        add_segment_sums<Device>(sequences(c), c.output_grad().data(), row_size(c.input_shape(0)),
                                 false, c.input_grad(0).data());
    }

private:
    Sequences sequences(const OpContext<T, Device>& c) const {
        return {name(), c.indices(1), c.input_shape(2)[0]};
    }
};

/// As `SegmentSum`. Ties share the gradient, and a NaN wins.
template <class T, class Device>
class SegmentMax final : public BuiltInOp<T, Device> {
public:
    std::string name() const override { return "seq.max"; }
    bool keeps_input(std::size_t /*i*/) const override { return true; }
    bool keeps_output(std::size_t /*k*/) const override { return true; }
    bool reads_on_host(std::size_t /*i*/) const override { return true; }

    static std::shared_ptr<SegmentMax> load(const SavedOp& saved) {
        return saved.is("seq.max", "xi") ? std::make_shared<SegmentMax>() : nullptr;
    }

    Shape output_shape(std::span<const Shape> inputs, std::size_t /*output*/) const override {
        return with_rows(name(), inputs[0], {sequence_count(name(), inputs[1])});
    }

    void forward(const Forward<T, Device>& c) const override {
        const Sequences sequences(name(), c.indices(1), c.input_shape(0)[0]);
        const Index width = row_size(c.input_shape(0));
        const T* rows = c.input(0).data();
        T* peak = c.output().data();
        if constexpr (IsCuda<Device>) {
            cuda::Math<T>::segment_max(rows, sequences.starts, width, peak);
            return;
        }
        for (Index i = 0; i < sequences.count; ++i, peak += width) {
            fill(peak, sequences.length(i) > 0 ? width : 0, static_cast<T>(Maximising::identity));
            for (Index row = sequences.start(i); row < sequences.start(i + 1); ++row) {
                combine_into<Maximising>(rows + row * width, width, peak);
            }
        }
    }

    void backward(const Backward<T, Device>& c) const override {
        const T* gradient = c.output_grad().data();
        T* rows = c.input_grad(0).data();
        if constexpr (IsCuda<Device>) {
            cuda::Math<T>::segment_max_back(c.input(0).data(), c.output().data(), gradient,
                                            {c.indices(1).data(), c.indices(1).size()},
                                            row_size(c.input_shape(0)), rows);
            return;
        }
        for_each_winner(c, c.output().data(),
                        [&](Index at, Index peak, T ties) { rows[at] += gradient[peak] / ties; });
    }

    void vjp(const Vjp<T, Device>& c) const override {
        using V = Var<T, Device>;
        const auto offsets = wrap<Indices>(c.call().inputs[1]);
        const auto spread = [&, frame = frame_of(offsets)](const V& each) {
            return xg::apply(make_pooled<Expand<T, Device>>(), each, offsets, frame);
        };
        const V wins = formula([](auto x, auto peak) { return IsExtreme::value(x, peak); },
                               detach(c.input(0)), spread(detach(c.output())));
        const V ties = xg::apply(make_pooled<SegmentSum<T, Device>>(false), wins, offsets);
        c.add_to_grad(0,
                      formula([](auto g, auto won, auto count) { return chained(g, won / count); },
                              spread(c.output_grad()), wins, spread(ties)));
    }

private:
    /// Calls `f(position, its maximum's position, ties)` for each element that equals its maximum.
    template <class F>
    void for_each_winner(const OpContext<T, Device>& c, const T* peaks, F f) const {
        const Sequences sequences(name(), c.indices(1), c.input_shape(0)[0]);
        const Index width = row_size(c.input_shape(0));
        const T* rows = c.input(0).data();
        const Buffer<Index> ties(width);
        for (Index i = 0; i < sequences.count; ++i) {
            const auto visit = [&](auto winner) {
                for (Index row = sequences.start(i); row < sequences.start(i + 1); ++row) {
                    for (Index j = 0; j < width; ++j) {
                        if (const T x = rows[row * width + j];
                            x == peaks[i * width + j] || std::isnan(x)) {
                            winner(row * width + j, j);
                        }
                    }
                }
            };
            std::fill_n(ties.data(), width, 0);
            visit([&](Index /*at*/, Index j) { ++ties.data()[j]; });
            visit([&](Index at, Index j) { f(at, i * width + j, static_cast<T>(ties.data()[j])); });
        }
    }
};

XGRAD_CLASS_COMPILED_ONCE(OPS, SegmentMax)

using SegmentOps = List<ArrayOp<SegmentSum>, ArrayOp<Expand, Takes::any>, ArrayOp<SegmentMax>>;

}}  // namespace xg::detail::XGRAD_ISA
