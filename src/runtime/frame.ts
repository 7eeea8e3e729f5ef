// Runs a plan. Counts stay in device memory, where kernels read them; the host asks only when it can't go on without
// one, and then reads all that are ready at once.

import { bytesOf } from "../base/elements.js";
import type { Backend, Launcher, Memory } from "../device/backend.js";
import { NotReady } from "../device/background.js";
import { dependsOnValues } from "../primitives/index.js";
import { type Action, type ActionOf, type BufferId, type Plan, type Step, writtenBy } from "../schedule/plan.js";
import { evaluate, type Size, type Unknown } from "../sizes/index.js";
import { copying, launching, type Perform, type RunState, requiring } from "./actions.js";
import { standingBlocks } from "./arena.js";
import { calling } from "./calls.js";
import { download, upload } from "./devices.js";
import { expectChecks, raiseFailure } from "./failures.js";
import { Numbers } from "./numbers.js";
import { Room } from "./room.js";

export interface Loaded {
  readonly plan: Plan;
  /** The backend of each buffer. */
  readonly backends: readonly Backend[];
  /** Those that run its kernels. */
  readonly launching: readonly Backend[];
  readonly launchers: ReadonlyMap<Action, Launcher>;
  readonly bodies: ReadonlyMap<Action, readonly Loaded[]>;
  readonly constants: readonly (Memory | undefined)[];
}

export interface Results {
  /** The caller's to release. */
  readonly outputs: Memory[];
  readonly sizes: number[];
}

/** Where a run that is stepped through stops. */
export type Pause =
  | { readonly kind: "queued"; readonly step: Step; readonly frame: Frame }
  | { readonly kind: "about to read"; readonly backend: Backend }
  | { readonly kind: "compiling"; readonly ready: Promise<unknown> };

export type Running<T> = Generator<Pause, T, void>;

/** Goes through every pause. */
export function finish<T>(running: Running<T>): T {
  for (;;) {
    const { done, value } = running.next();
    if (done) return value;
  }
}

/** A step, made ready. */
interface Command {
  readonly step: Step;
  readonly numbers: Numbers;
  readonly allocate: readonly Room[];
  readonly release: readonly BufferId[];
  /** Whether it makes a result whose size the host will have to ask a device's queue for. */
  readonly givesCounted: boolean;
  /** If it changes one of the caller's tensors, the devices to ask for failures first: all but one that skips it itself. */
  readonly asked: readonly Backend[];
  readonly perform: Perform | undefined;
  /** In the place of `perform`, for a step in which the host takes part. */
  readonly guide: (() => Running<void>) | undefined;
}

const isCountedOnQueue = ({ backend, buffer }: Room): boolean => !backend.synchronous && dependsOnValues(buffer.bytes);

/** The state of one run at a time, which is kept for the next. */
export class Frame implements RunState {
  readonly memories: (Memory | undefined)[];
  values = new Map<Unknown, number>();
  readonly #loaded: Loaded;
  readonly #commands: readonly Command[];
  readonly #sizes = new Numbers();
  /** The buffers that a run allocates. */
  readonly #owned: readonly BufferId[];
  /** The temporaries among them that are kept to the end. */
  readonly #outlasting: readonly BufferId[];
  readonly #devices: readonly Backend[];
  /** The devices that hold work back until they are told that there is no more. */
  readonly #queues: readonly Backend[];
  /** The buffers on those whose sizes depend on values. */
  readonly #countedRooms: readonly Room[];
  /** How many counts have been computed, how many of those the host knows, and how many the queues' marks follow. */
  #counted = 0;
  #countsKnown = 0;
  #countsMarked = 0;
  #firstSite: number | undefined;
  #pauses = false;

  /** Standing blocks are for runs during which no other starts. */
  constructor(loaded: Loaded, usesStandingBlocks: boolean) {
    const { plan, backends, constants } = loaded;
    const standing = usesStandingBlocks ? standingBlocks(plan, backends) : [];
    this.#loaded = loaded;
    this.memories = constants.map((memory, id) => memory ?? standing[id]);
    this.#devices = [...new Set(backends)];
    this.#commands = plan.steps.map((step) => this.#command(step));
    const released = new Set(plan.steps.flatMap(({ release }) => release));
    const owned = plan.buffers.flatMap(({ role }, id) => (role === "input" || this.memories[id] ? [] : id));
    this.#owned = owned;
    this.#outlasting = owned.filter((id) => plan.buffers[id].role === "temporary" && !released.has(id));
    this.#queues = this.#devices.filter((backend) => !backend.synchronous);
    this.#countedRooms = this.#commands.flatMap(({ allocate }) => allocate.filter(isCountedOnQueue));
    for (const size of plan.sizes) this.#sizes.add(size);
  }

