// The gamma function's relatives: the zeta function, the polygamma functions and the incomplete gamma functions.

import { range } from "../../base/arrays.js";
import { UsageError } from "../../base/errors.js";
import { definePointwise, elementwise, fail, type Node, P, param, type Tensor } from "../toolkit/index.js";
import { asFloat, binary, floats } from "./define.js";
import { byPrecision, horner, magnitude, piecewise, square } from "./formulas.js";

const exp = (x: Node): Node => P.pointwise("exp", x);
const log = (x: Node): Node => P.pointwise("log", x);

const factorial = (n: number): number => range(n).reduce((product, k) => product * (k + 1), 1);

/** As in PyTorch, only the second operand of these has one. */
const noDerivative =
  (name: string): P.Pullback =>
  () => {
    throw new UsageError(`${name} has no derivative in its first operand`);
  };

/** So many terms of the zeta function are added one by one, before the Euler-Maclaurin formula takes over. */
const DIRECT_TERMS = 10;

/** The sum of `(q + k) ** -s` over all `k`, for a positive `q`. */
function powerSum(s: Node, q: Node): Node {
  const power = (base: Node) => P.pointwise("pow", base, P.neg(s));
  const far = P.add(q, DIRECT_TERMS);
  const nest = (rest: Node, bernoulli: number, k: number) => {
    const growth = P.div(P.mul(P.add(s, 2 * k + 1), P.add(s, 2 * k + 2)), square(far));
    return P.add(P.mul(rest, growth), bernoulli / factorial(2 * k + 2));
  };
  const corrections = P.BERNOULLI.slice(0, byPrecision(s, 3, 7)).reduceRight(nest, P.fillLike(s, 0));
  const tail = P.add(P.add(P.div(far, P.sub(s, 1)), 0.5), P.mul(corrections, P.div(s, far)));
  return range(DIRECT_TERMS).reduceRight((sum, k) => P.add(sum, power(P.add(q, k))), P.scaledBy(power(far), tail));
}

const isWhole = (x: Node): Node => P.eq(P.pointwise("floor", x), x);

const hurwitzZeta = P.pointwiseComposite(
  "zeta",
  (s, q) => {
    // The terms at negative points are those from one positive point on, less those from another.
    const [isNegative, fraction] = [P.lt(q, 0), P.sub(q, P.pointwise("floor", q))];
    const mirrored = P.sub(powerSum(s, P.sub(P.pointwise("ceil", q), q)), powerSum(s, P.sub(1, q)));
    const signed = P.where(isWhole(P.mul(s, 0.5)), mirrored, P.neg(mirrored));
    const sum = powerSum(s, P.where(isNegative, fraction, q));
    const value = P.where(isNegative, P.where(isWhole(s), P.add(sum, signed), Number.NaN), sum);
    const isPole = P.or(P.eq(s, 1), P.and(P.le(q, 0), isWhole(q)));
    // PyTorch takes no limits at infinity.
    const isEndless = P.and(P.lt(1, P.pointwise("min", s, q)), P.eq(P.pointwise("max", s, q), Infinity));
    return P.where(P.or(P.lt(s, 1), isEndless), Number.NaN, P.where(isPole, Infinity, value));
  },
  noDerivative("zeta"),
  (cotangent, _, s, q): Node => P.scaledBy(cotangent, P.mul(P.neg(s), hurwitzZeta(P.add(s, 1), q))),
);

/** The Hurwitz zeta function: the sum of `(other + k) ** -input` over all `k` from 0 on. */
export const zeta = binary("zeta", asFloat, hurwitzZeta);

function polygammaOf(n: number, input: Tensor): Tensor {
  if (n < 0) fail(`n can't be negative, but is ${n}`, RangeError);
  return elementwise([input], asFloat(input.dtype), (x) =>
    n === 0 ? P.digamma(x) : P.mul(hurwitzZeta(n + 1, x), (n % 2 ? 1 : -1) * factorial(n)),
  );
}

/** The `n`-th derivative of `digamma`. */
export const polygamma = definePointwise(
  "polygamma",
  [param.int("n"), param.tensor("input")],
  (n, input): Tensor => polygammaOf(n, input),
);

/** The `n`-th derivative of `digamma`. */
export const polygammaMethod = definePointwise(
  "polygamma",
  [param.tensor("input"), param.int("n")],
  (input, n): Tensor => polygammaOf(n, input),
);

/** `exp(x) - 1 - x`, without cancellation near 0. */
function beyondTangent(x: Node): Node {
  const series = horner(
    x,
    range(byPrecision(x, 6, 12)).map((k) => 1 / factorial(k + 2)),
  );
  return P.where(P.lt(magnitude(x), 0.25), P.mul(square(x), series), P.sub(P.pointwise("expm1", x), x));
}

