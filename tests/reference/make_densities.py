"""Writes densities.hpp: the functions of <xgrad/prob.hpp> with their gradients and Hessians, at
ordinary points and in the tails. Each formula is the textbook's, and is checked against SciPy."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import mpmath as mp
from scipy import special, stats

mp.mp.dps = 60
Function = Callable[..., Any]
log, lgamma = mp.log, mp.loggamma


def lbeta(a: Any, b: Any) -> Any:
    return lgamma(a) + lgamma(b) - lgamma(a + b)


def log_of(wanted: Any, other: Any) -> Any:
    return log(wanted) if wanted < other else mp.log1p(-other)


def log_ndtr(x: Any) -> Any:
    return log_of(mp.ncdf(x), mp.ncdf(-x))


def log1mexp(x: Any) -> Any:
    return log_of(-mp.expm1(x), mp.exp(x))


def softplus(x: Any) -> Any:
    return mp.log1p(mp.exp(x))


def ndtri(p: Any) -> Any:
    return mp.findroot(lambda x: log_ndtr(x) - log(p), special.ndtri(float(p)))


def gamma_tails(a: Any, x: Any) -> tuple[Any, Any]:
    if x < a:
        lower = mp.gammainc(a, 0, x, regularized=True)
        return lower, 1 - lower
    upper = mp.gammainc(a, x, mp.inf, regularized=True)
    return 1 - upper, upper


def student_lcdf(t: Any, nu: Any) -> Any:
    if abs(t) < 1:
        series = mp.hyp2f1(0.5, (nu + 1) / 2, 1.5, -t * t / nu)
        return log(0.5 + t * series / mp.sqrt(nu) / mp.beta(nu / 2, 0.5))
    tail = mp.betainc(nu / 2, 0.5, 0, nu / (nu + t * t), regularized=True) / 2
    return log(tail) if t < 0 else mp.log1p(-tail)


def negative_binomial(n: Any, mu: Any, phi: Any) -> Any:
    ways = lgamma(n + phi) - lgamma(n + 1) - lgamma(phi)
    return ways - n * mp.log1p(phi / mu) - phi * mp.log1p(mu / phi)


LOCATED = [(0.7, -0.4, 1.3), (2, 2, 0.5), (-3e4, 1, 0.01), (1e-3, 0, 1e12)]
STUDENT = [(0.7, 3.5, -0.4, 1.3), (2, 7, 2, 1), (-3, 1, 1, 0.5), (40, 30, 0, 1), (-2.5, 400, 0, 1)]
STUDENT += [(-1e12, 5, 0, 1), (1e12, 0.5, 0, 1), (-1e160, 4, 0, 1), (-500, 300, 0, 1)]
GAMMA = [(0.7, 2.5, 1.3), (9, 3, 1), (1e-12, 0.3, 2), (1e-30, 20, 1), (2e3, 2, 1), (520, 500, 1)]
WEIBULL = [(0.7, 2.5, 1.3), (3, 0.5, 1), (1e-30, 20, 1), (30, 2, 1)]
LOGNORMAL = [(0.7, -0.4, 1.3), (1e-20, 1, 0.5), (1e20, 1, 0.5)]
NORMAL = [(z, 0, 1) for z in (0, -11.9, -12.1, 7, 30, -45, -1e6)] + LOCATED[:1]

# The name, the formula, SciPy's function, how many leading arguments are counts, and the points.
# fmt: off
FUNCTIONS: list[tuple[str, Function, Function, int, list[Any]]] = [
    ("ndtr", mp.ncdf, special.ndtr, 0, [(0.3,), (-9,), (-35,), (6,)]),
    ("log_ndtr", log_ndtr, special.log_ndtr, 0, [p[:1] for p in NORMAL[::-1]]),
    ("ndtri", ndtri, special.ndtri, 0, [(0.3,), (0.5,), (0.999,), (1e-12,), (1e-100,)]),
    ("log1mexp", log1mexp, lambda x: math.log(1 - math.exp(x)), 0,
     [(-0.3,), (-2,), (-1e-15,), (-60,)]),
    ("lbeta", lbeta, special.betaln, 0,
     [(0.7, 2.5), (9.9, 10.1), (1e9, 0.5), (3, 1e7), (2e4, 3e4), (1e-9, 4), (12, 12)]),
    ("gammainc", lambda a, x: gamma_tails(a, x)[0], special.gammainc, 0,
     [(2.5, 0.7), (3, 9), (1, 2), (0.01, 0.5), (20, 0.5), (500, 480), (4, 60)]),
    ("betainc", lambda a, b, x: mp.betainc(a, b, 0, x, regularized=True), special.betainc, 0,
     [(2.5, 0.7, 0.3), (2, 3, 0.9), (1, 1, 0.25), (0.1, 9, 1e-9), (300, 200, 0.61), (20, 3, 0.05)]),
    ("normal_lpdf", lambda y, m, s: -((y - m) / s) ** 2 / 2 - log(s) - log(2 * mp.pi) / 2,
     stats.norm.logpdf, 0, LOCATED),
    ("lognormal_lpdf", lambda y, m, s: log(mp.npdf(log(y), m, s) / y),
     lambda y, m, s: stats.lognorm.logpdf(y, s, scale=math.exp(m)), 0, LOGNORMAL),
    ("student_t_lpdf", lambda y, n, m, s: -lbeta(n / 2, 0.5) - log(n) / 2 - log(s)
     - (n + 1) / 2 * mp.log1p(((y - m) / s) ** 2 / n),
     stats.t.logpdf, 0, [*STUDENT, (1.5, 1e12, 0, 1)]),
    ("cauchy_lpdf", lambda y, m, s: -log(mp.pi * s * (1 + ((y - m) / s) ** 2)),
     stats.cauchy.logpdf, 0, [*LOCATED, (1e160, 0, 1)]),
    ("logistic_lpdf", lambda y, m, s: -softplus((y - m) / s) - softplus((m - y) / s) - log(s),
     stats.logistic.logpdf, 0, LOCATED),
    ("double_exponential_lpdf", lambda y, m, s: -abs(y - m) / s - log(2 * s),
     stats.laplace.logpdf, 0, LOCATED[::2]),
    ("exponential_lpdf", lambda y, b: log(b) - b * y,
     lambda y, b: stats.expon.logpdf(y, scale=1 / b), 0, [(0.7, 1.3), (0, 2), (1e9, 1e-3)]),
    ("gamma_lpdf", lambda y, a, b: a * log(b) - lgamma(a) + (a - 1) * log(y) - b * y,
     lambda y, a, b: stats.gamma.logpdf(y, a, scale=1 / b), 0, [*GAMMA, (2, 1, 3)]),
    ("inv_gamma_lpdf", lambda y, a, b: a * log(b) - lgamma(a) - (a + 1) * log(y) - b / y,
     lambda y, a, b: stats.invgamma.logpdf(y, a, scale=b), 0, GAMMA),
    ("weibull_lpdf", lambda y, a, s: log(a / s) + (a - 1) * log(y / s) - (y / s) ** a,
     lambda y, a, s: stats.weibull_min.logpdf(y, a, scale=s), 0, WEIBULL),
    ("beta_lpdf", lambda y, a, b: (a - 1) * log(y) + (b - 1) * mp.log1p(-y) - lbeta(a, b),
     stats.beta.logpdf, 0, [(0.3, 2.5, 0.7), (1e-9, 2, 1e9), (1 - 2**-20, 5, 5), (0.5, 1, 1)]),
    ("uniform_lpdf", lambda y, a, b: -log(b - a),
     lambda y, a, b: stats.uniform.logpdf(y, a, b - a), 0, [(0.3, -1, 2.5), (1, 1, 3), (3, 1, 3)]),
    ("bernoulli_logit_lpmf", lambda n, a: -softplus(-a if n else a),
     lambda n, a: stats.bernoulli.logpmf(n, special.expit(a)), 1,
     [(1, 0.3), (0, 0), (1, 50), (0, 50), (1, -800)]),
    ("binomial_logit_lpmf",
     lambda n, m, a: log(mp.binomial(m, n)) - n * softplus(-a) - (m - n) * softplus(a),
     lambda n, m, a: stats.binom.logpmf(n, m, special.expit(a)), 2,
     [(3, 10, 0.3), (0, 7, 2), (7, 7, -800), (2, 1e9, -20)]),
    ("poisson_lpmf", lambda n, r: n * log(r) - r - lgamma(n + 1), stats.poisson.logpmf, 1,
     [(3, 1.7), (0, 1e-20), (900, 1e-3), (2, 1e9)]),
    ("poisson_log_lpmf", lambda n, a: n * a - mp.exp(a) - lgamma(n + 1),
     lambda n, a: stats.poisson.logpmf(n, math.exp(a)), 1, [(3, 0.7), (0, -50), (5, -800)]),
    ("neg_binomial_2_lpmf", negative_binomial,
     lambda n, m, p: stats.nbinom.logpmf(n, p, p / (m + p)), 1,
     [(3, 1.7, 2.5), (0, 4, 0.1), (4, 3, 1e12), (1e9, 2, 0.5), (2, 1e-15, 3)]),
    ("neg_binomial_2_log_lpmf", lambda n, e, p: negative_binomial(n, mp.exp(e), p),
     lambda n, e, p: stats.nbinom.logpmf(n, p, p / (math.exp(e) + p)), 1,
     [(3, 0.7, 2.5), (0, 800, 2), (5, -800, 2), (4, 1, 1e12)]),
    ("normal_lcdf", lambda y, m, s: log_ndtr((y - m) / s), stats.norm.logcdf, 0, NORMAL[::-1]),
    ("normal_lccdf", lambda y, m, s: log_ndtr((m - y) / s), stats.norm.logsf, 0, NORMAL[::-1]),
    ("lognormal_lcdf", lambda y, m, s: log_ndtr((log(y) - m) / s),
     lambda y, m, s: stats.lognorm.logcdf(y, s, scale=math.exp(m)), 0, LOGNORMAL),
    ("lognormal_lccdf", lambda y, m, s: log_ndtr((m - log(y)) / s),
     lambda y, m, s: stats.lognorm.logsf(y, s, scale=math.exp(m)), 0, LOGNORMAL),
    ("exponential_lcdf", lambda y, b: log1mexp(-b * y),
     lambda y, b: stats.expon.logcdf(y, scale=1 / b), 0, [(0.7, 1.3), (1e-15, 2), (30, 2)]),
    ("exponential_lccdf", lambda y, b: -b * y,
     lambda y, b: stats.expon.logsf(y, scale=1 / b), 0, [(0.7, 1.3), (1e9, 2)]),
    ("weibull_lcdf", lambda y, a, s: log1mexp(-((y / s) ** a)),
     lambda y, a, s: stats.weibull_min.logcdf(y, a, scale=s), 0, [*WEIBULL, (7, 2, 1)]),
    ("weibull_lccdf", lambda y, a, s: -((y / s) ** a),
     lambda y, a, s: stats.weibull_min.logsf(y, a, scale=s), 0, WEIBULL),
    ("gamma_lcdf", lambda y, a, b: log_of(*gamma_tails(a, b * y)),
     lambda y, a, b: stats.gamma.logcdf(y, a, scale=1 / b), 0, GAMMA),
    ("gamma_lccdf", lambda y, a, b: log_of(*gamma_tails(a, b * y)[::-1]),
     lambda y, a, b: stats.gamma.logsf(y, a, scale=1 / b), 0, GAMMA),
    ("student_t_lcdf", lambda y, n, m, s: student_lcdf((y - m) / s, n), stats.t.logcdf, 0, STUDENT),
    ("student_t_lccdf", lambda y, n, m, s: student_lcdf((m - y) / s, n), stats.t.logsf, 0, STUDENT),
]
# fmt: on


def derivative(f: Function, point: list[Any], *by: int) -> Any:
    """By central differences, with steps in proportion to the arguments."""
    if not by:
        return f(*point)
    i, rest = by[0], by[1:]
    step = mp.mpf(10) ** -30 * (abs(point[i]) or 1)
    sides = [[x + sign * step * (k == i) for k, x in enumerate(point)] for sign in (1, -1)]
    return (derivative(f, sides[0], *rest) - derivative(f, sides[1], *rest)) / (2 * step)


def listed(values: Any) -> str:
    return "{" + ", ".join(repr(float(x)) for x in values) + "}"


def main() -> None:
    print(f"""// Written by make_densities.py, with mpmath {mp.__version__}.
#pragma once

#include <vector>

namespace reference {{

/// The derivatives are by the arguments that are no counts. The Hessian is row-major.
struct Density {{
    const char* name;
    std::vector<double> at;
    double value;
    std::vector<double> gradient;
    std::vector<double> hessian;
}};

inline std::vector<Density> densities() {{
    // clang-format off
    return {{""")
    for name, f, peer, counts, points in FUNCTIONS:
        assert math.isclose(f(*map(mp.mpf, points[0])), peer(*points[0]), rel_tol=1e-12), name
        for plain in points:
            with mp.workdps(450 if max(map(abs, plain)) > 1e100 else 130):
                point = [mp.mpf(x) for x in plain]
                by = range(counts, len(point))
                gradient = listed(derivative(f, point, i) for i in by)
                hessian = listed(derivative(f, point, *ij) for ij in itertools.product(by, by))
                value = float(f(*point))
            print(f'        {{"{name}", {listed(plain)}, {value!r}, {gradient}, {hessian}}},')
    print("    };\n    // clang-format on\n}\n\n}  // namespace reference")


if __name__ == "__main__":
    main()
