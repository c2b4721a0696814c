"""The ONNX files of imported.cpp with their inputs, and ONNX Runtime on them."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch

import networks
from peers import THREADS, Step, fill


def onnx_resnet(models: Path, batch: int, side: int) -> tuple[Path, list[Any]]:
    (layers, run), images = networks.resnet_model(), fill((batch, 3, side, side), 5)
    networks.filled(layers)
    net = torch.nn.ModuleList(layers.values()).eval()
    net.forward = run
    models.mkdir(parents=True, exist_ok=True)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(net, (torch.from_numpy(images),), models / "twin.onnx", dynamo=False)
    return models / "twin.onnx", [images]


def onnx_minilm(models: Path, tokens: int) -> tuple[Path, list[Any]]:
    ids = np.arange(tokens)[None] * 59
    return models / "all-MiniLM-L6-v2/onnx/model.onnx", [ids, np.ones_like(ids), np.zeros_like(ids)]


def step(path: Path, inputs: list[Any]) -> Step:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    session = onnxruntime.InferenceSession(path, options)
    feeds = {own.name: x for own, x in zip(session.get_inputs(), inputs, strict=True)}
    return lambda: np.square(session.run(None, feeds)[0]).mean()
