// A trained GRU or LSTM, frame by frame, for real-time threads.
#pragma once

#include <xgrad/backend/cpu/frames.hpp>
#include <xgrad/graph/parameters.hpp>

#include <optional>
#include <span>
#include <vector>

namespace xg::nn { inline namespace XGRAD_ISA {

/// Made by `Gru::stream` and `Lstm::stream`, with its own copy of the weights. A copy has its own
/// state.
template <class T>
class GruStream {
    using Index = detail::Index;

public:
    /// The values in a frame.
    std::int64_t inputs() const { return inputs_; }
    std::int64_t outputs() const { return outputs_; }

    /// Runs any number of frames, with no allocation, lock or BLAS call. `in` and `out` may be one
    /// span. `ShapeError`, with the state unchanged, unless both hold the same whole frames.
    void process(std::span<const T> in, std::span<T> out) {
        const Index frames =
            detail::count_frames("stream", inputs_, outputs_, std::ssize(in), std::ssize(out));
        for (Index done = 0; done < frames; done += chunk) {
            process_chunk(in.data() + done * inputs_, out.data() + done * outputs_,
                          std::min(chunk, frames - done));
        }
    }

    /// Sets the state to zeros.
    void reset() {
        for (Layer& layer : layers_) {
            layer.cell.start(layer.state.data(), nullptr);
        }
    }

private:
    friend detail::Access;

    /// The products that wait for no state are taken for this many frames at once.
    static constexpr Index chunk = 16;

    struct Layer {
        detail::FrameRecurrence<T> cell;
        detail::FrameProduct<T> input;
        detail::PoolVector<T> state;
    };

    /// `rnn` has weight_ih, weight_hh, bias_ih and bias_hh for each layer. `head` may be empty.
    template <class Device>
    GruStream(detail::Access /*key*/, detail::CellKind kind, const Parameters<T, Device>& rnn,
              const Parameters<T, Device>& head)
        : inputs_(rnn[0].shape(1)), units_(rnn[1].shape(1)), outputs_(units_) {
        const auto values = [](const Var<T, Device>& leaf) { return leaf.value().to_vector(); };
        for (std::size_t i = 0; i < rnn.size(); i += 4) {
            const std::array w{values(rnn[i]), values(rnn[i + 1]), values(rnn[i + 2]),
                               values(rnn[i + 3])};
            const auto transposed = [&](std::size_t k) {
                const Shape shape = rnn[i + k].shape();
                return detail::Matrix<const T>{w[k].data(), shape[1], shape[0], 1, shape[1]};
            };
            const detail::RecurrentArrays<const T> arrays{{},          transposed(0), transposed(1),
                                                          w[2].data(), w[3].data(),   nullptr};
            const detail::FrameRecurrence<T> cell(kind, arrays);
            layers_.push_back(
                {cell, cell.input_product(arrays), detail::PoolVector<T>(cell.state_size())});
        }
        if (!head.empty()) {
            outputs_ = head[0].shape(0);
            detail::require_shape("stream", "the output layer's weight",
                                  {std::max<Index>(outputs_, 1), units_}, head[0].shape());
            const std::vector<T> weight = values(head[0]);
            const std::vector<T> bias =
                head.size() > 1 ? values(head[1]) : std::vector<T>(outputs_);
            head_.emplace(detail::FrameProduct<T>::spaced(units_), outputs_,
                          [&](Index k, Index col) {
                              return k < units_ ? weight[col * units_ + k] : bias[col];
                          });
        }
        frames_.resize(chunk * std::max(inputs_, units_) + spare);
        rows_.resize(chunk * std::max(layers_[0].cell.row_size(), outputs_) + spare);
    }

    void process_chunk(const T* in, T* out, Index count) {
        T* const frames = frames_.data();
        T* const rows = rows_.data();
        detail::fold_row(in, count * inputs_, frames, 1,
                         [](auto x, T* to) { detail::flush_small(x).store(to); });
        Index pitch = inputs_;
        for (Layer& layer : layers_) {
            const Index row = layer.cell.row_size();
            layer.input.run(frames, std::exchange(pitch, units_), rows, row, count);
            layer.cell.run({rows, row, frames, units_, count}, layer.state.data(), step_);
        }
        step_ += count;
        if (head_) {
            head_->run(frames, units_, rows, outputs_, count);
        }
        detail::fold_row(head_ ? rows : frames, count * outputs_, out, 1,
                         [](auto y, T* to) { y.store(to); });
    }

    static constexpr Index spare = 2 * detail::Pack<T>::width;

    Index inputs_;
    Index units_;
    Index outputs_;
    Index step_ = 0;
    std::vector<Layer> layers_;
    std::optional<detail::FrameProduct<T>> head_;
    detail::PoolVector<T> frames_;  // the input of the layer that runs next
    detail::PoolVector<T> rows_;
};

template <class T>
using LstmStream = GruStream<T>;

}}  // namespace xg::nn::XGRAD_ISA
