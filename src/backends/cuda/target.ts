// What schedules and routines count on in every NVIDIA GPU.

import type { SimtTarget } from "../../codegen/simt/schedule.js";

export const TARGET: SimtTarget = {
  subgroupSize: 32,
  vectorBytes: 16,
  blockThreads: 256,
  maxThreads: 512,
  sharedBytes: 48 * 1024,
};

const VECTOR_ATOMICS_CAPABILITY = 90;

export const targetOf = (capability: number): SimtTarget => ({
  ...TARGET,
  addsVectors: capability >= VECTOR_ATOMICS_CAPABILITY,
});

/** As in native/preamble.cuh. With the 8 bytes of each, they fit the parameters of a kernel on any GPU. */
export const TABLE_SLOTS = 500;

/** Kernels stride over their work, so more blocks than this would gain nothing. */
export const MAX_BLOCKS = 2 ** 20;
