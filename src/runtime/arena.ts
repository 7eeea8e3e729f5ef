// Small temporaries live in the slots of an arena, so a run allocates nothing for them and passes the same addresses
// each time. A stream runs one program at a time, so all of its programs share one arena on each device.

import { memoized } from "../base/arrays.js";
import type { Backend, Memory } from "../device/backend.js";
import { PerStream, type Stream } from "../device/stream.js";
import { intervalOf } from "../sizes/index.js";
import type { LoadedPlan } from "./load.js";

/** A slot's size is a power of two between these. */
const SMALLEST = 2 ** 8;
const LARGEST = 2 ** 18;
/** Bounds on the slots of each size. */
const MOST_SLOTS = 256;
const MOST_BYTES = 2 ** 21;

type BySize<T> = Map<Backend, Map<number, T>>;

function entryOf<T>(table: BySize<T>, backend: Backend, bytes: number, create: () => T): T {
  const ofDevice = memoized(table, backend, () => new Map<number, T>());
  return memoized(ofDevice, bytes, create);
}

const arenas = new PerStream<BySize<Memory[]>>(() => new Map());

/** Hands the arena's slots of one size to the buffers of one plan. */
class SlotAssigner {
  readonly #free: Memory[] = [];
  #taken = 0;

  constructor(
    readonly backend: Backend,
    readonly bytes: number,
    readonly slots: Memory[],
  ) {}

  /** A CPU gains from a slot that is still in its cache. A GPU can overlap the work of kernels that share none. */
  take(): Memory | undefined {
    if (this.backend.synchronous && this.#free.length > 0) return this.#free.pop();
    if (this.#taken >= Math.min(MOST_SLOTS, MOST_BYTES / this.bytes)) return this.#free.shift();
    this.slots[this.#taken] ??= this.backend.allocate(this.bytes);
    return this.slots[this.#taken++];
  }

  put(slot: Memory): void {
    this.#free.push(slot);
  }
}

/** The slot of each of a plan's buffers that can have one. */
export function arenaSlots({ plan, backends }: LoadedPlan, stream: Stream): (Memory | undefined)[] {
  const assigners: BySize<SlotAssigner> = new Map();
  const assignerOf = (backend: Backend, bytes: number) =>
    entryOf(assigners, backend, bytes, () => {
      const slots = entryOf(arenas.of(stream), backend, bytes, () => []);
      return new SlotAssigner(backend, bytes, slots);
    });
  const slots: (Memory | undefined)[] = plan.buffers.map(() => undefined);
  for (const { allocate, release } of plan.steps) {
    for (const id of allocate) {
      const [, most] = intervalOf(plan.buffers[id].bytes);
      if (plan.buffers[id].role === "temporary" && most <= LARGEST)
        slots[id] = assignerOf(backends[id], Math.max(SMALLEST, 2 ** Math.ceil(Math.log2(most)))).take();
    }
    for (const id of release) if (slots[id]) assignerOf(backends[id], slots[id].bytes).put(slots[id]);
  }
  return slots;
}
