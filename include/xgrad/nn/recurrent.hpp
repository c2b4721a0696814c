// The GRU and LSTM layers.
#pragma once

#include <xgrad/nn/linear.hpp>
#include <xgrad/nn/recurrent_stream.hpp>
#include <xgrad/ops/join.hpp>
#include <xgrad/seq/recurrence.hpp>

namespace xg::nn {

struct GruOptions {
    std::int64_t layers = 1;
    bool bidirectional = false;
};

using LstmOptions = GruOptions;

}  // namespace xg::nn

namespace xg::nn { inline namespace XGRAD_ISA {

/// Every step's output, `[time, batch, directions · n]` or Ragged, and the final states,
/// `[layers · directions, batch, n]`. That of an empty sequence is its h0.
template <class Y, class H>
struct GruResult {
    Y y;
    H h;
};

/// The same, with the final cell states.
template <class Y, class H>
struct LstmResult {
    Y y;
    H h;
    H c;
};

}}  // namespace xg::nn::XGRAD_ISA

namespace xg::detail { inline namespace XGRAD_ISA {

// The layers inherit their public members from here.
namespace sealed {

template <class Layer, class T, class Device, CellKind kind>
class Recurrent {
    using Array = Var<T, Device>;
    static constexpr const char* name = kind == CellKind::lstm ? "Lstm" : "Gru";

public:
    /// `ShapeError` unless the sizes and the number of layers are positive.
    // NOLINTNEXTLINE(bugprone-crtp-constructor-accessibility): the layers inherit it
    Recurrent(Integer in, Integer n, Rng& rng, const nn::GruOptions& options = {})
        : directions_(options.bidirectional ? 2 : 1) {
        if (in < 1 || n < 1 || options.layers < 1) {
            fail<ShapeError>(
                {name, ": in, n and layers must be positive, got ", Shape{in, n, options.layers}});
        }
        checked_size(name, {gates_of(kind), n, n});
        const Index rows = gates_of(kind) * n;
        for (Index layer = 0; layer < options.layers; ++layer) {
            for (Index direction = 0; direction < directions_; ++direction) {
                const auto add = [&](const char* leaf, const Shape& shape) {
                    parameters_.add(join({leaf, "_l", layer, direction > 0 ? "_reverse" : ""}),
                                    initial_leaf<T, Device>(shape, n, rng));
                };
                add("weight_ih", {rows, layer == 0 ? Index{in} : directions_ * n});
                add("weight_hh", {rows, n});
                add("bias_ih", {rows});
                add("bias_hh", {rows});
            }
        }
    }

    /// "weight_ih_l0", "weight_hh_l0", "bias_ih_l0", "bias_hh_l0", then the same with "_reverse"
    /// and for further layers.
    Parameters<T, Device> parameters() const { return parameters_; }

    /// The same layer with leaves of its own.
    Layer clone() const {
        Layer layer = static_cast<const Layer&>(*this);
        static_cast<Recurrent&>(layer).parameters_ = cloned(parameters_);
        return layer;
    }

    /// A copy for real-time use, optionally followed by an output layer. `ShapeError` if this is
    /// bidirectional, which needs the whole sequence, or if the output layer does not fit.
    nn::GruStream<T> stream() const { return stream_with({}); }
    nn::GruStream<T> stream(const nn::Linear<T, Device>& output) const {
        return stream_with(output.parameters());
    }

protected:
    /// `starts` are h0 and perhaps c0, or nothing. The result has the final ones side by side.
    template <class X, class... H>
    auto run(const X& x, const H&... starts) const {
        const PoolVector<Array> given{as_var<Common<Array, H>>(starts)...};
        if constexpr (IsRagged<X>) {
            using C = Common<Array, typename X::values_type>;
            return run_layers(x.with_values(as_var<C>(x.values())), x.offsets().sequences(), given);
        } else {
            const Array rows = as_var<Common<Array, X>>(x);
            return run_layers(rows, rows.rank() == 3 ? rows.shape(1) : -1, given);
        }
    }

