import { range, without } from "../../base/arrays.js";
import { mul } from "../pointwise/arithmetic.js";
import { defineOperator, fail, param, requireThat, S, type Tensor, tensorOf, wrapDims } from "../toolkit/index.js";
import { sumOfProducts } from "./contraction.js";
import { requireAlike } from "./operands.js";

function pairedDims(a: Tensor, b: Tensor, dims: number | number[][]): number[][] {
  if (typeof dims === "number") {
    if (dims < 0 || dims > Math.min(a.ndim, b.ndim))
      fail(`dims must be from 0 to ${Math.min(a.ndim, b.ndim)}, but is ${dims}`, RangeError);
    return [range(a.ndim).slice(a.ndim - dims), range(dims)];
  }
  if (dims.length !== 2 || dims[0].length !== dims[1].length)
    fail(`dims must be two lists of one length, but is ${JSON.stringify(dims)}`);
  if (dims[0].length > 0 && Math.min(a.ndim, b.ndim) === 0) fail("a 0-d tensor has no dimension to add up over");
  return [wrapDims(dims[0], a.ndim), wrapDims(dims[1], b.ndim)];
}

/**
 * The sum of products over pairs of dimensions: the last `dims` of `a` with the first of `b`, or those in two lists. The
 * result has the other dimensions of `a`, and then those of `b`.
 */
export const tensordot = defineOperator(
  "tensordot",
  [param.tensor("a"), param.tensor("b"), param.either(param.int, param.listOf(param.ints))("dims").or(2)],
  (a, b, dims): Tensor => {
    requireAlike(a, b);
    const [ofA, ofB] = pairedDims(a, b, dims);
    const left = range(a.ndim).map((dim) => `a${dim}`);
    const right = range(b.ndim).map((dim) => left[ofA[ofB.indexOf(dim)]] ?? `b${dim}`);
    return tensorOf(sumOfProducts([a, b], [left, right], [...without(left, ofA), ...without(right, ofB)]));
  },
);

/** The sum of products over the last dimension of both. If either is 0-d, their product. */
export const inner = defineOperator("inner", [param.tensor("input"), param.tensor("other")], (input, other): Tensor => {
  if (input.ndim === 0 || other.ndim === 0) return mul(input, other);
  requireThat(
    S.eq(input.sizes[input.ndim - 1], other.sizes[other.ndim - 1]),
    S.message`the shapes ${input.sizes} and ${other.sizes} must end in the same size`,
  );
  return tensordot(input, other, [[-1], [-1]]);
});
