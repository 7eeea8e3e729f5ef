// Products that need no matrix library, and so fuse with their neighbours.

import { range } from "../../base/arrays.js";
import { mul } from "../pointwise/arithmetic.js";
import { sum } from "../reduction/reductions.js";
import { workingNode } from "../reduction/span.js";
import {
  broadcastNodes,
  decide,
  defineOperator,
  fail,
  insertDim,
  type Node,
  nodeOf,
  P,
  param,
  requireThat,
  S,
  type Tensor,
  tensorOf,
  viewOf,
  wrapDim,
} from "../toolkit/index.js";
import { requireAlike, requireRank } from "./operands.js";

const dotProduct = (name: string) =>
  defineOperator(name, [param.tensor("input"), param.tensor("other")], (input, other): Tensor => {
    requireRank(1, { input, other });
    requireAlike(input, other);
    const [[length], [otherLength]] = [input.sizes, other.sizes];
    requireThat(S.eq(length, otherLength), S.message`the lengths must be equal, but are ${length} and ${otherLength}`);
    const products = P.mul(workingNode(input), P.reshape(workingNode(other), [length]));
    return tensorOf(P.cast(P.reduce("add", products, [0]), input.dtype));
  });

/** The sum of the products of two vectors' elements. */
export const dot = dotProduct("dot");

/** `dot`: real numbers are their own conjugates. */
export const vdot = dotProduct("vdot");

/** The `dot` of each pair of vectors along `dim`, once `x` and `y` are broadcast. */
export const vecdot = defineOperator(
  "linalg.vecdot",
  [param.tensor("x"), param.tensor("y"), param.int("dim").or(-1)],
  (x, y, dim): Tensor => {
    requireAlike(x, y);
    const products = mul(tensorOf(workingNode(x)), tensorOf(workingNode(y)));
    return tensorOf(P.cast(nodeOf(sum(products, dim)), x.dtype));
  },
);

/** The matrix of the products of each element of `input` with each of `vec2`. */
export const outer = defineOperator("outer", [param.tensor("input"), param.tensor("vec2")], (input, vec2): Tensor => {
  requireRank(1, { input, vec2 });
  return mul(insertDim(input, 1), vec2);
});

/** The Kronecker product: a copy of `other` for each element of `input`, scaled by it. */
export const kron = defineOperator("kron", [param.tensor("input"), param.tensor("other")], (input, other): Tensor => {
  const rank = Math.max(input.ndim, other.ndim);
  const [outerSizes, innerSizes] = [input, other].map(({ sizes }) => [...range(rank - sizes.length).fill(1), ...sizes]);
  const reshaped = (x: Tensor, shape: S.Shape) => tensorOf(P.reshape(nodeOf(x), shape));
  const blocks = mul(
    reshaped(
      input,
      outerSizes.flatMap((size) => [size, 1]),
    ),
    reshaped(
      other,
      innerSizes.flatMap((size) => [1, size]),
    ),
  );
  return reshaped(
    blocks,
    outerSizes.map((size, dim) => S.mul(size, innerSizes[dim])),
  );
});

/** The cross products of the vectors of three elements along `dim`. The other dimensions broadcast. */
export const linalgCross = defineOperator(
  "linalg.cross",
  [param.tensor("input"), param.tensor("other"), param.int("dim").or(-1)],
  (input, other, dim): Tensor => {
    requireAlike(input, other);
    const misfit = S.message`the shapes ${input.sizes} and ${other.sizes} must have one rank, and size 3 in dim ${dim}`;
    if (input.ndim !== other.ndim || input.ndim === 0) fail(misfit);
    const along = wrapDim(dim, input.ndim);
    requireThat(S.and(S.eq(input.sizes[along], 3), S.eq(other.sizes[along], 3)), misfit);
    const [a, b] = broadcastNodes([workingNode(input), workingNode(other)]);
    const part = (x: Node, at: number) => P.slice(x, along, at % 3, 1);
    const components = range(3).map((i) =>
      P.sub(P.mul(part(a, i + 1), part(b, i + 2)), P.mul(part(a, i + 2), part(b, i + 1))),
    );
    return tensorOf(P.cast(P.concat(components, along), input.dtype));
  },
);

/** `linalg.cross`, by default along the first dimension of size 3. */
export const cross = defineOperator(
  "cross",
  [param.tensor("input"), param.tensor("other"), param.int("dim").or(null)],
  (input, other, dim): Tensor => {
    const along = dim ?? input.sizes.findIndex((size) => decide(S.eq(size, 3)));
    if (dim === null && along < 0) fail(S.message`the shape ${input.sizes} has no dimension of size 3`);
    return linalgCross(input, other, along);
  },
);

/** The sum of a matrix's diagonal. */
export const trace = defineOperator("trace", [param.tensor("input")], (input): Tensor => {
  requireRank(2, { input });
  const length = S.min(input.sizes[0], input.sizes[1]);
  return sum(viewOf(input, { shape: [length], offsets: [0, 0], steps: [[1, 1]] }));
});
