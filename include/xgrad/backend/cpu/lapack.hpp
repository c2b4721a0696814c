// Small dense matrices by value, and their factorisations on the host's LAPACK.
#pragma once

#include <xgrad/backend/cpu/chained_product.hpp>

// Declared as in blas.hpp. Fortran takes every argument by address, and then the length of each
// character. A library of 32-bit integers writes only half of an `info`, so that must start at 0.
namespace xg::detail::lapack {

using Int = const BlasInt&;
using Flag = const char&;
using Length = std::size_t;

template <class T>
using Getrf = void(Int m, Int n, T* a, Int lda, void* pivots, BlasInt& info);
Getrf<float> getrf XGRAD_SYMBOL("sgetrf_");
Getrf<double> getrf XGRAD_SYMBOL("dgetrf_");

template <class T>
using Getrs = void(Flag form, Int n, Int columns, const T* a, Int lda, const void* pivots, T* b,
                   Int ldb, BlasInt& info, Length);
Getrs<float> getrs XGRAD_SYMBOL("sgetrs_");
Getrs<double> getrs XGRAD_SYMBOL("dgetrs_");

template <class T>
using Trtrs = void(Flag triangle, Flag form, Flag diagonal, Int n, Int columns, const T* a, Int lda,
                   T* b, Int ldb, BlasInt& info, Length, Length, Length);
Trtrs<float> trtrs XGRAD_SYMBOL("strtrs_");
Trtrs<double> trtrs XGRAD_SYMBOL("dtrtrs_");

template <class T>
using Potrf = void(Flag triangle, Int n, T* a, Int lda, BlasInt& info, Length);
Potrf<float> potrf XGRAD_SYMBOL("spotrf_");
Potrf<double> potrf XGRAD_SYMBOL("dpotrf_");

template <class T>
using Geqrf = void(Int m, Int n, T* a, Int lda, T* reflectors, T* work, Int room, BlasInt& info);
Geqrf<float> geqrf XGRAD_SYMBOL("sgeqrf_");
Geqrf<double> geqrf XGRAD_SYMBOL("dgeqrf_");

template <class T>
using Orgqr = void(Int m, Int n, Int k, T* a, Int lda, const T* reflectors, T* work, Int room,
                   BlasInt& info);
Orgqr<float> orgqr XGRAD_SYMBOL("sorgqr_");
Orgqr<double> orgqr XGRAD_SYMBOL("dorgqr_");

template <class T>
using Syevd = void(Flag job, Flag triangle, Int n, T* a, Int lda, T* w, T* work, Int room,
                   void* integers, Int integer_room, BlasInt& info, Length, Length);
Syevd<float> syevd XGRAD_SYMBOL("ssyevd_");
Syevd<double> syevd XGRAD_SYMBOL("dsyevd_");

template <class T>
using Gesdd = void(Flag job, Int m, Int n, T* a, Int lda, T* s, T* u, Int ldu, T* vh, Int ldvh,
                   T* work, Int room, void* integers, BlasInt& info, Length);
Gesdd<float> gesdd XGRAD_SYMBOL("sgesdd_");
Gesdd<double> gesdd XGRAD_SYMBOL("dgesdd_");

/// Whether the library's integers are 64 bits wide, which matters only for arrays of them. Such a
/// library overwrites all of the pivot of a 1 by 1 matrix.
inline bool has_wide_integers() {
    static const bool wide = [] {
        double one = 1;
        BlasInt pivot = -1;
        BlasInt info = 0;
        getrf(1, 1, &one, 1, &pivot, info);
        return sizeof(BlasInt) == 8 && pivot == 1;
    }();
    return wide;
}

/// Calls `routine(array)` on integers of the library's width. Unless they are const, it may write.
template <class Integers, class F>
void with_integers(Integers& integers, F routine) {
    if (!has_wide_integers()) {
        routine(integers.data());
        return;
    }
    PoolVector<BlasInt> wide(integers.begin(), integers.end());
    routine(wide.data());
    if constexpr (!std::is_const_v<Integers>) {
        integers.assign(wide.begin(), wide.end());
    }
}

}  // namespace xg::detail::lapack

