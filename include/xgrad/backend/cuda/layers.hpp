// The kernels of networks' layers in xgrad::cuda. Where the CPU has a class for the same job, they
// take its arguments. They are for float and double, and add to outputs that are gradients.
#pragma once

#include <xgrad/backend/cuda/kernels.hpp>
#include <xgrad/backend/recurrent_arrays.hpp>
#include <xgrad/backend/window_axis.hpp>

namespace xg::detail::cuda {

/// As `RowKernels`.
template <class T>
struct Rows {
    Index size;
    Index length;

    void softmax(const T* x, T* y) const;
    void softmax_back(const T* y, const T* g, T* dx, bool blank) const;
    void layer_norm(const T* x, const T* weight, const T* bias, T eps, T* y, T* moments) const;
    void layer_norm_back(const T* x, const T* weight, const T* moments, const T* g, T* dx,
                         bool blank, std::array<T*, 2> sums) const;
};

/// There are queries, keys and features. The mask and any gradient may be null.
template <class T>
struct Attending {
    Shape heads;
    Batch<const T> q;
    Batch<const T> k;
    Batch<const T> v;
    T scale;
    bool causal;

    /// `shares` gets the softmax of the scores, as `[heads..., queries, keys]`.
    void forward(const Batch<const T>& mask, T* shares, const Batch<T>& y) const;

    /// `into` has the gradients of q, k, v and the mask.
    void backward(const T* shares, const Batch<const T>& g,
                  const std::array<Batch<T>, 4>& into) const;

private:
    template <class V>
    Batch<V> scores(V* data) const;
};

/// As `ConvolutionKernels`.
template <class T>
struct Convolving {
    ConvSizes n;
    WindowAxis rows;
    WindowAxis cols;

    void make_y(const T* x, const T* w, T* y, bool adds, const T* bias) const;
    void add_to_x(const T* y, const T* w, T* x) const;
    void add_to_w(const T* y, const T* x, T* w) const;
};

template <class T>
struct Pooling {
    Index planes;
    WindowAxis rows;
    WindowAxis cols;

    /// `taps`, unless null, gets the one that each window has chosen.
    void maximum(const T* x, T* y, T* taps) const;
    void add_to_chosen(const T* taps, const T* y, T* x) const;
    void add_from_chosen(const T* taps, const T* x, T* y) const;

    void mean(const T* x, bool counts_padding, T* y) const;
    void mean_back(const T* g, bool counts_padding, T* dx) const;
};

/// As `RecurrentPass`, whose lanes must outlive it.
template <class T>
struct Recurrent {
    RecurrentArrays<const T> in;
    CellKind kind;
    std::span<const SequenceLane> lanes;

    Shape work_shape() const { return {in.x.rows, (gates_of(kind) + 2) * in.wh.rows}; }
    void forward(T* work, T* y, T* last) const;
    void backward(const T* work, const T* dy, const T* dlast, const RecurrentArrays<T>& into) const;
};

}  // namespace xg::detail::cuda
