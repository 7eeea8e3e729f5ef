// How the elements around a position count towards the value there.

import { range } from "../../base/arrays.js";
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
  return range(2 * radius).map((tap) => {
    const position = P.add(P.pointwise("floor", centre), tap + 1 - radius);
    return { position, weight: weight(tap < radius ? P.sub(centre, position) : P.sub(position, centre)) };
  });
}
