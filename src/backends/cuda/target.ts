// What schedules and routines count on in every NVIDIA GPU.

import type { SimtTarget } from "../../codegen/simt/schedule.js";

export const TARGET: SimtTarget = {
  subgroupSize: 32,
  vectorBytes: 16,
  blockThreads: 256,
  maxThreads: 512,
  sharedBytes: 48 * 1024,
};

/** Kernels stride over their work, so more blocks than this would gain nothing. */
export const MAX_BLOCKS = 2 ** 20;
