"""Writes the files in files/ with NumPy and PyTorch, and reads those that xgrad wrote."""

import json
import pickle
from pathlib import Path

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch.nn.utils import rnn

FILES = Path(__file__).parent / "files"
GRID = np.array([[0, 1, 2], [3, 40, 100]])


def write_numpy():
    for name, order in [("little", "<"), ("big", ">")]:
        for kind in ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"]:
            sign = 1 if kind[0] == "u" else -1
            np.save(FILES / f"{kind}_{name}.npy", (sign * GRID).astype(order + kind))
    for version in (2, 3):
        with open(FILES / f"version_{version}.npy", "wb") as file:
            np.lib.format.write_array(file, GRID.astype("f4"), version=(version, 0))
    np.save(FILES / "fortran.npy", np.asfortranarray(np.arange(24.0).reshape(2, 3, 4)))
    np.save(FILES / "bool.npy", GRID > 2)
    np.save(FILES / "scalar.npy", np.float64(2.5))
    np.save(FILES / "empty.npy", np.zeros((0, 3), "f4"))
    np.save(FILES / "vector.npy", np.arange(3))
    np.savez(FILES / "archive.npz", x=GRID)
    (FILES / "plain.pickle").write_bytes(pickle.dumps([1]))


def write_torch():
    floats = ["float64", "float32", "float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"]
    signed = ["int64", "int32", "int16", "int8"]
    unsigned = ["uint64", "uint32", "uint16", "uint8", "bool"]
    tensors = {"scalar": torch.tensor(7.0), "empty": torch.zeros(0, 3)}
    for names, values in [(floats, [1.5, -2.5]), (signed, [1, -2]), (unsigned, [1, 0])]:
        tensors |= {name: torch.tensor(values).to(getattr(torch, name)) for name in names}
    tensors["half_edges"] = torch.tensor([2**-24, 65504, -np.inf, np.nan]).half()
    save_file(tensors, FILES / "types.safetensors", {"by": "torch"})

    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.LayerNorm(4))
    torch.nn.init.normal_(model[1].weight)
    x = torch.randn(2, 3)
    save_file(model.state_dict(), FILES / "model.safetensors")
    save_file({"x": x, "y": model(x).detach()}, FILES / "model_io.safetensors")
    torch.save({"x": torch.zeros(1)}, FILES / "weights.pt")


def wave(k, *shape):
    """As test::wave."""
    return torch.sin(1.3 * torch.arange(np.prod(shape)).double() + k).reshape(shape)


def gru_case(inputs, units, layers, both, lengths, ragged):
    net = torch.nn.GRU(inputs, units, layers, bidirectional=both).double()
    for k, p in enumerate(net.parameters()):
        p.data = 0.4 * wave(k, *p.shape)
    h0 = wave(50, layers * (1 + both), len(lengths), units).requires_grad_()
    if ragged:
        x = wave(51, sum(lengths), inputs).requires_grad_()
        y, h = net(rnn.pack_sequence(x.split(lengths), enforce_sorted=False), h0)
        y = torch.cat(rnn.unpack_sequence(y))
    else:
        x = wave(51, lengths[0], len(lengths), inputs).requires_grad_()
        y, h = net(x, h0)
    ((y * wave(52, *y.shape)).sum() + (h * wave(53, *h.shape)).sum()).backward()
    gradients = {name: p.grad for name, p in net.named_parameters()}
    return gradients | {"y": y.detach(), "h": h.detach(), "x": x.grad, "h0": h0.grad}


def write_gru():
    cases = {
        "single": gru_case(3, 17, 1, False, [3] * 15, False),
        "stacked": gru_case(2, 5, 3, False, [7] * 3, False),
        "both": gru_case(5, 3, 2, True, [5] * 3, False),
        "ragged": gru_case(3, 7, 2, True, [3, 1, 5, 2, 5, 4, 1, 2, 7], True),
    }
    flat = {f"{case}.{name}": t for case, tensors in cases.items() for name, t in tensors.items()}
    save_file({name: t.contiguous() for name, t in flat.items()}, FILES / "gru.safetensors")


def mixture(x):
    """As in tests/fit/derivatives.cpp."""
    a = torch.tanh(x @ x.T) / 4 + 2 * torch.eye(3)
    low = torch.linalg.cholesky(a)
    general = a + x[:, 1:] / 5
    solved = torch.cholesky_solve(x, low) + torch.linalg.solve(general, torch.sin(x))
    scalars = torch.logdet(general) * torch.trace(torch.linalg.inv(general).tril())
    scalars = scalars + torch.nn.functional.cross_entropy(solved, torch.tensor([3, 0, 1]))
    rows = torch.softmax(solved, 1) * x.prod(1, keepdim=True) + x.std(0, correction=0) * scalars
    special = torch.lgamma(x + 2) * torch.atan2(x, rows + 3) + (x + 2) ** rows
    return torch.cat([rows.cumsum(1), special * x.max(), torch.nn.functional.gelu(x).flip(1)])


def write_derivatives():
    x = wave(1, 3, 4)
    jacobian, hessian = torch.autograd.functional.jacobian, torch.autograd.functional.hessian
    tensors = {
        "y": mixture(x),
        "jacobian": jacobian(mixture, x),
        "hessian": hessian(lambda v: torch.logsumexp(mixture(v), (0, 1)), x),
    }
    save_file({k: t.contiguous() for k, t in tensors.items()}, FILES / "derivatives.safetensors")


def read_xgrad():
    """The tests check that xgrad still writes the first file, and still reads the second."""
    tensors = load_file(FILES / "from_xgrad.safetensors")
    assert tensors["w"].tolist() == [[1, 4], [2, 5], [3, 6]]
    assert tensors["scalar"].tolist() == 0.5 and tensors["empty"].shape == (0, 3)
    with safe_open(FILES / "function_v1.safetensors", "pt") as file:
        assert json.loads(file.metadata()["xgrad.function"])["version"] == 1
        table, w = file.get_tensor("table"), file.get_tensor("w").requires_grad_()
    x, ids = torch.tensor([[1.0, -2, 0.5], [0, 3, -1]]), torch.tensor([2, 0])
    h = torch.tanh(0.5 * x + table[ids]) * torch.tensor([1.0, 2, 3])
    y = torch.log_softmax(torch.cat([h @ w.T, h[:, 1:]], 1), 1).mean(0)
    print("function_v1:", y.tolist(), torch.autograd.grad(y[0], w)[0].flatten().tolist())


if __name__ == "__main__":
    write_numpy()
    write_torch()
    write_gru()
    write_derivatives()
    read_xgrad()
