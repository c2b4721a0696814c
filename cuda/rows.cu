// Kernels that give each row a warp or, if it is long, a block: softmax, layer norm and attention.
#include "launch.cuh"

#include <xgrad/backend/cuda/layers.hpp>

namespace xg::detail::cuda {

/// Gives every thread of a block the fold of its warps' values.
template <class T>
__device__ T fold_warps(Fold how, T value) {
    __shared__ T of_warps[8];  // NOLINT(modernize-avoid-c-arrays)
    if (threadIdx.x % 32 == 0) {
        of_warps[threadIdx.x / 32] = value;
    }
    __syncthreads();
    const T part = of_warps[threadIdx.x % 8];
    __syncthreads();  // before a later call writes
    return fold_in_warp(how, part, 8);
}

/// One thread of those that share a row. All of them must call each fold.
struct Team {
    Index row;
    Index start;  // of the row
    Index length;
    int lane;
    int size;

    /// Calls `f` with this thread's columns.
    template <class F>
    __device__ void each(F f) const {
        for (Index j = lane; j < length; j += size) {
            f(j);
        }
    }

    /// Gives every thread the fold of `f` over all columns.
    template <class T, class F>
    __device__ T fold(Fold how, F f) const {
        Running<T> running(how);
        each([&](Index j) { running.add(f(j)); });
        const T value = fold_in_warp(how, running.total(), 32);
        return size == 32 ? value : fold_warps(how, value);
    }
};

struct Teams {
    Index length;
    int size;
    Index threads;

    Teams(Index elements, Index row_length)
        : length(row_length),
          size(length > 1024 ? platform::block_size : 32),
          threads(length > 0 ? elements / length * size : 0) {}

