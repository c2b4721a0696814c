"""Writes files/onnx/: PyTorch's exports, ONNX Runtime's results for them, and PyTorch's gradients.

Usage: make_onnx.py FOLDER, with the folder that scripts/models fills. Each gradient is that of the
sum of the sines of the first output. ResNet-18's file has no weights, but points into timm's own.
"""

import json
import sys
from pathlib import Path

import onnx
import onnxruntime
import timm
import torch
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn import functional
from transformers import AutoModel, AutoTokenizer

MODELS = Path(sys.argv[1])
OUT = Path(__file__).parent / "files/onnx"
OUT.mkdir(exist_ok=True)
torch.manual_seed(0)
tensors = {}


def run(path, *inputs):
    session = onnxruntime.InferenceSession(path)
    feeds = {own.name: x.numpy() for own, x in zip(session.get_inputs(), inputs, strict=True)}
    return torch.from_numpy(session.run(None, feeds)[0])


def without_notes(path):
    """The exporters note the source's paths in each node."""
    model = onnx.load(path, load_external_data=False)
    graph = model.graph
    for part in (graph, *graph.node, *graph.value_info, *graph.input, *graph.initializer):
        part.ClearField("doc_string")
        part.ClearField("metadata_props")
    return model


class Composed(nn.Module):
    def __init__(self, f, **layers):
        super().__init__()
        self.f = f
        for name, layer in layers.items():
            self.add_module(name, layer)

    def forward(self, x):
        return self.f(x, *self.children())


def decoder(x, conv, up, norm):
    h = functional.gelu(norm(conv(functional.pad(x, (1, 2, 1, 0), mode="reflect"))))
    low = functional.avg_pool2d(h, 3, 2, 1, ceil_mode=True, count_include_pad=False)
    high = functional.interpolate(up(low), size=h.shape[2:], mode="bilinear")
    a, b = torch.cat([h, high], 1).chunk(2, 1)
    return torch.einsum("bchw,bdhw->bcd", a, b.softmax(1)).tril()


def small(name, net, shape, parameter, **options):
    """It is exported at one batch size, and run at another."""
    path, net = OUT / f"{name}.onnx", net.eval()
    for p in net.parameters():  # the exporters merge equal ones
        p.data += 0.1 * torch.randn_like(p)
    batch = torch.export.Dim("batch")
    axes = {"dynamic_shapes": [{0: batch}]} if options["dynamo"] else {"dynamic_axes": {"x": [0]}}
    torch.onnx.export(net, (torch.randn(2, *shape),), path, input_names=["x"], **axes, **options)
    onnx.save(without_notes(path), path)
    x = torch.randn(3, *shape, requires_grad=True)
    net(x).sin().sum().backward()
    tensors[f"{name}.x"], tensors[f"{name}.y"] = x.detach(), run(path, x.detach())
    tensors[f"{name}.grad.x"] = x.grad
    tensors[f"{name}.grad.{parameter}"] = net.get_parameter(parameter).grad


lstm = nn.LSTM(4, 5, 2, bidirectional=True, batch_first=True)
old = {"dynamo": False, "do_constant_folding": False}
small("lstm", Composed(lambda x, f: f(x)[0], rnn=lstm), (6, 4), "rnn.weight_hh_l0_reverse", **old)
layer = nn.TransformerEncoderLayer(16, 4, 24, activation="gelu", batch_first=True)
small("transformer", layer, (5, 16), "norm1.weight", dynamo=True, external_data=True)
parts = {
    "conv": nn.Conv2d(2, 4, 3),
    "up": nn.ConvTranspose2d(4, 4, 2, 2),
    "norm": nn.GroupNorm(2, 4),
}
small("decoder", Composed(decoder, **parts), (2, 9, 8), "up.weight", opset_version=14, **old)

weights = MODELS / "resnet18.a1_in1k/model.safetensors"
resnet = timm.create_model("resnet18").eval()
resnet.load_state_dict(load_file(weights))
image = torch.sin(1.3 * torch.arange(3 * 224 * 224).double() + 1).float().reshape(1, 3, 224, 224)
path = OUT / "resnet18.onnx"
torch.onnx.export(resnet, (image,), path, **old)
tensors["resnet18.y"] = run(path, image)
resnet(image).sin().sum().backward()
tensors["resnet18.grad.bn1.weight"] = resnet.bn1.weight.grad
model, data = without_notes(path), weights.read_bytes()
start = 8 + int.from_bytes(data[:8], "little")
for tensor in model.graph.initializer:
    first, end = json.loads(data[8:start])[tensor.name]["data_offsets"]
    onnx.external_data_helper.set_external_data(tensor, weights.name, start + first, end - first)
    tensor.ClearField("raw_data")
path.write_bytes(model.SerializeToString())

folder = MODELS / "all-MiniLM-L6-v2"
bert, tokenize = AutoModel.from_pretrained(folder).eval(), AutoTokenizer.from_pretrained(folder)
batch = tokenize(["The cat naps.", "Yes"], padding=True, return_tensors="pt")
ids, mask = batch.input_ids, batch.attention_mask
tensors["minilm.ids"], tensors["minilm.mask"] = ids, mask
tensors["minilm.y"] = run(folder / "onnx/model.onnx", ids, mask, torch.zeros_like(ids))
bert(ids, mask).last_hidden_state.sin().sum().backward()
tensors["minilm.grad.embeddings.LayerNorm.weight"] = bert.embeddings.LayerNorm.weight.grad

save_file({name: x.contiguous() for name, x in tensors.items()}, OUT / "results.safetensors")
