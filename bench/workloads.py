"""What each workload is compared with, and the least work that it takes."""

from dataclasses import dataclass

Sizes = tuple[int, ...]


@dataclass(frozen=True)
class Workload:
    what: str
    program: str  # its name in xgrad_bench
    sizes: Sizes
    larger: Sizes  # sizes that are out of cache; the first is then made ten times as large


AGAINST_PYTHON = {
    "chain": Workload("float [4096, 256], four gradients", "chain", (4096, 256), (32768, 256)),
    "logsumexp": Workload("16,384 doubles", "logsumexp", (16384,), (4000000,)),
    "rosenbrock": Workload("32 doubles, by slices", "rosenbrock", (32,), (4000000,)),
    "compiled_rosenbrock": Workload(
        "the same through `compile`", "compiled_rosenbrock", (32,), (4000000,)
    ),
    "logistic": Workload("double [1024, 16]", "logistic", (1024, 16), (400000, 16)),
    "mlp": Workload("float 784-128-10, batch 64", "mlp", (64, 784, 128), (8192, 784, 128)),
    "power": Workload("a·tᵇ on 4,096 doubles", "power", (4096,), (4000000,)),
    "small_matmul": Workload(
        "10,000 products of 3 by 3 doubles", "small_matmul", (10000, 3), (400000, 3)
    ),
    "kmeans": Workload(
        "10,000 points, 10 centres, 8 dimensions", "kmeans", (10000, 10, 8), (100000, 10, 8)
    ),
    "softmax": Workload("float [4096, 128]", "softmax", (4096, 128), (65536, 128)),
    "layer_norm": Workload("float [1024, 384]", "layer_norm", (1024, 384), (16384, 384)),
    "gelu": Workload("float [1024, 1536]", "gelu", (1024, 1536), (4096, 1536)),
    "gru_small": Workload("100 steps, batch 1, 8 to 32", "gru", (100, 1, 8, 32), (50000, 1, 8, 32)),
    "gru": Workload("64 steps, batch 32, 64 to 128", "gru", (64, 32, 64, 128), (256, 32, 64, 128)),
    "gru_large": Workload(
        "32 steps, batch 64, 256 to 512", "gru", (32, 64, 256, 512), (32, 64, 256, 512)
    ),
    "ragged": Workload("128 sequences of 1 to 125 steps", "ragged", (128, 64, 128), (256, 64, 128)),
    "lstm_small": Workload("as `gru_small`", "lstm", (100, 1, 8, 32), (50000, 1, 8, 32)),
    "lstm": Workload("as `gru`", "lstm", (64, 32, 64, 128), (256, 32, 64, 128)),
}

# Those of networks.cpp and networks.py: what each is, and its sizes.
NETWORKS: dict[str, tuple[str, Sizes]] = {
    "cnn": ("a step on [64, 1, 28, 28]: 3 by 3 to 16 and 32 channels", (64, 28, 16)),
    "transformer": ("a step of an encoder layer on [8, 128, 384]", (8, 128, 384, 12)),
    "resnet": ("ResNet-18 on one image, forward", (1, 224)),
    "minilm": ("MiniLM on 32 tokens, forward", (32,)),
    "wavenet": ("an amplifier's WaveNet: 8192 frames as a `Stream`", (8192, 64)),
}

# Those of imported.cpp, beside ONNX Runtime, likewise.
IMPORTED: dict[str, tuple[str, Sizes]] = {
    "onnx_resnet": ("`resnet`, as PyTorch exports it", (1, 224)),
    "onnx_minilm": ("`minilm`, from its published file", (32,)),
}

# The units of a GRU's stream.
STREAMS = (8, 16, 32, 64)

