// The CPU's default backend. Work starts as JavaScript, and moves to native code once it has been worth the compile.

import { memoized } from "../../base/arrays.js";
import { warnOnce } from "../../base/environment.js";
import type { Backend, Failure, Launcher } from "../../device/backend.js";
import { background } from "../../device/background.js";
import { HostBackend } from "../../device/host-backend.js";
import type { HostHeap, HostMemory } from "../../device/memory/host.js";
import type { Call, Routine, Signature } from "../../device/routine.js";
import { CompilerError } from "../../host/toolchain.js";
import { javaScriptNanoseconds } from "../../kernel/costs.js";
import type { Kernel } from "../../kernel/kernel.js";
import { CPU_BUSY_ROWS, type NativeBackend } from "../c/backend.js";
import type { NativeSymbol } from "../c/linker.js";
import { SHARED_COPY_BYTES } from "../c/routines/copy.js";
import { ROUTINES } from "../c/routines/index.js";
import { JsBackend } from "../js/backend.js";

// Costs are rough nanoseconds of JavaScript.

/** Once some work has cost this much in all, the disk cache is searched for it. */
const WORTH_A_LOOK = 50e3;
/** Then it is compiled in the background. */
const WORTH_A_COMPILE = 1e6;
/** A single launch that costs this much waits for the compiler. */
const WORTH_A_WAIT = 80e6;
const WORTH_A_WAIT_IN_BACKGROUND = 5e6;

const CALL_COST = 50;
const COPY_COST_PER_BYTE = 0.05;
const POLL_MILLISECONDS = 1;

/** Something that can run either way. */
interface Work<Request> {
  readonly total: { spent: number };
  symbol(native: NativeBackend, request: Request): NativeSymbol;
  /** What is likely to run as often, and so is compiled with it. */
  companions?(native: NativeBackend): NativeSymbol[];
}

export class TieredBackend extends HostBackend implements Backend {
  readonly busyRows = CPU_BUSY_ROWS;
  readonly #javascript: JsBackend;
  readonly #openNative: () => NativeBackend;
  /** By name and dtype, since all programs that call a routine share its code. */
  readonly #routineCosts = new Map<string, Work<Call>["total"]>();
  readonly #copies: Work<undefined> = { total: { spent: 0 }, symbol: (native) => native.symbolOfCopy() };
  /** What is worth a compile, and waits for a free core. */
  readonly #due = new Set<NativeSymbol>();
  #native: NativeBackend | undefined;
  #compilerFailed = false;
  #nextPoll = 0;
  /** The kernels of the program that was loaded last, which is the likeliest to have run into a new routine. */
  #latestKernels: Work<never>["companions"];

  /** `openNative` is called when native code is first of use, and may throw a `CompilerError`. */
  constructor(heap: HostHeap, openNative: () => NativeBackend) {
    super(heap);
    this.#javascript = new JsBackend(heap);
    this.#openNative = openNative;
  }

  describe(): string {
    const native = this.#withCompiler((backend) => backend.describe());
    return native === undefined ? this.#javascript.describe() : `${native}, after a start in JavaScript`;
  }

  compile(kernels: readonly Kernel[]): Launcher[] {
    const symbols: NativeSymbol[] = [];
    const symbolAt = (native: NativeBackend, position: number): NativeSymbol => {
      symbols[position] ??= native.symbolOfKernel(kernels[position]);
      return symbols[position];
    };
    const companions = (native: NativeBackend) => kernels.map((_, position) => symbolAt(native, position));
    this.#latestKernels = companions;
    return kernels.map((kernel, position) =>
      this.#launcher(kernel, { total: { spent: 0 }, symbol: (native) => symbolAt(native, position), companions }),
    );
  }

  sourceOf(kernel: Kernel): string {
    return this.warmed().sourceOf(kernel);
  }

  warmed(): Backend {
    const working = (native: NativeBackend) => {
      native.require([]);
      return native;
    };
    return this.#withCompiler(working) ?? this.#javascript;
  }

