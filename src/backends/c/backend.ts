import { memoized } from "../../base/arrays.js";
import type { DType } from "../../base/dtype.js";
import { UsageRangeError } from "../../base/errors.js";
import type { Schedule } from "../../codegen/simd/schedule.js";
import type { Failure, Launch, Launcher } from "../../device/backend.js";
import { CPU_BUSY_ROWS, HostBackend } from "../../device/host-backend.js";
import type { HostHeap, HostMemory } from "../../device/memory/host.js";
import type { Routine, Signature } from "../../device/routine.js";
import { PerStream, type Stream } from "../../device/stream.js";
import type { OptimizedRoutine, OptimizingBackend } from "../../device/tiers.js";
import { isLarge, type Tuner } from "../../device/tuner.js";
import type { Toolchain } from "../../host/toolchain.js";
import type { CpuTarget } from "../../host/vector-units.js";
import { nativeHandles } from "../../host/weak-handles.js";
import type { Kernel } from "../../kernel/kernel.js";
import { readsCounts } from "../../kernel/queries.js";
import { addressOf, MAX_ARGUMENTS } from "./call.js";
import { Linker, type NativeSymbol } from "./linker.js";
import THREAD_POOL from "./native/thread-pool.c.js";
import { NativeQueue } from "./queue.js";
import { renderKernel } from "./render/kernel.js";
import { copyUnit, SHARED_COPY_BYTES } from "./routines/copy.js";
import { ROUTINES } from "./routines/index.js";
import { tunerOf } from "./tuning.js";
import { nativeUnit, type Unit } from "./unit.js";

/** Writes the source of a hand-written function for some dtypes. */
export type Template = (dtype: DType, target: CpuTarget, outDtype: DType) => Unit;
type ByDType<T> = Partial<Record<DType, T>>;

/** The routine of an operation, apart from any backend. */
export function nativeRoutine(
  name: string,
  signature: Signature,
): OptimizedRoutine<NativeBackend, NativeSymbol> | undefined {
  const routine = ROUTINES[name]?.(signature as Signature<never>);
  if (!routine) return undefined;
  const { dtype } = signature.operands[0];
  return {
    layout: routine.layout,
    maxUncountedRows: routine.maxUncountedRows,
    cost: routine.cost,
    code(backend, call) {
      if ("template" in routine) return backend.instantiate(routine.template, dtype);
      if (call) return routine.symbol(backend.queues.of(call.stream), call);
      return routine.likely && backend.instantiate(routine.likely, dtype, signature.results[0].dtype);
    },
    run: (backend, call) => routine.run(backend.queues.of(call.stream), call),
    tryWithPrologue: (backend, call, prologue) =>
      routine.tryWithPrologue?.(backend.queues.of(call.stream), call, prologue) ?? false,
  };
}

/** Runs kernels as C with explicit vectors, on a pool of threads. It waits for the compiler whenever it needs it. */
export class NativeBackend extends HostBackend implements OptimizingBackend<NativeSymbol> {
  readonly busyRows = CPU_BUSY_ROWS;
  readonly linker: Linker;
  /** The pool of threads, which every function needs. */
  readonly pool: NativeSymbol;
  readonly queues: PerStream<NativeQueue> = new PerStream((stream) => new NativeQueue(this, stream));
  /** The prologues and epilogues whose code has been asked for. */
  readonly fragments = new WeakMap<Kernel, NativeSymbol>();
  readonly #instances = new Map<Template, ByDType<ByDType<NativeSymbol>>>();
  readonly #tuners = new WeakMap<NativeSymbol, Tuner<Schedule>>();
  #threads: number;

  constructor(heap: HostHeap, toolchain: Toolchain, threads: number) {
    super(heap);
    this.linker = new Linker(toolchain);
    this.pool = this.linker.find(nativeUnit("run_in_parallel", THREAD_POOL));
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
    for (const queue of this.queues.all) queue.updateThreads();
  }

