// One GPU as this thread sees it: the primary context, and one CUDA stream that queues the work of all our streams.

import { UnavailableError } from "../../base/errors.js";
import type { Memory } from "../../device/backend.js";
import { until } from "../../device/stream.js";
import { nodeWorkers } from "../../host/builtins.js";
import { callAtThreadEnd, cancelAtThreadEnd } from "../../host/thread-end.js";
import { type Address, handleFrom, intFrom, textFrom } from "./api/binding.js";
import { type Driver, driver, NOT_READY, OUT_OF_MEMORY } from "./api/driver.js";
import { type Card, majorsFor } from "./api/libraries.js";
import { Batch, type Tracked } from "./batch.js";

export interface DeviceMemory extends Tracked {
  readonly address: Address;
}

/** Some bytes of a block. Batches take a use of it for one of the whole. */
export class DevicePart implements Memory {
  readonly address: Address;

  constructor(
    readonly whole: DeviceMemory,
    offset: number,
    readonly bytes: number,
  ) {
    this.address = whole.address + offset;
  }
}

export const addressOf = (memory: Memory): Address => (memory as DeviceMemory).address;

const MULTIPROCESSOR_COUNT = 16;
const L2_CACHE_SIZE = 38;
const CAPABILITY_MAJOR = 75;
const CAPABILITY_MINOR = 76;
const MAX_SHARED_BYTES = 97;
/** An attribute of a function. */
const MAX_DYNAMIC_SHARED_BYTES = 8;
/** Keeps the stream from waiting for what other libraries put on the default one. */
const NON_BLOCKING = 1;
const EVENT_WITHOUT_TIMING = 2;

/** Whose context is current on this thread. */
let current: Gpu | undefined;

export class Gpu implements Card {
  readonly driver: Driver = driver();
  readonly driverMajor = this.driver.major;
  readonly name: string;
  readonly capability: number;
  readonly multiprocessors: number;
  readonly l2CacheBytes: number;
  /** The most shared memory that a block may be allowed. */
  readonly maxSharedBytes: number;
  readonly totalBytes: number;
  readonly stream: bigint;
  readonly batch: Batch;
  readonly #context: bigint;
  readonly #allocations = new Set<DeviceMemory>();
  /** An event at the last mark, and a stream for reads that pass the work behind it. */
  readonly #mark: bigint;
  readonly #passingStream: bigint;
  #closed = false;

