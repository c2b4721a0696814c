// What Eigen needs to know of a scalar type, and how it mixes with plain numbers.
#pragma once

#include <xgrad/scalar/number.hpp>

#include <Eigen/Core>

namespace xg::detail { inline namespace XGRAD_ISA {

template <class N>
using PlainOf = decltype(value_of(std::declval<N>()));

/// A number of ours, and the plain type within it.
template <class N, class Plain>
concept Mixing = ScalarNumber<N> && std::same_as<Plain, PlainOf<N>>;

template <class Matrix>
using TraitsOf = Eigen::internal::traits<std::remove_cvref_t<Matrix>>;

template <class Matrix>
concept OfOurNumbers = ScalarNumber<typename TraitsOf<Matrix>::Scalar>;

}}  // namespace xg::detail::XGRAD_ISA

template <xg::detail::ScalarNumber N>
struct Eigen::NumTraits<N> : NumTraits<xg::detail::PlainOf<N>> {
    using Real = N;
    using NonInteger = N;
    using Nested = N;
    using Literal = N;

    enum : std::uint8_t { RequireInitialization = 1, ReadCost = 3, AddCost = 8, MulCost = 8 };

    static N epsilon() { return Plain::epsilon(); }
    static N dummy_precision() { return Plain::dummy_precision(); }
    static N highest() { return Plain::highest(); }
    static N lowest() { return Plain::lowest(); }
    static N infinity() { return Plain::infinity(); }
    // NOLINTNEXTLINE(readability-identifier-naming): the name is Eigen's
    static N quiet_NaN() { return Plain::quiet_NaN(); }

private:
    using Plain = NumTraits<xg::detail::PlainOf<N>>;
};

template <class N, class Plain, class Op>
    requires xg::detail::Mixing<N, Plain>
struct Eigen::ScalarBinaryOpTraits<N, Plain, Op> {
    using ReturnType = N;
};

template <class Plain, class N, class Op>
    requires xg::detail::Mixing<N, Plain>
struct Eigen::ScalarBinaryOpTraits<Plain, N, Op> {
    using ReturnType = N;
};

/// Eigen's blocked products take only one scalar type, and start threads, which have no tape. So
/// these go element by element.
template <class Lhs, class Rhs>
    requires xg::detail::OfOurNumbers<Lhs> || xg::detail::OfOurNumbers<Rhs>
struct Eigen::internal::product_type<Lhs, Rhs> {
    static constexpr int value = xg::detail::TraitsOf<Lhs>::RowsAtCompileTime == 1 &&
                                         xg::detail::TraitsOf<Rhs>::ColsAtCompileTime == 1
                                     ? InnerProduct
                                     : CoeffBasedProductMode;
    static constexpr int ret = value;
};
