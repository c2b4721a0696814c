// allclose: comparing arrays within a tolerance.
#pragma once

#include <xgrad/graph/operand_traits.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

/// The elements of any operand, as doubles in row-major order.
template <class A>
std::vector<double> doubles_of(const A& operand) {
    if constexpr (Native<A>) {
        const auto values = operand.value().to_vector();
        return {values.begin(), values.end()};
    } else {
        return Tensor<double>(operand).to_vector();
    }
}

}}  // namespace xg::detail::XGRAD_ISA

namespace xg { inline namespace XGRAD_ISA {

/// Whether |a - b| ≤ atol + rtol·|b| for every element, of whatever type. A NaN is close to
/// nothing, and an infinity only to itself. `ShapeError` if the shapes differ.
template <detail::ArrayLike A, detail::ArrayLike B>
bool allclose(const A& a, const B& b, double rtol = 1e-5, double atol = 1e-8) {
    detail::require_shape("allclose", "b", a.shape(), b.shape());
    const std::vector<double> left = detail::doubles_of(a);
    const std::vector<double> right = detail::doubles_of(b);
    return std::equal(left.begin(), left.end(), right.begin(), [&](double x, double y) {
        return x == y || (std::isfinite(x - y) && std::abs(x - y) <= atol + rtol * std::abs(y));
    });
}

}}  // namespace xg::XGRAD_ISA
