// The threads that share a job. Workers are told nothing after their start: they find each job, and the code of its
// module, in the shared memory. So they need no file, and no turn of the event loop.

import { InternalError } from "../../base/errors.js";
import type { LinearMemory } from "../../device/memory/linear.js";
import { CODE_START, CYCLES_PER_THREAD, FLAG_PITCH, FLAGS, MAX_THREADS, NUMBERS, scratchOf } from "./layout.js";

/** Starts a thread that calls the function whose text is `source` with `data`. It must not keep the host alive. */
export type Spawn = (source: string, data: object, onFailure: () => void) => void;

/** A module on this thread. */
export interface Program {
  readonly id: number;
  /** What workers compile, unless they can't run it. */
  readonly bytes: Uint8Array | undefined;
  entry(): void;
  work(thread: number): void;
}

/** Rows that one of a program's tasks is to run, in ranges that start at multiples of `grain`. */
export interface Job {
  readonly task: number;
  readonly rows: number;
  readonly grain: number;
  readonly cycles: number;
  /** Whether a range has a high fixed cost, so that each thread should take one. */
  readonly evenly: boolean;
}

/**
 * The gate counts the workers inside the current job. They may enter only while it is open, so nobody waits for one that
 * is asleep, is compiling, or has never started.
 */
const [INSIDE, OPEN, NEXT_JOB] = [0xff, 0x100, 0x200];
/** An engine optimizes a function between its calls, so one thread too takes its work in chunks. */
const CHUNKS_PER_SHARE = 16;
/** Launches tend to come in bursts, so a worker spins for a while before it sleeps. */
const SPIN_MILLISECONDS = 0.5;
const MOST_KEPT_MODULES = 1024;

/** It is text, since a bundler may rewrite a function into one that needs its surroundings. */
const WORKER = `({ memory, thread, scratch }) => {
  const flags = new Int32Array(memory.buffer, 0, ${CODE_START / 4});
  const modules = new Map();
  let [lastJob, pages] = [-1, 0];

  function awaitJob() {
    for (let spins = 1, deadline = performance.now() + ${SPIN_MILLISECONDS}; ; spins++) {
      const gate = Atomics.load(flags, ${FLAGS.gate});
      if (gate & ${OPEN} && (gate & ~${INSIDE}) !== lastJob && thread < flags[${FLAGS.threads}]) return gate;
      if (spins % 256 !== 0 || performance.now() < deadline) continue;
      Atomics.add(flags, ${FLAGS.sleepers}, 1);
      Atomics.wait(flags, ${FLAGS.gate}, gate);
      Atomics.sub(flags, ${FLAGS.sleepers}, 1);
      if (thread < flags[${FLAGS.threads}]) deadline = performance.now() + ${SPIN_MILLISECONDS};
    }
  }

  for (;;) {
    const gate = awaitJob();
    if (Atomics.compareExchange(flags, ${FLAGS.gate}, gate, gate + 1) !== gate) continue;
    const id = flags[${FLAGS.module}];
    let code;
    try {
      // This shows the thread how far another has grown the memory.
      if (pages !== flags[${FLAGS.pages}]) pages = memory.grow(0);
      if (modules.has(id)) {
        lastJob = gate & ~${INSIDE};
        modules.get(id).work(thread);
      } else code = new Uint8Array(memory.buffer, ${CODE_START}, flags[${FLAGS.codeBytes}]).slice();
    } catch (error) {
      flags[${FLAGS.fault}] = 1;
      throw error;
    } finally {
      Atomics.sub(flags, ${FLAGS.gate}, 1);
    }
    if (!code) continue;
    if (modules.size >= ${MOST_KEPT_MODULES}) modules.clear();
    modules.set(id, new WebAssembly.Instance(new WebAssembly.Module(code), { host: { memory, scratch }, Math }).exports);
  }
}`;

export class ThreadPool {
  readonly #linear: LinearMemory;
  #spawn: Spawn | undefined;
  #wanted = 1;
  #workers = 0;
  /** The program whose code is in the memory. */
  #published: Program | undefined;

  constructor(linear: LinearMemory, spawn: Spawn | undefined) {
    this.#linear = linear;
    this.#spawn = spawn;
  }

  get size(): number {
    return Math.min(this.#wanted, this.#spawn ? MAX_THREADS : 1 + this.#workers);
  }

  set size(count: number) {
    this.#wanted = count;
  }

  /** Runs the rows of `job` from `begin` up to `end`. The program's arguments are in the memory. */
  run(program: Program, { task, rows, grain, cycles, evenly }: Job, begin: number, end: number): void {
    const { numbers, flags } = this.#linear;
    const grains = Math.ceil((end - begin) / grain);
    const worthwhile = Math.max(1, Math.min(grains, Math.floor((cycles * (end - begin)) / rows / CYCLES_PER_THREAD)));
    const threads = this.#enlist(program, worthwhile);
    const chunksPerShare = evenly ? 1 : Math.min(CHUNKS_PER_SHARE, Math.floor(worthwhile / threads));
    const chunk = Math.ceil(grains / (threads * chunksPerShare));
    numbers[NUMBERS.task] = task;
    numbers[NUMBERS.begin] = begin;
    numbers[NUMBERS.end] = end;
    numbers[NUMBERS.chunk] = chunk * grain;
    numbers[NUMBERS.chunksPerShare] = Math.ceil(grains / chunk / threads);
    flags[FLAGS.threads] = threads;
    for (let share = 0; share < threads; share++) flags[FLAGS.shares + share * FLAG_PITCH] = 0;
    if (threads === 1) program.work(0);
    else this.#share(program);
  }

  /** How many threads can work on `program`, up to `most`. */
  #enlist({ bytes }: Program, most: number): number {
    if (!bytes || CODE_START + bytes.length > scratchOf(0)) return 1;
    while (1 + this.#workers < Math.min(most, this.size)) {
      const thread = 1 + this.#workers;
      // A page's policy, or Node's permissions, may forbid workers. Until that is known, the others do its work.
      const giveUp = (): void => {
        [this.#spawn, this.#workers] = [undefined, Math.min(this.#workers, thread - 1)];
      };
      try {
        this.#spawn?.(WORKER, { memory: this.#linear.memory, thread, scratch: scratchOf(thread) }, giveUp);
        this.#workers++;
      } catch {
        giveUp();
      }
    }
    return Math.min(most, this.size);
  }

  #share(program: Program): void {
    const { flags, memory, pages } = this.#linear;
    if (program !== this.#published) {
      const bytes = program.bytes as Uint8Array;
      new Uint8Array(memory.buffer, CODE_START, bytes.length).set(bytes);
      flags[FLAGS.module] = program.id;
      flags[FLAGS.codeBytes] = bytes.length;
      this.#published = program;
    }
    flags[FLAGS.pages] = pages;
    Atomics.add(flags, FLAGS.gate, NEXT_JOB + OPEN);
    if (Atomics.load(flags, FLAGS.sleepers) > 0) Atomics.notify(flags, FLAGS.gate);
    try {
      program.work(0);
    } finally {
      Atomics.sub(flags, FLAGS.gate, OPEN);
      // A page's main thread may not sleep, and the others have one chunk left at most.
      while (Atomics.load(flags, FLAGS.gate) & INSIDE);
    }
    if (Atomics.exchange(flags, FLAGS.fault, 0)) throw new InternalError("a kernel failed on a worker thread");
  }
}
