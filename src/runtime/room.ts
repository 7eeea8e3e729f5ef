// How much memory a buffer may take by its bound, to save the wait for a count. A small temporary always may. On a
// device that would stand idle during the wait, so may whatever filled a fair share of its bound in the last run.

import type { Backend, Memory } from "../device/backend.js";
import type { BufferId, PlannedBuffer } from "../schedule/plan.js";
import { type Bindings, evaluate } from "../sizes/index.js";
import { EXACT, type Numbers } from "./numbers.js";

const AFFORDABLE_BYTES = 16 << 20;
/** The most memory that a buffer holds, as a multiple of what it needs. */
const MOST_SLACK = 3;

const standingLimit = ({ role }: PlannedBuffer): number => (role === "result" ? EXACT : AFFORDABLE_BYTES);

/** The bytes that one buffer is allocated with, which are among its step's `numbers`. */
export class Room {
  readonly #at: number;

  constructor(
    readonly id: BufferId,
    readonly buffer: PlannedBuffer,
    readonly backend: Backend,
    readonly numbers: Numbers,
  ) {
    this.#at = numbers.add(buffer.bytes, standingLimit(buffer));
  }

  get bytes(): number {
    return this.numbers.values[this.#at];
  }

  /** Learns from a run that has ended. Gives `memory`, or a copy that fits if that is a result with too much slack. */
  settle(memory: Memory | undefined, values: Bindings): Memory | undefined {
    const { buffer, backend } = this;
    const needed = evaluate(buffer.bytes, values);
    if (Number.isNaN(needed)) return memory;
    this.numbers.allow(this.#at, Math.max(standingLimit(buffer), MOST_SLACK * needed));
    if (!memory || buffer.role !== "result" || this.bytes <= MOST_SLACK * needed) return memory;
    const fitting = backend.allocate(needed);
    backend.copy(fitting, memory, needed);
    backend.release(memory);
    return fitting;
  }
}
