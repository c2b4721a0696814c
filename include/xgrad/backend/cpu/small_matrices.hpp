// The factorisations of small matrices, with one matrix in each SIMD lane.
//
// A call of LAPACK costs several times what such a factorisation does. These have no branches, and
// so take only the easy cases. Each says in which lanes it is `sure`, and LAPACK gets the others.
#pragma once

#include <xgrad/core/shape.hpp>
#include <xgrad/math/functions.hpp>

#include <span>

namespace xg::detail { inline namespace XGRAD_ISA {

inline constexpr Index most_on_lanes = 16;

template <class T>
class SmallMatrices {
public:
    using P = Pack<T>;
    using Mask = typename P::mask_type;

    Index rows;
    Index cols;

    /// Unset.
    SmallMatrices(Index row_count, Index col_count) : rows(row_count), cols(col_count) {}

    SmallMatrices(const SmallMatrices& other) : rows(0), cols(0) { *this = other; }
    SmallMatrices& operator=(
        const SmallMatrices& other) {  // NOLINT(bugprone-unhandled-self-assignment)
        rows = other.rows;
        cols = other.cols;
        for (Index i = 0; i < rows * cols; ++i) {
            elements_.data()[i] = other.elements_.data()[i];
        }
        return *this;
    }
    ~SmallMatrices() = default;

    template <class F>
    static SmallMatrices tabulate(Index rows, Index cols, F element) {
        SmallMatrices m(rows, cols);
        P* next = m.elements_.data();
        for (Index i = 0; i < rows; ++i) {
            for (Index j = 0; j < cols; ++j) {
                *next++ = element(i, j);
            }
        }
        return m;
    }

    static SmallMatrices identity(Index rows, Index cols) {
        return tabulate(rows, cols, [](Index i, Index j) { return i == j ? 1 : 0; });
    }

    /// The matrices from number `first` of a batch, or their transposes. Spare lanes repeat the
    /// last.
    template <class Batch>
    static SmallMatrices load(const Batch& batch, Index first, bool transposed = false) {
        const Index down = transposed ? 1 : batch.cols;
        const Index across = transposed ? batch.cols : 1;
        const auto fill_by = [&](auto element) {
            return tabulate(transposed ? batch.cols : batch.rows,
                            transposed ? batch.rows : batch.cols,
                            [=](Index i, Index j) { return element(i * down + j * across); });
        };
        if (first + 1 == batch.count) {
            return fill_by([start = batch[first]](Index at) { return start[at]; });
        }
        return [&]<Index... lane>(std::integer_sequence<Index, lane...>) {
            const std::array starts{batch[std::min(first + lane, batch.count - 1)]...};
            return fill_by(
                [starts](Index at) { return xsimd::batch<T>(simd::Raw<T>{starts[lane][at]...}); });
        }(std::make_integer_sequence<Index, P::width>());
    }

    /// Writes them, or their transposes, to their places among `count` row-major matrices.
    void store(T* to, Index first, Index count, bool transposed = false) const {
        if (transposed) {
            this->transposed().write(to, first, count);
        } else {
            write(to, first, count);
        }
    }

    P& operator()(Index i, Index j) { return elements_.data()[i * cols + j]; }
    P operator()(Index i, Index j) const { return elements_.data()[i * cols + j]; }

    SmallMatrices transposed() const {
        return tabulate(cols, rows, [&](Index i, Index j) { return (*this)(j, i); });
    }

    SmallMatrices symmetric() const {
        return tabulate(rows, cols,
                        [&](Index i, Index j) { return (*this)(i, j) / 2 + (*this)(j, i) / 2; });
    }

    /// Overwrites b with a triangle's inverse times b. The other triangle is not read.
    [[gnu::noinline]] Mask substitute(SmallMatrices& b, bool lower) const {
        P probe = 0;
        for (Index step = 0; step < rows; ++step) {
            const Index i = lower ? step : rows - 1 - step;
            const P inverse = 1 / (*this)(i, i);
            probe += 0 * (*this)(i, i) + 0 * inverse;
            for (Index k = lower ? 0 : i + 1; k < (lower ? i : rows); ++k) {
                probe += 0 * (*this)(i, k);
                b.subtract_row(i, (*this)(i, k), k, 0);
            }
            for (Index j = 0; j < b.cols; ++j) {
                b(i, j) = b.cols > 1 ? b(i, j) * inverse : b(i, j) / (*this)(i, i);
            }
        }
        return probe == 0;
    }

