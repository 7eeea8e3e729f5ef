// The backend of one NVIDIA GPU.

import { counters } from "../../base/metrics.js";
import { blockOf } from "../../codegen/simt/geometry.js";
import type { Schedule, SimtTarget } from "../../codegen/simt/schedule.js";
import { variantsOf } from "../../codegen/simt/variants.js";
import type { Backend, Failure, Launcher, Memory } from "../../device/backend.js";
import type { Tolerance } from "../../device/memory/collection-policy.js";
import { Pool } from "../../device/memory/pool.js";
import type { Routine, Signature } from "../../device/routine.js";
import { defaultStream, PerStream, type Stream } from "../../device/stream.js";
import { isLarge, type Tunable, Tuner } from "../../device/tuner.js";
import type { Kernel } from "../../kernel/kernel.js";
import { describeCard } from "./api/libraries.js";
import { Access } from "./batch.js";
import { FailureRecord } from "./failure-record.js";
import { addressOf, type DeviceMemory, DevicePart, Gpu } from "./gpu.js";
import { type Entry, Modules } from "./modules.js";
import { type RenderedKernel, renderAs, renderKernel } from "./render.js";
import { copy } from "./routines/copy.js";
import { ROUTINES } from "./routines/index.js";
import { Library } from "./routines/library.js";
import { MAX_BLOCKS, targetOf } from "./target.js";

const THREADS_PER_MULTIPROCESSOR = 2048;
const BUSY_ROWS_PER_MULTIPROCESSOR = 16;
const STEPS_PER_MILLISECOND = 2e8;

/** A GPU fills a large result in less time than a collection takes, and has memory to spare. */
export function toleranceOf({ totalBytes }: Pick<Gpu, "totalBytes">): Tolerance {
  const headroomBytes = Math.min(totalBytes / 16, 2 ** 32);
  return { warmBytes: headroomBytes / 16, slackBytes: headroomBytes / 12, leastResults: () => 24, headroomBytes };
}

export class CudaBackend implements Backend {
  readonly busyRows: number;
  readonly scatterCacheBytes: number;
  readonly synchronous = false;

  readonly #gpu: Gpu;
  readonly #target: SimtTarget;
  readonly #pool: Pool<DeviceMemory>;
  readonly #modules: Modules;
  readonly #libraries: PerStream<Library>;
  readonly #records: PerStream<FailureRecord>;