  constructor(ordinal: number) {
    const { deviceCount, getDevice, getDeviceName, getDeviceAttribute, retainPrimaryContext } = this.driver;
    if (ordinal >= deviceCount) {
      const cure = "Check nvidia-smi and CUDA_VISIBLE_DEVICES.";
      throw new UnavailableError(`there is no device cuda:${ordinal}: the number of GPUs is ${deviceCount}. ${cure}`);
    }
    const device = intFrom((result) => getDevice(result, ordinal));
    const attribute = (id: number): number => intFrom((result) => getDeviceAttribute(result, id, device));
    this.name = textFrom(256, (result) => getDeviceName(result, 256, device));
    this.capability = 10 * attribute(CAPABILITY_MAJOR) + attribute(CAPABILITY_MINOR);
    // A card that is too old is refused before any work.
    majorsFor(this);
    this.multiprocessors = attribute(MULTIPROCESSOR_COUNT);
    this.l2CacheBytes = attribute(L2_CACHE_SIZE);
    this.maxSharedBytes = attribute(MAX_SHARED_BYTES);
    this.totalBytes = Number(handleFrom((result) => this.driver.getTotalMemory(result, device)));
    this.#context = handleFrom((result) => retainPrimaryContext(result, device));
    this.stream = handleFrom((result) => this.enter().createStream(result, NON_BLOCKING));
    this.#passingStream = handleFrom((result) => this.driver.createStream(result, NON_BLOCKING));
    this.#mark = handleFrom((result) => this.driver.createEvent(result, EVENT_WITHOUT_TIMING));
    this.batch = new Batch(() => this.enter(), this.stream);
    // The context belongs to the process, and would keep a worker's memory after the worker.
    if (!nodeWorkers().isMainThread) process.once("exit", () => this.#close());
  }

  #close(): void {
    for (const memory of this.#allocations) this.free(memory);
    this.#closed = true;
    current = undefined;
  }

  /** Gives the driver, with this GPU's context current. */
  enter(): Driver {
    if (current !== this) {
      if (this.#closed) throw new UnavailableError("this thread is ending, and has given back its GPU memory");
      this.driver.setCurrentContext(this.#context);
      current = this;
    }
    return this.driver;
  }

  /** The same, for work that follows the launches so far. */
  afterLaunches(): Driver {
    this.batch.submit();
    return this.enter();
  }

  /** Gives nothing if the device has no room. */
  allocate(bytes: number): DeviceMemory | undefined {
    const address = new BigUint64Array(1);
    const status = this.enter().tryAllocate(address, bytes);
    if (status === OUT_OF_MEMORY) return undefined;
    this.driver.check(`allocating ${bytes} bytes of GPU memory`, status);
    const memory = { address: Number(address[0]), bytes, batch: 0, number: 0, hasOwner: false, derived: undefined };
    this.#allocations.add(memory);
    // A terminated worker has no "exit" event.
    callAtThreadEnd(this.driver.addressOfFree, memory.address);
    return memory;
  }

  free(memory: DeviceMemory): void {
    this.synchronize();
    cancelAtThreadEnd(this.driver.addressOfFree, memory.address);
    this.driver.free(memory.address);
    this.#allocations.delete(memory);
  }

  /** Graphs name functions by handles, which a later module may be given again. */
  unload(module: bigint): void {
    this.synchronize();
    this.batch.forgetGraphs();
    this.driver.unloadModule(module);
  }

  zero(address: Address, bytes: number): void {
    if (bytes > 0) this.afterLaunches().fill(address, 0, bytes, this.stream);
  }

  /** The driver has taken its own copy of pageable memory by the time it returns. */
  write(address: Address, source: Uint8Array): void {
    if (source.length > 0) this.afterLaunches().copyToDevice(address, source, source.length, this.stream);
  }

  read(address: Address, target: Uint8Array): void {
    if (target.length > 0) this.afterLaunches().copyToHost(target, address, target.length, this.stream);
    this.synchronize();
  }

  mark(): void {
    this.afterLaunches().recordEvent(this.#mark, this.stream);
  }

  /** Reads what the work before the last mark left, while that after it goes on. */
  readAtMark(address: Address, target: Uint8Array): void {
    const { awaitEvent, copyToHost, synchronizeStream } = this.afterLaunches();
    awaitEvent(this.#passingStream, this.#mark, 0);
    copyToHost(target, address, target.length, this.#passingStream);
    synchronizeStream(this.#passingStream);
  }

  copy(target: Address, source: Address, bytes: number): void {
    if (bytes > 0) this.afterLaunches().copyOnDevice(target, source, bytes, this.stream);
  }

  synchronize(): void {
    this.afterLaunches().synchronizeStream(this.stream);
  }

  /** Without this, the blocks of `entry` can have 48 KiB of shared memory at most. */
  allowSharedBytes(entry: bigint, bytes: number): void {
    this.enter().setFunctionAttribute(entry, MAX_DYNAMIC_SHARED_BYTES, bytes);
  }

  /** How many blocks of `threads` threads can run `entry` at once. */
  residentBlocks(entry: bigint, threads: number): number {
    return this.multiprocessors * intFrom((result) => this.enter().getOccupancy(result, entry, threads, 0));
  }

  async whenIdle(): Promise<void> {
    const event = handleFrom((result) => this.afterLaunches().createEvent(result, EVENT_WITHOUT_TIMING));
    try {
      this.driver.recordEvent(event, this.stream);
      await until(() => {
        const status = this.enter().queryEvent(event);
        if (status !== NOT_READY) this.driver.check("cuEventQuery", status);
        return status !== NOT_READY;
      });
    } finally {
      this.enter().destroyEvent(event);
    }
  }
}
