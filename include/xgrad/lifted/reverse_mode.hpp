// apply_scalar in reverse mode: the code runs once, and the node keeps its tape.
#pragma once

#include <xgrad/lifted/apply_scalar.hpp>
#include <xgrad/scalar/curved_tape.hpp>
#include <xgrad/scalar/real.hpp>

namespace xg {

/// The type of `reverse_mode`.
struct ReverseMode {
    explicit ReverseMode() = default;
};

/// Has `apply_scalar` record its code on a tape, which suits many inputs.
inline constexpr ReverseMode reverse_mode{};

}  // namespace xg

namespace xg::detail { inline namespace XGRAD_ISA {

template <class T>
std::span<T> span_of(ArrayView<T> view) {
    return {view.data(), view.size()};
}

template <class T>
void add_into(ArrayView<T> sums, const T* terms) {
    combine_into<Adding>(terms, std::ssize(sums), sums.data());
}

/// A call of scalar code that has already been recorded.
template <class T>
class RecordedCode : public BuiltInOp<T, Cpu> {
public:
    std::string name() const final { return "apply_scalar"; }
    Shape output_shape(std::span<const Shape> /*inputs*/, std::size_t /*output*/) const final {
        return {values_.size()};
    }

    void forward(const Forward<T>& c) const final {
        std::copy(values_.begin(), values_.end(), c.output().data());
    }

protected:
    PoolVector<T> values_;
};

template <class T>
class TapedCode final : public RecordedCode<T> {
    using Rule = ScalarRule<Real<T>>;

public:
    /// Without `records`, the inputs are constants.
    template <class Body>
    TapedCode(Body& code, std::span<const T> x, std::size_t outputs, bool records)
        : inputs_(x.size()), outputs_(outputs) {
        PoolVector<Real<T>> in(x.size());
        for (std::size_t j = 0; j < x.size(); ++j) {
            in[j] = records ? Rule::input(tape_, x[j]) : x[j];
        }
        code(std::span<const Real<T>>(in), std::span<Real<T>>(outputs_));
        for (const Real<T>& y : outputs_) {
            count_ = std::max(count_, Rule::entry_on(tape_, "apply_scalar", y) + 1);
            this->values_.push_back(Rule::value(y));
        }
        tape_.state().close();
    }

    void backward(const Backward<T>& c) const override {
        const Buffer<T> memory(static_cast<Index>(count_));
        tape_.backward(memory.data(), inputs_ + 1, count_, [&](T* adjoints) {
            const T* seed = c.output_grad().data();
            for (const Real<T>& y : outputs_) {
                Rule::seed(adjoints, y, *seed++);
            }
        });
        add_into(c.input_grad(0), memory.data() + 1);
    }

    void jvp(const Jvp<T>& c) const override {
        PoolVector<T> tangents(count_);
        std::copy_n(c.input_tangent(0).data(), inputs_, tangents.data() + 1);
        tape_.sweep_forward(tangents.data(), inputs_ + 1, count_);
        T* out = c.output_tangent().data();
        for (const Real<T>& y : outputs_) {
            *out++ = chained(Rule::scale(y), tangents[Rule::entry(y)]);
        }
    }

    void curvature(const Curvature<T>& /*c*/) const override { refuse_second_order(); }

private:
    Entries<T> tape_;
    std::size_t inputs_;
    std::size_t count_ = inputs_ + 1;  // of the entries that matter
    PoolVector<Real<T>> outputs_;
};

/// For where second derivatives will follow.
template <class T>
class CurvedCode final : public RecordedCode<T> {
public:
    template <class Body>
    CurvedCode(Body& code, std::span<const T> x, std::size_t outputs) : tape_(code, x, outputs) {
        for (const Curved<T>& y : tape_.outputs) {
            this->values_.push_back(y.value);
        }
    }

    void backward(const Backward<T>& c) const override {
        add_into(c.input_grad(0), tape_.adjoints(span_of(c.output_grad())).data() + 1);
    }

    void jvp(const Jvp<T>& c) const override {
        const PoolVector<T> tangents = tape_.tangents(span_of(c.input_tangent(0)));
        T* out = c.output_tangent().data();
        for (const Curved<T>& y : tape_.outputs) {
            *out++ = tangents[y.entry];
        }
    }

    void curvature(const Curvature<T>& c) const override {
        const PoolVector<T> adjoints = tape_.adjoints(span_of(c.output_grad()));
        add_into(c.input_grad(0),
                 tape_.curvatures(adjoints, span_of(c.input_tangent(0))).data() + 1);
    }

private:
    CurvedTape<T> tape_;
};

}}  // namespace xg::detail::XGRAD_ISA

namespace xg { inline namespace XGRAD_ISA {

/// As `apply_scalar`, but `code` runs once, on numbers such as `Real`, however many inputs it has.
template <class Body, detail::ArrayLike A>
auto apply_scalar(Body&& code, A&& x, detail::Integer outputs, ReverseMode /*tag*/) {
    using T = typename detail::Common<A>::T;
    const auto input = detail::scalar_code_input("apply_scalar", std::forward<A>(x));
    const auto count = static_cast<std::size_t>(detail::checked_size("apply_scalar", {outputs}));
    const detail::Slot slot = detail::slot_of(input);
    detail::require_untraced("apply_scalar", *slot.value);
    const detail::ArrayRef dense = detail::contiguous<T, Cpu>(*slot.value);
    const std::span values(dense->data<const T>(), input.size());
    if constexpr (detail::HoldsVar<A>) {
        if (detail::order_of(slot.node) > 1) {
            return xg::apply(detail::make_pooled<detail::CurvedCode<T>>(code, values, count),
                             input);
        }
    }
    const bool records = slot.node != nullptr && detail::modes().recording;
    return xg::apply(detail::make_pooled<detail::TapedCode<T>>(code, values, count, records),
                     input);
}

}}  // namespace xg::XGRAD_ISA
