import * as torch from "../../../dist/index.js";
import { bool, f32, i64 } from "../../support/tensors.js";

const matrix = f32([1.5, -2, 0.5, 3, 0.25, -1], [2, 3]);
const counts = i64([0, 2, 2, 5, 0, 0], [2, 3]);
const holed = f32([1.5, NaN, 0.5, 4, 3, 0.25, -1, NaN], [2, 4]);
const triple = f32([2, -0.5, 1]);
const tall = f32([1, 2, -3, 4, 0.5, 6], [3, 2]);
const edges = f32([-1.5, 0.75, 2.5]);
const other = f32([0.5, 1, 2, -1, 3, 1.5], [2, 3]);

export default [
  { op: "sum", inputs: [matrix], call: (x) => torch.sum(x, 0, true), want: f32([4.5, -1.75, -0.5], [1, 3]) },
  { op: "sum", inputs: [counts], call: torch.sum, want: i64(9) },
  { op: "prod", inputs: [matrix], call: (x) => torch.prod(x, 1), want: f32([-1.5, -0.75]) },
  { op: "nansum", inputs: [holed], call: (x) => torch.nansum(x, 1), want: f32([6, 2.25]) },
  { op: "mean", inputs: [matrix], call: (x) => torch.mean(x, [0, 1]), want: f32(0.375) },
  { op: "nanmean", inputs: [holed], call: (x) => torch.nanmean(x, 0), want: f32([2.25, 0.25, -0.25, 4]) },
  { op: "any", inputs: [counts], call: (x) => torch.any(x, 0), want: bool([true, true, true]) },
  { op: "all", inputs: [counts], call: (x) => torch.all(x, 0), want: bool([false, false, false]) },
  { op: "countNonzero", inputs: [counts], call: (x) => torch.countNonzero(x, 1), want: i64([2, 1]) },
  { op: "amax", inputs: [matrix], call: (x) => torch.amax(x, 0), want: f32([3, 0.25, 0.5]) },
  { op: "amin", inputs: [matrix], call: (x) => torch.amin(x, [-1], true), want: f32([-2, -1], [2, 1]) },
  { op: "aminmax", inputs: [matrix], call: (x) => torch.aminmax(x, { dim: 1 }), want: [f32([-2, -1]), f32([1.5, 3])] },
  { op: "argmax", inputs: [matrix], call: torch.argmax, want: i64(3) },
  { op: "argmin", inputs: [matrix], call: (x) => torch.argmin(x, 0), want: i64([0, 0, 1]) },
  { op: "max", inputs: [matrix], call: torch.max, want: f32(3) },
  { op: "max", inputs: [matrix], call: (x) => torch.max(x, 0), want: [f32([3, 0.25, 0.5]), i64([1, 1, 0])] },
  { op: "max", inputs: [matrix, triple], call: torch.max, want: f32([2, -0.5, 1, 3, 0.25, 1], [2, 3]) },
  {
    op: "min",
    inputs: [matrix],
    call: (x) => torch.min(x, 1, true),
    want: [f32([-2, -1], [2, 1]), i64([1, 2], [2, 1])],
  },
  {
    op: "softmax",
    inputs: [matrix],
    call: (x) => torch.softmax(x, 0),
    want: f32([0.1824255, 0.09534946, 0.8175744, 0.8175744, 0.9046505, 0.1824255], [2, 3]),
  },
  {
    op: "logSoftmax",
    inputs: [matrix],
    call: (x) => torch.logSoftmax(x, -1),
    want: f32([-0.3350976, -3.835098, -1.335098, -0.07903626, -2.829036, -4.079036], [2, 3]),
  },
  {
    op: "logsumexp",
    inputs: [matrix],
    call: (x) => torch.logsumexp(x, 0),
    want: f32([3.201413, 0.3502066, 0.7014133]),
  },
  { op: "var", inputs: [matrix], call: (x) => torch.var(x, 0), want: f32([1.125, 2.53125, 1.125]) },
  { op: "std", inputs: [matrix], call: (x) => torch.std(x, { correction: 0 }), want: f32(1.618577) },
  { op: "varMean", inputs: [matrix], call: (x) => torch.varMean(x, 1), want: [f32([3.25, 4.1875]), f32([0, 0.75])] },
  { op: "stdMean", inputs: [matrix], call: (x) => torch.stdMean(x, false), want: [f32(1.618577), f32(0.375)] },
  {
    op: "cumsum",
    inputs: [matrix],
    call: (x) => torch.cumsum(x, 0),
    want: f32([1.5, -2, 0.5, 4.5, -1.75, -0.5], [2, 3]),
  },
  {
    op: "cumprod",
    inputs: [matrix],
    call: (x) => torch.cumprod(x, 1),
    want: f32([1.5, -3, -1.5, 3, 0.75, -0.75], [2, 3]),
  },
  {
    op: "cummax",
    inputs: [matrix],
    call: (x) => torch.cummax(x, 1),
    want: [f32([1.5, 1.5, 1.5, 3, 3, 3], [2, 3]), i64([0, 0, 0, 0, 0, 0], [2, 3])],
  },
  {
    op: "cummin",
    inputs: [matrix],
    call: (x) => torch.cummin(x, 0),
    want: [f32([1.5, -2, 0.5, 1.5, -2, -1], [2, 3]), i64([0, 0, 0, 0, 0, 1], [2, 3])],
  },
  {
    op: "logcumsumexp",
    inputs: [matrix],
    call: (x) => torch.logcumsumexp(x, 1),
    want: f32([1.5, 1.52975, 1.835098, 3, 3.061968, 3.079036], [2, 3]),
  },
  { op: "diff", inputs: [tall], call: (x) => torch.diff(x, 2, 0), want: f32([7.5, 0], [1, 2]) },
  {
    op: "sort",
    inputs: [matrix],
    call: (x) => torch.sort(x, 1, true),
    want: [f32([1.5, 0.5, -2, 3, 0.25, -1], [2, 3]), i64([0, 2, 1, 0, 1, 2], [2, 3])],
  },
  { op: "argsort", inputs: [matrix], call: (x) => torch.argsort(x, 0), want: i64([0, 0, 1, 1, 1, 0], [2, 3]) },
  { op: "msort", inputs: [matrix], call: torch.msort, want: f32([1.5, -2, -1, 3, 0.25, 0.5], [2, 3]) },
  {
    op: "topk",
    inputs: [matrix],
    call: (x) => torch.topk(x, 2),
    want: [f32([1.5, 0.5, 3, 0.25], [2, 2]), i64([0, 2, 0, 1], [2, 2])],
  },
  {
    op: "kthvalue",
    inputs: [matrix],
    call: (x) => torch.kthvalue(x, 2, 0),
    want: [f32([3, 0.25, 0.5]), i64([1, 1, 0])],
  },
  { op: "median", inputs: [matrix], call: torch.median, want: f32(0.25) },
  { op: "median", inputs: [matrix], call: (x) => torch.median(x, 0), want: [f32([1.5, -2, -1]), i64([0, 0, 1])] },
  { op: "nanmedian", inputs: [holed], call: (x) => torch.nanmedian(x, 1), want: [f32([1.5, 0.25]), i64([0, 1])] },
  { op: "mode", inputs: [counts], call: torch.mode, want: [i64([2, 0]), i64([2, 2])] },
  { op: "quantile", inputs: [matrix], call: (x) => torch.quantile(x, 0.3, 1), want: f32([-0.4999999, -0.25]) },
  {
    op: "nanquantile",
    inputs: [holed],
    call: (x) => torch.nanquantile(x, 0.6, null, false, { interpolation: "midpoint" }),
    want: f32(1.5),
  },
  { op: "bucketize", inputs: [matrix, edges], call: torch.bucketize, want: i64([2, 0, 1, 3, 1, 1], [2, 3]) },
  {
    op: "searchsorted",
    inputs: [edges, matrix],
    call: (a, b) => torch.searchsorted(a, b, { side: "right" }),
    want: i64([2, 0, 1, 3, 1, 1], [2, 3]),
  },
  { op: "norm", inputs: [matrix], call: (x) => torch.norm(x, 3, 1), want: f32([2.257179, 3.037154]) },
  { op: "linalg.vectorNorm", inputs: [matrix], call: torch.linalg.vectorNorm, want: f32(4.069705) },
  { op: "linalg.matrixNorm", inputs: [matrix], call: (x) => torch.linalg.matrixNorm(x, Infinity), want: f32(4.25) },
  { op: "linalg.norm", inputs: [matrix], call: (x) => torch.linalg.norm(x, 1), want: f32(4.5) },
  { op: "dist", inputs: [matrix, triple], call: torch.dist, want: f32(2.883141) },
  { op: "cdist", inputs: [matrix, other], call: torch.cdist, want: f32([3.5, 5.678908, 3.976493, 5.460083], [2, 2]) },
  {
    op: "cdist",
    inputs: [matrix, other],
    call: (a, b) => torch.cdist(a, b, 2, "use_mm_for_euclid_dist"),
    want: f32([3.5, 5.678908, 3.976494, 5.460083], [2, 2]),
  },
  {
    op: "renorm",
    inputs: [matrix],
    call: (a) => a.renorm(2, 0, 3),
    want: f32([1.5, -2, 0.5, 2.8372, 0.236433, -0.945732], [2, 3]),
  },
  { op: "sumToSize", inputs: [matrix], call: (a) => a.sumToSize(1, 3), want: f32([4.5, -1.75, -0.5], [1, 3]) },
  { op: "trapezoid", inputs: [matrix, triple], call: torch.trapezoid, want: f32([-0.5, -4.625]) },
  {
    op: "cumulativeTrapezoid",
    inputs: [tall],
    call: (a) => torch.cumulativeTrapezoid(a, { dx: 0.5, dim: 0 }),
    want: f32([-0.5, 1.5, -1.125, 4], [2, 2]),
  },
  { op: "linalg.vecdot", inputs: [matrix, triple], call: torch.linalg.vecdot, want: f32([4.5, 4.875]) },
];
