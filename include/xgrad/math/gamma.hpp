// The logarithm of the gamma function and its derivatives. xsimd's lgamma can hang.
#pragma once

#include <xgrad/math/precise.hpp>

namespace xg::detail::simd { inline namespace XGRAD_ISA {

/// log|Γ(x)|, without the write to the global `signgam` that `std::lgamma` makes.
template <Floating T>
T log_gamma(T x) {
#ifdef __GLIBC__
    int sign = 0;
    return static_cast<T>(::lgamma_r(static_cast<double>(x), &sign));
#else
    return std::lgamma(x);
#endif
}

/// ψ(x), the derivative of lgamma. It is ∓inf at ±0 and NaN at the other poles.
template <class N>
N digamma_formula(N x) {
    using std::isnan;
    using std::log;
    using std::round;
    using std::tan;
    N sum = 0;
    if (x < 0) {
        // ψ(x) = ψ(1 - x) - π/tan(πx), with x reduced first so that the tangent stays accurate.
        const N fraction = x - round(x);
        if (fraction == 0 || isnan(fraction)) {
            return x * std::numeric_limits<double>::quiet_NaN();
        }
        sum = -std::numbers::pi / tan(std::numbers::pi * fraction);
        x = 1 - x;
    }
    while (x < 12) {  // ψ(x) = ψ(x + 1) - 1/x
        sum -= 1 / x;
        x += 1;
    }
    // ψ(x) ~ log x - 1/(2x) - Σ B₂ₖ/(2k·x²ᵏ)
    const N z = 1 / (x * x);
    N series = 0;
    for (const double term :
         {1.0 / 12, -691.0 / 32760, 1.0 / 132, -1.0 / 240, 1.0 / 252, -1.0 / 120, 1.0 / 12}) {
        series = (series + term) * z;
    }
    return sum + log(x) - 0.5 / x - series;
}

template <Floating T>
T digamma(T x) {
    return static_cast<T>(digamma_formula<double>(x));
}

/// The Euler-Maclaurin formula for the terms of ζ(s, x) from x ≥ 20 + s on, over x¹⁻ˢ.
template <class N>
N zeta_tail(double s, N inverse) {
    N series = 0.5 * inverse + 1 / (s - 1);
    N factor = s / 2 * inverse * inverse;  // s·(s + 1)···(s + 2k - 2) / (2k)! / x²ᵏ
    double k = 1;
    for (const double bernoulli :
         {1.0 / 6, -1.0 / 30, 1.0 / 42, -1.0 / 30, 5.0 / 66, -691.0 / 2730, 7.0 / 6}) {
        series += bernoulli * factor;
        factor *= (s + 2 * k - 1) * (s + 2 * k) / ((2 * k + 1) * (2 * k + 2)) * inverse * inverse;
        k += 1;
    }
    return series;
}

/// Hurwitz's ζ(s, x) = Σ 1/(x + k)ˢ over k ≥ 0, for x ≥ 0.
inline double hurwitz_zeta(double s, double x) {
    double sum = 0;
    while (x < 20 + s) {
        sum += std::pow(x, -s);
        x += 1;
    }
    return sum + zeta_tail(s, 1 / x) * std::pow(x, 1 - s);
}

/// The nth derivative of ψ, for n ≥ 1: (-1)ⁿ⁺¹·n!·ζ(n + 1, x).
inline double polygamma(double n, double x) {
    const double sign = std::fmod(n, 2) == 1 ? 1 : -1;
    // Below 0, the sum over all whole k, less its terms for k < 0.
    const double fraction = x - std::floor(x);
    const double zeta =
        x < 0 ? hurwitz_zeta(n + 1, fraction) +
                    sign * (hurwitz_zeta(n + 1, 1 - fraction) - hurwitz_zeta(n + 1, 1 - x))
              : hurwitz_zeta(n + 1, x);
    return sign * std::tgamma(n + 1) * zeta;
}

/// `y` where x is positive and finite, and `plain` of x in the other lanes.
template <Floating T, class F>
Pack<T> unless_positive(F plain, Pack<T> x, Pack<T> y) {
    constexpr T largest = std::numeric_limits<T>::max();
    if (any(!(x > 0 && x <= largest))) [[unlikely]] {
        return per_lane([&](T a, T known) { return a > 0 && a <= largest ? known : plain(a); }, x,
                        y);
    }
    return y;
}

/// Below 8, log Γ(1 + u) is its two zeros times a quotient of polynomials, and Γ(x) = Γ(1 + x)/x
/// reaches below 1. From 8, it is Stirling's form.
template <Floating T>
[[gnu::noinline, gnu::const]] Pack<T> lgamma(Pack<T> x) {
    if constexpr (sizeof(T) == 4) {
        return in_double([](auto a) { return lgamma(a); }, x);
    } else {
        const Pack<T> logarithm = log(abs(x));
        const auto large = x >= 8;
        const Pack<T> u = select(x < 1, x, x - 1);
        const Pack<T> above = polynomial(
            u, {0.5772156649015329, 1.7880326294350601, 2.181823936254949, 1.3401363865224298,
                0.4407550219858492, 0.07673129987440297, 0.00659876627417328,
                0.00024135628018942984, 2.6705170004649376e-06, 1.7220294843490225e-09});
        const Pack<T> below =
            polynomial(u, {1.0, 3.5225724483837304, 5.00732318928034, 3.7001894807958498,
                           1.5302685560120772, 0.35666227616952323, 0.045104686565977416,
                           0.002835634558788555, 7.461619229458866e-05, 5.51236911917317e-07});
        const Pack<T> quotient = select(large, 1, above) / select(large, x, below);
        const Pack<T> rest =
            polynomial(quotient * quotient,
                       {0.0833333333333333, -0.002777777777606244, 0.0007936506649488252,
                        -0.0005952025951802712, 0.0008372834512071336, -0.0016526004455595122});
        constexpr double constant = 0.41893853320467274;  // (log 2π - 1)/2
        const Pack<T> stirling = fma(x - 0.5, logarithm - 1, fma(quotient, rest, constant));
        const Pack<T> small = fma(u * (u - 1), quotient, select(x < 1, -logarithm, 0));
        return unless_positive<T>([](T a) { return log_gamma(a); }, x,
                                  select(large, stirling, small));
    }
}

/// The same ranges as `lgamma`'s.
template <Floating T>
[[gnu::noinline, gnu::const]] Pack<T> digamma(Pack<T> x) {
    if constexpr (sizeof(T) == 4) {
        return in_double([](auto a) { return digamma(a); }, x);
    } else {
        const Pack<T> inverse = 1 / x;
        const Pack<T> u = select(x < 1, x, x - 1);
        const Pack<T> above =
            polynomial(u, {1.2503801375034054, 2.163484973513964, 1.4201345962328134,
                           0.4572380037070231, 0.07734932402715641, 0.006796196400434534,
                           0.0002857393519110348, 4.74025681039381e-06, 1.89601503460343e-08});
        const Pack<T> below =
            polynomial(u, {1.0, 2.4138086039514772, 2.1839218567212018, 0.9773410500841452,
                           0.23652433913726492, 0.031431400723323455, 0.002207967690616137,
                           7.405894620829253e-05, 9.529410162003497e-07, 2.6709700743358285e-09});
        const Pack<T> past_root = (u - 0.46163214496836236) + 1.5522348162858677e-17;
        Pack<T> y = fma(past_root, above / below, select(x < 1, -inverse, 0));
        if (any(x >= 8)) {
            const Pack<T> rest =
                polynomial(inverse * inverse,
                           {0.08333333333333287, -0.008333333331168558, 0.003968252342841619,
                            -0.004166217650696842, 0.007519088230747095, -0.017711160415846534});
            y = select(x >= 8, log(abs(x)) - inverse * fma(inverse, rest, 0.5), y);
        }
        return unless_positive<T>([](T a) { return digamma(a); }, x, y);
    }
}

/// The order n is the same in all lanes: it counts the derivatives that have been taken.
template <Floating T>
[[gnu::noinline, gnu::const]] Pack<T> polygamma(Pack<T> n, Pack<T> x) {
    const auto order = static_cast<int>(n.raw()[0]);
    if constexpr (sizeof(T) == 4) {
        return in_double([order](auto a) { return polygamma<double>(order, a); }, x);
    } else {
        const auto power = [order](Pack<T> inverse) {
            Pack<T> product = inverse;
            for (int i = 1; i < order; ++i) {
                product *= inverse;
            }
            return product;
        };
        Pack<T> sum = 0;
        Pack<T> at = select(x > 0, x, 100);
        for (auto near = at < 21 + order; any(near); near = at < 21 + order) {
            const Pack<T> inverse = 1 / at;
            sum += select(near, power(inverse) * inverse, 0);
            at = select(near, at + 1, at);
        }
        double factor = 1;
        for (int i = 2; i <= order; ++i) {
            factor *= -i;
        }
        return unless_positive<T>([order](T a) { return polygamma(order, a); }, x,
                                  factor * (sum + zeta_tail(order + 1, 1 / at) * power(1 / at)));
    }
}

}}  // namespace xg::detail::simd::XGRAD_ISA
