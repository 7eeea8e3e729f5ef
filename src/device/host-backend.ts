import type { Backend, Failure } from "./backend.js";
import type { HostHeap, HostMemory } from "./memory/host.js";
import type { DeviceKind } from "./registry.js";
import type { Call } from "./routine.js";
import type { Stream } from "./stream.js";

/** The CPU as a kind of device. `#cpu` resolves to Node's or to the portable one. */
export interface CpuKind extends DeviceKind {
  /** Runs kernels on the CPU's memory and never calls a compiler, whichever backend the CPU has. */
  readonly javascript: Backend;
  /** Folds constants. It is `javascript`, unless the program is to do without `eval`. */
  folding(): Backend;
  threads(): number;
  setThreads(count: number): void;
}

/** Of a backend with threads. It is the same for any number, so that sums are split, and so rounded, alike. */
export const CPU_BUSY_ROWS = 64;

/** What all backends of the CPU share: its memory, and that their work is done when the call returns. */
export abstract class HostBackend {
  readonly synchronous = true;
  readonly #heap: HostHeap;

  constructor(heap: HostHeap) {
    this.#heap = heap;
  }

  allocate(bytes: number): HostMemory {
    return this.#heap.allocate(bytes);
  }

  release(memory: HostMemory): void {
    this.#heap.release(memory);
  }

  releaseWith(owner: object, memory: HostMemory): void {
    this.#heap.releaseWith(owner, memory);
  }

  partOf(memory: HostMemory, offset: number, bytes: number): HostMemory {
    return memory.part(offset, bytes);
  }

  write(memory: HostMemory, offset: number, source: Uint8Array): void {
    this.#heap.write(memory, offset, source);
  }

  read(memory: HostMemory, offset: number, target: Uint8Array): void {
    this.#heap.read(memory, offset, target);
  }

  async readAsync(memory: HostMemory, offset: number, target: Uint8Array): Promise<void> {
    this.#heap.read(memory, offset, target);
  }

  copy(target: HostMemory, source: HostMemory, bytes: number, _stream: Stream): void {
    this.#heap.copy(target, source, bytes);
  }

  submit(): void {}

  async whenIdle(): Promise<void> {}

  synchronize(): void {}
}

/** The true number of a call's rows, if that was left in the host's memory. */
export const countedRows = ({ rows }: Pick<Call, "rows">): number | undefined =>
  rows && Number((rows.memory as HostMemory).view("int64")[rows.offset]);

/** Of two backends' failures. Sites are numbered in the order of the work, and a later failure may follow from an earlier one. */
export const earlier = (first: Failure | undefined, second: Failure | undefined): Failure | undefined =>
  first && second && second.site < first.site ? second : (first ?? second);
