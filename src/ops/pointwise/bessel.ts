// Bessel functions and their kin. Each is its power series near 0, and far out its asymptotic series or an integral, with
// as many terms as the dtype needs. Each branch sees only arguments that are safe for it.

import { range } from "../../base/arrays.js";
import { type Node, P } from "../toolkit/index.js";
import { asFloat, unary } from "./define.js";
import { byPrecision, horner, magnitude, piecewise, square } from "./formulas.js";

const EULER_GAMMA = 0.5772156649015329;

const exp = (x: Node): Node => P.pointwise("exp", x);
const sqrt = (x: Node): Node => P.pointwise("sqrt", x);

type Order = 0 | 1;

/** The sum over `k` of `weight(k) qᵏ / (k! (order + 1)ₖ)`. Its terms are nested, since they would vanish in float32. */
function powerSeries(q: Node, order: number, terms: number, weight = (_k: number) => 1): Node {
  const nest = (rest: Node, k: number) => P.add(P.mul(rest, P.mul(q, 1 / ((k + 1) * (k + 1 + order)))), weight(k));
  return range(terms).reduceRight(nest, P.fillLike(q, weight(terms)));
}

/** With `sign` 1 the series of `I`, and with -1 that of `J`. */
function firstKind(x: Node, order: Order, sign: number, terms: number, weight?: (k: number) => number): Node {
  const series = powerSeries(P.mul(square(x), sign / 4), order, terms, weight);
  return order === 0 ? series : P.mul(series, P.mul(x, 0.5));
}

/** With `sign` 1 the series of `K`, and with -1 that of `-π Y / 2`. */
function secondKind(x: Node, order: Order, sign: number, terms: number): Node {
  const harmonic = (k: number) => range(k).reduce((sum, i) => sum + 1 / (i + 1), 0);
  const weighted = firstKind(x, order, sign, terms, (k) => (harmonic(k) + harmonic(k + order)) / 2 - EULER_GAMMA);
  const rest = P.sub(weighted, P.scaledBy(firstKind(x, order, sign, terms), P.pointwise("log", P.mul(x, 0.5))));
  return P.where(P.lt(x, 0), Number.NaN, order === 0 ? rest : P.sub(P.div(1, x), P.mul(rest, sign)));
}

/** The coefficients of Hankel's asymptotic series. */
function hankelCoefficients(order: number, terms: number): number[] {
  const coefficients = [1];
  for (let k = 1; k < terms; k++)
    coefficients.push((coefficients[k - 1] * (4 * order ** 2 - (2 * k - 1) ** 2)) / (8 * k));
  return coefficients;
}

/** Where an oscillating function changes series. Both have their greatest error there. */
const turningPoint = (x: Node): number => byPrecision(x, 6, 13);
const nearTerms = (x: Node): number => byPrecision(x, 14, 30);

/** Hankel's `P cos(x - phase) - Q sin(x - phase)`. The phase is applied by a rotation, as `x - phase` would be rounded. */
function oscillation(x: Node, order: number, phase: number): Node {
  const coefficients = hankelCoefficients(order, 2 * turningPoint(x));
  const part = (parity: number) =>
    horner(
      P.div(-1, square(x)),
      coefficients.filter((_, k) => k % 2 === parity),
    );
  const [p, q] = [part(0), P.div(part(1), x)];
  const mixed = (a: number, b: number) => P.add(P.mul(p, a), P.mul(q, b));
  const [cos, sin] = [Math.cos(phase), Math.sin(phase)];
  return P.add(P.mul(mixed(cos, sin), P.pointwise("cos", x)), P.mul(mixed(sin, -cos), P.pointwise("sin", x)));
}

const wave = (x: Node, order: Order, quarterTurns: number): Node =>
  P.mul(oscillation(x, order, ((order + quarterTurns + 0.5) * Math.PI) / 2), sqrt(P.div(2 / Math.PI, x)));

