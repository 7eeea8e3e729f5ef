// Small temporaries have standing blocks, so a run allocates nothing for them and passes the same addresses each time.
// Programs run one after another, so all of a device's programs share the blocks.

import { memoized } from "../base/arrays.js";
import type { Backend, Memory } from "../device/backend.js";
import type { Plan } from "../schedule/plan.js";
import { intervalOf } from "../sizes/index.js";

const SMALLEST = 2 ** 8;
const LARGEST = 2 ** 18;
/** Bounds on the blocks of each size. */
const MOST_BLOCKS = 256;
const MOST_BYTES = 2 ** 21;

/** For each device and size, its blocks. */
const arenas = new Map<Backend, Map<number, Memory[]>>();

/** The blocks of one size, as one plan uses them. */
class Shelf {
  readonly #blocks: Memory[];
  readonly #free: Memory[] = [];
  #taken = 0;

  constructor(
    readonly backend: Backend,
    readonly bytes: number,
  ) {
    this.#blocks = memoized(
      memoized(arenas, backend, () => new Map()),
      bytes,
      () => [],
    );
  }

  /** A CPU gains from a block that is still in its cache. A GPU can overlap the work of kernels that share none. */
  take(): Memory | undefined {
    if (this.backend.synchronous && this.#free.length > 0) return this.#free.pop();
    if (this.#taken >= Math.min(MOST_BLOCKS, MOST_BYTES / this.bytes)) return this.#free.shift();
    this.#blocks[this.#taken] ??= this.backend.allocate(this.bytes);
    return this.#blocks[this.#taken++];
  }

  put(memory: Memory): void {
    this.#free.push(memory);
  }
}

/** The standing block of each of a plan's buffers that can have one. */
export function standingBlocks(plan: Plan, backends: readonly Backend[]): (Memory | undefined)[] {
  const shelves = new Map<Backend, Map<number, Shelf>>();
  const shelfOf = (id: number, bytes: number) =>
    memoized(
      memoized(shelves, backends[id], () => new Map()),
      bytes,
      () => new Shelf(backends[id], bytes),
    );
  const blocks: (Memory | undefined)[] = plan.buffers.map(() => undefined);
  for (const { allocate, release } of plan.steps) {
    for (const id of allocate) {
      const [, most] = intervalOf(plan.buffers[id].bytes);
      if (plan.buffers[id].role === "temporary" && most <= LARGEST)
        blocks[id] = shelfOf(id, Math.max(SMALLEST, 2 ** Math.ceil(Math.log2(most)))).take();
    }
    for (const id of release) if (blocks[id]) shelfOf(id, blocks[id].bytes).put(blocks[id]);
  }
  return blocks;
}
