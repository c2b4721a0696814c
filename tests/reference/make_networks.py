"""Writes networks.hpp: PyTorch's results for ops and layers, with seeded random options.

An array is given by its shape, and by the sum of its products with a fixed array.
"""

import math
import random
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.utils import rnn

torch.set_default_dtype(torch.float64)
random.seed(17)
pick, between = random.choice, random.randint

Shape = list[int]
# Its name, its settings, the shapes of its inputs, and the function of those.
Case = tuple[str, list[int], list[Shape], Callable[..., Any]]


def noise(k: int, shape: Any) -> Any:
    """As test::noise."""
    i = torch.arange(math.prod(shape))
    return ((i * i * 7919 + i * 104729 + k * 15485863) % 2039 / 1024 - 0.995).reshape(shape)


def convolution() -> Case:
    rank, transposed, groups = pick([1, 2, 2]), pick([0, 0, 1]), pick([1, 1, 1, 2, 3, 19])
    sizes = [1, 1, 2] if groups > 3 else [1, 2, 3, 5, 9, 17, 35, 67]
    inputs, outputs = pick(sizes[:-1]), pick(sizes)
    stride, padding = ([pick(some) for _ in range(rank)] for some in ([1, 1, 2, 2, 3, 4], range(5)))
    dilation, kernel = ([pick(some) for _ in range(rank)] for some in ([1, 1, 2, 3], range(1, 6)))
    extra = [between(0, max(pair) - 1) * transposed for pair in zip(stride, dilation, strict=True)]
    extents = [between(1, pick([9, 45] if rank == 2 else [9, 700])) for _ in range(rank)]
    shapes = [[*pick([[], [1], [2], [3]]), groups * inputs, *extents]]
    shapes.append(
        [*([groups * inputs, outputs] if transposed else [groups * outputs, inputs]), *kernel]
    )
    shapes += pick([[], [[groups * outputs]]])
    name = f"conv{'_transpose' * transposed}{rank}d"
    options = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    options |= {"output_padding": extra} if transposed else {}
    settings = [v for pair in (stride, padding, extra, dilation) for v in (pair[0], pair[-1])]
    return name, [*settings, groups], shapes, lambda *a: getattr(functional, name)(*a, **options)


