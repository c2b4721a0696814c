"""Defines the benchmark workloads exactly, and times them in PyTorch (eager, compiled) and JAX.

usage: peers.py PEER[,PEER] WORKLOAD[:SIZExSIZE...]...   peers: torch, torch.compile, jax
Prints "workload peer median_microseconds loss" per line.
Run it pinned (taskset) with OMP_NUM_THREADS set to the number of pinned cores.
"""

import os
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from workloads import NETWORKS, PROGRAMS

Sizes = tuple[int, ...]
Step = Callable[[], Any]  # computes the loss and all gradients, and returns the loss
Problem = tuple[list[Any], list[Any], Callable[..., Any]]  # variables, constants, loss

THREADS = int(os.environ.get("OMP_NUM_THREADS", "1"))
SIZES: dict[str, Sizes] = {
    "chain": (4096, 256),
    "logsumexp": (16384,),
    "rosenbrock": (32,),
    "compiled_rosenbrock": (32,),
    "kmeans": (10000, 10, 8),
    "softmax": (4096, 128),
    "layer_norm": (1024, 384),
    "gelu": (1024, 1536),
    "logistic": (1024, 16),
    "mlp": (64, 784, 128),
    "power": (4096,),
    "small_matmul": (10000, 3),
    "gru_small": (100, 1, 8, 32),
    "gru": (64, 32, 64, 128),
    "gru_large": (32, 64, 256, 512),
    "ragged": (128, 64, 128),
    "lstm_small": (100, 1, 8, 32),
    "lstm": (64, 32, 64, 128),
}
ROW_WISE = ("softmax", "layer_norm", "gelu")


def fill(shape: Sizes, k: int, scale: float = 1.0, dtype: Any = np.float32) -> Any:
    """Input number k of a workload."""
    i = np.arange(int(np.prod(shape)), dtype=np.float64)
    return (scale * np.sin(0.7 * i + 1e-3 * (i % 1013) ** 2 + k)).reshape(shape).astype(dtype)


def median_us(step: Step, seconds: float = 1.0) -> float:
    for _ in range(3):
        step()
    start = time.perf_counter()
    step()
    repeats = max(1, int(2e-3 / (time.perf_counter() - start)))
    times: list[float] = []
    end = time.perf_counter() + seconds
    while time.perf_counter() < end or len(times) < 5:
        start = time.perf_counter()
        for _ in range(repeats):
            step()
        times.append((time.perf_counter() - start) / repeats)
    return statistics.median(times) * 1e6


def problem(name: str, size: Sizes, m: Any, lse: Callable[..., Any]) -> Problem:
    """A workload, spelled with the array module m and its logsumexp."""
    f64, last = np.float64, size[-1:]

    def chain(x: Any, mean: Any, inv: Any, d: Any, y: Any) -> Any:
        return ((m.tanh(d * ((x - mean) * inv)) - y) ** 2).sum()

    def rosenbrock(x: Any) -> Any:
        return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()

    def logistic(w: Any, x: Any, y: Any) -> Any:
        z = x @ w
        return (m.logaddexp(z, m.zeros_like(z)) - y * z).sum() + 0.5 * (w * w).sum()

    def mlp(w1: Any, b1: Any, w2: Any, b2: Any, x: Any, hot: Any) -> Any:
        z = m.tanh(x @ w1 + b1) @ w2 + b2
        return (lse(z, 1) - (z * hot).sum(1)).mean()

    if name == "chain":
        variables = [fill(size, 1), fill(last, 2), fill(last, 3) + 2, fill(last, 4)]
        return variables, [fill(size, 5)], chain
    if name == "logsumexp":
        return [fill(size, 1, dtype=f64)], [], lambda x: lse(x, 0)
    if name.endswith("rosenbrock"):
        return [fill(size, 1, dtype=f64)], [], rosenbrock
    if name == "logistic":
        constants = [fill(size, 2, dtype=f64), (fill(size[:1], 3) > 0).astype(f64)]
        return [fill(last, 1, dtype=f64)], constants, logistic
    if name == "mlp":
        b, i, h = size
        weights = [fill((i, h), 1, 0.03), fill((h,), 2, 0.03)]
        weights += [fill((h, 10), 3, 0.1), fill((10,), 4, 0.1)]
        return weights, [fill((b, i), 5), np.eye(10, dtype=np.float32)[np.arange(b) % 10]], mlp
    if name == "power":
        variables = [fill((), 1, dtype=f64), fill((), 2, dtype=f64)]
        constants = [fill(size, 3, dtype=f64) + 2, fill(size, 4, dtype=f64)]
        return variables, constants, lambda a, b, t, y: ((a * t**b - y) ** 2).sum()
    if name == "small_matmul":
        variables = [fill(size + last, k, dtype=f64) for k in (1, 2)]
        return variables, [], lambda a, b: ((a @ b) ** 2).sum()
    if name == "kmeans":
        centres, points = fill(size[1:], 1, dtype=f64), fill(size[::2], 2, dtype=f64)
        return [centres], [points], lambda c, x: m.amin(((x[:, None] - c) ** 2).sum(2), 1).sum()
    raise ValueError(f"unknown workload {name}")


def torch_rows(name: str, size: Sizes) -> Step:
    """PyTorch's own kernels for a function of rows."""
    import torch

    torch.set_num_threads(THREADS)
    nn = torch.nn.functional
    functions: dict[str, Callable[..., Any]] = {
        "softmax": lambda x: nn.softmax(x, -1),
        "layer_norm": lambda x, weight, bias: nn.layer_norm(x, size[1:], weight, bias),
        "gelu": nn.gelu,
    }
    variables = [fill(size, 1, 3)]
    if name == "layer_norm":
        variables += [np.ones(size[1], np.float32), np.zeros(size[1], np.float32)]
    params = [torch.from_numpy(p).requires_grad_() for p in variables]
    seed = torch.from_numpy(fill(size, 2))

    def step() -> Any:
        y = functions[name](*params)
        torch.autograd.grad(y, params, seed)
        return y.detach()[0, 0]

    return step


