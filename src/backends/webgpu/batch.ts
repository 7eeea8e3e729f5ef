// Launches, copies and small uploads are written down here, and go to the driver together: a submit costs as much as
// dozens of launches.

import type { Memory } from "../../device/backend.js";
import { type Commands, DATA_BUFFER, DATA_BYTES, OPCODES } from "./driver/protocol.js";
import type { Link } from "./link.js";

/** One GPUBuffer. Blocks can't share one, since a dispatch may not both read and write it. */
export class GpuMemory implements Memory {
  hasOwner = false;
  derived: Memory["derived"];
  readonly isRemote = true;
  readonly residence: Memory["residence"] = { memory: this };

  constructor(
    readonly id: number,
    readonly bytes: number,
  ) {}
}

export const idOf = (memory: Memory): number => (memory as GpuMemory).id;

export interface Pipeline {
  readonly id: number;
  readonly argumentBytes: number;
  /** Whether it is known to have been compiled. */
  isReady: boolean;
}

/** With this many commands a batch leaves, so that the driver and the GPU work while the next is written. */
const MOST_COMMANDS = 64;
/** Runs that end within so many milliseconds of the last batch share the next. */
const PAUSE = 0.25;

export class Batch {
  /** Where a launch's arguments are put. */
  readonly data = new DataView(new ArrayBuffer(DATA_BYTES));
  /** How many commands and orders there have been. */
  queued = 0;
  readonly #bytes = new Uint8Array(this.data.buffer);
  readonly #link: Link;
  readonly #alignment: number;
  readonly #words: number[] = [];
  readonly #awaited = new Set<number>();
  #dataEnd = 0;
  #commands = 0;
  #lastSent = 0;
  #isDue = false;

  constructor(link: Link, alignment: number) {
    this.#link = link;
    this.#alignment = alignment;
  }

  /** Gives the place in `data` for the very next command's `bytes`. */
  reserve(bytes: number): number {
    const size = Math.ceil(bytes / this.#alignment) * this.#alignment;
    if (this.#dataEnd + size > DATA_BYTES) this.send();
    this.#dataEnd += size;
    return this.#dataEnd - size;
  }

  dispatch(pipeline: Pipeline, at: number, memories: readonly Memory[], x: number, y = 1, z = 1): void {
    const words = this.#words;
    if (!pipeline.isReady) this.#awaited.add(pipeline.id);
    words.push(OPCODES.dispatch, pipeline.id, at, x, y, z);
    for (let i = 0; i < memories.length; i++) words.push(idOf(memories[i]));
    this.#endCommand();
  }

  copy(target: number, to: number, source: number, from: number, bytes: number): void {
    this.#words.push(OPCODES.copy, source, from, target, to, bytes);
    this.#endCommand();
  }

  clear(buffer: number): void {
    this.#words.push(OPCODES.clear, buffer);
    this.#endCommand();
  }

  /** Copies `bytes`, which start with `source`, by way of the batch's data. */
  upload(target: number, to: number, source: Uint8Array, bytes: number): void {
    const at = this.reserve(bytes);
    this.#bytes.set(source, at);
    this.copy(target, to, DATA_BUFFER, at, bytes);
  }

  /** Gives the commands so far, for the caller to send. */
  take(): Commands {
    const [words, data] = [new Uint32Array(this.#words), this.#bytes.slice(0, this.#dataEnd)];
    const awaited = [...this.#awaited];
    this.#awaited.clear();
    this.#words.length = this.#dataEnd = this.#commands = 0;
    this.#lastSent = performance.now();
    return { words, data, awaited };
  }

  send(): void {
    if (this.#commands > 0) this.#link.send({ kind: "submit", commands: this.take() });
  }

  /** Sends it now after a pause, and otherwise when the calling code has returned. */
  sendSoon(): void {
    if (performance.now() - this.#lastSent > PAUSE) this.send();
    if (this.#commands === 0 || this.#isDue) return;
    this.#isDue = true;
    queueMicrotask(() => {
      this.#isDue = false;
      this.send();
    });
  }

  #endCommand(): void {
    this.queued++;
    if (++this.#commands >= MOST_COMMANDS) this.send();
  }
}
