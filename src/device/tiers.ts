// What tiered compilation (`tiering.ts`) asks of the backends that it joins, and the work that it moves between them.

import type { Kernel } from "../kernel/kernel.js";
import type { Backend, Launch } from "./backend.js";
import type { HostHeap } from "./memory/host.js";
import type { Call, Fragment, Routine, Signature } from "./routine.js";

/** A backend whose compiles can go on while the program does. `Code` is one of its functions, compiled or not. */
export interface OptimizingBackend<Code> extends Backend {
  /** These compile nothing, but look in the caches. */
  codeOfKernel(kernel: Kernel): Code;
  codeOfCopy(): Code;
  /** Once the draft is ready, it runs in the place of `code` until that is. */
  draftOf(code: Code): Code | undefined;
  launch(code: Code, launch: Launch): void;

  isReady(code: Code): boolean;
  isCompiling(code: Code): boolean;
  /** Without a compiler it still has the code that is in the disk cache. */
  readonly canCompile: boolean;
  /** Whether its work goes on while other work is queued, so that the substitute must not move any block. */
  readonly holdsAddresses: boolean;
  /** Whether another compile would leave the program itself no core. */
  readonly isBusy: boolean;
  /** Starts the compiles that `codes` lack. */
  prepare(codes: readonly Code[]): void;
  /** Loads whatever has been compiled by now. */
  poll(): void;
  /** Compiles `codes`, and waits until they are ready. */
  require(codes: readonly Code[]): void;
  /** Compiles `codes`, and resolves when `require` would not wait. */
  whenCompiled(codes: readonly Code[]): Promise<void>;
  finishCompiling(): void;
}

/** A routine of the optimizing backend. It is claimed before that has been opened. */
export interface OptimizedRoutine<Optimizing, Code> extends Pick<Routine, "layout" | "maxUncountedRows"> {
  cost(call: Call): number;
  /** Without a call it may be unable to tell. */
  code(backend: Optimizing, call?: Call): Code | undefined;
  run(backend: Optimizing, call: Call): void;
  tryWithPrologue?(backend: Optimizing, call: Call, prologue: Fragment): boolean;
}

/** All costs are rough nanoseconds on the baseline. */
export interface Tiers<Optimizing, Code> {
  readonly heap: HostHeap;
  readonly baseline: Backend;
  /** The optimizing backend's, since programs are scheduled for that. */
  readonly busyRows: number;
  /** A shorter copy always stays on the baseline. */
  readonly leastCopyBytes: number;
  /** What a row of `kernel` costs, and what each step of its inner loops adds. */
  costsOf(kernel: Kernel): readonly [row: number, step: number];
  routine(name: string, signature: Signature): OptimizedRoutine<Optimizing, Code> | undefined;
  /** Called when the optimizing backend is first of use. */
  open(): Optimizing;
  /** Is given an error from that backend. Unless it throws, nothing more is compiled from then on. */
  onError(error: unknown): void;
  /** A backend for costly work whose code the optimizing one lacks, once that has failed. It may move blocks. */
  substitute?(): Backend | undefined;
}

export interface Total {
  spent: number;
  /** The calls in loaded programs that have yet to run once. */
  callsToCome: number;
}

export const newTotal = (): Total => ({ spent: 0, callsToCome: 0 });

/** Something that either tier can do, given a `Request`. */
export interface Work<Optimizing, Code, Request> {
  readonly total: Total;
  /** Whether it has run before. */
  isRepeated?: boolean;
  /** Whether the baseline has only its decomposition. That is so slow that its compile waits for no free core. */
  readonly isDecomposed?: boolean;
  code(backend: Optimizing, request: Request): Code;
  /** What is likely to run as often, and so is compiled with it. */
  readonly companions: ((backend: Optimizing) => Code[]) | undefined;
  unoptimized(backend: Backend, request: Request): void;
  optimized(backend: Optimizing, code: Code, request: Request): void;
}
