"""Prints the coefficients of include/xgrad/math/{power,erf,gamma}.hpp and of the streams' tanh.

It needs mpmath.
"""

from collections.abc import Callable
from typing import Any

import mpmath as mp

mp.mp.dps = 120
Function = Callable[[Any], Any]


def nodes(low: Any, high: Any, count: int) -> list[Any]:
    angles = (mp.pi * (2 * i + 1) / (2 * count) for i in range(count))
    return [(low + high + (high - low) * mp.cos(angle)) / 2 for angle in angles]


def show(name: str, f: Function, points: list[Any], below: int = 0) -> None:
    """The polynomial through f's values or, with `below`, the quotient by one of that degree."""
    above = len(points) - below
    rows = [
        [x**k for k in range(above)] + [-f(x) * x**k for k in range(1, below + 1)] for x in points
    ]
    solution = list(mp.lu_solve(mp.matrix(rows), mp.matrix([f(x) for x in points])))
    top, bottom = solution[:above], [1, *solution[above:]]
    error = max(
        abs(mp.polyval(top[::-1], x) / mp.polyval(bottom[::-1], x) / f(x) - 1)
        for x in nodes(min(points), max(points), 500)
    )
    print(f"{name}, relative error {float(error):.1e}")
    for side in [top, bottom] if below else [top]:
        print("   ", ", ".join(repr(float(c)) for c in side))


def atanh_rest(z: Any) -> Any:
    s = mp.sqrt(z)
    return (2 * mp.atanh(s) - 2 * s - 2 * s**3 / 3) / s**5


def erf_rest(z: Any) -> Any:
    return mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1


def scaled_erfc(t: Any) -> Any:
    x = 3 * (1 + t) / (1 - t)
    return (x + 0.5) * mp.exp(x * x) * mp.erfc(x)


def scaled_normal_tail(t: Any) -> Any:
    x = 3 / t - 3
    return mp.ncdf(-x) * mp.exp(x * x / 2) / t


def stirling_rest(z: Any) -> Any:
    x = 1 / mp.sqrt(z)
    return x * (mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2)


def digamma_rest(z: Any) -> Any:
    x = 1 / mp.sqrt(z)
    return (mp.log(x) - 0.5 / x - mp.digamma(x)) / z


def up_to_seven(count: int) -> list[Any]:
    """Closer together towards the pole at -1."""
    return [mp.expm1(t) for t in nodes(0, mp.log(8), count)]


root = mp.findroot(mp.digamma, 1.5) - 1
for name, count in (("float", 3), ("double", 8)):
    show(f"atanh, {name}", atanh_rest, nodes(0, (3 - 2 * mp.sqrt(2)) ** 2, count))
for name, count in (("float", 5), ("double", 10)):
    show(f"erf, {name}", erf_rest, nodes(0, 0.25, count))
show("erf up to 1, float", erf_rest, nodes(0, 1, 7))
show("erf from 1, float", lambda t: mp.log(mp.erfc(1 + t)), nodes(0, 3, 8))
show("normal tail, float", scaled_normal_tail, nodes(3 / 16, 1, 9))
for name, last, count in (("float", 10.5, 10), ("double", 27.5, 22)):
    show(f"erfc, {name}", scaled_erfc, nodes(-2.5 / 3.5, (last - 3) / (last + 3), count))
show("lgamma", lambda u: mp.loggamma(1 + u) / (u * (u - 1)), up_to_seven(19), 9)
show("lgamma, from 8", stirling_rest, nodes(0, 1 / 64, 6))
show("digamma", lambda u: mp.digamma(1 + u) / (u - root), up_to_seven(18), 9)
show("digamma, from 8", digamma_rest, nodes(0, 1 / 64, 6))
squares = [6 * mp.expm1(t) for t in nodes(0, mp.log(1 + 81 / 6), 9)]
show("tanh(x) / x, by x squared", lambda z: mp.tanh(mp.sqrt(z)) / mp.sqrt(z), squares, 4)
print("digamma's root, less 1:", float(root), float(root - float(root)))
