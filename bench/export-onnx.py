"""Exports GPT-2, MiniLM and ResNet-50 for onnx.js: export-onnx.py FOLDER"""

import sys

import torch
import torch.nn.functional as F
from torch.export import Dim
from transformers import AutoModel, AutoModelForCausalLM, AutoModelForImageClassification, DynamicCache


class Step(torch.nn.Module):
    """The next token, and the keys and values so far."""

    def __init__(self):
        super().__init__()
        self.model = AutoModelForCausalLM.from_pretrained("openai-community/gpt2", attn_implementation="eager")

    def forward(self, ids, past):
        cache = DynamicCache()
        for layer, (keys, values) in enumerate(zip(past[::2], past[1::2], strict=True)):
            cache.update(keys, values, layer)
        logits = self.model(ids, past_key_values=cache, logits_to_keep=1).logits
        return logits.argmax(-1), *(part for layer in cache.layers for part in (layer.keys, layer.values))


class Embedder(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.model = AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2", attn_implementation="eager")

    def forward(self, ids, mask):
        hidden = self.model(ids, attention_mask=mask).last_hidden_state
        return F.normalize((hidden * mask[..., None]).sum(1) / mask.sum(1, True))


def export(name, model, args, dynamic_shapes=None):
    torch.onnx.export(model.eval(), args, f"{sys.argv[1]}/{name}.onnx", dynamic_shapes=dynamic_shapes, verbose=False)


past, length = [torch.zeros(1, 12, 3, 64) for _ in range(24)], Dim("length")
export("gpt2", Step(), (torch.ones(1, 2).long(), past), ({1: Dim.DYNAMIC}, [{2: length}] * len(past)))
texts = {0: Dim("texts"), 1: length}
export("minilm", Embedder(), (torch.ones(2, 3).long(), torch.ones(2, 3).long()), (texts, texts))
export("resnet", AutoModelForImageClassification.from_pretrained("microsoft/resnet-50"), (torch.zeros(1, 3, 224, 224),))
