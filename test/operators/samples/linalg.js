import * as torch from "../../../dist/index.js";
import { f32, i32, i64 } from "../../support/tensors.js";

const square = f32([2, -1, 0.5, 3, 0.25, -2, -0.75, 1.5, 4], [3, 3]);
const pair = f32([1, 2, -3, 0.5, 0.25, -1, 2, 1.5], [2, 2, 2]);
const tall = f32([1, 2, -3, 4, 0.5, 6], [3, 2]);
const wide = f32([1.5, -2, 0.5, 3, 0.25, -1], [2, 3]);
const vector = f32([2, -0.5, 1]);
const taus = f32([1.25, 0.5]);
const pivots = i32([2, 3, 3]);
const RANK = "a size decides the rank of a result, or the method";

// biome-ignore format: a table
export default [
  { op: "linalg.cholesky", inputs: [wide], call: (a) => [false, true].map((upper) => torch.linalg.cholesky(a.matmul(a.mT), { upper })), want: [f32([2.54951, 0, 1.37281, 2.8597], [2, 2]), f32([2.54951, 1.37281, 0, 2.8597], [2, 2])] },
  { op: "linalg.choleskyEx", inputs: [wide], call: (a) => torch.linalg.choleskyEx(a.matmul(a.mT)), want: [f32([2.54951, 0, 1.37281, 2.8597], [2, 2]), i32(0)] },
  { op: "choleskySolve", inputs: [tall, square], call: torch.choleskySolve, want: f32([124.583, -23.0605, -82.4531, 15.7188, 1.74219, 0.046875], [3, 2]) },
  { op: "choleskyInverse", inputs: [square], call: (a) => torch.choleskyInverse(a, true), want: f32([5.12891, 9.875, 0.234375, 9.875, 20, 0.5, 0.234375, 0.5, 0.0625], [3, 3]) },
  { op: "linalg.solveTriangular", inputs: [square, tall], call: (a, b) => torch.linalg.solveTriangular(a, b, { upper: true }), want: f32([-5.03125, 14.625, -11, 28, 0.125, 1.5], [3, 2]) },
  { op: "linalg.solveTriangular", inputs: [pair, tall], call: (a, b) => torch.linalg.solveTriangular(a, b, { upper: true, left: false, unitriangular: true }), want: f32([1, 0, -3, 10, 0.5, 5, 1, 3, -3, 1, 0.5, 6.5], [2, 3, 2]) },
  { op: "linalg.lu", inputs: [tall], call: torch.linalg.lu, want: [f32([0, 0, 1, 1, 0, 0, 0, 1, 0], [3, 3]), f32([1, 0, -0.166667, 1, -0.333333, 0.5], [3, 2]), f32([-3, 4, 0, 6.66667], [2, 2])] },
  { op: "linalg.luFactor", inputs: [wide], call: torch.linalg.luFactor, want: [f32([3, 0.25, -1, 0.5, -2.125, 1], [2, 3]), i32([2, 2])] },
  { op: "linalg.luFactorEx", inputs: [pair], call: torch.linalg.luFactorEx, want: [f32([-3, 0.5, -0.333333, 2.16667, 2, 1.5, 0.125, -1.1875], [2, 2, 2]), i32([2, 2, 2, 2], [2, 2]), i32([0, 0])] },
  { op: "luUnpack", inputs: [square, pivots], call: torch.luUnpack, want: [f32([0, 0, 1, 1, 0, 0, 0, 1, 0], [3, 3]), f32([1, 0, 0, 3, 1, 0, -0.75, 1.5, 1], [3, 3]), f32([2, -1, 0.5, 0, 0.25, -2, 0, 0, 4], [3, 3])] },
  { op: "linalg.luSolve", inputs: [square, pivots, tall], call: (a, p, b) => [torch.linalg.luSolve(a, p, b), torch.linalg.luSolve(a, p, b.mT, { left: false })], want: [f32([2.96875, 3.125, 7, 4, -3.875, 3.5], [3, 2]), f32([-4.9375, 4.57812, -2.59375, 11.375, 0.71875, 2.9375], [2, 3])] },
  { op: "linalg.solve", inputs: [square, vector], call: torch.linalg.solve, want: f32([0.35982, -0.944528, 0.671664]) },
  { op: "linalg.solveEx", inputs: [pair, tall], call: (a, b) => torch.linalg.solveEx(a, b, { left: false }), want: [f32([1, -0, 1.61538, 1.53846, 2.80769, 0.769231, -1.05263, 0.631579, -5.26316, -0.842105, -4.73684, 0.842105], [2, 3, 2]), i32([0, 0])] },
  { op: "linalg.inv", inputs: [pair], call: torch.linalg.inv, want: f32([0.0769231, -0.307692, 0.461538, 0.153846, 0.631579, 0.421053, -0.842105, 0.105263], [2, 2, 2]) },
  { op: "linalg.invEx", inputs: [square], call: torch.linalg.invEx, want: [f32([0.191904, 0.227886, 0.089955, -0.503748, 0.401799, 0.263868, 0.224888, -0.107946, 0.167916], [3, 3]), i32(0)] },
  { op: "linalg.det", inputs: [pair], call: torch.linalg.det, want: f32([6.5, 2.375]) },
  { op: "linalg.slogdet", inputs: [square], call: torch.linalg.slogdet, want: [f32(1), f32(3.03705)] },
  { op: "logdet", inputs: [square], call: torch.logdet, want: f32(3.03705) },
  { op: "linalg.qr", inputs: [tall], call: torch.linalg.qr, want: [f32([-0.312348, -0.374879, 0.937043, -0.272639, -0.156174, -0.886078], [3, 2]), f32([-3.20156, 2.18643, 0, -7.15678], [2, 2])] },
  { op: "linalg.qr", inputs: [wide], call: (a) => torch.linalg.qr(a, "complete"), want: [f32([-0.447214, -0.894427, -0.894427, 0.447214], [2, 2]), f32([-3.3541, 0.67082, 0.67082, 0, 1.90066, -0.894427], [2, 3])] },
  { op: "geqrf", inputs: [tall], call: torch.geqrf, want: [f32([-3.20156, 2.18643, -0.71402, -7.15678, 0.119003, 0.546296], [3, 2]), f32([1.31235, 1.54031])] },
  { op: "geqrf", inputs: [wide], call: torch.geqrf, want: [f32([-3.3541, 0.67082, 0.67082, 0.618034, 1.90066, -0.894427], [2, 3]), f32([1.44721, 0])] },
  { op: "linalg.householderProduct", inputs: [tall, taus], call: torch.linalg.householderProduct, want: f32([-0.25, 3.75, 3.75, -10.75, -0.625, -1.125], [3, 2]) },
  { op: "ormqr", inputs: [tall, taus, square], call: (a, t, b) => [torch.ormqr(a, t, b), torch.ormqr(a, t, b, false)], want: [f32([11.2188, 0.25, -10.125, -23.9062, -8.125, 18.875, 8.35938, -25.625, -67.3125], [3, 3]), f32([-4.5625, 17.6875, -8.78125, 1.4375, 10.8125, 32.4688, 3.3125, -23.4375, -70.4688], [3, 3])] },
  { op: "linalg.eigh", inputs: [square], call: (a) => [torch.linalg.eigh(a.add(a.mT))[0], torch.linalg.eigh(a.add(a.mT))[1].abs()], want: [f32([-0.422311, 4.84815, 8.07416]), f32([0.409739, 0.905948, 0.106644, 0.911239, 0.401125, 0.0935065, 0.0419343, 0.135491, 0.989891], [3, 3])] },
  { op: "linalg.eigvalsh", inputs: [pair], call: (a) => torch.linalg.eigvalsh(a.add(a.mT), "U"), want: f32([0.381966, 2.61803, 0.149219, 3.35078], [2, 2]) },
  { op: "linalg.svd", inputs: [tall], call: (a) => [0, 1, 2].map((i) => torch.linalg.svd(a, false)[i].abs()), want: [f32([0.242297, 0.423542, 0.582527, 0.782971, 0.775858, 0.455598], [3, 2]), f32([7.55295, 3.03363]), f32([0.147936, 0.988997, 0.988997, 0.147936], [2, 2])] },
  { op: "linalg.svd", inputs: [wide], call: (a) => torch.linalg.svd(a)[2].narrow(0, 0, a.symSize(0)).abs(), want: f32([0.956367, 0.238196, 0.169192, 0.138657, 0.879744, 0.454779], [2, 3]) },
  { op: "linalg.svdvals", inputs: [pair], call: torch.linalg.svdvals, want: f32([3.16909, 2.05106, 2.53695, 0.936165], [2, 2]) },
  { op: "linalg.pinv", inputs: [wide], call: torch.linalg.pinv, want: f32([0.0864198, 0.268078, -0.395062, 0.162257, 0.160494, -0.155203], [3, 2]) },
  { op: "pinverse", inputs: [tall], call: torch.pinverse, want: f32([0.133333, -0.266667, 0.133333, 0.052381, 0.0380952, 0.12381], [2, 3]) },
  { op: "linalg.matrixRank", inputs: [square], call: (a) => [torch.linalg.matrixRank(a), torch.linalg.matrixRank(a, { rtol: 0.5 })], want: [i64(3), i64(2)] },
  { op: "linalg.lstsq", inputs: [tall, vector], call: (a, b) => torch.linalg.lstsq(a, b)[0], want: f32([0.533333, 0.209524]) },
  { op: "linalg.lstsq", inputs: [tall, square], call: (a, b) => torch.linalg.lstsq(a, b, { driver: "gelsd" }), want: [f32([-0.633333, 8.32842e-9, 1.13333, 0.12619, 0.142857, 0.445238], [2, 3]), f32([7.44048, 2.16964, 3.04762]), i64(2), f32([7.55295, 3.03363])], skip: { selected: RANK } },
  { op: "linalg.lstsq", inputs: [wide, taus], call: (a, b) => torch.linalg.lstsq(a, b, { driver: "gels" })[0], want: f32([0.242064, -0.412699, 0.123016]), skip: { selected: RANK } },
  { op: "linalg.cond", inputs: [square], call: (a) => [torch.linalg.cond(a), torch.linalg.cond(a, 1)], want: [f32(3.7181), f32(5.98351)], skip: { selected: RANK } },
  { op: "linalg.matrixNorm", inputs: [wide], call: (a) => ["nuc", 2, -2].map((ord) => torch.linalg.matrixNorm(a, ord)), want: [f32(5.5807), f32(3.49406), f32(2.08664)] },
  { op: "linalg.matrixExp", inputs: [pair], call: torch.linalg.matrixExp, want: f32([-1.47174, 1.12588, -1.68882, -1.75321, -0.414369, -1.80526, 3.61053, 1.84221], [2, 2, 2]) },
  { op: "matrixPower", inputs: [pair], call: (a) => a.matrixPower(-2), want: f32([-0.136095, -0.0710059, 0.106509, -0.118343, 0.0443213, 0.310249, -0.620499, -0.34349], [2, 2, 2]) },
  { op: "linalg.tensorinv", inputs: [pair], call: (a) => torch.linalg.tensorinv(a.select(2, 0).unsqueeze(1), 2), want: f32([0.727273, 1.09091, -0.0909091, 0.363636], [2, 2, 1]) },
  { op: "linalg.tensorsolve", inputs: [square, vector], call: (a, b) => torch.linalg.tensorsolve(a.unsqueeze(0), b, [0]), want: f32([0.35982, -0.944528, 0.671664], [3, 1]) },
  { op: "linalg.vander", inputs: [vector], call: torch.linalg.vander, want: f32([1, 2, 4, 1, -0.5, 0.25, 1, 1, 1], [3, 3]) },
  { op: "vander", inputs: [vector], call: (x) => torch.vander(x, 4), want: f32([8, 4, 2, 1, -0.125, 0.25, -0.5, 1, 1, 1, 1, 1], [3, 4]) },
];
