// Newton's method for r(x) = 0, on plain doubles.
//
// A step is shortened until the next one, by the same Jacobian, would be shorter than it
// (Deuflhard, "Newton methods for nonlinear problems"). That test does not depend on the equations'
// units.
#pragma once

#include <xgrad/backend/cpu/lapack.hpp>
#include <xgrad/ode/equations.hpp>

namespace xg {

struct RootOptions {
    double rtol = 1e-9;  ///< Newton's step from the result is within atol + rtol·|x|
    double atol = 1e-12;
    std::int64_t max_iterations = 200;
};

}  // namespace xg

namespace xg::detail::equations { inline namespace XGRAD_ISA {

class Newton {
    using Matrix = Dense<double>;

public:
    /// `values` are the n of a guess, and then the parameters.
    Newton(const Equations& f, const Vector& values, Index n)
        : field_(Inputs(values, n, 1).field_of(f)),
          jacobian_(f, values, n),
          x_(Matrix::from_row_major(values.data(), n, 1)),
          r_(residuals(x_)) {}

    /// It goes on while that gains digits, and only then asks whether the tolerances are met.
    const Matrix& solve(const RootOptions& options) {
        for (std::int64_t count = 0; residual() != 0; ++count) {
            const Matrix j = slopes();
            if (!r_.is_finite()) {
                give_up(count, "the residuals are NaN or infinite");
            }
            const auto lu = Factored<double>::lu(j);
            const Matrix step = lu.solve(r_);
            const bool has_step = j.is_finite() && step.is_finite();
            const bool is_close = has_step && is_within(step, options.rtol, options.atol);
            if (has_step && is_within(step, 2 * std::numeric_limits<double>::epsilon(), 0)) {
                break;
            }
            const bool moved =
                count < options.max_iterations &&
                ((has_step && follow(lu, step, is_close ? 1 : 1e-60)) || (!is_close && descend(j)));
            if (!moved && is_close) {
                break;
            }
            if (!moved) {
                give_up(count, count == options.max_iterations
                                   ? "that is max_iterations"
                                   : "no step reduces it; there may be no root near this guess");
            }
        }
        return x_;
    }

    /// The Jacobian where it stands.
    Matrix slopes() {
        Matrix j(x_.rows(), x_.rows());
        jacobian_(0, x_.data(), j.data());
        return j;
    }

    const Matrix& residuals() const { return r_; }

private:
    Matrix residuals(const Matrix& x) const {
        Matrix r(x.rows(), 1);
        field_(0, x.data(), r.data());
        return r;
    }

    template <class Weight>
    static double norm(const Matrix& v, Weight weight) {
        double length = 0;
        for (Index i = 0; i < v.rows(); ++i) {
            length = std::hypot(length, v(i) * weight(i));
        }
        return length;
    }

    static double norm(const Matrix& v) {
        return norm(v, [](Index /*i*/) { return 1; });
    }

    double residual() const { return norm(r_); }

    bool is_within(const Matrix& step, double rtol, double atol) const {
        return std::equal(
            step.data(), step.data() + step.rows(), x_.data(),
            [&](double change, double x) { return std::abs(change) <= atol + rtol * std::abs(x); });
    }

    /// Moves back by a share of a step, if the residuals there are finite and `are_better`.
    template <class Test>
    bool try_move(const Matrix& step, double share, Test are_better) {
        Matrix x = x_;
        step.add_to(x.data(), -share);
        Matrix r = residuals(x);
        const bool moves = x.is_finite() && r.is_finite() && are_better(r);
        if (moves) {
            x_ = std::move(x);
            r_ = std::move(r);
        }
        return moves;
    }

    bool follow(const Factored<double>& lu, const Matrix& step, double least_share) {
        const double floor = 1e-6 * norm(step);
        const auto weight = [&](Index i) {
            return 1 / (std::abs(x_(i)) + std::abs(step(i)) + floor);
        };
        double share = 1;
        const auto are_better = [&](const Matrix& r) {
            return norm(lu.solve(r), weight) < (1 - share / 4) * norm(step, weight);
        };
        while (share >= least_share && !try_move(step, share, are_better)) {
            share /= 2;
        }
        return share >= least_share;
    }

    /// Levenberg's step, for where the Jacobian is singular, or nearly.
    bool descend(const Matrix& j) {
        const Matrix squares = j.transposed() * j;
        const Matrix gradient = j.transposed() * r_;
        const auto are_better = [&](const Matrix& r) { return norm(r) < 0.999 * residual(); };
        double size = 0;
        for (Index i = 0; i < j.rows(); ++i) {
            size = std::max(size, squares(i, i));
        }
        for (int power = -8; power <= 4; ++power) {
            Matrix damped = squares;
            Matrix::identity(j.rows()).add_to(damped.data(), size * std::pow(10, power));
            if (try_move(Factored<double>::lu(damped).solve(gradient), 1, are_better)) {
                return true;
            }
        }
        return false;
    }

    [[noreturn]] void give_up(std::int64_t count, const char* why) const {
        fail<NumericError>({"root: stopped with a residual of ", residual(), " after ", count,
                            " iterations: ", why});
    }

    Field field_;
    Jacobian jacobian_;
    Matrix x_;
    Matrix r_;
};

}}  // namespace xg::detail::equations::XGRAD_ISA
