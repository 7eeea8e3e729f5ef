import assert from "node:assert/strict";
import { test } from "node:test";
import * as torch from "../../dist/index.js";
import { backendShare } from "../support/backend.js";
import { assertTensors, f32, ramp } from "../support/tensors.js";
import { assertNear, digest, wave } from "./digests.js";

const { nn } = torch;

function withWaves(module) {
  for (const [name, weight] of Object.entries(module.namedParameters()))
    weight.detach().copy_(wave(weight.shape, name.length));
  return module;
}

// A layer, its inputs' shapes, and what PyTorch has: the digests in training and then in eval, and the state.
// biome-ignore format: a table
const LAYERS = [
  [() => new nn.ReLU(), [[2, 4]], [3.10208, 3.10208], ""],
  [() => new nn.ReLU6(), [[2, 4]], [3.10208, 3.10208], ""],
  [() => new nn.LeakyReLU(), [[2, 4]], [3.13272, 3.13272], ""],
  [() => new nn.ELU(), [[2, 4]], [4.74764, 4.74764], ""],
  [() => new nn.CELU(), [[2, 4]], [4.74764, 4.74764], ""],
  [() => new nn.SELU(), [[2, 4]], [6.15241, 6.15241], ""],
  [() => new nn.GELU(), [[2, 4]], [3.16697, 3.16697], ""],
  [() => new nn.SiLU(), [[2, 4]], [3.17071, 3.17071], ""],
  [() => new nn.Mish(), [[2, 4]], [3.56920, 3.56920], ""],
  [() => new nn.GLU(), [[2, 4]], [-0.14382, -0.14382], ""],
  [() => new nn.Sigmoid(), [[2, 4]], [1.34280, 1.34280], ""],
  [() => new nn.LogSigmoid(), [[2, 4]], [2.95086, 2.95086], ""],
  [() => new nn.Tanh(), [[2, 4]], [3.71297, 3.71297], ""],
  [() => new nn.Hardtanh(), [[2, 4]], [4.16605, 4.16605], ""],
  [() => new nn.Hardsigmoid(), [[2, 4]], [1.08231, 1.08231], ""],
  [() => new nn.Hardswish(), [[2, 4]], [3.18153, 3.18153], ""],
  [() => new nn.Hardshrink(), [[2, 4]], [6.16624, 6.16624], ""],
  [() => new nn.Softshrink(), [[2, 4]], [3.91008, 3.91008], ""],
  [() => new nn.Tanhshrink(), [[2, 4]], [2.45327, 2.45327], ""],
  [() => new nn.Softplus(), [[2, 4]], [3.21538, 3.21538], ""],
  [() => new nn.Softsign(), [[2, 4]], [2.50568, 2.50568], ""],
  [() => new nn.PReLU(), [[2, 4]], [2.24591, 2.24591], "weight[1]"],
  [() => new nn.Identity(), [[2, 4]], [6.16624, 6.16624], ""],
  [() => new nn.Threshold(0.1, 5), [[2, 4]], [-6.70715, -6.70715], ""],
  [() => new nn.Softmax(0), [[2, 4]], [0.30283, 0.30283], ""],
  [() => new nn.Softmin(1), [[2, 4]], [-1.00045, -1.00045], ""],
  [() => new nn.LogSoftmax({ dim: 1 }), [[2, 4]], [5.94009, 5.94009], ""],
  [() => new nn.Flatten(), [[2, 2, 4, 5]], [69.44244, 69.44244], ""],
  [() => new nn.Unflatten(1, [2, 2]), [[2, 4]], [6.16624, 6.16624], ""],
  [() => new nn.Upsample({ scaleFactor: 2, mode: "bilinear" }), [[2, 2, 4, 5]], [-0.47011, -0.47011], ""],
  [() => new nn.Linear(4, 3), [[2, 4]], [4.68521, 4.68521], "bias[3] weight[3,4]"],
  [() => new nn.LayerNorm([4, 5]), [[2, 4, 5]], [-2.23971, -2.23971], "bias[4,5] weight[4,5]"],
  [() => new nn.RMSNorm(5), [[2, 4, 5]], [0.40543, 0.40543], "weight[5]"],
  [() => new nn.GroupNorm(2, 4), [[2, 4, 5]], [-1.14090, -1.14090], "bias[4] weight[4]"],
  [() => new nn.Conv1d(4, 2, 3, { padding: "same", paddingMode: "reflect", dilation: 2 }), [[2, 4, 5]], [12.10051, 12.10051], "bias[2] weight[2,4,3]"],
  [() => new nn.Conv2d(2, 4, [2, 3], 2, 1, { groups: 2 }), [[2, 2, 4, 5]], [-7.88956, -7.88956], "bias[4] weight[4,1,2,3]"],
  [() => new nn.Conv2d(2, 1, 2, { padding: [1, 2], paddingMode: "circular", bias: false }), [[2, 2, 4, 5]], [2.39976, 2.39976], "weight[1,2,2,2]"],
  [() => new nn.Conv3d(2, 2, 2), [[1, 2, 3, 3, 4]], [-2.04510, -2.04510], "bias[2] weight[2,2,2,2,2]"],
  [() => new nn.ConvTranspose1d(4, 2, 3, 2, 1, 1), [[2, 4, 5]], [12.71230, 12.71230], "bias[2] weight[4,2,3]"],
  [() => new nn.ConvTranspose2d(2, 4, 2, { groups: 2 }), [[2, 2, 4, 5]], [1.93223, 1.93223], "bias[4] weight[2,2,2,2]"],
  [() => new nn.ConvTranspose3d(2, 1, 2), [[1, 2, 3, 3, 4]], [16.58726, 16.58726], "bias[1] weight[2,1,2,2,2]"],
  [() => new nn.MaxPool1d(2, { ceilMode: true }), [[2, 4, 5]], [0.99614, 0.99614], ""],
  [() => new nn.MaxPool2d(3, 2, 1), [[2, 2, 4, 5]], [2.35155, 2.35155], ""],
  [() => new nn.MaxPool3d(2), [[1, 2, 3, 3, 4]], [-0.40287, -0.40287], ""],
  [() => new nn.AvgPool1d(2, 1, 1), [[2, 4, 5]], [0.23853, 0.23853], ""],
  [() => new nn.AvgPool2d(2, { divisorOverride: 3 }), [[2, 2, 4, 5]], [-0.78271, -0.78271], ""],
  [() => new nn.AvgPool3d(2), [[1, 2, 3, 3, 4]], [-0.07934, -0.07934], ""],
  [() => new nn.AdaptiveAvgPool1d(2), [[2, 4, 5]], [-0.14018, -0.14018], ""],
  [() => new nn.AdaptiveAvgPool2d([null, 2]), [[2, 2, 4, 5]], [-1.01242, -1.01242], ""],
  [() => new nn.AdaptiveAvgPool3d(1), [[1, 2, 3, 3, 4]], [0.01893, 0.01893], ""],
  [() => new nn.AdaptiveMaxPool1d(3), [[2, 4, 5]], [4.79695, 4.79695], ""],
  [() => new nn.AdaptiveMaxPool2d(2), [[2, 2, 4, 5]], [1.46402, 1.46402], ""],
  [() => new nn.AdaptiveMaxPool3d(2), [[1, 2, 3, 3, 4]], [1.88952, 1.88952], ""],
  [() => new nn.BatchNorm1d(4), [[2, 4, 5]], [-1.60944, -1.57063], "bias[4] num_batches_tracked[] running_mean[4] running_var[4] weight[4]"],
  [() => new nn.BatchNorm1d(4, { momentum: null }), [[2, 4]], [-3.57920, -3.52985], "bias[4] num_batches_tracked[] running_mean[4] running_var[4] weight[4]"],
  [() => new nn.BatchNorm2d(2, { affine: false }), [[2, 2, 4, 5]], [49.29522, 66.10558], "num_batches_tracked[] running_mean[2] running_var[2]"],
  [() => new nn.BatchNorm3d(2, { trackRunningStats: false }), [[1, 2, 3, 3, 4]], [15.48475, 15.48475], "bias[2] weight[2]"],
  [() => new nn.InstanceNorm1d(4, { affine: true, trackRunningStats: true }), [[2, 4, 5]], [-1.51917, -1.51399], "bias[4] num_batches_tracked[] running_mean[4] running_var[4] weight[4]"],
  [() => new nn.InstanceNorm2d(2), [[2, 4, 5]], [24.62805, 24.62805], ""],
  [() => new nn.InstanceNorm3d(2), [[1, 2, 3, 3, 4]], [44.68786, 44.68786], ""],
  [() => new nn.Dropout(0), [[2, 4]], [6.16624, 6.16624], ""],
  [() => new nn.Dropout1d(0), [[2, 4, 5]], [34.48993, 34.48993], ""],
  [() => new nn.Dropout2d(0), [[2, 2, 4, 5]], [69.44244, 69.44244], ""],
  [() => new nn.Dropout3d(0), [[1, 2, 3, 3, 4]], [63.21617, 63.21617], ""],
  [() => new nn.MSELoss(), [[2, 4], [2, 4]], [0.97177, 0.97177], ""],
  [() => new nn.L1Loss({ reduction: "sum" }), [[2, 4], [2, 4]], [5.22425, 5.22425], ""],
  [() => new nn.SmoothL1Loss({ beta: 0.5 }), [[2, 4], [2, 4]], [0.53318, 0.53318], ""],
  [() => new nn.HuberLoss(), [[2, 4], [2, 4]], [0.41916, 0.41916], ""],
  [() => new nn.CrossEntropyLoss({ labelSmoothing: 0.2 }), [[2, 4], [2, 4]], [-0.79983, -0.79983], ""],
  [() => new nn.BCEWithLogitsLoss(), [[2, 4], [2, 4]], [-0.00150, -0.00150], ""],
  [() => new nn.KLDivLoss({ reduction: "batchmean", logTarget: true }), [[2, 4], [2, 4]], [4.00809, 4.00809], ""],
  [() => new nn.CosineSimilarity(), [[2, 4], [2, 4]], [0.60348, 0.60348], ""],
  [() => new nn.PairwiseDistance(), [[2, 4], [2, 4]], [3.65853, 3.65853], ""],
  [() => new nn.MultiheadAttention(4, 2), [[3, 2, 4], [5, 2, 4], [5, 2, 4]], [10.17738, 10.17738], "in_proj_bias[12] in_proj_weight[12,4] out_proj.bias[4] out_proj.weight[4,4]"],
  [() => new nn.MultiheadAttention(4, 2, { kdim: 3, addBiasKv: true, addZeroAttn: true, batchFirst: true }), [[2, 3, 4], [2, 5, 3], [2, 5, 4]], [-1.44993, -1.44993], "bias_k[1,1,4] bias_v[1,1,4] in_proj_bias[12] k_proj_weight[4,3] out_proj.bias[4] out_proj.weight[4,4] q_proj_weight[4,4] v_proj_weight[4,4]"],
  [() => new nn.MultiheadAttention(4, 1, { bias: false }), [[3, 4], [2, 4], [2, 4]], [-4.19344, -4.19344], "in_proj_weight[12,4] out_proj.weight[4,4]"],
];

