// Operators on the way that floats are stored. They use arithmetic alone, which rounds the same on every backend.

import { type FloatDType, FRACTION_BITS, greatestExponent } from "../../base/dtype.js";
import { requireFloat, workingNode } from "../reduction/span.js";
import {
  defineOperator,
  definePointwise,
  elementwise,
  type NamedPair,
  type Node,
  namedPair,
  P,
  param,
  resultType,
  type Tensor,
  tensorOf,
} from "../toolkit/index.js";
import { floats } from "./define.js";
import { asRounded, isInfinite, magnitude } from "./formulas.js";

/** Tiny numbers are lifted by this, so that a step from them is not itself rounded. */
const LIFT = 2 ** 64;

/** A step of a little over half the spacing, once it is rounded to the nearest float, is a step of the whole spacing. */
function neighbour(x: Node, target: Node, dtype: FloatDType): Node {
  const [epsilon, range] = [2 ** -FRACTION_BITS[dtype], 2 ** greatestExponent(dtype)];
  const [least, greatest] = [(2 / range) * epsilon, range * (2 - epsilon)];
  const isTiny = P.lt(magnitude(x), 1);
  const lifted = P.where(isTiny, P.mul(x, LIFT), x);
  const step = P.pointwise(
    "max",
    P.mul(magnitude(lifted), (epsilon / 2) * (1 + epsilon)),
    P.where(isTiny, P.fillLike(x, least * LIFT), 0),
  );
  const moved = P.add(lifted, P.where(P.lt(x, target), step, P.neg(step)));
  const next = P.where(isInfinite(x), greatest, P.where(isTiny, P.mul(moved, 1 / LIFT), moved));
  const signed = P.where(P.eq(x, 0), next, P.pointwise("copysign", next, x));
  return P.where(P.or(P.lt(x, target), P.lt(target, x)), signed, P.where(P.eq(x, target), target, Number.NaN));
}

/** The next float after `input` in the direction of `other`. */
export const nextafter = definePointwise(
  "nextafter",
  [param.operand("input"), param.operand("other")],
  (input, other): Tensor => {
    const dtype = floats(resultType(input, other)) as FloatDType;
    return elementwise([input, other], dtype, (...operands) => {
      const [x, target] = operands.map((operand) => asRounded(P.stopGradient(operand), dtype));
      return P.reroute(neighbour(x, target, dtype), operands[0]);
    });
  },
);

/** A mantissa with a magnitude from 0.5 up to 1, and the int32 power of 2 that it is multiplied by to give `input`. */
export const frexp = defineOperator("frexp", [param.tensor("input")], (input): NamedPair<"mantissa", "exponent"> => {
  const x = workingNode(input, requireFloat(input.dtype));
  const size = magnitude(P.stopGradient(x));
  const isOrdinary = P.and(P.lt(0, size), P.lt(size, Infinity));
  // In two steps, since the whole power may be out of range.
  const scaledDown = (value: Node, power: Node) => {
    const half = P.pointwise("floor", P.mul(power, 0.5));
    return [half, P.sub(power, half)].reduce((y, part) => P.mul(y, P.pointwise("exp2", P.neg(part))), value);
  };
  // The nearest power is the right one or the one below, however the logarithm is rounded.
  const nearest = P.where(isOrdinary, P.pointwise("rint", P.pointwise("log2", size)), 0);
  const exponent = P.add(nearest, P.cast(P.and(isOrdinary, P.le(1, scaledDown(size, nearest))), x.dtype));
  return namedPair<"mantissa", "exponent">({
    mantissa: tensorOf(P.cast(scaledDown(x, exponent), input.dtype)),
    exponent: tensorOf(P.cast(exponent, "int32")),
  });
});