    /// Gaussian elimination with partial pivoting, which b undergoes too, and which leaves the
    /// upper triangle for `substitute`. It is sure where the determinant is far from 0, both as a
    /// number and beside the product of the rows' sizes.
    [[gnu::noinline]] Mask eliminate(SmallMatrices& b, P& determinant) {
        SmallMatrices& a = *this;
        P bound = 1;
        for (Index i = 0; i < rows; ++i) {
            P size = 0;
            for (Index j = 0; j < cols; ++j) {
                size += math::abs(a(i, j));
            }
            bound *= size;
        }
        determinant = 1;
        Mask sure = P(0) == 0;
        for (Index k = 0; k < rows; ++k) {
            for (Index i = k + 1; i < rows; ++i) {
                const Mask larger = math::abs(a(i, k)) > math::abs(a(k, k));
                a.swap_rows(larger, k, i, k);
                b.swap_rows(larger, k, i, 0);
                determinant = select(larger, -determinant, determinant);
            }
            determinant *= a(k, k);
            sure = sure && math::abs(determinant) > tiny;
            for (Index i = k + 1; i < rows; ++i) {
                const P factor = a(i, k) / a(k, k);
                a.subtract_row(i, factor, k, k + 1);
                b.subtract_row(i, factor, k, 0);
            }
        }
        return sure && bound > tiny && math::abs(determinant) > 16 * epsilon * bound &&
               math::isfinite(determinant);
    }

    /// Replaces a symmetric matrix by its Cholesky factor.
    [[gnu::noinline]] Mask cholesky() {
        SmallMatrices& a = *this;
        const SmallMatrices diagonal =
            tabulate(1, rows, [&](Index /*i*/, Index j) { return a(j, j); });
        SmallMatrices inverses(1, rows);
        P share = 1;  // the determinant, if the diagonal were scaled to ones
        for (Index j = 0; j < rows; ++j) {
            for (Index i = j; i < rows; ++i) {
                P rest = a(i, j);
                for (Index k = 0; k < j; ++k) {
                    rest -= a(i, k) * a(j, k);
                }
                if (i == j) {
                    share *= select(rest > 0, rest / a(j, j), 0);
                    inverses(0, j) = 1 / (a(j, j) = math::sqrt(rest));
                } else {
                    a(i, j) = rest * inverses(0, j);
                    a(j, i) = 0;
                }
            }
        }
        if (!any(!(share > 1000 * epsilon))) {
            return share > 0;
        }
        // The trace of that scaled matrix's inverse bounds its least eigenvalue more closely.
        P trace = 0;
        SmallMatrices column(rows, 1);
        for (Index j = 0; j < rows; ++j) {
            for (Index i = j; i < rows; ++i) {
                P rest = i == j ? 1 : 0;
                for (Index k = j; k < i; ++k) {
                    rest -= a(i, k) * column(k, 0);
                }
                column(i, 0) = rest * inverses(0, i);
                trace += diagonal(0, j) * column(i, 0) * column(i, 0);
            }
        }
        return share > 1000 * epsilon || (share > 0 && trace < 0.01 / epsilon);
    }

    /// Replaces the adjoint of the Cholesky factor `l` by that of the lower triangle which was
    /// factored, by undoing the steps of `cholesky` in turn.
    [[gnu::noinline]] void cholesky_adjoint(const SmallMatrices& l) {
        const Index n = rows;
        for (Index j = n; j-- > 0;) {
            P* const own = &(*this)(j, 0);
            const P* const factors = &l.elements_.data()[j * n];
            const P inverse = 1 / factors[j];
            for (Index i = n; i-- > j;) {
                P* const other = &(*this)(i, 0);
                const P* const other_factors = &l.elements_.data()[i * n];
                const P rest = other[j] *= i == j ? inverse / 2 : inverse;
                if (i > j) {
                    own[j] -= rest * other_factors[j];
                    own[i] = 0;
                }
                for (Index k = 0; k < j; ++k) {
                    other[k] -= rest * factors[k];
                    own[k] -= rest * other_factors[k];
                }
            }
        }
    }