/** An even function of order 0 or an odd one of order 1, from its values at magnitudes. */
const withParity = (x: Node, order: Order, value: Node): Node =>
  order === 0 ? value : P.where(P.lt(x, 0), P.neg(value), value);

/** Unlike `abs`, it has a slope at 0. */
const folded = (x: Node): Node => P.where(P.lt(x, 0), P.neg(x), x);

function besselJ(x: Node, order: Order): Node {
  const near = (small: Node) => firstKind(small, order, -1, nearTerms(x));
  return withParity(
    x,
    order,
    piecewise(folded(x), turningPoint(x), near, (large) => wave(large, order, 0)),
  );
}

const besselY = (x: Node, order: Order): Node =>
  piecewise(
    x,
    turningPoint(x),
    (small) => P.mul(secondKind(small, order, -1, nearTerms(x)), -2 / Math.PI),
    (large) => wave(large, order, 1),
  );

/** `I`, or if it `isScaled` `exp(-|x|) I`. */
function besselI(x: Node, order: Order, isScaled: boolean): Node {
  const near = (small: Node) =>
    P.mul(firstKind(small, order, 1, byPrecision(x, 18, 36)), isScaled ? exp(P.neg(small)) : 1);
  const far = (large: Node) => {
    const series = horner(P.div(-1, large), hankelCoefficients(order, byPrecision(x, 9, 26)));
    return P.mul(P.div(series, P.mul(sqrt(large), Math.sqrt(2 * Math.PI))), isScaled ? 1 : exp(large));
  };
  return withParity(x, order, piecewise(folded(x), byPrecision(x, 10, 20), near, far));
}

/** `I₁(x) / x`, from the former. */
const overArgument = (value: Node, x: Node): Node => P.where(P.eq(x, 0), 0.5, P.div(value, P.where(P.eq(x, 0), 1, x)));

const plainI0 = P.pointwiseComposite(
  "i0",
  (x) => besselI(x, 0, false),
  (cotangent, _, x): Node => P.scaledBy(cotangent, plainI1(x)),
);
const plainI1 = P.pointwiseComposite(
  "i1",
  (x) => besselI(x, 1, false),
  (cotangent, y, x): Node => P.scaledBy(cotangent, P.sub(plainI0(x), overArgument(y, x))),
);
const scaledI0 = P.pointwiseComposite(
  "i0e",
  (x) => besselI(x, 0, true),
  (cotangent, y, x): Node => P.mul(cotangent, P.sub(scaledI1(x), P.mul(P.sign(x), y))),
);
const scaledI1 = P.pointwiseComposite(
  "i1e",
  (x) => besselI(x, 1, true),
  (cotangent, y, x): Node => P.mul(cotangent, P.sub(scaledI0(x), P.add(magnitude(y), overArgument(y, x)))),
);

/** The trapezoid rule is used from here on. */
const K_TURNING_POINT = 2;

/**
 * `exp(x) K(x)`, which is the integral of `2 exp(-u²) cosh(order t) / sqrt(2 x + u²)` over positive `u`, where
 * `cosh t = 1 + u² / x`. On such a bell the trapezoid rule converges exponentially.
 */
function scaledKFar(x: Node, order: number): Node {
  const [step, points] = byPrecision(x, [0.55, 8], [0.3, 21]);
  const term = (u: number) => {
    const cosh = P.add(P.div(u * u, x), 1);
    const factor = order === 1 ? cosh : order === 0 ? 1 : P.pointwise("cosh", P.mul(P.pointwise("acosh", cosh), order));
    const bell = P.div(Math.SQRT2 * step * Math.exp(-u * u), sqrt(P.add(x, (u * u) / 2)));
    return P.mul(bell, factor);
  };
  return range(points)
    .map((i) => term((i + 0.5) * step))
    .reduceRight(P.add);
}

const besselK = (x: Node, order: Order, isScaled: boolean): Node =>
  piecewise(
    x,
    K_TURNING_POINT,
    (small) => P.mul(secondKind(small, order, 1, byPrecision(x, 7, 13)), isScaled ? exp(small) : 1),
    (large) => P.mul(scaledKFar(large, order), isScaled ? 1 : exp(P.neg(large))),
  );