  constructor(ordinal: number) {
    const gpu = new Gpu(ordinal);
    const name = `cuda:${ordinal}`;
    this.#gpu = gpu;
    this.#target = targetOf(gpu.capability);
    this.#records = new PerStream(() => new FailureRecord(gpu, name));
    // A device that is full says so when it is opened.
    this.#records.of(defaultStream);
    this.#pool = new Pool({
      name,
      tolerance: toleranceOf(gpu),
      create: (bytes) => gpu.allocate(bytes),
      destroy: (memory) => gpu.free(memory),
      rankOf: addressOf,
    });
    this.#modules = new Modules(gpu);
    this.#libraries = new PerStream((stream) => new Library(gpu, stream, this.#modules, this.#pool));
    this.busyRows = BUSY_ROWS_PER_MULTIPROCESSOR * gpu.multiprocessors;
    this.scatterCacheBytes = gpu.l2CacheBytes;
  }

  describe(): string {
    return `CUDA (${describeCard(this.#gpu)})`;
  }

  allocate(bytes: number): Memory {
    return this.#pool.allocate(bytes);
  }

  release(memory: Memory): void {
    this.#pool.release(memory as DeviceMemory);
  }

  releaseWith(owner: object, memory: Memory): void {
    this.#pool.releaseWith(owner, memory as DeviceMemory);
  }

  partOf(memory: Memory, offset: number, bytes: number): Memory {
    return new DevicePart(memory as DeviceMemory, offset, bytes);
  }

  write(memory: Memory, offset: number, source: Uint8Array): void {
    this.#gpu.write(addressOf(memory) + offset, source);
  }

  read(memory: Memory, offset: number, target: Uint8Array, toMark = false): void {
    if (toMark) this.#gpu.readAtMark(addressOf(memory) + offset, target);
    else this.#gpu.read(addressOf(memory) + offset, target);
  }

  async readAsync(memory: Memory, offset: number, target: Uint8Array): Promise<void> {
    await this.whenIdle();
    this.read(memory, offset, target);
  }

  mark(): void {
    this.#gpu.mark();
  }

  copy(target: Memory, source: Memory, bytes: number, stream: Stream, isWrite = false): void {
    const record = this.#records.of(stream);
    copy(this.#libraries.of(stream), target, source, bytes, isWrite && record.mayBeSet ? record.memory : undefined);
  }

  /** A kernel is waited for when it is first launched, so a program gets its libraries ready meanwhile. */
  compile(kernels: readonly Kernel[], stream: Stream): Launcher[] {
    const rendered = kernels.map((kernel) => renderKernel(kernel, this.#target));
    return this.#modules.request(rendered, stream).map((entryOf, position) => {
      const kernel = kernels[position];
      let launcher: Launcher | undefined;
      let tuner: Tuner<Schedule> | undefined;
      return (launch) => {
        launcher ??= this.#launcher(kernel, rendered[position], entryOf());
        if (!isLarge(launch) || kernel.isRepeated) return launcher(launch);
        tuner ??= new Tuner(launcher, this.#tunable(kernel, rendered[position]));
        tuner.launch(launch);
      };
    });
  }

  #tunable(kernel: Kernel, { text, schedule }: RenderedKernel): Tunable<Schedule> {
    return {
      backend: this,
      stepsPerMillisecond: STEPS_PER_MILLISECOND,
      candidates: () => ({ source: text, others: variantsOf(schedule) }),
      compile: (schedules) => {
        const rendered = schedules.map((each) => renderAs(kernel, each));
        const entries = this.#modules.request(rendered, defaultStream);
        return () => entries.map((entryOf, i) => this.#launcher(kernel, rendered[i], entryOf()));
      },
    };
  }

  #launcher(kernel: Kernel, rendered: RenderedKernel, entry: Entry): Launcher {
    const { schedule, checks, maxThreads, takesTable } = rendered;
    const gpu = this.#gpu;
    const { batch } = gpu;
    const accesses = kernel.buffers.map(({ written }) => (written ? Access.write : Access.read));
    const isIndex = kernel.scalars.map(({ type }) => type === "index");
    const deviceThreads = THREADS_PER_MULTIPROCESSOR * gpu.multiprocessors;
    const waves = schedule.maxWaves ?? Infinity;
    const maxBlocks = Math.min(Math.ceil(gpu.residentBlocks(entry.handle, maxThreads) * waves), MAX_BLOCKS);
    return ({ stream, buffers, scalars, rows, steps, firstSite, isWrite }) => {
      if (rows === 0) return;
      // Making a record submits the batch, so it comes before any argument.
      const record = this.#records.of(stream);
      for (let i = 0; i < accesses.length; i++) {
        batch.integer(addressOf(buffers[i]));
        batch.uses(buffers[i], accesses[i]);
      }
      for (let i = 0; i < isIndex.length; i++) {
        if (isIndex[i]) batch.integer(scalars[i]);
        else batch.float(scalars[i]);
      }
      if (checks) {
        batch.integer(record.memory.address);
        batch.integer(firstSite);
        batch.uses(record.memory, Access.atomic);
        record.mayBeSet = true;
      } else if (isWrite && record.mayBeSet) {
        batch.integer(record.memory.address);
        batch.uses(record.memory, Access.read);
      } else batch.integer(0);
      const block = blockOf(schedule, rows, steps, deviceThreads);
      const grid = { blocks: Math.min(Math.ceil(rows / block.rows), maxBlocks), x: block.x, y: block.y };
      if (!takesTable) batch.launch(entry.handle, grid);
      // The runtime counts a launch for each part.
      else if (batch.launchPart(entry.handle, grid)) counters.kernelLaunches--;
    };
  }

  sourceOf(kernel: Kernel): string {
    return `__global__ void kernel${renderKernel(kernel, this.#target).text}`;
  }

  warmed(): Backend {
    this.#modules.stopDrafting();
    return this;
  }

  finishCompiling(): void {
    this.#modules.finishInBackground();
  }

  routine(name: string, signature: Signature): Routine | undefined {
    const routines = new PerStream((stream) =>
      ROUTINES[name]?.(signature as Signature<never>, this.#libraries.of(stream)),
    );
    const claimed = routines.of(defaultStream);
    if (!claimed) return undefined;
    return {
      ...claimed,
      prepare: (stream, planned) => routines.of(stream)?.prepare?.(stream, planned),
      run: (call) => routines.of(call.stream)?.run(call),
    };
  }

  submit(stream: Stream): void {
    this.#gpu.batch.submit();
    this.#modules.finishAll(stream);
  }

  whenIdle(): Promise<void> {
    return this.#gpu.whenIdle();
  }

  synchronize(): void {
    this.#gpu.synchronize();
  }

  takeFailure(stream: Stream): Failure | undefined {
    return this.#records.of(stream).take();
  }
}
