// Batches of linear systems, Cholesky factors and determinants.
#pragma once

#include <xgrad/backend/cpu/matrix_batch.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

/// `NumericError` if matrix `i`, which is `a`, is singular to rounding.
template <class T>
void require_regular(const MatrixBatch<T>& batch, Index i, const Dense<T>& a,
                     const Factored<T>& factors) {
    const auto solve = [&](Dense<T> b, bool transposed) {
        return factors.solve(std::move(b), transposed);
    };
    if (factors.has_zero_pivot() || (factors.triangle == 0 && is_singular(a, solve))) {
        batch.refuse(i, "the matrix is singular");
    }
}

/// Solves with a batch of matrices, or with a triangle of each.
template <class T>
class Systems {
public:
    /// `triangle` is 'L', 'U' or 0.
    Systems(const MatrixBatch<T>& a, char triangle) : a_(a), triangle_(triangle) {}

    /// How many numbers there are to keep of each matrix: the LU factors of a large one.
    Index kept_size() const { return triangle_ == 0 && !a_.is_small() ? a_.size() + a_.rows : 0; }

    /// Has `solve` write the factors that it finds, or read those that an earlier one wrote.
    void keep_in(T* factors) { to_keep_ = kept_size() > 0 ? factors : nullptr; }
    void recall_from(const T* factors) { kept_ = kept_size() > 0 ? factors : nullptr; }

    /// x = a⁻¹·b or a⁻ᵀ·b. Without b, it is the identity. `NumericError` if a is singular.
    void solve(const MatrixBatch<T>* b, bool transposed, T* x) const {
        using Small = SmallMatrices<T>;
        const Index n = a_.rows;
        const Index k = b != nullptr ? b->cols : n;
        if (b != nullptr && a_.is_single() && a_.count > 1 && !a_.is_small()) {
            const auto column = [&](Index i, Index j) { return (*b)[j / k][i * k + j % k]; };
            const Dense<T> together =
                factor(0).solve(Dense<T>::tabulate(n, a_.count * k, column), transposed);
            for (Index j = 0; j < a_.count * k; ++j) {
                for (Index i = 0; i < n; ++i) {
                    x[(j / k * n + i) * k + j % k] = together(i, j);
                }
            }
            return;
        }
        const auto on_lanes = [&](Index first) {
            Small m = Small::load(a_, first, transposed);
            Small y = b != nullptr ? Small::load(*b, first) : Small::identity(n, n);
            Pack<T> determinant;
            const auto regular = triangle_ == 0 ? m.eliminate(y, determinant) : Pack<T>(0) == 0;
            const auto sure =
                m.substitute(y, triangle_ != 0 && (triangle_ == 'L') != transposed) && regular;
            y.store(x, first, a_.count);
            return sure;
        };
        for_each_matrix<T>(a_.count, a_.is_small() && k <= most_on_lanes, on_lanes, [&](Index i) {
            factor(i)
                .solve(b != nullptr ? b->dense(i) : Dense<T>::identity(n), transposed)
                .to_row_major(x + i * n * k);
        });
    }

private:
    Factored<T> factor(Index i) const {
        const Index n = a_.rows;
        const Index at = a_.own(i) * kept_size();
        if (kept_ != nullptr) {
            Factored<T> factors{0, {n, n}, {kept_ + at + n * n, kept_ + at + n * n + n}};
            std::copy_n(kept_ + at, n * n, factors.matrix.data());
            return factors;
        }
        if (triangle_ != 0) {
            Factored<T> factors{triangle_, a_.finite(i, a_.dense(i).weighted(triangle_ == 'L', 1,
                                                                             triangle_ == 'U'))};
            require_regular(a_, i, factors.matrix, factors);
            return factors;
        }
        const Dense<T> matrix = a_.finite(i, a_.dense(i));
        Factored<T> factors = Factored<T>::lu(matrix);
        require_regular(a_, i, matrix, factors);
        if (to_keep_ != nullptr) {
            std::copy(factors.pivots.begin(), factors.pivots.end(),
                      std::copy_n(factors.matrix.data(), n * n, to_keep_ + at));
        }
        return factors;
    }