for (const [make, shapes, digests, state] of backendShare(LAYERS)) {
  test(String(make).slice(13), () => {
    const layer = withWaves(make());
    const forward = torch.jit((...inputs) => layer.forward(...inputs));
    const inputs = shapes.map((shape, i) => wave(shape, i).mul(2));
    assertNear(digest(forward(...inputs)), digests[0]);
    layer.eval();
    assertNear(digest(forward(...inputs)), digests[1]);
    const entries = Object.entries(layer.stateDict()).sort(([a], [b]) => (a < b ? -1 : 1));
    assert.equal(entries.map(([name, { shape }]) => `${name}[${shape}]`).join(" "), state);
  });
}

test("attention hides padded and later keys", () => {
  const [attention, x] = [withWaves(new nn.MultiheadAttention(4, 2, { batchFirst: true })), wave([2, 3, 4], 0)];
  const keyPaddingMask = torch
    .tensor([
      [0, 0, 1],
      [0, 1, 0],
    ])
    .bool();
  for (const needWeights of [false, true]) {
    for (const mask of [{ attnMask: torch.ones([3, 3]).triu(1).bool() }, { isCausal: true }])
      assertNear(digest(attention.forward(x, x, x, { keyPaddingMask, needWeights, ...mask })[0]), 3.38411);
  }
});

