"""Running xgrad and its peers in turns, so that a noisy spell of the machine falls on all."""

import json
import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from workloads import Sizes

Sample = dict[str, float]  # "us", "loss", and xgrad_bench's counters of memory
Contestant = Callable[[], Sample]

CORES = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []


def use_cores(count: int) -> None:
    """Pins this process and its children. Peers size their thread pools when they are imported."""
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = str(count)
    if CORES:
        os.sched_setaffinity(0, CORES[:count])


def output_of(command: list[str | Path]) -> str:
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    if run.returncode != 0:
        sys.exit(run.stderr.strip() or f"{command[0]} failed")
    return run.stdout


def program(path: Path, name: str, sizes: Sizes = (), repeats: int = 9) -> Contestant:
    command: list[str | Path] = [path, name, *(["x".join(map(str, sizes))] if sizes else [])]
    command += ["--benchmark_format=json", f"--benchmark_repetitions={repeats}"]
    command += ["--benchmark_min_time=0.02"]

    def run() -> Sample:
        # OpenBLAS's threads spin for a tenth of a second after a program starts, on the cores that
        # xgrad's own would take.
        warm_up = 0.2 if int(os.environ.get("OPENBLAS_NUM_THREADS", "1")) > 1 else 0
        rows = json.loads(output_of([*command, f"--benchmark_min_warmup_time={warm_up}"]))[
            "benchmarks"
        ]
        rows = [row for row in rows if row["run_type"] == "iteration"]
        counters = ("loss", "peak", "transient", "allocations", "tape", "step")
        sample = {key: rows[0][key] for key in counters if key in rows[0]}
        return sample | {"us": statistics.median(row["real_time"] for row in rows)}

    return run


def timed(step: Callable[[], Any]) -> Contestant:
    import peers

    return lambda: {"us": peers.median_us(step, 0.2), "loss": float(step())}


def python_peers(names: list[str], spec: str) -> dict[str, Contestant]:
    import peers

    return {name: timed(step) for name in names if (step := peers.make_step(name, spec))}


def epoch(build: Path, data: Path) -> dict[str, Contestant]:
    import fashion_peer

    def ours() -> Sample:
        text = output_of([build / "examples/fashion_mnist", "--data", data, "--epochs", "1"])
        loss, seconds = re.findall(r"epoch 1: loss (\S+), (\S+) s", text)[0]
        return {"us": float(seconds) * 1e6, "loss": float(loss)}

    def theirs() -> Sample:
        start = time.perf_counter()
        loss = train()
        return {"us": (time.perf_counter() - start) * 1e6, "loss": loss}

    train = fashion_peer.make_epoch(data)
    return {"xgrad": ours, "torch": theirs}


def hold(field: dict[str, Contestant], rounds: int) -> dict[str, Sample]:
    """Each contestant's first sample, with its median time over the rounds."""
    samples = [{name: run() for name, run in field.items()} for _ in range(rounds)]
    return {
        name: samples[0][name] | {"us": statistics.median(s[name]["us"] for s in samples)}
        for name in field
    }