    const MatrixBatch<T>& a_;
    char triangle_;
    T* to_keep_ = nullptr;
    const T* kept_ = nullptr;
};

/// Of (a + aᵀ)/2. `NumericError` unless that is positive definite.
template <class T>
void cholesky_factors(const MatrixBatch<T>& a, T* factors) {
    const auto on_lanes = [&](Index first) {
        auto l = SmallMatrices<T>::load(a, first).symmetric();
        const auto sure = l.cholesky();
        l.store(factors, first, a.count);
        return sure;
    };
    for_each_matrix<T>(a.count, a.is_small(), on_lanes, [&](Index i) {
        const Dense<T> matrix = a.finite(i, a.dense(i).symmetric());
        Factored<T> l{'L', matrix};
        if (const int order = factor_cholesky(l.matrix); order != 0) {
            a.refuse(i,
                     join({"the matrix is not positive definite, from its leading minor of order ",
                           order}));
        }
        if (is_singular(matrix, [&](Dense<T> b, bool /*transposed*/) {
                return l.solve(l.solve(std::move(b)), true);
            })) {
            a.refuse(i, "the matrix is not positive definite, but singular to rounding");
        }
        l.matrix.weighted(1, 1, 0).to_row_major(factors + i * a.size());
    });
}

/// With Φ for the lower triangle with half the diagonal, the gradient is the symmetric part of
/// L⁻ᵀ·Φ(Lᵀ·dL)·L⁻¹ (Murray, "Differentiation of the Cholesky decomposition").
template <class T>
void cholesky_gradients(const MatrixBatch<T>& l, const MatrixBatch<T>& dl, T* gradients) {
    using Small = SmallMatrices<T>;
    const auto on_lanes = [&](Index first) {
        Small adjoint = Small::load(dl, first);
        adjoint.cholesky_adjoint(Small::load(l, first));
        adjoint.symmetric().store(gradients, first, l.count);
        return Pack<T>(0) == 0;
    };
    for_each_matrix<T>(l.count, l.is_small(), on_lanes, [&](Index i) {
        const Factored<T> factor{'L', l.dense(i)};
        const Dense<T> phi =
            (factor.matrix.transposed() * dl.dense(i).weighted(1, 1, 0)).weighted(1, 0.5, 0);
        const Dense<T> s = factor.solve(factor.solve(phi, true).transposed(), true).symmetric();
        std::copy_n(s.data(), l.size(), gradients + i * l.size());
    });
}

/// A product as a fraction and a power of two, so that it cannot overflow on the way.
class LongProduct {
public:
    void operator*=(double factor) {
        int own = 0;
        int carried = 0;
        fraction_ = std::frexp(fraction_ * std::frexp(factor, &own), &carried);
        exponent_ += own + carried;
    }

    double value() const { return std::ldexp(fraction_, exponent_); }
    double sign() const { return fraction_ == 0 ? 0 : std::copysign(1.0, fraction_); }

    double log_abs() const {
        return std::abs(exponent_) < 1000
                   ? std::log(std::abs(value()))
                   : std::log(std::abs(fraction_)) + exponent_ * std::numbers::ln2;
    }

private:
    double fraction_ = 1;
    int exponent_ = 0;
};

template <class T>
LongProduct determinant_of(const Factored<T>& lu) {
    LongProduct product;
    for (int i = 0; i < lu.matrix.rows(); ++i) {
        product *= lu.pivots[i] != i + 1 ? -lu.matrix(i, i) : lu.matrix(i, i);
    }
    return product;
}

/// Writes each determinant to `values` or, if there are `signs`, the logarithm of its magnitude. If
/// it is `strict`, a matrix that is singular to rounding is a `NumericError`.
template <class T>
void determinants(const MatrixBatch<T>& a, bool strict, T* values, T* signs) {
    using Small = SmallMatrices<T>;
    const auto on_lanes = [&](Index first) {
        Small nothing(a.rows, 0);
        Small one(1, 1);
        const auto sure = Small::load(a, first).eliminate(nothing, one(0, 0));
        if (signs != nullptr) {
            const Pack<T> determinant = std::exchange(one(0, 0), math::sign(one(0, 0)));
            one.store(signs, first, a.count);
            one(0, 0) = math::log(math::abs(determinant));
        }
        one.store(values, first, a.count);
        return sure;
    };
    for_each_matrix<T>(a.count, a.is_small(), on_lanes, [&](Index i) {
        const Dense<T> matrix = a.finite(i, a.dense(i));
        const auto lu = Factored<T>::lu(matrix);
        if (strict) {
            require_regular(a, i, matrix, lu);
        }
        const LongProduct determinant = determinant_of(lu);
        values[i] = static_cast<T>(signs != nullptr ? determinant.log_abs() : determinant.value());
        if (signs != nullptr) {
            signs[i] = static_cast<T>(determinant.sign());
        }
    });
}

