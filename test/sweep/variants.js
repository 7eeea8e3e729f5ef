// Calls that take another formula than the operator's samples do.

import * as torch from "../../dist/index.js";
import { bool, f32, i64 } from "../support/tensors.js";

const F = torch.nn.functional;
const x = f32([1.5, -2, 0.5, 3, 0.25, -1, 2.5, -0.75], [2, 4]);
const y = f32([0.5, 1, 2, -1, 3, 1.5, -0.25, 0.75], [2, 4]);
const shares = f32([0.125, 0.375, 0.25, 0.25, 0.5, 0.125, 0.25, 0.125], [2, 4]);
const scale = f32([0.5, 1.5, 2, 0.25]);
const classes = i64([3, 1]);
const places = i64([0, 0, 1, 0, 2, 2, 2, 3], [2, 4]);
const offsets = i64([0, 3, 3, 7, 8]);
const visible = bool([true, false, false, false], [2, 2]);

const CALLS = {
  pow: [
    [[x], (a) => a.pow(0)],
    [[x], (a) => a.pow(1)],
    [[x], (a) => a.pow(0.5)],
    [[x], (a) => a.pow(-0.5)],
    [[x], (a) => a.pow(-1)],
    [[x], (a) => a.pow(-2)],
    [[x], (a) => a.pow(1.5)],
    [[x], (a) => a.pow(4)],
    [[x], (a) => torch.pow(0, a)],
  ],
  remainder: [[[x], (a) => a.remainder(0.3)]],
  fmod: [[[x], (a) => a.fmod(0.3)]],
  floorDivide: [[[x], (a) => a.floorDivide(0.3)]],
  clamp: [
    [[x, y, shares], (a, b, c) => a.clamp(b, c)],
    [[x], (a) => a.clamp(0.3, 18)],
  ],
  logit: [[[x], (a) => a.logit(0.001)]],
  lerp: [[[x, y], (a, b) => a.lerp(b, 0.75)]],
  prod: [[[x], (a) => a.prod()]],
  cumprod: [[[x], (a) => a.flatten().cumprod(0)]],
  logsumexp: [[[x], (a) => a.logsumexp(1)]],
  std: [[[x], (a) => a.std(1)]],
  "linalg.vectorNorm": [
    [[x], (a) => torch.linalg.vectorNorm(a, 0.5, 1)],
    [[x], (a) => torch.linalg.vectorNorm(a, 1, 1)],
    [[x], (a) => torch.linalg.vectorNorm(a, 1.5, 1)],
    [[x], (a) => torch.linalg.vectorNorm(a, 2, 1)],
    [[x], (a) => torch.linalg.vectorNorm(a, -1, 1)],
    [[x], (a) => torch.linalg.vectorNorm(a, Infinity, 1)],
    [[x], (a) => torch.linalg.vectorNorm(a, -Infinity, 1)],
  ],
  cdist: [[[x, y], (a, b) => torch.cdist(a, b, 1)]],
  scatterReduce: [
    [[x, places, y], (a, i, v) => a.scatterReduce(1, i, v, "prod")],
    [[x, places, y], (a, i, v) => a.scatterReduce(1, i, v, "amin", { includeSelf: false })],
  ],
  index: [[[x, places], (a, i) => a.index(torch.slice(), i)]],
  "jagged.sum": [[[x, offsets], (a, b) => torch.jagged.sum(a.flatten(), b)]],
  "jagged.mean": [[[x, offsets], (a, b) => torch.jagged.mean(a.flatten(), b)]],
  "jagged.amax": [[[x, offsets], (a, b) => torch.jagged.amax(a.flatten(), b)]],
  "jagged.softmax": [[[x, offsets], (a, b) => torch.jagged.softmax(a.flatten(), b)]],
  "nn.functional.celu": [[[x], (a) => F.celu(a, 2)]],
  "nn.functional.softplus": [[[x], (a) => F.softplus(a, 2, 5)]],
  "nn.functional.mseLoss": [[[x, y], (a, b) => F.mseLoss(a, b, { reduction: "none" })]],
  "nn.functional.l1Loss": [[[x, y], (a, b) => F.l1Loss(a, b, { reduction: "none" })]],
  "nn.functional.smoothL1Loss": [[[x, y], (a, b) => F.smoothL1Loss(a, b, { reduction: "none", beta: 0.5 })]],
  "nn.functional.huberLoss": [[[x, y], (a, b) => F.huberLoss(a, b, { reduction: "none", delta: 2 })]],
  "nn.functional.klDiv": [
    [[x, y], (a, b) => F.klDiv(a, b, { reduction: "none" })],
    [[x, y], (a, b) => F.klDiv(a, b, { reduction: "none", logTarget: true })],
  ],
  "nn.functional.binaryCrossEntropy": [
    [[x, y], (a, b) => F.binaryCrossEntropy(a.sigmoid().nanToNum(), b.nanToNum().clamp(0, 1), { reduction: "none" })],
    [[x, y], (a, b) => F.binaryCrossEntropy(a.nanToNum().clamp(0, 1), b.nanToNum().clamp(0, 1), { reduction: "none" })],
  ],
  "nn.functional.binaryCrossEntropyWithLogits": [
    [[x, y], (a, b) => F.binaryCrossEntropyWithLogits(a, b.clamp(0, 1), { reduction: "none" })],
    [[x, shares, scale], (a, b, w) => F.binaryCrossEntropyWithLogits(a, b, { posWeight: w.detach() })],
  ],
  "nn.functional.crossEntropy": [
    [[x, classes], (a, b) => F.crossEntropy(a, b)],
    [[x, classes, scale], (a, b, w) => F.crossEntropy(a, b, w.detach(), { ignoreIndex: 1 })],
  ],
  "nn.functional.normalize": [[[x], (a) => F.normalize(a, 1)]],
  "nn.functional.layerNorm": [[[x], (a) => F.layerNorm(a.narrow(1, 0, 3), [3], { eps: 1e-12 })]],
  "nn.functional.embeddingBag": [[[places, x], (i, a) => F.embeddingBag(i, a.t(), { mode: "max" })]],
  "nn.functional.interpolate": [
    [[x], (a) => F.interpolate(a.view(1, 1, 2, 4), { size: [2, 7], mode: "bilinear", alignCorners: true })],
    [[x], (a) => F.interpolate(a.view(1, 1, 2, 4), { size: [2, 4], mode: "bicubic" })],
    [[x], (a) => F.interpolate(a.view(1, 1, 2, 4), { size: [3, 8], mode: "bicubic" })],
    [[x], (a) => F.interpolate(a.view(1, 1, 1, 8), { size: [1, 3], mode: "bilinear", antialias: true })],
    [[x], (a) => F.interpolate(a.view(1, 2, 4), { size: [8], mode: "linear" })],
  ],
  "nn.functional.scaledDotProductAttention": [
    [[x, y, shares], (q, k, v) => F.scaledDotProductAttention(q, k, v)],
    [[x, y, visible], (q, k, mask) => F.scaledDotProductAttention(q, k, k, mask)],
  ],
};

export const VARIANTS = Object.entries(CALLS).flatMap(([op, calls]) =>
  calls.map(([inputs, call]) => ({ op, inputs, call })),
);
