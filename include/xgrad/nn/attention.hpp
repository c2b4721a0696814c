// The layer of multi-head attention.
#pragma once

#include <xgrad/nn/layer.hpp>
#include <xgrad/ops/attention.hpp>

namespace xg::nn {

struct MultiheadAttentionOptions {
    bool bias = true;
};

}  // namespace xg::nn

namespace xg::nn { inline namespace XGRAD_ISA {

/// As torch.nn.MultiheadAttention with batch_first, in its parameters and their initial ranges.
template <class T, class Device = Cpu>
class MultiheadAttention {
    using Array = Var<T, Device>;

public:
    /// `ShapeError` unless `heads` is positive and divides `features`.
    MultiheadAttention(detail::Integer features, detail::Integer heads, Rng& rng,
                       const MultiheadAttentionOptions& options = {})
        : features_(features), heads_(heads) {
        if (features < 1 || heads < 1 || features % heads != 0) {
            detail::fail<ShapeError>({"MultiheadAttention: heads must be positive and divide the ",
                                      features_, " features, got ", heads_});
        }
        detail::checked_size("MultiheadAttention", {3, features, features});
        parameters_.add("in_proj_weight",
                        Array(glorot_uniform<T, Device>({3 * features, features}, rng)));
        if (options.bias) {
            parameters_.add("in_proj_bias", Array(zeros<T, Device>({3 * features})));
        }
        parameters_.add("out_proj.weight",
                        detail::initial_leaf<T, Device>({features, features}, features, rng));
        if (options.bias) {
            parameters_.add("out_proj.bias", Array(zeros<T, Device>({features})));
        }
    }

    /// For `q[batch, queries, features]`, and k and v of `[batch, keys, features]`.
    template <detail::ArrayLike Q, detail::ArrayLike K, detail::ArrayLike V>
    Array operator()(const Q& q, const K& k, const V& v,
                     const AttentionOptions& options = {}) const {
        return run(options, as_var(q), as_var(k), as_var(v));
    }

    /// The mask is added to the scores `[batch, heads, queries, keys]`, to which it must broadcast.
    template <detail::ArrayLike Q, detail::ArrayLike K, detail::ArrayLike V, detail::ArrayLike M>
    Array operator()(const Q& q, const K& k, const V& v, const M& mask,
                     const AttentionOptions& options = {}) const {
        return run(options, as_var(q), as_var(k), as_var(v), as_var(mask));
    }

    /// "in_proj_weight", "in_proj_bias", "out_proj.weight" and "out_proj.bias".
    Parameters<T, Device> parameters() const { return parameters_; }

    /// The same layer with leaves of its own.
    MultiheadAttention clone() const {
        MultiheadAttention layer = *this;
        layer.parameters_ = detail::cloned(parameters_);
        return layer;
    }

private:
    template <class A>
    static Array as_var(const A& x) {
        return detail::as_var<detail::Common<Array, A>>(x);
    }

    template <class... Mask>
    Array run(const AttentionOptions& options, const Array& q, const Array& k, const Array& v,
              const Mask&... mask) const {
        const bool has_bias = parameters_.size() > 2;
        const auto project = [&](const Array& x, std::int64_t part) {
            if (x.rank() < 2 || x.shape(-1) != features_) {
                detail::fail<ShapeError>(
                    {"MultiheadAttention: ", std::array{"q", "k", "v"}.at(part),
                     " must be [batch, time, ", features_, "], got ", x.shape()});
            }
            const auto rows = [&](int leaf) {
                return xg::slice(parameters_[leaf], 0, part * features_, (part + 1) * features_);
            };
            return has_bias ? xg::linear(x, rows(0), rows(1)) : xg::linear(x, rows(0));
        };
        const std::array in{project(q, 0), project(k, 1), project(v, 2)};
        const Array y =
            detail::real_op<detail::Attention>(options, heads_)(in[0], in[1], in[2], mask...);
        return has_bias ? xg::linear(y, parameters_[2], parameters_[3])
                        : xg::linear(y, parameters_[1]);
    }

    std::int64_t features_;
    std::int64_t heads_;
    Parameters<T, Device> parameters_;
};

}}  // namespace xg::nn::XGRAD_ISA
