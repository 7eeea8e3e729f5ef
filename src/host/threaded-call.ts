// A foreign call on a thread of its own, which synchronous code can wait for. `koffi`'s own threads report only to the
// event loop.

import { nodeWorkers } from "./builtins.js";
import { ffi, ffiPath } from "./ffi.js";

/** A C function that gives an `int`. */
export interface ForeignFunction {
  readonly address: bigint;
  readonly parameters: readonly string[];
}

const [UNCLAIMED, RUNNING, DONE] = [0, 1, 2];
const [STATE, STATUS] = [0, 1];

const THREAD = `
const { path, address, parameters, values, shared } = require("node:worker_threads").workerData;
const koffi = require(path);
// It sets a thread up for calls when it loads a library.
koffi.load(null);
const prototype = koffi.proto("int", parameters);
if (Atomics.compareExchange(shared, ${STATE}, ${UNCLAIMED}, ${RUNNING}) === ${UNCLAIMED}) {
  try {
    shared[${STATUS}] = koffi.call(address, prototype, ...values);
  } finally {
    Atomics.store(shared, ${STATE}, ${DONE});
    Atomics.notify(shared, ${STATE});
  }
}`;

/** Whichever thread gets to the call first makes it, so nobody waits for a thread that is slow to start, or never does. */
export class ThreadedCall {
  readonly #shared = new Int32Array(new SharedArrayBuffer(8));
  #ended: Promise<unknown> | undefined;

  constructor(
    readonly callee: ForeignFunction,
    readonly values: readonly unknown[],
  ) {
    this.#shared[STATUS] = -1;
  }

  /** Offers the call to a new thread, once. Resolves when that has ended, however it did. */
  start(): Promise<unknown> {
    this.#ended ??= this.#startThread();
    return this.#ended;
  }

  #startThread(): Promise<unknown> {
    const { Worker } = nodeWorkers();
    const workerData = { path: ffiPath(), ...this.callee, values: this.values, shared: this.#shared };
    return new Promise((resolve, reject) => {
      new Worker(THREAD, { eval: true, execArgv: [], env: {}, workerData }).on("exit", resolve).on("error", reject);
    }).catch(() => {});
  }

  /** Whether `finish` would not wait. */
  get isDone(): boolean {
    return Atomics.load(this.#shared, STATE) === DONE;
  }

  /** Waits for the function's result. */
  finish(): number {
    const { callee } = this;
    const shared = this.#shared;
    if (Atomics.compareExchange(shared, STATE, UNCLAIMED, DONE) === UNCLAIMED)
      shared[STATUS] = ffi().call(callee.address, ffi().proto("int", [...callee.parameters]), ...this.values);
    Atomics.wait(shared, STATE, RUNNING);
    return shared[STATUS];
  }
}
