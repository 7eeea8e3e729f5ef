// Functions that the derivatives of scalar operations are made of, and that operators use too.

import type { Node } from "../ir/node.js";
import { pointwiseComposite } from "./composite.js";
import { add, and, cast, div, eq, le, lt, mul, neg, pointwise, sub, where } from "./pointwise.js";

export const square = (x: Node): Node => mul(x, x);

export const sign = (x: Node): Node => sub(cast(lt(0, x), x.dtype), cast(lt(x, 0), x.dtype));

/** `exp(-|x|)`. Unlike `abs`, it takes one side at 0, so that the smooth functions made of it have a slope there. */
export const decay = (x: Node): Node => pointwise("exp", where(lt(x, 0), x, neg(x)));

export const logistic = (x: Node): Node => div(where(lt(x, 0), decay(x), 1), add(decay(x), 1));

/** `a - b`, but 0 for equal infinities too. */
export const lead = (a: Node, b: Node): Node => where(and(eq(a, b), eq(pointwise("abs", a), Infinity)), 0, sub(a, b));

/** `change * slope`, but 0 where `change` is, even if the slope is not finite. */
export const scaledBy = pointwiseComposite(
  "scaledBy",
  (change, slope) => where(eq(change, 0), 0, mul(change, slope)),
  (cotangent, _, __, slope): Node => scaledBy(cotangent, slope),
  (cotangent, _, change): Node => scaledBy(change, cotangent),
);

/** `a / hypot(a, b)`. The quotient rule would cancel where `a` is far the greater. */
export const cosine = pointwiseComposite(
  "cosine",
  (a, b) => div(a, pointwise("hypot", a, b)),
  (cotangent, _, a, b): Node => mul(cotangent, div(square(cosine(b, a)), pointwise("hypot", a, b))),
  (cotangent, y, a, b): Node => mul(cotangent, div(neg(mul(y, cosine(b, a))), pointwise("hypot", a, b))),
);

/** The Bernoulli numbers B₂, B₄, … of the asymptotic series, which hold from about `SHIFT` on. */
export const BERNOULLI = [1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6];
const SHIFT = 10;

/** What the gamma function's logarithmic derivatives are computed from. A negative `x` is reflected to `z`. */
function reflection(x: Node) {
  const isReflected = le(x, 0);
  const z = where(isReflected, sub(1, x), x);
  const far = add(z, SHIFT);
  const r = div(1, square(far));
  return {
    isReflected,
    far,
    steps: Array.from({ length: SHIFT }, (_, k) => div(1, add(z, k))),
    // The distance from the nearest pole is exact, and keeps the sign of a zero.
    angle: mul(where(isReflected, where(eq(x, 0), x, sub(x, pointwise("rint", x))), 0.5), Math.PI),
    series: (weight: (order: number) => number) =>
      BERNOULLI.reduceRight((rest, b, k) => mul(r, add(rest, b * weight(2 * k + 2))), mul(r, 0)),
  };
}

function trigamma(x: Node): Node {
  const { isReflected, far, steps, angle, series } = reflection(x);
  const corrections = series(() => 1);
  const tail = div(add(add(corrections, div(0.5, far)), 1), far);
  const value = steps.map(square).reduceRight(add, tail);
  return where(isReflected, sub(square(div(Math.PI, pointwise("sin", angle))), value), value);
}

export const digamma = pointwiseComposite(
  "digamma",
  (x) => {
    const { isReflected, far, steps, angle, series } = reflection(x);
    const corrections = series((order) => 1 / order);
    const tail = sub(sub(pointwise("log", far), div(0.5, far)), corrections);
    const value = steps.reduceRight(sub, tail);
    const isPole = and(lt(x, 0), eq(angle, 0));
    return where(isPole, Number.NaN, where(isReflected, sub(value, div(Math.PI, pointwise("tan", angle))), value));
  },
  (cotangent, _, x) => scaledBy(cotangent, trigamma(x)),
);
