"""The twins of networks.cpp and of the WaveNet, in PyTorch, and the two that train also in JAX."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from peers import THREADS, Problem, Step, fill

torch.set_num_threads(THREADS)


def filled(layers: dict[str, Any]) -> dict[str, Any]:
    """As bench::fill_weights. Returns the parameters by name."""
    leaves = {}
    for prefix, layer in layers.items():
        for name, p in layer.named_parameters(prefix):
            scale = 1 / math.sqrt(p.numel() / len(p))
            p.data = torch.from_numpy(fill(tuple(p.shape), sum(name.encode()), scale))
            leaves[name] = p
    return leaves


def training(net: Any, loss: Callable[[], Any]) -> Step:
    leaves = list(filled({"": net}).values())

    def step() -> Any:
        y = loss()
        torch.autograd.grad(y, leaves)
        return y.detach()

    return step


def inference(layers: dict[str, Any], run: Callable[[], Any]) -> Step:
    filled(layers)
    for layer in layers.values():
        layer.eval()
    step: Step = torch.inference_mode()(run)
    return step


def peak_bytes(step: Step) -> int:
    """The most memory that PyTorch's tensors take during a step, beyond what they took before."""
    step()
    with torch.profiler.profile(profile_memory=True) as profile:
        step()
    events = [e for e in profile.profiler.kineto_results.events() if e.name() == "[memory]"]
    changes = (int(e.nbytes()) for e in sorted(events, key=lambda e: e.start_ns()))
    return max(itertools.accumulate(changes))


