// Histograms with any edges, in any number of dimensions.

import { range } from "../../base/arrays.js";
import { withFieldNames } from "../../base/tree.js";
import { requireAlike } from "../linear/operands.js";
import { requireFloat, workingNode } from "../reduction/span.js";
import {
  defineOperator,
  fail,
  type NamedPair,
  type Node,
  namedPair,
  P,
  param,
  requireSameShape,
  requireThat,
  S,
  type Size,
  Tensor,
  tensorOf,
} from "../toolkit/index.js";
import { rangeOf } from "./counting.js";

const BINS = param.either(param.size, param.tensor);
const OPTIONS = [
  param.listOf(param.scalar)("range").or(null),
  param.tensor("weight").or(null),
  param.flag("density").or(false),
] as const;

function edgesOf(input: Tensor, values: Node, bins: Size | Tensor, ends?: readonly P.Scalar[]): Node {
  if (bins instanceof Tensor) {
    requireAlike(input, bins);
    if (ends) fail("range can't be given with the edges of the bins");
    if (bins.ndim !== 1) fail(S.message`the edges of the bins must be 1-d, but have shape ${bins.sizes}`);
    requireThat(S.gt(bins.sizes[0], 1), "there must be at least 2 edges");
    return P.stopGradient(workingNode(bins));
  }
  requireThat(S.gt(bins, 0), S.message`bins must be positive, but is ${bins}`);
  const { dtype, device } = values;
  const [min, max] = (ends ?? [0, S.eq(values.shape[0], 0)]).map((end) => P.scalar(end, dtype, device));
  const isTaken = P.fillLike(min, ends ? 0 : S.gt(values.shape[0], 0), "bool");
  const steps = P.cast(P.iota(S.add(bins, 1), device), dtype);
  const [low, high] = rangeOf(values, min, max, isTaken, 0.5).map((end) => P.broadcast(end, steps.shape));
  // As in `linspace`, each half is measured from its own end, so that both ends are exact.
  const count = P.fillLike(steps, bins);
  const [width, left] = [P.div(P.sub(high, low), count), P.sub(count, steps)];
  return P.where(P.lt(steps, left), P.add(low, P.mul(width, steps)), P.sub(high, P.mul(width, left)));
}

/** `points` is `[count, dimensions]`, and has come from the dimensions `leading` of `input`. */
function histogramOf(
  input: Tensor,
  leading: S.Shape,
  bins: readonly (Size | Tensor)[],
  ...[ends, weight, density]: [P.Scalar[] | null, Tensor | null, boolean]
): Tensor[] {
  if (ends && ends.length !== 2 * bins.length)
    fail(`range must have ${2 * bins.length} numbers, but has ${ends.length}`);
  if (weight) {
    requireAlike(input, weight);
    requireSameShape(weight.sizes, leading, S.message`weight must have shape ${leading}, but has ${weight.sizes}`);
  }
  const [count, dims] = [S.product(leading), range(bins.length)];
  const points = P.reshape(P.stopGradient(workingNode(input, requireFloat(input.dtype))), [count, bins.length]);
  const columns = dims.map((dim) => P.reshape(P.slice(points, 1, dim, 1), [count]));
  const edges = dims.map((dim) => edgesOf(input, columns[dim], bins[dim], ends?.slice(2 * dim, 2 * dim + 2)));
  const shape = edges.map((each) => S.sub(each.shape[0], 1));
  const places = columns.map((values, dim) => {
    // The last bin holds its right edge too. A scatter drops what lies outside.
    const isLast = P.eq(values, P.broadcast(P.slice(edges[dim], 0, shape[dim], 1), values.shape));
    const place = P.sub(P.search(edges[dim], values, true), 1);
    return P.where(isLast, P.fillLike(place, S.sub(shape[dim], 1)), P.where(P.isNotANumber(values), -1, place));
  });
  const amounts = weight ? P.reshape(P.stopGradient(workingNode(weight)), [count]) : P.fillLike(places[0], 1);
  let totals = P.cast(P.scatter(P.fill(0, { ...amounts, shape }), dims, places, amounts, "add"), points.dtype);
  if (density) {
    const widths = edges.map((each, dim) => P.sub(P.slice(each, 0, 1, shape[dim]), P.slice(each, 0, 0, shape[dim])));
    const spread = widths.map((each, dim) => P.broadcastAlong(each, shape, dims.toSpliced(dim, 1)));
    totals = [P.broadcast(P.reduce("add", totals, dims), shape), ...spread].reduce(P.div, totals);
  }
  return [totals, ...edges].map((x) => tensorOf(P.cast(x, input.dtype)));
}

/**
 * How many elements, or how much `weight`, each bin holds, and the bins' edges. `bins` is those edges, or a number of
 * equal parts of `range`, which by default is that of the elements. With `density` the result integrates to 1.
 */
export const histogram = defineOperator(
  "histogram",
  [param.tensor("input"), BINS("bins").or(100), ...OPTIONS],
  (input, bins, range, weight, density): NamedPair<"hist", "binEdges"> => {
    const [hist, binEdges] = histogramOf(input, input.sizes, [bins], range, weight, density);
    return namedPair<"hist", "binEdges">({ hist, binEdges });
  },
);

/** A histogram, and the edges of its bins along each of its dimensions. */
export type Histogram = [Tensor, Tensor[]] & { readonly hist: Tensor; readonly binEdges: Tensor[] };

/** `histogram` of the points whose coordinates are the last dimension, with `bins` and two ends of `range` for each. */
export const histogramdd = defineOperator(
  "histogramdd",
  [param.tensor("input"), param.either(param.size, param.listOf(BINS))("bins"), ...OPTIONS],
  (input, bins, range, weight, density): Histogram => {
    if (input.ndim < 2) fail(S.message`input must have at least 2 dimensions, but has shape ${input.sizes}`);
    const each = Array.isArray(bins) ? bins : Array.from({ length: input.size(-1) }, () => bins);
    const misfit = S.message`bins must have an item for each coordinate of the shape ${input.sizes}, but has ${each.length}`;
    requireThat(S.and(S.eq(input.sizes[input.ndim - 1], each.length), S.gt(each.length, 0)), misfit);
    const [hist, ...binEdges] = histogramOf(input, input.sizes.slice(0, -1), each, range, weight, density);
    return withFieldNames([hist, binEdges], ["hist", "binEdges"]) as Histogram;
  },
);
