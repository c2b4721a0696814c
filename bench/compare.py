"""Times xgrad beside its peers, checks that their losses agree, and prints tables of ratios.

Given workloads, it compares just those. Given none, it measures everything, which takes some ten
minutes, and rewrites the tables of docs/performance.md and the chart docs/speed.svg.
"""

import argparse
import math
import os
import platform
import re
import statistics
import sys
from collections.abc import Callable, Iterable, Iterator
from importlib.metadata import version
from pathlib import Path

import chart
import compile_time
import contest
from contest import Contestant, Sample, hold, program
from workloads import (
    AGAINST_CPP,
    AGAINST_PYTHON,
    IMPORTED,
    NAMES,
    NETWORKS,
    POSTERIORS,
    PROGRAMS,
    STREAMS,
    Workload,
    least_work,
)

ROOT = Path(__file__).resolve().parents[1]
PEERS = {"torch": "PyTorch", "torch.compile": "PyTorch, compiled", "jax": "JAX"}
ODD_SIZES = ["chain:349525x3", "gru:50x24x40x100"]
THREADED = ["chain", "mlp", "gru", "gru_large", "ragged"]
FLAGGED = [name for name in AGAINST_PYTHON if name not in ("kmeans", "gru_large", "ragged")]
SECTIONS = ["machine", "peers", "statistics", "threads", "growth", "cliffs", "flags", "tapes"]
SECTIONS += ["compiling", "streams", "peaks"]
# The programs of cliffs.cpp, with the smaller size and how much their work grows at ten times that.
CLIFFS = {
    "transposed_elements": ("a loop over `transpose(x)[1][i]`", 6400, 10),
    "flipped_elements": ("a loop over the elements of a flipped slice", 6400, 10),
    "shrinking_slice": ("`x = slice(x, 0, 1, none)`, again and again", 6400, 10),
    "with_slice_loop": ("filling an array by `with_slice`", 6400, 10),
    "index_add_loop": ("the same by `index_add`", 6400, 10),
    "adam_setup": ("constructing `Adam` on many leaves", 1600, 10),
    "strided_take": ("`take` of 8 rows from a transposed table", 100_000, 1),
    "dense_sum": ("`sum` of rows of 1000, and its gradient", 4000, 10),
    "transposed_sum": ("the same, transposed", 4000, 10),
    "row_sum": ("`sum(x, 1)` of rows of 4", 1_000_000, 10),
    "row_max": ("`max(x, 1)` of the same", 1_000_000, 10),
    "wide_minimize": ("50 iterations of `minimize`", 30_000, 10),
    "wide_least_squares": ("3 iterations of `least_squares`, on 2n residuals", 120, 1000),
}

Row = list[str]


def table(header: Row, rows: Iterable[Row]) -> str:
    """Prints each row as it comes, and returns them all as Markdown."""
    lines = []
    for row in (row for part in ([header, ["---"] * len(header)], rows) for row in part):
        lines.append(f"| {' | '.join(row)} |")
        print(lines[-1], flush=True)
    print()
    return "\n".join(lines)


def duration(us: float) -> str:
    scale, unit = (1, "µs") if us < 999.5 else (1e3, "ms") if us < 999.5e3 else (1e6, "s")
    return f"{us / scale:.3g} {unit}"


def ratio_text(value: float) -> str:
    """A peer's figure over xgrad's, in bold if xgrad loses."""
    return f"{value:.3g}" if value >= 1 else f"**{value:.3g}**"


