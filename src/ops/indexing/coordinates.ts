// Flat positions as coordinates, and what is enumerated by them.

import { range } from "../../base/arrays.js";
import { isInteger } from "../../base/dtype.js";
import { build } from "../../ir/graph.js";
import {
  defineOperator,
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

function coordinatesOf(positions: Node, shape: Shape): Node[] {
  const strides = S.contiguousStrides(shape);
  return shape.map((size, dim) =>
    P.pointwise(
      "mod",
      P.pointwise("floorDiv", positions, P.fillLike(positions, strides[dim])),
      P.fillLike(positions, size),
    ),
  );
}

/** For each dimension of `shape`, where along it the flat positions `indices` lie. As in PyTorch, they wrap around. */
export const unravelIndex = defineOperator(
  "unravelIndex",
  [param.tensor("indices"), param.sizes("shape")],
  (indices, shape): Tensor[] => {
    if (!isInteger(indices.dtype)) fail(`indices must hold integers, but is ${indices.dtype}`, TypeError);
    for (const size of shape)
      requireThat(S.ge(size, 0), S.message`a size can't be negative, but the shape is ${shape}`);
    requireThat(
      S.or(S.gt(S.product(shape), 0), S.eq(S.product(indices.sizes), 0)),
      S.message`the shape ${shape} has no positions`,
    );
    return coordinatesOf(P.cast(nodeOf(indices), "int64"), shape).map((each) => tensorOf(each));
  },
);

/** Every choice of `r` elements of a vector, in their order there, as the rows of a matrix. */
export const combinations = defineOperator(
  "combinations",
  [param.tensor("input"), param.int("r").or(2), param.flag("withReplacement").or(false)],
  (input, r, withReplacement): Tensor => {
    if (input.ndim !== 1) fail(S.message`input must be 1-d, but has shape ${input.sizes}`);
    if (r < 0) fail(`r can't be negative, but is ${r}`, RangeError);
    const [x, [n]] = [nodeOf(input), input.sizes];
    if (r === 0) return tensorOf(P.fill(0, { ...x, shape: [0] }));
    // Each round extends every choice so far by every later element, so no round tries more than `n` for each.
    let [choices, count]: [Node[], S.Size] = [[P.iota(n, x.device)], n];
    for (const k of range(r).slice(1)) {
      const [rows, added] = coordinatesOf(P.iota(S.mul(count, n), x.device), [count, n]);
      const fits = (withReplacement ? P.le : P.lt)(P.gather(choices[k - 1], [0], [rows]), added);
      count = S.floorDiv(S.mul(count, withReplacement ? S.add(n, k) : S.max(S.sub(n, k), 0)), k + 1);
      const kept = build(P.COMPACT, [fits], { count });
      const take = (values: Node, at: Node) => P.gather(values, [0], [at]);
      choices = [...choices.map((each) => take(each, take(rows, kept))), take(added, kept)];
    }
    const columns = choices.map((each) => P.reshape(each, [count, 1]));
    return tensorOf(P.gather(x, [0], [P.concat(columns, 1)]));
  },
);
