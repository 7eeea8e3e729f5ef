"""Exports a module, and writes beside it what PyTorch answers for some calls. `replay.js` compares with those."""

import copy
import io
import json
import re
import zipfile
from collections.abc import Mapping
from dataclasses import fields, is_dataclass

import torch
from safetensors.torch import save_file
from torch.utils._pytree import tree_leaves, tree_map_only


def encode(value, tensors):
    """JSON for a tree, whose tensors go into `tensors`."""
    if isinstance(value, torch.Tensor):
        key = str(len(tensors))
        tensors[key] = value.detach().cpu().clone(memory_format=torch.contiguous_format)
        return {"$tensor": key}
    if isinstance(value, Mapping):
        return {str(key): encode(item, tensors) for key, item in value.items()}
    if is_dataclass(value):
        return {field.name: encode(getattr(value, field.name), tensors) for field in fields(value)}
    if isinstance(value, (tuple, list)):
        return [encode(item, tensors) for item in value]
    return value


def cloned(tree):
    return tree_map_only(torch.Tensor, torch.clone, tree)


def split(call):
    """A call is a tuple of arguments, or a dictionary of keywords, or a list of one of each."""
    if isinstance(call, dict):
        return (), call
    return tuple(call) if isinstance(call, list) else (call, {})


def answers_of(module, calls, tensors, gradients):
    answers = []
    for call in calls:
        args, kwargs = cloned(split(call))
        given = [*args, kwargs] if kwargs else [*args]
        answer = {"args": encode(given, tensors)}
        result = module(*args, **kwargs)
        answers.append({**answer, "result": encode(result, tensors), "argsAfter": encode(given, tensors)})
    roots = [leaf for leaf in tree_leaves(result) if isinstance(leaf, torch.Tensor) and leaf.requires_grad]
    grads = {}
    if gradients and roots:
        roots[0].sin().sum().backward()
        found = [(name, p.grad) for name, p in module.named_parameters() if p.grad is not None]
        grads = dict(found[:: max(1, len(found) // 6)])
    return {
        "calls": answers,
        "grads": encode(grads, tensors),
        "buffers": encode(dict(module.named_buffers()), tensors),
        "parameters": sorted(name for name, _ in module.named_parameters(remove_duplicate=False)),
    }


def save(program, path, **options):
    """Deflated, and without the exporter's folders in its stacks."""
    saved = io.BytesIO()
    torch.export.save(program, saved, **options)
    with zipfile.ZipFile(saved) as source, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as target:
        for name in source.namelist():
            data = source.read(name)
            if name.endswith(".json"):
                data = re.sub(rb'(File \\")[^"]*/', rb"\1", data)
            if "sample_inputs" not in name:
                target.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)


def record(
    folder, name, module, calls, dynamic_shapes=None, gradients=True, forms=("", "-core"), strict=False, **options
):
    """Writes `name.pt2` as exported for the first call, `name-core.pt2` decomposed, and `name.answers.safetensors`."""
    args, kwargs = cloned(split(calls[0]))
    program = torch.export.export(copy.deepcopy(module), args, kwargs, dynamic_shapes=dynamic_shapes, strict=strict)
    tensors = {}
    answers = answers_of(module, calls, tensors, gradients)
    tensors["json"] = torch.frombuffer(bytearray(json.dumps(answers).encode()), dtype=torch.uint8)
    save_file(tensors, f"{folder}/{name}.answers.safetensors")
    for form in forms:
        save(program.run_decompositions() if form else program, f"{folder}/{name}{form}.pt2", **options)
