// The incomplete gamma and beta functions on doubles, with their mixed derivatives of any order.
//
// Boost.Math gives their values. It has no derivatives by the shape parameters, and no logarithm of
// a tail that underflows. Those come from the usual series and continued fractions (DLMF 8.7.1,
// 8.9.2 and 8.17.22), run in logarithms on numbers that carry derivatives.
#pragma once

#include <xgrad/math/density_parts.hpp>
#include <xgrad/math/special.hpp>
#include <xgrad/prob/multi_dual.hpp>
#include <xgrad/scalar/dual.hpp>

#include <boost/math/special_functions/beta.hpp>
#include <boost/math/special_functions/gamma.hpp>

namespace xg::detail::incomplete { inline namespace XGRAD_ISA {

inline constexpr auto ignored = boost::math::policies::ignore_error;
using Quiet = boost::math::policies::policy<
    boost::math::policies::domain_error<ignored>, boost::math::policies::pole_error<ignored>,
    boost::math::policies::overflow_error<ignored>,
    boost::math::policies::evaluation_error<ignored>,
    boost::math::policies::rounding_error<ignored>, boost::math::policies::promote_double<false>>;

inline double magnitude(const Dual<double>& x) {
    return std::max(std::abs(x.value), std::abs(x.tangent[0]));
}

/// The sum of `first` and of what `advance(k, term)` makes of each term for k = 1, 2, ..., until
/// the derivatives have settled too. That takes some √a terms near the middle of a distribution.
template <class N, class Advance>
N summed(N term, Advance advance) {
    N sum = term;
    for (int k = 1; magnitude(term) > 1e-17 * std::abs(value_of(sum)); ++k) {
        if (k == 1 << 22) {
            return ops::not_a_number * sum;
        }
        term = advance(static_cast<double>(k), term);
        sum = sum + term;
    }
    return sum;
}

/// 1/(1 + c(1)/(1 + c(2)/(1 + ...))), as Steed's series, whose terms involve no subtraction.
template <class N, class C>
N continued_fraction(const N& one, C c) {
    N ratio = one;
    return summed(one, [&](double k, const N& term) {
        const N product = c(k) * ratio;
        ratio = 1 / (1 + product);
        return -(term * product * ratio);
    });
}

/// The logarithm of one tail of a distribution: whichever is the easier, and about the smaller.
template <class N>
struct Tail {
    N logarithm;
    bool is_upper;

    N log_of(bool upper) const { return upper == is_upper ? logarithm : log1p(-exp(logarithm)); }
    N lower() const { return is_upper ? 1 - exp(logarithm) : exp(logarithm); }
};

template <class N>
Tail<N> gamma_tail(const N& a, const N& x) {
    const N one = 1 + 0 * a;
    const N front = a * log(x) - x;
    if (value_of(x) < value_of(a) + 1) {
        const N sum = summed(one, [&](double k, const N& term) { return term * x / (a + k); });
        return {front - lgamma(a + 1) + log(sum), false};
    }
    const N base = x - a;
    const N fraction = continued_fraction(
        one, [&](double k) { return k * (a - k) / (base + (2 * k - 1)) / (base + (2 * k + 1)); });
    return {front - lgamma(a) - log(base + 1) + log(fraction), true};
}

template <class N>
N log_beta(const N& a, const N& b) {
    if constexpr (IsDual<N>) {
        return ops::Lbeta::value(a, b);
    } else {
        return lgamma(a) + lgamma(b) - lgamma(a + b);
    }
}

/// log I(a, b, x) less a·log x + b·log(1 - x). It converges quickly where x is below the mean.
template <class N>
N beta_factor(const N& a, const N& b, const N& x) {
    const N fraction = continued_fraction(1 + 0 * a, [&](double k) {
        const double m = std::floor(k / 2);
        return x * (k == 2 * m ? m * (b - m) : -((a + m) * (a + b + m))) /
               ((a + (k - 1)) * (a + k));
    });
    return log(fraction) - log(a) - log_beta(a, b);
}

inline bool is_beyond_mean(double a, double b, double x) {
    return x > (a + 1) / (a + b + 2);
}

/// The logarithm of the tail that is `wanted`, from it and the `other`, unless it has underflowed.
inline double log_of_tail(double wanted, double other) {
    return wanted > 0.5      ? std::log1p(-other)
           : wanted > 1e-290 ? std::log(wanted)
                             : ops::not_a_number;
}

// Each function below has its `value`, which may be a NaN where only the `formula` can find it. Its
// last argument is the variable. The formula serves only where the arguments are `inside`.

inline bool is_positive(double x) {
    return ops::Positive::holds(x);
}

/// Beyond 1e10, the series would not end in time.
inline bool is_shape(double a) {
    return a > 0 && a <= 1e10;
}

struct Gamma {
    static constexpr std::string_view name = "gammainc";
    static bool is_valid(double a, double x) { return is_shape(a) && x >= 0; }
    static bool is_inside(double /*a*/, double x) { return is_positive(x); }

    static double value(double a, double x) {
        return x == ops::infinity ? 1 : x == 0 ? 0 : boost::math::gamma_p(a, x, Quiet());
    }
    static double slope_at_edge(double a, double x) { return x > 0 ? 0 : std::pow(x, a - 1); }

    template <class N>
    static N formula(const N& a, const N& x) {
        return gamma_tail(a, x).lower();
    }
};

template <bool upper>
struct LogGammaTail {
    static constexpr std::string_view name = upper ? "log_gammaincc" : "log_gammainc";
    static bool is_valid(double a, double x) { return is_shape(a) && !std::isnan(x); }
    static bool is_inside(double /*a*/, double x) { return is_positive(x); }