class Comparison:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.bench: Path = options.build / "bench/xgrad_bench"
        self.bars: list[tuple[str, float]] = []

    def field(self, spec: str) -> tuple[dict[str, Contestant], str]:
        """A workload's contestants and description."""
        name, _, text = spec.partition(":")
        sizes = tuple(map(int, text.split("x"))) if text else ()
        if name == "epoch":
            field = contest.epoch(self.options.build, self.options.data)
            return field, "Fashion-MNIST with Adam"
        if name in AGAINST_CPP:
            what, peer, theirs = AGAINST_CPP[name]
            repeats = 1 if name == "sparse" else 9  # each makes a table of its own
            field = {"xgrad": program(self.bench, name, sizes, repeats)}
            return field | {peer: program(self.bench, theirs, sizes, repeats)}, what
        if name in IMPORTED:
            import onnx_peer

            what, usual = IMPORTED[name]
            path, feeds = getattr(onnx_peer, name)(ROOT / "build/models", *(sizes or usual))
            os.environ["XGRAD_BENCH_ONNX"] = str(path)
            field = {"xgrad": program(self.bench, name, sizes or usual, 5)}
            return field | {"ONNX Runtime": contest.timed(onnx_peer.step(path, feeds))}, what
        if whole := (PROGRAMS | NETWORKS).get(name):
            workload = Workload(whole[0], name, whole[1], ())
        else:
            workload = AGAINST_PYTHON[name]
        sizes = sizes or workload.sizes
        if len(sizes) != len(workload.sizes):
            sys.exit(f"{name} takes {len(workload.sizes)} sizes joined by x")
        field = {"xgrad": program(self.bench, workload.program, sizes, 5)}
        field |= contest.python_peers(self.options.peers.split(","), spec)
        if self.options.threads == 1 and name in AGAINST_PYTHON:
            field["limit"] = program(self.bench, *least_work(name, sizes), 3)
        return field, workload.what

    def peer_row(self, spec: str) -> Row:
        field, what = self.field(spec)
        results = hold(field, self.options.rounds)
        ours, limit = results.pop("xgrad"), results.pop("limit", None)
        if not results:
            sys.exit(f"none of the peers given has {spec}")
        # An epoch starts from each library's own random weights and order.
        tolerance = 0.05 if spec == "epoch" else 1e-5
        for name, theirs in results.items():
            if not math.isclose(theirs["loss"], ours["loss"], rel_tol=tolerance):
                sys.exit(f"{spec}: the loss is {ours['loss']}, but {theirs['loss']} in {name}")
        best = min(results, key=lambda name: results[name]["us"])
        peer, ratio = PEERS.get(best, best), results[best]["us"] / ours["us"]
        is_rival = not peer.startswith(("xgrad", "the "))
        if is_rival:
            self.bars.append((f"{spec} ({peer})", ratio))
        share = 100 * limit["us"] / ours["us"] if limit else None
        return [
            f"`{spec}`",
            "other sizes" if ":" in spec else what,
            duration(ours["us"]),
            f"{peer}, {duration(results[best]['us'])}",
            ratio_text(ratio) if is_rival else f"{ratio:.3g}",
            "" if share is None else f"{share:.0f}%",
        ]

    def peers(self) -> str:
        every = [*AGAINST_PYTHON, *ODD_SIZES, *PROGRAMS, *NETWORKS, *IMPORTED, "epoch"]
        specs = self.options.workloads or [*every, *AGAINST_CPP]
        header = ["workload", "what", "xgrad", "fastest peer", "ratio", "of the limit"]
        return table(header, map(self.peer_row, specs))

    def machine(self) -> str:
        cpus = Path("/proc/cpuinfo")
        facts = dict(re.findall(r"(.+?)\t+: (.*)", cpus.read_text())) if cpus.exists() else {}
        cpu = facts.get("model name", platform.machine())
        if "cpu family" in facts:
            cpu += f" (family {facts['cpu family']}, model {facts['model']})"
        info = contest.output_of([self.options.build / "examples/build_info"]).splitlines()
        compiler = contest.output_of([os.environ.get("CXX", "g++"), "--version"]).splitlines()[0]
        rows = [["CPU", f"{cpu}, {os.cpu_count()} cores"], *(s.split(": ") for s in info[1:3])]
        rows.append(["compiler", f"{compiler}, `-O2 -march=native -fopenmp`"])
        packages = {"jax": "JAX", "torch": "PyTorch", "onnxruntime": "ONNX Runtime"}
        rows.append(
            ["peers", ", ".join(f"{peer} {version(key)}" for key, peer in packages.items())]
        )
        return table(["measured on", ""], rows)

    def statistics(self) -> str:
        """Empty without the data, and the table then stays as it is."""
        data = Path(os.environ.get("XGRAD_DATA_DIR", "")) / "posteriors"
        if not data.is_dir():
            print("skipping Stan: XGRAD_DATA_DIR must name a folder with posteriors/\n")
            return ""
        import stan_peer

        def rows() -> Iterator[Row]:
            ratios = []
            for name, what in POSTERIORS.items():
                places = self.bench, ROOT / "build/stan", data
                us, stan_us, rate, stan_rate = stan_peer.compare(name, *places, self.options.rounds)
                ratios.append((stan_us / us, rate / stan_rate))
                self.bars.append((f"{name} (Stan)", stan_us / us))
                gradient = [duration(us), duration(stan_us), ratio_text(stan_us / us)]
                sampling = [f"{rate:,.0f}", f"{stan_rate:,.0f}", ratio_text(rate / stan_rate)]
                yield [f"`{name}`", what, *gradient, *sampling]
            first, second = map(statistics.geometric_mean, zip(*ratios, strict=True))
            yield ["geometric mean", "", "", "", ratio_text(first), "", "", ratio_text(second)]

        header = ["model", "written with", "a gradient", "Stan's", "ratio"]
        return table([*header, "effective draws a second", "Stan's", "ratio"], rows())

    def threads(self) -> str:
        cores = os.cpu_count() if not contest.CORES else len(contest.CORES)

        def on(count: int, run: Contestant) -> Contestant:
            def pinned() -> Sample:
                contest.use_cores(count)
                sample = run()
                contest.use_cores(1)
                return sample

            return pinned

        def rows() -> Iterator[Row]:
            # Peers size their thread pools once, so those on all cores need a process of their own.
            contest.use_cores(cores or 1)
            command = [sys.executable, "-B", __file__, f"--threads={cores}", *THREADED]
            command += [f"--{key}={getattr(self.options, key)}" for key in ("build", "peers")]
            lines = contest.output_of([*command, "--rounds=3"]).splitlines()
            contest.use_cores(1)
            for name, line in zip(THREADED, lines[2:], strict=False):
                run = program(self.bench, AGAINST_PYTHON[name].program, AGAINST_PYTHON[name].sizes)
                times = hold({"one": run, "two": on(2, run)}, self.options.rounds)
                gain = times["one"]["us"] / times["two"]["us"]
                yield [f"`{name}`", f"{gain:.3g}", *line.split(" | ")[2:5]]

        header = ["workload", "two threads against one", f"xgrad on {cores} cores"]
        return table([*header, "fastest peer", "ratio"], rows())

    def growth(self) -> str:
        def rows() -> Iterator[Row]:
            for name, workload in AGAINST_PYTHON.items():
                sizes = workload.larger
                field = {
                    "small": program(self.bench, workload.program, sizes, 1),
                    "large": program(self.bench, workload.program, (10 * sizes[0], *sizes[1:]), 1),
                }
                small, large = hold(field, min(3, self.options.rounds)).values()
                usual = program(self.bench, workload.program, workload.sizes, 1)()
                yield [
                    f"`{name}`",
                    f"{usual['transient'] / 1e3:,.0f} kB",
                    f"{usual['allocations']:.0f}",
                    "x".join(map(str, sizes)),
                    *(f"{large[k] / small[k]:.3g}" for k in ("us", "peak")),
                ]

        header = ["workload", "working memory", "allocations", "tenfold from", "time", "memory"]
        return table(header, rows())

    def cliffs(self) -> str:
        def rows() -> Iterator[Row]:
            for name, (what, size, work) in CLIFFS.items():
                field = {str(n): program(self.bench, name, (n,), 1) for n in (size, 10 * size)}
                small, large = hold(field, min(3, self.options.rounds)).values()
                yield [
                    f"`{name}`",
                    what,
                    f"{10 * size:,}",
                    duration(large["us"]),
                    f"{large['peak'] / 1e6:,.1f} MB",
                    str(work),
                    *(f"{large[k] / small[k]:.3g}" for k in ("us", "peak")),
                ]

        header = ["program", "what", "size", "time", "memory"]
        return table([*header, "work grows", "time grows", "memory grows"], rows())

    def flags(self) -> str:
        builds = {"avx2": "`-march=x86-64-v3`", "sse2": "no `-march`", "debug": "`-O0`"}
        paths = {key: Path(f"{self.bench}_{key}") for key in builds}
        paths = {"native": self.bench} | {key: path for key, path in paths.items() if path.exists()}

        def rows() -> Iterator[Row]:
            for name in FLAGGED:
                arguments = AGAINST_PYTHON[name].program, AGAINST_PYTHON[name].sizes
                field = {key: program(path, *arguments, 1) for key, path in paths.items()}
                native, *others = hold(field, min(3, self.options.rounds)).values()
                yield [f"`{name}`", *(f"{other['us'] / native['us']:,.1f}" for other in others)]

        return table(["workload", *(builds[key] for key in paths if key in builds)], rows())

    def tapes(self) -> str:
        def rows() -> Iterator[Row]:
            for name in ("libor", "garch", "burgers", "scalar"):
                ours, theirs = (program(self.bench, name + who, (), 1)() for who in ("", "_adept"))
                sizes = (f"{sample['tape'] / 1e3:,.0f} kB" for sample in (ours, theirs))
                yield [f"`{name}`", *sizes, ratio_text(theirs["tape"] / ours["tape"])]

        return table(["workload", "xgrad's tape", "Adept's", "ratio"], rows())

    def streams(self) -> str:
        def rows() -> Iterator[Row]:
            for units in STREAMS:
                field = {
                    "ours": program(self.bench, "stream", (units, 64)),
                    "old": program(Path(f"{self.bench}_released"), "stream", (units, 64)),
                    "single": program(self.bench, "stream", (units, 1)),
                    "lstm": program(self.bench, "lstm_stream", (units, 64)),
                    "traced": program(self.bench, "traced_stream", (units, 64)),
                    "decay": program(self.bench, "decay", (units, 64)),
                }
                ours, old, *others = hold(field, self.options.rounds).values()
                if not math.isclose(ours["loss"], old["loss"], rel_tol=1e-4):
                    sys.exit(f"the stream gives {ours['loss']}, but the release {old['loss']}")
                print(
                    f"{units} units: {old['us'] / ours['us']:.3g} times the speed of release 0.1.0",
                    file=sys.stderr,
                )
                multiples = (f"{other['us'] / ours['us']:.3g}" for other in others)
                yield [str(units), f"{ours['us'] / 1.024:.0f} ns", *multiples]

        header = ["units", "a frame", "one frame a call", "an LSTM"]
        return table([*header, "as a `Stream`", "on silence"], rows())

    def peaks(self) -> str:
        import networks

        def rows() -> Iterator[Row]:
            for name in ("cnn", "transformer"):
                sizes = NETWORKS[name][1]
                ours = program(self.bench, name, sizes, 1)()["step"]
                theirs = networks.peak_bytes(getattr(networks, name)(*sizes))
                both = (f"{size / 1e6:.1f} MB" for size in (ours, theirs))
                yield [f"`{name}`", *both, ratio_text(theirs / ours)]

        return table(["workload", "xgrad", "PyTorch", "ratio"], rows())

    def compiling(self) -> str:
        seconds = compile_time.measure(min(3, self.options.rounds))
        rows = {
            "xgrad": "the README's curve fit, without its printing",
            "runtime": "the same with `xgrad::runtime`",
            "precompiled": "with that and a precompiled header",
            "libtorch": "the same in libtorch",
            "statement": "each further statement of five ops",
            "loading": "a call of `Function::load`, with `xgrad::runtime`",
            "scalar": "`garch`'s gradient, with `<xgrad/scalar.hpp>`",
            "adept": "the same in Adept",
        }
        return table(["compiling", "seconds"], ([rows[key], f"{seconds[key]:.3g}"] for key in rows))


