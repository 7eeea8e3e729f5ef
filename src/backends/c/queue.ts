// One stream's calls of native functions. This is what routines work with.

import type { DType } from "../../base/dtype.js";
import type { Failure, Launch } from "../../device/backend.js";
import { type Derivation, withDerived } from "../../device/memory/derived.js";
import type { HostMemory } from "../../device/memory/host.js";
import type { Call, Fragment } from "../../device/routine.js";
import type { Stream } from "../../device/stream.js";
import type { NativeBackend, Template } from "./backend.js";
import { addressOf, CallBlock, HEADER_WORDS, type NativeFunction } from "./call.js";
import type { NativeSymbol } from "./linker.js";

/** On a stream that may not block, a kernel with this many elements runs on another thread. */
const LONG_KERNEL = 2 ** 17;

/** An output this large would not be in the cache for its reader anyway, so it is stored past the cache. */
const NON_TEMPORAL_BYTES = 2 ** 24;
/** Results rotate through several blocks, so a block of this size has left the cache before it is reused. */
const NON_TEMPORAL_RESULT_BYTES = 2 ** 22;

export class NativeQueue {
  /** Those in the stream's backlog. */
  deferredCalls = 0;
  readonly #backend: NativeBackend;
  readonly #stream: Stream;
  readonly #block = new CallBlock();
  /** Whether the block names the pool of threads, which is compiled with the first function. */
  #hasPool = false;

  constructor(backend: NativeBackend, stream: Stream) {
    this.#backend = backend;
    this.#stream = stream;
  }

  get threads(): number {
    return this.#backend.threads;
  }

  /** Where the arguments of the next call go. */
  get arguments(): Float64Array {
    return this.#block.arguments;
  }

  instantiate(template: Template, dtype: DType, outDtype = dtype): NativeSymbol {
    return this.#backend.instantiate(template, dtype, outDtype);
  }

  /** Calls `symbol`, once it is compiled, with the first `count` of the arguments. */
  invoke(symbol: NativeSymbol, count: number, takesLong: boolean): void {
    if (symbol.run === undefined || !this.#hasPool) this.#link(symbol);
    if (this.#stream.defers(takesLong)) this.#defer(symbol, count);
    else (symbol.run as NativeFunction)(this.#block.address);
  }

  #defer(symbol: NativeSymbol, count: number): void {
    this.#stream.defer(this.#block.later(symbol, count));
    this.deferredCalls++;
    this.#stream.afterBacklog(() => this.deferredCalls--);
  }

  launch(kernel: NativeSymbol, launch: Launch): void {
    const { firstSite, rows, steps, givesResults } = launch;
    this.#block.describeLaunch(firstSite, steps, givesResults ? NON_TEMPORAL_RESULT_BYTES : NON_TEMPORAL_BYTES);
    this.invoke(kernel, this.#passLaunch(launch, 0), rows * (steps + 1) >= LONG_KERNEL);
  }

  /**
   * Passes the epilogue, if any, as the arguments from `first` on, and gives the count of all. The routine must
   * then `finish` each element once. An epilogue that has yet to be compiled is left to the runtime.
   */
  passEpilogue({ epilogue }: Pick<Call, "epilogue">, first: number): number {
    this.arguments[first] = 0;
    if (!epilogue || !this.isCompiled(epilogue)) return first + 1;
    epilogue.isApplied = true;
    return this.passFragment(epilogue, first);
  }

  isCompiled({ kernel }: Fragment): boolean {
    return Boolean(this.#backend.fragments.get(kernel)?.task);
  }

  /** Passes a compiled fragment as `read_fragment` reads it, and gives the count of all arguments. */
  passFragment({ kernel, launch }: Fragment, first: number): number {
    this.arguments[first] = (this.#backend.fragments.get(kernel) as NativeSymbol).task;
    return this.#passLaunch(launch, first + 1 + HEADER_WORDS);
  }

  #passLaunch({ buffers, scalars }: Launch, first: number): number {
    const values = this.arguments;
    let next = first;
    for (let i = 0; i < buffers.length; i++) values[next++] = addressOf(buffers[i] as HostMemory);
    for (let i = 0; i < scalars.length; i++) values[next++] = scalars[i];
    return next;
  }

  /** Lends memory to the work that `queue` queues. */
  withScratch(bytes: number, queue: (scratch: HostMemory) => void): void {
    this.#stream.withScratch(this.#backend, bytes, queue);
  }

  /** Lends a derived value, if that is worth keeping until its source changes. */
  withDerived(derivation: Derivation<HostMemory>, use: (value?: HostMemory) => void): void {
    withDerived(this.#backend, this.#stream, derivation, use);
  }

  takeFailure(): Failure | undefined {
    return this.#block.takeFailure();
  }

  /** Takes up the backend's number of threads. */
  updateThreads(): void {
    this.#block.usePool(this.#backend.pool.address, this.threads);
  }

  #link(symbol: NativeSymbol): void {
    const missing = symbol.run ? [] : [symbol];
    // If there is no compiler the caller learns it now, and not from the backlog.
    this.#backend.prepare(missing);
    this.#backend.requireOn(this.#stream, missing);
    this.#stream.enqueue(() => {
      this.updateThreads();
      this.#hasPool = true;
    });
  }
}
