// Tiered compilation. Work starts on a baseline backend, which needs no time to compile, and moves to an optimizing one
// once it has cost enough to be worth the compile. The two share the host's memory. Between them stands a routine's
// *draft*: its source compiled quickly, which gives the same results more slowly. Once a compile has failed, the code that
// is loaded or in the disk cache still serves, and other costly work goes to a substitute.

import { memoized } from "../base/arrays.js";
import type { Kernel } from "../kernel/kernel.js";
import type { Backend, Failure, Launch, Launcher } from "./backend.js";
import { countedRows, earlier, HostBackend } from "./host-backend.js";
import type { HostMemory } from "./memory/host.js";
import type { Call, Routine, Signature } from "./routine.js";
import type { Stream } from "./stream.js";
import { newTotal, type OptimizedRoutine, type OptimizingBackend, type Tiers, type Total, type Work } from "./tiers.js";

/** Once some work has cost this much in all, the disk cache is searched for it. */
const WORTH_A_LOOK = 50e3;
/** Then it is compiled in the background. */
const WORTH_A_COMPILE = 1e6;
/** A single launch that costs this much waits for the compiler. */
const WORTH_A_WAIT = 80e6;
/** So does a routine, if its calls still to come would cost this much. They may be smaller than the one in hand. */
const WORTH_A_WAIT_IN_ALL = 400e6;
/** On a stream that may not block, the baseline would hold up the event loop, and the wait does not. */
const WORTH_AN_ASYNC_WAIT = 5e6;
/** On this much work, a draft loses about the time that its compile has saved. */
const TOO_MUCH_FOR_A_DRAFT = 6e9;
/** A routine with so much data is sure to be compiled, and a core is idle while its program is scheduled. */
const ELEMENTS_WORTH_A_HEAD_START = 2 ** 22;

const CALL_COST = 50;
/** What it takes to find the program of a decomposition, and to run its several kernels on no data. */
const DECOMPOSITION_COST = 500e3;
const COPY_COST_PER_BYTE = 0.05;
const POLL_MILLISECONDS = 1;

export class TieredBackend<Optimizing extends OptimizingBackend<Code>, Code> extends HostBackend implements Backend {
  readonly busyRows: number;
  readonly #tiers: Tiers<Optimizing, Code>;
  /** By name and dtype, since all programs that call a routine share its code. */
  readonly #routineTotals = new Map<string, Total>();
  readonly #copyTotal = newTotal();
  /** What is worth a compile, and waits for a free core. */
  readonly #due = new Set<Code>();
  /** The drafts that have been started and not replaced, by their code. */
  readonly #drafts = new Map<Code, Code>();
  #optimizing: Optimizing | undefined;
  /** On compiles. */
  #hasGivenUp = false;
  #hasOptimized = false;
  /** The first line of the error that it gave up at. */
  #obstacle: string | undefined;
  #substitute: Backend | undefined;
  #nextPoll = 0;
  /** The kernels of the latest program. A routine is compiled with them, since that is its likeliest caller. */
  #latestKernels: ((backend: Optimizing) => Code[]) | undefined;
  /** Its routines, which are compiled side by side once it waits for anything. */
  readonly #latestRoutines = new Map<string, OptimizedRoutine<Optimizing, Code>>();

  constructor(tiers: Tiers<Optimizing, Code>) {
    super(tiers.heap);
    this.busyRows = tiers.busyRows;
    this.#tiers = tiers;
  }

  describe(): string {
    const { baseline } = this.#tiers;
    const last = this.#last();
    const reason = this.#obstacle ? `, since ${this.#obstacle}` : "";
    if (last === baseline) return baseline.describe() + reason;
    const extent = last === this.#optimizing && !this.#compiles ? " for the kernels in the cache" : "";
    return `${last.describe()}${extent}, after a start in ${baseline.describe()}${reason}`;
  }

