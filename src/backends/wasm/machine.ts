// Runs modules on the linear memory: it passes their arguments, shares out their jobs, and collects their failures.

import { InternalError } from "../../base/errors.js";
import type { LoweredKernel } from "../../codegen/simd/lower/lower.js";
import type { Failure, Memory } from "../../device/backend.js";
import type { HostMemory } from "../../device/memory/host.js";
import { LinearMemory, PAGE_BYTES } from "../../device/memory/linear.js";
import { PerStream, type Stream } from "../../device/stream.js";
import { erf, erfc, lgamma } from "../js/special-functions.js";
import { LIBRARY } from "./encode/formulas.js";
import { encodeModule, type Features } from "./encode/module.js";
import { createMemory, fusesMultiplyAdd, instantiate } from "./engine.js";
import { CODE_START, FLAGS, MAX_THREADS, NUMBERS, scratchOf } from "./layout.js";
import { type Job, type Program, type Spawn, ThreadPool } from "./threads.js";

export interface MachineOptions {
  /** Without it there is one thread. */
  readonly spawn?: Spawn;
  readonly threads: number;
  /** As for `LinearMemory`. */
  readonly slackBytes: number;
  /** The most bytes of the linear memory that tensors may take, if not all that the engine grants. */
  readonly mostBytes?: number;
}

/** One call of a program. It must last until the stream's backlog has been worked off. */
export interface Invocation {
  readonly stream: Stream;
  readonly buffers: readonly Memory[];
  readonly scalars: ArrayLike<number>;
  readonly steps?: number;
  readonly firstSite?: number;
}

/** What each thread does of a job between two looks at the clock, on a stream that may not block. */
const CYCLES_PER_SLICE = 4e6;

const FUNCTIONS = { erf, erfc, lgamma, fmod: (a: number, b: number): number => a % b };

const jobIn = (numbers: Float64Array): Job => ({
  task: numbers[NUMBERS.task],
  rows: numbers[NUMBERS.rows],
  grain: numbers[NUMBERS.grain],
  cycles: numbers[NUMBERS.cycles],
  evenly: numbers[NUMBERS.evenly] !== 0,
});

export class Machine {
  readonly linear: LinearMemory;
  readonly pool: ThreadPool;
  readonly features: Features;
  readonly #imports: object;
  readonly #failures = new PerStream<{ first?: Failure }>(() => ({}));
  #programs = 0;

  /** Throws if the host has no WebAssembly with vectors, or no room for its memory. */
  constructor({ spawn, threads, slackBytes, mostBytes = Infinity }: MachineOptions) {
    const isShared = spawn !== undefined;
    const start = scratchOf(isShared ? MAX_THREADS : 1);
    const { memory, mostPages } = createMemory(start / PAGE_BYTES + 1, isShared);
    const end = Math.min(mostPages * PAGE_BYTES, start + mostBytes);
    this.features = { isShared, hasFma: fusesMultiplyAdd(memory, isShared) };
    this.linear = new LinearMemory(memory, { controlBytes: CODE_START, start, end, slackBytes });
    this.pool = new ThreadPool(this.linear, spawn);
    this.pool.size = threads;
    this.#imports = { host: { memory, scratch: scratchOf(0) }, Math, [LIBRARY]: FUNCTIONS };
  }

  compile(lowered: LoweredKernel): Program {
    const { bytes, isPortable } = encodeModule(lowered, this.features);
    const { entry, work } = instantiate<Pick<Program, "entry" | "work">>(bytes, this.#imports);
    return { id: this.#programs++, bytes: isPortable && this.features.isShared ? bytes : undefined, entry, work };
  }

  /** Calls `otherwise` in its place if the buffers don't fit the linear memory together. */
  invoke<Call extends Invocation>(program: Program, call: Call, otherwise: (call: Call) => void): void {
    if (call.stream.defers()) call.stream.defer(() => this.#start(program, call, otherwise));
    else this.#start(program, call, otherwise);
  }

  takeFailure(stream: Stream): Failure | undefined {
    const record = this.#failures.of(stream);
    const { first } = record;
    record.first = undefined;
    return first;
  }

  #start<Call extends Invocation>(program: Program, call: Call, otherwise: (call: Call) => void): void {
    if (!this.#pass(call)) {
      otherwise(call);
      return;
    }
    const { numbers } = this.linear;
    numbers[NUMBERS.rows] = 0;
    program.entry();
    if (numbers[NUMBERS.rows] > 0) this.#run(program, jobIn(numbers), call);
    this.#noteFailure(call);
  }

  #run(program: Program, job: Job, call: Invocation): void {
    const { stream } = call;
    if (stream.defers(job.cycles > CYCLES_PER_SLICE && !job.evenly))
      stream.defer(() => this.#inSlices(program, job, call));
    else this.pool.run(program, job, 0, job.rows);
  }

  /** Other work may come between two slices, and may move the buffers. */
  async #inSlices(program: Program, job: Job, call: Invocation): Promise<void> {
    const { rows, grain, cycles } = job;
    const slice = Math.ceil((rows * CYCLES_PER_SLICE) / cycles / grain) * grain * this.pool.size;
    for (let begin = 0; begin < rows; begin += slice) {
      if (call.stream.owesTurn) await call.stream.giveTurn();
      if (!this.#pass(call)) throw new InternalError("buffers that have fitted the memory do not fit it again");
      this.pool.run(program, job, begin, Math.min(rows, begin + slice));
      this.#noteFailure(call);
    }
  }

  #pass({ buffers, scalars, steps = 0 }: Invocation): boolean {
    const blocks = buffers as readonly HostMemory[];
    if (!this.linear.admit(blocks)) return false;
    const { numbers } = this.linear;
    for (let i = 0; i < blocks.length; i++) numbers[NUMBERS.arguments + i] = blocks[i].byteOffset;
    for (let i = 0; i < scalars.length; i++) numbers[NUMBERS.arguments + blocks.length + i] = scalars[i];
    numbers[NUMBERS.steps] = steps;
    return true;
  }

  #noteFailure({ stream, firstSite = 0 }: Invocation): void {
    const { flags, numbers, memory } = this.linear;
    if (flags[FLAGS.failed] === 0) return;
    flags[FLAGS.failed] = 0;
    const [witness] = new BigInt64Array(memory.buffer, 8 * NUMBERS.witness, 1);
    this.#failures.of(stream).first ??= { site: firstSite + numbers[NUMBERS.site], witness };
  }
}
