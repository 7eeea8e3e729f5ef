// What lies at fixed addresses of the linear memory: the words that JavaScript and modules talk through, a launch's
// arguments, and each thread's scratch memory. Tensors come after that.

import { range } from "../../base/arrays.js";
import { CACHE_LINE } from "../../host/vector-units.js";

/** Positions among the float64s, which hold any address and which JavaScript writes fastest. */
export const NUMBERS = {
  /** The steps of a row's longest loop. */
  steps: 0,
  /** The first check that failed. Its witness is an int64. */
  site: 1,
  witness: 2,
  /** A job, which an entry leaves when it is too long to run on the spot. There is none while `rows` is 0. */
  task: 3,
  rows: 4,
  grain: 5,
  cycles: 6,
  evenly: 7,
  /** The rows of that job which are being run, and how they are cut into chunks and dealt into shares. */
  begin: 8,
  end: 9,
  chunk: 10,
  chunksPerShare: 11,
  arguments: 1024,
} as const;

export const MAX_THREADS = 32;

/** Each of these has a line of the cache to itself. */
export const FLAG_PITCH = CACHE_LINE / 4;
const [failed, gate, sleepers, threads, shares] = range(5).map((line) => (2 + line) * FLAG_PITCH);

/** Positions among the int32s. */
export const FLAGS = {
  failed,
  gate,
  sleepers,
  threads,
  /** Which module the job is of, the length of its code, and how far the memory has grown. */
  module: threads + 1,
  codeBytes: threads + 2,
  pages: threads + 3,
  /** Whether a worker has thrown. */
  fault: threads + 4,
  /** For each thread, the chunks that have been taken from its share. */
  shares,
} as const;

/** Where workers find the code of the job's module, after the arguments. */
export const CODE_START = 2 ** 19;
export const MAX_ARGUMENTS = CODE_START / 8 - NUMBERS.arguments;

export const SCRATCH_BYTES = 2 ** 21;

/** Where a thread's scratch memory starts, and so where that of the threads before it ends. */
export const scratchOf = (thread: number): number => (1 + thread) * SCRATCH_BYTES;

/** About what it costs to hand work to another thread and learn that it is done, several times over. */
export const CYCLES_PER_THREAD = 20000;