  finishCompiling(): void {
    this.#withCompiler((native) => {
      native.prepare([...this.#due]);
      native.linker.finishAll();
    });
    this.#due.clear();
  }

  routine(name: string, signature: Signature): Routine | undefined {
    const javascript = this.#javascript.routine(name, signature);
    const native = ROUTINES[name]?.(signature as Signature<never>);
    if (!native || !javascript) return javascript;
    const key = `${name} ${signature.operands[0].dtype}`;
    const total = memoized(this.#routineCosts, key, () => ({ spent: 0 }));
    const work: Work<Call> = { total, symbol: native.symbol };
    return {
      maxUncountedRows: native.maxUncountedRows,
      run: (call) => {
        if (this.#promote(work, call, native.cost(call))) native.run(this.#native as NativeBackend, call);
        else javascript.run(call);
      },
    };
  }

  override copy(target: HostMemory, source: HostMemory, bytes: number): void {
    const isNative = bytes >= SHARED_COPY_BYTES && this.#promote(this.#copies, undefined, bytes * COPY_COST_PER_BYTE);
    ((isNative && this.#native) || this.#javascript).copy(target, source, bytes);
  }

  takeFailure(): Failure | undefined {
    const [javascript, native] = [this.#javascript.takeFailure(), this.#native?.takeFailure()];
    // Sites are numbered in the order of the work, and a later failure may follow from an earlier one.
    return javascript && native && native.site < javascript.site ? native : (javascript ?? native);
  }

  #launcher(kernel: Kernel, work: Work<undefined>): Launcher {
    const [rowCost, stepCost] = javaScriptNanoseconds(kernel);
    let javascript: Launcher | undefined;
    let symbol: NativeSymbol | undefined;
    return (launch) => {
      symbol ??= this.#promote(work, undefined, launch.rows * (rowCost + launch.steps * stepCost));
      if (symbol !== undefined) {
        (this.#native as NativeBackend).launch(symbol, launch);
      } else {
        javascript ??= this.#javascript.compile([kernel])[0];
        javascript(launch);
      }
    };
  }

  /** Counts `cost` towards `work`, and gives its native code if that is ready, or worth waiting for. */
  #promote<Request>(work: Work<Request>, request: Request, cost: number): NativeSymbol | undefined {
    work.total.spent += CALL_COST + cost;
    if (work.total.spent < WORTH_A_LOOK) return undefined;
    return this.#withCompiler((native) => {
      const symbol = work.symbol(native, request);
      if (native.isReady(symbol)) return symbol;
      if (cost >= (background.lane === 1 ? WORTH_A_WAIT_IN_BACKGROUND : WORTH_A_WAIT)) {
        native.prepare([symbol]);
        native.prepare((work.companions ?? this.#latestKernels)?.(native) ?? []);
        native.require([symbol]);
      } else {
        if (work.total.spent >= WORTH_A_COMPILE && symbol.build === undefined && !this.#due.has(symbol))
          for (const due of work.companions?.(native) ?? [symbol]) this.#due.add(due);
        this.#poll(native);
      }
      return native.isReady(symbol) ? symbol : undefined;
    });
  }

  /** No callback fires inside a synchronous loop, so finished compiles are looked for. */
  #poll(native: NativeBackend): void {
    if (performance.now() < this.#nextPoll) return;
    native.linker.poll();
    if (this.#due.size > 0 && !native.linker.isBusy) {
      native.prepare([...this.#due]);
      this.#due.clear();
    }
    this.#nextPoll = performance.now() + POLL_MILLISECONDS;
  }

  /** Gives `undefined` from the first time on that the compiler fails. */
  #withCompiler<Result>(use: (native: NativeBackend) => Result): Result | undefined {
    if (this.#compilerFailed) return undefined;
    try {
      this.#native ??= this.#openNative();
      return use(this.#native);
    } catch (error) {
      if (!(error instanceof CompilerError)) throw error;
      this.#compilerFailed = true;
      warnOnce(
        "compiler",
        `CPU kernels run as JavaScript, which is slower. Set CC to a working C compiler: ${error.message}`,
      );
      return undefined;
    }
  }
}
