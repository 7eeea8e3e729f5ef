// Formulas on nodes that several operators share. None overflows, in its value or in its derivatives.

import type { DType } from "../../base/dtype.js";
import { type Node, P } from "../toolkit/index.js";

export const { logistic, square } = P;

export const magnitude = (x: Node): Node => P.pointwise("abs", x);

export const isInfinite = (x: Node): Node => P.eq(magnitude(x), Infinity);

/** `value`, as a step function of `x`: it has a gradient, which is zero. */
export const flatIn = (x: Node, value: Node): Node =>
  x.differentiable ? P.reroute(value, P.pointwise("floor", x)) : value;

export const logLogistic = (x: Node): Node => P.sub(P.where(P.lt(x, 0), x, 0), P.pointwise("log1p", P.decay(x)));

/**
 * A result as `dtype` will hold it. A function that saturates takes its slope from this, so that the slope is 0 once the
 * result has reached its limit, and cancels a loss that divides by the distance from there.
 */
export const asRounded = (y: Node, dtype: DType): Node => P.cast(P.cast(y, dtype), y.dtype);

/** `max(x, low)`, whose whole gradient goes to `x` where they are equal. */
export const atLeast = P.pointwiseComposite(
  "atLeast",
  (x, low) => P.pointwise("max", x, low),
  (cotangent, _, x, low) => P.where(P.le(low, x), cotangent, 0),
  (cotangent, _, x, low) => P.where(P.lt(x, low), cotangent, 0),
);

/** `min(x, high)`, whose whole gradient goes to `x` where they are equal. */
export const atMost = P.pointwiseComposite(
  "atMost",
  (x, high) => P.pointwise("min", x, high),
  (cotangent, _, x, high) => P.where(P.le(x, high), cotangent, 0),
  (cotangent, _, x, high) => P.where(P.lt(high, x), cotangent, 0),
);

/** `x * logarithm(y)`, which is 0 where `x` is 0, unless `y` is NaN. */
function timesLogarithm(logarithm: "log" | "log1p", pole: number) {
  const isMoot = (x: Node, y: Node) => P.and(P.eq(x, 0), P.le(y, pole));
  return P.pointwiseComposite(
    `x${logarithm}y`,
    (x, y) => P.where(P.and(P.eq(x, 0), P.eq(y, y)), 0, P.mul(x, P.pointwise(logarithm, y))),
    (cotangent, _, x, y) => P.where(isMoot(x, y), 0, P.scaledBy(cotangent, P.pointwise(logarithm, y))),
    (cotangent, _, x, y) => P.div(P.mul(cotangent, x), P.where(P.and(P.eq(x, 0), P.eq(y, pole)), 1, P.sub(y, pole))),
  );
}

export const timesLog = timesLogarithm("log", 0);
export const timesLog1p = timesLogarithm("log1p", -1);

/** The reciprocal of the slope of `erf` at `y`. */
export const inverseErfSlope = (y: Node): Node => P.mul(P.pointwise("exp", square(y)), Math.sqrt(Math.PI) / 2);

/**
 * The inverse of `erf` at `x`. The tails are found from `complement`, which is `1 - |x|`, since a caller may know that
 * better. Halley's method refines Winitzki's estimate.
 */
export function inverseErf(x: Node, complement: Node): Node {
  const SHAPE = 0.147;
  const withSign = (value: Node) => P.where(P.lt(x, 0), P.neg(value), value);
  const size = withSign(x);
  const depth = magnitude(P.pointwise("log", P.mul(complement, P.add(size, 1))));
  const [middle, spread] = [P.sub(2 / (Math.PI * SHAPE), P.mul(depth, 0.5)), P.div(depth, SHAPE)];
  const root = P.pointwise("sqrt", P.add(square(middle), spread));
  let y = P.pointwise("sqrt", P.div(spread, P.add(root, middle)));
  for (let steps = x.dtype === "float64" ? 3 : 2; steps > 0; steps--) {
    const excess = P.where(
      P.lt(size, 0.5),
      P.sub(P.pointwise("erf", y), size),
      P.sub(complement, P.pointwise("erfc", y)),
    );
    const newton = P.div(P.mul(excess, Math.sqrt(Math.PI) / 2), P.pointwise("exp", P.neg(square(y))));
    y = P.sub(y, P.div(newton, P.add(P.mul(y, newton), 1)));
  }
  return withSign(P.where(P.eq(complement, 0), Infinity, y));
}

/** The choice for the precision that `x` is computed in. */
export const byPrecision = <T>(x: Node, single: T, double: T): T => (x.dtype === "float64" ? double : single);

/** The polynomial with these coefficients, from the constant on. */
export const horner = (x: Node, coefficients: readonly number[]): Node =>
  coefficients
    .slice(0, -1)
    .reduceRight((rest, c) => P.add(P.mul(rest, x), c), P.fillLike(x, coefficients[coefficients.length - 1]));

/** `below` up to `boundary` and `above` past it. Each sees only its own side, so neither spoils a derivative. */
export function piecewise(x: Node, boundary: number, below: (x: Node) => Node, above: (x: Node) => Node): Node {
  const isAbove = P.lt(boundary, x);
  return P.where(isAbove, above(P.where(isAbove, x, boundary)), below(P.where(isAbove, boundary, x)));
}
