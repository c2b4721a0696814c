// The GRU and the LSTM: one graph node for a whole batch of sequences.
#pragma once

#include <xgrad/backend/cpu/recurrence.hpp>
#include <xgrad/backend/cuda/layers.hpp>
#include <xgrad/seq/ragged.hpp>
#include <xgrad/seq/recurrent_steps.hpp>
#include <xgrad/seq/segments.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

struct RecurrenceForm {
    CellKind kind = CellKind::gru;
    bool has_h0 = true;
    bool ragged = false;
    bool reversed = false;   // runs from each sequence's end
    bool with_last = false;  // a second output holds the final states
};

inline constexpr std::array<std::string_view, 3> cell_names{"gru", "gru_reset_after", "lstm"};

/// Nothing for another op.
inline std::optional<CellKind> cell_named(std::string_view op) {
    const auto at = std::ranges::find(cell_names, op) - cell_names.begin();
    return at < std::ssize(cell_names) ? std::optional(static_cast<CellKind>(at)) : std::nullopt;
}

/// Inputs: x, wx, wh, the bias or both biases, then h0 and the offsets if it has them.
template <class T, class Device>
class Recurrence final : public BuiltInOp<T, Device> {
public:
    explicit Recurrence(const RecurrenceForm& form) : form_(form) {}

    std::string name() const override {
        return std::string(cell_names.at(static_cast<std::size_t>(form_.kind)));
    }
    State state() const override {
        return State().set("h0", form_.has_h0).set("reversed", form_.reversed);
    }
    bool keeps_input(std::size_t /*i*/) const override { return true; }
    bool reads_on_host(std::size_t /*i*/) const override { return true; }
    bool takes_matrix(std::size_t i) const override { return i == 1 || i == 2; }

    static std::shared_ptr<Recurrence> load(const SavedOp& saved) {
        const std::optional<CellKind> kind = cell_named(saved.name);
        if (!kind) {
            return nullptr;
        }
        const RecurrenceForm form{*kind, saved.get<bool>("h0"), saved.inputs.ends_with('i'),
                                  saved.get<bool>("reversed"), saved.outputs > 1};
        const std::size_t arrays = (*kind == CellKind::gru ? 4 : 5) + (form.has_h0 ? 1 : 0);
        return saved.is(saved.name, std::string(arrays, 'x') + (form.ragged ? "i" : ""), 2)
                   ? std::make_shared<Recurrence>(form)
                   : nullptr;
    }

    Shape output_shape(std::span<const Shape> inputs, std::size_t output) const override {
        const std::string op = name();
        const Shape& x = inputs[0];
        const Index n = units(inputs);
        const Index width = gates_of(form_.kind) * n;
        const Shape& wx = inputs[1];
        const Index in = wx.rank() == 2 && wx[1] == width ? wx[0] : x.rank() > 0 ? x[-1] : 0;
        require_shape(op, "wx", {in, width}, wx);
        require_shape(op, "wh", {n, width}, inputs[2]);
        require_shape(op, has_bh() ? "bx" : "b", {width}, inputs[3]);
        require_shape(op, "bh", {width}, inputs[h0_at() - 1]);
        if (x.rank() != (form_.ragged ? 2 : 3)) {
            fail<ShapeError>({op, ": x must be ", form_.ragged ? "[rows, " : "[time, batch, ", in,
                              "], got ", x});
        }
        if (x[-1] != in) {
            fail<ShapeError>({op, ": x must be ", splice(x, x.rank() - 1, x.rank(), {in}), ", got ",
                              x, ", or else wx must be ", Shape{x[-1], width}, ", got ", wx});
        }
        const Shape last{form_.ragged ? sequence_count(op, inputs.back()) : x[1],
                         states_of(form_.kind) * n};
        if (form_.has_h0) {
            require_shape(op, "h0", last, inputs[h0_at()]);
        }
        return output == 0 ? splice(x, x.rank() - 1, x.rank(), {n}) : last;
    }

