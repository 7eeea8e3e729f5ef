// The values of a run's unknowns. Counts stay in device memory, where kernels read them. The host asks only when it
// can't go on without one, and then reads all that have been computed.

import { bytesOf } from "../base/elements.js";
import type { Backend, Memory } from "../device/backend.js";
import { evaluate, type Size, type Unknown } from "../sizes/index.js";
import type { Running } from "./drivers.js";
import type { LoadedPlan } from "./load.js";
import type { Numbers } from "./numbers.js";

export class Counts {
  /** The run's arguments, and the counts that the host knows. */
  values = new Map<Unknown, number>();
  /** How many of the plan's counts are computed, known to the host, and before the devices' last mark. */
  computed = 0;
  #known = 0;
  #marked = 0;
  readonly #loaded: LoadedPlan;
  readonly #memories: readonly (Memory | undefined)[];

  constructor(loaded: LoadedPlan, memories: readonly (Memory | undefined)[]) {
    this.#loaded = loaded;
    this.#memories = memories;
  }

  begin(args: readonly number[]): void {
    const { plan } = this.#loaded;
    // A new map, since a failure's message is made from the values of its own run, which may be long past.
    if (args.length + plan.counts.length > 0) this.values = new Map();
    for (let i = 0; i < args.length; i++) this.values.set(plan.arguments[i], args[i]);
    this.computed = this.#known = this.#marked = 0;
  }

  /** Fills in `numbers`, and says whether what the host knows was enough. If not, `learn` must follow. */
  resolve(numbers: Numbers): boolean {
    return numbers.resolve(this.values, this.#known > 0);
  }

  *learn(numbers: Numbers): Running<void> {
    yield* this.#read();
    numbers.resolve(this.values, true);
  }

  /** NaN if `size` depends on a count that has not been computed. */
  *exact(size: Size): Running<number> {
    if (Number.isNaN(evaluate(size, this.values))) yield* this.#read();
    return evaluate(size, this.values);
  }

  /** Lets the host read the counts so far while `devices` go on with later work. */
  mark(devices: readonly Backend[]): void {
    if (this.computed === Math.max(this.#known, this.#marked)) return;
    for (const backend of devices) backend.mark?.();
    this.#marked = this.computed;
  }

  *#read(): Running<void> {
    const { plan, backends } = this.#loaded;
    const ready = plan.counts.slice(this.#known, this.computed);
    const slots = new BigInt64Array(this.computed);
    const [target, toMark] = [bytesOf(slots), this.#marked === this.computed];
    for (const buffer of new Set(ready.map((count) => count.buffer))) {
      yield { kind: "read", backend: backends[buffer], memory: this.#memories[buffer] as Memory, target, toMark };
      for (const count of ready) if (count.buffer === buffer) this.values.set(count.unknown, Number(slots[count.slot]));
    }
    this.#known = this.computed;
  }
}
