// The elementary functions of a complex node, from those of its parts.

import { magnitude } from "../pointwise/formulas.js";
import { type Node, P } from "../toolkit/index.js";

const { add, sub, mul, div, neg, where, complex, partsOf } = P;
const apply = P.pointwise;

const isOrigin = ([real, imaginary]: P.Parts): Node => P.and(P.eq(real, 0), P.eq(imaginary, 0));

/** `of` the parts. At 0, where it has no derivative, it is given the gradient 0. */
function awayFromOrigin(z: Node, of: (real: Node, imaginary: Node) => Node): Node {
  const [[real, imaginary], isZero] = [partsOf(z), isOrigin(partsOf(z))];
  return where(isZero, P.stopGradient(of(real, imaginary)), of(where(isZero, 1, real), imaginary));
}

export const abs = (z: Node): Node =>
  awayFromOrigin(z, (real, imaginary) => {
    const scale = P.scaleOf([real, imaginary]);
    const [x, y] = [div(real, scale), div(imaginary, scale)];
    const isInfinite = P.or(P.eq(magnitude(real), Infinity), P.eq(magnitude(imaginary), Infinity));
    return where(isInfinite, Infinity, mul(scale, apply("sqrt", add(mul(x, x), mul(y, y)))));
  });

export const angle = (z: Node): Node => awayFromOrigin(z, (real, imaginary) => apply("atan2", imaginary, real));

export const polar = (size: Node, turn: Node): Node =>
  complex(mul(size, apply("cos", turn)), mul(size, apply("sin", turn)));

/** `z` with `of` each part. */
export const partwise = (z: Node, of: (part: Node) => Node): Node => complex(...(partsOf(z).map(of) as P.Parts));

export function sgn(z: Node): Node {
  const size = abs(z);
  return partwise(z, (part) => where(P.eq(size, 0), 0, div(part, where(P.eq(size, 0), 1, size))));
}

export function exp(z: Node): Node {
  const [real, imaginary] = partsOf(z);
  return polar(apply("exp", real), imaginary);
}

export const log = (z: Node): Node => complex(apply("log", abs(z)), angle(z));

export const sqrt = (z: Node): Node => polar(apply("sqrt", abs(z)), mul(angle(z), 0.5));

/** `base ** exponent`. A power of 0 has no logarithm to go through. */
export function pow(base: Node, exponent: Node): Node {
  const isZero = isOrigin(partsOf(base));
  const ofZero = P.cast(isOrigin(partsOf(exponent)), base.dtype);
  return where(isZero, ofZero, exp(mul(log(where(isZero, 1, base)), exponent)));
}

/** `z ** exponent` for a whole exponent, by squaring. */
export function wholePower(z: Node, exponent: number): Node {
  if (exponent < 0) return div(1, wholePower(z, -exponent));
  if (exponent <= 1) return exponent === 0 ? P.fillLike(z, 1) : z;
  const half = wholePower(z, Math.floor(exponent / 2));
  return exponent % 2 ? mul(mul(half, half), z) : mul(half, half);
}

const timesI = (z: Node): Node => complex(neg(partsOf(z)[1]), partsOf(z)[0]);
const overI = (z: Node): Node => neg(timesI(z));

export function sinh(z: Node): Node {
  const [x, y] = partsOf(z);
  return complex(mul(apply("sinh", x), apply("cos", y)), mul(apply("cosh", x), apply("sin", y)));
}

export function cosh(z: Node): Node {
  const [x, y] = partsOf(z);
  return complex(mul(apply("cosh", x), apply("cos", y)), mul(apply("sinh", x), apply("sin", y)));
}

/** By the sum of two arguments, which stays finite where `sinh` and `cosh` overflow. */
export function tanh(z: Node): Node {
  const [x, y] = partsOf(z);
  const [t, cos, sin] = [apply("tanh", x), apply("cos", y), apply("sin", y)];
  return div(complex(mul(t, cos), sin), complex(cos, mul(t, sin)));
}

export const sin = (z: Node): Node => overI(sinh(timesI(z)));
export const cos = (z: Node): Node => cosh(timesI(z));
export const tan = (z: Node): Node => overI(tanh(timesI(z)));

export const sigmoid = (z: Node): Node => mul(add(tanh(mul(z, 0.5)), 1), 0.5);

export const squaredSize = (z: Node): Node => add(...(partsOf(z).map((part) => mul(part, part)) as P.Parts));

export const expm1 = (z: Node): Node => {
  const [x, y] = partsOf(z);
  const halfSine = apply("sin", mul(y, 0.5));
  const real = sub(mul(apply("expm1", x), apply("cos", y)), mul(mul(halfSine, halfSine), 2));
  return complex(real, mul(apply("exp", x), apply("sin", y)));
};
