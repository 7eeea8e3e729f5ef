import type { Memory } from "../backend.js";

const ALIGNMENT = 64;

/** The size of the block that serves a request: one of eight to a doubling, so less than a ninth of it is wasted. */
export function sizeClass(bytes: number): number {
  if (bytes <= 8 * ALIGNMENT) return Math.max(ALIGNMENT, (bytes + ALIGNMENT - 1) & -ALIGNMENT);
  const step = bytes < 2 ** 30 ? 1 << (28 - Math.clz32(bytes)) : 2 ** (Math.floor(Math.log2(bytes)) - 3);
  return Math.ceil(bytes / step) * step;
}

interface FreeList<M> {
  readonly blocks: M[];
  lastUse: number;
}

/** Idle blocks by size. The last one put is the first one taken, as it is the likeliest to be in a cache still. */
export class FreeLists<M extends Memory> {
  readonly #lists = new Map<number, FreeList<M>>();
  #clock = 0;

  take(bytes: number): M | undefined {
    return this.#lists.get(bytes)?.blocks.pop();
  }

  put(memory: M): void {
    let list = this.#lists.get(memory.bytes);
    if (list === undefined) {
      list = { blocks: [], lastUse: 0 };
      this.#lists.set(memory.bytes, list);
    }
    list.blocks.push(memory);
    list.lastUse = ++this.#clock;
  }

  /** Takes blocks out one by one, first those of the sizes that have gone unused for longest. */
  *drain(): Generator<M> {
    for (const { blocks } of [...this.#lists.values()].sort((a, b) => a.lastUse - b.lastUse)) {
      for (let block = blocks.pop(); block !== undefined; block = blocks.pop()) yield block;
    }
  }
}