  compile(kernels: readonly Kernel[]): Launcher[] {
    const codes: Code[] = [];
    const codeAt = (backend: Optimizing, position: number): Code => {
      codes[position] ??= backend.codeOfKernel(kernels[position]);
      return codes[position];
    };
    const companions = (backend: Optimizing) => kernels.map((_, position) => codeAt(backend, position));
    this.#latestKernels = companions;
    this.#latestRoutines.clear();
    return kernels.map((kernel, position) =>
      this.#launcher(kernel, (backend) => codeAt(backend, position), companions),
    );
  }

  #launcher(
    kernel: Kernel,
    code: (backend: Optimizing) => Code,
    companions: (backend: Optimizing) => Code[],
  ): Launcher {
    const [rowCost, stepCost] = this.#tiers.costsOf(kernel);
    let [launcher, compiledOn]: [Launcher?, Backend?] = [];
    let promoted: Code | undefined;
    const work: Work<Optimizing, Code, Launch> = {
      total: newTotal(),
      code,
      companions,
      unoptimized(backend, launch) {
        if (backend !== compiledOn) [launcher, compiledOn] = [backend.compile([kernel], launch.stream)[0], backend];
        (launcher as Launcher)(launch);
      },
      optimized(backend, ready, launch) {
        promoted = ready;
        backend.launch(ready, launch);
      },
    };
    return (launch) => {
      if (promoted !== undefined) (this.#optimizing as Optimizing).launch(promoted, launch);
      else this.#dispatch(work, launch, launch.rows * (rowCost + launch.steps * stepCost), launch.stream);
    };
  }

  routine(name: string, signature: Signature): Routine | undefined {
    const baseline = this.#tiers.baseline.routine(name, signature);
    const optimized = this.#tiers.routine(name, signature);
    if (!optimized) return baseline;
    const routines = new Map<Backend, Routine>();
    const routineOn = (backend: Backend) =>
      (backend.routine(name, signature) ?? signature.fallback?.(backend)) as Routine;
    const key = `${name} ${signature.operands[0].dtype}`;
    let isPromoted = false;
    /** A hot routine skips the reckoning of costs, and waits for the compiler if a call needs other code. */
    const isHot = () => isPromoted && this.#drafts.size === 0;
    let takesPrologues = true;
    let isToCome = false;
    const work: Work<Optimizing, Code, Call> = {
      total: memoized(this.#routineTotals, key, newTotal),
      code: (backend, call) => optimized.code(backend, call) as Code,
      isDecomposed: !baseline,
      companions: undefined,
      unoptimized(backend, call) {
        // A run that failed on the other tier may have taken it on.
        if (call.epilogue) call.epilogue.isApplied = false;
        memoized(routines, backend, routineOn).run(call);
      },
      optimized(backend, _, call) {
        isPromoted = work.total.spent >= WORTH_A_WAIT;
        optimized.run(backend, call);
      },
    };
    return {
      layout: optimized.layout,
      maxUncountedRows: optimized.maxUncountedRows,
      expect: (elements) => {
        if (elements < ELEMENTS_WORTH_A_HEAD_START || this.#hasGivenUp) return;
        this.#attempt((backend) => {
          const code = optimized.code(backend);
          if (code !== undefined) backend.prepare([work.isDecomposed ? this.#quickest(backend, code) : code]);
        });
      },
      prepare: () => {
        isToCome = true;
        work.total.callsToCome++;
        this.#latestRoutines.set(key, optimized);
      },
      tryWithPrologue: (call, prologue) => {
        if (!isHot() || !takesPrologues) return false;
        const isTaken = this.#attempt((backend) => optimized.tryWithPrologue?.(backend, call, prologue));
        takesPrologues = isTaken !== undefined;
        return isTaken === true;
      },
      run: (call) => {
        if (isToCome) work.total.callsToCome--;
        isToCome = false;
        if (countedRows(call) === 0) return;
        if (isHot() && call.stream.mayBlock && !this.#hasGivenUp) {
          this.#attempt((backend) => optimized.run(backend, call));
          if (!this.#hasGivenUp) return;
        }
        this.#dispatch(work, call, optimized.cost(call) + (work.isDecomposed ? DECOMPOSITION_COST : 0), call.stream);
        work.isRepeated = true;
      },
    };
  }

  override copy(target: HostMemory, source: HostMemory, bytes: number, stream: Stream): void {
    const { baseline, leastCopyBytes } = this.#tiers;
    if (bytes < leastCopyBytes) {
      baseline.copy(target, source, bytes, stream);
      return;
    }
    const work: Work<Optimizing, Code, undefined> = {
      total: this.#copyTotal,
      code: (backend) => backend.codeOfCopy(),
      companions: undefined,
      unoptimized: (backend) => backend.copy(target, source, bytes, stream),
      optimized: (backend) => backend.copy(target, source, bytes, stream),
    };
    this.#dispatch(work, undefined, bytes * COPY_COST_PER_BYTE, stream);
  }

  takeFailure(stream: Stream): Failure | undefined {
    const upper = earlier(this.#optimizing?.takeFailure(stream), this.#substitute?.takeFailure(stream));
    return earlier(this.#tiers.baseline.takeFailure(stream), upper);
  }

  sourceOf(kernel: Kernel): string {
    return this.#last().sourceOf(kernel);
  }

  warmed(): Backend {
    if (this.#last() === this.#optimizing && !this.#compiles) return this;
    const working = (backend: Optimizing) => {
      backend.require([...this.#drafts.keys()]);
      return backend;
    };
    return (this.#compiles && this.#attempt(working)) || this.#otherwise();
  }

  finishCompiling(): void {
    if (this.#hasGivenUp) return;
    this.#attempt((backend) => {
      backend.prepare([...this.#due, ...this.#drafts.keys()]);
      backend.finishCompiling();
    });
    this.#due.clear();
  }

  /** Counts `cost` towards `work`, and does it on the best tier that is ready, or worth waiting for. */
  #dispatch<Request>(work: Work<Optimizing, Code, Request>, request: Request, cost: number, stream: Stream): void {
    work.total.spent += CALL_COST + cost;
    const code = work.total.spent < WORTH_A_LOOK ? undefined : this.#promote(work, request, cost, stream);
    if (stream.defers()) stream.defer(() => this.#run(work, request, code));
    else this.#run(work, request, code);
  }

  #run<Request>(work: Work<Optimizing, Code, Request>, request: Request, code: Code | undefined): void {
    // A routine may find that it needs further code, which can't be compiled.
    const hasRun =
      code !== undefined &&
      this.#attempt((backend) => {
        if (!backend.isReady(code) && !backend.isReady(this.#drafts.get(code) ?? code)) return false;
        work.optimized(backend, code, request);
        return true;
      });
    if (hasRun) this.#hasOptimized = true;
    else work.unoptimized(work.total.spent < WORTH_A_COMPILE ? this.#tiers.baseline : this.#otherwise(), request);
  }

  /** Where costly work goes that the optimizing backend does not run. */
  #otherwise(): Backend {
    const { baseline, substitute } = this.#tiers;
    if (!this.#hasGivenUp || this.#optimizing?.holdsAddresses) return baseline;
    this.#substitute ??= substitute?.() ?? baseline;
    return this.#substitute;
  }

  get #compiles(): boolean {
    return !this.#hasGivenUp && this.#optimizing?.canCompile !== false;
  }

  /** The best backend that any work gets to. */
  #last(): Backend {
    const optimizing = this.#attempt((backend) => backend);
    return optimizing && (!this.#hasGivenUp || this.#hasOptimized) ? optimizing : this.#otherwise();
  }

  /** Finds the code of `work`, and starts or awaits its compile if its cost so far calls for that. */
  #promote<Request>(work: Work<Optimizing, Code, Request>, request: Request, cost: number, stream: Stream) {
    return this.#attempt((backend): Code => {
      // Not sooner: a compiler would slow a draft's first run, which is what the draft is for.
      if (work.isRepeated && this.#drafts.size > 0 && !this.#hasGivenUp) this.#replaceDrafts(backend);
      const code = work.code(backend, request);
      if (backend.isReady(code) || this.#hasGivenUp) return code;
      const { spent, callsToCome } = work.total;
      const toCome = cost * callsToCome;
      if (cost >= (stream.mayBlock ? WORTH_A_WAIT : WORTH_AN_ASYNC_WAIT) || toCome >= WORTH_A_WAIT_IN_ALL) {
        const awaited = spent + toCome < TOO_MUCH_FOR_A_DRAFT ? this.#quickest(backend, code) : code;
        if (!backend.isReady(awaited)) {
          this.#await(backend, awaited, work.companions, stream);
          return code;
        }
      }
      if (spent >= WORTH_A_COMPILE && !backend.isCompiling(code) && !this.#due.has(code) && !this.#drafts.has(code)) {
        if (work.isDecomposed) backend.prepare([code]);
        else for (const due of work.companions?.(backend) ?? [code]) this.#due.add(due);
      }
      this.#poll(backend);
      return code;
    });
  }

  /** All of them, since a hot routine would not notice that one of its calls runs a draft. */
  #replaceDrafts(backend: Optimizing): void {
    for (const code of this.#drafts.keys()) {
      if (backend.isReady(code)) this.#drafts.delete(code);
      else this.#due.add(code);
    }
    this.#poll(backend);
  }

  /** Whichever of `code` and its draft can be ready first. */
  #quickest(backend: Optimizing, code: Code): Code {
    if (backend.isReady(code)) return code;
    const draft = this.#drafts.get(code) ?? (backend.isCompiling(code) ? undefined : backend.draftOf(code));
    if (draft !== undefined) this.#drafts.set(code, draft);
    return draft ?? code;
  }

  /** Waits for `code`, while the rest of its program is compiled beside it. */
  #await(
    backend: Optimizing,
    code: Code,
    kernels: ((backend: Optimizing) => Code[]) | undefined,
    stream: Stream,
  ): void {
    backend.prepare([code]);
    // The routines take longest, and their sources are ready while those of the kernels must be generated.
    const routines = [...this.#latestRoutines.values()].flatMap((routine) => routine.code(backend) ?? []);
    backend.prepare(routines.map((routine) => this.#quickest(backend, routine)));
    backend.prepare((kernels ?? this.#latestKernels)?.(backend) ?? []);
    for (const drafted of this.#drafts.keys()) if (!backend.isBusy) backend.prepare([drafted]);
    stream.after(
      () => backend.whenCompiled([code]),
      () => this.#attempt(() => backend.require([code])),
    );
  }

  /** No callback fires inside a synchronous loop, so it polls for finished compiles. */
  #poll(backend: Optimizing): void {
    if (performance.now() < this.#nextPoll) return;
    backend.poll();
    if (this.#due.size > 0 && !backend.isBusy) {
      backend.prepare([...this.#due]);
      this.#due.clear();
    }
    this.#nextPoll = performance.now() + POLL_MILLISECONDS;
  }

  /** Uses the optimizing backend. Gives `undefined` if that fails, or could not be opened. */
  #attempt<Result>(use: (backend: Optimizing) => Result): Result | undefined {
    if (this.#hasGivenUp && this.#optimizing === undefined) return undefined;
    try {
      this.#optimizing ??= this.#tiers.open();
      return use(this.#optimizing);
    } catch (error) {
      this.#tiers.onError(error);
      this.#hasGivenUp = true;
      this.#obstacle ??= (error as Error).message.split("\n")[0];
      return undefined;
    }
  }
}
