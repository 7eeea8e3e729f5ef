// One WebGPU device as the backend and its routines see it: memory, pipelines, and a queue.

import { BoundedMap } from "../../base/bounded-map.js";
import { OutOfMemoryError, UsageError } from "../../base/errors.js";
import { roundUp } from "../../base/numbers.js";
import type { Memory } from "../../device/backend.js";
import type { Tolerance } from "../../device/memory/collection-policy.js";
import { Pool } from "../../device/memory/pool.js";
import type { Stream } from "../../device/stream.js";
import { Batch, GpuMemory, idOf, type Pipeline } from "./batch.js";
import { type Adapter, DATA_BUFFER, type Question, type Range, type Receive, type Shader } from "./driver/protocol.js";
import { raise } from "./faults.js";
import type { Link } from "./link.js";

export type { Pipeline, Shader };

/** Some bytes to be read, at any offset. */
export interface Reading {
  readonly memory: Memory;
  readonly offset: number;
  readonly bytes: number;
  readonly receive: Receive;
}

/** WebGPU does not tell how much memory there is, so these suit a GPU that has little. */
const TOLERANCE: Tolerance = {
  warmBytes: 2 ** 25,
  slackBytes: 2 ** 26,
  leastResults: () => 16,
  headroomBytes: 2 ** 28,
};
/** A thread that may block asks whether a block of this size could be had. For a smaller one that takes too long. */
const LEAST_CONFIRMED_BYTES = 2 ** 18;
/** An upload of this size is part of a batch. A larger one ends it. */
const MOST_BATCHED_BYTES = 2 ** 14;
/** A thread that may block gets no further ahead of the GPU than this, in commands and in bytes to be uploaded. */
const [MOST_COMMANDS_AHEAD, MOST_BYTES_AHEAD] = [2 ** 14, 2 ** 28];
const REMEMBERED_PIPELINES = 1024;

const inWords = (bytes: number): number => roundUp(bytes, 4);

/** WebGPU copies whole words. */
function rangeOf({ memory, offset, bytes }: Reading): Range {
  const start = offset - (offset % 4);
  return [idOf(memory), start, inWords(offset + bytes) - start];
}

