"""Writes values.hpp: reference values from PyTorch and from Python's own integers.

usage: python make_values.py > values.hpp, then format it with scripts/lint --fix
"""

import torch

MASK = 2**64 - 1


def rotate(x, k):
    return (x << k | x >> 64 - k) & MASK


def xoshiro(seed, count):
    """xoshiro256++ seeded by SplitMix64, one assignment at a time."""
    s = []
    for _ in range(4):
        seed = (seed + 0x9E3779B97F4A7C15) & MASK
        z = (seed ^ seed >> 30) * 0xBF58476D1CE4E5B9 & MASK
        z = (z ^ z >> 27) * 0x94D049BB133111EB & MASK
        s.append(z ^ z >> 31)
    for _ in range(count):
        yield (rotate((s[0] + s[3]) & MASK, 23) + s[0]) & MASK
        shifted = s[1] << 17 & MASK
        for target, source in ((2, 0), (3, 1), (1, 2), (0, 3)):
            s[target] ^= s[source]
        s[2] ^= shifted
        s[3] = rotate(s[3], 45)


def train(optimizer, **options):
    """The parameters after five clipped steps of the model in optim/optimizers.cpp."""
    model = torch.nn.Sequential(
        torch.nn.Embedding(4, 3), torch.nn.LayerNorm(3), torch.nn.GELU(), torch.nn.Linear(3, 2)
    ).double()
    for k, p in enumerate(model.parameters()):
        p.data = torch.sin(1.3 * torch.arange(p.numel(), dtype=torch.float64) + k).view(p.shape)
    opt = optimizer(model.parameters(), **options)
    for _ in range(5):
        opt.zero_grad()
        logits = model(torch.tensor([0, 2, 3, 2]))
        torch.nn.functional.cross_entropy(logits, torch.tensor([1, 0, 0, 1])).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 0.4)
        opt.step()
    return torch.cat([p.flatten() for p in model.parameters()]).tolist()


def train_sparse(optimizer, **options):
    """The table after the four steps of optim/sparse.cpp."""
    table = torch.nn.Embedding(6, 2, sparse=True).double()
    table.weight.data = torch.sin(1.3 * torch.arange(12, dtype=torch.float64)).view(6, 2)
    opt = optimizer(table.parameters(), **options)
    for rows in ([0, 2, 2], [1, 0, 4], [2, 2, 2], [4, 1, 0]):
        opt.zero_grad()
        (table(torch.tensor(rows)) ** 3).sum().backward()
        opt.step()
    return table.weight.flatten().tolist()


RUNS = {
    "sparse_sgd": train_sparse(torch.optim.SGD, lr=0.1),
    "sparse_adam": train_sparse(torch.optim.SparseAdam, lr=0.1, eps=1e-3),
    "sgd": train(torch.optim.SGD, lr=0.1),
    "sgd_momentum": train(torch.optim.SGD, lr=0.1, momentum=0.9, weight_decay=0.1),
    "sgd_nesterov": train(torch.optim.SGD, lr=0.1, momentum=0.9, nesterov=True),
    "adam": train(torch.optim.Adam),
    "adam_tuned": train(torch.optim.Adam, lr=0.1, betas=(0.5, 0.9), eps=1e-3, weight_decay=0.1),
    "adamw": train(torch.optim.AdamW, lr=0.1),
}

print(f"// Written by make_values.py, with PyTorch {torch.__version__}.\n#pragma once\n")
print("#include <array>\n\nnamespace reference {\n")
print(f"inline constexpr std::array rng_42{{{', '.join(f'{n}ULL' for n in xoshiro(42, 3))}}};\n")
for name, values in RUNS.items():
    print(f"inline constexpr std::array {name}{{{', '.join(map(repr, values))}}};\n")
print("}  // namespace reference")
