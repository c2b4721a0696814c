// Small dense matrices by value, and their factorisations on the host's LAPACK.
#pragma once

#include <xgrad/cpu/gemm.hpp>

// Only these routines of xtensor-blas: all of them take five times as long to include.
#include <xflens/cxxlapack/interface/geqrf.tcc>
#include <xflens/cxxlapack/interface/gesvd.tcc>
#include <xflens/cxxlapack/interface/getrf.tcc>
#include <xflens/cxxlapack/interface/getrs.tcc>
#include <xflens/cxxlapack/interface/potrf.tcc>
#include <xflens/cxxlapack/interface/trtrs.tcc>

namespace xg::detail::inline XGRAD_ISA {

/// Column-major, as LAPACK wants it.
template <class T>
class Dense {
public:
    /// Zeros.
    Dense(Index rows, Index cols) : rows_(rows), cols_(cols) {
        if (std::max(rows, cols) > std::numeric_limits<int>::max()) {
            fail<ShapeError>({"LAPACK takes extents below 2^31, got ", Shape{rows, cols}});
        }
        elements_.resize(static_cast<std::size_t>(rows * cols));
    }

    template <class F>
    static Dense tabulate(Index rows, Index cols, F element) {
        Dense result(rows, cols);
        for (Index j = 0; j < cols; ++j) {
            for (Index i = 0; i < rows; ++i) {
                result(i, j) = element(i, j);
            }
        }
        return result;
    }

    static Dense identity(Index n) {
        return tabulate(n, n, [](Index i, Index j) { return i == j ? 1 : 0; });
    }

    int rows() const { return static_cast<int>(rows_); }
    int cols() const { return static_cast<int>(cols_); }
    int leading() const { return std::max(rows(), 1); }
    T* data() { return elements_.data(); }
    const T* data() const { return elements_.data(); }
    T& operator()(Index i, Index j = 0) { return data()[i + j * rows_]; }
    T operator()(Index i, Index j = 0) const { return data()[i + j * rows_]; }

    bool is_finite() const {
        return std::all_of(elements_.begin(), elements_.end(),
                           [](T x) { return std::isfinite(x); });
    }

    Dense transposed() const {
        return tabulate(cols_, rows_, [&](Index i, Index j) { return (*this)(j, i); });
    }

    /// The part below the diagonal, on it and above it, each times a factor. A factor of 0 gives 0.
    Dense weighted(T below, T on, T above) const {
        return tabulate(rows_, cols_, [&](Index i, Index j) {
            const T factor = i > j ? below : i == j ? on : above;
            return factor == 0 ? 0 : factor * (*this)(i, j);
        });
    }

    friend Dense operator+(const Dense& a, const Dense& b) {
        return tabulate(a.rows_, a.cols_, [&](Index i, Index j) { return a(i, j) + b(i, j); });
    }
    friend Dense operator-(const Dense& a, const Dense& b) { return a + b.weighted(-1, -1, -1); }

    friend Dense operator*(const Dense& a, const Dense& b) {
        Dense c(a.rows_, b.cols_);
        add_product<T>({a.data(), a.rows_, a.cols_, 1, a.rows_},
                       {b.data(), b.rows_, b.cols_, 1, b.rows_},
                       {c.data(), c.rows_, c.cols_, 1, c.rows_});
        return c;
    }

private:
    Index rows_;
    Index cols_;
    PoolVector<T> elements_;
};

/// A square matrix in a form that solves systems: LU factors, or a triangle as it is.
template <class T>
struct Factored {
    char triangle;  // 'L' or 'U', or 0 for LU factors
    Dense<T> matrix;
    PoolVector<int> pivots{};

    static Factored lu(Dense<T> a) {
        PoolVector<int> pivots(static_cast<std::size_t>(a.rows()));
        cxxlapack::getrf<int>(a.rows(), a.rows(), a.data(), a.leading(), pivots.data());
        return {0, std::move(a), std::move(pivots)};
    }

