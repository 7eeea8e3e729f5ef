// How often values occur.

import { isFloat, isInteger } from "../../base/dtype.js";
import {
  checked,
  commonDevice,
  defineOperator,
  fail,
  known,
  type Node,
  newType,
  nodeOf,
  P,
  param,
  requireSameShape,
  requireThat,
  S,
  type Tensor,
  tensorOf,
  toNode,
  workingType,
} from "../toolkit/index.js";
import { flattened } from "./places.js";

/**
 * How often each whole number from 0 to the greatest occurs in `input`, or the sum of its `weights`. The result has at
 * least `minlength` elements. It is `int64` without weights, and otherwise `float64` unless they are `float32`.
 */
export const bincount = defineOperator(
  "bincount",
  [param.tensor("input"), param.tensor("weights").or(null), param.size("minlength").or(0)],
  (input, weights, minlength): Tensor => {
    if (!isInteger(input.dtype)) fail(`input must hold integers, but is ${input.dtype}`, TypeError);
    if (input.ndim !== 1) fail(S.message`input must have one dimension, but has shape ${input.sizes}`);
    requireThat(S.ge(minlength, 0), S.message`minlength can't be negative, but is ${minlength}`);
    const device = commonDevice([input, weights]);
    if (weights)
      requireSameShape(
        weights.sizes,
        input.sizes,
        S.message`weights must have shape ${input.sizes}, but has ${weights.sizes}`,
      );

    const given = toNode(input, "int64", device);
    const bins = checked(given, P.le(0, given), "input can't be negative, but holds {}", given);
    // Where the values are known to stay below `minlength`, no size depends on them.
    const limit = P.boundsOf(given)?.[1];
    const needed = P.pointwise("max", P.add(P.reduce("max", bins, [0]), 1), 0);
    const length = S.max(P.sizeOf(needed, limit === undefined ? Infinity : S.max(S.add(limit, 1), 0)), minlength);
    // PyTorch ignores the weights of an empty input, and with them their dtype.
    const amounts =
      weights && !known(S.eq(input.sizes[0], 0))
        ? toNode(weights, weights.dtype === "float32" ? "float32" : "float64", device)
        : P.fillLike(bins, 1);
    return tensorOf(P.scatter(P.fill(0, newType([length], amounts.dtype, device)), [0], [bins], amounts, "add"));
  },
);

/** The ends of a histogram: those given, or where `isTaken` those of the values. Equal ends each move out by `gap`. */
export function rangeOf(values: Node, min: Node, max: Node, isTaken: Node, gap: number): Node[] {
  const [low, high] = [
    P.where(isTaken, P.reduce("min", values, [0]), min),
    P.where(isTaken, P.reduce("max", values, [0]), max),
  ];
  const isReal = (end: Node) => P.lt(P.pointwise("abs", end), Infinity);
  const isValid = P.and(P.and(isReal(low), isReal(high)), P.le(low, high));
  const margin = checked(
    P.where(P.eq(low, high), P.fillLike(low, gap), 0),
    isValid,
    "the range must be finite, with min at most max",
  );
  return [P.sub(low, margin), P.add(high, margin)];
}

/**
 * How many elements fall into each of `bins` equal parts of the range from `min` to `max`. If those are equal, the range
 * is that of the elements. NaN and elements outside it are left out.
 */
export const histc = defineOperator(
  "histc",
  [param.tensor("input"), param.size("bins").or(100), param.scalar("min").or(0), param.scalar("max").or(0)],
  (input, bins, min, max): Tensor => {
    requireThat(S.gt(bins, 0), S.message`bins must be positive, but is ${bins}`);
    const { device } = input;
    const dtype = isFloat(input.dtype) ? workingType(input.dtype) : "float64";
    const values = P.cast(flattened(P.stopGradient(nodeOf(input))), dtype);
    const [from, to] = [min, max].map((end) => P.scalar(end, dtype, device));
    const ends = rangeOf(
      values,
      from,
      to,
      P.and(P.eq(from, to), P.fillLike(from, S.gt(values.shape[0], 0), "bool")),
      1,
    );
    const [low, high] = ends.map((end) => P.broadcast(end, values.shape));
    const scaled = P.div(P.mul(P.sub(values, low), P.fillLike(values, bins)), P.sub(high, low));
    const inside = P.where(P.and(P.le(low, values), P.le(values, high)), scaled, -1);
    const bin = P.pointwise("min", P.cast(inside, "int64"), P.fillLike(values, S.sub(bins, 1), "int64"));
    const counts = P.scatter(P.fill(0, newType([bins], "int64", device)), [0], [bin], P.fillLike(bin, 1), "add");
    return tensorOf(P.cast(counts, input.dtype));
  },
);
