// A convolution's operands as Hopper's copy engine gathers them.

import { bytesPerElement } from "../../../../base/dtype.js";
import { allowsTf32 } from "../../../../device/precision.js";
import { ROW_BYTES, type TensorMap, type Windows } from "../../api/tensor-map.js";
import type { Pointer } from "../script.js";
import {
  CHANNEL,
  type Convolution,
  FIRST_AXIS,
  GROUP,
  OUTER,
  placeCounts,
  sizesOf,
  type View,
  vectorOf,
} from "./geometry.js";

/** What the engine takes with two axes: how far corners may lie from the edges, and taps from a corner. */
const [MAX_MARGIN, MAX_SHIFT, MAX_STRIDE] = [127, 255, 8];

const DIMS = [CHANNEL, FIRST_AXIS + 1, FIRST_AXIS, OUTER];

/** `view` with its groups side by side along `dim`. */
const joined = ({ shape, ...view }: View, dim: number): View => ({
  ...view,
  shape: shape.with(GROUP, 1).with(dim, shape[dim] * shape[GROUP]),
});

function mapOf({ dtype, slot, offset, shape, strides }: View, box: TensorMap["box"]): Pointer {
  const map = {
    elementBytes: bytesPerElement(dtype),
    isTf32: dtype === "float32" && allowsTf32(),
    sizes: DIMS.map((dim) => shape[dim]),
    strides: DIMS.slice(1).map((dim) => (shape[dim] === 1 ? vectorOf(dtype) : strides[dim])),
    box,
  };
  return { slot, offset, map };
}

/** How far each window's last tap is from its first. */
const reachesOf = ({ weight, axes }: Convolution): number[] =>
  sizesOf(weight).map((taps, d) => (taps - 1) * axes[d].dilation);

/** Where the first place's window starts in the source. If `work` is transposed, the least such pixel of any phase. */
export const firstCornerOf = (work: Convolution): number[] =>
  reachesOf(work).map((reach, d) => {
    const { stride, before } = work.axes[d];
    return work.isTransposed ? Math.ceil((before - reach) / stride) : -before;
  });

function windowsOf(work: Convolution, count: number): Windows {
  const [first, places, sizes] = [firstCornerOf(work), placeCounts(work), sizesOf(work.source)];
  const strides = work.axes.map(({ stride }) => (work.isTransposed ? 1 : stride));
  const last = first.map((corner, d) => corner + (places[d] - 1) * strides[d] - (sizes[d] - 1));
  return { count, first: first.reverse(), last: last.reverse(), strides: strides.reverse() };
}

function isPlain({ shape, strides }: View, dim: number): boolean {
  const joins = shape[GROUP] === 1 || (shape[dim] > 1 && strides[GROUP] === shape[dim] * strides[dim]);
  return joins && shape.every((size, each) => size === 1 || size * strides[each] > 0);
}

/** Whether the source of `work` and an `other` tensor, with its outputs along `dim`, can have maps. Both start at vectors. */
export function isMappable(work: Convolution, other: View, dim: number): boolean {
  const { dtype, shape } = work.source;
  // A box must not reach into the next group.
  if (shape[GROUP] > 1 && (shape[CHANNEL] * bytesPerElement(dtype)) % ROW_BYTES !== 0) return false;
  if (work.axes.length !== 2 || !isPlain(work.source, CHANNEL) || !isPlain(other, dim)) return false;
  const { first, last, strides } = windowsOf(work, 0);
  return (
    [...first, ...last].every((margin) => Math.abs(margin) <= MAX_MARGIN) &&
    reachesOf(work).every((reach) => reach < MAX_SHIFT) &&
    strides.every((stride) => stride <= MAX_STRIDE)
  );
}

/** A box is one tap of `count` windows. */
export const windowsMap = (work: Convolution, count: number): Pointer =>
  mapOf(joined(work.source, CHANNEL), windowsOf(work, count));

/** A box is `count` pixels, across rows and examples. */
export const pixelsMap = (view: View, count: number): Pointer =>
  mapOf(joined(view, CHANNEL), { count, first: [0, 0], last: [0, 0], strides: [1, 1] });

/** A box is one tap of `count` outputs. */
export const weightMap = (weight: View, count: number): Pointer =>
  mapOf(joined(weight, OUTER), [ROW_BYTES / bytesPerElement(weight.dtype), 1, 1, count]);