    /// Jacobi's method: the ascending eigenvalues `w[1, n]` of a symmetric matrix, and their
    /// vectors.
    [[gnu::noinline]] Mask eigh(SmallMatrices& w, SmallMatrices& v) {
        SmallMatrices& a = *this;
        const P scale = normalize();
        v = identity(rows, rows);
        const Mask settled = sweep([&](Index p, Index q) {
            const Rotation turn(a(p, p), a(q, q), a(p, q), epsilon);
            a(p, p) -= turn.tangent * a(p, q);
            a(q, q) += turn.tangent * a(p, q);
            a(p, q) = a(q, p) = select(turn.needed, 0, a(p, q));
            for (Index k = 0; k < rows; ++k) {
                turn(v(k, p), v(k, q));
                if (k != p && k != q) {
                    turn(a(k, p), a(k, q));
                    a(p, k) = a(k, p);
                    a(q, k) = a(k, q);
                }
            }
            return turn.needed;
        });
        w = tabulate(1, rows, [&](Index /*i*/, Index j) { return a(j, j) * scale; });
        w.sort(false, {&v});
        return settled && scale > 0;
    }

    /// Hestenes's method, for no more columns than rows: replaces the matrix by u, and gives the
    /// descending `s[1, n]` and v.
    [[gnu::noinline]] Mask svd(SmallMatrices& s, SmallMatrices& v) {
        SmallMatrices& u = *this;
        const P scale = normalize();
        v = identity(cols, cols);
        const Mask settled = sweep([&](Index p, Index q) {
            const Rotation turn(dot(p, p), dot(q, q), dot(p, q), 4 * epsilon);
            for (SmallMatrices* m : {&u, &v}) {
                for (Index k = 0; k < m->rows; ++k) {
                    turn((*m)(k, p), (*m)(k, q));
                }
            }
            return turn.needed;
        });
        s = tabulate(1, cols, [&](Index /*i*/, Index j) { return math::sqrt(dot(j, j)); });
        s.sort(true, {&u, &v});
        const Mask has_full_rank = s(0, cols - 1) > 64 * epsilon * s(0, 0);
        for (Index j = 0; j < cols; ++j) {
            for (Index i = 0; i < rows; ++i) {
                u(i, j) /= s(0, j);
            }
            s(0, j) *= scale;
        }
        return settled && has_full_rank && scale > 0;
    }

    /// Householder's method, with LAPACK's signs.
    [[gnu::noinline]] Mask qr(SmallMatrices& q, SmallMatrices& r) {
        SmallMatrices& a = *this;
        const P scale = normalize();
        Mask sure = scale > 0;
        const Index count = std::min(rows, cols);
        SmallMatrices strengths(1, count);
        // By I - strength·h·hᵀ, where h is 1 and then what column k has below the diagonal.
        const auto reflect = [&](SmallMatrices& m, Index k, Index first) {
            for (Index j = first; j < m.cols; ++j) {
                P sum = m(k, j);
                for (Index i = k + 1; i < rows; ++i) {
                    sum += a(i, k) * m(i, j);
                }
                m(k, j) -= sum *= strengths(0, k);
                for (Index i = k + 1; i < rows; ++i) {
                    m(i, j) -= sum * a(i, k);
                }
            }
        };
        for (Index k = 0; k < count; ++k) {
            const P below = dot(k, k, k + 1);
            const P head = a(k, k);
            const P length = math::sqrt(head * head + below);
            sure = sure && length > std::sqrt(tiny);
            a(k, k) = select(below == 0, head, -flip_sign(length, head));
            strengths(0, k) = (a(k, k) - head) / a(k, k);
            const P factor = select(below == 0, 0, 1 / (head - a(k, k)));
            for (Index i = k + 1; i < rows; ++i) {
                a(i, k) *= factor;
            }
            reflect(a, k, k + 1);
        }
        q = identity(rows, count);
        for (Index k = count; k-- > 0;) {
            reflect(q, k, k);
        }
        r = tabulate(count, cols, [&](Index i, Index j) { return i <= j ? a(i, j) * scale : 0; });
        return sure;
    }

private:
    static constexpr T epsilon = std::numeric_limits<T>::epsilon();
    static constexpr T tiny = std::numeric_limits<T>::min() / epsilon;

