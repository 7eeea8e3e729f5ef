// What a vector loop asks the cache for ahead of its use. The processor's own guesses stop at the end of each page.

import { bytesPerElement } from "../../../base/dtype.js";
import type { Access, Axis, Kernel, Loop, Statement } from "../../../kernel/kernel.js";
import { constantOf, strideAlong } from "../../../kernel/queries.js";
import type { Staging, TileShape } from "../../analysis/tiles.js";
import { Uniformity } from "../../analysis/uniformity.js";
import type { Prefetch } from "../schedule.js";

const AHEAD_BYTES = 2048;
/** In a shorter run of memory, much of what is fetched ahead would lie past the end. */
const LONG_RUN_BYTES = 8 * AHEAD_BYTES;

const contiguousLoads = (body: readonly Statement[], uniformity: Uniformity): Access[] =>
  body.flatMap((load) =>
    load.kind === "load" && uniformity.patternOf(load.index).kind === "contiguous" ? [load] : [],
  );

/** How many neighbouring elements `axes` take one after another. What is not known counts as endless. */
function runLength({ index }: Access, axes: readonly Axis[]): number {
  let length = 1;
  for (const { name, extent } of axes.toReversed()) {
    if (constantOf(strideAlong(index, name)) !== length) break;
    length *= constantOf(extent) ?? Infinity;
  }
  return length;
}

/** The loads of `body` that go through long runs of memory, a little further on. `axes` are all that surround it. */
export function loadsFurtherOn(
  { buffers }: Kernel,
  axes: readonly Axis[],
  body: readonly Statement[],
  uniformity: Uniformity,
): Prefetch[] {
  return contiguousLoads(body, uniformity).flatMap((load) => {
    const dtype = buffers.find(({ name }) => name === load.buffer)?.dtype;
    if (!dtype || runLength(load, axes) * bytesPerElement(dtype) < LONG_RUN_BYTES) return [];
    const ahead = { coefficient: AHEAD_BYTES / bytesPerElement(dtype), factors: [] };
    return [{ buffer: load.buffer, index: [...load.index, ahead], isNear: true }];
  });
}

/** The contiguous loads of `loop` as the next row will make them. */
export function loadsOfNextRow({ axes }: Kernel, loop: Loop, uniformity: Uniformity): Prefetch[] {
  const rows = axes.length === 0 ? undefined : new Uniformity(axes[axes.length - 1].name, []);
  return contiguousLoads(loop.body, uniformity).flatMap(({ buffer, index }) => {
    const pattern = rows?.patternOf(index);
    return pattern?.kind === "strided" ? [{ buffer, index: [...index, ...pattern.stride], isNear: false }] : [];
  });
}

/** What the next tile will stage, one element for each of this tile's and in the order of its memory. */
export function loadsOfNextTile(
  stagings: readonly Staging[],
  shape: TileShape,
  { axes: [line, position] }: Loop,
): Prefetch[] {
  return stagings.map(({ source, origin, stride }) => ({
    buffer: source,
    index: [
      ...origin,
      ...stride.map(({ coefficient, factors }) => ({ coefficient, factors: [...factors, line.name] })),
      { coefficient: 1, factors: [position.name] },
      { coefficient: shape.side, factors: [] },
    ],
    isNear: false,
  }));
}
