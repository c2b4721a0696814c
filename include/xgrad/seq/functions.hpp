// xg::seq: ops within each sequence of a ragged batch. An empty sequence reduces to 0.
#pragma once

#include <xgrad/ops/exponential.hpp>
#include <xgrad/ops/reduce.hpp>
#include <xgrad/seq/moves.hpp>
#include <xgrad/seq/ragged.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

template <template <class, class> class Kind, class A, class... Settings>
auto op_for(Settings... settings) {
    return make_pooled<Kind<typename Common<A>::T, typename Common<A>::Device>>(settings...);
}

template <template <class, class> class Kind, class V, class... Settings>
V over_sequences(const Ragged<V>& x, Settings... settings) {
    static_assert(
        Floating<typename V::value_type> || std::same_as<Kind<float, Cpu>, PickRows<float, Cpu>>,
        "Indices have no arithmetic: convert with xg::cast<T>(x)");
    return xg::apply(op_for<Kind, V>(settings...), x.values(), x.offsets().indices());
}

}}  // namespace xg::detail::XGRAD_ISA

namespace xg::seq { inline namespace XGRAD_ISA {

/// Each sequence's sum, from `[rows, ...]` to `[sequences, ...]`; 0 for an empty one.
template <class V>
V sum(const Ragged<V>& x) {
    return detail::over_sequences<detail::SegmentSum>(x, false);
}

/// Each sequence's mean, from `[rows, ...]` to `[sequences, ...]`; 0 for an empty one.
template <class V>
V mean(const Ragged<V>& x) {
    return detail::over_sequences<detail::SegmentSum>(x, true);
}

/// Each sequence's maximum, from `[rows, ...]` to `[sequences, ...]`; 0 for an empty one.
/// Ties share the gradient, and a NaN wins.
template <class V>
V max(const Ragged<V>& x) {
    return detail::over_sequences<detail::SegmentMax>(x);
}

/// Each sequence's first row, from `[rows, ...]` to `[sequences, ...]`; 0 for an empty one.
template <class V>
V first(const Ragged<V>& x) {
    return detail::over_sequences<detail::PickRows>(x, detail::Pick::first);
}

/// Each sequence's last row, from `[rows, ...]` to `[sequences, ...]`; 0 for an empty one.
template <class V>
V last(const Ragged<V>& x) {
    return detail::over_sequences<detail::PickRows>(x, detail::Pick::last);
}

/// Each sequence's rows in reverse order.
template <class V>
Ragged<V> reverse(const Ragged<V>& x) {
    return x.with_values(detail::over_sequences<detail::PickRows>(x, detail::Pick::reverse));
}

/// Row i of `per_sequence[sequences, ...]`, repeated for every row of sequence i.
template <detail::ArrayLike A>
auto expand(A&& per_sequence, const Offsets& offsets) {
    return Ragged(xg::apply(detail::op_for<detail::Expand, A>(), std::forward<A>(per_sequence),
                            offsets.indices(), detail::frame(offsets)),
                  offsets);
}

/// `[longest, sequences, ...]`, with `filler` after each sequence's end.
template <class V, class A = int>
    requires detail::Arguments<V, A>
auto pad(const Ragged<V>& x, A&& filler = 0) {
    return xg::apply(detail::op_for<detail::Pad, V>(), x.values(), x.offsets().indices(),
                     detail::frame(x.offsets()), std::forward<A>(filler));
}

/// The inverse of `pad`. `padded` may have more steps than the longest sequence.
template <detail::ArrayLike A>
auto unpad(A&& padded, const Offsets& offsets) {
    return Ragged(xg::apply(detail::op_for<detail::Unpad, A>(), std::forward<A>(padded),
                            offsets.indices(), detail::frame(offsets)),
                  offsets);
}

/// The sequences at `indices`, which may repeat, and are best left on the CPU. `IndexError` for one
/// that is out of range.
template <class V, class Device = Cpu>
Ragged<V> take(const Ragged<V>& x, const Tensor<std::int64_t, Device>& indices) {
    const Indices offsets = x.offsets().indices();
    const auto starts = xg::apply(
        detail::make_pooled<detail::TakeOffsets<detail::Index, typename V::device_type>>(), offsets,
        indices);
    const Offsets chosen(detail::wrap<Indices>(detail::handle_of(starts)));
    return {xg::apply(detail::op_for<detail::TakeRows, V>(), x.values(), offsets, indices,
                      detail::frame(chosen)),
            chosen};
}

}}  // namespace xg::seq::XGRAD_ISA

namespace xg::detail { inline namespace XGRAD_ISA {

/// For each row, the constant to subtract before exponentiating.
template <class V>
auto sequence_shift(const Ragged<V>& x) {
    const auto peaks = seq::max(x.with_values(x.values().value()));
    return seq::expand(elementwise<ops::FiniteOrZero>(peaks), x.offsets()).values();
}

}}  // namespace xg::detail::XGRAD_ISA

namespace xg::seq { inline namespace XGRAD_ISA {

/// The softmax over each sequence's rows, for every feature apart.
template <class V>
Ragged<V> softmax(const Ragged<V>& x) {
    const Ragged<V> powers = x.with_values(
        detail::elementwise<detail::ops::ShiftedExp>(x.values(), detail::sequence_shift(x)));
    return x.with_values(powers.values() / seq::expand(seq::sum(powers), x.offsets()).values());
}

/// Over each sequence's rows, for every feature apart.
template <class V>
Ragged<V> log_softmax(const Ragged<V>& x) {
    const auto shift = detail::sequence_shift(x);
    const V totals =
        seq::sum(x.with_values(detail::elementwise<detail::ops::ShiftedExp>(x.values(), shift)));
    return x.with_values(x.values() - shift - seq::expand(xg::log(totals), x.offsets()).values());
}

}}  // namespace xg::seq::XGRAD_ISA
