// The special functions of statistics that have formulas, as ops. All keep their digits in the
// tails, and so do their partials.
#pragma once

#include <xgrad/math/scalar_ops.hpp>

namespace xg::detail::ops { inline namespace XGRAD_ISA {

inline constexpr double infinity = std::numeric_limits<double>::infinity();
inline constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();
inline constexpr double root_of_tau = std::numbers::sqrt2 / std::numbers::inv_sqrtpi;

/// The op `Self`, whose value is `Self::formula`. Scalar code follows its partials, and not that.
template <class Self>
struct ByFormula {
    template <class N, class... More>
    static N value(N x, More... more)
        requires requires { Self::formula(x, more...); }
    {
        if constexpr (ScalarNumber<N>) {
            return ScalarRule<N>::template apply<Self>(x, more...);
        } else {
            return Self::formula(x, more...);
        }
    }
};

struct Ndtr : ByFormula<Ndtr> {
    static constexpr std::string_view name = "ndtr";
    static constexpr int cost = 50;
    template <class N>
    static N formula(N x) {
        return 0.5 * math::erfc(x * (-std::numbers::sqrt2 / 2));
    }
    static auto partials(auto /*y*/, auto x) {
        return std::tuple{math::exp(-0.5 * x * x) / root_of_tau};
    }
};

/// Below `far`, where a float would soon underflow, Φ(x) is φ(x)/|x| times an asymptotic series.
struct LogNdtr : ByFormula<LogNdtr> {
    static constexpr std::string_view name = "log_ndtr";
    static constexpr int cost = 100;
    static constexpr double far = -12;

    template <class N>
    static N series(N x) {
        const N z = -1 / (x * x);
        N sum = 1;
        for (int k = 14; k > 0; --k) {
            sum = 1 + (2 * k - 1) * z * sum;
        }
        return sum;
    }

    template <class N>
    static N formula(N x) {
        const N tail = Ndtr::formula(N(-math::abs(x)));
        const N below = math::log(math::where(x < far, series(x) / (-root_of_tau * x), tail));
        return math::where(x > 0, math::log1p(-tail), below - math::where(x < far, 0.5 * x * x, 0));
    }
    static auto partials(auto /*y*/, auto x) {
        return std::tuple{math::where(x < far, -x / series(x),
                                      math::exp(-0.5 * x * x) / (root_of_tau * Ndtr::value(x)))};
    }
};

struct Log1mexp : ByFormula<Log1mexp> {
    static constexpr std::string_view name = "log1mexp";
    static constexpr int cost = 80;
    template <class N>
    static N formula(N x) {
        return math::where(x > -std::numbers::ln2, math::log(-math::expm1(x)),
                           math::log1p(-math::exp(x)));
    }
    static auto partials(auto /*y*/, auto x) {
        return std::tuple{math::exp(x) / -math::abs(math::expm1(x))};
    }
};

/// log Γ(a) + log Γ(b) - log Γ(a + b). Where a is large, two of those nearly cancel, so their
/// difference comes from Stirling's series.
struct Lbeta : ByFormula<Lbeta> {
    static constexpr std::string_view name = "lbeta";
    static constexpr int cost = 200;
    static constexpr double large = 10;

    /// log Γ(x) less (x - ½)·log x - x + ½·log 2π.
    template <class N>
    static N remainder(N x) {
        return simd::horner(N(1 / (x * x)), 1.0 / 12, -1.0 / 360, 1.0 / 1260, -1.0 / 1680,
                            1.0 / 1188, -691.0 / 360360, 1.0 / 156) /
               x;
    }

    template <class N>
    static N remainder_slope(N x) {
        const N z = 1 / (x * x);
        return -z * simd::horner(z, 1.0 / 12, -1.0 / 120, 1.0 / 252, -1.0 / 240, 1.0 / 132,
                                 -691.0 / 32760, 1.0 / 12);
    }

    template <class N>
    static N formula(N first, N second) {
        const N a = math::maximum(first, second);
        const N b = math::minimum(first, second);
        const N rise = (a - 0.5) * math::log1p(b / a) + b * math::log(a + b) - b +
                       (remainder(a + b) - remainder(a));
        return math::lgamma(b) - math::where(a >= large && b > 0,
                                             math::where(a == infinity, a, rise),
                                             math::lgamma(a + b) - math::lgamma(a));
    }

    /// ψ(a) - ψ(a + b).
    template <class N>
    static N slope(N a, N b) {
        const N fall = (remainder_slope(a) - remainder_slope(a + b)) - math::log1p(b / a) -
                       b / (2 * a) / (a + b);
        return math::where(a >= large && b > 0, fall, math::digamma(a) - math::digamma(a + b));
    }
    static auto partials(auto /*y*/, auto a, auto b) {
        return std::tuple{slope(a, b), slope(b, a)};
    }
};

using SpecialFunctions = List<Ndtr, LogNdtr, Log1mexp, Lbeta>;

}}  // namespace xg::detail::ops::XGRAD_ISA
