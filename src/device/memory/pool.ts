// The caching allocator of every device.

import { createWatcher } from "#watcher";
import { OutOfMemoryError } from "../../base/errors.js";
import { counters } from "../../base/metrics.js";
import type { Memory } from "../backend.js";
import { CollectionPolicy, type Tolerance } from "./collection-policy.js";
import { evictDerived } from "./derived.js";
import type { Reclaimer, Watcher } from "./watcher.js";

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

/** Where `memory` belongs among `blocks`, whose ranks descend. */
function placeAmong<M>(blocks: readonly M[], memory: M, rankOf: (memory: M) => number): number {
  let [low, high] = [0, blocks.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (rankOf(blocks[middle]) < rankOf(memory)) high = middle;
    else low = middle + 1;
  }
  return low;
}

/** Idle blocks by size. Without ranks, the last one put is the first one taken, as it is the likeliest to be in a cache. */
class FreeLists<M extends Memory> {
  readonly #lists = new Map<number, FreeList<M>>();
  #clock = 0;

  constructor(readonly rankOf: BlockSource<M>["rankOf"]) {}

  take(bytes: number): M | undefined {
    return this.#lists.get(bytes)?.blocks.pop();
  }

  put(memory: M): void {
    let list = this.#lists.get(memory.bytes);
    if (list === undefined) {
      list = { blocks: [], lastUse: 0 };
      this.#lists.set(memory.bytes, list);
    }
    if (this.rankOf) list.blocks.splice(placeAmong(list.blocks, memory, this.rankOf), 0, memory);
    else list.blocks.push(memory);
    list.lastUse = ++this.#clock;
  }

  /** Takes blocks out one by one, first those of the sizes that have gone unused for longest. */
  *drain(): Generator<M> {
    for (const { blocks } of [...this.#lists.values()].sort((a, b) => a.lastUse - b.lastUse)) {
      for (let block = blocks.pop(); block !== undefined; block = blocks.pop()) yield block;
    }
  }
}

/** Where a pool's blocks come from. */
export interface BlockSource<M extends Memory> {
  /** The device, for error messages. */
  readonly name: string;
  readonly tolerance: Tolerance;
  /** A block of exactly `bytes`, or `undefined` if the device has no room for it. */
  create(bytes: number): M | undefined;
  destroy(memory: M): void;
  /** With this, the idle block of the lowest rank is taken first. A run that is repeated then gets the same blocks. */
  readonly rankOf?: (memory: M) => number;
}

/** A larger request fails at once, without a collection. */
const LARGEST_BLOCK = 2 ** 40;

/** Each block counts for extra bytes, so that this many tiny ones bring on a collection too. */
const BLOCKS_PER_INTERVAL = 1024;

export class Pool<M extends Memory> implements Reclaimer<M> {
  readonly #source: BlockSource<M>;
  readonly #watcher: Watcher<M>;
  readonly #policy: CollectionPolicy;
  readonly #free: FreeLists<M>;
  /** The extra bytes that each block counts for in the sums below. */
  readonly #overhead: number;
  /** The idle blocks may total this much, or as much as those in use. */
  readonly #idleAllowance: number;
  /** The bytes in use. */
  #load = 0;
  /** The bytes in the free lists. */
  #idle = 0;

  constructor(source: BlockSource<M>, watcherFor: (reclaimer: Reclaimer<M>) => Watcher<M> = createWatcher) {
    const { tolerance } = source;
    this.#source = source;
    this.#free = new FreeLists(source.rankOf);
    this.#watcher = watcherFor(this);
    this.#policy = new CollectionPolicy(tolerance);
    this.#overhead = tolerance.warmBytes / BLOCKS_PER_INTERVAL;
    this.#idleAllowance = 4 * tolerance.headroomBytes;
  }

  /** May release the memory of any owner that can't be reached, so a caller holds the owners of the blocks it uses. */
  allocate(bytes: number): M {
    if (!(bytes <= LARGEST_BLOCK)) throw this.#outOfMemory(bytes);
    if (this.#policy.isMinorDue(this.#load)) {
      this.#collectYoung();
      if (this.#policy.isFullDue(this.#load)) this.#collectAll();
    }
    const size = sizeClass(bytes);
    const memory = this.#reuse(size) ?? this.#source.create(size) ?? this.#reclaim(size);
    if (memory === undefined) throw this.#outOfMemory(bytes);
    this.#load += memory.bytes + this.#overhead;
    counters.liveBytes += memory.bytes;
    if (counters.liveBytes > counters.peakBytes) counters.peakBytes = counters.liveBytes;
    return memory;
  }

  /** Takes a block back for reuse, and ends `releaseWith`. */
  release(memory: M): void {
    this.#watcher.unwatch(memory);
    memory.derived?.forget();
    memory.derived = undefined;
    memory.hasOwner = false;
    this.forget(memory.bytes);
    this.#free.put(memory);
    this.#idle += memory.bytes + this.#overhead;
    const limit = Math.max(this.#idleAllowance, this.#load);
    if (this.#idle > limit) this.#trim(0.75 * limit);
  }

  /** Releases `memory` some time after `owner` can no longer be reached. A block has one owner at a time. */
  releaseWith(owner: object, memory: M): void {
    this.#watcher.watch(owner, memory);
    memory.hasOwner = true;
    this.#policy.recordResult(memory.bytes + this.#overhead);
  }

  forget(bytes: number): void {
    this.#load -= bytes + this.#overhead;
    counters.liveBytes -= bytes;
  }

  #reuse(size: number): M | undefined {
    const memory = this.#free.take(size);
    if (memory !== undefined) this.#idle -= size + this.#overhead;
    return memory;
  }

  #collectYoung(): void {
    const before = this.#load;
    this.#watcher.collect("young");
    this.#policy.recordMinor(before, this.#load);
  }

  #collectAll(): void {
    const before = this.#load;
    this.#watcher.collect("all");
    this.#policy.recordFull(before, this.#load);
  }

  #reclaim(size: number): M | undefined {
    this.#collectAll();
    return this.#fromIdle(size) ?? (evictDerived() ? this.#fromIdle(size) : undefined);
  }

  /** An idle block, or a new one in the room of all those. */
  #fromIdle(size: number): M | undefined {
    const reused = this.#reuse(size);
    if (reused !== undefined) return reused;
    this.#trim(0);
    return this.#source.create(size);
  }

  /** Gives idle blocks back to the device until they total no more than `limit`. */
  #trim(limit: number): void {
    for (const memory of this.#free.drain()) {
      this.#source.destroy(memory);
      this.#idle -= memory.bytes + this.#overhead;
      if (this.#idle <= limit) return;
    }
  }

  #outOfMemory(bytes: number): RangeError {
    const sizes = `${bytes} bytes were asked for, and tensors hold ${counters.liveBytes} bytes on all devices`;
    return new OutOfMemoryError(`${this.#source.name} is out of memory: ${sizes}`);
  }
}
