// What the runtime asks of a device. Work is queued, and takes effect in the order given, whichever stream gives it.
// A stream says whether the backend may block (see `stream.ts`), and has a record of failed checks to itself.
//
// From a failed check until `takeFailure`, a device that is not `synchronous` skips that stream's launches and copies
// that are marked as writes. For the others the runtime asks first.
//
// A device that the host can't wait for throws from `read` and `synchronize`. Asynchronous calls use neither.

import type { Kernel } from "../kernel/kernel.js";
import type { DerivedValues } from "./memory/derived.js";
import type { Routine, Signature } from "./routine.js";
import type { Stream } from "./stream.js";

/** A block of a device's memory. Only the backend that made it looks inside. */
export interface Memory {
  /** At least as many as were asked for. */
  readonly bytes: number;
  /** For what `partOf` gives: the block that it is a part of. */
  readonly whole?: Memory;
  /** Whether it is under `releaseWith`, as a tensor's block is and a temporary is not. Its pool sets this. */
  hasOwner?: boolean;
  derived?: DerivedValues | undefined;
  /** Whether it lies where the garbage collector does not see its size. */
  readonly isRemote?: boolean;
  /** Names the block only while it lies where the garbage collector can't free it. */
  readonly residence?: { readonly memory: Memory | undefined } | undefined;
}

/** The arguments of one run of a kernel. The runtime reuses this object, so a backend copies what it keeps. */
export interface Launch {
  readonly stream: Stream;
  /** In the order of the kernel's buffers. One that is only read may come twice. */
  readonly buffers: Memory[];
  /** In the order of the kernel's scalars. */
  readonly scalars: Float64Array;
  /** Upper bounds on the number of rows and on the steps of the longest inner loop, to size the launch by. */
  rows: number;
  steps: number;
  /** Added to a failed check's site. It may pass 2^32. */
  firstSite: number;
  /** Whether all that it writes are the program's results, whose blocks have been idle for some calls. */
  readonly givesResults: boolean;
  /** Whether it writes to one of the program's inputs. Such a kernel has no checks. */
  readonly isWrite: boolean;
}

export type Launcher = (launch: Launch) => void;

/** A check that did not hold. */
export interface Failure {
  readonly site: number;
  readonly witness: bigint;
}

export interface Backend {
  /** What runs the kernels, for people: "C (AVX-512, 2 threads)". */
  describe(): string;
  /** How many rows keep the device busy. The scheduler splits long reductions that have fewer. */
  readonly busyRows: number;
  /** The size of the cache in which the stores of all threads combine, where a scatter that misses it is slow. */
  readonly scatterCacheBytes?: number;
  /** Whether work is done by the time that the call which queues it returns. */
  readonly synchronous: boolean;
  /** Whether tensors of float64 are refused. Its kernels still compute with such values. */
  readonly lacksFloat64?: boolean;

  /** Memory with any contents. Throws an error that names the size when there is none. */
  allocate(bytes: number): Memory;
  /** Takes memory back, to be used by work queued later. Also ends `releaseWith`. */
  release(memory: Memory): void;
  /** Releases `memory` some time after `owner` can no longer be reached, also inside a synchronous loop. */
  releaseWith(owner: object, memory: Memory): void;
  /** Some bytes of `memory` as a block of their own, for a routine to fill. With it, grouped products need no routine. */
  partOf?(memory: Memory, offset: number, bytes: number): Memory;

  /**
   * Offsets are in bytes, here a multiple of 4. `source` may be changed as soon as this returns. This and `copy` may
   * spoil the rest of the last 4 bytes that they write.
   */
  write(memory: Memory, offset: number, source: Uint8Array): void;
  /** Waits for the queue, then fills `target`. With `toMark`, it waits only for the work before the last mark. */
  read(memory: Memory, offset: number, target: Uint8Array, toMark?: boolean): void;
  /** The same without blocking. Nothing writes `memory` until it resolves. */
  readAsync(memory: Memory, offset: number, target: Uint8Array): Promise<void>;
  /** Marks the present end of the queue, so that a read need not wait for the work that follows. */
  mark?(): void;
  copy(target: Memory, source: Memory, bytes: number, stream: Stream, isWrite?: boolean): void;

  /** Compiles a program's kernels together, and equal ones once. `stream` does the waiting, and any may launch them. */
  compile(kernels: readonly Kernel[], stream: Stream): Launcher[];
  /** The code that is generated for a kernel, for people. */
  sourceOf(kernel: Kernel): string;
  /** The backend, on the same memory, that work which is repeated ends up on, if it starts on a slower one. */
  warmed?(): Backend;
  /** The routine for an operation, or `undefined` to decline a composite. It compiles nothing. */
  routine(name: string, signature: Signature): Routine | undefined;

  /** Starts the work that has been queued, which a device may hold back until then. */
  submit(stream: Stream): void;
  /** Resolves when all that has been queued by now is done. */
  whenIdle(): Promise<void>;
  /** Waits for what is being compiled in the background, and for what would be soon. */
  finishCompiling?(): void;
  /** Waits for the queue. */
  synchronize(): void;
  /** After `synchronize` or `whenIdle`, gives the first of `stream`'s checks that has failed, and forgets them all. */
  takeFailure(stream: Stream): Failure | undefined;
}
