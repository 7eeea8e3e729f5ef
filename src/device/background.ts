// How backends keep the event loop free during an asynchronous call. Such calls take turns, so there is one at most.
// Its steps are queued like any others, between turns of the loop, and a backend may put off what would take long.

/** The longest stretch of small steps, in milliseconds. */
const TIME_SLICE = 4;
/** For this many milliseconds a poll is made on every turn, and then on a timer. */
const EAGER_POLLING = 2;

/** Thrown in the background by work that needs a compiler first. It is asked for again once that has finished. */
export class NotReady {
  constructor(readonly ready: Promise<unknown>) {}
}

const nextTurn = (): Promise<void> => new Promise((resolve) => (globalThis.setImmediate ?? setTimeout)(resolve));

/** Resolves once `isDone` says so. */
export async function until(isDone: () => boolean): Promise<void> {
  const start = performance.now();
  while (!isDone()) {
    await (performance.now() - start < EAGER_POLLING ? nextTurn() : new Promise((resolve) => setTimeout(resolve, 1)));
  }
}

class Background {
  /** 1 while an asynchronous call is queueing work, and otherwise 0. Each lane has its own record of failed checks. */
  lane: 0 | 1 = 0;
  #deferred: (() => unknown)[] = [];
  #sliceEnd = 0;

  /** Whether work that takes long, or that follows such work, is to be put off. */
  defers(takesLong: boolean): boolean {
    return this.lane === 1 && (takesLong || this.#deferred.length > 0);
  }

  /** `work` is called after what was put off before it, and may give a promise. */
  defer(work: () => unknown): void {
    this.#deferred.push(work);
  }

  during<T>(body: () => T): T {
    this.lane = 1;
    try {
      return body();
    } finally {
      this.lane = 0;
    }
  }

  /** Whether `catchUp` has anything to do. */
  get isBehind(): boolean {
    return this.#deferred.length > 0 || performance.now() > this.#sliceEnd;
  }

  /** Does what was put off, and gives the event loop a turn if it is owed one. */
  async catchUp(): Promise<void> {
    for (const work of this.#deferred.splice(0)) await work();
    if (performance.now() <= this.#sliceEnd) return;
    await nextTurn();
    this.#sliceEnd = performance.now() + TIME_SLICE;
  }
}

export const background = new Background();
