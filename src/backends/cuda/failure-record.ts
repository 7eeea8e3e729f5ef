// Where one stream's kernels report a failed check, and where its writes look before they go ahead.

import { OutOfMemoryError } from "../../base/errors.js";
import type { Failure } from "../../device/backend.js";
import type { DeviceMemory, Gpu } from "./gpu.js";

/** The size of the preamble's `Failure`. */
const BYTES = 16;

export class FailureRecord {
  readonly memory: DeviceMemory;
  /** Whether any check has been queued since `take`. */
  mayBeSet = false;
  readonly #gpu: Gpu;

  constructor(gpu: Gpu, deviceName: string) {
    const memory = gpu.allocate(BYTES);
    if (!memory) throw new OutOfMemoryError(`${deviceName} is out of memory: not even ${BYTES} bytes are free`);
    gpu.zero(memory.address, BYTES);
    this.memory = memory;
    this.#gpu = gpu;
  }

  take(): Failure | undefined {
    if (!this.mayBeSet) return undefined;
    this.mayBeSet = false;
    const record = new BigInt64Array(BYTES / 8);
    this.#gpu.read(this.memory.address, new Uint8Array(record.buffer));
    const [siteFromOne, witness] = record;
    if (siteFromOne === 0n) return undefined;
    this.#gpu.zero(this.memory.address, BYTES);
    return { site: Number(siteFromOne) - 1, witness };
  }
}
