import type { DType } from "../../base/dtype.js";
import type { Backend, Failure, Launch, Launcher } from "../../device/backend.js";
import { background } from "../../device/background.js";
import { HostBackend } from "../../device/host-backend.js";
import type { HostHeap, HostMemory } from "../../device/memory/host.js";
import type { Routine, Signature } from "../../device/routine.js";
import type { Toolchain } from "../../host/toolchain.js";
import type { Target } from "../../host/vector-units.js";
import type { Kernel } from "../../kernel/kernel.js";
import { addressOf, CallBlock, MAX_ARGUMENTS, type NativeFunction } from "./call.js";
import { Linker, type NativeSymbol } from "./linker.js";
import THREAD_POOL from "./native/thread-pool.c.js";
import { renderKernel } from "./render/kernel.js";
import { copyUnit, SHARED_COPY_BYTES } from "./routines/copy.js";
import { ROUTINES } from "./routines/index.js";
import { nativeUnit, type Unit } from "./unit.js";

/** The same for any number of threads, so that sums are split, and so rounded, alike. */
export const CPU_BUSY_ROWS = 64;

/** From so many elements on, work in the background is worth another thread. */
const LONG_KERNEL = 2 ** 17;

/** An output this large would not be in the cache for its reader anyway, so it is stored past the cache. */
const STREAMED_BYTES = 2 ** 24;
/** Several blocks take turns to hold a result, so that one of this size has left the cache when its turn comes. */
const STREAMED_RESULT_BYTES = 2 ** 22;

/** Writes the source of a hand-written function for some dtypes. */
export type Template = (dtype: DType, target: Target, outDtype: DType) => Unit;
type ByDType<T> = Partial<Record<DType, T>>;

/** Runs kernels as C with explicit vectors, on a pool of threads. It waits for the compiler whenever it needs it. */
export class NativeBackend extends HostBackend implements Backend {
  readonly busyRows = CPU_BUSY_ROWS;
  readonly linker: Linker;
  /** By lane, once they know the pool. */
  readonly #calls: CallBlock[] = [];
  readonly #instances = new Map<Template, ByDType<ByDType<NativeSymbol>>>();
  readonly #pool: NativeSymbol;
  #threads: number;

  constructor(heap: HostHeap, toolchain: Toolchain, threads: number) {
    super(heap);
    this.linker = new Linker(toolchain);
    this.#pool = this.linker.find(nativeUnit("run_in_parallel", THREAD_POOL));
    this.#threads = threads;
  }

  describe(): string {
    return `C (${this.linker.toolchain.target.isa}, ${this.#threads} thread${this.#threads === 1 ? "" : "s"})`;
  }

  get threads(): number {
    return this.#threads;
  }

  setThreads(count: number): void {
    this.#threads = count;
    for (const call of this.#calls) call?.usePool(this.#pool.address, count);
  }

  compile(kernels: readonly Kernel[]): Launcher[] {
    const symbols = kernels.map((kernel) => this.symbolOfKernel(kernel));
    this.require(symbols);
    return symbols.map((symbol) => (launch) => this.launch(symbol, launch));
  }

  sourceOf(kernel: Kernel): string {
    return renderKernel(kernel, this.linker.toolchain.target).text("kernel");
  }

  routine(name: string, signature: Signature): Routine | undefined {
    const routine = ROUTINES[name]?.(signature as Signature<never>);
    return routine && { maxUncountedRows: routine.maxUncountedRows, run: (call) => routine.run(this, call) };
  }

  /** Where the arguments of the next call of `symbol` go. It waits until that can be run. */
  argumentsFor(symbol: NativeSymbol): Float64Array {
    return this.#callFor(symbol).arguments;
  }

  /** Calls `symbol` with the first `count` of those. In the background, one that `takesLong` gets another thread. */
  invoke(symbol: NativeSymbol, count: number, takesLong: boolean): void {
    invoke(symbol, this.#callFor(symbol), count, takesLong);
  }

  /** Lends memory to the work that `queue` queues. */
  withScratch(bytes: number, queue: (scratch: HostMemory) => void): void {
    const scratch = this.allocate(bytes);
    try {
      queue(scratch);
    } finally {
      if (background.defers(false)) background.defer(() => this.release(scratch));
      else this.release(scratch);
    }
  }

  override copy(target: HostMemory, source: HostMemory, bytes: number): void {
    if (bytes < SHARED_COPY_BYTES) {
      super.copy(target, source, bytes);
      return;
    }
    const routine = this.symbolOfCopy();
    const call = this.#callFor(routine);
    const values = call.arguments;
    values[0] = addressOf(target);
    values[1] = addressOf(source);
    values[2] = bytes;
    invoke(routine, call, 3, true);
  }

  takeFailure(): Failure | undefined {
    return this.#calls[background.lane]?.takeFailure();
  }

  symbolOfKernel(kernel: Kernel): NativeSymbol {
    const count = kernel.buffers.length + kernel.scalars.length;
    if (count > MAX_ARGUMENTS)
      throw new RangeError(`a kernel has ${count} arguments, and at most ${MAX_ARGUMENTS} fit`);
    return this.linker.find(renderKernel(kernel, this.linker.toolchain.target));
  }

  symbolOfCopy(): NativeSymbol {
    return this.instantiate(copyUnit, "uint8");
  }

  /** Whether `symbol` can be run without a wait. */
  isReady(symbol: NativeSymbol): boolean {
    return symbol.run !== undefined && this.#pool.run !== undefined;
  }

  /** Starts to compile, in the background, what `symbols` lack. */
  prepare(symbols: readonly NativeSymbol[]): void {
    this.linker.start([...symbols, this.#pool]);
  }

  require(symbols: readonly NativeSymbol[]): void {
    this.linker.require([...symbols, this.#pool]);
  }

  launch(kernel: NativeSymbol, { buffers, scalars, firstSite, rows, steps, givesResults }: Launch): void {
    const call = this.#callFor(kernel);
    const values = call.arguments;
    for (let i = 0; i < buffers.length; i++) values[i] = addressOf(buffers[i] as HostMemory);
    for (let i = 0; i < scalars.length; i++) values[buffers.length + i] = scalars[i];
    call.describeLaunch(firstSite, steps, givesResults ? STREAMED_RESULT_BYTES : STREAMED_BYTES);
    invoke(kernel, call, buffers.length + scalars.length, rows * (steps + 1) >= LONG_KERNEL);
  }

  /** The present lane's block, once `symbol` can be run. */
  #callFor(symbol: NativeSymbol): CallBlock {
    const known = this.#calls[background.lane];
    if (known !== undefined && symbol.run !== undefined) return known;
    this.require([symbol]);
    this.#calls[background.lane] ??= new CallBlock();
    this.setThreads(this.#threads);
    return this.#calls[background.lane];
  }

  /** The function that `template` gives for these dtypes. It is compiled when it is required. */
  instantiate(template: Template, dtype: DType, outDtype = dtype): NativeSymbol {
    let byDtype = this.#instances.get(template);
    if (byDtype === undefined) {
      byDtype = {};
      this.#instances.set(template, byDtype);
    }
    byDtype[dtype] ??= {};
    const byResult = byDtype[dtype];
    byResult[outDtype] ??= this.linker.find(template(dtype, this.linker.toolchain.target, outDtype));
    return byResult[outDtype];
  }
}

function invoke(symbol: NativeSymbol, call: CallBlock, argumentCount: number, takesLong: boolean): void {
  const run = symbol.run as NativeFunction;
  if (background.defers(takesLong)) background.defer(call.later(run, argumentCount));
  else run(call.address);
}
