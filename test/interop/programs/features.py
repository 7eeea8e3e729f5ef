"""Writes `fixtures`: a small program for each thing that an export can hold. It takes the folder, and any names."""

import sys
from collections import OrderedDict, namedtuple
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from recording import record, save
from torch import nn
from torch._higher_order_ops import map as map_rows
from torch._higher_order_ops import scan, while_loop
from torch.export import Dim

Pair = namedtuple("Pair", ["low", "high"])
torch.utils._pytree._register_namedtuple(Pair, serialized_type_name="features.Pair")


@dataclass
class Report:
    total: torch.Tensor
    parts: list


torch.export.register_dataclass(Report, serialized_type_name="features.Report")


class Nested(nn.Module):
    def forward(self, x, extra, mode, *, scale_by, offset):
        y = x * scale_by + extra["pair"].low - extra["pair"].high * extra["rest"][1] + offset
        y = y.relu() if mode == "relu" else y
        return Report(y.sum(), [y, None, 3]), OrderedDict(range=Pair(y.min(), y.max()), rows=x.shape[0])


class Derived(nn.Module):
    def forward(self, x, y, count):
        n = x.shape[0]
        picked = (x.view(n // 2, 2).sum(1) + y[1:]) / n**0.5
        ramp = torch.arange(count) * (n / 3)
        return (
            picked,
            ramp,
            F.interpolate(x[None, None], scale_factor=1.5),
            x[-3:],
            torch.scalar_tensor(n % 4 == 0),
            n / 8,
            torch.sym_max(n, count) - 1,
        )


class Values(nn.Module):
    def forward(self, x, length, scale):
        n = length.item()
        torch._check(n >= 0)
        torch._check(n <= x.shape[0])
        torch._assert_async((x < 100).all(), "x must be below 100")
        positive = x[x > 0]
        return x[:n].cumsum(0) * scale.item(), torch.ones(n), positive.softmax(0), (x < 0).nonzero(), n + 1


class Jagged(nn.Module):
    def forward(self, x, lengths):
        rows = x.split(lengths.tolist())
        pad = nn.utils.rnn.pad_sequence
        return pad(rows), pad(rows, batch_first=True, padding_value=-1.5)


class Branches(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(3, 3)

    def forward(self, x):
        def inner(x):
            return torch.cond(x.shape[0] > 3, lambda x: self.linear(x), lambda x: x * 2, (x,))

        return torch.cond(x.sum() > 0, inner, lambda x: x.cos(), (x,))


class Uneven(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(3, 3)

    def forward(self, x):
        y = self.linear(x)
        picked = torch.cond(x.sum() > 0, lambda y: y[y > 0] * 2, lambda y: y[y < 0].cos(), (y,))
        return picked, torch.cond(x.shape[0] > 3, lambda x: x.repeat(2, 2), lambda x: x.sin(), (x,))


class Variadic(nn.Module):
    def forward(self, x, *args):
        return x.sum() + args[0] * args[1]


class Numbers(nn.Module):
    def forward(self, x, pixels):
        mean = x.mean().item()
        return (
            torch.full((2,), mean),
            torch.full_like(x, mean),
            x.new_full((2,), 1 / x.shape[0]),
            pixels**2,
            pixels**2.0,
        )


class Truths(nn.Module):
    """PyTorch 2.10 can't save this, and 2.16 can."""

    def forward(self, x):
        return x * 2, x.shape[0] > 4, x.shape[0] % 2


class Ramp(nn.Module):
    def forward(self, x):
        return torch.arange(0, x.shape[0] * 0.5, 0.25)


class Spectra(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("turns", torch.polar(torch.ones(4), torch.arange(4.0)))

    def forward(self, x):
        rotated = torch.view_as_complex(x.unflatten(1, (4, 2))) * self.turns.conj()
        mixed = torch.fft.irfft(torch.fft.ifft(rotated, norm="ortho"), 7)
        power = torch.stft(x, 4, 2, window=torch.hann_window(4), return_complex=True).abs()
        return torch.view_as_real(rotated), mixed, power


class Strict(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = self.second = nn.Linear(2, 2)
        self.unused = nn.BatchNorm1d(2)

    def forward(self, x):
        return self.second(self.first(x))


class Loops(nn.Module):
    def forward(self, x):
        steps, y = while_loop(lambda i, y: y.abs().sum() < 50, lambda i, y: (i + 1, y * 1.5), (torch.tensor(0), x))
        rows = map_rows(lambda row, other: row.softmax(0) + other, x[:2].clone(), x.sum(0))
        last, sums = scan(lambda total, row: (total + row, total * row), torch.zeros(2), torch.arange(6.0).view(3, 2))
        return y, steps, rows, last, sums


class Modes(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(4, 4), nn.Linear(4, 4)

    def forward(self, x):
        with torch.no_grad():
            gate = self.first(x).sigmoid()
        with torch.autocast("cpu", torch.bfloat16):
            narrow = self.second(x.detach()).detach()
            with torch.autocast("cpu", enabled=False):
                wide = self.first(x)
        return wide * gate, narrow


class Writes(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.BatchNorm1d(3)
        self.register_buffer("history", torch.zeros(4, 3), persistent=False)

    def forward(self, x, total):
        y = self.norm(x)
        self.history[1:] = self.history[:-1].clone()
        self.history[0] = x.mean(0)
        total.view(-1)[::2] += x.sum()
        turned = x.t().contiguous()
        turned.view(-1)[0] = 5
        return y, turned


class Assignments(nn.Module):
    def forward(self, x, columns):
        square, cube = x.clone(), x.expand(3, 3, 3).clone()
        square[:, columns] = -1
        cube[:, :, columns] *= 2
        cube[columns, :, columns] = x[0]
        cube[:, x[0] > 0] = 7
        return square, cube


class Weights(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(7, 4, padding_idx=0)
        self.head = nn.Linear(4, 7, bias=False)
        self.head.weight = self.embedding.weight
        self.turned = nn.Parameter(torch.randn(6, 4).t()[:, 1:5])
        self.frozen = nn.Parameter(torch.randn(4), requires_grad=False)
        self.register_buffer("nothing", torch.zeros(0, 4))
        self.offset = torch.randn(7)

    def forward(self, ids):
        hidden = torch.cat([self.embedding(ids), self.nothing]) @ self.turned + self.frozen
        hashed = (ids * 6364136223846793005) >> 33
        return self.head(hidden) + self.offset * torch.tensor(0.5), hashed, ids * 2.0, ids.clamp(max=float("inf"))


def custom_operator(name):
    @torch.library.custom_op(f"features::{name}", mutates_args=())
    def operator(x: torch.Tensor) -> torch.Tensor:
        return x.clone()

    operator.register_fake(torch.empty_like)
    return operator


class Unsupported(nn.Module):
    operators = (custom_operator("first"), custom_operator("second"))

    def forward(self, x):
        return torch.cond(
            x.sum() > 0, lambda x: torch.ops.features.first(x), torch.sin, (torch.ops.features.second(x),)
        )


class Guarded(nn.Module):
    def forward(self, x, y):
        return x.sum(0) if x.shape[1] % 3 == 0 and x.shape[0] < y.shape[0] else y


def nested(rows):
    extra = {"pair": Pair(torch.randn(rows, 2), torch.randn(2)), "rest": [None, torch.randn(())]}
    return [(torch.randn(rows, 2), extra, "relu"), {"scale_by": torch.randn(2), "offset": 1.5}]


def programs():
    rows, half = Dim("rows"), Dim("half", min=3, max=16)
    randn, tensor = torch.randn, torch.tensor
    extra = {"pair": Pair({0: rows}, None), "rest": [None, None]}
    return {
        "nested": (
            Nested(),
            [nested(3), nested(5)],
            {"x": {0: rows}, "extra": extra, "mode": None, "scale_by": None, "offset": None},
        ),
        "derived": (
            Derived(),
            [(randn(2 * n), randn(n + 1), n + 2) for n in (4, 5, 16)],
            ({0: 2 * half}, {0: half + 1}, Dim.DYNAMIC),
        ),
        "values": (Values(), [(randn(n + 3), tensor(n), tensor(n / 4)) for n in (3, 0, 6)], ({0: rows}, None, None)),
        "jagged": (Jagged(), [(randn(sum(n), 2), tensor(n)) for n in ([2, 4, 3], [5, 0, 1])], ({0: rows}, None)),
        "branches": (Branches(), [(randn(n, 3) + mean,) for n, mean in [(2, 3), (4, -3), (5, 3)]], ({0: rows},)),
        "uneven": (Uneven(), [(randn(n, 3) + mean,) for n, mean in [(4, -3), (2, 3), (5, 1)]], ({0: rows},)),
        "variadic": (
            Variadic(),
            [(randn(2), randn(n), randn(n)) for n in (3, 4)],
            {"x": None, "args": ({0: Dim.AUTO}, {0: Dim.AUTO})},
        ),
        "numbers": (Numbers(), [(randn(n), tensor([3, 200], dtype=torch.uint8)) for n in (3, 7)], ({0: rows}, None)),
        "truths": (Truths(), [(torch.ones(n),) for n in (3, 6)], ({0: rows},)),
        "ramp": (Ramp(), [(randn(3),)], ({0: rows},)),
        "spectra": (Spectra(), [(randn(n, 8),) for n in (3, 2)], ({0: rows},)),
        "strict": (Strict(), [(randn(3, 2),)], None),
        "loops": (Loops(), [(randn(3, 2),), (randn(5, 2) * 100,)], ({0: rows},)),
        "modes": (Modes(), [(randn(3, 4),)], None),
        "writes": (Writes(), [(randn(n, 3), torch.ones(2, 2)) for n in (4, 6)], ({0: rows}, None)),
        "assignments": (Assignments(), [(randn(3, 3), tensor([2, 0]))], None),
        "weights": (Weights(), [(tensor([1, 0, 6]),), (tensor([2, 2, 0, 5]),)], ({0: rows},)),
        "guarded": (
            Guarded(),
            [(randn(2, 6), randn(4)), (randn(3, 9), randn(5))],
            ({0: Dim.AUTO, 1: Dim.AUTO}, {0: Dim.AUTO}),
        ),
    }


if __name__ == "__main__":
    folder, *names = sys.argv[1:]
    torch.manual_seed(0)
    for name, (module, calls, shapes) in programs().items():
        if name in names or not names:
            # Decomposing drops `no_grad`, which changes gradients, and fails on padding to a length from values.
            forms = ("",) if name in ("modes", "jagged") else ("", "-core")
            extra = {"labels.txt": "größe\n"}
            record(folder, name, module, calls, shapes, forms=forms, strict=name == "strict", extra_files=extra)
    save(torch.export.export(Unsupported(), (torch.eye(2),)), f"{folder}/unsupported.pt2")
