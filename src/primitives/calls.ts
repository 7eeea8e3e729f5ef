// Primitives that every backend has a routine for.

import { type DType, isComplex, isFloat } from "../base/dtype.js";
import { build } from "../ir/graph.js";
import { estimate, is, type Node, type OperandLayout, type Primitive, rankOf, type TensorType } from "../ir/node.js";
import * as S from "../sizes/index.js";
import { multiplyComplex } from "./complex.js";
import { mul } from "./pointwise.js";
import { reduce } from "./reductions.js";
import { fill } from "./sources.js";
import { broadcastAlong, permute, reshape, VIEW } from "./views.js";

/** Stored by rows or by columns. */
const MATRICES: OperandLayout = { unitStride: [-1, -2] };

/** The time of so few rows times a matrix with so many elements goes into reading that. */
const [FEW_ROWS, LARGE_MATRIX] = [64, 2 ** 16];

/** Of a batch of matrices. */
export const transposed = (x: Node): Node => permute(x, [0, 2, 1]);

export function isTransposed(x: Node): boolean {
  if (!is(x, VIEW)) return false;
  const [, rows, columns] = x.attributes.steps.map((step) => step.findIndex((by) => by !== 0));
  return columns >= 0 && rows > columns;
}

/** `[batch, m, k]` times `[batch, k, n]`, in floats. Only the scheduler gives one another `dtype` than its operands'. */
export const MATMUL: Primitive<{ dtype: DType } | undefined, TensorType> = {
  name: "matmul",
  alike: { dtypes: 2, ranks: 2 },
  type: ([a, b], widened) => ({ ...a, ...widened, shape: [a.shape[0], a.shape[1], b.shape[2]] }),
  simplify: ([a, b], widened) =>
    a.shape.includes(0) || b.shape.includes(0) ? fill(0, MATMUL.type([a, b], widened)) : undefined,
  gradient(cotangent, { operands }, operand) {
    const [left, right] = operand === 0 ? [cotangent, transposed(operands[1])] : [transposed(operands[0]), cotangent];
    // The gradient of a transposed matrix is made in the order of that matrix's memory, so that it needs no copy.
    return isTransposed(operands[operand])
      ? transposed(matmul(transposed(right), transposed(left)))
      : matmul(left, right);
  },
  batch([a, b], _, { size, mapped, all }) {
    const [batch, m, k] = a.shape.slice(-3);
    const n = b.shape[rankOf(b) - 1];
    const shape = [size, batch, m, n];
    // Examples that share one matrix are just more rows, or more columns.
    if (batch === 1 && !mapped[1]) return reshape(matmul(reshape(a, [1, S.mul(size, m), k]), b), shape);
    if (batch === 1 && !mapped[0]) {
      const rows = reshape(permute(b, [0, 1, 3, 2]), [1, S.mul(size, n), k]);
      return permute(reshape(matmul(rows, transposed(a)), [size, 1, n, m]), [0, 1, 3, 2]);
    }
    const [left, right] = all().map((x) => reshape(x, [S.mul(size, batch), ...x.shape.slice(2)]));
    return reshape(matmul(left, right), shape);
  },
  call: {
    layouts: [MATRICES, MATRICES],
    rowDim: ({ shape }) => (shape[0] === 1 ? 1 : undefined),
    boundBy: ({ shape: [batch, m], operands: [, b] }) =>
      batch === 1 && estimate(m) <= FEW_ROWS && estimate(S.product(b.shape)) >= LARGE_MATRIX ? 1 : undefined,
    flops: ({ shape, operands }) => S.product([2, ...shape, operands[0].shape[2]]),
  },
  element: null,
};

export const matmul = (a: Node, b: Node, dtype = a.dtype): Node =>
  build(MATMUL, [a, b], dtype === a.dtype ? undefined : { dtype });

/** `[...batch, m, k]` times `[...batch, k, n]`. Integers have no routine, and are multiplied out. */
export function multiplyMatrices(a: Node, b: Node): Node {
  if (isComplex(a.dtype)) return multiplyComplex(a, b, multiplyMatrices);
  const batch = a.shape.slice(0, -2);
  const [[m, k], n] = [a.shape.slice(-2), b.shape[batch.length + 1]];
  if (isFloat(a.dtype)) {
    const stacked = (x: Node) => reshape(x, [S.product(batch), ...x.shape.slice(-2)]);
    return reshape(matmul(stacked(a), stacked(b)), [...batch, m, n]);
  }
  const spread = (x: Node, dim: number) => broadcastAlong(x, [...batch, m, k, n], [batch.length + dim]);
  return reduce("add", mul(spread(a, 2), spread(b, 0)), [batch.length + 1]);
}

/** The positions that put the last dimension in order. Equal keys keep their order, and NaN is the greatest. */
export const ARGSORT: Primitive<{ descending: boolean }> = {
  name: "argsort",
  type: ([keys]) => ({ ...keys, dtype: "int64" }),
  simplify: ([keys]) =>
    keys.shape.includes(0) || keys.shape.at(-1) === 1 ? fill(0, { ...keys, dtype: "int64" }) : undefined,
  batch: ([keys], { descending }) => argsort(keys, descending),
  bounds: ({ shape }) => [0, S.sub(shape[shape.length - 1], 1)],
  isDistinctInRows: true,
  gradient: null,
  call: { layouts: ["contiguous"] },
  element: null,
};

export const argsort = (keys: Node, descending: boolean): Node => build(ARGSORT, [keys], { descending });