export class Gpu {
  readonly adapter: Adapter;
  readonly batch: Batch;
  readonly #link: Link;
  readonly #pool: Pool<GpuMemory>;
  /** The most that a shader can bind. */
  readonly #largest: number;
  readonly #pipelines = new BoundedMap<string, Pipeline>(REMEMBERED_PIPELINES);
  readonly #unreachable = new FinalizationRegistry<number>((pipeline) => {
    this.batch.send();
    this.#link.send({ kind: "forget", pipeline });
  });
  #nextId = DATA_BUFFER + 1;
  /** How many of the batch's commands are known to have run. */
  #finished = 0;
  #bytesAhead = 0;

  constructor(link: Link, adapter: Adapter) {
    const { maxBufferSize, maxStorageBufferBindingSize, minUniformBufferOffsetAlignment } = adapter.limits;
    this.adapter = adapter;
    this.batch = new Batch(link, minUniformBufferOffsetAlignment);
    this.#link = link;
    // Offsets in a batch have 32 bits.
    this.#largest = 64 * Math.floor(Math.min(maxBufferSize, maxStorageBufferBindingSize, 2 ** 32 - 1) / 64);
    this.#pool = new Pool({
      name: "webgpu",
      tolerance: TOLERANCE,
      create: (bytes) => this.create(bytes),
      destroy: ({ id }) => {
        this.batch.send();
        link.send({ kind: "destroy", buffer: id });
      },
      // A run that gets the same blocks again finds its bind groups made.
      rankOf: idOf,
    });
  }

  /** A block of zeros that is not the pool's. Nothing if the device is found to have no room. */
  create(bytes: number): GpuMemory | undefined {
    const [link, buffer, size] = [this.#link, this.#nextId++, Math.min(bytes, this.#largest)];
    if (!link.wait || bytes < LEAST_CONFIRMED_BYTES) link.send({ kind: "create", buffer, bytes: size });
    else {
      const fault = link.wait({ kind: "tryCreate", buffer, bytes: size });
      if (fault?.cause === "memory") return undefined;
      raise(fault);
    }
    return new GpuMemory(buffer, bytes);
  }

  allocate(bytes: number): Memory {
    if (bytes > this.#largest)
      throw new OutOfMemoryError(
        `webgpu is out of memory: ${bytes} bytes were asked for, and a buffer of this adapter holds ${this.#largest} at most`,
      );
    return this.#pool.allocate(bytes);
  }

  release(memory: Memory): void {
    this.#pool.release(memory as GpuMemory);
  }

  releaseWith(owner: object, memory: Memory): void {
    this.#pool.releaseWith(owner, memory as GpuMemory);
  }

  /** Starts to compile `shader`, once. A stream that may not block waits for that before its next step. */
  pipeline(shader: Shader, stream: Stream): Pipeline {
    const pipeline = this.#pipelines.get(shader.source) ?? this.#compile(shader);
    if (!pipeline.isReady && !stream.mayBlock)
      stream.defer(async () => {
        raise(await this.#link.ask({ kind: "compiled", pipeline: pipeline.id }));
        pipeline.isReady = true;
      });
    return pipeline;
  }

  #compile(shader: Shader): Pipeline {
    const pipeline = { id: this.#nextId++, argumentBytes: shader.argumentBytes, isReady: false };
    this.#link.send({ kind: "compile", pipeline: pipeline.id, shader });
    this.#unreachable.register(pipeline, pipeline.id);
    return this.#pipelines.set(shader.source, pipeline);
  }

  /** Gives the place in the batch's data for the arguments of a launch, which must be the next command. */
  beginLaunch(stream: Stream, pipeline: Pipeline): number {
    // Without a wait the driver holds the launch back, and a shader that fails takes the device with it.
    if (!pipeline.isReady && stream.mayBlock && this.#link.wait) {
      raise(this.#link.wait({ kind: "compiled", pipeline: pipeline.id }));
      pipeline.isReady = true;
    }
    return this.batch.reserve(pipeline.argumentBytes);
  }

  /** Queues `x` by `y` by `z` workgroups. `memories` are the bindings from 1 on, and `words` start binding 0. */
  launch(
    stream: Stream,
    pipeline: Pipeline,
    memories: readonly Memory[],
    words: Uint32Array,
    x: number,
    y = 1,
    z = 1,
  ): void {
    if (x * y * z === 0) return;
    const { batch } = this;
    const at = this.beginLaunch(stream, pipeline);
    for (let i = 0; i < words.length; i++) batch.data.setUint32(at + 4 * i, words[i], true);
    batch.dispatch(pipeline, at, memories, x, y, z);
  }

  /** The offsets are multiples of 4, and `bytes` is rounded up to one. The two blocks differ. */
  copy(target: Memory, to: number, source: Memory, from: number, bytes: number): void {
    if (bytes > 0) this.batch.copy(idOf(target), to, idOf(source), from, inWords(Math.min(bytes, this.#largest)));
  }

  clear(memory: Memory): void {
    this.batch.clear(idOf(memory));
  }

  /** `offset` is a multiple of 4. The bytes that follow `source`, up to the next, are spoiled. */
  write(memory: Memory, offset: number, source: Uint8Array): void {
    const length = inWords(source.length);
    if (length === 0) return;
    if (length <= MOST_BATCHED_BYTES) this.batch.upload(idOf(memory), offset, source, length);
    else {
      const bytes = new Uint8Array(length);
      bytes.set(source);
      this.batch.send();
      this.batch.queued++;
      this.#link.send({ kind: "write", buffer: idOf(memory), offset, bytes });
      this.#bytesAhead += length;
      if (this.#bytesAhead > MOST_BYTES_AHEAD && this.#link.wait) this.read([]);
    }
  }

  submit(stream: Stream): void {
    const isFarAhead = this.batch.queued - this.#finished > MOST_COMMANDS_AHEAD;
    if (isFarAhead && stream.mayBlock && this.#link.wait) this.read([]);
    else this.batch.sendSoon();
  }

  /** Whether all that has been queued is known to be done. */
  get isIdle(): boolean {
    return this.#finished === this.batch.queued;
  }

  /** Waits for the queue, and then serves `readings`. */
  read(readings: readonly Reading[]): void {
    const { wait } = this.#link;
    if (!wait)
      throw new UsageError(
        "this thread can't wait for webgpu: only a worker of a cross-origin isolated page can. " +
          "Read with `await tensor.dataAsync()`, and call what depends on values, such as a mask, through `await jit(fn).async(...)`",
      );
    raise(wait(...this.#request(readings)));
  }

  async readAsync(readings: readonly Reading[]): Promise<void> {
    raise(await this.#link.ask(...this.#request(readings)));
  }

  #request(readings: readonly Reading[]): [Question, Receive] {
    const [ranges, { queued }] = [readings.map(rangeOf), this.batch];
    const distribute: Receive = (answer) => {
      let at = 0;
      for (const [i, { offset, bytes, receive }] of readings.entries()) {
        receive(answer.subarray(at + (offset % 4), at + (offset % 4) + bytes));
        at += ranges[i][2];
      }
      this.#finished = Math.max(this.#finished, queued);
    };
    this.#bytesAhead = 0;
    return [{ kind: "read", commands: this.batch.take(), ranges }, distribute];
  }
}
