// Attention for one head, a block of queries at a time. Backward computes a block's weights again,
// so nothing grows with the square of the length.
#pragma once

#include <xgrad/backend/cpu/chained_product.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

/// One head's arrays, or their gradients. The mask's strides may be 0. Null data stands for none.
template <class V>
struct HeadArrays {
    Matrix<V> q;
    Matrix<V> k;
    Matrix<V> v;
    Matrix<V> mask;
};

/// It has working memory, so each thread needs its own.
template <Floating T>
class AttentionKernels {
    using P = Pack<T>;

public:
    /// There is at least one key.
    AttentionKernels(Index queries, Index keys, T scale, bool causal)
        : scale_(scale),
          causal_(causal),
          stride_(round_up_to_packs<T>(keys) | P::width),
          block_(std::min<Index>(queries, keys > 512 || causal ? 64 : 128)),
          memory_(2 * block_ * stride_) {}

    /// Adds to y.
    [[gnu::noinline]] void forward(const HeadArrays<const T>& in, const Matrix<T>& y) const {
        for (Index first = 0; first < y.rows; first += block_) {
            const Matrix<const T> p = read(weights(in, first));
            add_product(p, top(in.v, 0, p.cols), top(y, first, p.rows));
        }
    }

    /// With the weights p and dp = g·vᵀ, the scores get p·(dp - Σ p·dp).
    [[gnu::noinline]] void backward(const HeadArrays<const T>& in, const Matrix<const T>& gradient,
                                    const HeadArrays<T>& into) const {
        for (Index first = 0; first < gradient.rows; first += block_) {
            const Matrix<const T> p = read(weights(in, first));
            const Matrix<const T> g = top(gradient, first, p.rows);
            if (into.v.data != nullptr) {
                add_chained_product(p.transposed(), g, top(into.v, 0, p.cols));
            }
            const Matrix<T> ds = cleared(1, p.rows, p.cols);
            add_chained_product(g, top(in.v, 0, p.cols).transposed(), ds);
            for (Index row = 0; row < p.rows; ++row) {
                to_scores(p.at(row, 0), ds.at(row, 0), p.cols,
                          into.mask.data != nullptr ? into.mask.at(first + row, 0) : nullptr,
                          into.mask.col_stride);
            }
            if (into.q.data != nullptr) {
                add_chained_product(read(ds), top(in.k, 0, p.cols), top(into.q, first, p.rows));
            }
            if (into.k.data != nullptr) {
                add_chained_product(read(ds).transposed(), top(in.q, first, p.rows),
                                    top(into.k, 0, p.cols));
            }
        }
    }

private:
    static constexpr T lowest = -std::numeric_limits<T>::infinity();

    template <class V>
    static Matrix<V> top(const Matrix<V>& matrix, Index first, Index count) {
        return matrix.block(first, 0, count, matrix.cols);
    }

    static Matrix<const T> read(const Matrix<T>& m) {
        return {m.data, m.rows, m.cols, m.row_stride, m.col_stride};
    }

    Matrix<T> cleared(Index which, Index rows, Index cols) const {
        const Matrix<T> matrix{memory_.data() + which * block_ * stride_, rows, cols, stride_, 1};
        fill(matrix.data, rows * stride_, T{0});
        return matrix;
    }

    /// Those of a block of queries, for the keys that any of them sees.
    Matrix<T> weights(const HeadArrays<const T>& in, Index first) const {
        const Matrix<const T> q = top(in.q, first, block_);
        const Matrix<T> p =
            cleared(0, q.rows, causal_ ? std::min(in.k.rows, first + q.rows) : in.k.rows);
        add_product(q, top(in.k, 0, p.cols).transposed(), p);
        for (Index row = 0; row < p.rows; ++row) {
            const Index seen = causal_ ? std::min(p.cols, first + row + 1) : p.cols;
            softmax(p.at(row, 0), seen, p.cols,
                    in.mask.data != nullptr ? in.mask.at(first + row, 0) : nullptr,
                    in.mask.col_stride);
        }
        return p;
    }

    /// Of the first `seen` scores. The others become zeros, and so do all if all are masked.
    [[gnu::flatten]] void softmax(T* row, Index seen, Index length, const T* mask,
                                  Index mask_step) const {
        const Index last = (seen - 1) / P::width * P::width;
        const FirstLanes<T> tail(seen - last);
        const P scale = scale_;
        const bool reads = mask != nullptr && mask_step != 0;
        const P level = mask != nullptr ? *mask : 0;
        P most =
            select(tail.mask(),
                   fma(P::load(row + last), scale, reads ? tail.load(mask + last) : level), lowest);
        most.store(row + last);
        for (Index i = 0; i < last; i += P::width) {
            const P score = fma(P::load(row + i), scale, reads ? P::load(mask + i) : level);
            score.store(row + i);
            most = select(score > most, score, most);
        }
        const T peak = fold_lanes<Maximising>(most);
        const P shift = peak == lowest ? 0 : peak;
        for (Index i = 0; i <= last; i += P::width) {
            math::exp(P::load(row + i) - shift).store(row + i);
        }
        const T total = long_sum(row, last + P::width);
        const P factor = total == 0 ? 0 : 1 / total;
        for (Index i = 0; i < length; i += P::width) {
            (i <= last ? P::load(row + i) * factor : P(0)).store(row + i);
        }
    }

    /// Turns a row of dp into the gradient of q·kᵀ.
    [[gnu::flatten]] void to_scores(const T* p, T* dp, Index length, T* mask,
                                    Index mask_step) const {
        for (Index i = 0; i < length; i += P::width) {
            chained(P::load(p + i), P::load(dp + i)).store(dp + i);
        }
        const P mean = long_sum(dp, round_up_to_packs<T>(length));
        const P scale = mask != nullptr ? 1 : scale_;
        for (Index i = 0; i < length; i += P::width) {
            ((P::load(dp + i) - chained(P::load(p + i), mean)) * scale).store(dp + i);
        }
        if (mask != nullptr) {
            fold_row(dp, length, mask, mask_step, Plainly<Adding>{});
            fold_row(dp, length, dp, 1, [&](auto slope, T* at) { (slope * scale_).store(at); });
        }
    }

    T scale_;
    bool causal_;
    Index stride_;
    Index block_;
    Buffer<T> memory_;
};

}}  // namespace xg::detail::XGRAD_ISA
