// ONNX's RNN, GRU and LSTM.
#pragma once

#include <xgrad/onnx/ops/parts.hpp>
#include <xgrad/seq/functions.hpp>
#include <xgrad/seq/recurrence.hpp>

namespace xg::detail::onnx { inline namespace XGRAD_ISA {

/// Its inputs are X, W, R, B, the lengths, h0 and c0, and its outputs Y, h and c.
template <class T>
class Recurring {
public:
    explicit Recurring(Node<T>& n)
        : direction_(n.choice("direction", {"forward", "reverse", "bidirectional"})),
          batch_first_(n.flag("layout")),
          units_(n.integer("hidden_size", -1)) {
        n.without_effect("output_sequence");
        std::vector<std::string> usual{"Tanh"};
        if (n.op() == "GRU") {
            kind_ = n.flag("linear_before_reset") ? CellKind::gru_reset_after : CellKind::gru;
            order_ = {1, 0, 2};
            usual = {"Sigmoid", "Tanh"};
        } else if (n.op() == "LSTM") {
            n.only("input_forget", 0);
            kind_ = CellKind::lstm;
            order_ = {0, 2, 3, 1};
            usual = {"Sigmoid", "Tanh", "Tanh"};
        }
        const std::vector<std::string> activations = n.texts("activations");
        rectifies_ = !kind_ && !activations.empty() && activations[0] == "Relu";
        for (std::size_t i = 0; i < activations.size(); ++i) {
            if (activations[i] != (rectifies_ ? "Relu" : usual[i % usual.size()])) {
                n.refuse("with the activation " + activations[i]);
            }
        }
    }

    std::size_t states() const { return kind_ == CellKind::lstm ? 2 : 1; }

    void operator()(Items<T> in, std::span<Item<T>> out) const {
        const auto time_first = [&](const Item<T>& x) {
            return batch_first_ ? x.transposed({1, 0, 2}) : x;
        };
        const Item<T> x = time_first(in[0]);
        const Index directions = direction_ == "bidirectional" ? 2 : 1;
        const Index n = units_ >= 0 ? units_ : in[2].shape(-1);
        const Index width = bounded("the units", n, 0) * std::ssize(order_);
        require_shape("input", "X", {x.shape(0), x.shape(1), x.shape(2)}, x.shape());
        require_shape("input", "W", {directions, width, x.shape(2)}, in[1].shape());
        require_shape("input", "R", {directions, width, n}, in[2].shape());
        const Item<T> bias = in[3] ? in[3] : zeros<T>({directions, 2 * width});
        require_shape("input", "B", {directions, 2 * width}, bias.shape());
        std::vector<Item<T>> starts;
        for (std::size_t i = 5; i < 5 + states(); ++i) {
            const Shape shape{directions, x.shape(1), n};
            starts.push_back(in[i] ? time_first(in[i]) : zeros<T>(shape));
            require_shape("input", "an initial state", shape, starts.back().shape());
        }
        const Item<T> start = Item<T>::joined(starts, 2);
        std::vector<Item<T>> outputs;
        std::vector<Item<T>> finals;
        for (Index d = 0; d < directions; ++d) {
            const Weights weights{xg::transpose(gates(in[1][d])), xg::transpose(gates(in[2][d])),
                                  gates(bias[d].sliced(0, 0, width)),
                                  gates(bias[d].sliced(0, width, open_end)), start[d].real()};
            const auto [y, last] = run(x.real(), weights, in[4], d == 1 || direction_ == "reverse");
            outputs.push_back(
                Item<T>(y).padded(0, 0, x.shape(0) - y.shape(0), x.like(0)).unsqueezed(1));
            finals.push_back(Item<T>(last).unsqueezed(0));
        }
        out[0] = directions == 1 ? outputs[0] : Item<T>::joined(outputs, 1);
        out[0] = batch_first_ ? out[0].transposed({2, 0, 1, 3}) : out[0];
        const Item<T> last = time_first(Item<T>::joined(finals, 0));
        for (Index k = 1; k < std::ssize(out); ++k) {
            out[k] = last.sliced(2, (k - 1) * n, k * n);
        }
    }

private:
    struct Weights {
        Var<T> wx;
        Var<T> wh;
        Var<T> bx;
        Var<T> bh;
        Var<T> h0;
    };

