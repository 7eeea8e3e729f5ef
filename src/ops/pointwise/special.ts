// Special functions that only `torch.special` has.

import { type Node, P } from "../toolkit/index.js";
import { asFloat, binary, unary } from "./define.js";
import { inverseErf, inverseErfSlope, square, timesLog, timesLog1p } from "./formulas.js";

const complementaryErf = (x: Node): Node => P.pointwise("erfc", x);

const plainScaledErfc = P.pointwiseComposite(
  "erfcx",
  (x) => P.mul(P.pointwise("exp", square(x)), complementaryErf(x)),
  (cotangent, y, x) => P.mul(cotangent, P.mul(P.sub(P.mul(x, y), 1 / Math.sqrt(Math.PI)), 2)),
);

/** A continued fraction takes over before `erfc` underflows. Each branch sees only arguments that are safe for it. */
function scaledErfc(x: Node): Node {
  const SWITCH = 4;
  const isFar = P.lt(SWITCH, x);
  const [near, far] = [P.where(isFar, 0, x), P.where(isFar, x, SWITCH)];
  let fraction = far;
  for (let k = x.dtype === "float64" ? 24 : 8; k > 0; k--) fraction = P.add(far, P.div(k / 2, fraction));
  return P.where(isFar, P.div(1 / Math.sqrt(Math.PI), fraction), plainScaledErfc(near));
}

/** `exp(input²) * erfc(input)`, accurate for large inputs. */
export const erfcx = unary("erfcx", asFloat, scaledErfc);

/** The chance that a standard normal variable is below `input`. */
export const ndtr = unary("ndtr", asFloat, (x) => P.mul(complementaryErf(P.mul(x, -Math.SQRT1_2)), 0.5));

const normalQuantile = P.pointwiseComposite(
  "ndtri",
  (chance) => {
    const tail = P.where(P.lt(chance, 0.5), chance, P.sub(1, chance));
    return P.mul(inverseErf(P.sub(P.mul(chance, 2), 1), P.mul(tail, 2)), Math.SQRT2);
  },
  (cotangent, y) => P.mul(cotangent, P.mul(inverseErfSlope(P.mul(y, Math.SQRT1_2)), 2 * Math.SQRT2)),
);

/** The inverse of `ndtr`. */
export const ndtri = unary("ndtri", asFloat, normalQuantile);

/** `log(ndtr(input))`, accurate in both tails. */
export const logNdtr = unary("logNdtr", asFloat, (x) => {
  const [isLow, scaled] = [P.lt(x, -1), P.mul(x, Math.SQRT1_2)];
  const [low, high] = [P.where(isLow, P.neg(scaled), 0), P.where(isLow, 0, scaled)];
  const lowerTail = P.sub(P.pointwise("log", P.mul(scaledErfc(low), 0.5)), square(low));
  return P.where(isLow, lowerTail, P.pointwise("log1p", P.mul(complementaryErf(high), -0.5)));
});

const entropy = P.pointwiseComposite(
  "entr",
  (x) => P.where(P.lt(x, 0), -Infinity, P.neg(timesLog(x, x))),
  (cotangent, _, x) => P.scaledBy(cotangent, P.sub(-1, P.pointwise("log", x))),
);

/** `-input * log(input)`, which is 0 at 0 and `-Infinity` below. */
export const entr = unary("entr", asFloat, entropy);

/** `input * log1p(other)`, which is 0 where `input` is 0. */
export const xlog1py = binary("xlog1py", asFloat, timesLog1p);
