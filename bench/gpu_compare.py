"""Times bench/gpu.cpp beside PyTorch on the GPU. usage: gpu_compare.py PROGRAM"""

import math
import subprocess
import sys
from typing import Any

import torch

import peers

CHAIN = (65536, 1024)
DEVICE = "cuda"


def timed(step: peers.Step) -> tuple[float, float]:
    """The median µs of a step, from batches that end by reading its result; and that result."""
    steps = 20

    def batch() -> float:
        return float([step() for _ in range(steps)][-1])

    return peers.median_us(batch) / steps, batch()


def array_peers(name: str, sizes: tuple[int, ...]) -> dict[str, peers.Step]:
    variables, constants, loss = peers.problem(name, sizes, torch, torch.logsumexp)
    params = [torch.from_numpy(p).to(DEVICE).requires_grad_() for p in variables]
    data = [torch.from_numpy(c).to(DEVICE) for c in constants]

    def step_of(f: Any) -> peers.Step:
        def step() -> Any:
            value = f(*params, *data)
            torch.autograd.grad(value, params)
            return value.detach()

        return step

    return {"eager": step_of(loss), "compiled": step_of(torch.compile(loss))}


def bandwidth() -> float:
    """The bytes that a copy within the device reads and writes in a µs."""
    source, target = torch.ones(CHAIN, device=DEVICE), torch.empty(CHAIN, device=DEVICE)
    return 2 * 4 * math.prod(CHAIN) / timed(lambda: target.copy_(source)[0, 0])[0]


def main() -> None:
    torch.backends.cudnn.allow_tf32 = False  # xgrad computes in full float
    output = subprocess.run([sys.argv[1]], stdout=subprocess.PIPE, text=True, check=True).stdout
    ours = {
        name: (float(us), float(loss)) for name, us, loss in map(str.split, output.splitlines())
    }
    mlp = array_peers("mlp", peers.SIZES["mlp"])
    fields = {"chain": array_peers("chain", CHAIN), "mlp": mlp, "traced_mlp": mlp}
    for name in ("gru", "ragged"):
        fields[name] = {"cuDNN": peers.torch_recurrence(name, peers.SIZES[name], DEVICE)}
    agree = True
    for name, field in fields.items():
        us, loss = ours[name]
        for peer, step in field.items():
            peer_us, peer_loss = timed(step)
            agree = agree and math.isclose(loss, peer_loss, rel_tol=1e-4)
            print(f"{name}: xgrad {us:.0f} µs, {peer} {peer_us:.0f} µs, ratio {peer_us / us:.2f}")
    # chain reads two arrays and writes one.
    share = 3 * 4 * math.prod(CHAIN) / ours["chain"][0] / bandwidth()
    print(f"chain reaches {share:.0%} of a copy's bandwidth")
    sys.exit(0 if agree else "the losses differ")


if __name__ == "__main__":
    main()
