// The hand-written kernels of ../native. Each variant of a file is compiled when it is first needed.

import { memoized } from "../../../base/arrays.js";
import type { Memory } from "../../../device/backend.js";
import type { Pool } from "../../../device/memory/pool.js";
import { type Macros, withMacros } from "../../c-family/macros.js";
import { Access, type Grid } from "../batch.js";
import type { DeviceMemory, Gpu } from "../gpu.js";
import type { Entry, Modules } from "../modules.js";
import { MAX_BLOCKS } from "../render/geometry.js";

/** The threads of a library kernel's block, as in native/routine.cuh. */
export const THREADS = 256;

/** The first compute capability whose tensor cores take both 16-bit floats. */
export const TENSOR_CORE_CAPABILITY = 80;

/** A hand-written file with its macros defined. */
export interface KernelFile {
  readonly text: string;
}

/** Gives the variants of `source`: the same object for the same arguments. */
export function template<Arguments extends readonly (string | number | boolean)[]>(
  source: string,
  macrosOf: (...args: Arguments) => Macros,
): (...args: Arguments) => KernelFile {
  const files = new Map<string, KernelFile>();
  return (...args) => memoized(files, args.join(), () => ({ text: withMacros(macrosOf(...args), source) }));
}

/** Blocks that are `x` threads wide. */
export const gridOf = (blocks: number, x = THREADS): Grid => ({
  blocks: Math.min(Math.ceil(blocks), MAX_BLOCKS),
  x,
  y: THREADS / x,
});

/** The memory that a launch touches. */
export interface Uses {
  readonly reads: readonly Memory[];
  readonly writes: readonly Memory[];
  /** Whether it may find nothing to do. Its blocks then take one wave, since each waits for memory to learn that. */
  readonly mayBeIdle?: boolean;
}

/** What routines work with. */
export class Library {
  readonly #modules: Modules;
  readonly #pool: Pool<DeviceMemory>;
  readonly #entries = new Map<KernelFile, Map<string, Entry & { readonly wave: number }>>();

  constructor(
    readonly gpu: Gpu,
    modules: Modules,
    pool: Pool<DeviceMemory>,
  ) {
    this.#modules = modules;
    this.#pool = pool;
  }

  /** Queues the kernel `name` of `file`. All of its parameters are int64s or addresses. */
  launch(file: KernelFile, name: string, grid: Grid, values: readonly number[], uses: Uses): void {
    const entries = memoized(this.#entries, file, () => new Map());
    const { handle, wave } = memoized(entries, name, () => {
      const entry = this.#modules.load(file.text, name);
      return { ...entry, wave: this.gpu.residentBlocks(entry.handle, THREADS) };
    });
    const { batch } = this.gpu;
    for (const value of values) batch.integer(value);
    for (const memory of uses.reads) batch.uses(memory, Access.read);
    for (const memory of uses.writes) batch.uses(memory, Access.write);
    const rounds = uses.mayBeIdle ? Math.ceil(grid.blocks / wave) : 1;
    batch.launch(handle, { ...grid, blocks: Math.ceil(grid.blocks / rounds) });
  }

  /** Lends memory to the work that `queue` queues. */
  withScratch(bytes: number, queue: (scratch: Memory) => void): void {
    const scratch = this.#pool.allocate(bytes);
    try {
      queue(scratch);
    } finally {
      this.#pool.release(scratch);
    }
  }
}
