// The array ops that only move the rows of sequences about. All take Indices too.
#pragma once

#include <xgrad/ops/index.hpp>
#include <xgrad/seq/segments.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

using cuda::Run;

/// An op whose output rows are each a row of its first input, or zeros. The second is offsets.
template <class T, class Device>
class MovingOp : public SequenceOp<T, Device> {
public:
    void forward(const Forward<T, Device>& c) const override {
        move(runs(c), c.input(0).data(), c.output().data(), false);
    }
    void backward(const Backward<T, Device>& c) const override {
        move(runs(c), c.output_grad().data(), c.input_grad(0).data(), true);
    }

protected:
    /// Copies the runs or, going `back`, adds their destinations to their origins.
    static void move(std::span<const Run> whole, const T* from, T* to, bool back) {
        if constexpr (IsCuda<Device>) {
            cuda::Data<T>::move_runs(from, to, whole, back);
            return;
        }
        for (const auto& [width, rows, origin, destination, from_step, to_step] : whole) {
            if (back) {
                add_rows<T>({from + destination * width, to_step * width},
                            {to + origin * width, from_step * width}, rows, width);
            } else {
                copy_rows<T>({from + origin * width, from_step * width},
                             {to + destination * width, to_step * width}, rows, width);
            }
        }
    }

    virtual PoolVector<Run> runs(const OpContext<T, Device>& c) const = 0;

    /// `run(i, start, length)` of each sequence that is not empty.
    template <class F>
    static PoolVector<Run> each(const Sequences& sequences, F run) {
        PoolVector<Run> whole;
        for (Index i = 0; i < sequences.count; ++i) {
            if (sequences.length(i) > 0) {
                whole.push_back(run(i, sequences.start(i), sequences.length(i)));
            }
        }
        return whole;
    }
};

enum class Pick : std::uint8_t { first, last, reverse };

template <class T, class Device>
class PickRows final : public MovingOp<T, Device> {
public:
    explicit PickRows(Pick pick) : pick_(pick) {}

    std::string name() const override {
        return pick_ == Pick::first  ? "seq.first"
               : pick_ == Pick::last ? "seq.last"
                                     : "seq.reverse";
    }

    static std::shared_ptr<PickRows> load(const SavedOp& saved) {
        return saved.is("seq.first", "xi")     ? std::make_shared<PickRows>(Pick::first)
               : saved.is("seq.last", "xi")    ? std::make_shared<PickRows>(Pick::last)
               : saved.is("seq.reverse", "xi") ? std::make_shared<PickRows>(Pick::reverse)
                                               : nullptr;
    }

    Shape output_shape(std::span<const Shape> inputs, std::size_t /*output*/) const override {
        const Shape each = with_rows(name(), inputs[0], {sequence_count(name(), inputs[1])});
        return pick_ == Pick::reverse ? inputs[0] : each;
    }

private:
    PoolVector<Run> runs(const OpContext<T, Device>& c) const override {
        const Index width = row_size(c.input_shape(0));
        return this->each({name(), c.indices(1), c.input_shape(0)[0]},
                          [&](Index i, Index start, Index length) {
                              const Index from = pick_ == Pick::first ? start : start + length - 1;
                              return pick_ == Pick::reverse ? Run{width, length, from, start, -1}
                                                            : Run{width, 1, from, i};
                          });
    }

    Pick pick_;
};

/// Inputs: the rows, the offsets, their frame, and the scalar that fills the gaps.
template <class T, class Device>
class Pad final : public MovingOp<T, Device> {
public:
    std::string name() const override { return "seq.pad"; }
    bool reads_on_host(std::size_t i) const override { return i == 1 || i == 2; }

    static std::shared_ptr<Pad> load(const SavedOp& saved) {
        return saved.is("seq.pad", "xiix") ? std::make_shared<Pad>() : nullptr;
    }

    Shape output_shape(std::span<const Shape> inputs, std::size_t /*output*/) const override {
        require_shape(name(), "the filler", {}, inputs[3]);
        return with_rows(name(), inputs[0], {inputs[2][1], sequence_count(name(), inputs[1])});
    }

    void forward(const Forward<T, Device>& c) const override {
        if (c.output().size() > 0) {
            copy_out<T, Device>(c.input(3).data(),
                                broadcast_layout(scalar_layout, c.output().shape()),
                                c.output().data());
        }
        MovingOp<T, Device>::forward(c);
    }

    void backward(const Backward<T, Device>& c) const override {
        MovingOp<T, Device>::backward(c);
        if (c.needs(3)) {  // the filler's gradient is what is left once the rows are blanked
            const ArrayView<const T> gradient = c.output_grad();
            const ArrayView<T> blank = c.scratch(c.input_shape(0));
            fill_on<Device>(blank.data(), std::ssize(blank), T{0});
            add_spread_grad(c, 3, gradient.shape(), [&](T* gaps) {
                copy_rows<T, Device>({gradient.data(), 0}, {gaps, 0}, 1, std::ssize(gradient));
                this->move(runs(c), blank.data(), gaps, false);
            });
        }
    }

private:
    Sequences checked(const OpContext<T, Device>& c) const {
        const Sequences sequences(name(), c.indices(1), c.input_shape(0)[0]);
        require_shape(name(), "the frame", {sequences.starts.back(), sequences.longest, 0},
                      c.input_shape(2));
        return sequences;
    }