    __device__ Team operator[](Index i) const {
        return {i / size, i / size * length, length, static_cast<int>(i % size), size};
    }
};

/// Writes e^(x - max) for a row whose elements `x(j)` gives, and returns their sum.
template <class T, class F>
__device__ T write_powers(const Team& team, F x, T* y) {
    const T most = team.fold<T>(fold_max, x);
    const T shift = is_finite(most) ? most : 0;
    return team.fold<T>(fold_sum, [&](Index j) { return y[team.start + j] = exp(x(j) - shift); });
}

template <class T>
void Rows<T>::softmax(const T* x, T* y) const {
    const Teams teams(size, length);
    for_each(teams.threads, [=] __device__(Index i) {
        const Team team = teams[i];
        const T sum = write_powers(team, [&](Index j) { return x[team.start + j]; }, y);
        team.each([&](Index j) { y[team.start + j] /= sum; });
    });
}

template <class T>
void Rows<T>::softmax_back(const T* y, const T* g, T* dx, bool blank) const {
    const Teams teams(size, length);
    for_each(teams.threads, [=] __device__(Index i) {
        const Team team = teams[i];
        const Index at = team.start;
        const T mean =
            team.fold<T>(fold_sum, [&](Index j) { return chained(g[at + j], y[at + j]); });
        team.each([&](Index j) {
            dx[at + j] = (blank ? 0 : dx[at + j]) + chained(y[at + j], g[at + j] - mean);
        });
    });
}

template <class T>
void Rows<T>::layer_norm(const T* x, const T* weight, const T* bias, T eps, T* y,
                         T* moments) const {
    const Teams teams(size, length);
    for_each(teams.threads, [=] __device__(Index i) {
        const Team team = teams[i];
        const T* const row = x + team.start;
        const auto count = static_cast<T>(team.length);
        const T mean = team.fold<T>(fold_sum, [&](Index j) { return row[j]; }) / count;
        const T squares =
            team.fold<T>(fold_sum, [&](Index j) { return (row[j] - mean) * (row[j] - mean); });
        const T scale = 1 / sqrt(squares / count + eps);
        team.each(
            [&](Index j) { y[team.start + j] = (row[j] - mean) * scale * weight[j] + bias[j]; });
        if (team.lane == 0) {
            moments[2 * team.row] = mean;
            moments[2 * team.row + 1] = scale;
        }
    });
}

template <class T>
void Rows<T>::layer_norm_back(const T* x, const T* weight, const T* moments, const T* g, T* dx,
                              bool blank, std::array<T*, 2> sums) const {
    const Teams teams(size, length);
    const Scratch<T> memory(sums[0] != nullptr ? size : 0);
    T* const terms = sums[0] != nullptr ? memory.data() : nullptr;  // of the weight's gradient
    for_each(teams.threads, [=] __device__(Index i) {
        const Team team = teams[i];
        const Index at = team.start;
        const auto count = static_cast<T>(team.length);
        const T scale = moments[2 * team.row + 1];
        const auto n = [&](Index j) { return (x[at + j] - moments[2 * team.row]) * scale; };
        const auto u = [&](Index j) { return chained(g[at + j], weight[j]); };
        const T level = team.fold<T>(fold_sum, u) / count;
        const T along =
            team.fold<T>(fold_sum, [&](Index j) { return chained(u(j), n(j)); }) / count;
        team.each([&](Index j) {
            if (dx != nullptr) {
                dx[at + j] =
                    (blank ? 0 : dx[at + j]) + chained(u(j) - level - chained(n(j), along), scale);
            }
            if (terms != nullptr) {
                terms[at + j] = chained(g[at + j], n(j));
            }
        });
    });
    const Layout rows = dense_layout({size / length, length});
    for (const std::size_t k : {0U, 1U}) {
        if (sums[k] != nullptr) {
            Math<T>::fold(k == 0 ? terms : g, rows, sums[k],
                          broadcast_layout(dense_layout({length}), rows.shape), Folding::sum);
        }
    }
}

template <class T>
template <class V>
Batch<V> Attending<T>::scores(V* data) const {
    Layout places = dense_layout(heads);
    for (Index& stride : places.strides) {
        stride *= q.first.rows * k.first.rows;
    }
    return {{data, q.first.rows, k.first.rows, k.first.rows, 1}, places};
}

template <class T>
void Attending<T>::forward(const Batch<const T>& mask, T* shares, const Batch<T>& y) const {
    const Index queries = q.first.rows;
    const Teams teams(size_of(heads) * queries * k.first.rows, k.first.rows);
    Memory<T>::fill(shares, q.first.cols == 0 ? size_of(heads) * queries * k.first.rows : 0, 0);
    Math<T>::products(heads, q, k.transposed(), scores(shares), false, scale);
    const Axes masks(mask.places, mask.places);
    for_each(teams.threads, [=, added = mask.first, hides = causal] __device__(Index i) {
        const Team team = teams[i];
        const Index query = team.row % queries;
        const Index line = masks[team.row / queries].from + query * added.row_stride;
        const auto score = [&](Index j) {
            return hides && j > query
                       ? T(-infinity())
                       : shares[team.start + j] +
                             (added.data != nullptr ? added.data[line + j * added.col_stride] : 0);
        };
        const T sum = write_powers(team, score, shares);
        team.each([&](Index j) { shares[team.start + j] /= sum == 0 ? 1 : sum; });
    });
    Math<T>::products(heads, scores<const T>(shares), v, y, false);
}

template <class T>
void Attending<T>::backward(const T* shares, const Batch<const T>& g,
                            const std::array<Batch<T>, 4>& into) const {
    const auto& [dq, dk, dv, dmask] = into;
    const Index size = size_of(heads) * q.first.rows * k.first.rows;
    if (dv.first.data != nullptr) {
        Math<T>::products(heads, scores(shares).transposed(), g, dv, true);
    }
    const Scratch<T> memory(size);
    const Batch<const T> slopes = scores<const T>(memory.data());
    Math<T>::products(heads, g, v.transposed(), scores(memory.data()), false);
    Rows<T>{size, k.first.rows}.softmax_back(shares, memory.data(), memory.data(), true);
    if (dq.first.data != nullptr) {
        Math<T>::products(heads, slopes, k, dq, true, scale);
    }
    if (dk.first.data != nullptr) {
        Math<T>::products(heads, slopes.transposed(), q, dk, true, scale);
    }
    if (dmask.first.data != nullptr) {
        const Layout target = dmask.elements();
        Math<T>::fold(memory.data(), dense_layout(target.shape), dmask.first.data, target,
                      Folding::sum);
    }
}

template struct Rows<float>;
template struct Rows<double>;
template struct Attending<float>;
template struct Attending<double>;

}  // namespace xg::detail::cuda
