// A device that the host can't wait for, as a page can't for WebGPU. Its queue runs on a later turn of the event loop,
// on the JavaScript backend. It has no blocking read, and spoils the memory that it is given back.

import assert from "node:assert/strict";
import { setImmediate as nextTurn } from "node:timers/promises";
import { cpu } from "../../dist/backends/cpu/device-node.js";
import { PerStream, Stream } from "../../dist/device/stream.js";

const { javascript } = cpu;
/** The device's own, on which it runs what has been queued. */
const inner = new Stream({ mayBlock: true });

const snapshotOf = (tensor) => ({
  ...tensor,
  memory: tensor.memory,
  shape: [...tensor.shape],
  strides: [...tensor.strides],
});

export class RemoteBackend {
  busyRows = 1;
  synchronous = false;
  /** The blocks that have been allocated, and neither released nor given an owner. */
  unowned = new Set();
  reads = 0;
  /** The next read is rejected with this. */
  readError;
  #queue = [];
  #records = new PerStream(() => ({ failure: undefined }));

  describe() {
    return "remote";
  }

  allocate(bytes) {
    const memory = javascript.allocate(bytes);
    this.unowned.add(memory);
    return memory;
  }

  release(memory) {
    this.unowned.delete(memory);
    this.#queue.push(() => memory.view("uint8").fill(0xff));
  }

  releaseWith(_, memory) {
    this.unowned.delete(memory);
  }

  write(memory, offset, source) {
    const bytes = source.slice();
    this.#queue.push(() => javascript.write(memory, offset, bytes));
  }

  read() {
    throw new Error("the remote device can't be waited for");
  }

  synchronize() {
    this.read();
  }

  async readAsync(memory, offset, target) {
    this.reads++;
    await this.whenIdle();
    const error = this.readError;
    this.readError = undefined;
    if (error) throw error;
    javascript.read(memory, offset, target);
  }

  copy(target, source, bytes, stream, isWrite) {
    this.#enqueue(stream, isWrite, () => javascript.copy(target, source, bytes, inner));
  }

  compile(kernels, stream) {
    let launchers;
    stream.after(nextTurn, () => {
      launchers = javascript.compile(kernels, inner);
    });
    return kernels.map((_, position) => (launch) => {
      assert.ok(launchers, "a kernel was launched before it was compiled");
      const own = { ...launch, stream: inner, buffers: [...launch.buffers], scalars: launch.scalars.slice() };
      this.#enqueue(launch.stream, launch.isWrite, () => launchers[position](own));
    });
  }

  /** Each call first waits for a compiler, and reads its arguments only then. */
  routine(name, signature) {
    const routine = javascript.routine(name, signature);
    const queue = (call) => {
      const [operands, results] = [call.operands.map(snapshotOf), call.results.map(snapshotOf)];
      const own = { ...call, stream: inner, operands, results };
      this.#enqueue(call.stream, false, () => routine.run(own));
    };
    return routine && { ...routine, run: (call) => call.stream.after(nextTurn, () => queue(call)) };
  }

  submit() {}

  async whenIdle() {
    const last = this.#queue.at(-1);
    await nextTurn();
    for (const work of this.#queue.splice(0, this.#queue.indexOf(last) + 1)) work();
  }

  takeFailure(stream) {
    const record = this.#records.of(stream);
    const { failure } = record;
    record.failure = undefined;
    return failure;
  }

  #enqueue(stream, isWrite, work) {
    const record = this.#records.of(stream);
    this.#queue.push(() => {
      if (isWrite && record.failure) return;
      work();
      const failure = javascript.takeFailure(inner);
      record.failure ??= failure;
    });
  }
}
