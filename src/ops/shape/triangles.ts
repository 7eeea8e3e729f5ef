// Copies that keep a triangle or a diagonal of each matrix, and are zero elsewhere.

import {
  assign,
  defineMutation,
  defineOperator,
  fail,
  M,
  type Node,
  nodeOf,
  P,
  param,
  requireThat,
  S,
  storable,
  type Tensor,
  tensorOf,
  wrapDims,
} from "../toolkit/index.js";
import { diagonal } from "./parts.js";
import { flatten, movedim } from "./views.js";

const triangle = (name: string, keeps: (column: Node, onDiagonal: Node) => Node) =>
  defineOperator(name, [param.tensor("input"), param.size("diagonal").or(0)], (input, diagonal): Tensor => {
    if (input.ndim < 2) fail(S.message`input must have at least 2 dimensions, but has shape ${input.sizes}`);
    const x = nodeOf(input);
    const [row, column] = [P.iotaAlong(x, input.ndim - 2), P.iotaAlong(x, input.ndim - 1)];
    return tensorOf(P.where(keeps(column, P.add(row, P.fillLike(row, diagonal))), x, 0));
  });

/** Keeps what lies on and below a diagonal of each matrix. `diagonal` counts upwards from the main one. */
export const tril = triangle("tril", (column, onDiagonal) => P.le(column, onDiagonal));

/** Keeps what lies on and above a diagonal of each matrix. `diagonal` counts upwards from the main one. */
export const triu = triangle("triu", (column, onDiagonal) => P.le(onDiagonal, column));

/** Square matrices in `dim1` and `dim2` of the result, with the last dimension of `input` on a diagonal. */
export const diagEmbed = defineOperator(
  "diagEmbed",
  [param.tensor("input"), param.size("offset").or(0), param.int("dim1").or(-2), param.int("dim2").or(-1)],
  (input, offset, dim1, dim2): Tensor => {
    if (input.ndim === 0) fail("a 0-d tensor has no dimension to put on a diagonal");
    const dims = wrapDims([dim1, dim2], input.ndim + 1);
    const x = nodeOf(input);
    const side = S.add(x.shape[input.ndim - 1], S.max(offset, S.neg(offset)));
    const zeros = P.fill(0, { ...x, shape: [...x.shape.slice(0, -1), side, side] });
    const place = { ...M.diagonal(zeros.shape, input.ndim - 1, input.ndim, offset), shape: x.shape };
    return movedim(tensorOf(P.update(zeros, place, x)), [-2, -1], dims);
  },
);

/** Of a vector, the matrix that has it on a diagonal. Of a matrix, a copy of that diagonal. */
export const diag = defineOperator(
  "diag",
  [param.tensor("input"), param.size("diagonal").or(0)],
  (input, offset): Tensor => {
    if (input.ndim !== 1 && input.ndim !== 2)
      fail(S.message`input must have 1 or 2 dimensions, but has shape ${input.sizes}`);
    return input.ndim === 1 ? diagEmbed(input, offset) : diagonal(input, offset);
  },
);

/** The matrix that has all elements of `input` on a diagonal. */
export const diagflat = defineOperator(
  "diagflat",
  [param.tensor("input"), param.size("offset").or(0)],
  (input, offset): Tensor => diagEmbed(flatten(input), offset),
);

/** Sets the main diagonal. With `wrap`, that of a tall matrix starts again one row after each end. */
export const fillDiagonal_ = defineMutation(
  "fillDiagonal_",
  [param.tensor("input"), param.scalar("fillValue"), param.flag("wrap").or(false)],
  (input, fillValue, wrap): Tensor => {
    const misfit = S.message`input must be a matrix, or have more dimensions of one size, but has shape ${input.sizes}`;
    if (input.ndim < 2) fail(misfit);
    if (input.ndim > 2) for (const size of input.sizes) requireThat(S.eq(size, input.sizes[0]), misfit);
    const x = nodeOf(input);
    const [first, ...others] = input.sizes.map((_, dim) => P.iotaAlong(x, dim));
    const row = wrap ? P.pointwise("fmod", first, P.fillLike(first, S.add(input.sizes[1], 1))) : first;
    const isOn = others.map((index) => P.eq(index, row)).reduce(P.and);
    assign(input, P.where(isOn, P.fillLike(x, storable(fillValue, input.dtype) as P.Scalar), x));
    return input;
  },
);
