// Sliding windows from an operator's options, which are checked.

import { range } from "../../base/arrays.js";
import { reachOf, type Sliding, windowed, withMargins } from "../../composites/windows.js";
import {
  fail,
  type Node,
  type P,
  requireThat,
  S,
  type Shape,
  type Size,
  type Tensor,
} from "../../ops/toolkit/index.js";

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

/** How many windows fit along each of the dimensions `extents`. There must be at least one. */
export function countWindows(extents: Shape, slidings: readonly Sliding[]): Shape {
  const [paddedShape, reaches] = [
    slidings.map((sliding, dim) => withMargins(extents[dim], sliding)),
    slidings.map(reachOf),
  ];
  return slidings.map(({ stride }, dim) => {
    const slack = S.sub(paddedShape[dim], reaches[dim]);
    requireThat(
      S.ge(slack, 0),
      S.message`a window of shape ${reaches} does not fit in the padded shape ${paddedShape}`,
    );
    return S.add(S.floorDiv(S.max(slack, 0), stride), 1);
  });
}

/** `[...leading, ...extents]` as `[...leading, ...counts, ...taps]`, with `outside` in the margins. */
export const windowsOf = (x: Node, slidings: readonly Sliding[], outside: P.Scalar = 0): Node =>
  windowed(x, slidings, countWindows(x.shape.slice(-slidings.length), slidings), outside);