namespace xg::detail { inline namespace XGRAD_ISA {

/// Column-major, as LAPACK wants it.
template <class T>
class Dense {
public:
    /// Zeros.
    Dense(Index rows, Index cols) : Dense(rows, cols, Unset{}) { fill(data(), rows * cols, T{0}); }

    template <class F>
    static Dense tabulate(Index rows, Index cols, F element) {
        Dense result(rows, cols, Unset{});
        for (Index j = 0; j < cols; ++j) {
            for (Index i = 0; i < rows; ++i) {
                result(i, j) = element(i, j);
            }
        }
        return result;
    }

    static Dense from_row_major(const T* elements, Index rows, Index cols) {
        Dense result(rows, cols, Unset{});
        Panel<T>::pack({elements, cols, rows, 1, cols}, result.data(), rows);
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

    bool is_finite() const { return detail::is_finite<T>({data(), rows_, cols_, 1, rows_}); }

    Dense transposed() const { return from_row_major(data(), cols_, rows_); }

    void to_row_major(T* elements) const {
        Panel<T>::pack({data(), rows_, cols_, 1, rows_}, elements, cols_);
    }

    /// (a + aᵀ)/2.
    Dense symmetric() const {
        Dense mean = transposed();
        add_to(mean.data(), 0.5, 0.5);
        return mean;
    }

    /// The part below the diagonal, on it and above it, each times a factor. A factor of 0 gives 0.
    Dense weighted(T below, T on, T above) const {
        Dense result(rows_, cols_, Unset{});
        for (Index j = 0; j < cols_; ++j) {
            const auto scale = [&](Index first, Index end, T factor) {
                const Index at = j * rows_ + first;
                const auto write = [factor](auto value, T* to) { (value * factor).store(to); };
                factor == 0 ? fill(result.data() + at, end - first, T{0})
                            : fold_row(data() + at, end - first, result.data() + at, 1, write);
            };
            scale(0, std::min(j, rows_), above);
            scale(std::min(j, rows_), std::min(j + 1, rows_), on);
            scale(std::min(j + 1, rows_), rows_, below);
        }
        return result;
    }

    /// Makes as many elements `own` times themselves plus `factor` times these.
    void add_to(T* sums, T factor = 1, T own = 1) const {
        fold_row(data(), rows_ * cols_, sums, 1, [factor, own]<class N>(N value, T* at) {
            (own * N::load(at) + factor * value).store(at);
        });
    }

    friend Dense operator*(const Dense& a, const Dense& b) {
        Dense c(a.rows_, b.cols_);
        add_product<T>({a.data(), a.rows_, a.cols_, 1, a.rows_},
                       {b.data(), b.rows_, b.cols_, 1, b.rows_},
                       {c.data(), c.rows_, c.cols_, 1, c.rows_});
        return c;
    }

private:
    struct Unset {};

    Dense(Index rows, Index cols, Unset /*elements*/) : rows_(rows), cols_(cols) {
        if (std::max(rows, cols) > std::numeric_limits<int>::max()) {
            fail<ShapeError>({"LAPACK takes extents below 2^31, got ", Shape{rows, cols}});
        }
        elements_.resize(static_cast<std::size_t>(rows * cols));
    }

    Index rows_;
    Index cols_;
    UnsetVector<T> elements_;
};

/// A square matrix in a form that solves systems: LU factors, or a triangle as it is.
template <class T>
struct Factored {
    char triangle;  // 'L' or 'U', or 0 for LU factors
    Dense<T> matrix;
    PoolVector<int> pivots{};

