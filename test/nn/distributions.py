"""Writes distributions.json: what PyTorch gives for the cases of distributions.test.js."""

import json
from pathlib import Path

import torch
from torch import distributions as D

COVARIANCES = [[[2, 0.5], [0.5, 1]], [[1, -0.3], [-0.3, 0.4]]]
TWO = {"loc": [0.5, -1], "scale": [2, 0.3]}
OTHER = {"loc": [1, 0], "scale": [0.7, 1.5]}

# The parameters of two distributions, and a value.
CASES = [
    *[(name, TWO, OTHER, [0.25, 1.5]) for name in ["Normal", "Laplace", "Cauchy", "Gumbel", "LogNormal"]],
    ("Uniform", {"low": [0, -1], "high": [1, 3]}, {"low": [-1, 0], "high": [2, 4]}, [0.25, 1.5]),
    ("Exponential", {"rate": [0.5, 3]}, {"rate": [2, 1]}, [0, 1.5]),
    ("Gamma", {"concentration": [0.4, 6], "rate": [2, 0.5]}, {"concentration": [1, 2], "rate": [1, 3]}, [0.25, 9]),
    (
        "Beta",
        {"concentration1": [0.5, 4], "concentration0": [2, 3]},
        {"concentration1": [1, 1], "concentration0": [3, 1]},
        [0.25, 0.9],
    ),
    ("Dirichlet", {"concentration": [[0.5, 2, 4], [1, 1, 1]]}, {"concentration": [3, 1, 2]}, [0.25, 0.25, 0.5]),
    ("StudentT", {"df": [7, 30], **TWO}, None, [0.25, 1.5]),
    ("Bernoulli", {"probs": [0.2, 1, 0.5]}, {"probs": [0.6, 0.5, 0]}, [1, 1, 0]),
    ("Bernoulli", {"logits": [-1, 30]}, {"logits": [2, -3]}, [1, 0]),
    ("Binomial", {"total_count": [5, 400, 90], "probs": [0.3, 0.25, 0.95]}, None, [2, 110, 90]),
    ("Poisson", {"rate": [0.7, 9.5, 10, 300]}, {"rate": [1, 2, 12, 290]}, [0, 12, 7, 333]),
    ("Categorical", {"probs": [[1, 0, 3], [2, 1, 1]]}, {"probs": [1, 0, 1]}, [[2, 1], [0, 0]]),
    ("Categorical", {"logits": [0, 1, -2]}, {"logits": [[3, 1, 0]]}, [2, 0]),
    ("OneHotCategorical", {"logits": [[0, 1, -2], [1, 1, 1]]}, {"probs": [1, 2, 1]}, [0, 1, 0]),
    ("Multinomial", {"total_count": 6, "probs": [[1, 2, 1], [5, 0, 1]]}, None, [4, 0, 2]),
    (
        "MultivariateNormal",
        {"loc": [1, -1], "covariance_matrix": COVARIANCES},
        {"loc": [0, 1], "precision_matrix": COVARIANCES[0]},
        [0.5, 0],
    ),
    ("MultivariateNormal", {"loc": [[1, -1]], "scale_tril": [[2, 0], [1, 0.5]]}, None, [[0.5, 0], [1, 1], [3, 0]]),
]


def tensor(values):
    return torch.tensor(values, dtype=torch.float64) if isinstance(values, list) else values


def described(x):
    values = [float(f"{v:.8g}") if abs(v) < float("inf") else json.dumps(v) for v in x.flatten().tolist()]
    return {"shape": list(x.shape), "values": values}


def answers(name, given, other, value):
    def make(parameters):
        return getattr(D, name)(**{key: tensor(values) for key, values in parameters.items()})

    p = make(given)
    questions = {"logProb": lambda: p.log_prob(tensor(value)), "cdf": lambda: p.cdf(tensor(value))}
    if name != "Categorical":
        questions |= {"mean": lambda: p.mean, "variance": lambda: p.variance}
    if name not in ["Binomial", "Multinomial"]:
        questions["entropy"] = p.entropy
    if other and name != "Gumbel":
        questions["klDivergence"] = lambda: D.kl_divergence(p, make(other))
    found = {}
    for question, ask in questions.items():
        try:
            found[question] = described(ask())
        except NotImplementedError:
            continue
    shapes = [list(p.batch_shape), list(p.event_shape)]
    return {"name": name, "given": given, "other": other, "value": value, "shapes": shapes, "answers": found}


lines = ",\n".join(json.dumps(answers(*case)) for case in CASES)
Path(__file__).with_suffix(".json").write_text(f"[\n{lines}\n]\n")
