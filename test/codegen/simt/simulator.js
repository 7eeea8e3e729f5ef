// A GPU in JavaScript, which runs lowered kernels. Each thread runs as far ahead of the others as it may.

import assert from "node:assert/strict";
import { checkSubroutine } from "../../../dist/codegen/low/check.js";
import { isBuffer } from "../../../dist/codegen/low/ir.js";
import { blockOf, maxThreadsOf } from "../../../dist/codegen/simt/geometry.js";
import { lower } from "../../../dist/codegen/simt/lower.js";
import { HostMemory } from "../../../dist/device/memory/host.js";
import * as build from "../../backends/cases/build.js";
import { Elements, Pointer, SharedElements } from "./memory.js";
import { threadOf } from "./thread.js";

/** The threads that the device runs at once, in blocks of the usual size. */
const RESIDENT_BLOCKS = 8;
/** Few, so that they stride. */
const MAX_BLOCKS = 3;

/** The thread that each shuffle reads. */
const SHUFFLES = { shuffleFrom: (_, n) => n, shuffleXor: (own, n) => own ^ n, shuffleUp: (own, n) => own - n };

/** What all of `threads` wait at, unless all have ended. */
function meetingOf(threads) {
  const [{ waiting }] = threads;
  if (threads.some((thread) => thread.waiting?.place !== waiting?.place)) throw new Error("threads have diverged");
  return waiting;
}

class Block {
  running;
  #shared = new Map();

  constructor(subgroupSize, isBackwards) {
    Object.assign(this, { subgroupSize, isBackwards });
  }

  shared = (buffer, length) => {
    if (!this.#shared.has(buffer)) this.#shared.set(buffer, new SharedElements(buffer, length, this));
    return new Pointer(this.#shared.get(buffer));
  };

  run(generators) {
    const threads = generators.map((generator) => ({ generator }));
    const subgroups = Array.from({ length: Math.ceil(threads.length / this.subgroupSize) }, (_, i) =>
      threads.slice(i * this.subgroupSize, (i + 1) * this.subgroupSize),
    );
    let any;
    do {
      for (const subgroup of this.#inOrder(subgroups)) this.#runToBarrier(subgroup, any);
      any = Number(threads.some(({ waiting }) => waiting?.operands[0]));
      for (const elements of this.#shared.values()) elements.passBarrier();
    } while (meetingOf(threads));
  }

  #runToBarrier(subgroup, any) {
    for (const thread of subgroup) thread.answer = any;
    for (;;) {
      for (const thread of this.#inOrder(subgroup)) {
        this.running = thread;
        thread.waiting = thread.generator.next(thread.answer).value;
      }
      const sourceOf = SHUFFLES[meetingOf(subgroup)?.name];
      if (!sourceOf) return;
      for (const [own, thread] of subgroup.entries())
        [thread.answer] = (subgroup[sourceOf(own, thread.waiting.operands[1])] ?? thread).waiting.operands;
    }
  }

  #inOrder(items) {
    return this.isBackwards ? items.toReversed() : items;
  }
}

/** Gives a function that runs a launch, and returns the first check that failed. */
export function launcherOf(kernel, schedule) {
  const lowered = lower(kernel, schedule);
  checkSubroutine(lowered);
  const start = threadOf(lowered);
  const { target } = schedule;
  const [buffers, scalars] = [lowered.parameters.filter(isBuffer), lowered.parameters.filter((p) => !isBuffer(p))];
  let launches = 0;
  return (launch) => {
    const { x, y, rows } = blockOf(schedule, launch.rows, launch.steps, RESIDENT_BLOCKS * target.blockThreads);
    assert.ok(x * y <= maxThreadsOf(schedule) && maxThreadsOf(schedule) <= target.maxThreads, "a block is too large");
    assert.equal((x * y) % target.subgroupSize, 0, "a block is no whole number of subgroups");
    const operands = [
      ...buffers.map((buffer, i) => new Pointer(new Elements(buffer, launch.buffers[i].view(buffer.dtype)))),
      ...scalars.map(({ type }, i) => (type.element === "int64" ? BigInt : Number)(launch.scalars[i])),
    ];
    let failure;
    const fail = (site, witness) => {
      failure ??= { site, witness };
    };
    const gridSize = { x: Math.min(Math.ceil(launch.rows / rows), MAX_BLOCKS) };
    for (let number = 0; number < gridSize.x; number++) {
      const block = new Block(target.subgroupSize, launches++ % 2 === 1);
      const common = { gridSize, blockIndex: { x: number }, blockSize: { x, y }, shared: block.shared, fail };
      const threadAt = (i) => ({ ...common, threadIndex: { x: i % x, y: Math.floor(i / x) } });
      block.run(Array.from({ length: x * y }, (_, i) => start(threadAt(i), ...operands)));
    }
    return failure;
  };
}

/** Enough of a backend to launch kernels. Its blocks of memory have no room to spare, so a stray load shows. */
export const simulatedGpu = (scheduleOf) => ({
  allocate: (bytes) => new HostMemory(new ArrayBuffer(bytes), 0, bytes),
  release() {},
  write: (memory, offset, source) => memory.range(offset, source.length).set(source),
  read: (memory, offset, target) => target.set(memory.range(offset, target.length)),
  compile: (kernels) => kernels.map((kernel) => launcherOf(kernel, scheduleOf(kernel))),
});

function failingKernel({ site, witness }) {
  const values = [build.constant("ok", "bool", 0), build.constant("witness", "int64", witness)];
  return build.kernel({ outputs: {}, body: [...values, { kind: "check", ok: "ok", witness: "witness", site }] });
}

/** Has a JavaScript backend leave its kernels to `gpu`. It learns of a failure from a kernel that does nothing else. */
export function divertKernels(backend, gpu) {
  const compile = backend.compile.bind(backend);
  backend.compile = (kernels, stream) =>
    gpu.compile(kernels).map((run) => (launch) => {
      const failure = run(launch);
      if (failure) compile([failingKernel(failure)], stream)[0](launch);
    });
}
