"""PyTorch's answers to the sweep's questions: `python oracle.py QUESTION.json ...` writes QUESTION.answers.json."""

import base64
import json
import re
import sys
import warnings
from pathlib import Path

import numpy
import torch

CYCLE = 3


def snake_case(name):
    return name if name in ("T", "mT") else re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=^atleast)", "_", name).lower()


class Jagged:
    """`torch.jagged`, which PyTorch lacks, as a loop over the rows."""

    def __getattr__(self, name):
        def reduce(values, offsets):
            parts = [getattr(row, name)(0) if len(row) else row.sum(0) for row in self.rows(values, offsets)]
            return torch.stack(parts)

        return reduce

    def rows(self, values, offsets):
        return values.split(offsets.diff().tolist())

    def softmax(self, values, offsets):
        return torch.cat([row.softmax(0) for row in self.rows(values, offsets)])

    def expand(self, dense, offsets, _total=None):
        return dense.repeat_interleave(offsets.diff(), 0)

    def to_padded(self, values, offsets, length=None, padding=0):
        length = length or int(offsets.diff().max())
        filler = values.new_full((length, *values.shape[1:]), padding)
        return torch.stack([torch.cat([row, filler])[:length] for row in self.rows(values, offsets)])

    def from_padded(self, padded, offsets, _total=None):
        return torch.cat([row[:length] for row, length in zip(padded, offsets.diff(), strict=True)])


def evaluate(expression, inputs):
    """The value of an expression that `calls.js` recorded."""
    match expression:
        case {"input": position}:
            return inputs[position]
        case {"torch": _}:
            return torch
        case {"number": text}:
            return float(text)
        case {"of": {"torch": _}, "get": "jagged"}:
            return Jagged()
        case {"of": {"torch": _}, "get": "slice"}:
            return lambda *bounds: slice(*bounds or [None])
        case {"of": owner, "get": "index"}:
            return lambda *subscripts: evaluate(owner, inputs)[subscripts]
        case {"of": owner, "get": "symSize"}:
            return evaluate(owner, inputs).size
        case {"of": owner, "get": name} if name.isdigit():
            return evaluate(owner, inputs)[int(name)]
        case {"of": owner, "get": name}:
            return getattr(evaluate(owner, inputs), snake_case(name))
        case {"call": function, "args": args, "keywords": keywords}:
            named = {snake_case(name): evaluate(value, inputs) for name, value in keywords.items()}
            return evaluate(function, inputs)(*evaluate(args, inputs), **named)
        case list():
            return [evaluate(item, inputs) for item in expression]
        case "...":
            return ...
        case str() if isinstance(getattr(torch, expression, None), torch.dtype):
            return getattr(torch, expression)
    return expression


def decode(text):
    return torch.from_numpy(numpy.frombuffer(base64.b64decode(text), dtype=numpy.float64).copy())


def encode(tensors):
    return [base64.b64encode(x.detach().double().contiguous().numpy().tobytes()).decode() for x in tensors]


def weights(like, index, varies):
    positions = torch.arange(like.numel()).view(like.shape) * varies
    return ((positions + index) % CYCLE * 0.5 + 0.5).to(like.dtype)


def answer(call, inputs, varies):
    """Each quantity of `quantities.js`, unless PyTorch refuses it."""
    floats = [x.requires_grad_() for x in inputs if x.is_floating_point()]

    def results(*given):
        left = iter(given)
        returned = evaluate(call, [next(left) if x.is_floating_point() else x for x in inputs])
        return [returned] if isinstance(returned, torch.Tensor) else list(returned)

    def float_results(*given):
        return [y for y in results(*given) if y.is_floating_point()]

    def pull_back(outputs, scale=1):
        loss = sum((y * (weights(y, i, varies) * scale)).sum() for i, y in enumerate(outputs))
        return torch.autograd.grad(loss, floats, create_graph=True, materialize_grads=True)

    directions = tuple(weights(x, i, varies) for i, x in enumerate(floats))
    quantities = {
        "value": lambda: results(*(x.detach() for x in floats)),
        "gradient": lambda: pull_back(float_results(*floats)),
        "masked": lambda: pull_back(float_results(*floats), 0),
        "tangent": lambda: torch.func.jvp(float_results, tuple(x.detach() for x in floats), directions)[1],
        "curvature": lambda: pull_back(pull_back(float_results(*floats))),
    }
    answers = {}
    for name, compute in quantities.items():
        try:
            answers[name] = encode(compute())
        except (RuntimeError, TypeError, ValueError, AttributeError, IndexError) as error:
            if name == "value":
                return {"refusal": str(error)[:200]}
    return answers


def main():
    warnings.simplefilter("ignore")
    for path in map(Path, sys.argv[1:]):
        question = json.loads(path.read_text())
        answers = []
        for example in question["examples"]:
            given = [decode(x["values"]).to(getattr(torch, x["dtype"])).view(x["shape"]) for x in example]
            widened = [x.double() if x.is_floating_point() else x for x in given]
            same, exact = (answer(question["call"], inputs, question["varies"]) for inputs in (given, widened))
            answers.append({"same": same, "exact": exact})
        path.with_suffix(".answers.json").write_text(json.dumps(answers))


if __name__ == "__main__":
    main()
