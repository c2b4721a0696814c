// GruStream: a trained GRU, frame by frame, for real-time threads.
#pragma once

#include <xgrad/backend/cpu/gru_cell.hpp>
#include <xgrad/graph/parameters.hpp>

#include <limits>
#include <optional>
#include <span>
#include <vector>

namespace xg::detail { inline namespace XGRAD_ISA {

/// A stream's input products are taken for this many frames at once.
inline constexpr Index stream_chunk = 16;

/// `rows` rows of `stride` elements, and pointers to them.
template <class T>
class RowBuffer {
public:
    RowBuffer(Index rows, Index stride)
        : stride_(stride), elements_(static_cast<std::size_t>(rows * stride)) {}

    T* operator[](Index row) { return elements_.data() + row * stride_; }

    std::array<T*, stream_chunk> first(Index count) {
        std::array<T*, stream_chunk> pointers;
        for (Index row = 0; row < count; ++row) {
            pointers[row] = (*this)[row];
        }
        return pointers;
    }

private:
    Index stride_;
    PoolVector<T> elements_;
};

/// x·w + b for a chunk of frames.
template <class T>
struct StreamProduct {
    PackedMatrix<T> weights;
    Index start;  // of the product in a row
    PoolVector<T> bias;
    RowBuffer<T> rows;

    StreamProduct(Index in, Index first, Index end, Index stride)
        : weights(in, end - first),
          start(first),
          bias(static_cast<std::size_t>(end)),
          rows(stream_chunk, stride) {}

    void run(RowBuffer<T>& in, Index frames) {
        for (Index frame = 0; frame < frames; ++frame) {
            fold_row(bias.data(), std::ssize(bias), rows[frame], 1,
                     [](auto b, T* to) { b.store(to); });
        }
        weights.add_products(in.first(frames).data(), 0, rows.first(frames).data(), start, frames);
    }
};

/// The transpose of a row-major weight `[out, in]`.
template <class T>
Matrix<const T> as_in_by_out(const std::vector<T>& elements, const Shape& shape) {
    return {elements.data(), shape[1], shape[0], 1, shape[1]};
}

}}  // namespace xg::detail::XGRAD_ISA

namespace xg::nn { inline namespace XGRAD_ISA {

/// Made by `Gru::stream`, with its own copy of the weights. A copy has its own state.
template <class T>
class GruStream {
public:
    /// The values in a frame.
    std::int64_t inputs() const { return inputs_; }
    std::int64_t outputs() const { return outputs_; }

    /// Runs any number of frames, with no allocation, lock or BLAS call. `in` and `out` may be one
    /// span. `ShapeError`, with the state unchanged, unless both hold the same whole frames.
    void process(std::span<const T> in, std::span<T> out) {
        const detail::Index frames = std::ssize(out) / outputs_;
        if (frames * outputs_ != std::ssize(out) || frames * inputs_ != std::ssize(in)) {
            detail::fail<ShapeError>({"GruStream: in and out must hold equally many frames of ",
                                      inputs_, " and ", outputs_, " values, got ", in.size(),
                                      " and ", out.size(), " values"});
        }
        for (detail::Index done = 0; done < frames; done += detail::stream_chunk) {
            process_chunk(in.data() + done * inputs_, out.data() + done * outputs_,
                          std::min(detail::stream_chunk, frames - done));
        }
    }

    /// Sets the state to zeros.
    void reset() {
        for (Layer& layer : layers_) {
            std::fill(layer.state.begin(), layer.state.end(), T{0});
        }
    }

private:
    friend detail::Access;

    struct Layer {
        detail::StreamProduct<T> input;
        detail::GruCell<T> cell;
        detail::PoolVector<T> state;
    };

    /// `gru` has weight_ih, weight_hh, bias_ih and bias_hh for each layer. `head` may be empty.
    template <class Device>
    GruStream(detail::Access /*key*/, const Parameters<T, Device>& gru,
              const Parameters<T, Device>& head)
        : inputs_(gru[0].shape(1)),
          outputs_(gru[1].shape(1)),
          at_(detail::gru_row<T>(outputs_)),
          frames_(detail::stream_chunk, std::max(inputs_, at_.padded)) {
        const auto values = [](const Var<T, Device>& leaf) { return leaf.value().to_vector(); };
        for (std::size_t i = 0; i < gru.size(); i += 4) {
            const std::vector<T> wx = values(gru[i]);
            const auto joined = detail::as_in_by_out(wx, gru[i].shape());
            detail::StreamProduct<T> input(joined.rows, at_.r, at_.previous, at_.size);
            for (detail::Index gate = 0; gate < 3; ++gate) {
                input.weights.set(0, gate * at_.padded,
                                  joined.block(0, gate * at_.n, joined.rows, at_.n));
            }
            at_.add_biases(values(gru[i + 2]).data(), values(gru[i + 3]).data(), input.bias.data());
            layers_.push_back({std::move(input),
                               {detail::as_in_by_out(values(gru[i + 1]), gru[i + 1].shape()), true},
                               detail::PoolVector<T>(static_cast<std::size_t>(at_.padded))});
        }
        if (!head.empty()) {
            outputs_ = head[0].shape(0);
            detail::require_shape("stream", "the output layer's weight",
                                  {std::max<std::int64_t>(outputs_, 1), at_.n}, head[0].shape());
            const detail::Index padded = detail::round_up_to_packs<T>(outputs_);
            head_.emplace(at_.n, 0, padded, padded);
            head_->weights.set(0, 0, detail::as_in_by_out(values(head[0]), head[0].shape()));
            if (head.size() > 1) {
                head[1].value().copy_to({head_->bias.data(), head[1].size()});
            }
        }
    }

    /// Cuts off values whose cubes could be denormal, which is slow. No process state is touched.
    struct Flush {
        template <class N>
        N operator()(N x) const {
            return math::where(math::abs(x) < (sizeof(T) == 4 ? 1e-11 : 1e-90), 0, x);
        }
    };

    void process_chunk(const T* in, T* out, detail::Index frames) {
        for (detail::Index frame = 0; frame < frames; ++frame) {
            detail::fold_row(in + frame * inputs_, inputs_, frames_[frame], 1,
                             [](auto x, T* to) { Flush{}(x).store(to); });
        }
        for (Layer& layer : layers_) {
            layer.input.run(frames_, frames);
            T* const state = layer.state.data();
            for (detail::Index frame = 0; frame < frames; ++frame) {
                T* const row = layer.input.rows[frame];
                layer.cell.step({&row, &state, 1}, Flush{});
                detail::fold_row(state, at_.padded, frames_[frame], 1,
                                 [](auto h, T* to) { h.store(to); });
            }
        }
        if (head_) {
            head_->run(frames_, frames);
        }
        for (detail::Index frame = 0; frame < frames; ++frame) {
            std::copy_n(head_ ? head_->rows[frame] : frames_[frame], outputs_,
                        out + frame * outputs_);
        }
    }

    std::int64_t inputs_;
    std::int64_t outputs_;
    detail::GruRow at_;
    detail::RowBuffer<T> frames_;  // the input of the layer that runs next
    std::vector<Layer> layers_;
    std::optional<detail::StreamProduct<T>> head_;
};

}}  // namespace xg::nn::XGRAD_ISA
