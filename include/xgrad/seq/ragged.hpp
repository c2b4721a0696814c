// Ragged: sequences of different lengths as one array of rows, and the ops that act row by row.
#pragma once

#include <xgrad/ops/per_sample.hpp>
#include <xgrad/ops/product.hpp>
#include <xgrad/seq/offsets.hpp>

namespace xg { inline namespace XGRAD_ISA {

/// The rows `[rows, ...]` of all sequences, one after another. V is a Tensor, a Var or Indices.
template <class V>
class Ragged {
    static_assert(detail::Native<V> && !detail::Lazy<V>,
                  "a Ragged holds a Tensor, a Var or Indices");

public:
    using values_type = V;

    /// No sequences.
    Ragged() = default;

    /// `ShapeError` unless the offsets end at the number of rows.
    Ragged(V values, Offsets offsets) : values_(std::move(values)), offsets_(std::move(offsets)) {
        if (values_.rank() == 0) {
            detail::fail<ShapeError>({"Ragged: values must be [rows, ...], got []"});
        }
        detail::require_end("Ragged", static_cast<std::size_t>(offsets_.sequences()),
                            offsets_.rows(), values_.shape(0));
    }

    const V& values() const& { return values_; }
    V values() const&& { return values_; }
    const Offsets& offsets() const& { return offsets_; }
    Offsets offsets() const&& { return offsets_; }

    /// The same sequences with other rows, such as an expression of `values()`.
    template <detail::ArrayLike A>
    Ragged<detail::Stored<A>> with_values(A&& rows) const {
        return {std::forward<A>(rows), offsets_};
    }

    /// A view of one sequence; negatives wrap.
    V operator[](detail::Integer sequence) const {
        const std::int64_t i = detail::resolve_index("Ragged", sequence, 0, offsets_.sequences());
        return xg::slice(values_, 0, offsets_[i], offsets_[i + 1]);
    }

private:
    V values_;
    Offsets offsets_;
};

template <detail::ArrayLike A>
Ragged(A, Offsets) -> Ragged<detail::Stored<A>>;

}}  // namespace xg::XGRAD_ISA

namespace xg::detail { inline namespace XGRAD_ISA {

template <class A>
concept IsRagged = requires { typename std::remove_cvref_t<A>::values_type; };

/// The rows of a Ragged, which must have features: otherwise an op would run across rows.
template <class V>
const V& feature_rows(std::string_view op, const Ragged<V>& x) {
    if (x.values().rank() < 2) {
        fail<ShapeError>(
            {op, ": ragged x must be [rows, ..., features], got ", x.values().shape()});
    }
    return x.values();
}

}}  // namespace xg::detail::XGRAD_ISA

namespace xg { inline namespace XGRAD_ISA {

/// `linear` of every row, with or without a bias.
template <class V, detail::ArrayLike W, detail::ArrayLike... B>
auto linear(const Ragged<V>& x, W&& w, B&&... b) {
    return x.with_values(
        xg::linear(detail::feature_rows("linear", x), std::forward<W>(w), std::forward<B>(b)...));
}

// The per-sample ops, with rows as the samples.

template <class V>
auto sum_per_sample(const Ragged<V>& x) {
    return x.with_values(xg::sum_per_sample(x.values()));
}

template <class V, class M, class S>
auto mean_var_normalize(const Ragged<V>& x, M&& mean, S&& inv_std) {
    return x.with_values(
        xg::mean_var_normalize(x.values(), std::forward<M>(mean), std::forward<S>(inv_std)));
}

template <class D, class V>
auto diag_times(D&& d, const Ragged<V>& x) {
    return x.with_values(xg::diag_times(std::forward<D>(d), x.values()));
}

}}  // namespace xg::XGRAD_ISA
