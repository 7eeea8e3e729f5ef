"""PyTorch's side of `calls.js`: reads calls from standard input, and writes an answer or null for each."""

import json
import math
import sys
import warnings
from pathlib import Path

import torch

sys.path.insert(0, str(Path(__file__).parent.parent))
from sweep.oracle import evaluate


def wave(shape, phase):
    return torch.tensor([math.sin(1.7 * i + 0.01 * i * i + phase) for i in range(math.prod(shape))]).view(shape)


def tensor_of(given, position):
    if "values" in given:
        return (
            torch.tensor([float(value) for value in given["values"]])
            .to(getattr(torch, given["dtype"]))
            .view(given["shape"])
        )
    real, imaginary = (wave(given["shape"], phase + position) for phase in (0.3, 2))
    return (torch.complex(real, imaginary) if given["dtype"] == "complex64" else real).requires_grad_()


def digest(tensor):
    parts = torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor.float()
    return (parts * wave(parts.shape, 1)).sum()


def answer(call):
    tensors = [tensor_of(given, i) for i, given in enumerate(call["inputs"])]
    try:
        returned = evaluate(call["expression"], tensors)
        results = [returned] if isinstance(returned, torch.Tensor) else list(returned)
        total = sum(digest(result) for result in results)
        if total.requires_grad:
            total.backward()
    except (RuntimeError, TypeError, AttributeError, IndexError, ValueError):
        return None
    numbers = [total.item(), sum(digest(x.grad).item() for x in tensors if x.grad is not None)]
    types = " ".join(f"{str(x.dtype).removeprefix('torch.')}[{','.join(map(str, x.shape))}]" for x in results)
    return [types, *(float(f"{number:.6g}") for number in numbers)] if all(map(math.isfinite, numbers)) else None


warnings.simplefilter("ignore")
json.dump([answer(call) for call in json.load(sys.stdin)], sys.stdout)