    bool has_zero_pivot() const {
        for (Index i = 0; i < matrix.rows(); ++i) {
            if (matrix(i, i) == 0) {
                return true;
            }
        }
        return false;
    }

    /// The inverse, or its transpose, times b.
    Dense<T> solve(Dense<T> b, bool transposed = false) const {
        const char how = transposed ? 'T' : 'N';
        if (triangle == 0) {
            cxxlapack::getrs<int>(how, b.rows(), b.cols(), matrix.data(), matrix.leading(),
                                  pivots.data(), b.data(), b.leading());
        } else {
            cxxlapack::trtrs<int>(triangle, how, 'N', b.rows(), b.cols(), matrix.data(),
                                  matrix.leading(), b.data(), b.leading());
        }
        return b;
    }
};

/// Whether a matrix's least singular value is lost in rounding, once its rows and columns are
/// scaled to a largest element of 1. That value comes from a round of inverse iteration, with
/// `solve(b, transposed)`.
template <class T, class Solver>
bool is_singular(const Dense<T>& a, Solver solve) {
    const Index n = a.rows();
    Dense<T> rows(n, 1);
    Dense<T> cols(n, 1);
    for (Index j = 0; j < n; ++j) {
        for (Index i = 0; i < n; ++i) {
            rows(i) = std::max(rows(i), std::abs(a(i, j)));
        }
    }
    for (Index j = 0; j < n; ++j) {
        for (Index i = 0; i < n; ++i) {
            cols(j) = std::max(cols(j), std::abs(a(i, j)) / rows(i));
        }
    }
    Dense<T> v = Dense<T>::tabulate(
        n, 1, [](Index i, Index /*j*/) { return std::cos(static_cast<T>(1 + i * i % 101)); });
    T length = 1;
    for (const bool transposed : {false, true}) {
        v = solve(Dense<T>::tabulate(n, 1,
                                     [&](Index i, Index /*j*/) {
                                         return v(i) / length * (transposed ? cols : rows)(i);
                                     }),
                  transposed);
        length = 0;
        for (Index i = 0; i < n; ++i) {
            v(i) *= (transposed ? rows : cols)(i);
            length = std::hypot(length, v(i));
        }
    }
    return !(2 * std::sqrt(static_cast<T>(n)) * std::numeric_limits<T>::epsilon() * length < 1);
}

/// Replaces the lower triangle by its Cholesky factor. Returns 0, or the order of the first
/// leading minor that is not positive.
template <class T>
int factor_cholesky(Dense<T>& a) {
    return cxxlapack::potrf<int>('L', a.rows(), a.data(), a.leading());
}

/// The square R of a = QR, for at least as many rows as columns.
template <class T>
Dense<T> qr_triangle(Dense<T> a) {
    Dense<T> reflectors(a.cols(), 1);
    Dense<T> work(64 * (a.cols() + 1), 1);
    cxxlapack::geqrf<int>(a.rows(), a.cols(), a.data(), a.leading(), reflectors.data(), work.data(),
                          work.rows());
    return Dense<T>::tabulate(a.cols(), a.cols(),
                              [&](Index i, Index j) { return i <= j ? a(i, j) : 0; });
}

/// A finite square matrix as u·diag(values)·vt, with the largest value first.
template <class T>
struct Svd {
    Dense<T> u;
    Dense<T> values;
    Dense<T> vt;

    explicit Svd(Dense<T> a) : u(a.rows(), a.rows()), values(a.rows(), 1), vt(a.rows(), a.rows()) {
        Dense<T> work(70 * (a.rows() + 1), 1);
        if (cxxlapack::gesvd<int>('A', 'A', a.rows(), a.rows(), a.data(), a.leading(),
                                  values.data(), u.data(), u.leading(), vt.data(), vt.leading(),
                                  work.data(), work.rows()) != 0) {
            fail<NumericError>({"LAPACK's singular value decomposition did not converge"});
        }
    }
};

}  // namespace xg::detail::inline XGRAD_ISA
