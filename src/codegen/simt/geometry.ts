// From a schedule's geometry to the block of a launch.

import type { BlockShape, Geometry, Schedule, SimtTarget } from "./schedule.js";

/** The vectors of a row that a thread is given before more threads join in. They then fit its registers. */
export const VECTORS_PER_THREAD = 4;
/** Neighbouring rows that read at least one whole sector of memory together. */
const MIN_COLUMNS = 8;

export const ceilPowerOfTwo = (value: number): number =>
  2 ** (32 - Math.clz32(Math.min(Math.ceil(value), 2 ** 30) - 1));

export const floorPowerOfTwo = (value: number): number => 2 ** Math.floor(Math.log2(value));

export const clamp = (value: number, least: number, most: number): number => Math.max(least, Math.min(value, most));

/** Only the row's length counts, so that a sum does not depend on how many others are taken with it. */
export function blockAlongSteps(
  { loop, maxThreads }: Extract<Geometry, { kind: "alongSteps" }>,
  { subgroupSize, blockThreads }: SimtTarget,
  steps: number,
): BlockShape {
  const vectors = Math.max(1, steps / loop.width);
  const threads = vectors <= subgroupSize ? vectors : Math.max(vectors / loop.unroll, subgroupSize);
  const x = Math.min(ceilPowerOfTwo(threads), maxThreads);
  const y = Math.max(1, Math.min(blockThreads, maxThreads) / x);
  return { x, y, rows: y };
}

function blockAlongRows(target: SimtTarget, rows: number, steps: number, deviceThreads: number): BlockShape {
  const wanted = Math.min(deviceThreads / rows, steps / VECTORS_PER_THREAD);
  const y = ceilPowerOfTwo(clamp(wanted, 1, target.maxThreads / MIN_COLUMNS));
  const x = Math.max(MIN_COLUMNS, target.blockThreads / y);
  return { x, y, rows: x };
}

/** Takes a launch's bounds on its rows and their steps, and the number of threads that the device runs at once. */
export function blockOf(
  { geometry, target }: Schedule,
  rows: number,
  steps: number,
  deviceThreads: number,
): BlockShape {
  switch (geometry.kind) {
    case "fixed":
      return geometry.block;
    case "byRows":
      return rows < geometry.threshold ? geometry.few : geometry.many;
    case "alongSteps":
      return blockAlongSteps(geometry, target, steps);
    case "alongRows":
      return blockAlongRows(target, rows, steps, deviceThreads);
  }
}

/** The most threads that a block has in any launch. */
export function maxThreadsOf({ geometry, target }: Schedule): number {
  if (geometry.kind === "alongRows") return target.maxThreads;
  if (geometry.kind === "alongSteps") return geometry.maxThreads;
  const { x, y } = geometry.kind === "fixed" ? geometry.block : geometry.many;
  return x * y;
}