    static double value(double a, double x) {
        if (!is_positive(x)) {
            return (x > 0) == upper ? -ops::infinity : 0;
        }
        const double below = boost::math::gamma_p(a, x, Quiet());
        const double above = below > 0.5 ? boost::math::gamma_q(a, x, Quiet()) : 1 - below;
        return upper ? log_of_tail(above, below) : log_of_tail(below, above);
    }
    static double slope_at_edge(double /*a*/, double /*x*/) { return 0; }

    template <class N>
    static N formula(const N& a, const N& x) {
        return gamma_tail(a, x).log_of(upper);
    }
};

struct Beta {
    static constexpr std::string_view name = "betainc";
    static bool is_valid(double a, double b, double x) {
        return is_shape(a) && is_shape(b) && x >= 0 && x <= 1;
    }
    static bool is_inside(double /*a*/, double /*b*/, double x) { return x > 0 && x < 1; }

    static double value(double a, double b, double x) {
        return boost::math::ibeta(a, b, x, Quiet());
    }
    static double slope_at_edge(double a, double b, double x) {
        return x == 0 ? b * std::pow(0.0, a - 1) : a * std::pow(0.0, b - 1);
    }

    template <class N>
    static N formula(const N& a, const N& b, const N& x) {
        const bool upper = is_beyond_mean(value_of(a), value_of(b), value_of(x));
        const N rest = upper ? beta_factor(b, a, 1 - x) : beta_factor(a, b, x);
        return Tail<N>{a * log(x) + b * log1p(-x) + rest, upper}.lower();
    }
};

/// The logarithm of Student's lower tail. Both tails together are I(ν/2, ½, x), for x = ν/(ν + t²).
struct LogStudentTail {
    static constexpr std::string_view name = "student_t_lcdf";
    static bool is_valid(double nu, double t) { return is_positive(nu) && !std::isnan(t); }
    static bool is_inside(double /*nu*/, double t) { return std::isfinite(t); }

    static double value(double nu, double t) {
        if (std::isinf(t)) {
            return t < 0 ? t : 0;
        }
        const double square = t * t;
        if (square > 1e290 * nu) {
            return ops::not_a_number;
        }
        const double tail =
            (square > nu ? boost::math::ibeta(nu / 2, 0.5, nu / (nu + square), Quiet())
                         : boost::math::ibetac(0.5, nu / 2, square / (nu + square), Quiet())) /
            2;
        return t < 0 ? log_of_tail(tail, 1 - tail) : std::log1p(-tail);
    }
    static double slope_at_edge(double /*nu*/, double /*t*/) { return 0; }

    template <class N>
    static N formula(const N& nu, const N& t) {
        const N a = 0.5 * nu;
        const N half = 0.5 + 0 * nu;
        const bool is_far = std::abs(value_of(t)) > std::sqrt(value_of(nu));
        const N log_square =
            is_far || value_of(t) != 0 ? 2 * log((value_of(t) < 0 ? -1 : 1) * t) - log(nu) : half;
        const N log_x = is_far ? -(log_square + log1p(exp(-log_square))) : -log1p(t * t / nu);
        if (is_beyond_mean(value_of(a), 0.5, std::exp(value_of(log_x)))) {
            // Around the middle, where √(1 - x) with the sign of t is smooth.
            const N rest = beta_factor(half, a, t * t / (nu + t * t));
            return log1p(t * exp((a + 0.5) * log_x - 0.5 * log(nu) + rest)) - std::numbers::ln2;
        }
        const N rest = beta_factor(a, half, exp(log_x)) - 0.5 * log1p(exp(-log_square));
        return Tail<N>{a * log_x + rest - std::numbers::ln2, value_of(t) > 0}.log_of(false);
    }
};

/// The orders of a mixed derivative, as the digits in base 16 of a number that a float can hold.
constexpr double order_of_argument(std::size_t i) {
    return static_cast<double>(1 << 4 * i);
}

/// A function, or its derivative of some `orders`.
template <class F, std::same_as<double>... X>
[[gnu::const, gnu::noinline]] double evaluate(double orders, X... x) {
    const auto digits = static_cast<unsigned>(orders);
    const auto order = [digits](std::size_t i) { return static_cast<int>(digits >> 4 * i & 15); };
    const int total = order(0) + order(1) + order(2);
    const int by_variable = order(sizeof...(X) - 1);
    if (!F::is_valid(x...) || total > 14) {
        return ops::not_a_number;
    }
    if (const double value = total == 0 ? F::value(x...) : ops::not_a_number; !std::isnan(value)) {
        return value;
    }
    if (!F::is_inside(x...)) {
        return by_variable == 0 ? 0 : total == 1 ? F::slope_at_edge(x...) : ops::not_a_number;
    }
    return [&]<std::size_t... i>(std::index_sequence<i...> /*arguments*/) {
        if (total <= 1) {
            const Dual<double> y = F::formula(Dual<double>(x, {static_cast<double>(order(i))})...);
            return total == 0 ? y.value : y.tangent[0];
        }
        std::array numbers{multi::MultiDual(x, total)...};
        for (int used = 0, k = 0; k < std::ssize(numbers); ++k) {
            for (int left = order(k); left > 0; --left) {
                numbers[k].add_epsilon(used++);
            }
        }
        return F::formula(numbers[i]...).last();
    }(std::index_sequence_for<X...>{});
}

}}  // namespace xg::detail::incomplete::XGRAD_ISA
