// The embedding layer.
#pragma once

#include <xgrad/nn/layer.hpp>
#include <xgrad/ops/index.hpp>
#include <xgrad/seq/ragged.hpp>

namespace xg::nn {

struct EmbeddingOptions {
    /// Gradients and optimiser steps touch only the rows used, as with PyTorch's SparseAdam.
    bool sparse = false;
};

}  // namespace xg::nn

namespace xg::nn { inline namespace XGRAD_ISA {

/// A table `weight[vocabulary, features]`, standard normal at first.
template <class T, class Device = Cpu>
class Embedding : public detail::sealed::Weighted<Embedding<T, Device>, T, Device> {
public:
    /// `DeviceError` for a sparse table on the GPU.
    Embedding(detail::Integer vocabulary, detail::Integer features, Rng& rng,
              const EmbeddingOptions& options = {}) {
        if (options.sparse && detail::IsCuda<Device>) {
            detail::fail<DeviceError>({"Embedding: a sparse table must be on the CPU"});
        }
        this->weight_ = Var<T, Device>(normal<T, Device>({vocabulary, features}, 0, 1, rng));
        if (options.sparse) {
            detail::leaf_of(this->weight_).make_sparse();
        }
    }

    /// `[...]` to `[..., features]`. `IndexError` for an index outside the vocabulary.
    Var<T, Device> operator()(const Tensor<std::int64_t, Device>& indices) const {
        return xg::take(this->weight_, indices, 0);
    }

    /// The same for every row.
    Ragged<Var<T, Device>> operator()(const Ragged<Tensor<std::int64_t, Device>>& indices) const {
        return indices.with_values((*this)(indices.values()));
    }
};

}}  // namespace xg::nn::XGRAD_ISA
