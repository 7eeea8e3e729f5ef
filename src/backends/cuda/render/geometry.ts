// How work is spread over threads. All sizes here are powers of two.

import { MAX_THREADS } from "./preamble.js";

export const WARP = 32;
/** The widest load or store of a thread. */
export const PACK_BYTES = 16;
export const BLOCK_THREADS = 256;
/** Kernels stride over their work, so more blocks than this would gain nothing. */
export const MAX_BLOCKS = 2 ** 20;
/** The packs of a row that a thread is given before more warps join in. They then fit its registers. */
export const PACKS_PER_WORKER = 4;
/** Narrow elements take a register each once they are widened. */
const LANES_PER_WORKER = 16;
/** Neighbouring rows that read at least one whole sector of memory together. */
const MIN_COLUMNS = 8;

export const ceilPowerOfTwo = (value: number): number =>
  2 ** (32 - Math.clz32(Math.min(Math.ceil(value), 2 ** 30) - 1));

export const clamp = (value: number, least: number, most: number): number => Math.max(least, Math.min(value, most));

/** How many packs of `width` lanes fit the registers of a thread. */
export const packsPerWorker = (width: number): number => Math.min(PACKS_PER_WORKER, LANES_PER_WORKER / width);

/** A block of `x` by `y` threads, which takes `rows` rows at a time. */
export interface Block {
  readonly x: number;
  readonly y: number;
  readonly rows: number;
}

/** Chooses the block from the bounds of a launch, and the number of threads that the device runs at once. */
export type BlockChoice = (rows: number, steps: number, deviceThreads: number) => Block;

/** Each thread takes `lanes` rows at a time. */
export function pointwiseBlock(lanes: number): Block {
  return { x: BLOCK_THREADS, y: 1, rows: BLOCK_THREADS * lanes };
}

/**
 * For steps that are neighbours in memory: the threads along x share a row. Only the row's length counts, so a sum does
 * not depend on how many others are taken with it.
 */
export function blockAlongSteps(steps: number, width: number, maxThreads: number, packsEach: number): Block {
  const packs = Math.max(1, steps / width);
  const x = packs <= WARP ? ceilPowerOfTwo(packs) : clamp(ceilPowerOfTwo(packs / packsEach), WARP, maxThreads);
  const y = Math.max(1, Math.min(BLOCK_THREADS, maxThreads) / x);
  return { x, y, rows: y };
}

/** For rows that are neighbours in memory: the threads along y share a row, as many as it takes to fill the device. */
export const blockAlongRows: BlockChoice = (rows, steps, deviceThreads) => {
  const y = ceilPowerOfTwo(
    clamp(Math.min(deviceThreads / rows, steps / PACKS_PER_WORKER), 1, MAX_THREADS / MIN_COLUMNS),
  );
  const x = Math.max(MIN_COLUMNS, BLOCK_THREADS / y);
  return { x, y, rows: x };
};