    /// The rotation that makes [[a, c], [c, b]] diagonal. Where c is negligible it changes nothing,
    /// so that no lane's result depends on how long its neighbours take.
    struct Rotation {
        Mask needed;
        P tangent;
        P cosine;

        Rotation(P a, P b, P c, T tolerance)
            : needed(c * c > tolerance * tolerance * math::abs(a * b) + tiny) {
            const P gap = b - a;
            const P root = math::sqrt(gap * gap + 4 * c * c);
            tangent = select(needed, flip_sign(2 * c, gap) / (math::abs(gap) + root), 0);
            cosine = math::rsqrt(1 + tangent * tangent);
        }

        void operator()(P& x, P& y) const {
            y = cosine * (y + tangent * std::exchange(x, cosine * (x - tangent * y)));
        }
    };

    [[gnu::noinline]] void write(T* to, Index first, Index count) const {
        const Index size = rows * cols;
        const T* const lanes = static_cast<const T*>(static_cast<const void*>(elements_.data()));
        for (Index lane = 0; lane < std::min(P::width, count - first); ++lane) {
            for (Index at = 0; at < size; ++at) {
                to[(first + lane) * size + at] = lanes[at * P::width + lane];
            }
        }
    }

    /// Calls `rotate` for each pair of columns until it has nothing to do. Says where that is so.
    template <class Rotate>
    Mask sweep(Rotate rotate) const {
        Mask moved = P(0) == 0;
        for (int round = 0; round < 30 && any(moved); ++round) {
            moved = P(0) != 0;
            for (Index p = 0; p < cols; ++p) {
                for (Index q = p + 1; q < cols; ++q) {
                    moved = rotate(p, q) || moved;
                }
            }
        }
        return !moved;
    }

    /// Divides by a power of two near the size of the elements, so that their squares are in range.
    /// Returns that, or 0 where there is none.
    P normalize() {
        const std::span used(elements_.data(), static_cast<std::size_t>(rows * cols));
        P size = 0;
        for (const P& element : used) {
            size += math::abs(element);
        }
        const P exponent_bits = std::numeric_limits<T>::infinity();
        const P scale = select(size == 0, 1, P(size.lanes & exponent_bits.lanes));
        const P inverse = 1 / scale;
        for (P& element : used) {
            element *= inverse;
        }
        return select(scale < 1 / tiny && scale > tiny, scale, 0);
    }

    P dot(Index p, Index q, Index first_row = 0) const {
        P sum = 0;
        for (Index i = first_row; i < rows; ++i) {
            sum += (*this)(i, p) * (*this)(i, q);
        }
        return sum;
    }

    static void swap_where(Mask mask, P& x, P& y) {
        y = select(mask, std::exchange(x, select(mask, y, x)), y);
    }

    void swap_rows(Mask mask, Index i, Index k, Index first) {
        for (Index j = first; j < cols; ++j) {
            swap_where(mask, (*this)(i, j), (*this)(k, j));
        }
    }

    void subtract_row(Index i, P factor, Index k, Index first) {
        P* const to = &(*this)(i, 0);
        const P* const from = &(*this)(k, 0);
        for (Index j = first, end = cols; j < end; ++j) {
            to[j] -= factor * from[j];
        }
    }

    /// Sorts one row, and the columns of `others` with it.
    void sort(bool descending, std::initializer_list<SmallMatrices*> others) {
        for (Index end = cols; end > 1; --end) {
            for (Index j = 1; j < end; ++j) {
                P& x = (*this)(0, j - 1);
                P& y = (*this)(0, j);
                const Mask misplaced = descending ? x < y : x > y;
                swap_where(misplaced, x, y);
                for (SmallMatrices* m : others) {
                    for (Index i = 0; i < m->rows; ++i) {
                        swap_where(misplaced, (*m)(i, j - 1), (*m)(i, j));
                    }
                }
            }
        }
    }

    std::array<P, most_on_lanes * most_on_lanes> elements_;
};

}}  // namespace xg::detail::XGRAD_ISA
