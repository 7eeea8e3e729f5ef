// Products of matrices.

import { inv } from "../factorizations/lu.js";
import { workingNode } from "../reduction/span.js";
import {
  broadcastShapes,
  defineOperator,
  expandNode,
  fail,
  type Node,
  nodeOf,
  P,
  param,
  requireThat,
  S,
  type Shape,
  type Tensor,
  tensorOf,
} from "../toolkit/index.js";
import { requireAlike, requireEqualBatches, requireRank } from "./operands.js";

/** The matrix product. A 1-d operand is a row or a column, and dimensions before the last two broadcast. */
export const matmul = defineOperator(
  "matmul",
  [param.tensor("input"), param.tensor("other")],
  (input, other): Tensor => {
    const misfit = S.message`the shapes ${input.sizes} and ${other.sizes} can't be multiplied`;
    if (input.ndim === 0 || other.ndim === 0) fail(misfit);
    requireAlike(input, other);
    const [a, b] = [nodeOf(input), nodeOf(other)];
    const [rows, columns] = [input.sizes.slice(-2, -1), other.ndim > 1 ? other.sizes.slice(-1) : []];
    const [k, otherK] = [input.sizes[input.ndim - 1], other.sizes[Math.max(other.ndim - 2, 0)]];
    requireThat(S.eq(k, otherK), misfit);
    const batch = broadcastShapes([input.sizes.slice(0, -2), other.sizes.slice(0, -2)]);
    const shaped = (product: Node) => tensorOf(P.reshape(product, [...batch, ...rows, ...columns]));
    const rightMatrix = [otherK, S.product(columns)];

    // Against one matrix, a batch is just more rows.
    if (S.product(other.sizes.slice(0, -2)) === 1)
      return shaped(
        P.multiplyMatrices(P.reshape(a, [S.product(input.sizes.slice(0, -1)), k]), P.reshape(b, rightMatrix)),
      );
    const stacked = (x: Node, matrix: Shape) => expandNode(x, [...batch, ...matrix]);
    return shaped(P.multiplyMatrices(stacked(a, [S.product(rows), k]), stacked(b, rightMatrix)));
  },
);

/** The product of two matrices, without broadcasting. */
export const mm = defineOperator("mm", [param.tensor("input"), param.tensor("mat2")], (input, mat2): Tensor => {
  requireRank(2, { input, mat2 });
  return matmul(input, mat2);
});

/** The product of a matrix and a vector. */
export const mv = defineOperator("mv", [param.tensor("input"), param.tensor("vec")], (input, vec): Tensor => {
  requireRank(2, { input });
  requireRank(1, { vec });
  return matmul(input, vec);
});

/** The products of two equally long batches of matrices. */
export const bmm = defineOperator("bmm", [param.tensor("input"), param.tensor("mat2")], (input, mat2): Tensor => {
  requireEqualBatches({ input, mat2 });
  return matmul(input, mat2);
});

/** The product of a chain of matrices, from left to right. The first may be a row, and the last a column. */
export const multiDot = defineOperator("linalg.multiDot", [param.tensors("tensors")], (tensors): Tensor => {
  if (tensors.length < 2) fail(`tensors must hold at least 2, but has ${tensors.length}`);
  for (const [i, { ndim, sizes }] of tensors.entries()) {
    const isEnd = i === 0 || i === tensors.length - 1;
    if (ndim !== 2 && !(isEnd && ndim === 1)) fail(S.message`tensor ${i} must be a matrix, but has shape ${sizes}`);
  }
  return tensors.reduce((product, next) => matmul(product, next));
});

function raised(matrices: Tensor, n: number): Tensor {
  if (n === 1) return matrices;
  const half = raised(matrices, Math.floor(n / 2));
  return n % 2 ? matmul(matmul(half, half), matrices) : matmul(half, half);
}

/** Each square matrix multiplied by itself `n` times, or for a negative `n` its inverse. */
export const matrixPower = defineOperator(
  "linalg.matrixPower",
  [param.tensor("input"), param.int("n")],
  (input, n): Tensor => {
    const misfit = S.message`input must hold square matrices, but has shape ${input.sizes}`;
    if (input.ndim < 2) fail(misfit);
    requireThat(S.eq(input.sizes[input.ndim - 2], input.sizes[input.ndim - 1]), misfit);
    if (n < 0) return tensorOf(P.cast(nodeOf(raised(inv(tensorOf(workingNode(input))), -n)), input.dtype));
    if (n === 1) return input;
    // In a 16-bit float, a lower power could overflow where the result does not.
    if (n > 1) return tensorOf(P.cast(nodeOf(raised(tensorOf(workingNode(input)), n)), input.dtype));
    const [row, column] = [2, 1].map((back) => P.iotaAlong(nodeOf(input), input.ndim - back));
    return tensorOf(P.cast(P.eq(row, column), input.dtype));
  },
);