# Those of programs.cpp and programs.py, with their sizes.
PROGRAMS: dict[str, tuple[str, Sizes]] = {
    "mixture": ("a Gaussian mixture: 5000 points, 8 parts, 4 dimensions", (5000, 8, 4)),
    "stencil": ("20 steps of heat on a grid of 128 by 128", (128, 20)),
    "bodies": ("the forces among 256 bodies", (256,)),
    "polynomial": ("Horner's rule of degree 8 at 10,000 points", (10000, 8)),
    "attention": ("float, 8 heads of 128 tokens and 32 features", (8, 128, 32)),
    "denoising": ("the total variation of 256 by 256 floats", (256,)),
    "kriging": ("a Gaussian process on 128 points", (128,)),
    "markov": ("200 steps of 8 hidden states, through `compile`", (200, 8)),
    "ratings": ("float, 20,000 ratings by 1000 users, of rank 16", (20000, 1000, 16)),
    "counts": ("a negative binomial regression, [10,000, 8]", (10000, 8)),
}

# What it is, its peer's name, and the peer's name in xgrad_bench.
AGAINST_CPP: dict[str, tuple[str, str, str]] = {
    "libor": ("a LIBOR path of 80 rates and 40 steps, on `Real`", "Adept", "libor_adept"),
    "garch": ("a GARCH likelihood of 1000 values, on `Real`", "Adept", "garch_adept"),
    "burgers": ("100 steps of 100 cells, on `Real`", "Adept", "burgers_adept"),
    "scalar": ("1000 scalar statements, on `Real`", "Adept", "scalar_adept"),
    "scalar_vars": ("the same on `Var`", "xgrad, on `Real`", "scalar"),
    "paths": ("1000 paths of `libor`, by `vmap`", "Adept", "paths_adept"),
    "branching_paths": ("the same, where half end early", "Adept", "branching_paths_adept"),
    "tridiagonal": ("a sparse Jacobian of 100,000 rows", "the function alone", "tridiagonal_plain"),
    "ode": ("the Jacobian of 1000 RK4 steps", "Ceres's Jet", "ode_jet"),
    "robertson": ("Robertson's stiff kinetics, by 3 rates", "the solve alone", "robertson_solve"),
    "neural_ode": ("a neural ODE of 1003 parameters", "the solve alone", "neural_ode_solve"),
    "sparse": ("an Adam step on 512 rows of [1,000,000, 64]", "xgrad, dense", "dense"),
    "hvp": ("a Hessian product of `logistic`", "xgrad's gradient", "logistic"),
    "loaded_chain": ("`chain`, saved and loaded", "xgrad, compiled", "chain"),
    "loaded_mlp": ("`mlp`, saved and loaded", "xgrad, compiled", "mlp"),
}

# Those of posteriors.hpp and stan/, and what each is written with.
POSTERIORS = {
    "eight_schools": "`Real`",
    "garch": "`compile`, `linear_scan`",
    "hmm": "`Real`",
    "lynx_hare": "`compile`, `odeint`",
    "gp_poisson": "`compile`, `cholesky`",
    "mixture": "`compile`",
}

NAMES = [*AGAINST_PYTHON, *PROGRAMS, *NETWORKS, *IMPORTED, "epoch", *AGAINST_CPP]


def least_work(name: str, size: Sizes) -> tuple[str, Sizes]:
    """The benchmark of limits.cpp that bounds a workload, and its sizes."""
    if name == "kmeans":
        return "memory", (8 * size[0] * size[2], 8 * size[1] * size[2])
    if name in ("chain", "softmax", "layer_norm", "gelu"):
        return "memory", (8 * size[0] * size[1], 4 * size[0] * size[1])
    if name in ("logsumexp", "rosenbrock", "compiled_rosenbrock"):
        return "memory", (8 * size[0], 8 * size[0])
    if name == "power":
        return "memory", (16 * size[0], 16)
    if name == "small_matmul":
        return "memory", (16 * size[0] * size[1] ** 2,) * 2
    if name == "logistic":
        return "memory", (8 * size[0] * (size[1] + 1), 8 * size[1])
    if name == "mlp":
        batch, inputs, hidden = size
        products = batch * hidden * (2 * inputs + 3 * 10)
    else:
        lengths = (1 + (i * 37 % 64) ** 2 // 32 for i in range(size[0]))
        rows = sum(lengths) if name == "ragged" else size[0] * size[1]
        inputs, units = size[-2:]
        products = rows * (4 if name.startswith("lstm") else 3) * units * (2 * inputs + 3 * units)
    return "fma", (max(1, 2 * products // 1000),)