test("a loss keeps its weights as a buffer", () => {
  const loss = new nn.NLLLoss(torch.tensor([1, 3]));
  assertTensors(
    loss.forward(
      torch.tensor([
        [-1, -2],
        [-3, -6],
      ]),
      torch.tensor([0n, 1n]),
    ),
    f32(19 / 4),
  );
  assert.deepEqual(Object.keys(loss.stateDict()), ["weight"]);
  assert.deepEqual(Object.keys(new nn.BCEWithLogitsLoss({ posWeight: torch.ones([2]) }).stateDict()), ["pos_weight"]);
  assertTensors(new nn.BCELoss().forward(torch.tensor([0.5]), torch.tensor([1])), f32(Math.LN2));
});

test("layers start as PyTorch's do", () => {
  torch.manualSeed(0);
  const bound = (layer) => layer.weight.abs().max().item();
  assertNear(Math.round(100 * bound(new nn.Linear(100, 50))), 10);
  assertNear(Math.round(100 * bound(new nn.Conv2d(4, 50, 5))), 10);
  assertNear(Math.round(10 * new nn.Embedding(100, 50).weight.std().item()), 10);
  assert.deepEqual(new nn.Embedding(3, 2, 1).weight.index(1).tolist(), [0, 0]);
});

test("bad settings are refused by name", () => {
  assert.throws(() => new nn.Linear(2.5, 1), /Linear: inFeatures must be/);
  assert.throws(() => new nn.Conv2d(3, 4, 1, { groups: 2 }), /Conv2d: .*groups/);
  assert.throws(() => new nn.Dropout({ prob: 0.1 }), /no option "prob"/);
  assert.throws(() => new nn.BatchNorm2d(2).forward(torch.ones([2, 2])), /BatchNorm2d: .*4 dimensions/);
});

