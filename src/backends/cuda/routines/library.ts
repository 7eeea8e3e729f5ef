// The kernels that are written out rather than generated. Each variant is compiled when it is first needed.

import { memoized } from "../../../base/arrays.js";
import type { Memory } from "../../../device/backend.js";
import type { Pool } from "../../../device/memory/pool.js";
import { Definitions } from "../../c-family/definitions.js";
import { Access, type Grid } from "../batch.js";
import type { DeviceMemory, Gpu } from "../gpu.js";
import type { Entry, Modules, Source } from "../modules.js";
import { MAX_BLOCKS } from "../render/geometry.js";

/** The threads of a library kernel's block. */
export const THREADS = 256;

export const librarySource = (text: string, definitions = new Definitions()): Source => ({
  maxThreads: THREADS,
  text,
  definitions,
});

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

/** What the products and the sort work with. */
export class Library {
  readonly #modules: Modules;
  readonly #pool: Pool<DeviceMemory>;
  readonly #entries = new Map<string, Entry & { readonly wave: number }>();

  constructor(
    readonly gpu: Gpu,
    modules: Modules,
    pool: Pool<DeviceMemory>,
  ) {
    this.#modules = modules;
    this.#pool = pool;
  }

  /** Queues the kernel that `variant` names. All of its parameters are int64s or addresses. */
  launch(variant: string, source: () => Source, grid: Grid, values: readonly number[], uses: Uses): void {
    const { handle, wave } = memoized(this.#entries, variant, () => {
      const entry = this.#modules.request([source()])[0]();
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
