"""Writes files/pretrained.safetensors: what timm and transformers make of the examples' models.

Usage: make_pretrained.py FOLDER, with the folder that scripts/models fills.
"""

import sys
from pathlib import Path

import timm
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModel, AutoTokenizer

MODELS = Path(sys.argv[1])
SENTENCES = [
    "The cat naps on the windowsill.",
    "A kitten is sleeping by the window.",
    "Interest rates rose in March.",
]
torch.set_grad_enabled(False)

resnet = timm.create_model("resnet18").eval()
resnet.load_state_dict(load_file(MODELS / "resnet18.a1_in1k/model.safetensors"))
image = torch.sin(1.3 * torch.arange(3 * 224 * 224).double() + 1).float().reshape(1, 3, 224, 224)

folder = MODELS / "all-MiniLM-L6-v2"
bert, tokenize = AutoModel.from_pretrained(folder).eval(), AutoTokenizer.from_pretrained(folder)
tokens = [tokenize(text, return_tensors="pt").input_ids for text in SENTENCES]
states = [bert(ids).last_hidden_state[0] for ids in tokens]
print([float(torch.cosine_similarity(states[0].mean(0), s.mean(0), 0)) for s in states])

tensors = {"logits": resnet(image), "tokens": tokens[0][0], "states": states[0]}
save_file(tensors, Path(__file__).parent / "files/pretrained.safetensors")