def write_section(page: Path, name: str, content: str) -> None:
    before, rest = page.read_text().split(f"<!-- {name} -->\n")
    page.write_text(f"{before}<!-- {name} -->\n{content}\n{rest[rest.index('<!-- end -->') :]}")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/compare", description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"NAME[:SIZExSIZE...], of {', '.join(NAMES)}")
    parser.add_argument("--build", type=Path, default=ROOT / "build/bench")
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--peers", default=",".join(PEERS))
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--threads", type=int, default=1, help="for the workloads given")
    parser.add_argument("--only", choices=SECTIONS, action="append", help="measure this table")
    options = parser.parse_args()
    for spec in options.workloads:
        if not re.fullmatch(rf"({'|'.join(NAMES)})(:[1-9]\d*(x[1-9]\d*)*)?", spec):
            parser.error(f"{spec} is not NAME[:SIZExSIZE...] with one of {', '.join(NAMES)}")
    if unknown := set(options.peers.split(",")) - set(PEERS):
        parser.error(f"unknown peers {sorted(unknown)}; there are {list(PEERS)}")
    if options.rounds < 1 or options.threads < 1:
        parser.error("--rounds and --threads must be at least 1")
    if options.threads > 1 and not options.workloads:
        parser.error("--threads needs workloads")
    return options


def main() -> None:
    options = parse_options()
    contest.use_cores(options.threads)
    comparison = Comparison(options)
    if options.workloads:
        comparison.peers()
        return
    for name in options.only or SECTIONS:
        measure: Callable[[], str] = getattr(comparison, name)
        if content := measure():
            write_section(ROOT / "docs/performance.md", name, content)
    if {"peers", "statistics"} <= set(options.only or SECTIONS):
        title = "The fastest peer's time over xgrad's, on one core"
        (ROOT / "docs/speed.svg").write_text(chart.chart(title, comparison.bars))


if __name__ == "__main__":
    main()