    /// With the gates in xgrad's order.
    Var<T> gates(const Item<T>& all) const {
        const Index n = all.shape(0) / std::ssize(order_);
        std::vector<Item<T>> parts;
        for (const Index gate : order_) {
            parts.push_back(all.sliced(0, gate * n, (gate + 1) * n));
        }
        return Item<T>::joined(parts, 0).real();
    }

    std::array<Var<T>, 2> run(const Var<T>& x, const Weights& w, const Item<T>& lengths,
                              bool reversed) const {
        if (lengths) {
            require_shape("input", "sequence_lens", {x.shape(1)}, lengths.shape());
            for (const Index length : lengths.integers()) {
                if (length < 0 || length > x.shape(0)) {
                    fail<ShapeError>(
                        {"sequence_lens must be from 0 to ", x.shape(0), ", got ", length});
                }
            }
        }
        if (!kind_) {
            return run_plain(x, w, lengths, reversed);
        }
        const RecurrenceForm form{.kind = kind_.value_or(CellKind{}), .reversed = reversed};
        const auto on = [&](const auto& rows) {
            return kind_ == CellKind::gru
                       ? run_recurrence<2>(form, rows, w.wx, w.wh, w.bx + w.bh, w.h0)
                       : run_recurrence<2>(form, rows, w.wx, w.wh, w.bx, w.bh, w.h0);
        };
        if (!lengths) {
            return on(x);
        }
        const Ragged<Var<T>> rows = seq::unpad(x, Offsets::from_lengths(lengths.indices()));
        const auto [y, last] = on(rows);
        return {seq::pad(rows.with_values(y)), last};
    }

    /// A cell without gates has no op of its own.
    std::array<Var<T>, 2> run_plain(const Var<T>& x, const Weights& w, const Item<T>& lengths,
                                    bool reversed) const {
        const Index steps = x.shape(0);
        const Var<T> given = xg::matmul(x, w.wx) + (w.bx + w.bh);
        const Var<T> ends = lengths ? Item<T>(xg::cast<T>(lengths.indices())).unsqueezed(1).real()
                                    : Item<T>(full<T>({}, steps)).real();
        std::vector<Var<T>> states(static_cast<std::size_t>(steps));
        Var<T> h = w.h0;
        for (Index done = 0; done < steps; ++done) {
            const Index t = reversed ? steps - 1 - done : done;
            const Var<T> sum = given[t] + xg::matmul(h, w.wh);
            const Var<T> next = rectifies_ ? Var<T>(xg::relu(sum)) : Var<T>(xg::tanh(sum));
            states[t] = xg::where(ends > t, next, 0);
            h = xg::where(ends > t, next, h);
        }
        return {steps > 0 ? xg::stack(states, 0) : given, h};
    }

    std::string direction_;
    bool batch_first_;
    Index units_;
    std::optional<CellKind> kind_;
    Shape order_{0};  // for each of xgrad's gates, ONNX's
    bool rectifies_ = false;
};

template <class T>
Wire<T> recurrent_op(Node<T>& n) {
    const Recurring<T> cell(n);
    std::vector<Wire<T>> inputs{n.real(0), n[1], n[2]};
    while (inputs.size() < 5 + cell.states()) {
        inputs.push_back(n.optional(inputs.size()));
    }
    return n.give(n.builder.add(inputs, std::vector(1 + cell.states(), n[0].type), {.run = cell},
                                Folding::never));
}

template <class T>
Family<T> recurrent_ops() {
    return {"recurrences",
            {{"GRU", recurrent_op<T>}, {"LSTM", recurrent_op<T>}, {"RNN", recurrent_op<T>}}};
}

}}  // namespace xg::detail::onnx::XGRAD_ISA
