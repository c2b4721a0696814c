// The fully connected layer.
#pragma once

#include <xgrad/core/random.hpp>
#include <xgrad/graph/parameters.hpp>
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
class Linear {
public:
    Linear(detail::Integer in, detail::Integer out, Rng& rng, const LinearOptions& options = {}) {
        detail::checked_size("Linear", {out, in});
        const double bound = in > 0 ? 1 / std::sqrt(static_cast<double>(in)) : 0;
        weight_ = Var<T, Device>(uniform<T, Device>({out, in}, -bound, bound, rng));
        if (options.bias) {
            bias_ = Var<T, Device>(uniform<T, Device>({out}, -bound, bound, rng));
        }
    }

    /// `[..., in]` to `[..., out]`.
    template <detail::ArrayLike A>
    Var<T, Device> operator()(A&& x) const {
        return bias_.is_leaf() ? xg::linear(std::forward<A>(x), weight_, bias_)
                               : xg::linear(std::forward<A>(x), weight_);
    }

    /// The same for every row.
    template <class V>
    auto operator()(const Ragged<V>& x) const {
        return x.with_values((*this)(detail::feature_rows("Linear", x)));
    }

    /// "weight", and "bias" if there is one.
    Parameters<T, Device> parameters() const {
        Parameters<T, Device> result;
        result.add("weight", weight_);
        if (bias_.is_leaf()) {
            result.add("bias", bias_);
        }
        return result;
    }

private:
    Var<T, Device> weight_;
    Var<T, Device> bias_;
};

}}  // namespace xg::nn::XGRAD_ISA
