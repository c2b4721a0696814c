"""The training epoch of examples/fashion_mnist, in PyTorch."""

import gzip
from pathlib import Path

import numpy as np
import torch

from peers import THREADS, Step

BATCH = 64


def read(path: Path, header: int) -> torch.Tensor:
    return torch.from_numpy(np.frombuffer(gzip.decompress(path.read_bytes())[header:], "u1").copy())


def make_epoch(folder: Path) -> Step:
    """A function that trains a new network for one epoch and returns its mean loss."""
    torch.set_num_threads(THREADS)
    images = read(folder / "train-images-idx3-ubyte.gz", 16).reshape(-1, 784).float()
    labels = read(folder / "train-labels-idx1-ubyte.gz", 8).long()
    images = (images - images.mean(0)) / images.std(0, correction=0)

    def epoch() -> float:
        net = torch.nn.Sequential(
            torch.nn.Linear(784, 128), torch.nn.ReLU(), torch.nn.Linear(128, 10)
        )
        opt = torch.optim.Adam(net.parameters(), lr=1e-3, fused=True)
        total = 0.0
        for batch in torch.randperm(len(labels)).split(BATCH):
            opt.zero_grad()
            loss = torch.nn.functional.cross_entropy(net(images[batch]), labels[batch])
            loss.backward()
            opt.step()
            total += loss.item() * len(batch)
        return total / len(labels)

    return epoch
