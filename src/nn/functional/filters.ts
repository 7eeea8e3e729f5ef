// How the elements around a position count towards the value there.

import { range } from "../../base/arrays.js";
import { isInfinite } from "../../ops/pointwise/formulas.js";
import { type Node, P } from "../../ops/toolkit/index.js";

/** How much a sample at some distance counts. Beyond `radius` it is 0. */
export interface Filter {
  readonly radius: number;
  readonly weight: (distance: Node) => Node;
}

export const TRIANGLE: Filter = { radius: 1, weight: (distance) => P.sub(1, distance) };

/** Keys' cubic, whose slope at a distance of 1 is `a`. */
export function cubic(a: number): Filter {
  const polynomial = (x: Node, [first, ...rest]: number[]) =>
    rest.reduce((sum, coefficient) => P.add(P.mul(sum, x), coefficient), P.fillLike(x, first));
  return {
    radius: 2,
    weight: (d) => P.where(P.le(d, 1), polynomial(d, [a + 2, -a - 3, 0, 1]), polynomial(d, [a, -5 * a, 8 * a, -4 * a])),
  };
}

export interface Tap {
  readonly position: Node;
  readonly weight: Node;
}

/** The whole positions within reach of `centre`. Where that is whole itself, the weights have their slope to its right. */
export function tapsAround(centre: Node, { radius, weight }: Filter): Tap[] {
  const whole = P.pointwise("floor", centre);
  // Far out, neighbouring positions are one number, so distances come from this.
  const fraction = P.where(isInfinite(centre), 0, P.sub(centre, whole));
  return range(2 * radius).map((tap) => {
    const offset = tap + 1 - radius;
    return {
      position: P.add(whole, offset),
      weight: weight(offset > 0 ? P.sub(offset, fraction) : P.sub(fraction, offset)),
    };
  });
}
