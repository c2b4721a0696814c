"""Times the compiler on a curve fit in xgrad and in libtorch, and on further statements."""

import os
import random
import tempfile
import time
from pathlib import Path

from contest import Contestant, Sample, hold, output_of

ROOT = Path(__file__).resolve().parents[1]
INCLUDE = ROOT / "include"
STATEMENTS = 40

OURS = """#include <xgrad/xgrad.hpp>
int main() {
    xg::Tensor<double> t = xt::linspace(0.0, 4.0, 200), y = 2.5 * xg::exp(-1.3 * t);
    xg::Var<double> a(1.0), k(1.0);
    xg::optim::Adam<double> opt({a, k}, {.lr = 0.05});
    for (int i = 0; i < 500; ++i) {
        opt.zero_grad();
        xg::backward(xg::mean(xg::square(a * xg::exp(-k * t) - y)));
        opt.step();
    }
"""

LOADING = 'xg::backward(xg::Function<double>::load("f.safetensors")(t));'

THEIRS = """#include <torch/torch.h>
int main() {
    auto t = torch::linspace(0.0, 4.0, 200, torch::kFloat64), y = 2.5 * torch::exp(-1.3 * t);
    auto options = t.options().requires_grad(true);
    auto a = torch::ones({}, options), k = torch::ones({}, options);
    torch::optim::Adam opt({a, k}, 0.05);
    for (int i = 0; i < 500; ++i) {
        opt.zero_grad();
        (a * torch::exp(-k * t) - y).square().mean().backward();
        opt.step();
    }
"""

ON_REALS = """#include <xgrad/scalar.hpp>
#include <scalar_models.hpp>
std::vector<double> gradient(std::span<const double> x, std::span<const double> y) {
    xg::Tape<double> tape;
    const auto p = tape.input(x);
    tape.backward(garch<xg::Real<double>>(p, y));
    return tape.grad(p);
"""

IN_ADEPT = """#include <adept.h>
#include <scalar_models.hpp>
std::vector<double> gradient(std::span<const double> x, std::span<const double> y) {
    adept::Stack stack;
    const std::vector<adept::adouble> p(x.begin(), x.end());
    stack.new_recording();
    garch<adept::adouble>(p, y).set_gradient(1.0);
    stack.compute_adjoint();
    std::vector<double> g(p.size());
    adept::get_gradients(p.data(), p.size(), g.data());
    return g;
"""


def further_statements() -> str:
    """Statements of five ops, no two of which share their loops."""
    draw = random.Random(1)
    lines: set[str] = set()
    while len(lines) < STATEMENTS:
        function = draw.choice(["tanh", "exp", "sin", "square", "sigmoid"])
        a, b, c, d = draw.choices("+-*", k=4)
        lines.add(f"h = (xg::{function}((h {a} a) {b} t) {c} k) {d} 0.5;")
    return "\n".join(["xg::Var<double> h = a * t;", *sorted(lines)])


def measure(rounds: int) -> dict[str, float]:
    """Seconds for each way to compile, for each further "statement", and for "loading"."""
    import torch.utils.cpp_extension

    compiler = [os.environ.get("CXX", "g++"), "-std=c++20", "-O2", "-march=native", "-fopenmp"]
    torch_paths = [f"-I{path}" for path in torch.utils.cpp_extension.include_paths()]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def compiling(stem: str, text: str, *flags: str) -> Contestant:
            source = folder / f"{stem}.cpp"
            source.write_text(text + "}\n")

            def run() -> Sample:
                start = time.perf_counter()
                output_of([*compiler, *flags, "-c", source, "-o", folder / "out.o"])
                return {"us": (time.perf_counter() - start) * 1e6}

            return run

        header = folder / "all.hpp"
        header.write_text("#include <xgrad/xgrad.hpp>\n")
        runtime = [f"-I{INCLUDE}", "-DXGRAD_RUNTIME"]
        output_of([*compiler, *runtime, header])
        precompiled = [*runtime, f"-include{header}"]
        field = {
            "xgrad": compiling("first", OURS, f"-I{INCLUDE}"),
            "runtime": compiling("first", OURS, *runtime),
            "precompiled": compiling("first", OURS, *precompiled),
            "longer": compiling("longer", OURS + further_statements(), *precompiled),
            "loads": compiling("loads", OURS + LOADING, *precompiled),
            "scalar": compiling("reals", ON_REALS, f"-I{INCLUDE}", f"-I{ROOT}/bench"),
            "adept": compiling(
                "adept", IN_ADEPT, f"-I{ROOT}/build/adept/include", f"-I{ROOT}/bench"
            ),
            "libtorch": compiling("torch", THEIRS, *torch_paths),
        }
        seconds = {key: sample["us"] / 1e6 for key, sample in hold(field, rounds).items()}
    return seconds | {
        "statement": (seconds["longer"] - seconds["precompiled"]) / STATEMENTS,
        "loading": seconds["loads"] - seconds["precompiled"],
    }
