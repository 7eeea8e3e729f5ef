import * as torch from "../../../dist/index.js";
import { f32, i64, range } from "../../support/tensors.js";

const F = torch.nn.functional;
const x = f32([1.5, -2, 0.5, 3, 0.25, -1, 2.25, 0.75], [2, 4]);
const y = f32([0.1, 0.4, 0.3, 0.2, 0.55, 0.15, 0.25, 0.05], [2, 4]);
const pair = f32([0.75, 2]);
const labels = i64([2, 0, -1, 1, 1, -1, -1, -1], [2, 4]);
const frames = f32(
  range(30, (i) => Math.round(16 * Math.sin(1 + 1.7 * i)) / 8 + i / 256),
  [5, 2, 3],
);
const words = i64([1, 1, 2, 0], [2, 2]);
const joined = i64([1, 1, 2]);
const draws = f32([0.27, 0.81, 0.63], [1, 1, 3]);

// biome-ignore format: a table
export default [
  { op: "nn.functional.gaussianNllLoss", inputs: [x, y, pair], call: (a, b, c) => F.gaussianNllLoss(a, b, c, true), want: f32(2.50476) },
  { op: "nn.functional.multilabelSoftMarginLoss", inputs: [x, y], call: F.multilabelSoftMarginLoss, want: f32(1.22372) },
  { op: "nn.functional.multilabelMarginLoss", inputs: [x, labels], call: (a, b) => F.multilabelMarginLoss(a, b, { reduction: "none" }), want: f32([1.5, 2.3125]) },
  { op: "nn.functional.tripletMarginWithDistanceLoss", inputs: [x, y], call: (a, b) => F.tripletMarginWithDistanceLoss(a, b, a.mul(0.5), { swap: true }), want: f32(2.59822) },
  { op: "nn.functional.ctcLoss", inputs: [frames, words], call: (a, b) => F.ctcLoss(a.logSoftmax(2), b, [5, 3], [2, 1]), want: f32(2.02673) },
  { op: "nn.functional.ctcLoss", inputs: [frames, joined], call: (a, b) => F.ctcLoss(a.logSoftmax(2), b, [2, 4], [2, 1], 0, "none", true), want: f32([0, 4.94755]) },
  { op: "nn.functional.fractionalMaxPool2d", inputs: [frames, draws], call: (a, u) => F.fractionalMaxPool2d(a.flatten(1).unsqueeze(0), 2, [3, 4], null, true, u.narrow(2, 0, 2)), want: [f32([1.625, 1.78125, 2.01562, 2.01562, 1.17188, 1.78125, 2.05859, 1.54297, 1.94922, 1.97656, 1.33594, 1.46484], [1, 3, 4]), i64([0, 8, 4, 4, 12, 8, 15, 11, 19, 26, 22, 23], [1, 3, 4])] },
  { op: "nn.functional.fractionalMaxPool3d", inputs: [frames, draws], call: (a, u) => F.fractionalMaxPool3d(a.unsqueeze(0), [2, 1, 1], [3, 1, 2], null, true, u), want: [f32([-0.363281, 1.54297, 2.05859, 1.54297, 0.605469, 1.46484], [1, 3, 1, 2]), i64([3, 11, 15, 11, 27, 23], [1, 3, 1, 2])] },
];
