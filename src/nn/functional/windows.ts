// Windows that slide over the last dimensions of a tensor, however many those are.

import { range } from "../../base/arrays.js";
import { fail, M, type Node, P, requireThat, S, type Shape, type Size, type Tensor } from "../../ops/toolkit/index.js";
import type { IndexMap } from "../../sizes/index-map.js";
import { type Margins, padded } from "./padding.js";

/** How windows lie along one dimension. */
export interface Sliding {
  /** How many elements a window has. */
  readonly taps: Size;
  readonly stride: Size;
  readonly dilation: number;
  readonly margins: Margins;
}

/** An option with a number for each of `rank` dimensions, given that or one number for all. */
export function forEachDim<T extends Size>(name: string, given: readonly T[], rank: number, least = 0): T[] {
  if (given.length !== 1 && given.length !== rank)
    fail(S.message`${name} must be one number, or one for each of ${rank} dimensions, but is ${given}`);
  for (const value of given)
    requireThat(S.ge(value, least), S.message`${name} must be at least ${least}, but is ${given}`);
  return range(rank).map((dim) => given[dim % given.length]);
}

type Spacing = Record<"stride" | "padding" | "dilation", readonly number[]>;

/** Windows of the shape `taps`, from the options that PyTorch describes them with. */
export function slidingsOf(taps: Shape, { stride, padding, dilation }: Spacing): Sliding[] {
  const [strides, paddings, dilations] = [
    forEachDim("stride", stride, taps.length, 1),
    forEachDim("padding", padding, taps.length, 0),
    forEachDim("dilation", dilation, taps.length, 1),
  ];
  return taps.map((count, dim) => ({
    taps: count,
    stride: strides[dim],
    dilation: dilations[dim],
    margins: [paddings[dim], paddings[dim]],
  }));
}

/** Requires channels and `rank` further dimensions, after a batch or not. */
export function requireSpatial(input: Tensor, rank: number): void {
  if (input.ndim !== rank + 1 && input.ndim !== rank + 2)
    fail(
      S.message`input must have ${rank + 2} dimensions, or ${rank + 1} without a batch, but has shape ${input.sizes}`,
    );
}

/** The last `rank` sizes of an `outputSize`, which may also have those of all `ndim` dimensions. */
export function spatialSizes(outputSize: Shape, ndim: number, rank: number): Shape {
  if (![rank, ndim, rank + 2].includes(outputSize.length))
    fail(S.message`outputSize must have ${rank} or ${ndim} sizes, but is ${outputSize}`);
  return outputSize.slice(-rank);
}

/** The distance from a window's first element to just past its last. */
export const reachOf = ({ taps, dilation }: Sliding): Size => S.add(S.mul(S.sub(taps, 1), dilation), 1);

/** The least size along which `count` windows fit. */
export const extentCovered = (count: Size, sliding: Sliding): Size =>
  S.sub(S.add(S.mul(S.sub(count, 1), sliding.stride), reachOf(sliding)), S.sum(sliding.margins));

const withMargins = (length: Size, { margins }: Sliding): Size => S.sum([length, ...margins]);

/** How many windows fit along each of the dimensions `extents`. There must be at least one. */
export function countWindows(extents: Shape, slidings: readonly Sliding[]): Shape {
  const [rooms, reaches] = [slidings.map((sliding, dim) => withMargins(extents[dim], sliding)), slidings.map(reachOf)];
  return slidings.map(({ stride }, dim) => {
    const slack = S.sub(rooms[dim], reaches[dim]);
    requireThat(S.ge(slack, 0), S.message`a window of shape ${reaches} does not fit in the padded shape ${rooms}`);
    return S.add(S.floorDiv(S.max(slack, 0), stride), 1);
  });
}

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
export function windowsOf(x: Node, slidings: readonly Sliding[], outside: P.Scalar = 0): Node {
  const counts = countWindows(x.shape.slice(-slidings.length), slidings);
  const margins = slidings.map((sliding) => sliding.margins);
  return P.view(padded(x, margins, outside), windowMap(x.shape.slice(0, -slidings.length), counts, slidings));
}

/** The transpose of `windowsOf`: adds up the windows where they overlap, in dimensions of the sizes `extents`. */
export function overlapped(windows: Node, slidings: readonly Sliding[], extents: Shape): Node {
  const rank = slidings.length;
  const [leading, counts] = [windows.shape.slice(0, -2 * rank), windows.shape.slice(-2 * rank, -rank)];
  const shape = [...leading, ...slidings.map((sliding, dim) => withMargins(extents[dim], sliding))];
  const whole = P.spreadOver(P.fill(0, { ...windows, shape }), windowMap(leading, counts, slidings), windows);
  return slidings.reduce((x, { margins }, dim) => P.slice(x, leading.length + dim, margins[0], extents[dim]), whole);
}
