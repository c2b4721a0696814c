"""Writes higher.hpp: derivatives up to the fourth of elementwise ops, at ties, zeros and tails."""

from collections.abc import Callable
from typing import Any

import mpmath as mp

mp.mp.dps = 400
Function = Callable[..., Any]


def sigmoid(x: Any) -> Any:
    return 1 / (1 + mp.exp(-x))


UNARY: list[tuple[str, Function, list[float]]] = [
    ("softplus", lambda x: mp.log1p(mp.exp(x)), [0, 39, -39, 300]),
    ("sigmoid", sigmoid, [0, -39]),
    ("silu", lambda x: x * sigmoid(x), [0, -39]),
    ("gelu", lambda x: x * mp.ncdf(x), [0, 1.5]),
    ("tanh", mp.tanh, [0, 0.5]),
    ("square", lambda x: x * x, [0]),
    ("sqrt", mp.sqrt, [1e-20, 4]),
    ("rsqrt", lambda x: 1 / mp.sqrt(x), [1e-20, 4]),
    ("exp", mp.exp, [0, -700]),
    ("expm1", mp.expm1, [0, -40]),
    ("log", mp.log, [1, 1e-30]),
    ("log1p", mp.log1p, [0, 1e30]),
    ("erf", mp.erf, [0, 20]),
    ("erfc", mp.erfc, [0, 20]),
    ("lgamma", lambda x: mp.re(mp.loggamma(x)), [1, 1e-3, 1e6, -0.25, -100.75]),
    ("sin", mp.sin, [0]),
    ("cos", mp.cos, [0]),
    ("tan", mp.tan, [0, 1.5]),
    ("asin", mp.asin, [0, 0.999]),
    ("acos", mp.acos, [0, -0.999]),
    ("atan", mp.atan, [0, 1e10]),
    ("sinh", mp.sinh, [0, 300]),
    ("cosh", mp.cosh, [0, -300]),
]

BINARY: list[tuple[str, Function, list[tuple[float, float]]]] = [
    ("logaddexp", lambda a, b: mp.log(mp.exp(a) + mp.exp(b)), [(1, 1), (0, 39), (700, 700)]),
    ("pow", mp.power, [(2, 0), (1, 1), (3, 2), (1, 0)]),
    ("xlogy", lambda x, y: x * mp.log(y), [(0, 2), (3, 1)]),
    ("multiply", lambda a, b: a * b, [(0, 0)]),
    ("divide", lambda a, b: a / b, [(0, 2)]),
    ("hypot", mp.hypot, [(0, 2), (3, 3)]),
    ("atan2", mp.atan2, [(0, 2), (3, 3)]),
    ("bce_with_logits", lambda z, t: mp.log1p(mp.exp(z)) - z * t, [(0, 0), (39, 0)]),
]


def row(name: str, f: Function, at: tuple[float, ...], orders: list[tuple[int, ...]]) -> str:
    values = (mp.chop(mp.diff(f, at, order), mp.mpf(10) ** -320) for order in orders)
    texts = ", ".join(repr(float(value)) for value in values)
    return f'        {{"{name}", {{{", ".join(map(str, at))}}}, {{{texts}}}}},'


def main() -> None:
    print(f"""// Written by make_higher.py, with mpmath {mp.__version__}.
#pragma once

#include <vector>

namespace reference {{

/// Of one operand, the derivatives 1 to 4. Of two, those by aa, ab, bb, aaa, aab, abb and bbb.
struct Higher {{
    const char* op;
    std::vector<double> at;
    std::vector<double> derivatives;
}};

inline std::vector<Higher> higher() {{
    // clang-format off
    return {{""")
    for name, f, xs in UNARY:
        for x in xs:
            print(row(name, f, (x,), [(1,), (2,), (3,), (4,)]))
    for name, f, pairs in BINARY:
        for pair in pairs:
            print(row(name, f, pair, [(n - k, k) for n in (2, 3) for k in range(n + 1)]))
    print("    };\n    // clang-format on\n}\n\n}  // namespace reference")


if __name__ == "__main__":
    main()