    Index units() const { return parameters_[1].shape(1); }

private:
    /// `batch` is negative for an x that the op is about to refuse.
    template <class X>
    nn::GruResult<X, Array> run_layers(X x, Index batch, const PoolVector<Array>& starts) const {
        const Index cells = std::ssize(parameters_) / 4;
        std::optional<Array> h0;
        for (std::size_t i = 0; batch >= 0 && i < starts.size(); ++i) {
            require_shape(name, i == 0 ? "h0" : "c0", {cells, batch, units()}, starts[i].shape());
            h0 = i == 0 ? starts[0] : join_parts<Array>(starts, -1, false);
        }
        PoolVector<Array> finals;
        PoolVector<Array> outputs;
        for (Index cell = 0; cell < cells; ++cell) {
            const auto run_cell = [&](const auto&... start) {
                const RecurrenceForm form{.kind = kind,
                                          .has_h0 = sizeof...(start) > 0,
                                          .reversed = cell % directions_ == 1};
                const auto leaf = [&](int i) { return parameters_[4 * cell + i]; };
                return run_recurrence<2>(form, x, xg::transpose(leaf(0)), xg::transpose(leaf(1)),
                                         leaf(2), leaf(3), start...);
            };
            const auto [y, last] = h0 ? run_cell((*h0)[cell]) : run_cell();
            finals.push_back(last);
            outputs.push_back(y);
            if (std::ssize(outputs) == directions_) {
                x = shaped_like(x, directions_ == 1 ? y : join_parts<Array>(outputs, -1, false));
                outputs.clear();
            }
        }
        return {std::move(x),
                cells == 1 ? xg::expand_dims(finals[0], 0) : join_parts<Array>(finals, 0, true)};
    }

    nn::GruStream<T> stream_with(const Parameters<T, Device>& head) const {
        if (directions_ > 1) {
            fail<ShapeError>({"stream: a bidirectional ", name, " needs the whole sequence"});
        }
        return Access::make<nn::GruStream<T>>(kind, parameters_, head);
    }

    Index directions_;
    Parameters<T, Device> parameters_;
};

}  // namespace sealed

}}  // namespace xg::detail::XGRAD_ISA

namespace xg::nn { inline namespace XGRAD_ISA {

/// `Gru(in, n, rng, options)` is as torch.nn.GRU, with its parameters' names, layout and initial
/// range of ±1/√n.
template <class T, class Device = Cpu>
class Gru : public detail::sealed::Recurrent<Gru<T, Device>, T, Device,
                                             detail::CellKind::gru_reset_after> {
public:
    using Gru::Recurrent::Recurrent;

    /// For `x[time, batch, in]` or a Ragged, from states of zeros.
    template <detail::Sequential X>
    auto operator()(const X& x) const {
        return this->run(x);
    }

    /// From `h0[layers · directions, batch, n]`.
    template <detail::Sequential X, detail::ArrayLike H>
    auto operator()(const X& x, const H& h0) const {
        return this->run(x, h0);
    }
};

/// The same for torch.nn.LSTM.
template <class T, class Device = Cpu>
class Lstm : public detail::sealed::Recurrent<Lstm<T, Device>, T, Device, detail::CellKind::lstm> {
public:
    using Lstm::Recurrent::Recurrent;

    /// `{y, h, c}` for `x[time, batch, in]` or a Ragged, from states of zeros.
    template <detail::Sequential X>
    auto operator()(const X& x) const {
        return apart(this->run(x));
    }

    /// From `h0` and `c0` of `[layers · directions, batch, n]`.
    template <detail::Sequential X, detail::ArrayLike H, detail::ArrayLike C>
    auto operator()(const X& x, const H& h0, const C& c0) const {
        return apart(this->run(x, h0, c0));
    }

private:
    template <class Y>
    LstmResult<Y, Var<T, Device>> apart(GruResult<Y, Var<T, Device>> both) const {
        return {std::move(both.y), xg::slice(both.h, -1, 0, this->units()),
                xg::slice(both.h, -1, this->units(), none)};
    }
};

}}  // namespace xg::nn::XGRAD_ISA
