// The error function and its complement on packs.
#pragma once

#include <xgrad/math/precise.hpp>

namespace xg::detail::simd { inline namespace XGRAD_ISA {

/// erf x for |x| ≤ ½.
template <Floating T>
Pack<T> erf_near_zero(Pack<T> x) {
    if constexpr (sizeof(T) == 4) {
        return fma(
            x,
            polynomial(x * x, {0.12837916560179147, -0.37612609007469805, 0.11282831428465862,
                               -0.026757732735015517, 0.004719082567218814}),
            x);
    } else {
        return fma(
            x,
            polynomial(x * x, {0.1283791670955126, -0.3761263890318375, 0.1128379167095487,
                               -0.02686617064499972, 0.0052239776220169365, -0.0008548326510724796,
                               0.00012055286202005714, -1.4923003368152099e-05, 1.637123442577e-06,
                               -1.462091340945175e-07}),
            x);
    }
}

/// erfc x for x ≥ ½. The product (x + ½)·exp(x²)·erfc x is nearly constant, and a polynomial in
/// (x - 3)/(x + 3).
template <Floating T>
[[gnu::noinline, gnu::const, gnu::flatten]] Pack<T> erfc_tail(Pack<T> x) {
    constexpr T vanishing = by_type<T>(10.5F, 27.5);
    const Pack<T> a = select(x > vanishing, vanishing, x);
    const Pack<T> t = (a - 3) / (a + 3);
    Pack<T> scaled;
    if constexpr (sizeof(T) == 4) {
        scaled = polynomial(t, {0.6265040285515429, -0.06781052456698639, -0.023781086189302983,
                                0.06482137863420316, -0.05963803275917662, 0.03416787491313808,
                                -0.011875424726415137, 0.0012020761355288788, 0.000907229753942191,
                                -0.0002764529678659436});
    } else {
        scaled =
            polynomial(t, {0.6265040291348648,     -0.06781055306229067,    -0.02378114717672525,
                           0.06482257935139142,    -0.05963683170766464,    0.034154013671547793,
                           -0.01188525745895572,   0.0012646959161167128,   0.0009443451725080269,
                           -0.0003899162177542214, -5.2579820349530154e-05, 6.255017342894135e-05,
                           2.474201304725076e-06,  -1.0052177386308685e-05, -3.634608398466822e-07,
                           1.740721993256966e-06,  1.7229886404530592e-07,  -3.1477398515167936e-07,
                           -6.074285979747189e-08, 5.57330713143876e-08,    1.1422119725155949e-08,
                           -7.648781424368083e-09});
    }
    return times_exp(scaled / (a + 0.5), precise_product(a, -a));
}

template <Floating T>
[[gnu::noinline, gnu::const]] Pack<T> erf(Pack<T> x) {
    if constexpr (sizeof(T) == 4) {
        // From 1, the logarithm of erfc is a polynomial.
        const Pack<T> a = select(abs(x) > 4, 4, abs(x));
        const Exponential<T> tail(
            polynomial(a - 1, {-1.8496058399157782, -2.638953472846454, -0.843204155080985,
                               -0.041311334666674825, 0.009732538008525199, -0.0018094488437878013,
                               0.00022403048981273858, -1.3272361811238555e-05}));
        const Pack<T> near =
            fma(a,
                polynomial(a * a, {0.12837916584835093, -0.37612626666720334, 0.11283594715160218,
                                   -0.026854212010626412, 0.005189087423433974,
                                   -0.000801686428716587, 7.875875062685488e-05}),
                a);
        return flip_sign(select(a >= 1, fma(-1 - tail.rest, tail.scale(), 1), near), x);
    } else {  // xsimd's is tens of ulp off
        const Pack<T> tail = erfc_tail(select(abs(x) > 6, 6, abs(x)));
        return select(abs(x) < 0.5, erf_near_zero(x), flip_sign(1 - tail, x));
    }
}

template <Floating T>
[[gnu::noinline, gnu::const]] Pack<T> erfc(Pack<T> x) {
    const Pack<T> tail = erfc_tail(select(x < -6, 6, abs(x)));
    return select(abs(x) < 0.5, 1 - erf_near_zero(x), select(x < 0, 2 - tail, tail));
}

/// The standard normal distribution function, and its density. In float they share one exponential:
/// the tail beyond |x| is that times a polynomial in 3/(3 + |x|).
inline std::array<Pack<float>, 2> normal_distribution(Pack<float> x) {
    constexpr float vanishing = 13;
    const auto vanishes = abs(x) > vanishing;
    const Pack<float> a = select(vanishes, vanishing, abs(x));
    const Exponential<float> e(-0.5 * a * a);
    const Pack<float> bell = select(vanishes, 0, fma(e.rest, e.scale(), e.scale()));
    const Pack<float> t = 3 / (3 + a);
    const Pack<float> tail =
        bell * t *
        polynomial(t, {0.1329425384547456, 0.13380380281675472, 0.1106574561312446,
                       0.12728171008206082, -0.07173462916857917, 0.24698178058884868,
                       -0.2969426874596315, 0.14253191830401132, -0.0255218918963008});
    return {select(x > 0, 1 - tail, tail), std::numbers::inv_sqrtpi / std::numbers::sqrt2 * bell};
}

}}  // namespace xg::detail::simd::XGRAD_ISA
