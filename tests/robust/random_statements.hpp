// Statements drawn at compile time from every elementwise op, each fused and cut up in two ways.
#pragma once

#include <xgrad/xgrad.hpp>

namespace test::statements {

using V = xg::Var<double>;

// Each op is kept inside its domain. Jumps are moved off the values that rounding decides.
inline constexpr std::tuple unary{
    [](auto x) { return xg::abs(x); },
    [](auto x) { return xg::acos(0.9 * xg::cos(x)); },
    [](auto x) { return xg::asin(0.9 * xg::sin(x)); },
    [](auto x) { return xg::atan(xg::expm1(x)); },
    [](auto x) { return xg::log(xg::cosh(x)); },
    [](auto x) { return xg::erf(-x); },
    [](auto x) { return xg::tan(xg::erfc(x) / 2); },
    [](auto x) { return xg::floor(x + 0.123); },
    [](auto x) { return xg::gelu(x); },
    [](auto x) { return xg::lgamma(xg::softplus(x) + 1); },
    [](auto x) { return xg::log1p(xg::exp(x)); },
    [](auto x) { return xg::rsqrt(xg::relu(x) + 1); },
    [](auto x) { return xg::sinh(xg::sigmoid(x)); },
    [](auto x) { return xg::sign(x + 0.123); },
    [](auto x) { return xg::silu(xg::leaky_relu(x, 0.3)); },
    [](auto x) { return xg::sqrt(xg::square(x) + 1); },
    [](auto x) { return xg::tanh(x) * xg::isfinite(x) + xg::isnan(x); }};

inline constexpr std::tuple binary{
    [](auto a, auto b) { return a + b; },
    [](auto a, auto b) { return a - b; },
    [](auto a, auto b) { return a * b; },
    [](auto a, auto b) { return a / (xg::abs(b) + 1); },
    [](auto a, auto b) { return xg::atan2(a, xg::abs(b) + 1); },
    [](auto a, auto b) { return xg::hypot(a, b); },
    [](auto a, auto b) { return xg::logaddexp(a, b); },
    [](auto a, auto b) { return xg::maximum(a, b); },
    [](auto a, auto b) { return xg::minimum(a, b); },
    [](auto a, auto b) { return xg::pow(xg::abs(a) + 0.5, b); },
    [](auto a, auto b) { return xg::xlogy(a, xg::abs(b) + 0.5); },
    [](auto a, auto b) { return xg::clip(a, -0.777, xg::abs(b) + 0.123); },
    [](auto a, auto b) { return xg::where(a > 0.123, xg::log(a), b); },
    [](auto a, auto b) { return (a < 0.123 || b >= 0.777) && !(xg::equal(a, 9) || b <= -0.777); }};

enum class Cut : std::uint8_t { nowhere, somewhere, everywhere };

constexpr std::uint64_t mix(std::uint64_t seed) {
    seed = (seed + 0x9e3779b97f4a7c15) * 0xbf58476d1ce4e5b9;
    return (seed ^ seed >> 29) >> 3;
}

/// The subtree of a seed. `op` picks its top op, and those below are random.
template <Cut cut, std::uint64_t seed, int depth, std::size_t op = mix(seed) % 31>
auto tree(std::span<const V, 3> operands) {
    static_assert(std::tuple_size_v<decltype(unary)> + std::tuple_size_v<decltype(binary)> == 31);
    const auto child = [&]<std::uint64_t below>() {
        auto result = tree<cut, mix(below), depth - 1>(operands);
        if constexpr (cut == Cut::everywhere ||
                      (cut == Cut::somewhere && mix(below + 2) % 2 == 0)) {
            return result.eval();
        } else {
            return result;
        }
    };
    if constexpr (depth == 0) {
        return operands[seed % 3];
    } else if constexpr (op < 17) {
        return std::get<op>(unary)(child.template operator()<seed>());
    } else {
        return std::get<op - 17>(binary)(child.template operator()<seed>(),
                                         child.template operator()<seed + 1>());
    }
}

using Statement = V (*)(std::span<const V, 3>, Cut);

template <std::size_t op>
V statement(std::span<const V, 3> operands, Cut cut) {
    return cut == Cut::nowhere     ? tree<Cut::nowhere, 7 * op, 2, op>(operands).eval()
           : cut == Cut::somewhere ? tree<Cut::somewhere, 7 * op, 2, op>(operands).eval()
                                   : tree<Cut::everywhere, 7 * op, 2, op>(operands).eval();
}

/// One with each op on top.
inline constexpr auto all = []<std::size_t... op>(std::index_sequence<op...>) {
    return std::array<Statement, sizeof...(op)>{statement<op>...};
}(std::make_index_sequence<31>{});

}  // namespace test::statements