def recurrent_weights(name: str, inputs: int, units: int) -> list[Any]:
    rows = (4 if name.startswith("lstm") else 3) * units
    shapes = [(rows, inputs), (rows, units), (rows,), (rows,)]
    return [fill(shape, k, units**-0.5) for k, shape in enumerate(shapes, 1)]


def torch_recurrence(name: str, size: Sizes, device: str = "cpu") -> Step:
    import torch

    torch.set_num_threads(THREADS)
    net = (torch.nn.LSTM if name.startswith("lstm") else torch.nn.GRU)(*size[-2:])
    weights = recurrent_weights(name, *size[-2:])
    for parameter, values in zip(net.parameters(), weights, strict=True):
        parameter.data = torch.from_numpy(values)
    if name == "ragged":
        lengths = [1 + (i * 37 % 64) ** 2 // 32 for i in range(size[0])]
        rows = torch.from_numpy(fill((sum(lengths), size[1]), 5))
        x = torch.nn.utils.rnn.pack_sequence(rows.split(lengths), enforce_sorted=False)
    else:
        x = torch.from_numpy(fill(size[:3], 5))
    net, x = net.to(device), x.to(device)

    def step() -> Any:
        y = net(x)[0]
        loss = ((y.data if name == "ragged" else y) ** 2).sum()
        torch.autograd.grad(loss, list(net.parameters()))
        return loss.detach()

    return step


def jax_recurrence(name: str, size: Sizes) -> Problem:
    import jax
    import jax.numpy as jnp

    def loss(w_ih: Any, w_hh: Any, b_ih: Any, b_hh: Any, x: Any) -> Any:
        def gru(h: Any, from_x: Any) -> tuple[Any, Any]:
            xr, xu, xc = jnp.split(from_x, 3, 1)
            hr, hu, hc = jnp.split(h @ w_hh.T + b_hh, 3, 1)
            r, u = jax.nn.sigmoid(xr + hr), jax.nn.sigmoid(xu + hu)
            h = (1 - u) * jnp.tanh(xc + r * hc) + u * h
            return h, h

        def lstm(state: Any, from_x: Any) -> tuple[Any, Any]:
            i, f, g, o = jnp.split(from_x + state[0] @ w_hh.T + b_hh, 4, 1)
            c = jax.nn.sigmoid(f) * state[1] + jax.nn.sigmoid(i) * jnp.tanh(g)
            h = jax.nn.sigmoid(o) * jnp.tanh(c)
            return (h, c), h

        h0 = jnp.zeros((size[1], size[3]), jnp.float32)
        cell = (lstm, (h0, h0)) if name.startswith("lstm") else (gru, h0)
        return (jax.lax.scan(*cell, x @ w_ih.T + b_ih)[1] ** 2).sum()

    return recurrent_weights(name, *size[-2:]), [fill(size[:3], 5)], loss


def torch_step(name: str, size: Sizes, compiled: bool) -> Step:
    import torch

    torch.set_num_threads(THREADS)
    variables, constants, loss = problem(name, size, torch, torch.logsumexp)
    params = [torch.from_numpy(p).requires_grad_() for p in variables]
    tensors = [torch.from_numpy(c) for c in constants]
    if compiled:
        torch.compiler.reset()  # or a second size would be compiled for dynamic shapes
        loss = torch.compile(loss)

    def step() -> Any:
        y = loss(*params, *tensors)
        torch.autograd.grad(y, params)
        return y.detach()

    return step


def jax_step(name: str, size: Sizes) -> Step:
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)
    if name in PROGRAMS:
        import programs

        variables, constants, loss = getattr(programs, name)(*size)
    elif name in NETWORKS:
        import networks

        variables, constants, loss = getattr(networks, f"jax_{name}")(*size)
    elif name.startswith(("gru", "lstm")):
        variables, constants, loss = jax_recurrence(name, size)
    else:
        variables, constants, loss = problem(name, size, jnp, jax.nn.logsumexp)
    args = [jnp.asarray(a) for a in variables + constants]
    f = jax.jit(jax.value_and_grad(loss, argnums=tuple(range(len(variables)))))
    return lambda: jax.block_until_ready(f(*args))[0]


def make_step(peer: str, spec: str) -> Step | None:
    """The step of a peer for WORKLOAD[:SIZExSIZE...], if it has one."""
    name, _, sizes = spec.partition(":")
    usual = SIZES.get(name) or (PROGRAMS | NETWORKS)[name][1]
    size = tuple(map(int, sizes.split("x"))) if sizes else usual
    if name in NETWORKS and (peer != "jax" or name not in ("cnn", "transformer")):
        import networks

        return getattr(networks, name)(*size) if peer == "torch" else None
    if peer == "jax":
        return None if name in ("ragged", *ROW_WISE) else jax_step(name, size)
    if name in PROGRAMS or name in ROW_WISE:
        return torch_rows(name, size) if peer == "torch" and name in ROW_WISE else None
    if name.startswith(("gru", "lstm", "ragged")):  # torch.compile leaves these to eager mode
        return torch_recurrence(name, size) if peer == "torch" else None
    return torch_step(name, size, peer != "torch")


def main() -> None:
    for spec in sys.argv[2:]:
        for peer in sys.argv[1].split(","):
            if step := make_step(peer, spec):
                print(spec, peer, f"{median_us(step):.2f}", f"{float(step()):.8g}", flush=True)


if __name__ == "__main__":
    main()
