// Copies with the elements in another order, or repeated.

import { range } from "../../base/arrays.js";
import {
  defineOperator,
  fail,
  type Node,
  nodeOf,
  P,
  param,
  requireThat,
  S,
  type Size,
  type Tensor,
  tensorOf,
  wrapDim,
  wrapDims,
} from "../toolkit/index.js";
import { transpose } from "./views.js";

/** A copy with the order reversed along `dims`. */
export const flip = defineOperator(
  "flip",
  [param.tensor("input"), param.ints("dims").spread()],
  (input, dims): Tensor => tensorOf(wrapDims(dims, input.ndim).reduce(P.flip, nodeOf(input))),
);

const flipAlong = (name: string, dim: number) =>
  defineOperator(name, [param.tensor("input")], (input): Tensor => {
    if (input.ndim <= dim) fail(S.message`input has shape ${input.sizes}, and so no dim ${dim}`);
    return flip(input, dim);
  });

/** A copy with the rows in reverse. */
export const flipud = flipAlong("flipud", 0);

/** A copy with the columns in reverse. */
export const fliplr = flipAlong("fliplr", 1);

/** A copy turned by `k` right angles, from the first of `dims` towards the second. */
export const rot90 = defineOperator(
  "rot90",
  [param.tensor("input"), param.int("k").or(1), param.ints("dims").or([0, 1])],
  (input, k, dims): Tensor => {
    if (dims.length !== 2) fail(`dims must list 2 dimensions, but is [${dims.join(", ")}]`);
    const [from, to] = wrapDims(dims, input.ndim);
    const turns = k & 3;
    const flipped = flip(input, [[], [to], [from, to], [from]][turns]);
    return turns % 2 === 0 ? flipped : transpose(flipped, from, to);
  },
);

function rolled(x: Node, dim: number, shift: Size): Node {
  const extent = x.shape[dim];
  const wrapping = S.min(S.mod(shift, S.max(extent, 1)), extent);
  const staying = S.sub(extent, wrapping);
  return P.concat([P.slice(x, dim, staying, wrapping), P.slice(x, dim, 0, staying)], dim);
}

/** A copy with the elements moved on by `shifts` along `dims`, and round the end. Without `dims` they move as one row. */
export const roll = defineOperator(
  "roll",
  [param.tensor("input"), param.sizes("shifts"), param.ints("dims").or([])],
  (input, shifts, dims): Tensor => {
    if (shifts.length !== Math.max(dims.length, 1))
      fail(S.message`shifts ${shifts} must have one number for each of dims ${dims}, or one in all if there are none`);
    const x = nodeOf(input);
    if (dims.length === 0)
      return tensorOf(P.reshape(rolled(P.reshape(x, [S.product(x.shape)]), 0, shifts[0]), x.shape));
    if (input.ndim === 0) fail("a 0-d tensor has no dimension to roll along");
    const along = dims.map((dim) => wrapDim(dim, input.ndim));
    return tensorOf(along.reduce((moved, dim, i) => rolled(moved, dim, shifts[i]), x));
  },
);

/** Copies of the whole tensor, `repeats[d]` along each dimension. More numbers add dimensions in front. */
export const repeat = defineOperator(
  "repeat",
  [param.tensor("input"), param.sizes("repeats").spread()],
  (input, repeats): Tensor => {
    const added = repeats.length - input.ndim;
    if (added < 0) fail(S.message`repeats ${repeats} must have a number for each dimension of ${input.sizes}`);
    for (const times of repeats)
      requireThat(S.ge(times, 0), S.message`a count can't be negative, but they are ${repeats}`);
    const sizes = [...range(added).map(() => 1), ...input.sizes];
    const interleaved = repeats.flatMap((times, dim) => [times, sizes[dim]]);
    const copies = P.broadcastAlong(
      P.reshape(nodeOf(input), sizes),
      interleaved,
      repeats.map((_, dim) => 2 * dim),
    );
    const shape = repeats.map((times, dim) => S.mul(times, sizes[dim]));
    return tensorOf(P.reshape(copies, shape));
  },
);

/** `repeat`, where `dims` may leave out the first dimensions. */
export const tile = defineOperator(
  "tile",
  [param.tensor("input"), param.sizes("dims").spread()],
  (input, dims): Tensor => repeat(input, [...input.sizes.slice(dims.length).map(() => 1), ...dims]),
);
