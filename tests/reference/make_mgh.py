"""Writes mgh.hpp: what SciPy's solvers do on Moré, Garbow and Hillstrom's 35 problems.

usage: python make_mgh.py > mgh.hpp, then format it with scripts/lint --fix

The problems are those of tests/fit/mgh_problems.hpp. Derivatives are exact, by a complex step, and
cost no call. Each solver runs until rounding stops it, as xgrad's do.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy
from numpy import arange, arctan, array, cos, exp, sin, sqrt
from scipy.optimize import least_squares, minimize

Array = Any
Residuals = Callable[[Array], Array]


def numbers(text: str) -> Array:
    return array(text.split(), dtype=float)


BARD = numbers(".14 .18 .22 .25 .29 .32 .35 .39 .37 .58 .73 .96 1.34 2.10 4.39")
GAUSSIAN = numbers("9 44 175 540 1295 2420 3521 3989 3521 2420 1295 540 175 44 9") / 1e4
MEYER = numbers("""34780 28610 23650 19630 16370 13720 11540 9744 8261 7030 6005 5147 4427 3820
    3307 2872""")
KOWALIK_Y = numbers("1957 1947 1735 1600 844 627 456 342 323 235 246") / 1e4
KOWALIK_U = numbers("4 2 1 .5 .25 .167 .125 .1 .0833 .0714 .0625")
OSBORNE_1 = numbers("""844 908 932 936 925 908 881 850 818 784 751 718 685 658 628 603 580 558 538
    522 506 490 478 467 457 448 438 431 424 420 414 411 406""")
OSBORNE_2 = numbers("""1366 1191 1112 1013 991 885 831 847 786 725 746 679 608 655 616 606 602 626
    651 724 649 649 694 644 624 661 612 558 533 495 500 423 395 375 372 391 396 405 428 429 523 562
    607 653 672 708 633 668 645 632 591 559 597 625 739 710 729 720 636 581 428 292 162 98 54""")


def count(n: int) -> Array:
    return arange(1.0, n + 1)


def rosenbrock(x: Array) -> Array:
    return np.r_[10 * (x[1::2] - x[::2] ** 2), 1 - x[::2]]


def freudenstein(x: Array) -> Array:
    a, b = x
    return array([-13 + a + ((5 - b) * b - 2) * b, -29 + a + ((b + 1) * b - 14) * b])


def helix(x: Array) -> Array:
    turn = arctan(x[1] / x[0]) / (2 * np.pi) + (0.5 if x[0].real < 0 else 0)
    return array([10 * (x[2] - 10 * turn), 10 * (sqrt(x[0] ** 2 + x[1] ** 2) - 1), x[2]])


def bard(x: Array) -> Array:
    u = count(15)
    return BARD - x[0] - u / ((16 - u) * x[1] + np.minimum(u, 16 - u) * x[2])


def gulf(x: Array) -> Array:
    t = count(99) / 100
    gap = 25 + (-50 * np.log(t)) ** (2 / 3) - x[1]
    return exp(-((gap * np.sign(gap.real)) ** x[2]) / x[0]) - t


def box(x: Array) -> Array:
    t = count(10) / 10
    return exp(-t * x[0]) - exp(-t * x[1]) - x[2] * (exp(-t) - exp(-10 * t))


def powell(x: Array) -> Array:
    a, b, c, d = x.reshape(-1, 4).T
    return np.r_[a + 10 * b, sqrt(5) * (c - d), (b - 2 * c) ** 2, sqrt(10) * (a - d) ** 2]


def wood(x: Array) -> Array:
    a, b, c, d = x
    valleys = [10 * (b - a * a), 1 - a, sqrt(90) * (d - c * c), 1 - c]
    return array([*valleys, sqrt(10) * (b + d - 2), (b - d) / sqrt(10)])


def kowalik(x: Array) -> Array:
    u = KOWALIK_U
    return KOWALIK_Y - x[0] * u * (u + x[1]) / (u * (u + x[2]) + x[3])


def brown_dennis(x: Array) -> Array:
    t = count(20) / 5
    return (x[0] + t * x[1] - exp(t)) ** 2 + (x[2] + x[3] * sin(t) - cos(t)) ** 2


def osborne_1(x: Array) -> Array:
    t = 10 * arange(33)
    return OSBORNE_1 / 1000 - x[0] - x[1] * exp(-t * x[3]) - x[2] * exp(-t * x[4])


def biggs(x: Array) -> Array:
    t = count(13) / 10
    y = exp(-t) - 5 * exp(-10 * t) + 3 * exp(-4 * t)
    return x[2] * exp(-t * x[0]) - x[3] * exp(-t * x[1]) + x[5] * exp(-t * x[4]) - y


def osborne_2(x: Array) -> Array:
    t = arange(65) / 10
    peaks = sum(x[k] * exp(-((t - x[k + 7]) ** 2) * x[k + 4]) for k in (1, 2, 3))
    return OSBORNE_2 / 1000 - x[0] * exp(-t * x[4]) - peaks


def watson(x: Array) -> Array:
    powers = (count(29) / 29)[:, None] ** arange(len(x))
    slopes = powers[:, :-1] @ (x * arange(len(x)))[1:]
    return np.r_[slopes - (powers @ x) ** 2 - 1, x[0], x[1] - x[0] ** 2 - 1]


def penalty_2(x: Array) -> Array:
    e, y = exp(x / 10), exp(count(len(x)) / 10)
    small = np.r_[e[1:] + e[:-1] - y[1:] - y[:-1], e[1:] - exp(-0.1)]
    return np.r_[x[0] - 0.2, sqrt(1e-5) * small, count(len(x))[::-1] @ x**2 - 1]


def variably_dimensioned(x: Array) -> Array:
    total = count(len(x)) @ (x - 1)
    return np.r_[x - 1, total, total**2]


def boundary_value(x: Array) -> Array:
    padded = np.r_[0, x, 0]
    return 2 * x - padded[:-2] - padded[2:] + (x + GRID + 1) ** 3 / 242


def integral_equation(x: Array) -> Array:
    kernel = np.minimum.outer(GRID, GRID) * (1 - np.maximum.outer(GRID, GRID))
    return x + kernel @ (x + GRID + 1) ** 3 / 22


def tridiagonal(x: Array) -> Array:
    padded = np.r_[0, x, 0]
    return (3 - 2 * x) * x - padded[:-2] - 2 * padded[2:] + 1


def banded(x: Array) -> Array:
    band = np.tri(10, k=1) - np.tri(10, k=-6) - np.eye(10)
    return x * (2 + 5 * x**2) + 1 - band @ (x * (1 + x))


def chebyquad(x: Array) -> Array:
    rows = [np.ones_like(x), 2 * x - 1]
    while len(rows) <= len(x):
        rows.append(2 * rows[1] * rows[-1] - rows[-2])
    return array([rows[i].mean() + (0 if i % 2 else 1 / (i * i - 1)) for i in range(1, len(rows))])


GRID = count(10) / 11
PROBLEMS: list[tuple[Residuals, Array]] = [
    (rosenbrock, [-1.2, 1]),
    (freudenstein, [0.5, -2]),
    (lambda x: array([1e4 * x[0] * x[1] - 1, exp(-x).sum() - 1.0001]), [0, 1]),
    (lambda x: array([x[0] - 1e6, x[1] - 2e-6, x[0] * x[1] - 2]), [1, 1]),
    (lambda x: array([1.5, 2.25, 2.625]) - x[0] * (1 - np.cumprod([x[1]] * 3)), [1, 1]),
    (lambda x: 2 + 2 * count(10) - exp(count(10) * x[0]) - exp(count(10) * x[1]), [0.3, 0.4]),
    (helix, [-1, 0, 0]),
    (bard, [1, 1, 1]),
    (lambda x: x[0] * exp(-x[1] * ((8 - count(15)) / 2 - x[2]) ** 2 / 2) - GAUSSIAN, [0.4, 1, 0]),
    (lambda x: x[0] * exp(x[1] / (45 + 5 * count(16) + x[2])) - MEYER, [0.02, 4000, 250]),
    (gulf, [5, 2.5, 0.15]),
    (box, [0, 10, 20]),
    (powell, [3, -1, 0, 1]),
    (wood, [-3, -1, -3, -1]),
    (kowalik, [0.25, 0.39, 0.415, 0.39]),
    (brown_dennis, [25, 5, -5, -1]),
    (osborne_1, [0.5, 1.5, -1, 0.01, 0.02]),
    (biggs, [1, 2, 1, 1, 1, 1]),
    (osborne_2, [1.3, 0.65, 0.65, 0.7, 0.6, 3, 5, 7, 2, 4.5, 5.5]),
    (watson, [0] * 9),
    (rosenbrock, [-1.2, 1] * 5),
    (powell, [3, -1, 0, 1] * 3),
    (lambda x: np.r_[sqrt(1e-5) * (x - 1), x @ x - 0.25], count(10)),
    (penalty_2, [0.5] * 10),
    (variably_dimensioned, 1 - count(10) / 10),
    (lambda x: 10 - cos(x).sum() + count(10) * (1 - cos(x)) - sin(x), [0.1] * 10),
    (lambda x: np.r_[x[:-1] + x.sum() - 11, x.prod() - 1], [0.5] * 10),
    (boundary_value, GRID * (GRID - 1)),
    (integral_equation, GRID * (GRID - 1)),
    (tridiagonal, [-1] * 10),
    (banded, [-1] * 10),
    (lambda x: np.r_[x, [0] * 10] - x.sum() / 10 - 1, [1] * 10),
    (lambda x: count(20) * (count(10) @ x) - 1, [1] * 10),
    (lambda x: np.r_[arange(19), 0] * (count(10)[1:-1] @ x[1:-1]) - 1, [1] * 10),
    (chebyquad, count(8) / 9),
]


def jacobian(residuals: Residuals, x: Array) -> Array:
    return array([residuals(x + 1e-100j * unit).imag * 1e100 for unit in np.eye(len(x))]).T


def run(method: str, residuals: Residuals, start: Array) -> str:
    """The least sum of squares, the calls in all, and those until that sum was all but reached."""
    values: list[float] = []

    def counted(x: Array) -> Array:
        r = residuals(x)
        values.append(float(np.nan_to_num(r @ r, nan=np.inf)))
        return r

    def with_gradient(x: Array) -> tuple[float, Array]:
        r = counted(x)
        return r @ r, 2 * r @ jacobian(residuals, x)

    if method == "L-BFGS-B":
        options = {"ftol": 1e-15, "gtol": 1e-12, "maxiter": 2000}
        minimize(with_gradient, start, jac=True, method=method, options=options)
    else:
        tolerances = {"ftol": 1e-15, "xtol": 1e-15, "gtol": 1e-15}
        least_squares(counted, start, lambda x: jacobian(residuals, x), max_nfev=2000, **tolerances)
    least = min(values)
    reached = next(i for i, value in enumerate(values) if value <= least * (1 + 1e-9) + 1e-18)
    return f"{{{least:.12g}, {len(values)}, {reached + 1}}}"


def main() -> None:
    print(f"""// Written by make_mgh.py, with SciPy {scipy.__version__}.
#pragma once

#include <array>

namespace reference {{

struct PeerRun {{
    double value;
    int calls;
    int calls_to_reach;  // until within 1e-9 of `value`, plus 1e-18
}};

struct MghRun {{
    double first_value;
    PeerRun least_squares;
    PeerRun lbfgsb;
}};

/// Each problem from x0, then from 10·x0.
inline constexpr std::array<MghRun, {2 * len(PROBLEMS)}> mgh{{{{""")
    np.seterr(all="ignore")
    for residuals, given in PROBLEMS:
        x0 = array(given, dtype=float)
        for start in (x0, 10 * x0 if x0.any() else x0 + 10):
            runs = ", ".join(run(method, residuals, start) for method in ("trf", "L-BFGS-B"))
            print(f"    {{{(residuals(start) ** 2).sum():.12e}, {runs}}},")
    print("}};\n\n}  // namespace reference")


if __name__ == "__main__":
    main()