def cnn_layers(side: int, channels: int) -> Any:
    def stage(inputs: int, outputs: int) -> list[Any]:
        return [nn.Conv2d(inputs, outputs, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)]

    head = [nn.Flatten(), nn.Linear(2 * channels * (side // 4) ** 2, 10)]
    return nn.Sequential(*stage(1, channels), *stage(channels, 2 * channels), *head)


def cnn(batch: int, side: int, channels: int) -> Step:
    net, images = cnn_layers(side, channels), torch.from_numpy(fill((batch, 1, side, side), 5))
    labels = torch.arange(batch) % 10
    return training(net, lambda: functional.cross_entropy(net(images), labels))


def jax_cnn(batch: int, side: int, channels: int) -> Problem:
    """With the channels last, which JAX runs fastest."""
    import jax

    def stage(x: Any, w: Any, b: Any) -> Any:
        layout = ("NHWC", "OIHW", "NHWC")
        y = jax.nn.relu(jax.lax.conv_general_dilated(x, w, (1, 1), "SAME", None, None, layout) + b)
        return jax.lax.reduce_window(y, -np.inf, jax.lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")

    def loss(w1: Any, b1: Any, w2: Any, b2: Any, w: Any, b: Any, x: Any, hot: Any) -> Any:
        z = stage(stage(x, w1, b1), w2, b2).transpose(0, 3, 1, 2).reshape(batch, -1) @ w.T + b
        return -(jax.nn.log_softmax(z) * hot).sum(1).mean()

    weights = [p.detach().numpy() for p in filled({"": cnn_layers(side, channels)}).values()]
    hot = np.eye(10, dtype=np.float32)[np.arange(batch) % 10]
    return weights, [fill((batch, side, side, 1), 5), hot], loss


def encoder_layer(features: int, heads: int) -> Any:
    return nn.TransformerEncoderLayer(features, heads, 4 * features, 0, "gelu", batch_first=True)


def transformer(batch: int, tokens: int, features: int, heads: int) -> Step:
    net, x = encoder_layer(features, heads), torch.from_numpy(fill((batch, tokens, features), 5))
    return training(net, lambda: functional.mse_loss(net(x), x))


def jax_transformer(batch: int, tokens: int, features: int, heads: int) -> Problem:
    import jax

    def loss(*arguments: Any) -> Any:
        *p, x = arguments

        def linear(h: Any, at: int) -> Any:
            return h @ p[at].T + p[at + 1]

        def norm(h: Any, at: int) -> Any:
            return jax.nn.standardize(h, epsilon=1e-5) * p[at] + p[at + 1]

        q, k, v = linear(x, 0).reshape(batch, tokens, 3, heads, -1).transpose(2, 0, 3, 1, 4)
        mixed = jax.nn.softmax(q @ k.mT * (features // heads) ** -0.5) @ v
        h = norm(x + linear(mixed.transpose(0, 2, 1, 3).reshape(x.shape), 2), 8)
        return ((norm(h + linear(jax.nn.gelu(linear(h, 4), False), 6), 10) - x) ** 2).mean()

    weights = [p.detach().numpy() for p in filled({"": encoder_layer(features, heads)}).values()]
    return weights, [fill((batch, tokens, features), 5)], loss


def resnet_model() -> tuple[dict[str, Any], Callable[[Any], Any]]:
    layers = {"fc": nn.Linear(512, 1000)}

    def unit(conv: str, norm: str, sizes: tuple[int, int, int, int]) -> Any:
        layers[conv] = nn.Conv2d(*sizes, padding=sizes[2] // 2, bias=False)
        layers[norm] = nn.BatchNorm2d(sizes[1])
        return nn.Sequential(layers[conv], layers[norm])

    stem, blocks = unit("conv1", "bn1", (3, 64, 7, 2)), []
    for i in range(8):
        at, n, stride = f"layer{i // 2 + 1}.{i % 2}.", 64 << i // 2, 2 if i in (2, 4, 6) else 1
        first = unit(at + "conv1", at + "bn1", (n // stride, n, 3, stride))
        second, shortcut = unit(at + "conv2", at + "bn2", (n, n, 3, 1)), nn.Identity()
        if stride > 1:
            shortcut = unit(at + "downsample.0", at + "downsample.1", (n // 2, n, 1, 2))
        blocks.append((first, second, shortcut))

    def run(images: Any) -> Any:
        x = functional.max_pool2d(stem(images).relu_(), 3, 2, 1)
        for first, second, shortcut in blocks:
            x = second(first(x).relu_()).add_(shortcut(x)).relu_()
        return layers["fc"](x.mean((2, 3)))

    return layers, run


def resnet(batch: int, side: int) -> Step:
    (layers, run), images = resnet_model(), torch.from_numpy(fill((batch, 3, side, side), 5))
    return inference(layers, lambda: run(images).square().mean())


def minilm_model() -> tuple[dict[str, Any], Callable[[Any], Any]]:
    n = 384
    sizes = {"word": 30522, "position": 512, "token_type": 2}
    layers = {
        f"embeddings.{kind}_embeddings": nn.Embedding(rows, n) for kind, rows in sizes.items()
    }
    layers["embeddings.LayerNorm"] = nn.LayerNorm(n, 1e-12)
    words, positions, types, start = layers.values()
    blocks = []
    for i in range(6):
        parts = ["self.query", "self.key", "self.value", "output.dense"]
        own = {f"attention.{part}": nn.Linear(n, n) for part in parts}
        own |= {"intermediate.dense": nn.Linear(n, 4 * n), "output.dense": nn.Linear(4 * n, n)}
        own |= {f"{at}output.LayerNorm": nn.LayerNorm(n, 1e-12) for at in ("attention.", "")}
        layers |= {f"encoder.layer.{i}.{name}": layer for name, layer in own.items()}
        blocks.append(list(own.values()))

    def run(tokens: Any) -> Any:
        x = start(words(tokens) + positions.weight[: len(tokens)] + types.weight[0])
        for *projections, out, up, down, first, second in blocks:
            q, k, v = (f(x).view(1, -1, 12, 32).transpose(1, 2) for f in projections)
            mixed = functional.scaled_dot_product_attention(q, k, v)
            x = first(x + out(mixed.transpose(1, 2).reshape(-1, n)))
            x = second(x + down(functional.gelu(up(x))))
        return x

    return layers, run


def minilm(count: int) -> Step:
    (layers, run), tokens = minilm_model(), torch.arange(count) * 59
    return inference(layers, lambda: run(tokens).square().mean())


def wavenet(frames: int, _block: int) -> Step:
    """It takes the whole signal at once."""
    layers = {}
    for a, (inputs, n, outputs) in enumerate([(1, 16, 8), (16, 8, 1)]):
        layers[f"{a}.enter"] = nn.Conv1d(inputs, n, 1, bias=False)
        layers[f"{a}.head"] = nn.Conv1d(n, outputs, 1, bias=a == 1)
        for i in range(10):
            layers[f"{a}.{i}.conv"] = nn.Conv1d(n, n, 3, dilation=2**i)
            layers[f"{a}.{i}.mix"] = nn.Conv1d(1, n, 1, bias=False)
            layers[f"{a}.{i}.out"] = nn.Conv1d(n, n, 1)
    x = torch.from_numpy(fill((1, 1, frames), 5))

    def run() -> Any:
        h, head = x, torch.zeros(())
        for a in range(2):
            h = layers[f"{a}.enter"](h)
            for i in range(10):
                conv, mix, out = (layers[f"{a}.{i}.{part}"] for part in ("conv", "mix", "out"))
                z = torch.tanh(conv(functional.pad(h, (2 << i, 0))) + mix(x))
                head, h = head + z, h + out(z)
            head = layers[f"{a}.head"](head)
        return 0.02 * head[0, 0, -1]

    return inference(layers, run)
