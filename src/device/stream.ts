// A stream is a sequence of runs, one at a time, with a record of failed checks of its own. Ordinary calls go to the
// default stream, and asynchronous ones to another, whose steps are queued between turns of the event loop.
//
// That stream may not block. A backend puts in its *backlog* what would: a wait for a compiler, or long work on the
// host. Whoever drives the run works the backlog off before the next step, so a step's arguments last until then.

import { noteWait } from "../base/metrics.js";
import type { Backend, Memory } from "./backend.js";
import { PendingChecks } from "./checks.js";

/** The longest that a stream which may not block keeps the event loop waiting with small steps, in milliseconds. */
const TIME_SLICE = 4;
/** For this many milliseconds a poll is made on every turn, and then on a timer. */
const EAGER_POLLING = 2;

/** A page has no `setImmediate`, and makes a chain of timers wait 4 ms each. */
function afterMessage(then: () => void): void {
  const { port1, port2 } = new MessageChannel();
  Object.assign(port1, {
    onmessage() {
      port1.close();
      then();
    },
  });
  port2.postMessage(null);
}

const nextTurn = (): Promise<void> =>
  new Promise((resolve) =>
    (globalThis.setImmediate ?? ("MessageChannel" in globalThis ? afterMessage : setTimeout))(resolve),
  );

/** Resolves once `isDone` says so. */
export async function until(isDone: () => boolean): Promise<void> {
  const start = performance.now();
  while (!isDone()) {
    await (performance.now() - start < EAGER_POLLING ? nextTurn() : new Promise((resolve) => setTimeout(resolve, 1)));
  }
}

let streamsMade = 0;

export class Stream {
  readonly id = streamsMade++;
  readonly mayBlock: boolean;
  readonly checks = new PendingChecks();
  readonly #backlog: (() => unknown)[] = [];
  readonly #cleanups: (() => void)[] = [];
  #sliceEnd = 0;

  constructor({ mayBlock }: { readonly mayBlock: boolean }) {
    this.mayBlock = mayBlock;
  }

  /** Whether work must go to the backlog, since it takes long or follows what is there. */
  defers(takesLong = false): boolean {
    return !this.mayBlock && (takesLong || this.#backlog.length > 0);
  }

  /** Adds `work`, which may give a promise, to the backlog. */
  defer(work: () => unknown): void {
    this.#backlog.push(work);
  }

  /** Does quick `work` now, or after the backlog if there is one. */
  enqueue(work: () => void): void {
    if (this.defers()) this.defer(work);
    else work();
  }

  /** Does `work`, which blocks unless `whenReady` has resolved. */
  after(whenReady: () => Promise<unknown>, work: () => void): void {
    if (this.mayBlock) work();
    else this.defer(() => whenReady().then(work));
  }

  /** Calls `cleanup` once the backlog has been worked off or dropped, which is now if there is none. */
  afterBacklog(cleanup: () => void): void {
    if (this.defers()) this.#cleanups.push(cleanup);
    else cleanup();
  }

  /** Lends a block of `heap` to the work that `queue` queues. */
  withScratch<M extends Memory>(
    heap: { allocate(bytes: number): M; release(memory: M): void },
    bytes: number,
    queue: (scratch: M) => void,
  ): void {
    const scratch = heap.allocate(bytes);
    try {
      queue(scratch);
    } finally {
      this.afterBacklog(() => heap.release(scratch));
    }
  }

  /** Whether the event loop is due a turn. */
  get owesTurn(): boolean {
    return performance.now() > this.#sliceEnd;
  }

  async giveTurn(): Promise<void> {
    await nextTurn();
    this.#sliceEnd = performance.now() + TIME_SLICE;
  }

  /** Whether `catchUp` must come before the next step. */
  get isBehind(): boolean {
    return !this.mayBlock && (this.#backlog.length > 0 || this.owesTurn);
  }

  async catchUp(): Promise<void> {
    await this.#workOff();
    this.clear();
    if (this.owesTurn) await this.giveTurn();
  }

  /** What a piece of work defers in its turn comes before the next piece. */
  async #workOff(): Promise<void> {
    for (const work of this.#backlog.splice(0)) {
      await work();
      await this.#workOff();
    }
  }

  /** Drops the backlog, which a run that has failed leaves. */
  clear(): void {
    this.#backlog.length = 0;
    for (const cleanup of this.#cleanups.splice(0)) cleanup();
  }

  /** Throws if one of this stream's checks has failed on `backend`. Waits only if there are any. */
  raiseFailure(backend: Backend): void {
    if (!this.checks.arePending(backend)) return;
    backend.synchronize();
    this.checks.settle(backend, backend.takeFailure(this));
  }

  async raiseFailureAsync(backend: Backend): Promise<void> {
    if (!this.checks.arePending(backend)) return;
    // Other code may queue more checks meanwhile.
    const { nextSite } = this.checks;
    await backend.whenIdle();
    this.checks.settle(backend, backend.takeFailure(this), nextSite);
  }

  /**
   * Stops the host to fill `target`, and throws if a check failed on the way. It asks about those last, since a device
   * that is far away sends its answer with the values.
   */
  download(backend: Backend, memory: Memory, offset: number, target: Uint8Array, toMark = false): void {
    const start = performance.now();
    if (target.length > 0) backend.read(memory, offset, target, toMark);
    this.raiseFailure(backend);
    noteWait(performance.now() - start);
  }

  async downloadAsync(backend: Backend, memory: Memory, offset: number, target: Uint8Array): Promise<void> {
    const start = performance.now();
    const outcomes = await Promise.allSettled([
      this.raiseFailureAsync(backend),
      target.length > 0 && backend.readAsync(memory, offset, target),
    ]);
    for (const outcome of outcomes) if (outcome.status === "rejected") throw outcome.reason;
    noteWait(performance.now() - start);
  }
}

export const defaultStream = new Stream({ mayBlock: true });

/** A value for each stream, which is made when that stream first needs it. */
export class PerStream<T> {
  readonly #values: (T | undefined)[] = [];
  readonly #create: (stream: Stream) => T;

  constructor(create: (stream: Stream) => T) {
    this.#create = create;
  }

  of(stream: Stream): T {
    return this.#values[stream.id] ?? this.#add(stream);
  }

  /** Makes none. */
  peek(stream: Stream): T | undefined {
    return this.#values[stream.id];
  }

  get all(): T[] {
    return this.#values.filter((value) => value !== undefined);
  }

  #add(stream: Stream): T {
    const value = this.#create(stream);
    this.#values[stream.id] = value;
    return value;
  }
}