def pooling() -> Case:
    rank, averages, ceil, counts = pick([1, 2]), pick([0, 1]), pick([0, 1]), pick([0, 1])
    kernel, stride = ([between(1, most) for _ in range(rank)] for most in (5, 3))
    padding = [between(0, k // 2) for k in kernel]
    dilation = [1 if averages else pick([1, 1, 2]) for _ in range(rank)]
    shape = [*pick([[], [2]]), between(1, 3), *(between(3, 45) for _ in range(rank))]
    name = f"{'avg' if averages else 'max'}_pool{rank}d"
    options = (bool(ceil), bool(counts)) if averages else (dilation, bool(ceil))
    settings = [v for pair in (kernel, stride, padding, dilation) for v in (pair[0], pair[-1])]

    def pool(x: Any) -> Any:  # rounding makes ties
        rounded = x + ((4 * x).floor() - x).detach()
        return getattr(functional, name)(
            x if averages else rounded, kernel, stride, padding, *options
        )

    return name, [*settings, ceil, counts], [shape], pool


def hidden(mask: Any) -> Any:
    """Some keys are masked, and in a short row all may be."""
    return torch.where(mask > 0.4, -math.inf, mask)


def attention() -> Case:
    queries, keys, causal = between(1, pick([5, 150])), between(1, pick([3, 150])), pick([0, 1])
    batch, d, features = pick([[], [2], [2, 3]]), pick([1, 7, 32]), pick([1, 5, 33])
    shared = [pick([1, extent]) for extent in batch]
    shapes = [[*batch, queries, d], [*shared, keys, d], [*shared, keys, features]]
    shapes += pick([[], [[keys]], [[queries, 1]], [[queries, keys]], [[*batch, 1, keys]]])

    def attend(q: Any, k: Any, v: Any, *mask: Any) -> Any:
        added = torch.full((queries, keys), -math.inf).triu(1) if causal else 0
        added = added + torch.zeros(queries, keys) + (hidden(mask[0]) if mask else 0)
        return functional.scaled_dot_product_attention(q, k, v, added)

    return "attention", [causal], shapes, attend


def of_layer(layer: nn.Module, inputs: list[Shape], f: Callable[..., Any]) -> Any:
    """The shapes and the function of a case whose last inputs are a layer's parameters."""
    names = [name for name, _ in layer.named_parameters()]

    def run(*all: Any) -> Any:
        weights = {name: 0.3 * p for name, p in zip(names, all[len(inputs) :], strict=True)}

        def call(*arguments: Any, **options: Any) -> Any:
            return torch.func.functional_call(layer, weights, arguments, options)

        return f(call, *all[: len(inputs)])

    return inputs + [list(p.shape) for p in layer.parameters()], run


def multihead() -> Case:
    heads, causal, bias = between(1, 4), pick([0, 1]), pick([0, 1])
    features, batch, queries, keys = heads * pick([1, 3, 17]), *(between(1, n) for n in (3, 20, 20))
    layer = nn.MultiheadAttention(features, heads, bias=bool(bias), batch_first=True)
    inputs = [[batch, length, features] for length in (queries, keys, keys)]

    def attend(call: Any, q: Any, k: Any, v: Any, mask: Any) -> Any:
        added = mask + (torch.full((queries, keys), -math.inf).triu(1) if causal else 0)
        return call(q, k, v, attn_mask=added.flatten(0, 1))[0]

    case = of_layer(layer, [*inputs, [batch, heads, queries, keys]], attend)
    return "multihead", [heads, causal, bias], *case


def lstm() -> Case:
    inputs, units, layers, both = (
        between(1, 9),
        pick([1, 5, 16, 19, 33]),
        between(1, 2),
        pick([0, 1]),
    )
    lengths, ragged = [between(1, 9) for _ in range(between(1, 11))], pick([0, 1])
    x = [sum(lengths), inputs] if ragged else [lengths[0], len(lengths), inputs]
    state = [layers * (1 + both), len(lengths), units]

    def recur(call: Any, x: Any, h0: Any, c0: Any) -> Any:
        y, (h, c) = call(rnn.pack_sequence(x.split(lengths), False) if ragged else x, (h0, c0))
        y = torch.cat(rnn.unpack_sequence(y)) if ragged else y
        return torch.cat([part.flatten() for part in (y, h, c)])

    layer = nn.LSTM(inputs, units, layers, bidirectional=bool(both))
    return "lstm", [layers, both, *(lengths * ragged)], *of_layer(layer, [x, state, state], recur)


def batch_norm() -> Case:
    shape = [between(2, 5), between(1, 19), *(between(1, 7) for _ in range(between(0, 2)))]
    training = pick([0, 1])
    layer = (
        nn.BatchNorm2d(shape[1], 0.01, 0.3)
        if len(shape) == 4
        else nn.BatchNorm1d(shape[1], 0.01, 0.3)
    )

    def normalize(call: Any, x: Any) -> Any:  # first, a batch of training
        call(3 * x.detach() + 1)
        layer.train(bool(training))
        return call(x)

    return "batch_norm", [training], *of_layer(layer, [shape], normalize)


def cross_entropy() -> Case:
    classes, weighted, smoothing, reduction = (
        between(2, 19),
        pick([0, 1]),
        pick([0, 1, 10]),
        between(0, 2),
    )
    ignored = pick([-100, 0])
    labels = [pick([ignored, *range(classes)]) for _ in range(between(0, 8))] + [1]

    def loss(z: Any) -> Any:
        return functional.cross_entropy(
            z,
            torch.tensor(labels),
            noise(9, [classes]) + 1 if weighted else None,
            ignore_index=ignored,
            reduction=["mean", "sum", "none"][reduction],
            label_smoothing=smoothing / 10,
        )

    settings = [weighted, ignored, smoothing, reduction, *labels]
    return "cross_entropy", settings, [[len(labels), classes]], loss


def listed(values: Any) -> str:
    return "{" + ", ".join(listed(v) if isinstance(v, list) else f"{v:.12g}" for v in values) + "}"


def row(case: Case) -> str:
    """The result, each gradient, and each gradient of half the gradients' squares."""
    name, settings, shapes, f = case
    inputs = [noise(k, shape).requires_grad_() for k, shape in enumerate(shapes)]
    y = f(*inputs)
    if not y.isfinite().all() or y.numel() == 0 or y.numel() * math.prod(shapes[-1]) > 3e8:
        raise RuntimeError("not a case")
    first = torch.autograd.grad(
        (noise(20, y.shape) * y + y * y / 16).sum(), inputs, create_graph=True
    )
    second = torch.autograd.grad(
        sum((g * g).sum() for g in first) / 2, inputs, materialize_grads=True
    )
    sums = [float((a.detach() * noise(21, a.shape)).sum()) for a in (y, *first, *second)]
    return f'{{"{name}", {listed(settings)}, {listed(shapes)}, {listed(y.shape)}, {listed(sums)}}},'


def rows() -> Iterator[str]:
    kinds = {convolution: 120, pooling: 50, attention: 40, multihead: 10, lstm: 16}
    for make, count in (kinds | {batch_norm: 10, cross_entropy: 20}).items():
        while count > 0:
            try:
                yield row(make())
                count -= 1
            except RuntimeError:  # the window does not fit
                continue


with sdpa_kernel(SDPBackend.MATH):
    TABLE = "\n".join(rows())
(Path(__file__).parent / "networks.hpp").write_text(f"""\
// Made by make_networks.py, with PyTorch {torch.__version__}.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace reference {{

struct OfNetworks {{
    std::string name;
    std::vector<std::int64_t> settings;
    std::vector<std::vector<std::int64_t>> inputs;
    std::vector<std::int64_t> result;
    std::vector<double> sums;  // of the result, the gradients and the second derivatives
}};

// clang-format off
inline std::vector<OfNetworks> of_networks() {{ return {{
{TABLE}
}}; }}
// clang-format on

}}  // namespace reference
""")