  /** Unless it `pauses`, the first `next()` finishes it. */
  *run(inputs: readonly Memory[], args: readonly number[], pauses: boolean): Running<Results> {
    const { memories } = this;
    const { plan } = this.#loaded;
    this.#begin(inputs, args, pauses);
    try {
      for (let i = 0; i < this.#commands.length; i++) {
        const { step, numbers, allocate, release, givesCounted, asked, perform, guide } = this.#commands[i];
        this.#counted = step.counted;
        if (asked.length > 0 && (this.#firstSite !== undefined || this.#queues.length > 0)) yield* this.#ask(asked);
        if (!numbers.resolve(this.values, this.#countsKnown > 0)) yield* this.#learn(numbers);
        if (givesCounted) this.#markCounts();
        for (let j = 0; j < allocate.length; j++)
          memories[allocate[j].id] = allocate[j].backend.allocate(allocate[j].bytes);
        if (guide) yield* guide();
        else if (pauses) yield* this.#performPatiently(perform as Perform);
        else (perform as Perform)(this);
        if (pauses) yield { kind: "queued", step, frame: this };
        for (let j = 0; j < release.length; j++) this.#release(release[j]);
      }
      this.#counted = plan.counts.length;
      if (!this.#sizes.resolve(this.values, this.#countsKnown > 0)) yield* this.#learn(this.#sizes);
      if (this.#firstSite !== undefined)
        for (const backend of this.#loaded.launching) if (backend.synchronous) raiseFailure(backend);
      for (const backend of this.#queues) backend.submit();
      // After a submit, a copy needs no kernel, and so never has to wait for a compiler.
      for (const room of this.#countedRooms) memories[room.id] = room.settle(memories[room.id], this.values);
      return this.#end();
    } catch (error) {
      for (const id of this.#owned) this.#release(id);
      throw error;
    }
  }

  firstSite(): number {
    if (this.#loaded.plan.sites.length === 0) return 0;
    this.#firstSite ??= expectChecks(this.#loaded.launching, this.#loaded.plan.sites, this.values);
    return this.#firstSite;
  }

  /** The value of a size at a pause, for which it may wait. */
  exact(size: Size): number {
    if (Number.isNaN(evaluate(size, this.values))) finish(this.#readCounts());
    return evaluate(size, this.values);
  }

  *#ask(backends: readonly Backend[]): Running<void> {
    for (const backend of backends) {
      if (this.#pauses && !backend.synchronous) yield { kind: "about to read", backend };
      raiseFailure(backend);
    }
    this.#renewSites();
  }

  #begin(inputs: readonly Memory[], args: readonly number[], pauses: boolean): void {
    const { plan } = this.#loaded;
    // A failure's message is made from the values of the run that it happened in, which may be long past.
    if (args.length + plan.counts.length > 0) this.values = new Map();
    for (let i = 0; i < args.length; i++) this.values.set(plan.arguments[i], args[i]);
    for (let i = 0; i < inputs.length; i++) this.memories[i] = inputs[i];
    this.#counted = this.#countsKnown = this.#countsMarked = 0;
    this.#firstSite = undefined;
    this.#pauses = pauses;
  }

  #end(): Results {
    const { memories } = this;
    const { outputs: ids } = this.#loaded.plan;
    for (const id of this.#outlasting) this.#release(id);
    const outputs = ids.map((id) => memories[id] as Memory);
    for (const id of ids) memories[id] = undefined;
    return { outputs, sizes: this.#sizes.values.slice() };
  }

  #command(step: Step): Command {
    const { plan, backends, launchers } = this.#loaded;
    const { action } = step;
    const numbers = new Numbers();
    const [fresh, release] = [step.allocate, step.release].map((ids) => ids.filter((id) => !this.memories[id]));
    const allocate = fresh.map((id) => new Room(id, plan.buffers[id], backends[id], numbers));
    const written = backends[writtenBy(action).find((id) => plan.buffers[id].role === "input") ?? -1];
    const command = (perform?: Perform, guide?: Command["guide"]) => ({
      step,
      numbers,
      allocate,
      release,
      givesCounted: allocate.some((room) => room.buffer.role === "result" && isCountedOnQueue(room)),
      asked: written ? this.#devices.filter((backend) => backend.synchronous || backend !== written) : [],
      perform,
      guide,
    });
    switch (action.kind) {
      case "launch":
        return command(launching(action, numbers, launchers.get(action) as Launcher, plan.buffers));
      case "call":
        return command(calling(action, numbers, backends[action.results[0].buffer]));
      case "require":
        return command(requiring(action, numbers));
      case "copy": {
        if (backends[action.target] === backends[action.source])
          return command(copying(action, numbers, backends[action.target], written !== undefined));
        const bytes = numbers.add(action.bytes);
        return command(undefined, () => this.#transfer(action, numbers.values[bytes]));
      }
      default: {
        const sizes = action.sizes.map((size) => numbers.add(size));
        const bodies = (this.#loaded.bodies.get(action) as Loaded[]).map((body) => new Frame(body, false));
        const args = () => sizes.map((at) => numbers.values[at]);
        return command(undefined, () => this.#control(action, bodies, args()));
      }
    }
  }

  *#performPatiently(perform: Perform): Running<void> {
    for (;;) {
      try {
        return perform(this);
      } catch (error) {
        if (!(error instanceof NotReady)) throw error;
        yield { kind: "compiling", ready: error.ready };
      }
    }
  }

  #release(id: BufferId): void {
    const memory = this.memories[id];
    if (memory) this.#loaded.backends[id].release(memory);
    this.memories[id] = undefined;
  }

  /** The host then reads the counts so far while the devices go on. */
  #markCounts(): void {
    if (this.#counted === Math.max(this.#countsKnown, this.#countsMarked)) return;
    for (const backend of this.#queues) backend.mark?.();
    this.#countsMarked = this.#counted;
  }

  *#learn(numbers: Numbers): Running<void> {
    yield* this.#readCounts();
    numbers.resolve(this.values, true);
  }

  *#readCounts(): Running<void> {
    const ready = this.#loaded.plan.counts.slice(this.#countsKnown, this.#counted);
    const slots = new BigInt64Array(this.#counted);
    for (const buffer of new Set(ready.map((count) => count.buffer))) {
      const toMark = this.#countsMarked === this.#counted;
      yield* this.#read(this.#loaded.backends[buffer], this.memories[buffer] as Memory, bytesOf(slots), toMark);
      for (const count of ready) if (count.buffer === buffer) this.values.set(count.unknown, Number(slots[count.slot]));
    }
    this.#countsKnown = this.#counted;
  }

  *#read(backend: Backend, memory: Memory, target: Uint8Array, toMark = false): Running<Uint8Array> {
    if (this.#pauses) yield { kind: "about to read", backend };
    download(backend, memory, 0, target, toMark);
    this.#renewSites();
    return target;
  }

  /** Asking for failures ends a run's claim to its sites. */
  #renewSites(): void {
    if (this.#firstSite === undefined) return;
    this.#firstSite = undefined;
    this.firstSite();
  }

  *#transfer({ target, source }: ActionOf<"copy">, bytes: number): Running<void> {
    const [sender, from, staged] = [
      this.#loaded.backends[source],
      this.memories[source] as Memory,
      new Uint8Array(bytes),
    ];
    if (sender.synchronous) sender.read(from, 0, staged);
    else yield* this.#read(sender, from, staged);
    upload(this.#loaded.backends[target], this.memories[target] as Memory, staged);
  }

  *#holds(backend: Backend, flag: Memory): Running<boolean> {
    return (yield* this.#read(backend, flag, new Uint8Array(1)))[0] !== 0;
  }

  #backendOfResult(position: number): Backend {
    return this.#loaded.backends[this.#loaded.plan.outputs[position]];
  }

  #releaseResults(results: readonly (Memory | undefined)[]): void {
    for (const [i, memory] of results.entries()) if (memory) this.#backendOfResult(i).release(memory);
  }

  *#control(action: ActionOf<"cond" | "while">, [first, second]: Frame[], args: number[]): Running<void> {
    const inputs = action.inputs.map((id) => this.memories[id] as Memory);
    const isFirst = action.kind === "cond" && (yield* this.#holds(this.#loaded.backends[action.inputs[0]], inputs[0]));
    const body = isFirst ? first : second;
    const results =
      action.kind === "cond"
        ? (yield* body.run(inputs.slice(1), args, this.#pauses)).outputs
        : yield* this.#loop(first, second, inputs, args);
    for (const [i, id] of action.outputs.entries()) if (id !== undefined) this.memories[id] = results[i];
    body.#releaseResults(results.map((memory, i) => (action.outputs[i] === undefined ? memory : undefined)));
    this.#renewSites();
  }

  *#loop(test: Frame, body: Frame, inputs: Memory[], args: number[]): Running<Memory[]> {
    // What is carried starts as copies, so that it is always the loop's own.
    let carried = body.#loaded.plan.outputs.map((_, i) => body.#backendOfResult(i).allocate(inputs[i].bytes));
    try {
      for (const [i, own] of carried.entries())
        yield* this.#performPatiently(() => body.#backendOfResult(i).copy(own, inputs[i], inputs[i].bytes));
      for (;;) {
        inputs.splice(0, carried.length, ...carried);
        if (this.#pauses) yield { kind: "about to read", backend: test.#backendOfResult(0) };
        const { outputs } = yield* test.run(inputs, args, this.#pauses);
        try {
          if (!(yield* this.#holds(test.#backendOfResult(0), outputs[0]))) return carried;
        } finally {
          test.#releaseResults(outputs);
        }
        const next = (yield* body.run(inputs, args, this.#pauses)).outputs;
        body.#releaseResults(carried);
        carried = next;
      }
    } catch (error) {
      body.#releaseResults(carried);
      throw error;
    }
  }
}
