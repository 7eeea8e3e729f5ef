// The pointwise operators that are functions, methods and in-place methods, with their other names.

export * from "./analytic.js";
export {
  acos as arccos,
  acosh as arccosh,
  asin as arcsin,
  asinh as arcsinh,
  atan as arctan,
  atan2 as arctan2,
  atanh as arctanh,
} from "./analytic.js";
export { add, addcdiv, addcmul, lerp, mul, mul as multiply, sub, sub as subtract } from "./arithmetic.js";
export { i0 } from "./bessel.js";
export * from "./comparison.js";
export {
  clamp as clip,
  ge as greaterEqual,
  gt as greater,
  le as lessEqual,
  lt as less,
  ne as notEqual,
} from "./comparison.js";
export * from "./division.js";
export { div as divide } from "./division.js";
export { igamma, igammac } from "./gamma.js";
export * from "./logic.js";
export * from "./powers.js";
export { nextafter } from "./representation.js";
export {
  abs,
  abs as absolute,
  ceil,
  floor,
  frac,
  nanToNum,
  neg,
  neg as negative,
  relu,
  round,
  sgn,
  sign,
  trunc,
  trunc as fix,
} from "./unary.js";
