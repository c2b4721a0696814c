"""The twins in JAX of programs.cpp. Each gives its variables, its constants and its loss."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import cho_solve
from jax.scipy.special import gammaln

from peers import Problem, Sizes, fill


def doubles(shape: Sizes, k: int, scale: float = 1.0) -> Any:
    return fill(shape, k, scale, np.float64)


def mixture(points: int, parts: int, dimensions: int) -> Problem:
    def loss(logits: Any, means: Any, log_widths: Any, x: Any) -> Any:
        z = (x[:, None] - means) * jnp.exp(-log_widths)
        each = (-0.5 * z**2 - log_widths).sum(2)
        return -jax.nn.logsumexp(each + jax.nn.log_softmax(logits), 1).sum()

    shape = (parts, dimensions)
    variables = [doubles((parts,), 1), doubles(shape, 2), doubles(shape, 3, 0.3)]
    return variables, [doubles((points, dimensions), 4)], loss


def stencil(side: int, steps: int) -> Problem:
    def loss(start: Any, rate: Any) -> Any:
        def step(u: Any, _: None) -> tuple[Any, None]:
            around = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
            return u.at[1:-1, 1:-1].add(rate * (around - 4 * u[1:-1, 1:-1])), None

        return (jax.lax.scan(step, start, length=steps)[0] ** 2).sum()

    return [doubles((side, side), 1), np.float64(0.2)], [], loss


def bodies(count: int) -> Problem:
    def loss(x: Any, mass: Any) -> Any:
        squares = ((x[:, None] - x) ** 2).sum(2)
        return -0.5 * (mass[:, None] * mass * jax.lax.rsqrt(squares + 0.01)).sum()

    return [doubles((count, 3), 1, 5)], [doubles((count,), 2) + 2], loss


def polynomial(points: int, degree: int) -> Problem:
    def loss(c: Any, t: Any, y: Any) -> Any:
        p = c[0]
        for k in range(1, degree + 1):
            p = p * t + c[k]
        return ((p - y) ** 2).mean()

    return [doubles((degree + 1,), 1)], [doubles((points,), 2), doubles((points,), 3)], loss


def attention(heads: int, tokens: int, features: int) -> Problem:
    def loss(q: Any, k: Any, v: Any) -> Any:
        return ((jax.nn.softmax(q @ k.mT / features**0.5) @ v) ** 2).sum()

    return [fill((heads, tokens, features), k) for k in (1, 2, 3)], [], loss


def denoising(side: int) -> Problem:
    def loss(u: Any, noisy: Any) -> Any:
        across, down = u[:-1, 1:] - u[:-1, :-1], u[1:, :-1] - u[:-1, :-1]
        return ((u - noisy) ** 2).sum() + 0.1 * jnp.sqrt(across**2 + down**2 + 1e-3).sum()

    return [fill((side, side), 1)], [fill((side, side), 2)], loss


def kriging(points: int) -> Problem:
    def loss(logs: Any, squares: Any, identity: Any, y: Any) -> Any:
        p = jnp.exp(logs)
        root = jnp.linalg.cholesky(p[0] * jnp.exp(-p[1] * squares) + p[2] * identity)
        return 0.5 * y @ cho_solve((root, True), y) + jnp.log(jnp.diag(root)).sum()

    t = doubles((points,), 2, 5)
    constants = [(t[:, None] - t) ** 2, np.eye(points), doubles((points,), 3)]
    return [doubles((3,), 1, 0.5)], constants, loss


def markov(steps: int, states: int) -> Problem:
    def loss(p: Any, y: Any) -> Any:
        moves = jax.nn.softmax(p[1:], 1)

        def step(belief: Any, likelihood: Any) -> tuple[Any, Any]:
            joint = belief @ moves * likelihood
            return joint / joint.sum(), jnp.log(joint.sum())

        likelihoods = jnp.exp(-0.5 * (y - p[0]) ** 2)
        return -jax.lax.scan(step, jnp.full(states, 1 / states), likelihoods)[1].sum()

    return [doubles((states + 1, states), 1)], [doubles((steps, 1), 2)], loss


def ratings(count: int, people: int, rank: int) -> Problem:
    def loss(users: Any, items: Any, who: Any, what: Any, stars: Any) -> Any:
        return (((users[who] * items[what]).sum(1) - stars) ** 2).mean()

    i = np.arange(count)
    constants = [i * 7919 % people, i * 104729 // 13 % people, fill((count,), 3)]
    return [fill((people, rank), k, 0.3) for k in (1, 2)], constants, loss


def counts(samples: int, features: int) -> Problem:
    def loss(w: Any, log_shape: Any, x: Any, y: Any) -> Any:
        eta, r = x @ w, jnp.exp(log_shape)
        ways = gammaln(y + r) - gammaln(r)
        return -(ways + r * log_shape + y * eta - (y + r) * jnp.log(r + jnp.exp(eta))).sum()

    constants = [doubles((samples, features), 2), np.floor(4 * doubles((samples,), 3) + 4)]
    return [doubles((features,), 1, 0.3), np.float64(0.5)], constants, loss
