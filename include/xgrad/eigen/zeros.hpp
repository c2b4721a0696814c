// Where Eigen skips work on a zero, it would drop that zero's derivative. These do the work.
#pragma once

#include <xgrad/eigen/traits.hpp>

#include <Eigen/Householder>

namespace xg::detail { inline namespace XGRAD_ISA {

/// Solves a triangular system in place.
template <int mode, int order>
struct Substitution {
    template <class A, class B>
    static void run(Eigen::Index size, const A* a, Eigen::Index stride, B* x) {
        constexpr bool lower = (mode & Eigen::Lower) != 0;
        const auto at = [&](Eigen::Index i, Eigen::Index j) -> const A& {
            return order == Eigen::RowMajor ? a[i * stride + j] : a[j * stride + i];
        };
        for (Eigen::Index step = 0; step < size; ++step) {
            const Eigen::Index i = lower ? step : size - 1 - step;
            for (Eigen::Index j = lower ? 0 : i + 1; j < (lower ? i : size); ++j) {
                x[i] -= at(i, j) * x[j];
            }
            if ((mode & Eigen::UnitDiag) == 0) {
                x[i] /= at(i, i);
            }
        }
    }
};

}}  // namespace xg::detail::XGRAD_ISA

template <class A, xg::detail::ScalarNumber B, class Size, int mode, bool conjugate>
struct Eigen::internal::triangular_solve_vector<A, B, Size, Eigen::OnTheLeft, mode, conjugate,
                                                Eigen::RowMajor>
    : xg::detail::Substitution<mode, RowMajor> {};

template <class A, xg::detail::ScalarNumber B, class Size, int mode, bool conjugate>
struct Eigen::internal::triangular_solve_vector<A, B, Size, Eigen::OnTheLeft, mode, conjugate,
                                                Eigen::ColMajor>
    : xg::detail::Substitution<mode, ColMajor> {};

/// The QR decompositions reflect their columns as blocks. Eigen leaves one as it is if it is
/// already zero below the diagonal; this reflects it, as Eigen does the columns nearby.
template <class Xpr, int block_rows, int block_cols, bool panel>
    requires xg::detail::OfOurNumbers<Xpr>
class Eigen::BlockImpl<Xpr, block_rows, block_cols, panel, Eigen::Dense>
    : public Eigen::internal::BlockImpl_dense<Xpr, block_rows, block_cols, panel> {
    using Number = typename xg::detail::TraitsOf<Xpr>::Scalar;

public:
    using Base = Eigen::internal::BlockImpl_dense<Xpr, block_rows, block_cols, panel>;
    EIGEN_INHERIT_ASSIGNMENT_OPERATORS(BlockImpl)

    template <class... Place>
    BlockImpl(Xpr& xpr, Eigen::Index first, Place... place) : Base(xpr, first, place...) {}

    // NOLINTNEXTLINE(readability-identifier-naming): the name is Eigen's
    void makeHouseholderInPlace(Number& tau, Number& beta) {
        const Number first = this->coeff(0);
        const Number squares = this->squaredNorm();
        if (this->size() == 1 || squares <= std::numeric_limits<Number>::min()) {
            Base::makeHouseholderInPlace(tau, beta);
            return;
        }
        beta = first >= 0 ? -sqrt(squares) : sqrt(squares);
        this->tail(this->size() - 1) /= first - beta;
        tau = (beta - first) / beta;
    }
};
