"""Writes science.hpp: matrix ops and multivariate densities by PyTorch, diagnostics by ArviZ."""

import math
from collections.abc import Callable
from typing import Any

import arviz
import numpy as np
import torch
from torch import distributions, linalg

torch.set_default_dtype(torch.float64)


def wave(k: int, *shape: int) -> Any:
    return torch.sin(1.3 * torch.arange(math.prod(shape)) + k).reshape(shape)


def scattered(*shape: int) -> Any:
    """Unlike a wave, it has full rank."""
    return torch.sin(1.3 * torch.arange(math.prod(shape)) ** 2 + 1).reshape(shape)


def signs(vectors: Any) -> Any:
    return vectors.gather(-2, vectors.abs().argmax(-2, keepdim=True)).sign()


def eigh(a: Any) -> list[Any]:
    w, v = linalg.eigh((a + a.mT) / 2)
    return [w, v * signs(v)]


def svd(a: Any) -> list[Any]:
    u, s, vh = linalg.svd(a, full_matrices=False)
    return [u * signs(u), s, vh * signs(u).mT]


def multi_normal(a: Any) -> list[Any]:
    factor = (a + 3 * torch.eye(3)).tril()
    return [distributions.MultivariateNormal(a[0, 1], scale_tril=factor).log_prob(a[:, 0])]


def lkj(a: Any) -> list[Any]:
    rows = (a + 2 * torch.eye(a.shape[-1])).tril()
    density = distributions.LKJCholesky(a.shape[-1], 2 + a[0, 0, -1])
    return [density.log_prob(rows / rows.norm(dim=-1, keepdim=True))]


SQUARES = [(2, 2), (2, 3, 3), (17, 17)]
OBLONGS = [(2, 3, 3), (4, 2), (2, 5), (18, 3), (3, 17)]
CASES: list[tuple[str, Callable[[Any], list[Any]], list[Any]]] = [
    ("det", lambda a: [linalg.det(a)], SQUARES),
    ("slogdet", lambda a: list(linalg.slogdet(a)), SQUARES),
    ("expm", lambda a: [linalg.matrix_exp(a)], SQUARES),
    ("expm_large", lambda a: [linalg.matrix_exp(20 * (a - a.mT))], SQUARES[:2]),
    ("eigh", eigh, SQUARES),
    ("svd", svd, OBLONGS),
    ("qr", lambda a: list(linalg.qr(a)), OBLONGS),
    ("cdist", lambda a: [torch.cdist(a, a[0, :2] / 2)], [(2, 3, 4)]),
    ("multi_normal", multi_normal, [(2, 3, 3)]),
    (
        "dirichlet",
        lambda a: [distributions.Dirichlet(a[0] + 1.5).log_prob(a.softmax(-1))],
        [(3, 4)],
    ),
    ("lkj", lkj, [(2, 2, 2), (2, 4, 4)]),
    (
        "categorical",
        lambda a: [distributions.Categorical(logits=a).log_prob(torch.tensor([[3], [0]]))],
        [(3, 4)],
    ),
]


def chains(memory: float, spread: float, count: int, length: int) -> Any:
    """Autoregressions, each with an offset and a scale of its own, rounded so that some tie."""
    draws = np.sin(1.3 * np.arange(count * length) ** 2 + 1).reshape(count, length)
    for t in range(1, length):
        draws[:, t] += memory * draws[:, t - 1]
    chain = np.arange(count)[:, None]
    return np.floor(64 * (draws * (1 + spread * chain) + spread * chain)) / 64


def listed(values: Any) -> str:
    return "{" + ", ".join(map(repr, values)) + "}"


def main() -> None:
    peers = f"PyTorch {torch.__version__} and ArviZ {arviz.__version__}"
    print(f"""// Written by make_science.py, with {peers}.
#pragma once

#include <cstdint>
#include <vector>

namespace reference {{

/// The outputs end to end, and the gradient of their product with a wave.
struct OfMatrices {{
    const char* name;
    std::vector<std::int64_t> shape;
    std::vector<double> values;
    std::vector<double> gradient;
}};

inline std::vector<OfMatrices> of_matrices() {{
    // clang-format off
    return {{""")
    for name, f, shapes in CASES:
        for shape in shapes:
            a = scattered(*shape).requires_grad_()
            values = torch.cat([part.flatten() for part in f(a)])
            (gradient,) = torch.autograd.grad(values @ wave(2, len(values)), a)
            row = [shape, values.tolist(), gradient.flatten().tolist()]
            print(f'        {{"{name}", {", ".join(map(listed, row))}}},')
    print("""    };
    // clang-format on
}

/// The memory, spread, count and length of some chains; then R-hat, the effective sizes of the bulk
/// and of the tails, and the error of the mean.
inline std::vector<std::vector<double>> diagnoses() {
    // clang-format off
    return {""")
    for case in [(0, 0, 4, 200), (0.9, 0, 4, 301), (-0.6, 0, 2, 100), (0.5, 0.4, 3, 50)]:
        x = chains(*case)
        tail = arviz.ess(x, method="tail", prob=(0.05, 0.95))
        figures = [arviz.rhat(x), arviz.ess(x), tail, arviz.mcse(x)]
        print(f"        {listed([*case, *map(float, figures)])},")
    print("    };\n    // clang-format on\n}\n\n}  // namespace reference")


if __name__ == "__main__":
    main()
