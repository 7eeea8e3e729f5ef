// Layers that only call a function: each passes on its settings, by PyTorch's positions.

import assert from "node:assert/strict";
import { test } from "node:test";
import * as torch from "../../dist/index.js";
import "../support/backend.js";
import { assertTensors, ramp, range } from "../support/tensors.js";

const { nn } = torch;
const F = nn.functional;

const [a, b, c] = [ramp(2, 4), ramp(4, 2).T, ramp(2, 4).exp()];
const signs = torch.tensor([1, -1]);
const images = (rank) => ramp(1, 2, ...range(rank, () => 4));
const manhattan = (x, y) => x.sub(y).abs().sum(-1);

const padding = (rank, mode, value) => (x) =>
  F.pad(
    x,
    range(2 * rank, () => 2),
    mode,
    value,
  );

// A layer's name, its settings, its inputs, and the same call as a function.
// biome-ignore format: a table
const LAYERS = [
  ["MarginRankingLoss", [0.5, "sum"], [a, b, c.sign()], (...xs) => F.marginRankingLoss(...xs, 0.5, { reduction: "sum" })],
  ["CosineEmbeddingLoss", [-0.5], [a, b, signs], (...xs) => F.cosineEmbeddingLoss(...xs, -0.5)],
  ["HingeEmbeddingLoss", [2], [a, b.sign()], (...xs) => F.hingeEmbeddingLoss(...xs, 2)],
  ["SoftMarginLoss", ["none"], [a, b.sign()], (...xs) => F.softMarginLoss(...xs, { reduction: "none" })],
  ["MultiMarginLoss", [2, 0.5, c.select(0, 0)], [a, signs.add(1).long()], (...xs) => F.multiMarginLoss(...xs, 2, 0.5, c.select(0, 0))],
  ["MultiLabelMarginLoss", [], [a, b.round().long()], F.multilabelMarginLoss],
  ["MultiLabelSoftMarginLoss", [c], [a, b], (...xs) => F.multilabelSoftMarginLoss(...xs, c)],
  ["TripletMarginLoss", [3, 1], [a, b, c], (...xs) => F.tripletMarginLoss(...xs, 3, 1)],
  ["TripletMarginWithDistanceLoss", [{ distanceFunction: manhattan, margin: 9 }], [a, b, c], (...xs) => F.tripletMarginLoss(...xs, 9, 1, 0)],
  ["PoissonNLLLoss", [false, true], [c, c], (...xs) => F.poissonNllLoss(...xs, false, true)],
  ["GaussianNLLLoss", [{ full: true }], [a, b, 2], (...xs) => F.gaussianNllLoss(...xs, true)],
  ["CTCLoss", [1, "sum"], [a, torch.tensor([3n]), [2], [1]], (...xs) => F.ctcLoss(...xs, 1, "sum")],
  ["Unfold", [2, 2, 1], [images(2)], (x) => F.unfold(x, 2, 2, 1)],
  ["Fold", [[2, 5], 2], [ramp(1, 4, 4)], (x) => F.fold(x, [2, 5], 2)],
  ["LocalResponseNorm", [2, 0.5], [images(1)], (x) => F.localResponseNorm(x, 2, 0.5)],
  ["Softmax2d", [], [images(2)], (x) => x.softmax(1)],
  ["RReLU", [0.1, 0.4], [a], (x) => F.rrelu(x, 0.1, 0.4, true)],
  ...[2, 3].map((n) => [`FractionalMaxPool${n}d`, [2, { outputRatio: 0.5 }], [images(n)], (x) => F[`fractionalMaxPool${n}d`](x, 2, 2)]),
  ...[1, 2, 3].flatMap((n) => [
    [`LPPool${n}d`, [2, 3, 1], [images(n)], (x) => F[`lpPool${n}d`](x, 2, 3, 1)],
    [`MaxUnpool${n}d`, [2], [...F[`maxPool${n}d`](images(n), 2, { returnIndices: true }), range(n, () => 5)], (x, at, size) => F[`maxUnpool${n}d`](x, at, 2, { outputSize: size })],
    [`ZeroPad${n}d`, [2], [images(n)], padding(n, "constant")],
    [`ConstantPad${n}d`, [2, 1.5], [images(n)], padding(n, "constant", 1.5)],
    [`ReflectionPad${n}d`, [2], [images(n)], padding(n, "reflect")],
    [`ReplicationPad${n}d`, [2], [images(n)], padding(n, "replicate")],
    [`CircularPad${n}d`, [2], [images(n)], padding(n, "circular")],
  ]),
];

function seeded(call) {
  torch.manualSeed(1);
  return call();
}

test("layers give what their functions give", () => {
  for (const [name, settings, inputs, call] of LAYERS) {
    const [got, want] = [() => new nn[name](...settings).forward(...inputs), () => call(...inputs)].map(seeded);
    assert.doesNotThrow(() => assertTensors(got, want), name);
  }
  assert.throws(() => new nn.ZeroPad2d([1, 2]).forward(images(2)), /one number or 4/);
});

test("Bilinear has PyTorch's parameters", () => {
  const layer = new nn.Bilinear(4, 4, 3);
  assert.deepEqual(
    Object.entries(layer.stateDict()).map(([name, { shape }]) => `${name} ${shape}`),
    ["weight 3,4,4", "bias 3"],
  );
  assertTensors(layer.forward(a, b), F.bilinear(a, b, layer.weight, layer.bias));
});
