import type { Backend } from "./backend.js";
import type { HostHeap, HostMemory } from "./memory/host.js";
import type { DeviceKind } from "./registry.js";
import type { Call } from "./routine.js";
import type { Stream } from "./stream.js";

/** The CPU as a kind of device. `#cpu` resolves to Node's or to the portable one. */
export interface CpuKind extends DeviceKind {
  /** Runs kernels on the CPU's memory and never calls a compiler, whichever backend the CPU has. It folds constants. */
  readonly javascript: Backend;
  threads(): number;
  setThreads(count: number): void;
}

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