  compile(kernels: readonly Kernel[], stream: Stream): Launcher[] {
    const symbols = kernels.map((kernel) => this.codeOfKernel(kernel));
    this.requireOn(stream, symbols);
    return symbols.map((symbol) => (launch) => this.launch(symbol, launch));
  }

  launch(kernel: NativeSymbol, launch: Launch): void {
    const tuner = isLarge(launch) ? this.#tuners.get(kernel) : undefined;
    if (tuner) tuner.launch(launch);
    else this.queues.of(launch.stream).launch(kernel, launch);
  }

  sourceOf(kernel: Kernel): string {
    return renderKernel(kernel, this.linker.toolchain.target).text("kernel");
  }

  routine(name: string, signature: Signature): Routine | undefined {
    const routine = nativeRoutine(name, signature);
    if (!routine) return undefined;
    const { layout, maxUncountedRows } = routine;
    return {
      layout,
      maxUncountedRows,
      run: (call) => routine.run(this, call),
      tryWithPrologue: (call, prologue) => routine.tryWithPrologue?.(this, call, prologue) ?? false,
    };
  }

  override copy(target: HostMemory, source: HostMemory, bytes: number, stream: Stream): void {
    if (bytes < SHARED_COPY_BYTES) {
      super.copy(target, source, bytes, stream);
      return;
    }
    const queue = this.queues.of(stream);
    queue.arguments.set([addressOf(target), addressOf(source), bytes]);
    queue.invoke(this.codeOfCopy(), 3, true);
  }

  takeFailure(stream: Stream): Failure | undefined {
    return this.queues.peek(stream)?.takeFailure();
  }

  codeOfKernel(kernel: Kernel): NativeSymbol {
    const count = kernel.buffers.length + kernel.scalars.length;
    if (count > MAX_ARGUMENTS)
      throw new UsageRangeError(`a kernel has ${count} arguments, and at most ${MAX_ARGUMENTS} fit`);
    const symbol = this.linker.find(renderKernel(kernel, this.linker.toolchain.target));
    if (kernel.fragment) this.fragments.set(kernel, symbol);
    else if (!readsCounts(kernel)) memoized(this.#tuners, symbol, () => tunerOf(this, kernel, symbol));
    return symbol;
  }

  codeOfCopy(): NativeSymbol {
    return this.instantiate(copyUnit, "uint8");
  }

  draftOf(symbol: NativeSymbol): NativeSymbol | undefined {
    return this.linker.draftOf(symbol);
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

  isReady(symbol: NativeSymbol): boolean {
    return symbol.isLoaded && this.pool.isLoaded;
  }

  isCompiling(symbol: NativeSymbol): boolean {
    return symbol.build !== undefined;
  }

  get isBusy(): boolean {
    return this.linker.isBusy;
  }

  get canCompile(): boolean {
    return this.linker.toolchain.absence === undefined;
  }

  /** Whether native code is at work on another thread, or about to be, so that no block may be moved. */
  get holdsAddresses(): boolean {
    return this.queues.all.some((queue) => queue.deferredCalls > 0);
  }

  prepare(symbols: readonly NativeSymbol[]): void {
    this.linker.start([...symbols, this.pool]);
  }

  poll(): void {
    this.linker.poll();
  }

  require(symbols: readonly NativeSymbol[]): void {
    this.linker.require([...symbols, this.pool]);
  }

  whenCompiled(symbols: readonly NativeSymbol[]): Promise<void> {
    return this.linker.whenCompiled([...symbols, this.pool]);
  }

  /** Makes `symbols` ready before the work that `stream` is given next. */
  requireOn(stream: Stream, symbols: readonly NativeSymbol[]): void {
    stream.after(
      () => this.whenCompiled(symbols),
      () => this.require(symbols),
    );
  }

  finishCompiling(): void {
    this.linker.finishAll();
    // The first collection would compile these, and a run that warms a cache may be too short to have one.
    nativeHandles();
  }
}
