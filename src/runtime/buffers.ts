// The memory of a run's buffers, from their allocation to their release.

import type { Backend, Memory } from "../device/backend.js";
import type { Stream } from "../device/stream.js";
import { dependsOnValues } from "../primitives/index.js";
import type { BufferId, PlannedBuffer, Step } from "../schedule/plan.js";
import { type Bindings, evaluate } from "../sizes/index.js";
import type { LoadedPlan } from "./load.js";
import { EXACT, type Numbers } from "./numbers.js";

const AFFORDABLE_BYTES = 16 << 20;
/** The most memory that a buffer holds, as a multiple of what it needs. */
const MOST_SLACK = 3;

const leastLimit = ({ role }: PlannedBuffer): number => (role === "result" ? EXACT : AFFORDABLE_BYTES);

/**
 * The bytes that a buffer is allocated with. If they depend on a count, an upper bound saves the wait for it. A small
 * temporary always takes its bound. On a device that would stand idle during the wait, so does any buffer that filled
 * a fair share of its bound in the last run.
 */
export class AllocationBound {
  /** Whether its limit follows the last run. */
  readonly isAdaptive: boolean;
  readonly #numbers: Numbers;
  readonly #at: number;

  constructor(
    readonly id: BufferId,
    readonly buffer: PlannedBuffer,
    readonly backend: Backend,
    numbers: Numbers,
  ) {
    this.isAdaptive = !backend.synchronous && dependsOnValues(buffer.bytes);
    this.#numbers = numbers;
    this.#at = numbers.add(buffer.bytes, leastLimit(buffer));
  }

  get bytes(): number {
    return this.#numbers.values[this.#at];
  }

  adaptTo(neededBytes: number): void {
    this.#numbers.allow(this.#at, Math.max(leastLimit(this.buffer), MOST_SLACK * neededBytes));
  }
}

export class Buffers {
  readonly memories: (Memory | undefined)[];
  readonly #loaded: LoadedPlan;
  readonly #stream: Stream;
  /** The buffers that a run allocates, and the temporaries among them that no step releases. */
  readonly #owned: readonly BufferId[];
  readonly #keptToEnd: readonly BufferId[];
  readonly #adaptive: AllocationBound[] = [];

  constructor(loaded: LoadedPlan, stream: Stream, slots: readonly (Memory | undefined)[]) {
    const { buffers, steps } = loaded.plan;
    const released = new Set(steps.flatMap(({ release }) => release));
    this.#loaded = loaded;
    this.#stream = stream;
    this.memories = loaded.constants.map((memory, id) => memory ?? slots[id]);
    this.#owned = buffers.flatMap(({ role }, id) =>
      role === "input" || role === "donated" || this.memories[id] ? [] : id,
    );
    this.#keptToEnd = this.#owned.filter((id) => buffers[id].role === "temporary" && !released.has(id));
  }

  /** What `step` allocates. The sizes are added to its `numbers`. Call this and `releasedBy` before the first run. */
  boundsOf(step: Step, numbers: Numbers): AllocationBound[] {
    const { plan, backends } = this.#loaded;
    const bounds = step.allocate
      .filter((id) => !this.memories[id])
      .map((id) => new AllocationBound(id, plan.buffers[id], backends[id], numbers));
    this.#adaptive.push(...bounds.filter(({ isAdaptive }) => isAdaptive));
    return bounds;
  }

  releasedBy(step: Step): BufferId[] {
    return step.release.filter((id) => !this.memories[id]);
  }

  begin(inputs: readonly Memory[]): void {
    for (let i = 0; i < inputs.length; i++) this.memories[i] = inputs[i];
  }

  allocate(bounds: readonly AllocationBound[]): void {
    for (let i = 0; i < bounds.length; i++) this.memories[bounds[i].id] = bounds[i].backend.allocate(bounds[i].bytes);
  }

  release(ids: readonly BufferId[]): void {
    for (let i = 0; i < ids.length; i++) {
      const memory = this.memories[ids[i]];
      if (memory) this.#loaded.backends[ids[i]].release(memory);
      this.memories[ids[i]] = undefined;
    }
  }

  /** Learns from the counts of a run that is ending, and moves each result with too much slack to a block that fits. */
  settle(values: Bindings): void {
    for (const bound of this.#adaptive) {
      const { id, buffer, backend } = bound;
      const [needed, memory] = [evaluate(buffer.bytes, values), this.memories[id]];
      if (Number.isNaN(needed)) continue;
      bound.adaptTo(needed);
      if (!memory || buffer.role !== "result" || bound.bytes <= MOST_SLACK * needed) continue;
      this.memories[id] = backend.allocate(needed);
      backend.copy(this.memories[id], memory, needed, this.#stream);
      this.#stream.afterBacklog(() => backend.release(memory));
    }
  }

  /** Gives up the results, and releases the rest. */
  end(): Memory[] {
    const { memories } = this;
    const { outputs: ids } = this.#loaded.plan;
    this.release(this.#keptToEnd);
    const outputs = ids.map((id) => memories[id] as Memory);
    for (const id of ids) memories[id] = undefined;
    return outputs;
  }

  /** Releases all that a failed run has allocated. */
  abandon(): void {
    this.release(this.#owned);
  }
}
