"""Writes the programs in `fixtures`, which call ATen's overloads one by one. It needs PyTorch and safetensors."""

import json
import sys
import zipfile
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import torch
from core import core_calls
from others import other_calls

HERE = Path(__file__).parent
sys.path.append(str(HERE.parent / "programs"))
from recording import record  # noqa: E402

COMPLEX = {"aten._fft_r2c.default"}
# Exporting turns these into arithmetic on sizes, so `aten.test.js` calls them itself.
TRACED_AWAY = {"aten.sym_numel.default", "aten.sym_stride.int", "aten.sym_storage_offset.default"}


class Calls(torch.nn.Module):
    """Returns the result of each call under the name of its overload."""

    def __init__(self, make_calls):
        super().__init__()
        self.make_calls = make_calls

    def forward(self, tensors):
        results, counts = {}, Counter()

        def call(name, *args, then=lambda result: result, **kwargs):
            packet, _, overload = name.partition(".")
            operator = getattr(getattr(torch.ops.aten, packet), overload or "default")
            counts[name] += 1
            results[f"{name} {counts[name]}"] = then(operator(*args, **kwargs))

        self.make_calls(call, SimpleNamespace(**tensors))
        return results


def inputs():
    torch.manual_seed(0)
    shapes = {
        **{"x": (3, 4), "y": (3, 4), "row": (4,), "pair": (2,), "square": (4, 4), "free": (5, 3)},
        **{"signal": (2, 4, 5), "image": (2, 4, 4, 5), "volume": (1, 2, 3, 4, 3), "kernel": (4, 2, 2, 3)},
    }
    return {
        **{name: torch.randn(shape) for name, shape in shapes.items()},
        "unit": torch.rand(3, 4) * 0.8 + 0.1,
        "odd": torch.tensor([0.5, -2.5, torch.nan, torch.inf, -torch.inf, 0]),
        "i": torch.randint(-9, 10, (3, 4)),
        "j": torch.randint(1, 4, (3, 4)),
        "ids": torch.tensor([2, 0, 2, 1]),
        "mask": torch.rand(3, 4) < 0.5,
    }


def core_overloads():
    names = [name[6:].partition(".") for name in torch._C._dispatch_get_all_op_names() if name.startswith("aten::")]
    operators = [getattr(getattr(torch.ops.aten, packet), overload or "default") for packet, _, overload in names]
    return {str(operator) for operator in operators if torch.Tag.core in operator.tags} - COMPLEX - TRACED_AWAY


def overloads_in(path):
    with zipfile.ZipFile(path) as archive:
        program = json.loads(archive.read("archive/models/model.json"))
    return {node["target"].removeprefix("torch.ops.") for node in program["graph_module"]["graph"]["nodes"]}


if __name__ == "__main__":
    folder, tensors = HERE / "fixtures", inputs()
    folder.mkdir(exist_ok=True)
    sizes = [{name: {0: torch.export.Dim.DYNAMIC} if name == "free" else None for name in tensors}]
    for name, make_calls in {"core": core_calls, "others": other_calls}.items():
        record(folder, name, Calls(make_calls), [(tensors,)], sizes, forms=[""])
    if missing := core_overloads() - overloads_in(folder / "core.pt2"):
        sys.exit(f"the program lacks {sorted(missing)}")
