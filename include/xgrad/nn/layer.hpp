// What the layers share.
#pragma once

#include <xgrad/core/random.hpp>
#include <xgrad/graph/parameters.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

/// PyTorch's initial values for a layer whose sums have `terms` terms: uniform within ±1/√terms.
template <class T, class Device>
Var<T, Device> initial_leaf(const Shape& shape, Index terms, Rng& rng) {
    const double bound = terms > 0 ? 1 / std::sqrt(static_cast<double>(terms)) : 0;
    return Var<T, Device>(uniform<T, Device>(shape, -bound, bound, rng));
}

namespace sealed {

/// A layer with a weight and perhaps a bias.
template <class Layer, class T, class Device>
class Weighted {
public:
    Var<T, Device> weight() const { return weight_; }

    /// `IndexError` if the layer has none.
    Var<T, Device> bias() const { return has_bias() ? bias_ : parameters()["bias"]; }

    /// "weight", and "bias" if there is one.
    Parameters<T, Device> parameters() const {
        Parameters<T, Device> result;
        result.add("weight", weight_);
        if (has_bias()) {
            result.add("bias", bias_);
        }
        return result;
    }

    /// The same layer with leaves of its own, which start at these values. A copy shares them.
    Layer clone() const {
        Layer layer = static_cast<const Layer&>(*this);
        Weighted& own = layer;
        own.weight_ = cloned(weight_);
        own.bias_ = has_bias() ? cloned(bias_) : bias_;
        return layer;
    }

protected:
    Weighted() = default;  // NOLINT(bugprone-crtp-constructor-accessibility): layers share bases

    bool has_bias() const { return bias_.is_leaf(); }

    Var<T, Device> weight_;
    Var<T, Device> bias_;
};

}  // namespace sealed

}}  // namespace xg::detail::XGRAD_ISA
