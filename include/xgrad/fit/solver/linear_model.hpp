// The linear model ‖J·p + r‖ of a least-squares problem, reduced by one QR to a triangle.
#pragma once

#include <xgrad/backend/cpu/lapack.hpp>
#include <xgrad/fit/solver/vectors.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

/// The upper triangular system R·p = b, as the rows of [R, b].
class Triangle {
public:
    explicit Triangle(std::size_t n = 0) : n_(n), rows_(n * (n + 1)) {}

    double* row(std::size_t i) { return &rows_[i * (n_ + 1)]; }
    const double* row(std::size_t i) const { return &rows_[i * (n_ + 1)]; }

    Vector targets() const {
        Vector b(n_);
        for (std::size_t i = 0; i < n_; ++i) {
            b[i] = row(i)[n_];
        }
        return b;
    }

    /// R⁻¹·v.
    Vector solve(Vector v) const {
        for (std::size_t i = n_; i-- > 0;) {
            v[i] = (v[i] - inner(row(i) + i + 1, v.data() + i + 1, n_ - i - 1)) / row(i)[i];
        }
        return v;
    }

    /// R⁻ᵀ·v.
    Vector solve_transposed(Vector v) const {
        for (std::size_t i = 0; i < n_; ++i) {
            v[i] /= row(i)[i];
            add_scaled(v.data() + i + 1, -v[i], row(i) + i + 1, n_ - i - 1);
        }
        return v;
    }

    /// The system with the equations `weight`·pᵢ = 0 added, made triangular again by Givens
    /// rotations. They are added in blocks, which stay in the cache while the rows stream past.
    Triangle damped(double weight) const {
        constexpr std::size_t block = 16;
        Triangle result = *this;
        Vector extra(block * (n_ + 1));
        for (std::size_t first = 0; first < n_; first += block) {
            multiply(extra, 0);
            for (std::size_t i = first; i < n_; ++i) {
                for (std::size_t k = 0; k < block && first + k <= i; ++k) {
                    double* other = &extra[k * (n_ + 1)];
                    other[i] = first + k == i ? weight : other[i];
                    rotate(result.row(i) + i, other + i, n_ + 1 - i);
                }
            }
        }
        return result;
    }

private:
    /// Rotates two rows so that b starts with 0.
    static void rotate(double* a, double* b, std::size_t n) {
        if (*b == 0) {
            return;
        }
        const double length = std::hypot(*a, *b);
        const double c = *a / length;
        const double s = *b / length;
        std::size_t i = 0;
        for (; i + 8 <= n; i += 8) {
            std::array<double, 8> u;
            std::array<double, 8> v;
#pragma GCC unroll 8
            for (std::size_t k = 0; k < 8; ++k) {
                u[k] = c * a[i + k] + s * b[i + k];
                v[k] = c * b[i + k] - s * a[i + k];
            }
#pragma GCC unroll 8
            for (std::size_t k = 0; k < 8; ++k) {
                a[i + k] = u[k];
            }
#pragma GCC unroll 8
            for (std::size_t k = 0; k < 8; ++k) {
                b[i + k] = v[k];
            }
        }
        for (; i < n; ++i) {
            const double u = c * a[i] + s * b[i];
            b[i] = c * b[i] - s * a[i];
            a[i] = u;
        }
    }

    std::size_t n_;
    Vector rows_;
};

class LinearModel {
public:
    /// `qr` is the R of [J, r]. Steps are measured with each parameter times its `scale`, and those
    /// whose scale is 0 are left out. A column depends on the others if it lies within the angle
    /// `tolerance` of their span.
    LinearModel(const Dense<double>& qr, const Vector& scale, double tolerance) : scale_(scale) {
        const Index n = std::ssize(scale);
        Vector norms(scale.size());
        for (Index j = 0; j < n; ++j) {
            norms[j] = length_of(qr.data() + j * (n + 1), j + 1);
            if (scale[j] > 0 && norms[j] > 0) {
                columns_.push_back(j);
            }
        }
        const Index k = std::ssize(columns_);
        Dense<double> a(n + 1, k + 1);
        for (Index j = 0; j <= k; ++j) {
            for (Index i = 0; i <= n; ++i) {
                a(i, j) = j < k ? qr(i, columns_[j]) / norms[columns_[j]] : -qr(i, n);
            }
        }
        if (k < n) {
            a = Reflections(std::move(a)).r();
        }
        rank_ = columns_.size();
        read(a);
        if (!(least_singular_value() > 10 * tolerance)) {
            pivot(a, tolerance);
            read(a);
        }
        for (std::size_t i = 0; i < rank_; ++i) {
            for (std::size_t j = i; j < columns_.size(); ++j) {
                plain_.row(i)[j] *= norms[columns_[j]] / scale[columns_[j]];
            }
        }
    }

    int rank() const { return static_cast<int>(rank_); }

    /// The norm of the part of r that a full step would remove.
    double removable() const { return length_of(plain_.targets()); }