    static Factored lu(Dense<T> a) {
        PoolVector<int> pivots(static_cast<std::size_t>(a.rows()));
        BlasInt info = 0;
        lapack::with_integers(pivots, [&](void* rows) {
            lapack::getrf(a.rows(), a.rows(), a.data(), a.leading(), rows, info);
        });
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
        BlasInt info = 0;
        if (triangle == 0) {
            lapack::with_integers(pivots, [&](const void* rows) {
                lapack::getrs(how, b.rows(), b.cols(), matrix.data(), matrix.leading(), rows,
                              b.data(), b.leading(), info, 1);
            });
        } else {
            lapack::trtrs(triangle, how, 'N', b.rows(), b.cols(), matrix.data(), matrix.leading(),
                          b.data(), b.leading(), info, 1, 1, 1);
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
        fold_row(a.data() + j * n, n, rows.data(), 1,
                 [](auto element, T* most) { Plainly<Maximising>{}(math::abs(element), most); });
    }
    for (Index j = 0; j < n; ++j) {
        Dense<T> shares = rows;
        fold_row(a.data() + j * n, n, shares.data(), 1,
                 []<class N>(N element, T* at) { (math::abs(element) / N::load(at)).store(at); });
        cols(j) = fold_run<Maximising>(shares.data(), n).lanes;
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
    BlasInt info = 0;
    lapack::potrf('L', a.rows(), a.data(), a.leading(), info, 1);
    return static_cast<int>(info);
}

/// Householder's thin a = q·r.
template <class T>
class Reflections {
public:
    explicit Reflections(Dense<T> a)
        : a_(std::move(a)), count_(std::min(a_.rows(), a_.cols())), strengths_(count_, 1) {
        Dense<T> work(64 * (a_.cols() + 1), 1);
        BlasInt info = 0;
        lapack::geqrf(a_.rows(), a_.cols(), a_.data(), a_.leading(), strengths_.data(), work.data(),
                      work.rows(), info);
    }

    Dense<T> q() const {
        auto result =
            Dense<T>::tabulate(a_.rows(), count_, [&](Index i, Index j) { return a_(i, j); });
        Dense<T> work(64 * (count_ + 1), 1);
        BlasInt info = 0;
        lapack::orgqr(a_.rows(), count_, count_, result.data(), result.leading(), strengths_.data(),
                      work.data(), work.rows(), info);
        return result;
    }

    Dense<T> r() const {
        return Dense<T>::tabulate(count_, a_.cols(),
                                  [&](Index i, Index j) { return i <= j ? a_(i, j) : 0; });
    }

private:
    Dense<T> a_;
    int count_;
    Dense<T> strengths_;
};

inline void require_converged(std::string_view op, BlasInt info) {
    if (static_cast<int>(info) != 0) {
        fail<NumericError>({op, ": LAPACK did not converge, with code ", static_cast<int>(info)});
    }
}

/// Replaces a symmetric matrix by its eigenvectors, and writes their ascending values.
template <class T>
void diagonalize(Dense<T>& a, T* values) {
    const Index n = a.rows();
    Dense<T> work(1 + 70 * n + 2 * n * n, 1);
    const Buffer<BlasInt> integers(3 + 5 * n);
    BlasInt info = 0;
    lapack::syevd('V', 'L', a.rows(), a.data(), a.leading(), values, work.data(), work.rows(),
                  integers.data(), 3 + 5 * a.rows(), info, 1, 1);
    require_converged("eigh", info);
}

/// The thin a = u·diag(s)·vh.
template <class T>
struct SingularValues {
    Dense<T> s;
    Dense<T> u;
    Dense<T> vh;

    explicit SingularValues(Dense<T> a)
        : s(std::min(a.rows(), a.cols()), 1), u(a.rows(), s.rows()), vh(s.rows(), a.cols()) {
        const Index k = s.rows();
        Dense<T> work(4 * k * k + 7 * k + 64 * (Index{a.rows()} + a.cols()) + 1, 1);
        const Buffer<BlasInt> integers(8 * k + 1);
        BlasInt info = 0;
        lapack::gesdd('S', a.rows(), a.cols(), a.data(), a.leading(), s.data(), u.data(),
                      u.leading(), vh.data(), vh.leading(), work.data(), work.rows(),
                      integers.data(), info, 1);
        require_converged("svd", info);
    }
};

}}  // namespace xg::detail::XGRAD_ISA