/** `Ai(0)` and `-Ai′(0)`. */
const [AIRY_VALUE, AIRY_SLOPE] = [0.3550280538878172, 0.2588194037928068];

function airy(x: Node): Node {
  const phaseOf = (size: Node) => P.mul(P.mul(size, sqrt(size)), 2 / 3);
  const sizeAt = (phase: number) => (1.5 * phase) ** (2 / 3);
  const near = (small: Node) => {
    const series = (order: number) => powerSeries(P.mul(P.mul(square(small), small), 1 / 9), order, nearTerms(x));
    return P.sub(P.mul(series(-1 / 3), AIRY_VALUE), P.mul(P.mul(series(1 / 3), small), AIRY_SLOPE));
  };
  const waving = (size: Node) =>
    P.div(oscillation(phaseOf(size), 1 / 3, Math.PI / 4), P.mul(sqrt(sqrt(size)), Math.sqrt(Math.PI)));
  const decaying = (size: Node) =>
    P.mul(
      P.mul(scaledKFar(phaseOf(size), 1 / 3), exp(P.neg(phaseOf(size)))),
      P.div(sqrt(size), Math.PI * Math.sqrt(3)),
    );
  const left = (rest: Node) => piecewise(P.neg(rest), sizeAt(turningPoint(x)), (size) => near(P.neg(size)), waving);
  return piecewise(x, sizeAt(K_TURNING_POINT), left, decaying);
}

/** The modified Bessel function of the first kind and of order 0. */
export const i0 = unary("i0", asFloat, plainI0);
/** The modified Bessel function of the first kind and of order 1. */
export const i1 = unary("i1", asFloat, plainI1);
/** `exp(-|input|) * i0(input)`, without overflow. */
export const i0e = unary("i0e", asFloat, scaledI0);
/** `exp(-|input|) * i1(input)`, without overflow. */
export const i1e = unary("i1e", asFloat, scaledI1);
/** The Bessel function of the first kind and of order 0. */
export const besselJ0 = unary("besselJ0", asFloat, (x) => besselJ(x, 0));
/** The Bessel function of the first kind and of order 1. */
export const besselJ1 = unary("besselJ1", asFloat, (x) => besselJ(x, 1));
/** The Bessel function of the second kind and of order 0. */
export const besselY0 = unary("besselY0", asFloat, (x) => besselY(x, 0));
/** The Bessel function of the second kind and of order 1. */
export const besselY1 = unary("besselY1", asFloat, (x) => besselY(x, 1));
/** The modified Bessel function of the second kind and of order 0. */
export const modifiedBesselK0 = unary("modifiedBesselK0", asFloat, (x) => besselK(x, 0, false));
/** The modified Bessel function of the second kind and of order 1. */
export const modifiedBesselK1 = unary("modifiedBesselK1", asFloat, (x) => besselK(x, 1, false));
/** `exp(input) * modifiedBesselK0(input)`, without underflow. */
export const scaledModifiedBesselK0 = unary("scaledModifiedBesselK0", asFloat, (x) => besselK(x, 0, true));
/** `exp(input) * modifiedBesselK1(input)`, without underflow. */
export const scaledModifiedBesselK1 = unary("scaledModifiedBesselK1", asFloat, (x) => besselK(x, 1, true));
/** The Airy function of the first kind. */
export const airyAi = unary("airyAi", asFloat, airy);

/** `sin(input) / input`, which is 1 at 0. */
export const sphericalBesselJ0 = unary("sphericalBesselJ0", asFloat, (x) =>
  piecewise(
    folded(x),
    0.5,
    (small) => powerSeries(P.mul(square(small), -1 / 4), 0.5, byPrecision(x, 4, 7)),
    (large) => P.where(P.eq(large, Infinity), 0, P.div(P.pointwise("sin", large), large)),
  ),
);