    void forward(const Forward<T, Device>& c) const override {
        const PoolVector<SequenceLane> order = lanes(c);
        Pass pass{arrays<const T>([&](std::size_t i) { return std::optional(c.input(i)); }),
                  form_.kind, order};
        bool needed = false;
        for (std::size_t i = 0; i < c.input_count(); ++i) {
            needed = needed || c.needs(i);
        }
        const ArrayView<T> work = needed ? c.save(pass.work_shape()) : c.scratch(pass.work_shape());
        pass.forward(work.data(), c.output().data(),
                     form_.with_last ? c.output(1).data() : nullptr);
    }

    void backward(const Backward<T, Device>& c) const override {
        const auto gradients = arrays<T>([&](std::size_t i) {
            return c.needs(i) ? std::optional(c.input_grad(i)) : std::nullopt;
        });
        const PoolVector<SequenceLane> order = lanes(c);
        const auto kept = [&](std::size_t i) {
            return i < 3 ? std::optional(c.input(i)) : std::nullopt;
        };
        Pass{arrays<const T>(kept), form_.kind, order}.backward(
            c.saved(0).data(), c.output_grad().data(),
            form_.with_last ? c.output_grad(1).data() : nullptr, gradients);
    }

    void vjp(const Vjp<T, Device>& c) const override {
        const Shape& x = c.input_shape(0);
        const Index n = c.input_shape(2)[0];
        const Array* offsets = form_.ragged ? c.call().inputs.back().value.get() : nullptr;
        const PoolVector<SequenceLane> order =
            lanes(x, offsets != nullptr ? std::span(offsets->data<const Index>(), offsets->size())
                                        : std::span<const Index>());
        const auto [y, last] = composed_recurrence<T, Device>(
            {form_.kind, xg::reshape(c.input(0), {size_of(batch_of(x, 1)), x[-1]}), c.input(1),
             c.input(2), c.input(3), has_bh() ? std::optional(c.input(4)) : std::nullopt,
             form_.has_h0 ? c.input(h0_at())
                          : constant(zeros<T, Device>({order.size(), states_of(form_.kind) * n}))},
            order);
        c.call().composed = {handle_of(xg::reshape(y, c.output_grad().shape())), handle_of(last)};
    }

private:
    using Pass = std::conditional_t<IsCuda<Device>, cuda::Recurrent<T>, RecurrentPass<T>>;

    bool has_bh() const { return form_.kind != CellKind::gru; }
    std::size_t h0_at() const { return has_bh() ? 5 : 4; }

    /// The n that most arguments agree on, so that an error names the one that is wrong.
    Index units(std::span<const Shape> inputs) const {
        const auto last = [&](std::size_t i) { return inputs[i].rank() > 0 ? inputs[i][-1] : 0; };
        const Index gates = gates_of(form_.kind);
        const std::array<Index, 5> votes{inputs[2].rank() > 0 ? inputs[2][0] : 0, last(1) / gates,
                                         last(2) / gates, last(3) / gates,
                                         form_.has_h0 ? last(h0_at()) / states_of(form_.kind) : -1};
        return *std::max_element(votes.begin(), votes.end(), [&](Index a, Index b) {
            return std::count(votes.begin(), votes.end(), a) <
                   std::count(votes.begin(), votes.end(), b);
        });
    }

    /// `view(i)` gives the array that stands for input i, or nothing.
    template <class V, class F>
    RecurrentArrays<V> arrays(F view) const {
        const auto matrix = [&](std::size_t i) -> Matrix<V> {
            const std::optional<ArrayView<V>> a = view(i);
            if (!a) {
                return {};
            }
            return {a->data(), a->rank() > 2 ? a->shape(0) * a->shape(1) : a->shape(0),
                    a->shape(-1), i == 0 ? a->shape(-1) : a->stride(0), i == 0 ? 1 : a->stride(1)};
        };
        const auto data = [&](bool present, std::size_t i) -> V* {
            const std::optional<ArrayView<V>> a = present ? view(i) : std::nullopt;
            return a ? a->data() : nullptr;
        };
        return {matrix(0),     matrix(1),         matrix(2),
                data(true, 3), data(has_bh(), 4), data(form_.has_h0, h0_at())};
    }