    PoolVector<Run> runs(const OpContext<T, Device>& c) const override {
        const Sequences sequences = checked(c);
        const Index width = row_size(c.input_shape(0));
        return this->each(sequences, [&](Index i, Index start, Index length) {
            return Run{width, length, start, i, 1, sequences.count};
        });
    }
};

/// Inputs: `[time, batch, ...]`, the offsets and their frame.
template <class T, class Device>
class Unpad final : public MovingOp<T, Device> {
public:
    std::string name() const override { return "seq.unpad"; }

    static std::shared_ptr<Unpad> load(const SavedOp& saved) {
        return saved.is("seq.unpad", "xii") ? std::make_shared<Unpad>() : nullptr;
    }

    Shape output_shape(std::span<const Shape> inputs, std::size_t /*output*/) const override {
        require_room(inputs[0], 0, sequence_count(name(), inputs[1]));
        return splice(inputs[0], 0, 2, {inputs[2][0]});
    }

private:
    void require_room(const Shape& padded, Index longest, Index count) const {
        if (padded.rank() < 2 || padded[0] < longest || padded[1] != count) {
            fail<ShapeError>({name(), ": padded must be [",
                              longest > 0 ? join({longest, " or more"}) : "time", ", ", count,
                              ", ...], got ", padded});
        }
    }

    PoolVector<Run> runs(const OpContext<T, Device>& c) const override {
        const Sequences sequences(name(), c.indices(1), c.input_shape(2)[0]);
        require_room(c.input_shape(0), sequences.longest, sequences.count);
        const Index width = AxisSplit(c.input_shape(0), 1).inner;
        return this->each(sequences, [&](Index i, Index start, Index length) {
            return Run{width, length, i, start, sequences.count};
        });
    }
};

/// The offsets of chosen sequences. Inputs: the offsets of all, and the choice.
template <class T, class Device>
class TakeOffsets final : public LinearOp<T, Device> {
public:
    std::string name() const override { return "seq.take_offsets"; }
    bool reads_on_host(std::size_t /*i*/) const override { return true; }

    static std::shared_ptr<TakeOffsets> load(const SavedOp& saved) {
        return saved.is("seq.take_offsets", "ii") ? std::make_shared<TakeOffsets>() : nullptr;
    }

    Shape output_shape(std::span<const Shape> inputs, std::size_t /*output*/) const override {
        sequence_count("seq.take", inputs[0]);
        require_shape("seq.take", "indices", {inputs[1].elements()}, inputs[1]);
        return {inputs[1][0] + 1};
    }

    void forward(const Forward<Index, Device>& c) const override {
        const ArrayView<const Index> starts = c.indices(0);
        const ArrayView<const Index> chosen = c.indices(1);
        const Sequences whole("seq.take", starts, starts.data()[starts.size() - 1]);
        require_indices("seq.take", "indices", chosen, whole.count);
        Index* out = c.output().data();
        for (std::size_t i = 0; i < chosen.size(); ++i) {
            out[i + 1] =
                out[i] + std::min(whole.length(chosen.data()[i]), max_elements + 1 - out[i]);
        }
    }

    void backward(const Backward<Index, Device>& /*c*/) const override {
    }  // Indices have no gradient
};

/// Inputs: the rows, their offsets, the chosen sequences, and the frame of those.
template <class T, class Device>
class TakeRows final : public MovingOp<T, Device> {
public:
    std::string name() const override { return "seq.take"; }

    static std::shared_ptr<TakeRows> load(const SavedOp& saved) {
        return saved.is("seq.take", "xiii") ? std::make_shared<TakeRows>() : nullptr;
    }

    Shape output_shape(std::span<const Shape> inputs, std::size_t /*output*/) const override {
        return with_rows(name(), inputs[0], {inputs[3][0]});
    }

    /// Sequences may repeat, so on the CPU their rows add up as those of `take` do.
    void backward(const Backward<T, Device>& c) const override {
        if constexpr (IsCuda<Device>) {
            MovingOp<T, Device>::backward(c);
        } else {
            PoolVector<Index> rows;
            for (const Run& run : runs(c)) {
                for (Index row = 0; row < run.rows; ++row) {
                    rows.push_back(run.from + row);
                }
            }
            c.add_to_grad_rows(0, rows, c.output_grad().data());
        }
    }

private:
    PoolVector<Run> runs(const OpContext<T, Device>& c) const override {
        const Sequences whole(name(), c.indices(1), c.input_shape(0)[0]);
        const ArrayView<const Index> chosen = c.indices(2);
        require_indices(name(), "indices", chosen, whole.count);
        const Index width = row_size(c.input_shape(0));
        PoolVector<Run> result;
        Index rows = 0;
        for (const Index i : std::span(chosen.data(), chosen.size())) {
            result.push_back({width, whole.length(i), whole.start(i), rows});
            rows = std::min(rows + whole.length(i), max_elements + 1);
        }
        require_end(name(), chosen.size(), rows, c.input_shape(3)[0]);
        return result;
    }
};

using MovingOps =
    List<ArrayOp<PickRows, Takes::any>, ArrayOp<Pad, Takes::any>, ArrayOp<Unpad, Takes::any>,
         ArrayOp<TakeOffsets, Takes::indices>, ArrayOp<TakeRows, Takes::any>>;

}}  // namespace xg::detail::XGRAD_ISA
