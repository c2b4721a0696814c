"""Stan's side of the posteriors: builds the models in stan/, times a gradient, and samples."""

import json
import math
import os
import re
import struct
import sys
from pathlib import Path
from typing import Any, TypeAlias

import arviz
import numpy as np
from numpy.typing import NDArray

import contest
from contest import Contestant, Sample

Array: TypeAlias = NDArray[np.float64]
MODELS = Path(__file__).parent / "stan"
# Stan with its optimiser, without its range checks, and on the same instruction set.
SETTINGS = ["STANCFLAGS=--O1", "STAN_NO_RANGE_CHECKS=true", "CXXFLAGS_OPTIM=-march=native"]
# As in posteriors.hpp: unconstrained, and as Stan wants it. The others start from zeros.
STARTS: dict[str, tuple[Any, Any]] = {
    "hmm": (np.log([1, 1, 3, 7]), {"to_first": [0.5, 0.5], "mu": [3, 10]}),
    "lynx_hare": (
        np.log([1, 0.05, 1, 0.05, 10, 10, 0.4, 0.4]),
        {"theta": [1, 0.05, 1, 0.05], "z_init": [10, 10], "sigma": [0.4, 0.4]},
    ),
    "mixture": ([-2, math.log(4), 0, 0, 0], {"mu": [-2, 2], "sigma": [1, 1], "theta": 0.5}),
}
# In place of CmdStan's own main: the gradient as its sampler takes it, at a point.
TIMER = r"""
#include <stan/io/json/json_data.hpp>
#include <stan/model/gradient.hpp>
#include <stan/model/model_base.hpp>
#include <chrono>
#include <fstream>
stan::model::model_base& new_model(stan::io::var_context&, unsigned, std::ostream*);
int main(int argc, char** argv) {
    std::ifstream file(argv[1]);
    stan::json::json_data data(file);
    const auto& model = new_model(data, 0, &std::cerr);
    Eigen::VectorXd x(argc - 2), gradient;
    for (int i = 2; i < argc; ++i) x[i - 2] = std::stod(argv[i]);
    std::vector<double> times;
    for (double value; times.size() < 9;) {
        const auto start = std::chrono::steady_clock::now();
        for (int i = 0; i < 500; ++i) stan::model::gradient(model, x, value, gradient);
        const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
        times.push_back(taken.count() * 1e6 / 500);
    }
    std::sort(times.begin(), times.end());
    std::printf("%g %.17g\n", times[4], gradient.norm());
}
"""


def read_doubles(path: Path) -> dict[str, Array]:
    """The arrays of a safetensors file of doubles."""
    content = path.read_bytes()
    (length,) = struct.unpack("<Q", content[:8])
    data = content[8 + length :]
    return {
        name: np.frombuffer(data[slice(*entry["data_offsets"])]).reshape(entry["shape"])
        for name, entry in json.loads(content[8 : 8 + length]).items()
        if name != "__metadata__"
    }


class StanModel:
    def __init__(self, name: str, prefix: Path, data: Path) -> None:
        """Builds it in the conda environment at `prefix`, which takes a minute the first time."""
        self.folder = prefix / "models"
        self.folder.mkdir(exist_ok=True)
        self.name = name
        self.sampler = self.folder / name
        self.timer = self.folder / f"{name}_timer"
        self.data = self.folder / f"{name}.json"
        arrays = read_doubles(data / f"{name}.safetensors")
        whole = {key: x.astype(int) if (x % 1 == 0).all() else x for key, x in arrays.items()}
        self.data.write_text(json.dumps({key: x.tolist() for key, x in whole.items()}))

        def update(path: Path, text: str) -> None:
            if not path.exists() or path.read_text() != text:
                path.write_text(text)

        def make(*arguments: str | Path) -> None:
            command: list[str | Path] = [
                "make",
                "-C",
                prefix / "bin/cmdstan",
                "KEEP_OBJECT=true",
                *SETTINGS,
            ]
            compiler = next((prefix / "bin").glob("*-g++"))
            contest.output_of([*command, f"CXX={compiler}", "CXX_TYPE=gcc", *arguments])

        update(self.folder / "timer.cpp", TIMER)
        update(self.sampler.with_suffix(".stan"), (MODELS / f"{name}.stan").read_text())
        built = self.sampler.with_suffix(".stan").stat().st_mtime
        if not self.timer.exists() or self.timer.stat().st_mtime < built:
            make(f"CMDSTAN_MAIN={self.folder / 'timer.cpp'}", self.sampler)
            self.sampler.rename(self.timer)
        make(self.sampler)

    def gradient(self, size: int) -> Contestant:
        """Its "loss" is the gradient's norm, since Stan drops constants from the density."""
        centre = STARTS[self.name][0] if self.name in STARTS else 0
        point = (centre + 0.1 * np.sin(np.arange(size) + 1)).tolist()

        def run() -> Sample:
            us, norm = contest.output_of([self.timer, self.data, *map(repr, point)]).split()
            return {"us": float(us), "loss": float(norm)}

        return run

    def sample(self, seed: int) -> tuple[Array, float]:
        """Four chains of the parameters, and the seconds that they and their warm-up took."""
        output, start = self.folder / "draws.csv", self.folder / "start.json"
        start.write_text(json.dumps(STARTS[self.name][1] if self.name in STARTS else {}))
        command: list[str | Path] = [self.sampler, "sample", "data", f"file={self.data}"]
        command += [f"init={start if self.name in STARTS else 0}", "random", f"seed={seed}"]
        chains, seconds = [], 0.0
        for chain in range(4):
            contest.output_of([*command, f"id={chain}", "output", f"file={output}", "refresh=0"])
            text = output.read_text()
            header, *rows = (row.split(",") for row in text.splitlines() if row[0] != "#")
            chains.append(np.array(rows, float)[:, [not key.endswith("__") for key in header]])
            seconds += float(re.findall(r"(\S+) seconds .Total", text)[0])
        draws = np.array(chains)
        # Ranks do not see a monotone transform, so only these differ from the unconstrained ones.
        if self.name == "garch":
            draws[..., 3] /= 1 - draws[..., 2]
        if later := {"hmm": 3, "mixture": 1}.get(self.name):
            draws[..., later] -= draws[..., later - 1]
        return draws, seconds


def least_ess(draws: Array) -> float:
    return min(float(arviz.ess(draws[..., i])) for i in range(draws.shape[2]))


def compare(name: str, bench: Path, prefix: Path, data: Path, rounds: int) -> list[float]:
    """xgrad's and Stan's µs for a gradient, and then their least effective draws a second."""
    stan = StanModel(name, prefix, data)
    path = stan.folder / "draws.npy"
    os.environ["XGRAD_DRAWS"] = str(path)
    rates = []
    for seed in range(1, rounds + 1):
        seconds = contest.program(bench, f"{name}_nuts", (seed,), 1)()["us"] / 1e6
        runs = (np.load(path), seconds), stan.sample(seed)
        rates.append([least_ess(draws) / taken for draws, taken in runs])
    field = {"xgrad": contest.program(bench, f"{name}_gradient")}
    field["Stan"] = stan.gradient(np.load(path).shape[2])
    ours, theirs = contest.hold(field, rounds).values()
    if not math.isclose(ours["loss"], theirs["loss"], rel_tol=1e-4):
        sys.exit(f"{name}: the gradient's norm is {ours['loss']}, but {theirs['loss']} in Stan")
    return [ours["us"], theirs["us"], *np.median(rates, 0)]
