// Operators that are `torch.special.name(…)`.

export {
  digamma,
  digamma as psi,
  erf,
  erfc,
  erfinv,
  exp2,
  expm1,
  lgamma as gammaln,
  log1p,
  logit,
  mvlgamma as multigammaln,
  sigmoid as expit,
  sinc,
  xlogy,
} from "./pointwise/analytic.js";
export * from "./pointwise/bessel.js";
export { i0 as modifiedBesselI0, i1 as modifiedBesselI1 } from "./pointwise/bessel.js";
export { igamma as gammainc, igammac as gammaincc, polygamma, zeta } from "./pointwise/gamma.js";
export * from "./pointwise/polynomials.js";
export * from "./pointwise/special.js";
export { round } from "./pointwise/unary.js";
export { logSoftmax, logsumexp, softmax } from "./reduction/softmax.js";
