// The GRU layer.
#pragma once

#include <xgrad/nn/gru_stream.hpp>
#include <xgrad/nn/linear.hpp>
#include <xgrad/ops/join.hpp>
#include <xgrad/seq/gru.hpp>

namespace xg::nn {

struct GruOptions {
    std::int64_t layers = 1;
    bool bidirectional = false;
};

}  // namespace xg::nn

namespace xg::nn { inline namespace XGRAD_ISA {

/// Every step's output, `[time, batch, directions · n]` or Ragged, and the final states,
/// `[layers · directions, batch, n]`. That of an empty sequence is its h0.
template <class Y, class H>
struct GruResult {
    Y y;
    H h;
};

/// As torch.nn.GRU, with its parameters' names, layout and initial range of ±1/√n.
template <class T, class Device = Cpu>
class Gru {
    using Array = Var<T, Device>;

public:
    /// `ShapeError` unless the sizes and the number of layers are positive.
    Gru(detail::Integer in, detail::Integer n, Rng& rng, const GruOptions& options = {})
        : directions_(options.bidirectional ? 2 : 1) {
        if (in < 1 || n < 1 || options.layers < 1) {
            detail::fail<ShapeError>(
                {"Gru: in, n and layers must be positive, got ", Shape{in, n, options.layers}});
        }
        detail::checked_size("Gru", {3, n, n});
        const double bound = 1 / std::sqrt(static_cast<double>(n));
        for (std::int64_t layer = 0; layer < options.layers; ++layer) {
            for (std::int64_t direction = 0; direction < directions_; ++direction) {
                const auto add = [&](const char* name, const Shape& shape) {
                    parameters_.add(
                        detail::join({name, "_l", layer, direction > 0 ? "_reverse" : ""}),
                        Array(uniform<T, Device>(shape, -bound, bound, rng)));
                };
                add("weight_ih", {3 * n, layer == 0 ? std::int64_t{in} : directions_ * n});
                add("weight_hh", {3 * n, n});
                add("bias_ih", {3 * n});
                add("bias_hh", {3 * n});
            }
        }
    }

    /// For `x[time, batch, in]` or a Ragged, from states of zeros.
    template <detail::Sequential X>
    auto operator()(const X& x) const {
        return run(x, std::nullopt);
    }

    /// From `h0[layers · directions, batch, n]`.
    template <detail::Sequential X, detail::ArrayLike H>
    auto operator()(const X& x, const H& h0) const {
        return run(x, detail::as_var<detail::Common<Array, H>>(h0));
    }

    /// "weight_ih_l0", "weight_hh_l0", "bias_ih_l0", "bias_hh_l0", then the same with "_reverse"
    /// and for further layers.
    Parameters<T, Device> parameters() const { return parameters_; }

    /// A copy for real-time use, optionally followed by an output layer. `ShapeError` if this is
    /// bidirectional, which needs the whole sequence, or if the output layer does not fit.
    GruStream<T> stream() const { return stream_with({}); }
    GruStream<T> stream(const Linear<T, Device>& output) const {
        return stream_with(output.parameters());
    }

private:
    template <class X>
    auto run(const X& x, const std::optional<Array>& h0) const {
        if constexpr (detail::IsRagged<X>) {
            using C = detail::Common<Array, typename X::values_type>;
            return run_layers(x.with_values(detail::as_var<C>(x.values())), x.offsets().sequences(),
                              h0);
        } else {
            const Array rows = detail::as_var<detail::Common<Array, X>>(x);
            return run_layers(rows, rows.rank() == 3 ? rows.shape(1) : -1, h0);
        }
    }

    /// `batch` is negative for an x that the op is about to refuse.
    template <class X>
    GruResult<X, Array> run_layers(X x, std::int64_t batch, const std::optional<Array>& h0) const {
        const std::int64_t cells = std::ssize(parameters_) / 4;
        if (h0 && batch >= 0) {
            detail::require_shape("Gru", "h0", {cells, batch, parameters_[1].shape(1)},
                                  h0->shape());
        }
        detail::PoolVector<Array> finals;
        detail::PoolVector<Array> outputs;
        for (std::int64_t cell = 0; cell < cells; ++cell) {
            const auto run_cell = [&](const auto&... start) {
                const detail::GruForm form{.reset_after = true,
                                           .has_h0 = sizeof...(start) > 0,
                                           .reversed = cell % directions_ == 1};
                const auto leaf = [&](int i) { return parameters_[4 * cell + i]; };
                return detail::run_gru<2>(form, x, xg::transpose(leaf(0)), xg::transpose(leaf(1)),
                                          leaf(2), leaf(3), start...);
            };
            const auto [y, last] = h0 && batch >= 0 ? run_cell((*h0)[cell]) : run_cell();
            finals.push_back(last);
            outputs.push_back(y);
            if (std::ssize(outputs) == directions_) {
                x = detail::shaped_like(
                    x, directions_ == 1 ? y : detail::join_parts<Array>(outputs, -1, false));
                outputs.clear();
            }
        }
        return {std::move(x), cells == 1 ? xg::expand_dims(finals[0], 0)
                                         : detail::join_parts<Array>(finals, 0, true)};
    }

    GruStream<T> stream_with(const Parameters<T, Device>& head) const {
        if (directions_ > 1) {
            detail::fail<ShapeError>({"stream: a bidirectional Gru needs the whole sequence"});
        }
        return detail::Access::make<GruStream<T>>(parameters_, head);
    }

    std::int64_t directions_;
    Parameters<T, Device> parameters_;
};

}}  // namespace xg::nn::XGRAD_ISA
