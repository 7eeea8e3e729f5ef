// The backend of the device "webgpu".

import type { Backend, Failure, Launcher, Memory } from "../../device/backend.js";
import type { Routine, Signature } from "../../device/routine.js";
import { PerStream, type Stream } from "../../device/stream.js";
import type { Kernel } from "../../kernel/kernel.js";
import type { Adapter } from "./driver/protocol.js";
import { FailureRecord } from "./failure-record.js";
import { Gpu, type Reading, type Shader } from "./gpu.js";
import { launcherOf, type RecordFor } from "./launcher.js";
import type { Link } from "./link.js";
import GATED_COPY from "./native/gated-copy.wgsl.js";
import { renderKernel } from "./render.js";
import { ROUTINES } from "./routines/index.js";

/** WebGPU does not tell how large a GPU is. */
const BUSY_ROWS = 1024;
/** A longer read is done in pieces, which bounds the buffers that it passes through. */
const MOST_READ_BYTES = 2 ** 24;

const COPY: Shader = {
  name: "copy",
  source: GATED_COPY,
  argumentBytes: 16,
  bindings: ["uniform", "read-only-storage", "storage"],
};
const [WORDS_PER_COPY_GROUP, MOST_COPY_GROUPS] = [1024, 2 ** 14];

function* piecesOf(memory: Memory, offset: number, target: Uint8Array): Generator<Reading> {
  for (let at = 0; at < target.length; at += MOST_READ_BYTES) {
    const bytes = Math.min(MOST_READ_BYTES, target.length - at);
    yield { memory, offset: offset + at, bytes, receive: (piece) => target.set(piece, at) };
  }
}

export class WebGpuBackend implements Backend {
  readonly busyRows = BUSY_ROWS;
  readonly synchronous = false;
  readonly lacksFloat64 = true;
  readonly gpu: Gpu;
  readonly #records = new PerStream(() => new FailureRecord(this.gpu));
  /** Stays clear, for the launches that nothing stops. */
  readonly #noFailure: Memory;

  constructor(link: Link, adapter: Adapter) {
    this.gpu = new Gpu(link, adapter);
    this.#noFailure = new FailureRecord(this.gpu).memory;
  }

  describe(): string {
    const { name, isSoftware } = this.gpu.adapter;
    return `WebGPU (${name}${isSoftware ? ", in software" : ""})`;
  }

  allocate(bytes: number): Memory {
    return this.gpu.allocate(bytes);
  }

  release(memory: Memory): void {
    this.gpu.release(memory);
  }

  releaseWith(owner: object, memory: Memory): void {
    this.gpu.releaseWith(owner, memory);
  }

  write(memory: Memory, offset: number, source: Uint8Array): void {
    this.gpu.write(memory, offset, source);
  }

  read(memory: Memory, offset: number, target: Uint8Array): void {
    for (const piece of piecesOf(memory, offset, target)) this.gpu.read(this.#withRecords(piece));
  }

  async readAsync(memory: Memory, offset: number, target: Uint8Array): Promise<void> {
    for (const piece of piecesOf(memory, offset, target)) await this.gpu.readAsync(this.#withRecords(piece));
  }

  #withRecords(...readings: Reading[]): Reading[] {
    return [...readings, ...this.#records.all.flatMap((record) => record.reading() ?? [])];
  }

  copy(target: Memory, source: Memory, bytes: number, stream: Stream, isWrite = false): void {
    const [{ gpu }, record] = [this, this.#records.of(stream)];
    if (!isWrite || !record.mayBeSet) {
      gpu.copy(target, 0, source, 0, bytes);
      return;
    }
    const words = Math.ceil(bytes / 4);
    const groups = Math.min(Math.ceil(words / WORDS_PER_COPY_GROUP), MOST_COPY_GROUPS);
    gpu.launch(stream, gpu.pipeline(COPY, stream), [record.memory, source, target], Uint32Array.of(words), groups);
  }

  compile(kernels: readonly Kernel[], stream: Stream): Launcher[] {
    return kernels.map((kernel) => launcherOf(this.gpu, kernel, this.#recordFor, stream));
  }

  readonly #recordFor: RecordFor = ({ stream, isWrite }, checks) => {
    const record = this.#records.of(stream);
    if (checks) record.noteChecks();
    return checks || (isWrite && record.mayBeSet) ? record.memory : this.#noFailure;
  };

  sourceOf(kernel: Kernel): string {
    return renderKernel(kernel, this.gpu.adapter.limits).source;
  }

  routine(name: string, signature: Signature): Routine | undefined {
    return ROUTINES[name]?.(signature as Signature<never>, this.gpu);
  }

  submit(stream: Stream): void {
    this.gpu.submit(stream);
  }

  async whenIdle(): Promise<void> {
    const records = this.#withRecords();
    if (records.length > 0 || !this.gpu.isIdle) await this.gpu.readAsync(records);
  }

  synchronize(): void {
    const records = this.#withRecords();
    if (records.length > 0 || !this.gpu.isIdle) this.gpu.read(records);
  }

  takeFailure(stream: Stream): Failure | undefined {
    return this.#records.of(stream).take();
  }
}