/** `xᵃ exp(-x) / Γ(a)`. For a large `a` the logarithms of those would cancel, so it is taken relative to its peak. */
function gammaWeight(a: Node, x: Node): Node {
  const direct = (small: Node) => exp(P.sub(P.sub(P.mul(small, log(x)), x), P.pointwise("lgamma", small)));
  const byStirling = (large: Node) => {
    const excess = P.div(P.sub(x, large), large);
    const distance = P.where(P.lt(excess, -0.5), log(P.div(x, large)), P.pointwise("log1p", excess));
    const coefficients = P.BERNOULLI.map((bernoulli, k) => bernoulli / ((2 * k + 1) * (2 * k + 2)));
    const correction = P.div(horner(P.div(1, square(large)), coefficients), large);
    const peak = P.pointwise("sqrt", P.div(large, 2 * Math.PI));
    return P.mul(peak, exp(P.neg(P.add(P.mul(large, beyondTangent(distance)), correction))));
  };
  return piecewise(a, 10, direct, byStirling);
}

/**
 * The gamma integral from `x` to the end that lies away from its peak, over `gammaWeight`. With `t = x exp(±s)` its
 * integrand falls from 1, and a double exponential rule takes the same points for every `a`, where a series or a
 * continued fraction would need more terms the greater `a` is.
 */
function tailIntegral(a: Node, x: Node): Node {
  const [step, first, points] = byPrecision(x, [1 / 6, -3, 38], [1 / 14, -3.7, 108]);
  const [shape, last] = [[...x.shape, points], x.shape.length];
  const spread = (each: Node) => P.broadcastAlong(each, shape, [last]);
  const u = P.add(P.mul(P.cast(P.iotaAlong({ shape, device: x.device }, last), x.dtype), step), first);
  const slope = magnitude(P.sub(a, x));
  const width = P.div(1, P.add(slope, P.pointwise("sqrt", x)));
  const s = P.mul(spread(width), exp(P.sub(u, exp(P.neg(u)))));
  const curve = beyondTangent(P.where(spread(P.lt(x, a)), P.neg(s), s));
  const integrand = exp(P.neg(P.add(P.mul(spread(slope), s), P.mul(spread(x), curve))));
  return P.mul(P.reduce("add", P.mul(P.mul(integrand, s), P.add(exp(P.neg(u)), 1)), [last]), step);
}

/** The power series is used up to here. */
const SERIES_LIMIT = 2;

function incompleteGamma(a: Node, x: Node, isUpper: boolean): Node {
  const series = (small: Node) =>
    range(byPrecision(x, 15, 25)).reduceRight(
      (rest, k) => P.div(P.add(P.mul(rest, small), 1), P.add(a, k)),
      P.fillLike(x, 0),
    );
  const tail = P.mul(
    gammaWeight(a, x),
    piecewise(x, SERIES_LIMIT, series, (large) => tailIntegral(a, large)),
  );
  const isLowerTail = P.or(P.le(x, SERIES_LIMIT), P.lt(x, a));
  const value = P.where(isUpper ? P.not(isLowerTail) : isLowerTail, tail, P.sub(1, tail));
  const [isEmpty, isFull] = [P.or(P.eq(x, 0), P.eq(a, Infinity)), P.or(P.eq(a, 0), P.eq(x, Infinity))];
  const isDefined = P.and(P.and(P.le(0, a), P.le(0, x)), P.not(P.and(isEmpty, isFull)));
  return P.where(isDefined, P.where(isEmpty, Number(isUpper), P.where(isFull, Number(!isUpper), value)), Number.NaN);
}

function gammaDensity(a: Node, x: Node): Node {
  const atZero = P.pointwise("pow", 0, P.sub(a, 1));
  const inside = P.where(P.eq(x, 0), 1, x);
  return P.where(P.eq(x, 0), atZero, P.div(gammaWeight(a, inside), inside));
}

const incomplete = (name: string, isUpper: boolean) =>
  binary(
    name,
    floats,
    P.pointwiseComposite(
      name,
      (a, x) => incompleteGamma(a, x, isUpper),
      noDerivative(name),
      (cotangent, _, a, x) => P.scaledBy(isUpper ? P.neg(cotangent) : cotangent, gammaDensity(a, x)),
    ),
  );

/** The regularized lower incomplete gamma function: the chance that a gamma variable of shape `input` is below `other`. */
export const igamma = incomplete("igamma", false);

/** `1 - igamma(input, other)`, accurate in the upper tail. */
export const igammac = incomplete("igammac", true);
