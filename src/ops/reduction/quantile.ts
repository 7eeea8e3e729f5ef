import {
  checked,
  commonDevice,
  defineOperator,
  fail,
  type Node,
  type Operand,
  P,
  param,
  S,
  Tensor,
  tensorOf,
  toNode,
} from "../toolkit/index.js";
import { countNumbers } from "./order-statistics.js";
import { lastDim, repeatAlongRows, rowLength, rowsOver, takeFromRows } from "./rows.js";
import { requireFloat, Span, workingNode } from "./span.js";

const INTERPOLATION = param.choice("linear", "lower", "higher", "midpoint", "nearest");

type Interpolation = NonNullable<ReturnType<typeof INTERPOLATION.accept>>;

/** `q` as a checked node of one dimension. */
function fractionsOf(q: Operand, input: Tensor, like: Node): Node {
  if (q instanceof Tensor && q.ndim > 1) fail(S.message`q must have at most one dimension, but has shape ${q.sizes}`);
  if (q instanceof Tensor && q.dtype !== input.dtype)
    fail(`q must be ${input.dtype}, as input is, but is ${q.dtype}`, TypeError);
  if (typeof q === "number" && !(q >= 0 && q <= 1)) fail(`q must be from 0 to 1, but is ${q}`, RangeError);
  const given = toNode(q, like.dtype, commonDevice([input, q]));
  const fractions = P.reshape(given, [S.product(given.shape)]);
  return checked(fractions, P.and(P.le(0, fractions), P.le(fractions, 1)), "q must be from 0 to 1");
}

/** The value of each sorted row at `ranks`, which need not be whole. */
function interpolate(sorted: Node, ranks: Node, how: Interpolation): Node {
  const at = (rounding: "floor" | "ceil" | "rint") =>
    takeFromRows(sorted, P.cast(P.pointwise(rounding, ranks), "int64"));
  if (how === "lower" || how === "higher" || how === "nearest")
    return at(({ lower: "floor", higher: "ceil", nearest: "rint" } as const)[how]);
  const [below, above] = [at("floor"), at("ceil")];
  const share = how === "linear" ? P.sub(ranks, P.pointwise("floor", ranks)) : P.fillLike(ranks, 0.5);
  const [weight, gap] = [P.cast(share, sorted.dtype), P.sub(above, below)];
  // Starting from the nearer end keeps both ends exact.
  return P.where(P.lt(weight, 0.5), P.add(below, P.mul(gap, weight)), P.sub(above, P.mul(gap, P.sub(1, weight))));
}

/** For each row and each of `fractions`, the rank that it stands for. Where a NaN counts, that of the last NaN. */
function ranksOf(rows: Node, fractions: Node, skipsNaN: boolean): Node {
  const numbers = repeatAlongRows(countNumbers(rows), fractions.shape[0]);
  const highest = P.cast(P.pointwise("max", P.sub(numbers, 1), 0), "float64");
  // PyTorch multiplies in the input's dtype, which decides on which side of a whole rank the product falls.
  const scaled = P.cast(P.mul(P.broadcast(fractions, numbers.shape), P.cast(highest, rows.dtype)), "float64");
  const ranks = P.where(P.le(scaled, highest), scaled, highest);
  const last = P.fillLike(ranks, S.sub(rowLength(rows), 1));
  return skipsNaN ? ranks : P.where(P.le(P.cast(numbers, "float64"), last), last, ranks);
}

const quantiles = (name: string, skipsNaN: boolean) =>
  defineOperator(
    name,
    [
      param.tensor("input"),
      param.operand("q"),
      param.int("dim").or(null),
      param.flag("keepdim").or(false),
      INTERPOLATION("interpolation").or("linear"),
    ],
    (input, q, dim, keepdim, interpolation): Tensor => {
      const span = new Span(input, dim, keepdim);
      const rows = rowsOver(workingNode(input, requireFloat(input.dtype)), span);
      const ranks = ranksOf(rows, fractionsOf(q, input, rows), skipsNaN);
      const values = span.nonEmpty(interpolate(takeFromRows(rows, P.argsort(rows, false)), ranks, interpolation));
      const shape = [...(q instanceof Tensor ? q.sizes : []), ...span.resultShape];
      return tensorOf(P.reshape(P.moveDim(P.cast(values, input.dtype), lastDim(values), 0), shape));
    },
  );

/**
 * The value that the fraction `q` of the elements along `dim`, or of all, lie below. A 1-d `q` gives the result its first
 * dimension. Any NaN makes it NaN.
 */
export const quantile = quantiles("quantile", false);

/** `quantile` of the elements that are not NaN. */
export const nanquantile = quantiles("nanquantile", true);
