// The interpreter of plans. A frame is the state of a plan's run on one stream, and is kept for the next run there.

import type { Backend, Memory } from "../device/backend.js";
import type { SiteRange } from "../device/checks.js";
import type { Stream } from "../device/stream.js";
import { type BufferId, type Step, writtenBy } from "../schedule/plan.js";
import type { Bindings } from "../sizes/index.js";
import { copying, launching, type Operation, type RunState, requiring, transferring } from "./actions.js";
import { type AllocationBound, Buffers } from "./buffers.js";
import { calling } from "./calls.js";
import { type Body, branching, looping } from "./control-flow.js";
import { Counts } from "./counts.js";
import { BACKLOG, type Request, type Running } from "./drivers.js";
import type { LoadedPlan } from "./load.js";
import { Numbers } from "./numbers.js";

export interface Results {
  /** The caller's to release. */
  readonly outputs: Memory[];
  readonly sizes: number[];
}

/** A step, with all that can be worked out before a run. */
interface Command {
  readonly step: Step;
  readonly counted: number;
  readonly numbers: Numbers;
  readonly allocate: readonly AllocationBound[];
  readonly release: readonly BufferId[];
  /** Whether it starts a result whose size the host will have to read from a device that is still at work. */
  readonly startsCounted: boolean;
  /** Before a write to an input, each device is asked for failures, but for a queue that gates the write itself. */
  readonly asks: readonly (Request & { kind: "failures" })[];
  /** The inputs that it writes. */
  readonly writes: readonly BufferId[];
  readonly operation: Operation;
}

const NONE: readonly never[] = [];
/** A run of many small steps is bound by cache misses, and most of a command's lists are empty. */
const shared = <T>(items: readonly T[]): readonly T[] => (items.length > 0 ? items : NONE);

const askFor = (backend: Backend) => ({ kind: "failures", backend }) as const;

export class Frame implements RunState, Body {
  readonly stream: Stream;
  readonly memories: (Memory | undefined)[];
  firstSite = 0;
  isStepped = false;
  readonly tables: RunState["tables"] = new Map();
  readonly #loaded: LoadedPlan;
  readonly #buffers: Buffers;
  readonly #counts: Counts;
  readonly #commands: readonly Command[];
  /** The sizes that the caller gets. */
  readonly #sizes = new Numbers();
  /** The devices that batch their work until `submit`. */
  readonly #queues: readonly Backend[];

  /** The buffers that have one of `slots` are never allocated or released. */
  constructor(loaded: LoadedPlan, stream: Stream, slots: readonly (Memory | undefined)[] = []) {
    this.stream = stream;
    this.#loaded = loaded;
    this.#queues = loaded.devices.filter((backend) => !backend.synchronous);
    this.#buffers = new Buffers(loaded, stream, slots);
    this.memories = this.#buffers.memories;
    this.#counts = new Counts(loaded, this.memories);
    this.#commands = loaded.plan.steps.map((step) => this.#command(step));
    for (const size of loaded.plan.sizes) this.#sizes.add(size);
  }

  get values(): Bindings {
    return this.#counts.values;
  }

  *run(inputs: readonly Memory[], args: readonly number[], isStepped: boolean): Running<Results> {
    const { stream } = this;
    const { plan, launching } = this.#loaded;
    const buffers = this.#buffers;
    const counts = this.#counts;
    let sites: SiteRange | undefined;
    this.isStepped = isStepped;
    buffers.begin(inputs);
    counts.begin(args);
    if (this.tables.size > 0) this.tables.clear();
    try {
      if (plan.sites.length > 0) {
        for (const backend of launching) if (stream.checks.areOverdue(backend)) yield askFor(backend);
        sites = stream.checks.open(launching, plan.sites, counts.values);
        this.firstSite = sites.firstSite;
      }
      for (let i = 0; i < this.#commands.length; i++) {
        const { step, counted, numbers, allocate, release, startsCounted, asks, writes, operation } = this.#commands[i];
        counts.computed = counted;
        for (let j = 0; j < asks.length; j++) if (stream.checks.arePending(asks[j].backend)) yield asks[j];
        if (!counts.resolve(numbers)) yield* counts.learn(numbers);
        if (startsCounted) counts.mark(this.#queues);
        buffers.allocate(allocate);
        for (let j = 0; j < writes.length; j++) inputs[writes[j]].derived?.forget();
        const running = operation(this);
        if (running) yield* running;
        if (stream.isBehind) yield BACKLOG;
        if (isStepped) yield { kind: "step", step, sizeOf: (size) => counts.exact(size) };
        buffers.release(release);
      }
      counts.computed = plan.counts.length;
      if (!counts.resolve(this.#sizes)) yield* counts.learn(this.#sizes);
      if (sites) {
        sites.isOpen = false;
        // A device with a queue reports at the next read, so that the host need not wait for it.
        for (const backend of launching) if (backend.synchronous) yield askFor(backend);
      }
      if (this.#queues.length > 0) {
        for (const backend of this.#queues) backend.submit(stream);
        buffers.settle(counts.values);
        if (stream.isBehind) yield BACKLOG;
      }
      return { outputs: buffers.end(), sizes: this.#sizes.values.slice() };
    } catch (error) {
      if (sites) sites.isOpen = false;
      buffers.abandon();
      throw error;
    }
  }

  backendOfResult(position: number): Backend {
    return this.#loaded.backends[this.#loaded.plan.outputs[position]];
  }

  releaseResults(results: readonly (Memory | undefined)[]): void {
    for (const [i, memory] of results.entries()) if (memory) this.backendOfResult(i).release(memory);
  }

  #command(step: Step): Command {
    const { plan, backends, devices } = this.#loaded;
    const numbers = new Numbers();
    const allocate = this.#buffers.boundsOf(step, numbers);
    const writes = writtenBy(step.action).filter((id) => plan.buffers[id].role === "input");
    const written = backends[writes[0] ?? -1];
    return {
      step,
      counted: step.counted,
      numbers,
      allocate: shared(allocate),
      release: shared(this.#buffers.releasedBy(step)),
      startsCounted: allocate.some((bound) => bound.buffer.role === "result" && bound.isAdaptive),
      asks: written ? devices.filter((backend) => backend.synchronous || backend !== written).map(askFor) : NONE,
      writes: shared(writes),
      operation: this.#operation(step, numbers, written !== undefined),
    };
  }

  #operation({ action }: Step, numbers: Numbers, isWrite: boolean): Operation {
    const { stream } = this;
    const loaded = this.#loaded;
    const { backends } = loaded;
    // A body runs in the middle of this plan, whose temporaries hold the arena's slots.
    const bodies = loaded.bodies.get(action)?.map((body) => new Frame(body, stream)) ?? [];
    switch (action.kind) {
      case "launch":
        return launching(action, numbers, loaded, stream);
      case "call":
        return calling(action, numbers, loaded, stream);
      case "require":
        return requiring(action, numbers);
      case "copy":
        return backends[action.target] === backends[action.source]
          ? copying(action, numbers, backends[action.target], isWrite)
          : transferring(action, numbers, backends);
      case "cond":
        return branching(action, numbers, bodies, backends[action.inputs[0]]);
      case "while":
        return looping(action, numbers, bodies);
    }
  }
}
