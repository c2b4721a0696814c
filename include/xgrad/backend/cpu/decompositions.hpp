// Batches of eigenvalue, singular value and QR decompositions.
#pragma once

#include <xgrad/backend/cpu/matrix_batch.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

/// The gap up to which two of some sorted eigenvalues or singular values count as equal.
template <class T>
T tie_tolerance(const T* values, Index count) {
    return 8 * std::numeric_limits<T>::epsilon() *
           std::max(std::abs(values[0]), std::abs(values[count - 1]));
}

/// The vectors that belong to one matrix's values.
template <class T>
struct Basis {
    T* data;
    Index length;
    Index vector_stride;
    Index element_stride;

    T& operator()(Index vector, Index element) const {
        return data[vector * vector_stride + element * element_stride];
    }

    /// Reflects vectors `[first, end)` among themselves, in a mirror of no particular direction.
    void stir(Index first, Index end) const {
        const auto normal = [](Index k) { return static_cast<T>(1 + k * k * 37 % 101); };
        for (Index i = 0; i < length; ++i) {
            T along = 0;
            T squares = 0;
            for (Index k = first; k < end; ++k) {
                along += normal(k) * (*this)(k, i);
                squares += normal(k) * normal(k);
            }
            for (Index k = first; k < end; ++k) {
                (*this)(k, i) -= 2 * along / squares * normal(k);
            }
        }
    }

    /// Whether the first element of a vector that is about as large as any is negative.
    bool is_negative(Index k) const {
        T leader = 0;
        for (Index i = 0; i < length; ++i) {
            leader = std::abs((*this)(k, i)) > T(1.001) * std::abs(leader) ? (*this)(k, i) : leader;
        }
        return leader < 0;
    }
};

/// Gives the vectors their signs, by the first basis. If it `stirs`, it turns those of equal values
/// out of any special position, for the reason that ops/ties.hpp gives.
template <class T>
void settle(const T* values, Index count, std::initializer_list<Basis<T>> bases, bool stirs) {
    for (Index first = 0, end = 1; stirs && first < count; first = end++) {
        while (end < count &&
               std::abs(values[end] - values[end - 1]) <= tie_tolerance(values, count)) {
            ++end;
        }
        for (const Basis<T>& basis : bases) {
            end - first > 1 ? basis.stir(first, end) : void();
        }
    }
    for (Index k = 0; k < count; ++k) {
        const T sign = bases.begin()->is_negative(k) ? -1 : 1;
        for (const Basis<T>& basis : bases) {
            for (Index i = 0; i < basis.length; ++i) {
                basis(k, i) = sign * basis(k, i) + 0;
            }
        }
    }
}

/// Of (a + aᵀ)/2.
template <class T>
void eigen_decompositions(const MatrixBatch<T>& a, bool stirs, T* w, T* v) {
    const Index n = a.rows;
    const auto on_lanes = [&](Index first) {
        SmallMatrices<T> values(1, n);
        SmallMatrices<T> vectors(n, n);
        const auto sure = SmallMatrices<T>::load(a, first).symmetric().eigh(values, vectors);
        values.store(w, first, a.count);
        vectors.store(v, first, a.count);
        return sure;
    };
    for_each_matrix<T>(n > 0 ? a.count : 0, a.is_small(), on_lanes, [&](Index i) {
        Dense<T> vectors = a.finite(i, a.dense(i).symmetric());
        diagonalize(vectors, w + i * n);
        vectors.to_row_major(v + i * n * n);
    });
    for (Index i = 0; n > 0 && i < a.count; ++i) {
        settle<T>(w + i * n, n, {{v + i * n * n, n, 1, n}}, stirs);
    }
}

template <class T>
void singular_decompositions(const MatrixBatch<T>& a, bool stirs, T* u, T* s, T* vh) {
    const Index m = a.rows;
    const Index n = a.cols;
    const Index k = std::min(m, n);
    const auto on_lanes = [&](Index first) {
        auto tall = SmallMatrices<T>::load(a, first, m < n);
        SmallMatrices<T> values(1, k);
        SmallMatrices<T> square(k, k);
        const auto sure = tall.svd(values, square);
        (m < n ? square : tall).store(u, first, a.count);
        values.store(s, first, a.count);
        (m < n ? tall : square).store(vh, first, a.count, true);
        return sure;
    };
    for_each_matrix<T>(k > 0 ? a.count : 0, a.is_small(), on_lanes, [&](Index i) {
        const SingularValues<T> parts(a.finite(i, a.dense(i)));
        parts.u.to_row_major(u + i * m * k);
        std::copy_n(parts.s.data(), k, s + i * k);
        parts.vh.to_row_major(vh + i * k * n);
    });
    for (Index i = 0; k > 0 && i < a.count; ++i) {
        settle<T>(s + i * k, k, {{u + i * m * k, m, 1, k}, {vh + i * k * n, n, n, 1}}, stirs);
    }
}

template <class T>
void qr_decompositions(const MatrixBatch<T>& a, T* q, T* r) {
    const Index k = std::min(a.rows, a.cols);
    const auto on_lanes = [&](Index first) {
        SmallMatrices<T> left(a.rows, k);
        SmallMatrices<T> right(k, a.cols);
        const auto sure = SmallMatrices<T>::load(a, first).qr(left, right);
        left.store(q, first, a.count);
        right.store(r, first, a.count);
        return sure;
    };
    for_each_matrix<T>(k > 0 ? a.count : 0, a.is_small(), on_lanes, [&](Index i) {
        const Reflections<T> parts(a.finite(i, a.dense(i)));
        parts.q().to_row_major(q + i * a.rows * k);
        parts.r().to_row_major(r + i * k * a.cols);
    });
}

}}  // namespace xg::detail::XGRAD_ISA
