// The value of a size, or the range that it lies in, given those of its unknowns.

import { type Factor, type Size, type SizeOp, Unknown } from "./polynomial.js";

/** What each operation means on numbers. */
export const ON_NUMBERS: Record<SizeOp, (a: number, b: number) => number> = {
  floorDiv: (a, b) => (b === 0 ? 0 : Math.floor(a / b) + 0),
  mod: (a, b) => (b === 0 ? 0 : a - b * Math.floor(a / b)),
  min: Math.min,
  max: Math.max,
  isZero: (a) => Number(a === 0),
  nonNegative: (a) => Number(a >= 0),
};

/** Values of unknowns; a `Map` will do. */
export interface Bindings {
  get(unknown: Unknown): number | undefined;
}

export const NO_BINDINGS: Bindings = new Map();

/** NaN if an unknown that it needs has no value. */
export function evaluate(size: Size, bindings: Bindings): number {
  if (typeof size === "number") return size;
  let total = -0;
  for (const { coefficient, factors } of size.terms) {
    let value = coefficient;
    for (const factor of factors) value *= evaluateFactor(factor, bindings);
    total += value;
  }
  return total;
}

function evaluateFactor(factor: Factor, bindings: Bindings): number {
  if (factor instanceof Unknown) return bindings.get(factor) ?? NaN;
  const a = evaluate(factor.operands[0], bindings);
  const b = evaluate(factor.operands[1] ?? 0, bindings);
  return Number.isNaN(a + b) ? NaN : ON_NUMBERS[factor.op](a, b);
}

/** Inclusive, and perhaps infinite. */
export type Interval = readonly [low: number, high: number];

/** An interval that holds `size`. An unknown with no value in `bindings` ranges between its bounds. */
export function intervalOf(size: Size, bindings = NO_BINDINGS): Interval {
  if (typeof size === "number") return [size, size];
  let [low, high] = [0, 0];
  for (const { coefficient, factors } of size.terms) {
    let term: Interval = [coefficient, coefficient];
    for (const factor of factors) term = multiplyIntervals(term, factorInterval(factor, bindings));
    low += term[0];
    high += term[1];
  }
  return [low, high];
}

const times = (a: number, b: number): number => (a === 0 || b === 0 ? 0 : a * b);

function multiplyIntervals([a, b]: Interval, [c, d]: Interval): Interval {
  const [ac, ad, bc, bd] = [times(a, c), times(a, d), times(b, c), times(b, d)];
  return [Math.min(ac, ad, bc, bd), Math.max(ac, ad, bc, bd)];
}

function factorInterval(factor: Factor, bindings: Bindings): Interval {
  if (factor instanceof Unknown) {
    const value = bindings.get(factor);
    if (value !== undefined) return [value, value];
    const low = intervalOf(factor.lower, bindings)[0];
    return [low, Math.max(low, intervalOf(factor.upper, bindings)[1])];
  }
  const [a, b] = intervalOf(factor.operands[0], bindings);
  const [c, d] = intervalOf(factor.operands[1] ?? 0, bindings);
  const apply = ON_NUMBERS[factor.op];
  if (a === b && c === d) return [apply(a, c), apply(a, c)];
  switch (factor.op) {
    case "floorDiv":
      if (c === d && c > 0) return [apply(a, c), apply(b, c)];
      return a >= 0 && c >= 0 ? [0, apply(b, Math.max(c, 1))] : [-Math.max(-a, b), Math.max(-a, b)];
    case "mod":
      return [Math.min(0, c + 1), Math.max(0, Math.min(d - 1, a >= 0 ? b : Infinity))];
    case "isZero":
      return [0, Number(a <= 0 && b >= 0)];
    case "min":
    case "max":
    case "nonNegative":
      return [apply(a, c), apply(b, d)];
  }
}