    /// The best step whose scaled length is about `radius` or less. Its damping comes from Newton's
    /// method on the reciprocal of that length, which converges from below; the `damping` that is
    /// passed in is a first guess.
    Vector step(double radius, double& damping) {
        const double guess = damping;
        double least = 0;
        damping = 0;
        Vector p;
        for (int round = 0; round < 30; ++round) {
            // A trace of damping picks the shortest of the steps that are equally good.
            const double weight =
                rank_ < columns_.size() && damping == 0 ? 1e-9 * least_pivot() : std::sqrt(damping);
            damped_ = weight > 0 ? plain_.damped(weight) : plain_;
            p = damped_.solve(damped_.targets());
            const double length = length_of(p);
            if (!(length > 1.1 * radius || (damping > least && length < 0.9 * radius))) {
                break;
            }
            Vector unit = p;
            multiply(unit, 1 / length);
            const double slope = length_of(damped_.solve_transposed(std::move(unit)));
            least = std::max(least, damping + (length / radius - 1) / slope / slope);
            damping = round == 0 ? std::max(least, guess) : least;
        }
        return unscaled(p);
    }

    /// What the latest step would gain if r grew by e, given Jᵀe.
    Vector response(const Vector& gradient) const {
        Vector v(columns_.size());
        for (std::size_t j = 0; j < v.size(); ++j) {
            v[j] = -gradient[columns_[j]] / scale_[columns_[j]];
        }
        return unscaled(damped_.solve(damped_.solve_transposed(std::move(v))));
    }

    /// (JᵀJ)⁻¹ times factor², where the columns that are not left out have full rank.
    Dense<double> inverse(double factor) const {
        const Index k = std::ssize(columns_);
        Dense<double> r(k, k);
        Dense<double> identity(k, k);
        for (Index i = 0; i < k; ++i) {
            identity(i, i) = factor;
            for (Index j = i; j < k; ++j) {
                r(i, j) = plain_.row(i)[j];
            }
        }
        const Dense<double> half = Factored<double>{'U', std::move(r)}.solve(std::move(identity));
        Dense<double> root(std::ssize(scale_), k);
        for (Index j = 0; j < k; ++j) {
            for (Index i = 0; i <= j; ++i) {
                root(columns_[i], j) = half(i, j) / scale_[columns_[i]];
            }
        }
        return root * root.transposed();
    }

private:
    void read(const Dense<double>& a) {
        plain_ = Triangle(columns_.size());
        for (Index j = 0; j < a.cols(); ++j) {
            for (Index i = 0; i <= j && i < rank(); ++i) {
                plain_.row(i)[j] = a(i, j);
            }
        }
    }

    /// An estimate from a round of inverse iteration.
    double least_singular_value() const {
        Vector v(columns_.size());
        for (std::size_t i = 0; i < v.size(); ++i) {
            v[i] = std::cos(static_cast<double>(1 + i * i % 101));
        }
        v = plain_.solve_transposed(std::move(v));
        multiply(v, 1 / length_of(v));
        return 1 / length_of(plain_.solve(std::move(v)));
    }

    double least_pivot() const {
        double least = 1;
        for (std::size_t i = 0; i < rank_; ++i) {
            least = std::min(least, std::abs(plain_.row(i)[i]));
        }
        return least;
    }

    /// Makes `a` triangular again by Householder reflections, each time on the column that has most
    /// left, until none has more than the tolerance.
    void pivot(Dense<double>& a, double tolerance) {
        const Index k = std::ssize(columns_);
        for (Index i = 0; i < k; ++i) {
            const auto rest = static_cast<std::size_t>(k - i);
            Index best = i;
            double most = 0;
            for (Index j = i; j < k; ++j) {
                const double left = inner(&a(i, j), &a(i, j), rest);
                best = left > most ? j : best;
                most = std::max(most, left);
            }
            if (!(most > tolerance * tolerance)) {
                rank_ = i;
                return;
            }
            for (Index row = 0; row < k; ++row) {
                std::swap(a(row, i), a(row, best));
            }
            std::swap(columns_[i], columns_[best]);
            const double diagonal = -std::copysign(std::sqrt(most), a(i, i));
            a(i, i) -= diagonal;
            for (Index j = i + 1; j <= k; ++j) {
                add_scaled(&a(i, j), inner(&a(i, i), &a(i, j), rest) / (diagonal * a(i, i)),
                           &a(i, i), rest);
            }
            a(i, i) = diagonal;
        }
    }

    Vector unscaled(const Vector& p) const {
        Vector result(scale_.size());
        for (std::size_t j = 0; j < p.size(); ++j) {
            result[columns_[j]] = p[j] / scale_[columns_[j]];
        }
        return result;
    }

    Vector scale_;
    std::vector<Index> columns_;  // the parameter behind each column of the triangles
    std::size_t rank_ = 0;
    Triangle plain_;   // its rows from `rank_` on are 0
    Triangle damped_;  // that of the latest step
};

}}  // namespace xg::detail::XGRAD_ISA
