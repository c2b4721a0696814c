// The elementwise ops that all others are written with: arithmetic, comparisons, and the functions
// of xg::math. Their `partials` use only each other, so derivatives of any order stay among them.
// `source` is how the GPU computes one.
#pragma once

#include <xgrad/math/chain_rule.hpp>
#include <xgrad/math/functions.hpp>

#include <numbers>
#include <string_view>
#include <tuple>

namespace xg::detail::ops { inline namespace XGRAD_ISA {

/// The chain rule's product. Zero wins in its value, and yet its partials are a product's, or
/// curvature would be lost wherever an adjoint is 0.
struct Chain {
    static constexpr std::string_view name = "chain";
    static constexpr std::string_view source = "$0 == 0 || $1 == 0 ? 0 : $0 * $1";
    static constexpr int cost = 1;
    static auto value(auto a, auto b) { return chained(a, b); }
    static auto partials(auto /*y*/, auto a, auto b) { return std::tuple{b, a}; }
};

struct Add {
    static constexpr std::string_view name = "add";
    static constexpr std::string_view source = "$0 + $1";
    static constexpr Linearity linearity = Linearity::joint;
    static constexpr int cost = 1;
    static auto value(auto a, auto b) { return a + b; }
    static auto partials(auto /*y*/, auto /*a*/, auto /*b*/) {
        return std::tuple{math::one, math::one};
    }
};

struct Subtract {
    static constexpr std::string_view name = "subtract";
    static constexpr std::string_view source = "$0 - $1";
    static constexpr Linearity linearity = Linearity::joint;
    static constexpr int cost = 1;
    static auto value(auto a, auto b) { return a - b; }
    static auto partials(auto /*y*/, auto /*a*/, auto /*b*/) {
        return std::tuple{math::one, math::minus_one};
    }
};

struct Multiply {
    static constexpr std::string_view name = "multiply";
    static constexpr std::string_view source = "$0 * $1";
    static constexpr Linearity linearity = Linearity::each;
    static constexpr int cost = 1;
    static auto value(auto a, auto b) { return a * b; }
    static auto partials(auto /*y*/, auto a, auto b) { return std::tuple{b, a}; }
};

struct Divide {
    static constexpr std::string_view name = "divide";
    static constexpr std::string_view source = "$0 / $1";
    static constexpr Linearity linearity = Linearity::first;
    static constexpr int cost = 4;
    static auto value(auto a, auto b) { return a / b; }
    static auto partials(auto y, auto /*a*/, auto b) { return std::tuple{1 / b, -y / b}; }
};

struct Negate {
    static constexpr std::string_view name = "negate";
    static constexpr std::string_view source = "-$0";
    static constexpr Linearity linearity = Linearity::joint;
    static constexpr int cost = 1;
    static auto value(auto x) { return -x; }
    static auto partials(auto /*y*/, auto /*x*/) { return std::tuple{math::minus_one}; }
};

struct Square {
    static constexpr std::string_view name = "square";
    static constexpr int cost = 1;
    static auto value(auto x) { return x * x; }
    static auto partials(auto /*y*/, auto x) { return std::tuple{x + x}; }
};

struct Sqrt {
    static constexpr std::string_view name = "sqrt";
    static constexpr std::string_view source = "sqrt($0)";
    static constexpr int cost = 5;
    static auto value(auto x) { return math::sqrt(x); }
    static auto partials(auto y, auto /*x*/) { return std::tuple{0.5 / y}; }
};

// d/dx = p·xᵖ⁻¹, taken as 0 at p = 0. d/dp = y·log(x), taken as 0 at x = 0, p ≥ 0.
struct Pow {
    static constexpr std::string_view name = "pow";
    static constexpr std::string_view source = "pow($0, $1)";
    static constexpr int cost = 40;
    static auto value(auto x, auto p) { return math::pow(x, p); }
    static auto partials(auto y, auto x, auto p) {
        return std::tuple{chained(p, math::pow(x, p - 1)),
                          math::only_if(x != 0 || p < 0, y * math::log(x))};
    }
};

struct Hypot {
    static constexpr std::string_view name = "hypot";
    static constexpr std::string_view source = "hypot($0, $1)";
    static auto value(auto a, auto b) { return math::hypot(a, b); }
    static auto partials(auto y, auto a, auto b) {
        return std::tuple{math::only_if(y != 0, a / y), math::only_if(y != 0, b / y)};
    }
};

struct Exp {
    static constexpr std::string_view name = "exp";
    static constexpr std::string_view source = "exp($0)";
    static auto value(auto x) { return math::exp(x); }
    static auto partials(auto y, auto /*x*/) { return std::tuple{y}; }
};

struct Expm1 {
    static constexpr std::string_view name = "expm1";
    static constexpr std::string_view source = "expm1($0)";
    static auto value(auto x) { return math::expm1(x); }
    static auto partials(auto /*y*/, auto x) { return std::tuple{math::exp(x)}; }
};

struct Log {
    static constexpr std::string_view name = "log";
    static constexpr std::string_view source = "log($0)";
    static auto value(auto x) { return math::log(x); }
    static auto partials(auto /*y*/, auto x) { return std::tuple{1 / x}; }
};

struct Log1p {
    static constexpr std::string_view name = "log1p";
    static constexpr std::string_view source = "log1p($0)";
    static auto value(auto x) { return math::log1p(x); }
    static auto partials(auto /*y*/, auto x) { return std::tuple{1 / (1 + x)}; }
};

struct Sinh {
    static constexpr std::string_view name = "sinh";
    static constexpr std::string_view source = "sinh($0)";
    static auto value(auto x) { return math::sinh(x); }
    static auto partials(auto /*y*/, auto x) { return std::tuple{math::cosh(x)}; }
};

struct Cosh {
    static constexpr std::string_view name = "cosh";
    static constexpr std::string_view source = "cosh($0)";
    static auto value(auto x) { return math::cosh(x); }
    static auto partials(auto /*y*/, auto x) { return std::tuple{math::sinh(x)}; }
};

struct Tanh {
    static constexpr std::string_view name = "tanh";
    static constexpr std::string_view source = "tanh($0)";
    static auto value(auto x) { return math::tanh(x); }
    static auto partials(auto y, auto /*x*/) { return std::tuple{1 - y * y}; }
};

struct Erf {
    static constexpr std::string_view name = "erf";
    static constexpr std::string_view source = "erf($0)";
    static constexpr int cost = 40;
    static auto value(auto x) { return math::erf(x); }
    static auto partials(auto /*y*/, auto x) {
        return std::tuple{2 * std::numbers::inv_sqrtpi * math::exp(-x * x)};
    }
};

struct Erfc {
    static constexpr std::string_view name = "erfc";
    static constexpr std::string_view source = "erfc($0)";
    static constexpr int cost = 50;
    static auto value(auto x) { return math::erfc(x); }
    static auto partials(auto /*y*/, auto x) {
        return std::tuple{-2 * std::numbers::inv_sqrtpi * math::exp(-x * x)};
    }
};

struct Lgamma {
    static constexpr std::string_view name = "lgamma";
    static constexpr std::string_view source = "lgamma($0)";
    static constexpr int cost = 50;
    static auto value(auto x) { return math::lgamma(x); }
    static auto partials(auto /*y*/, auto x) { return std::tuple{math::digamma(x)}; }
};

struct Sin {
    static constexpr std::string_view name = "sin";
    static constexpr std::string_view source = "sin($0)";
    static auto value(auto x) { return math::sin(x); }
    static auto partials(auto /*y*/, auto x) { return std::tuple{math::cos(x)}; }
};

struct Cos {
    static constexpr std::string_view name = "cos";
    static constexpr std::string_view source = "cos($0)";
    static auto value(auto x) { return math::cos(x); }
    static auto partials(auto /*y*/, auto x) { return std::tuple{-math::sin(x)}; }
};

struct Tan {
    static constexpr std::string_view name = "tan";
    static constexpr std::string_view source = "tan($0)";
    static auto value(auto x) { return math::tan(x); }
    static auto partials(auto y, auto /*x*/) { return std::tuple{1 + y * y}; }
};

struct Asin {
    static constexpr std::string_view name = "asin";
    static constexpr std::string_view source = "asin($0)";
    static auto value(auto x) { return math::asin(x); }
    static auto partials(auto /*y*/, auto x) { return std::tuple{math::rsqrt((1 - x) * (1 + x))}; }
};

struct Acos {
    static constexpr std::string_view name = "acos";
    static constexpr std::string_view source = "acos($0)";
    static auto value(auto x) { return math::acos(x); }
    static auto partials(auto /*y*/, auto x) { return std::tuple{-math::rsqrt((1 - x) * (1 + x))}; }
};

struct Atan {
    static constexpr std::string_view name = "atan";
    static constexpr std::string_view source = "atan($0)";
    static auto value(auto x) { return math::atan(x); }
    static auto partials(auto /*y*/, auto x) { return std::tuple{1 / (1 + x * x)}; }
};

struct Atan2 {
    static constexpr std::string_view name = "atan2";
    static constexpr std::string_view source = "atan2($0, $1)";
    static constexpr int cost = 30;
    static auto value(auto y, auto x) { return math::atan2(y, x); }
    static auto partials(auto /*result*/, auto y, auto x) {
        const auto r = math::hypot(x, y);
        return std::tuple{math::only_if(r != 0, x / r / r), math::only_if(r != 0, -y / r / r)};
    }
};

struct Softplus {
    static constexpr std::string_view name = "softplus";
    static constexpr std::string_view source = "($0 < 0 ? 0 : $0) + log1p(exp(-fabs($0)))";
    static constexpr int cost = 40;
    static auto value(auto x) { return math::softplus(x); }
    static auto partials(auto /*y*/, auto x) { return std::tuple{math::sigmoid(x)}; }
};

struct Abs {
    static constexpr std::string_view name = "abs";
    static constexpr std::string_view source = "fabs($0)";
    static constexpr int cost = 1;
    static auto value(auto x) { return math::abs(x); }
    static auto partials(auto /*y*/, auto x) {
        return std::tuple{math::only_if(x != 0, math::sign(x))};
    }
};

struct Floor {
    static constexpr std::string_view name = "floor";
    static constexpr std::string_view source = "floor($0)";
    static constexpr int cost = 1;
    static auto value(auto x) { return math::floor(x); }
    static auto partials(auto /*y*/, auto /*x*/) { return std::tuple{math::zero}; }
};

struct Where {
    static constexpr std::string_view name = "where";
    static constexpr std::string_view source = "$0 != 0 ? $1 : $2";
    static constexpr int cost = 2;
    static auto value(auto condition, auto a, auto b) { return math::where(condition != 0, a, b); }
    static auto partials(auto /*y*/, auto condition, auto /*a*/, auto /*b*/) {
        return std::tuple{math::zero, math::only_if(condition != 0), math::only_if(condition == 0)};
    }
};

/// The nth derivative of `digamma`.
struct Polygamma {
    static constexpr std::string_view name = "polygamma";
    static constexpr std::string_view source = "polygamma($0, $1)";
    static constexpr int cost = 400;
    template <class N>
    static N value(N n, N x) {
        if constexpr (ScalarNumber<N>) {
            return ScalarRule<N>::template apply<Polygamma>(n, x);
        } else {
            using simd::polygamma;
            return on_values(
                [](auto k, auto at) { return static_cast<decltype(at)>(polygamma(k, at)); }, n, x);
        }
    }
    static auto partials(auto /*y*/, auto n, auto x) {
        return std::tuple{math::zero, value(n + 1, x)};
    }
};

struct Digamma {
    static constexpr std::string_view name = "digamma";
    static constexpr std::string_view source = "digamma($0)";
    static constexpr int cost = 50;
    static auto value(auto x) { return math::digamma(x); }
    template <class N>
    static auto partials(N /*y*/, N x) {
        return std::tuple{Polygamma::value(N(1), x)};
    }
};

/// The sigmoid within a derivative. Its slope takes a second exponential, and so keeps its digits
/// where 1 - y has lost them.
struct Logistic {
    static constexpr std::string_view name = "logistic";
    static constexpr std::string_view source = "1 / (1 + exp(-$0))";
    static auto value(auto x) { return math::sigmoid(x); }
    static auto partials(auto y, auto x) { return std::tuple{y * math::sigmoid(-x)}; }
};

/// The op that gives 1 where `Condition::holds` and 0 elsewhere.
template <class Condition>
struct Test {
    static constexpr int cost = 1;
    static auto value(auto... x)
        requires requires { Condition::holds(x...); }
    {
        return math::where(Condition::holds(x...), 1, 0);
    }
    template <class... N>
    static auto partials(auto /*y*/, N... /*x*/) {
        return std::array<Zero, sizeof...(N)>{};
    }
};

struct Less : Test<Less> {
    static constexpr std::string_view name = "less";
    static constexpr std::string_view source = "$0 < $1";
    static auto holds(auto a, auto b) { return a < b; }
};

struct LessEqual : Test<LessEqual> {
    static constexpr std::string_view name = "less_equal";
    static constexpr std::string_view source = "$0 <= $1";
    static auto holds(auto a, auto b) { return a <= b; }
};

struct Equal : Test<Equal> {
    static constexpr std::string_view name = "equal";
    static constexpr std::string_view source = "$0 == $1";
    static auto holds(auto a, auto b) { return a == b; }
};

struct LogicalAnd : Test<LogicalAnd> {
    static constexpr std::string_view name = "logical_and";
    static constexpr std::string_view source = "$0 != 0 && $1 != 0";
    static auto holds(auto a, auto b) { return a != 0 && b != 0; }
};

struct LogicalOr : Test<LogicalOr> {
    static constexpr std::string_view name = "logical_or";
    static constexpr std::string_view source = "$0 != 0 || $1 != 0";
    static auto holds(auto a, auto b) { return a != 0 || b != 0; }
};

struct LogicalNot : Test<LogicalNot> {
    static constexpr std::string_view name = "logical_not";
    static constexpr std::string_view source = "$0 == 0";
    static auto holds(auto x) { return x == 0; }
};

/// No file names those that only derivatives use.
using Primitives = List<Add, Subtract, Multiply, Divide, Negate, Square, Sqrt, Pow, Hypot, Exp,
                        Expm1, Log, Log1p, Sinh, Cosh, Tanh, Erf, Erfc, Lgamma, Digamma, Chain,
                        Logistic, Sin, Cos, Tan, Asin, Acos, Atan, Atan2, Softplus, Abs, Floor,
                        Where, Less, LessEqual, Equal, LogicalAnd, LogicalOr, LogicalNot>;

}}  // namespace xg::detail::ops::XGRAD_ISA
