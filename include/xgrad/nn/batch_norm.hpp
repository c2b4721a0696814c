// Batch normalisation.
#pragma once

#include <xgrad/graph/parameters.hpp>
#include <xgrad/ops/reduce.hpp>
#include <xgrad/ops/shape.hpp>

namespace xg::nn {

struct BatchNormOptions {
    double eps = 1e-5;
    double momentum = 0.1;  ///< a batch's weight in the running statistics
};

}  // namespace xg::nn

namespace xg::nn { inline namespace XGRAD_ISA {

/// As torch.nn.BatchNorm1d and BatchNorm2d, for `x[batch, channels, ...]`.
template <class T, class Device = Cpu>
class BatchNorm {
    using Array = Var<T, Device>;

public:
    /// `NumericError` for a negative `eps`, or a `momentum` outside [0, 1].
    explicit BatchNorm(detail::Integer channels, const BatchNormOptions& options = {})
        : options_(options) {
        if (!(options.eps >= 0 && options.momentum >= 0 && options.momentum <= 1)) {
            detail::fail<NumericError>({"BatchNorm: needs eps >= 0 and a momentum in [0, 1], got ",
                                        options.eps, " and ", options.momentum});
        }
        const auto add = [&](const char* name, const Shape& shape, int value, bool trains) {
            parameters_.add(name, Array(full<T, Device>(shape, value)));
            parameters_[-1].set_requires_grad(trains);
        };
        add("weight", {channels}, 1, true);
        add("bias", {channels}, 0, true);
        add("running_mean", {channels}, 0, false);
        add("running_var", {channels}, 1, false);
        add("num_batches_tracked", {}, 0, false);
    }

    /// In `training` it takes the batch's own statistics, and moves the running ones towards them.
    /// Otherwise it takes those. `ShapeError` for other channels, or one value of each in training.
    template <detail::ArrayLike A>
    Array operator()(A&& x, bool training) const {
        return run(detail::as_var<detail::Common<Array, A>>(std::forward<A>(x)), training);
    }

    Array weight() const { return parameters_[0]; }
    Array bias() const { return parameters_[1]; }

    /// "weight" and "bias", and the frozen "running_mean", "running_var" and "num_batches_tracked".
    Parameters<T, Device> parameters() const { return parameters_; }

    /// The same layer with leaves of its own.
    BatchNorm clone() const {
        BatchNorm layer = *this;
        layer.parameters_ = detail::cloned(parameters_);
        return layer;
    }

private:
    Array run(const Array& x, bool training) const {
        const std::int64_t channels = weight().shape(0);
        if (x.rank() < 2 || x.shape(1) != channels) {
            detail::fail<ShapeError>(
                {"BatchNorm: x must be [batch, ", channels, ", ...], got ", x.shape()});
        }
        Shape column{channels};
        std::vector<std::size_t> others{0};
        for (std::size_t axis = 2; axis < x.rank(); ++axis) {
            column.push_back(1);
            others.push_back(axis);
        }
        Array mean = xg::reshape(parameters_[2], column);
        Array variance = parameters_[3];
        if (training) {
            detail::require_no_tracer(
                "BatchNorm in training mode",
                "a Function cannot update its statistics; pass training = false");
            const std::int64_t count = detail::size_of(detail::splice(x.shape(), 1, 2));
            if (count < 2) {
                detail::fail<ShapeError>(
                    {"BatchNorm: training needs two values of each channel, got x ", x.shape()});
            }
            mean = xg::reshape(xg::mean(x, others), column);
            variance = xg::mean(xg::square(x - mean), others);
            track(parameters_[2], xg::reshape(mean.value(), {channels}), 1);
            track(parameters_[3], variance.value(),
                  static_cast<double>(count) / static_cast<double>(count - 1));
            parameters_[4].set_value(parameters_[4].value() + 1);
        }
        return (x - mean) * xg::reshape(weight() / xg::sqrt(variance + options_.eps), column) +
               xg::reshape(bias(), column);
    }

    void track(const Array& running, const Tensor<T, Device>& batch, double factor) const {
        running.set_value((1 - options_.momentum) * running.value() +
                          options_.momentum * factor * batch);
    }

    BatchNormOptions options_;
    Parameters<T, Device> parameters_;
};

}}  // namespace xg::nn::XGRAD_ISA
