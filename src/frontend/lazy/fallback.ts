// `jit`'s fallback, for a function that reads values. Recording a call takes about ten times as long as making it, which
// only the fusion of large tensors earns back. So the pieces are recorded while that pays, and otherwise run eagerly.

import { backendOf } from "../../runtime/devices.js";
import type { Storage } from "../tensor/storage.js";
import { tensorsIn } from "../tensor/tensor.js";
import { currentSession, type Session } from "../tracing/session.js";
import { LazyRecorder, outside, recordLazily } from "./lazy.js";
import { bytesIn } from "./lazy-step.js";

/** The bytes of a result that take as long to store and read again as its call takes to record. */
const BREAK_EVEN_BYTES = { host: 1 << 20, accelerator: 64 << 20 };
/** In the time to record one call: what it takes to end a step, and the loss at which a function is left to run eagerly. */
const STEP_COST = 4;
const MOST_LOSS = 48;

const trafficOf = (storage: Storage): number =>
  bytesIn(storage) / BREAK_EVEN_BYTES[backendOf(storage.device).synchronous ? "host" : "accelerator"];

const trafficIn = (args: unknown): number =>
  tensorsIn(args).reduce((sum, tensor) => sum + trafficOf(tensor.recorded.variable.storage), 0);

/** What recording one call of a function has gained, by an estimate that depends on sizes alone. */
class Ledger {
  balance = 0;
  #peak = 0;

  /** Enters a step, and says whether to record another. */
  readonly enter = ({ values, scope }: Session): boolean => {
    this.balance -= STEP_COST + values.consumed.size;
    for (const storage of values.consumed) if (storage.serial >= scope.firstSerial) this.balance += trafficOf(storage);
    this.#peak = Math.max(this.#peak, this.balance);
    return this.#peak - this.balance < MOST_LOSS;
  };
}

/** Leaves a trace whose function has run in pieces, so that there is nothing to compile. */
export class RanInPieces extends Error {
  constructor(readonly result: unknown) {
    super();
  }
}

export class Fallback {
  /** Why the function runs in pieces, once it does. */
  cause: string | undefined;
  /** Recording is tried again for arguments that are larger than this. */
  #eagerUpTo = -1;

  /**
   * Calls `fn` in the trace in progress. If it reads a value, the trace so far becomes the first step of `lazy`.
   * Starting again instead would repeat what the function's JavaScript has done.
   */
  trace<Result>(fn: () => Result): Result {
    const session = currentSession() as Session;
    const { scope } = session;
    const recorder = new LazyRecorder(session.graph, new Ledger().enter);
    recorder.takeOver(session);
    session.onRead = (cause) => {
      this.cause = cause;
      return recorder.options;
    };
    let result: Result | undefined;
    try {
      result = fn();
    } finally {
      if (session.options.lazy) recorder.endStep(tensorsIn(result));
      else scope.step = undefined;
    }
    if (session.options.lazy) throw new RanInPieces(outside(result));
    return result;
  }

  /** A later call of a function that has read a value. `args` are what `fn` passes to it. */
  call<Result>(fn: () => Result, args: readonly unknown[]): Result {
    const traffic = trafficIn(args);
    if (traffic <= this.#eagerUpTo) return fn();
    const ledger = new Ledger();
    const result = recordLazily(fn, ledger.enter);
    if (ledger.balance < 0) this.#eagerUpTo = 2 * traffic;
    return result;
  }
}
