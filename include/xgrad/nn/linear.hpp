// The fully connected layer.
#pragma once

#include <xgrad/nn/layer.hpp>
#include <xgrad/ops/product.hpp>
#include <xgrad/seq/ragged.hpp>

namespace xg::nn {

struct LinearOptions {
    bool bias = true;
};

}  // namespace xg::nn

namespace xg::nn { inline namespace XGRAD_ISA {

/// x·weightᵀ + bias, with `weight[out, in]` and `bias[out]` uniform within ±1/√in at first.
/// Like every layer, a copy shares its leaves.
template <class T, class Device = Cpu>
class Linear : public detail::sealed::Weighted<Linear<T, Device>, T, Device> {
public:
    Linear(detail::Integer in, detail::Integer out, Rng& rng, const LinearOptions& options = {}) {
        detail::checked_size("Linear", {out, in});
        this->weight_ = detail::initial_leaf<T, Device>({out, in}, in, rng);
        if (options.bias) {
            this->bias_ = detail::initial_leaf<T, Device>({out}, in, rng);
        }
    }

    /// `[..., in]` to `[..., out]`.
    template <detail::ArrayLike A>
    Var<T, Device> operator()(A&& x) const {
        return this->has_bias() ? xg::linear(std::forward<A>(x), this->weight_, this->bias_)
                                : xg::linear(std::forward<A>(x), this->weight_);
    }

    /// The same for every row.
    template <class V>
    auto operator()(const Ragged<V>& x) const {
        return x.with_values((*this)(detail::feature_rows("Linear", x)));
    }
};

}}  // namespace xg::nn::XGRAD_ISA
