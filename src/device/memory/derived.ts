// Values that routines derive from a tensor and keep while it stays unchanged, such as a weight packed for GEMM.
//
// Only a block with an owner has any. Once it has been read, such a block is written by nothing but the steps that write
// a program's input, and the runtime calls `forget` before each of those. Users hold copies of memory, never views.

import { environment } from "../../base/environment.js";
import { UsageRangeError } from "../../base/errors.js";
import type { Backend, Memory } from "../backend.js";
import type { Stream } from "../stream.js";

type Heap = Pick<Backend, "allocate" | "release">;

/** A value is kept once it has been wanted this often with no write between. A training step wants each once. */
const FIRST_PATIENCE = 3;
/** A value that is used fewer times than this has cost more than it saved. */
const LEAST_USES = 3;
const MOST_KEYS = 1024;
/** Room for a weight's forms in both passes, with their padding. */
const MOST_TIMES_ITS_SOURCE = 3;
const DEFAULT_BUDGET_MB = 512;

/** Of all values, on all devices. */
let keptBytes = 0;
/** Those that have any values. */
const holders = new Set<DerivedValues>();

function budgetBytes(): number {
  const setting = environment("FULMEN_WEIGHT_CACHE_MB");
  const megabytes = Number(setting ?? DEFAULT_BUDGET_MB);
  if (!(megabytes >= 0))
    throw new UsageRangeError(`FULMEN_WEIGHT_CACHE_MB must be a number of megabytes, not "${setting}"`);
  return megabytes * 2 ** 20;
}

export interface Derivation<M extends Memory> {
  readonly source: Memory;
  /** Names the form, and the part of `source` that it is made from. */
  readonly key: string;
  readonly bytes: number;
  /** Makes the value from `source` alone. */
  readonly fill: (target: M) => void;
}

interface Value {
  readonly memory: Memory;
  /** A stream's backlog may hold the work that fills it. */
  isFilled: boolean;
  uses: number;
  /** The routines that have it in hand, or whose work on it is in a backlog. */
  borrowers: number;
}

/** Those of one block, by keys that say what they are. */
export class DerivedValues {
  readonly #heap: Heap;
  readonly #values = new Map<string, Value>();
  readonly #sightings = new Map<string, number>();
  #patience = FIRST_PATIENCE;
  #room: number;

  constructor(heap: Heap, source: Memory) {
    this.#heap = heap;
    this.#room = MOST_TIMES_ITS_SOURCE * source.bytes;
  }

  lend(stream: Stream, { key, bytes, fill }: Derivation<Memory>, use: (value?: Memory) => void): void {
    const value = this.#find(stream, key, bytes, fill);
    if (value) value.borrowers++;
    try {
      use(value?.memory);
    } finally {
      if (value) stream.afterBacklog(() => value.borrowers--);
    }
  }

  #find(stream: Stream, key: string, bytes: number, fill: (target: Memory) => void): Value | undefined {
    const known = this.#values.get(key);
    if (known) {
      known.uses++;
      return known.isFilled ? known : undefined;
    }
    const memory = this.#isDue(key) ? this.#allocate(bytes) : undefined;
    if (!memory) return undefined;
    const value = { memory, isFilled: false, uses: 1, borrowers: 0 };
    this.#values.set(key, value);
    holders.add(this);
    try {
      fill(memory);
      stream.enqueue(() => {
        value.isFilled = true;
      });
    } finally {
      stream.afterBacklog(() => {
        if (!value.isFilled && this.#values.get(key) === value) this.#drop(key, value);
      });
    }
    return value;
  }

  /** For a block that is about to be written, or is released. */
  forget(): void {
    if (this.#sightings.size > 0) this.#sightings.clear();
    if (this.#values.size === 0) return;
    if ([...this.#values.values()].some(({ uses }) => uses < LEAST_USES)) this.#patience *= 2;
    for (const [key, value] of this.#values) this.#drop(key, value);
  }

  /** Drops the values that no work needs, and is slower to make them again. */
  evict(): void {
    this.#patience *= 2;
    for (const [key, value] of this.#values) if (value.isFilled && value.borrowers === 0) this.#drop(key, value);
  }

  #isDue(key: string): boolean {
    if (this.#sightings.size >= MOST_KEYS) this.#sightings.clear();
    const sightings = (this.#sightings.get(key) ?? 0) + 1;
    this.#sightings.set(key, sightings % this.#patience);
    return sightings >= this.#patience;
  }

  #allocate(bytes: number): Memory | undefined {
    if (bytes > this.#room || keptBytes + bytes > budgetBytes()) return undefined;
    try {
      const memory = this.#heap.allocate(bytes);
      keptBytes += memory.bytes;
      this.#room -= memory.bytes;
      return memory;
    } catch (error) {
      if (error instanceof RangeError) return undefined;
      throw error;
    }
  }

  #drop(key: string, { memory }: Value): void {
    this.#values.delete(key);
    if (this.#values.size === 0) holders.delete(this);
    keptBytes -= memory.bytes;
    this.#room += memory.bytes;
    this.#heap.release(memory);
  }
}

/**
 * Lends `use` the value, which is made now or was in an earlier call. There is none where it would not pay or fit: the
 * routine then does without.
 */
export function withDerived<M extends Memory>(
  heap: { allocate(bytes: number): M; release(memory: M): void },
  stream: Stream,
  derivation: Derivation<M>,
  use: (value?: M) => void,
): void {
  const { source } = derivation;
  if (source.hasOwner) source.derived ??= new DerivedValues(heap, source);
  if (source.derived) source.derived.lend(stream, derivation as Derivation<Memory>, use as (value?: Memory) => void);
  else use();
}

/** For a pool that has run out of memory. Says whether any was released. */
export function evictDerived(): boolean {
  const before = keptBytes;
  for (const holder of holders) holder.evict();
  return keptBytes < before;
}