test("a module that is cast keeps its parameters, and a state that does not fit changes nothing", () => {
  const model = new nn.Sequential(new nn.Linear(2, 2), new nn.BatchNorm1d(2));
  const [parameters, forward] = [model.parameters(), torch.jit((x) => model.forward(x))];
  const x = torch.randn([3, 2]);
  const before = forward(x).detach();
  model.double();
  assert.ok(model.parameters().every((parameter, i) => parameter === parameters[i]));
  assertTensors(forward(x.double()).float(), before, 1e-3);
  const zeros = Object.fromEntries(Object.entries(model.stateDict()).map(([name, t]) => [name, torch.zerosLike(t)]));
  assert.throws(() => model.loadStateDict({ ...zeros, extra: x }), /unexpected keys: extra/);
  assertTensors(forward(x.double()).float(), before, 1e-3);
});

test("outputSize chooses among the sizes of a transposed convolution", () => {
  const [conv, x] = [new nn.ConvTranspose2d(1, 2, 3, { stride: 2, padding: 1 }), ramp(1, 1, 3, 3)];
  const padded = nn.functional.convTranspose2d(x, conv.weight, conv.bias, 2, 1, [1, 0]);
  for (const outputSize of [[6, 5], [1, 2, 6, 5], { outputSize: [6, 5] }])
    assertTensors(conv.forward(x, outputSize), padded);
  assert.throws(() => conv.forward(x, [7, 5]), /outputSize must be from \[5, 5\] to \[6, 6\]/);
});

test("disposing of a parameter and its data frees their memory", () => {
  const data = torch.ones([1000]);
  const parameter = new nn.Parameter(data);
  const { liveBytes } = torch.metrics();
  data.dispose();
  parameter.dispose();
  assert.ok(torch.metrics().liveBytes <= liveBytes - 4000);
});
