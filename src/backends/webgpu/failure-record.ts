// Where one stream's kernels report a failed check, and where its writes look before they go ahead. Asking the device
// takes a round trip, so a record comes along with whatever else is read.

import type { Failure, Memory } from "../../device/backend.js";
import type { Gpu, Reading } from "./gpu.js";
import { FAILURE_BYTES } from "./render.js";

/** The offsets of a u32 and of two i64. */
const [IS_SET, SITE, WITNESS] = [0, 8, 16];

export class FailureRecord {
  readonly memory: Memory;
  readonly #gpu: Gpu;
  /** How many launches with checks have been queued, and of how many the outcome is known. */
  #queued = 0;
  #known = 0;
  #failure: Failure | undefined;

  constructor(gpu: Gpu) {
    this.memory = gpu.create(FAILURE_BYTES) as Memory;
    this.#gpu = gpu;
  }

  get mayBeSet(): boolean {
    return this.#known < this.#queued || this.#failure !== undefined;
  }

  noteChecks(): void {
    this.#queued++;
  }

  /** What would bring the host up to date, if it is not. */
  reading(): Reading | undefined {
    const queued = this.#queued;
    if (this.#known === queued) return undefined;
    const receive = (bytes: Uint8Array): void => {
      // Another read, or `take`, has overtaken this one.
      if (queued <= this.#known) return;
      const record = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
      this.#known = queued;
      if (record.getUint32(IS_SET, true) !== 0)
        this.#failure = { site: Number(record.getBigInt64(SITE, true)), witness: record.getBigInt64(WITNESS, true) };
    };
    return { memory: this.memory, offset: 0, bytes: FAILURE_BYTES, receive };
  }

  take(): Failure | undefined {
    const failure = this.#failure;
    if (!failure) return undefined;
    this.#gpu.clear(this.memory);
    this.#known = this.#queued;
    this.#failure = undefined;
    return failure;
  }
}
