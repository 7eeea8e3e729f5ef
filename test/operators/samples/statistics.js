import * as torch from "../../../dist/index.js";
import { f32, i32, i64, u8 } from "../../support/tensors.js";

const x = f32([1.5, -2, 0.5, 3, 0.25, -1, 2.25, 4], [2, 4]);
const weights = f32([0.5, 1.5, 2, 0.25]);
const counts = i64([1, 3, 0, 2]);
const places = f32([-1.25, 0.4, 2, 3.5]);
const boxes = f32([0, 0, 2, 2, 0.5, 0, 2.5, 2, 1, 0, 3, 2, 5, 5, 6, 6], [4, 4]);
const RANK = "a size decides the rank of a result, or the method";

// biome-ignore format: a table
export default [
  { op: "cov", inputs: [x, counts, weights], call: (x, fweights, aweights) => torch.cov(x, { fweights, aweights }), want: f32([3.64865, 2.91892, 2.91892, 2.73649], [2, 2]), skip: { selected: RANK } },
  { op: "corrcoef", inputs: [x], call: torch.corrcoef, want: f32([1, 0.81889, 0.81889, 1], [2, 2]), skip: { selected: RANK } },
  { op: "gradient", inputs: [x], call: torch.gradient, want: [f32([-1.25, 1, 1.75, 1, -1.25, 1, 1.75, 1], [2, 4]), f32([-3.5, -0.5, 2.5, 2.5, -1.25, 1, 2.5, 1.75], [2, 4])] },
  { op: "gradient", inputs: [x, places], call: (x, at) => torch.gradient(x, { spacing: [at], dim: [1], edgeOrder: 2 }), want: [f32([-3.9914, -0.25102, 1.61626, 1.71707, -2.17344, 0.65829, 1.58501, 0.74832], [2, 4])] },
  { op: "combinations", inputs: [weights], call: (x) => [torch.combinations(x, 3), torch.combinations(x, 2, true)], want: [f32([0.5, 1.5, 2, 0.5, 1.5, 0.25, 0.5, 2, 0.25, 1.5, 2, 0.25], [4, 3]), f32([0.5, 0.5, 0.5, 1.5, 0.5, 2, 0.5, 0.25, 1.5, 1.5, 1.5, 2, 1.5, 0.25, 2, 2, 2, 0.25, 0.25, 0.25], [10, 2])] },
  { op: "unravelIndex", inputs: [counts], call: (at) => torch.unravelIndex(at, [2, 2]), want: [i64([0, 1, 0, 1]), i64([1, 1, 0, 0])] },
  { op: "histogram", inputs: [x], call: (x) => torch.histogram(x, 3, { density: true }), want: [f32([0.125, 0.1875, 0.1875]), f32([-2, 0, 2, 4])], skip: { grad: "it has no derivative" } },
  { op: "histogram", inputs: [weights, places], call: (x, edges) => torch.histogram(x, edges, { weight: x }), want: [f32([0.25, 2, 2]), f32([-1.25, 0.4, 2, 3.5])], skip: { grad: "it has no derivative" } },
  { op: "histogramdd", inputs: [x], call: (x) => torch.histogramdd(x.T, [2, 3], { range: [-3.1, 4.2, -2.2, 5] })[0], want: f32([1, 1, 0, 0, 1, 1], [2, 3]) },
  { op: "fft.fftshift", inputs: [x], call: (x) => torch.fft.fftshift(x.narrow(1, 0, 3)), want: f32([2.25, 0.25, -1, 0.5, 1.5, -2], [2, 3]) },
  { op: "fft.ifftshift", inputs: [x], call: (x) => torch.fft.ifftshift(x.narrow(1, 0, 3), 1), want: f32([-2, 0.5, 1.5, -1, 2.25, 0.25], [2, 3]) },
  { op: "view", inputs: [x], call: (x) => [x.view("int32"), x.T.contiguous().view("int16").view("uint8")], want: [i32([1069547520, -1073741824, 1056964608, 1077936128, 1048576000, -1082130432, 1074790400, 1082130432], [2, 4]), u8([0, 0, 192, 63, 0, 0, 128, 62, 0, 0, 0, 192, 0, 0, 128, 191, 0, 0, 0, 63, 0, 0, 16, 64, 0, 0, 64, 64, 0, 0, 128, 64], [4, 8])] },
  { op: "nms", inputs: [boxes, weights], call: (a, b) => torch.nms(a, b, 0.5), want: i64([2, 0, 3]), skip: { vmap: "its size depends on the values" } },
];
