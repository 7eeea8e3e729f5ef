// How uniform draws become samples of other distributions, and the kinds of number that those take.

import { type DType, type FloatDType, FRACTION_BITS, isFloat } from "../../base/dtype.js";
import type { TensorType } from "../../ir/node.js";
import { checked, fail, type Node, P, param, S, workingType } from "../toolkit/index.js";
import type { Generator } from "./generator.js";

/** A number that is tested at each call, and so can still be a program's argument. */
const numberThat = (expected: string, holds: (value: number) => boolean): typeof param.scalar =>
  param.kind(
    expected,
    (given) => {
      const value = param.scalar.accept(given);
      return value instanceof S.Polynomial || holds(Number(value)) ? value : undefined;
    },
    param.scalar.traits,
  );

export const finite = numberThat("a finite number", Number.isFinite);
export const positive = numberThat("a number above 0", (value) => value > 0);
export const notNegative = numberThat("a number that is not negative", (value) => value >= 0);
export const probability = numberThat("a number from 0 to 1", (value) => value >= 0 && value <= 1);
export const uncertainty = numberThat("a number between 0 and 1", (value) => value > 0 && value < 1);

export function requireFloat(dtype: DType, what = "the dtype"): FloatDType {
  return isFloat(dtype) ? dtype : fail(`${what} must be a float, but is ${dtype}`, TypeError);
}

/** `values`, failing the call unless they are from 0 to `greatest`. */
export const checkedUpTo = (greatest: number, values: Node, complaint: string): Node =>
  checked(values, P.and(P.le(0, values), P.le(values, greatest)), complaint);

/** Float64s in (0, 1), whose logarithms are finite and not 0. */
export const openUnit = (type: TensorType, generator: Generator): Node =>
  P.pointwise("max", generator.draw(type), 2 ** -54);

/** Float64s from the exponential distribution of rate 1. */
export const unitExponential = (type: TensorType, generator: Generator): Node =>
  P.neg(P.pointwise("log", openUnit(type, generator)));

/** Numbers in [0, 1) of the type's dtype. They are rounded down, since rounding to nearest could give 1. */
export function unitUniform(type: TensorType, generator: Generator): Node {
  const steps = 2 ** (FRACTION_BITS[requireFloat(type.dtype)] + 1);
  return P.cast(P.mul(P.pointwise("floor", P.mul(generator.draw(type), steps)), 1 / steps), type.dtype);
}

/** Of a draw's 53 bits, these make a float32 radius, out to 6.4 deviations. The other 24 make the angle. */
const RADIUS_BITS = 29;

/** Two independent samples in the working type, the first never 0. For float32 one draw has bits enough for both. */
function uniformPair(type: TensorType, generator: Generator): Node[] {
  if (type.dtype === "float64") return [openUnit(type, generator), generator.draw(type)];
  const scaled = P.mul(generator.draw(type), 2 ** RADIUS_BITS);
  const high = P.pointwise("floor", scaled);
  return [P.mul(P.add(high, 0.5), 2 ** -RADIUS_BITS), P.sub(scaled, high)].map((x) =>
    P.cast(x, workingType(type.dtype)),
  );
}

/** Standard normal samples in the working type, by the method of Box and Muller. */
export function unitNormal(type: TensorType, generator: Generator): Node {
  requireFloat(type.dtype);
  const [u, turn] = uniformPair(type, generator);
  const radius = P.pointwise("sqrt", P.mul(P.pointwise("log", u), -2));
  return P.mul(radius, P.pointwise("cos", P.mul(turn, 2 * Math.PI)));
}

/** `location + scale * samples`. */
export const rescaled = (samples: Node, location: P.Scalar, scale: P.Scalar): Node =>
  P.add(P.mul(samples, P.fillLike(samples, scale)), P.fillLike(samples, location));
