import { range } from "../../base/arrays.js";
import { add, mul, sub } from "../pointwise/arithmetic.js";
import { div } from "../pointwise/division.js";
import { cat } from "../shape/joining.js";
import {
  defineOperator,
  elementwise,
  fail,
  floatTypeFor,
  M,
  nodeOf,
  P,
  param,
  requireThat,
  S,
  sliceView,
  type Tensor,
  tensorOf,
  viewOf,
  wrapDim,
} from "../toolkit/index.js";
import { sum } from "./reductions.js";
import { cumsum } from "./scans.js";
import { workingNode } from "./span.js";

/**
 * The differences between neighbours along `dim`, taken `n` times, after joining `prepend` and `append` to the ends.
 * Booleans give whether they differ.
 */
export const diff = defineOperator(
  "diff",
  [
    param.tensor("input"),
    param.int("n").or(1),
    param.int("dim").or(-1),
    param.tensor("prepend").or(null),
    param.tensor("append").or(null),
  ],
  (input, n, dim, prepend, append): Tensor => {
    if (input.ndim === 0) fail("input must have at least one dimension");
    if (n < 0) fail(`n can't be negative, but is ${n}`);
    const along = wrapDim(dim, input.ndim);
    if (n === 0) return input;
    const parts = [prepend, input, append].filter((part) => part !== null);
    let x = cat(parts, along);
    for (let order = 0; order < n && x.sizes[along] !== 0; order++) {
      const length = S.max(S.sub(x.sizes[along], 1), 0);
      const [later, earlier] = [1, 0].map((start) => viewOf(x, M.slice(x.sizes, along, start, length)));
      x = elementwise([later, earlier], x.dtype, x.dtype === "bool" ? P.ne : P.sub);
    }
    return x;
  },
);

/** PyTorch's formula for even steps, which gives NaN for an infinity at either end. */
function evenlySpaced(y: Tensor, dx: P.Scalar, dim: number): Tensor {
  const dtype = floatTypeFor(y.dtype);
  const heights = tensorOf(workingNode(y, dtype));
  const ends = add(sum(sliceView(heights, dim, null, 1, 1), dim), sum(sliceView(heights, dim, -1, null, 1), dim));
  return tensorOf(P.cast(nodeOf(mul(sub(sum(heights, dim), div(ends, 2)), dx)), dtype));
}

const trapezoids = (name: string, isCumulative: boolean) =>
  defineOperator(
    name,
    [param.tensor("y"), param.tensor("x").or(null), param.scalar("dx").or(1), param.int("dim").or(-1)],
    (y, x, dx, dim): Tensor => {
      if (y.ndim === 0 || y.dtype === "bool") fail("y must hold numbers along at least one dimension", TypeError);
      const along = wrapDim(dim, y.ndim);
      const [back, extent] = [along - y.ndim, y.sizes[along]];
      if (!x && !isCumulative) return evenlySpaced(y, dx, along);
      if (x) {
        const points = x.sizes.at(x.ndim === 1 ? 0 : back) ?? 1;
        requireThat(S.eq(points, extent), S.message`x must have ${extent} points, but has shape ${x.sizes}`);
      }
      const places = x?.ndim === 1 ? tensorOf(P.reshape(nodeOf(x), [extent, ...range(-back - 1).fill(1)])) : x;
      const heights = add(sliceView(y, along, 1, null, 1), sliceView(y, along, null, -1, 1));
      const areas = div(mul(heights, places ? diff(places, 1, back) : dx), 2);
      return isCumulative ? cumsum(areas, back) : sum(areas, back);
    },
  );

/** The integral of `y` along `dim` by the trapezoid rule, at the points `x` or at points `dx` apart. */
export const trapezoid = trapezoids("trapezoid", false);

/** The `trapezoid` up to each point after the first. */
export const cumulativeTrapezoid = trapezoids("cumulativeTrapezoid", true);
