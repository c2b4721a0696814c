// LayerNorm, which normalises each sample, and Standardize, which scales each feature.
#pragma once

#include <xgrad/nn/layer.hpp>
#include <xgrad/ops/comparison.hpp>
#include <xgrad/ops/normalize.hpp>
#include <xgrad/ops/piecewise.hpp>
#include <xgrad/seq/ragged.hpp>

namespace xg::nn {

struct LayerNormOptions {
    double eps = 1e-5;
};

}  // namespace xg::nn

namespace xg::nn { inline namespace XGRAD_ISA {

/// (x - mean) / √(var + eps) · weight + bias over the last axis; at first weight = 1, bias = 0.
template <class T, class Device = Cpu>
class LayerNorm : public detail::sealed::Weighted<LayerNorm<T, Device>, T, Device> {
public:
    explicit LayerNorm(detail::Integer features, const LayerNormOptions& options = {})
        : eps_(options.eps) {
        weight_ = Var<T, Device>(ones<T, Device>({features}));
        bias_ = Var<T, Device>(zeros<T, Device>({features}));
        if (!(eps_ >= 0)) {
            detail::fail<NumericError>({"LayerNorm: eps must be 0 or more, got ", eps_});
        }
    }

    /// `ShapeError` unless `x` is `[..., features]`.
    template <detail::ArrayLike A>
    Var<T, Device> operator()(A&& input) const {
        const auto x = detail::eager<detail::Common<Var<T, Device>, A>>(std::forward<A>(input));
        if (x.rank() == 0 || x.shape(-1) != weight_.shape(0)) {
            detail::fail<ShapeError>(
                {"LayerNorm: x must be [..., ", weight_.shape(0), "], got ", x.shape()});
        }
        return detail::real_op<detail::NormalizeLayer>(eps_)(x, weight_, bias_);
    }

    /// The same for every row.
    template <class V>
    auto operator()(const Ragged<V>& x) const {
        return x.with_values((*this)(detail::feature_rows("LayerNorm", x)));
    }

private:
    using LayerNorm::Weighted::bias_;
    using LayerNorm::Weighted::weight_;

    double eps_;
};

/// (x - mean) · inv_std for each feature, with statistics taken from data and not trained.
template <class T, class Device = Cpu>
class Standardize {
public:
    /// From statistics that are already known, each of one sample's shape.
    Standardize(const Tensor<T, Device>& mean, const Tensor<T, Device>& inv_std)
        : mean_(mean), inv_std_(inv_std) {
        detail::require_shape("Standardize", "inv_std", mean.shape(), inv_std.shape());
        mean_.set_requires_grad(false);
        inv_std_.set_requires_grad(false);
    }

    /// The statistics of `data[batch, ...]` over its batch. A constant feature keeps scale 1.
    /// `ShapeError` without samples; `NumericError` if the data is not finite.
    static Standardize fit(const Tensor<T, Device>& data) {
        if (data.rank() == 0 || data.shape(0) == 0) {
            detail::fail<ShapeError>(
                {"Standardize::fit: data must be [batch, ...] with a sample, got ", data.shape()});
        }
        const Tensor<T, Device> first = data[0];
        const Tensor<T, Device> spread = xg::stddev(data, 0);
        if (xg::sum(!xg::isfinite(spread)).item() > 0) {
            detail::fail<NumericError>({"Standardize::fit: the data's spread is not finite"});
        }
        return {xg::where(spread > 0, xg::mean(data, 0), first),
                xg::where(spread > 0, 1 / spread, 1)};
    }

    /// A Tensor for data and a Var for a Var. `ShapeError` unless `x` ends in one sample's shape.
    template <detail::ArrayLike A>
    detail::ResultOf<T, Device, detail::HoldsVar<A>> operator()(A&& x) const {
        const Shape shape = x.shape();
        const Shape& sample = mean_.shape();
        if (shape.rank() < sample.rank() ||
            !std::equal(sample.begin(), sample.end(), shape.end() - sample.rank())) {
            detail::fail<ShapeError>({"Standardize: x must end in ", sample, ", got ", shape});
        }
        if constexpr (detail::HoldsVar<A>) {
            return (std::forward<A>(x) - mean_) * inv_std_;
        } else {
            return (std::forward<A>(x) - mean_.value()) * inv_std_.value();
        }
    }

    /// The same for every row.
    template <class V>
    auto operator()(const Ragged<V>& x) const {
        const Shape& shape = x.values().shape();
        if (shape.rank() <= mean_.rank()) {
            detail::fail<ShapeError>(
                {"Standardize: each row must end in ", mean_.shape(), ", got rows ", shape});
        }
        return x.with_values((*this)(x.values()));
    }

    /// "mean" and "inv_std", as frozen leaves.
    Parameters<T, Device> parameters() const {
        Parameters<T, Device> result;
        result.add("mean", mean_);
        result.add("inv_std", inv_std_);
        return result;
    }

private:
    Var<T, Device> mean_;
    Var<T, Device> inv_std_;
};

}}  // namespace xg::nn::XGRAD_ISA
