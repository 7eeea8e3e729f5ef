import * as torch from "../../../dist/index.js";
import { f32 } from "../../support/tensors.js";

const tall = f32([1, 2, -3, 4, 0.5, 6], [3, 2]);
const square = f32([1, -1, 0.5, 2], [2, 2]);
const batch = f32([1, 2, 3, -4, 0.5, -1, 2, 1.5], [2, 2, 2]);
const pair = f32([3, -1]);
const matrix = f32([1.5, -2, 0.5, 3, 0.25, -1], [2, 3]);
const triple = f32([2, -0.5, 1]);
const rows = f32([2, 1, -1, 3], [2, 1, 2]);
const edges = f32([-1.5, 0.75, 2.5]);
const other = f32([0.5, 1, 2, -1, 3, 1.5], [2, 3]);

export default [
  { op: "matmul", inputs: [tall, square], call: torch.matmul, want: f32([2, 3, -1, 11, 3.5, 11.5], [3, 2]) },
  { op: "matmul", inputs: [batch, pair], call: torch.matmul, want: f32([1, 13, 2.5, 4.5], [2, 2]) },
  {
    op: "matmul",
    inputs: [square, batch],
    call: torch.matmul,
    want: f32([-2, 6, 6.5, -7, -1.5, -2.5, 4.25, 2.5], [2, 2, 2]),
  },
  { op: "linalg.matmul", inputs: [pair, matrix], call: torch.linalg.matmul, want: f32([1.5, -6.25, 2.5]) },
  { op: "mm", inputs: [matrix, tall], call: torch.mm, want: f32([7.75, -2, 1.75, 1], [2, 2]) },
  { op: "mv", inputs: [matrix, triple], call: torch.mv, want: f32([4.5, 4.875]) },
  { op: "bmm", inputs: [rows, batch], call: torch.bmm, want: f32([5, 0, 5.5, 5.5], [2, 1, 2]) },
  {
    op: "addmm",
    inputs: [pair, matrix, tall],
    call: (a, b, c) => torch.addmm(a, b, c, { beta: 2, alpha: -1 }),
    want: f32([-1.75, 0, 4.25, -3], [2, 2]),
  },
  { op: "addmv", inputs: [pair, matrix, triple], call: torch.addmv, want: f32([7.5, 3.875]) },
  {
    op: "addr",
    inputs: [matrix, pair, triple],
    call: (a, b, c) => torch.addr(a, b, c, { alpha: 0.5 }),
    want: f32([4.5, -2.75, 2, 2, 0.5, -1.5], [2, 3]),
  },
  {
    op: "baddbmm",
    inputs: [pair, rows, batch],
    call: (a, b, c) => torch.baddbmm(a, b, c, { beta: 0.5 }),
    want: f32([6.5, -0.5, 7, 5], [2, 1, 2]),
  },
  { op: "addbmm", inputs: [pair, rows, batch], call: torch.addbmm, want: f32([13.5, 4.5], [1, 2]) },
  { op: "dot", inputs: [triple, edges], call: torch.dot, want: f32(-0.875) },
  { op: "vdot", inputs: [triple, edges], call: torch.vdot, want: f32(-0.875) },
  { op: "inner", inputs: [matrix, other], call: torch.inner, want: f32([-0.25, -6.75, -0.25, -3.75], [2, 2]) },
  { op: "outer", inputs: [pair, triple], call: torch.outer, want: f32([6, -1.5, 3, -2, 0.5, -1], [2, 3]) },
  { op: "ger", inputs: [triple, pair], call: torch.ger, want: f32([6, -2, -1.5, 0.5, 3, -1], [3, 2]) },
  { op: "kron", inputs: [square, pair], call: torch.kron, want: f32([3, -1, -3, 1, 1.5, -0.5, 6, -2], [2, 4]) },
  { op: "cross", inputs: [matrix, other], call: torch.cross, want: f32([-4.5, -2.75, 2.5, 3.375, -3.5, 9.25], [2, 3]) },
  {
    op: "linalg.cross",
    inputs: [matrix, other],
    call: torch.linalg.cross,
    want: f32([-4.5, -2.75, 2.5, 3.375, -3.5, 9.25], [2, 3]),
  },
  { op: "trace", inputs: [tall], call: torch.trace, want: f32(5) },
  {
    op: "tensordot",
    inputs: [batch, square],
    call: (a, b) =>
      torch.tensordot(a, b, [
        [0, 2],
        [1, 0],
      ]),
    want: f32([-0.5, 2]),
  },
  { op: "einsum", inputs: [batch], call: (x) => torch.einsum("bii->b", x), want: f32([-3, 2]) },
  {
    op: "einsum",
    inputs: [rows, square, batch],
    call: (a, b, c) => torch.einsum("...ij,jk,...lk->...li", a, b, c),
    want: f32([2.5, 7.5, -6.75, 11.5], [2, 2, 1]),
  },
  {
    op: "linalg.multiDot",
    inputs: [f32([1, -2, 3, 4, 0.5, -6], [2, 3])],
    call: (a) => torch.linalg.multiDot([a, a.T, a]),
    want: f32([-46, -35.5, 132, 194, 56.125, -358.5], [2, 3]),
  },
  {
    op: "linalg.matrixPower",
    inputs: [f32([1, -0.5, 0.25, 2], [2, 2])],
    call: (a) => [0, 5].map((n) => torch.linalg.matrixPower(a, n)),
    want: [f32([1, 0, 0, 1], [2, 2]), f32([-2.14062, -14.0703, 7.03516, 26], [2, 2])],
  },
];