/// a = u·diag(s)·vh, for the derivatives of a determinant. Those of a diagonal matrix are products
/// of its other elements, which need no division.
template <class T>
class DiagonalForm {
public:
    explicit DiagonalForm(const Dense<T>& a)
        : parts_(a), sign_(determinant_of(Factored<T>::lu(parts_.u * parts_.vh)).sign()) {}

    Dense<T> cofactors() const {
        return around([&](Index i, Index j) { return i == j ? product_without(i, i) : 0; });
    }

    /// How the cofactors move as the matrix does along g.
    Dense<T> cofactor_slopes(const Dense<T>& g) const {
        const Dense<T> turned = parts_.u.transposed() * g * parts_.vh.transposed();
        const Index n = turned.rows();
        const bool divides = n > 0 && std::isnormal(product_without(n, n)) && parts_.s(n - 1) > 0;
        const double whole = product_without(n, n);
        const auto without = [&](Index i, Index j) {
            return divides ? whole / parts_.s(i) / parts_.s(j) : product_without(i, j);
        };
        return around([&](Index i, Index j) {
            double sum = i == j ? 0 : -turned(j, i) * without(i, j);
            for (Index k = 0; i == j && k < n; ++k) {
                sum += k == i ? 0 : turned(k, k) * without(i, k);
            }
            return sum;
        });
    }

private:
    double product_without(Index i, Index j) const {
        LongProduct product;
        for (Index k = 0; k < parts_.s.rows(); ++k) {
            product *= k == i || k == j ? 1 : parts_.s(k);
        }
        return sign_ * product.value();
    }

    template <class F>
    Dense<T> around(F middle) const {
        const auto element = [&](Index i, Index j) { return static_cast<T>(middle(i, j)); };
        return parts_.u * Dense<T>::tabulate(parts_.s.rows(), parts_.s.rows(), element) * parts_.vh;
    }

    SingularValues<T> parts_;
    double sign_;
};

/// The gradient of each determinant, which is its cofactors; or that of its logarithm, a⁻ᵀ.
template <class T>
void determinant_gradients(const MatrixBatch<T>& a, bool of_logarithm, T* gradients) {
    using Small = SmallMatrices<T>;
    const Index n = a.rows;
    const auto on_lanes = [&](Index first) {
        Small m = Small::load(a, first, true);
        Small y = Small::identity(n, n);
        Pack<T> determinant;
        const auto sure = m.eliminate(y, determinant);
        m.substitute(y, false);
        const Pack<T> factor = of_logarithm ? 1 : determinant;
        Small::tabulate(n, n, [&](Index i, Index j) {
            return factor * y(i, j);
        }).store(gradients, first, a.count);
        return sure;
    };
    for_each_matrix<T>(a.count, a.is_small(), on_lanes, [&](Index i) {
        const auto lu = Factored<T>::lu(a.dense(i));
        const Dense<T> inverse = lu.solve(Dense<T>::identity(n));
        const auto factor = static_cast<T>(of_logarithm ? 1 : determinant_of(lu).value());
        // However small a pivot is, it cancels in this product (Stewart, "On the adjugate matrix").
        if (of_logarithm || (std::isnormal(factor) && inverse.is_finite())) {
            std::transform(inverse.data(), inverse.data() + n * n, gradients + i * n * n,
                           [factor](T element) { return factor * element; });
        } else {
            DiagonalForm<T>(a.dense(i)).cofactors().to_row_major(gradients + i * n * n);
        }
    });
}

}}  // namespace xg::detail::XGRAD_ISA
