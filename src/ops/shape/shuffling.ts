// Copies that deal channels out among themselves, or over blocks of pixels.

import { range } from "../../base/arrays.js";
import {
  defineOperator,
  fail,
  nodeOf,
  P,
  param,
  requireThat,
  S,
  type Shape,
  type Tensor,
  tensorOf,
} from "../toolkit/index.js";

function requireImages(input: Tensor, name: string, factor: number): void {
  if (input.ndim < 3) fail(S.message`input must have at least 3 dimensions, but has shape ${input.sizes}`);
  if (factor < 1) fail(`${name} must be positive, but is ${factor}`, RangeError);
}

function divided(size: S.Size, parts: number, what: string): S.Size {
  requireThat(S.eq(S.mod(size, parts), 0), S.message`${what}, ${size}, must be a multiple of ${parts}`);
  return S.floorDiv(size, parts);
}

/** Splits the last dimensions of `input` into `parts`, puts those in `order`, and merges them into `merged`. */
function regrouped(input: Tensor, parts: Shape, order: readonly number[], merged: Shape): Tensor {
  const leading = input.sizes.slice(0, -merged.length);
  const split = P.reshape(nodeOf(input), [...leading, ...parts]);
  const moved = P.permute(split, [...range(leading.length), ...order.map((dim) => dim + leading.length)]);
  return tensorOf(P.reshape(moved, [...leading, ...merged]));
}

/** Makes `[..., channels * r * r, height, width]` into `[..., channels, height * r, width * r]`. */
export const pixelShuffle = defineOperator(
  "pixelShuffle",
  [param.tensor("input"), param.int("upscaleFactor")],
  (input, upscaleFactor): Tensor => {
    requireImages(input, "upscaleFactor", upscaleFactor);
    const [r, [all, height, width]] = [upscaleFactor, input.sizes.slice(-3)];
    const channels = divided(all, r * r, "the number of channels");
    const merged = [channels, S.mul(height, r), S.mul(width, r)];
    return regrouped(input, [channels, r, r, height, width], [0, 3, 1, 4, 2], merged);
  },
);

/** The inverse of `pixelShuffle`. */
export const pixelUnshuffle = defineOperator(
  "pixelUnshuffle",
  [param.tensor("input"), param.int("downscaleFactor")],
  (input, downscaleFactor): Tensor => {
    requireImages(input, "downscaleFactor", downscaleFactor);
    const [r, [channels, rows, columns]] = [downscaleFactor, input.sizes.slice(-3)];
    const [height, width] = [divided(rows, r, "the height"), divided(columns, r, "the width")];
    return regrouped(input, [channels, height, r, width, r], [0, 2, 4, 1, 3], [S.mul(channels, r * r), height, width]);
  },
);

/** Divides the channels of `[batch, channels, ...]` into `groups`, and takes one from each in turn. */
export const channelShuffle = defineOperator(
  "channelShuffle",
  [param.tensor("input"), param.int("groups")],
  (input, groups): Tensor => {
    requireImages(input, "groups", groups);
    const [, channels, ...extents] = input.sizes;
    const parts = [groups, divided(channels, groups, "the number of channels"), S.product(extents)];
    return regrouped(input, parts, [1, 0, 2], [channels, ...extents]);
  },
);
