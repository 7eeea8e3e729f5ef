// Windows that slide over the last dimensions of a tensor, however many those are.

import type { Node } from "../ir/node.js";
import * as P from "../primitives/index.js";
import type { Shape, Size } from "../sizes/index.js";
import * as S from "../sizes/index.js";
import type { IndexMap } from "../sizes/index-map.js";
import * as M from "../sizes/index-map.js";

/** How many elements are added at the two ends of a dimension. A negative number removes some. */
export type Margins = readonly [before: Size, after: Size];

export function cropped(x: Node, dim: number, [before, after]: Margins): Node {
  const [start, end] = [S.max(S.neg(before), 0), S.add(x.shape[dim], S.min(after, 0))];
  return P.slice(x, dim, start, S.sub(end, start));
}

/** `x` with `value` around its last dimensions, one for each of `margins`. */
export function padded(x: Node, margins: readonly Margins[], value: P.Scalar = 0): Node {
  const first = x.shape.length - margins.length;
  return margins.reduce((inner, ends, i) => {
    const [dim, kept] = [first + i, cropped(inner, first + i, ends)];
    const [before, after] = ends.map((width) =>
      P.fill(value, { ...kept, shape: kept.shape.with(dim, S.max(width, 0)) }),
    );
    return P.concat([before, kept, after], dim);
  }, x);
}

/** How windows lie along one dimension. */
export interface Sliding {
  /** How many elements a window has. */
  readonly taps: Size;
  readonly stride: Size;
  readonly dilation: number;
  readonly margins: Margins;
}

/** The distance from a window's first element to just past its last. */
export const reachOf = ({ taps, dilation }: Sliding): Size => S.add(S.mul(S.sub(taps, 1), dilation), 1);

/** The least size along which `count` windows fit. */
export const extentCovered = (count: Size, sliding: Sliding): Size =>
  S.sub(S.add(S.mul(S.sub(count, 1), sliding.stride), reachOf(sliding)), S.sum(sliding.margins));

export const withMargins = (length: Size, { margins }: Sliding): Size => S.sum([length, ...margins]);

/** The view of a padded tensor whose sizes are `leading`, then `counts`, then the taps. */
function windowMap(leading: Shape, counts: Shape, slidings: readonly Sliding[]): IndexMap {
  const rank = leading.length + slidings.length;
  return {
    shape: [...leading, ...counts, ...slidings.map(({ taps }) => taps)],
    offsets: M.along(rank, -1),
    steps: [
      ...leading.map((_, dim) => M.along(rank, dim)),
      ...slidings.map(({ stride }, dim) => M.along(rank, leading.length + dim, stride)),
      ...slidings.map(({ dilation }, dim) => M.along(rank, leading.length + dim, dilation)),
    ],
  };
}

/** `[...leading, ...extents]` as `[...leading, ...counts, ...taps]`, with `outside` in the margins. */
export function windowed(x: Node, slidings: readonly Sliding[], counts: Shape, outside: P.Scalar = 0): Node {
  const margins = slidings.map((sliding) => sliding.margins);
  return P.view(padded(x, margins, outside), windowMap(x.shape.slice(0, -slidings.length), counts, slidings));
}

/** The transpose of `windowed`: adds up the windows where they overlap, in dimensions of the sizes `extents`. */
export function overlapped(windows: Node, slidings: readonly Sliding[], extents: Shape): Node {
  const rank = slidings.length;
  const [leading, counts] = [windows.shape.slice(0, -2 * rank), windows.shape.slice(-2 * rank, -rank)];
  const shape = [...leading, ...slidings.map((sliding, dim) => withMargins(extents[dim], sliding))];
  const whole = P.spreadOver(P.fill(0, { ...windows, shape }), windowMap(leading, counts, slidings), windows);
  return slidings.reduce((x, { margins }, dim) => P.slice(x, leading.length + dim, margins[0], extents[dim]), whole);
}
