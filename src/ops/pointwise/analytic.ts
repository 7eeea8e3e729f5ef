// Functions of real numbers. Integers and booleans become floats.

import type { DType } from "../../base/dtype.js";
import type { MathFunction } from "../../kernel/scalar-ops.js";
import { definePointwise, elementwise, fail, type Node, P, param, type Tensor } from "../toolkit/index.js";
import { asFloat, binary, floats, scalarOp, unary } from "./define.js";
import { asRounded, atMost, inverseErf, inverseErfSlope, logistic, magnitude, square, timesLog } from "./formulas.js";

const mathFunction = (name: MathFunction) => unary(name, asFloat, scalarOp(name));

/** A function with limits, whose `slope` is a function of its result. */
function saturating(name: string, formula: (x: Node) => Node, slope: (y: Node) => Node) {
  const apply = P.defineComposite<{ dtype: DType }>({
    name,
    elementwise: true,
    decompose: ([x], { dtype }) => asRounded(formula(x), dtype),
    gradient: (cotangent, y) => P.mul(cotangent, slope(y)),
  });
  return definePointwise(name, [param.tensor("input")], (input): Tensor => {
    const dtype = asFloat(input.dtype);
    return elementwise([input], dtype, (x) => apply([x], { dtype }));
  });
}

/** The square root. */
export const sqrt = mathFunction("sqrt");
/** `e` to the power of `input`. */
export const exp = mathFunction("exp");
/** 2 to the power of `input`. */
export const exp2 = mathFunction("exp2");
/** `exp(input) - 1`, accurate near 0. */
export const expm1 = mathFunction("expm1");
/** The natural logarithm. */
export const log = mathFunction("log");
/** The logarithm to base 2. */
export const log2 = mathFunction("log2");
/** The logarithm to base 10. */
export const log10 = mathFunction("log10");
/** `log(1 + input)`, accurate near 0. */
export const log1p = mathFunction("log1p");
/** The sine. */
export const sin = mathFunction("sin");
/** The cosine. */
export const cos = mathFunction("cos");
/** The tangent. */
export const tan = mathFunction("tan");
/** The inverse sine. */
export const asin = mathFunction("asin");
/** The inverse cosine. */
export const acos = mathFunction("acos");
/** The inverse tangent. */
export const atan = mathFunction("atan");
/** The hyperbolic sine. */
export const sinh = mathFunction("sinh");
/** The hyperbolic cosine. */
export const cosh = mathFunction("cosh");
/** The hyperbolic tangent. */
export const tanh = saturating("tanh", scalarOp("tanh"), (y) => P.sub(1, square(y)));
/** The inverse hyperbolic sine. */
export const asinh = mathFunction("asinh");
/** The inverse hyperbolic cosine. */
export const acosh = mathFunction("acosh");
/** The inverse hyperbolic tangent. */
export const atanh = mathFunction("atanh");
/** The error function. */
export const erf = mathFunction("erf");
/** `1 - erf(input)`, accurate for large inputs. */
export const erfc = mathFunction("erfc");
/** The logarithm of the absolute value of the gamma function. */
export const lgamma = mathFunction("lgamma");

const erfInverse = P.pointwiseComposite(
  "erfinv",
  (x) => inverseErf(x, P.sub(1, magnitude(x))),
  (cotangent, y) => P.mul(cotangent, inverseErfSlope(y)),
);

const logOdds = P.pointwiseComposite(
  "logit",
  (x) => P.pointwise("log", P.div(x, P.sub(1, x))),
  (cotangent, _, x) => P.div(cotangent, P.where(P.and(P.le(0, x), P.le(x, 1)), P.mul(x, P.sub(1, x)), Number.NaN)),
);

/** `1 / input`. */
export const reciprocal = unary("reciprocal", asFloat, (x) => P.div(1, x));
/** `1 / sqrt(input)`. */
export const rsqrt = unary("rsqrt", asFloat, (x) => P.div(1, P.pointwise("sqrt", x)));
/** `1 / (1 + exp(-input))`. */
export const sigmoid = saturating("sigmoid", logistic, (y) => P.mul(y, P.sub(1, y)));
/** The inverse of `erf`. */
export const erfinv = unary("erfinv", asFloat, erfInverse);
/** The derivative of `lgamma`. */
export const digamma = unary("digamma", asFloat, P.digamma);
/** Degrees as radians. */
export const deg2rad = unary("deg2rad", asFloat, (x) => P.mul(x, Math.PI / 180));
/** Radians as degrees. */
export const rad2deg = unary("rad2deg", asFloat, (x) => P.mul(x, 180 / Math.PI));

/** `sin(π input) / (π input)`, which is 1 at 0. */
export const sinc = unary("sinc", asFloat, (x) => {
  // The quotient's derivatives cancel near 0, where the series is exact to the last place.
  const isSmall = P.lt(magnitude(x), x.dtype === "float64" ? 1e-3 : 3e-2);
  const [near, far] = [square(P.mul(P.where(isSmall, x, 0), Math.PI)), P.mul(P.where(isSmall, 1, x), Math.PI)];
  const series = P.add(P.mul(near, P.sub(P.div(near, 120), 1 / 6)), 1);
  return P.where(isSmall, series, P.div(P.pointwise("sin", far), far));
});

/** The inverse of `sigmoid`. With `eps`, the input is first clamped between `eps` and `1 - eps`. */
export const logit = definePointwise(
  "logit",
  [param.tensor("input"), param.scalar("eps").or(null)],
  (input, eps): Tensor =>
    elementwise(eps === null ? [input] : [input, eps], asFloat(input.dtype), (x, margin) =>
      logOdds(margin ? P.where(P.lt(x, margin), margin, atMost(x, P.sub(1, margin))) : x),
    ),
);

/** The logarithm of the multivariate gamma function of dimension `p`. */
export const mvlgamma = definePointwise("mvlgamma", [param.tensor("input"), param.int("p")], (input, order): Tensor => {
  if (order < 1) fail(`p must be at least 1, but is ${order}`, RangeError);
  return elementwise([input], asFloat(input.dtype), (x) => {
    const terms = Array.from({ length: order }, (_, i) => P.pointwise("lgamma", P.sub(x, i / 2)));
    return P.add(
      terms.reduce((sum, term) => P.add(sum, term)),
      (order * (order - 1) * Math.log(Math.PI)) / 4,
    );
  });
});

/** The angle of the point (`other`, `input`), from -π to π. */
export const atan2 = binary("atan2", asFloat, scalarOp("atan2"));
/** `sqrt(input² + other²)`, without overflow. */
export const hypot = binary("hypot", floats, scalarOp("hypot"));
/** The magnitude of `input` with the sign of `other`. */
export const copysign = binary("copysign", asFloat, scalarOp("copysign"));
/** `input * log(other)`, which is 0 where `input` is 0. */
export const xlogy = binary("xlogy", asFloat, timesLog);
/** `input * 2 ** other`. */
export const ldexp = binary("ldexp", asFloat, (x, exponent) => P.mul(x, P.pointwise("exp2", exponent)));