    PoolVector<SequenceLane> lanes(const OpContext<T, Device>& c) const {
        const Shape& x = c.input_shape(0);
        return lanes(x, form_.ragged
                            ? Sequences(name(), c.indices(c.input_count() - 1), x[0]).starts
                            : std::span<const Index>());
    }

    PoolVector<SequenceLane> lanes(const Shape& x, std::span<const Index> offsets) const {
        PoolVector<SequenceLane> list;
        const auto add = [&](Index length, Index first, Index stride) {
            list.push_back({std::ssize(list), length,
                            form_.reversed ? first + (length - 1) * stride : first,
                            form_.reversed ? -stride : stride});
        };
        if (form_.ragged) {
            for (std::size_t i = 0; i + 1 < offsets.size(); ++i) {
                add(offsets[i + 1] - offsets[i], offsets[i], 1);
            }
        } else {
            for (Index i = 0; i < x[1]; ++i) {
                add(x[0], i, x[1]);
            }
        }
        std::sort(list.begin(), list.end(), [](const SequenceLane& a, const SequenceLane& b) {
            return a.length != b.length ? a.length > b.length : a.sequence < b.sequence;
        });
        return list;
    }

    RecurrenceForm form_;
};

XGRAD_CLASS_COMPILED_ONCE(OPS, Recurrence)

template <class X>
concept Sequential = ArrayLike<X> || IsRagged<X>;

/// The `outputs` of a recurrence on dense or ragged x; `rest` are the op's inputs after x. The
/// weights set the element type.
template <std::size_t outputs, class X, class... Rest>
auto run_recurrence(RecurrenceForm form, X&& x, Rest&&... rest) {
    form.ragged = IsRagged<X>;
    form.with_last = outputs > 1;
    const auto run = [&]<class A>(A&& rows, const auto&... offsets) {
        using C = Common<Rest..., A>;
        static_assert(Floating<typename C::T>,
                      "Indices have no arithmetic: convert with xg::cast<T>(x)");
        return xg::apply<outputs>(make_pooled<Recurrence<typename C::T, typename C::Device>>(form),
                                  std::forward<A>(rows), std::forward<Rest>(rest)..., offsets...);
    };
    if constexpr (IsRagged<X>) {
        return run(x.values(), x.offsets().indices());
    } else {
        return run(std::forward<X>(x));
    }
}

/// `rows` as sequences, if `x` is ragged.
template <class X, class V>
auto shaped_like(const X& x, V rows) {
    if constexpr (IsRagged<X>) {
        return x.with_values(std::move(rows));
    } else {
        return rows;
    }
}

using Recurrences = List<ArrayOp<Recurrence>>;

}}  // namespace xg::detail::XGRAD_ISA

namespace xg { inline namespace XGRAD_ISA {

/// Every step's state, for `x[time, batch, in]` or a Ragged, `h0[batch, n]`, `wx[in, 3n]`,
/// `wh[n, 3n]` and `b[3n]`. The gates lie in the order r, u, c; h' = u∘h + (1 - u)∘c, with
/// c = tanh(x·Wc + (r∘h)·Uc + bc) as in the original paper and ONNX's default.
template <detail::Sequential X, detail::ArrayLike H, detail::ArrayLike WX, detail::ArrayLike WH,
          detail::ArrayLike B>
auto gru(const X& x, const H& h0, const WX& wx, const WH& wh, const B& b) {
    return detail::shaped_like(x, detail::run_recurrence<1>({}, x, wx, wh, b, h0));
}

/// As `gru`, with c = tanh(x·Wc + bxc + r∘(h·Uc + bhc)) as in PyTorch, cuDNN and Keras. The other
/// two gates take both biases.
template <detail::Sequential X, detail::ArrayLike H, detail::ArrayLike WX, detail::ArrayLike WH,
          detail::ArrayLike BX, detail::ArrayLike BH>
auto gru_reset_after(const X& x, const H& h0, const WX& wx, const WH& wh, const BX& bx,
                     const BH& bh) {
    return detail::shaped_like(
        x, detail::run_recurrence<1>({detail::CellKind::gru_reset_after}, x, wx, wh, bx, bh, h0));
}

}}  // namespace xg::XGRAD_ISA
