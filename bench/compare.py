"""Times xgrad beside its peers on one pinned core, and prints the ratios.

A ratio is the fastest peer's median time over xgrad's. Contestants take turns for several rounds,
so that a noisy spell of the machine falls on all of them. scripts/compare sets up and runs this.
"""

import argparse
import json
import math
import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

Sample = tuple[float, float]  # microseconds, loss
Contestant = Callable[[], Sample]

PEERS = ["torch", "torch.compile", "jax"]
# Each workload's program in bench/ with its arguments, and its default sizes.
AGAINST_PYTHON = {
    "chain": ("chain", ""),
    "logsumexp": ("logsumexp", ""),
    "rosenbrock": ("rosenbrock", ""),
    "logistic": ("logistic", ""),
    "mlp": ("mlp", ""),
    "gru_small": ("gru gru", "100x1x8x32"),
    "gru": ("gru gru", ""),
    "gru_large": ("gru gru", "32x64x256x512"),
    "ragged": ("gru ragged", ""),
}
# Its program, its peer's name, and the peer's program.
AGAINST_CPP = {
    "scalar": ("scalar", "ADOL-C", "scalar_adolc"),
    "ode": ("fit ode", "Jet", "ode_jet"),
    "hvp": ("fit hvp", "one gradient", "logistic"),
    "loaded_chain": ("loaded chain", "compiled", "chain"),
    "loaded_mlp": ("loaded mlp", "compiled", "mlp"),
}
WORKLOADS = [*AGAINST_PYTHON, "epoch", *AGAINST_CPP]


def output_of(command: list[str | Path]) -> str:
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    if run.returncode != 0:
        sys.exit(run.stderr.strip() or f"{command[0]} failed")
    return run.stdout


def binary(build: Path, command: str, sizes: str) -> Contestant:
    program, *arguments = f"bench_{command} {sizes}".split()

    def run() -> Sample:
        flags = ["--benchmark_format=json", "--benchmark_repetitions=15"]
        flags += ["--benchmark_min_time=0.02", "--benchmark_report_aggregates_only=true"]
        rows = json.loads(output_of([build / "bench" / program, *arguments, *flags]))["benchmarks"]
        median = next(row for row in rows if row["aggregate_name"] == "median")
        return median["real_time"], median["loss"]

    return run


def python_peers(names: list[str], spec: str) -> dict[str, Contestant]:
    import peers

    def timed(step: peers.Step) -> Contestant:
        return lambda: (peers.median_us(step, 0.3), float(step()))

    return {name: timed(step) for name in names if (step := peers.make_step(name, spec))}


def epoch_contestants(build: Path, data: Path) -> dict[str, Contestant]:
    import fashion_peer

    def ours() -> Sample:
        text = output_of([build / "examples/fashion_mnist", "--data", data, "--epochs", "1"])
        loss, seconds = re.findall(r"epoch 1: loss (\S+), (\S+) s", text)[0]
        return float(seconds) * 1e6, float(loss)

    def theirs() -> Sample:
        start = time.perf_counter()
        loss = epoch()
        return (time.perf_counter() - start) * 1e6, loss

    epoch = fashion_peer.make_epoch(data)
    return {"xgrad": ours, "torch": theirs}


def contestants(spec: str, options: argparse.Namespace) -> dict[str, Contestant]:
    name, _, sizes = spec.partition(":")
    if name == "epoch":
        return epoch_contestants(options.build, options.data)
    if name in AGAINST_CPP:
        ours, peer, theirs = AGAINST_CPP[name]
        return {
            "xgrad": binary(options.build, ours, sizes),
            peer: binary(options.build, theirs, sizes),
        }
    ours, default = AGAINST_PYTHON[name]
    others = python_peers(options.peers.split(","), spec)
    return {"xgrad": binary(options.build, ours, sizes or default)} | others


def compare(spec: str, options: argparse.Namespace) -> bool:
    """Prints a workload's row, and returns whether the losses agree."""
    field = contestants(spec, options)
    rounds = [{name: run() for name, run in field.items()} for _ in range(options.rounds)]
    times = {name: statistics.median(r[name][0] for r in rounds) for name in field}
    losses = {name: rounds[0][name][1] for name in field}
    ours = times.pop("xgrad")
    # An epoch starts from each library's own random weights and order.
    tolerance = 0.05 if spec == "epoch" else 1e-5
    agree = all(math.isclose(loss, losses["xgrad"], rel_tol=tolerance) for loss in losses.values())
    others = ", ".join(f"{name} {us:,.1f}" for name, us in times.items())
    ratio = (
        f"{min(times.values(), default=math.nan) / ours:.2f}"
        if agree
        else f"LOSSES DIFFER: {losses}"
    )
    print(f"| {spec} | {losses['xgrad']:.8g} | {ours:,.2f} | {others} | {ratio} |", flush=True)
    return agree


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/compare", description=__doc__)
    parser.add_argument("workloads", nargs="*", default=WORKLOADS, help="NAME[:SIZExSIZE...]")
    parser.add_argument("--build", type=Path, default=Path(__file__).parents[1] / "build/bench")
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--peers", default=",".join(PEERS))
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    if unknown := {spec.partition(":")[0] for spec in options.workloads} - set(WORKLOADS):
        parser.error(f"unknown workloads {sorted(unknown)}; there are {WORKLOADS}")
    if unknown := set(options.peers.split(",")) - set(PEERS):
        parser.error(f"unknown peers {sorted(unknown)}; there are {PEERS}")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")

    # This comes before the peers are imported, as they size their thread pools when they load.
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

    print(output_of([options.build / "examples/build_info"]))
    print("| workload | loss | xgrad, µs | peers, µs | ratio |\n|---|---|---|---|---|")
    agreed = [compare(spec, options) for spec in options.workloads]
    sys.exit(0 if all(agreed) else 1)


if __name__ == "__main__":
    main()
