// The CPU's memory, which all of its backends share.

import { bytesPerElement, type DType, STORAGE_ARRAYS, type TypedArray } from "../../base/dtype.js";
import { UsageRangeError } from "../../base/errors.js";
import type { Backend, Memory } from "../backend.js";
import type { Tolerance } from "./collection-policy.js";
import { Pool } from "./pool.js";

/** The array that holds elements of `D`. */
export type StorageArray<D extends DType> = (typeof STORAGE_ARRAYS)[D]["prototype"];

/** What WebAssembly's linear memory knows of a block that has been in it. */
export interface Residence {
  /** The block, while it is there. */
  memory: HostMemory | undefined;
  lastUse: number;
  /** Whether it has been moved in, which shows that it is no garbage. */
  hasReturned: boolean;
}

export class HostMemory implements Memory {
  /** Of a whole block's first byte. It is 0 until native code first needs it. */
  address = 0;
  hasOwner = false;
  derived: Memory["derived"];
  residence: Residence | undefined;
  /** The block that this is a part of, or else itself. Only a whole one is moved. */
  readonly whole: HostMemory;
  #buffer: ArrayBuffer;
  /** In the buffer, or for a part in its whole. */
  #offset: number;
  #views: Partial<Record<DType, TypedArray>> = {};

  constructor(
    buffer: ArrayBuffer,
    byteOffset: number,
    readonly bytes: number,
    whole?: HostMemory,
  ) {
    this.whole = whole ?? this;
    this.#buffer = buffer;
    this.#offset = byteOffset - (whole?.byteOffset ?? 0);
  }

  get buffer(): ArrayBuffer {
    return this.whole.#buffer;
  }

  get byteOffset(): number {
    return this.whole === this ? this.#offset : this.whole.#offset + this.#offset;
  }

  /** Some of its bytes as a block of their own, which follows it when it moves. */
  part(offset: number, bytes: number): HostMemory {
    return new HostMemory(this.buffer, this.byteOffset + offset, bytes, this.whole);
  }

  /** Says that the block's bytes are somewhere else, which ends the use of its views. */
  rebind(buffer: ArrayBuffer, byteOffset: number): void {
    [this.#buffer, this.#offset, this.address] = [buffer, byteOffset, 0];
    this.#views = {};
  }

  /** All of it as elements of `dtype`. */
  view<D extends DType>(dtype: D): StorageArray<D> {
    if (this.whole !== this) return this.#newView(dtype) as StorageArray<D>;
    this.#views[dtype] ??= this.#newView(dtype);
    return this.#views[dtype] as StorageArray<D>;
  }

  #newView(dtype: DType): TypedArray {
    const length = this.bytes / bytesPerElement(dtype);
    try {
      return new STORAGE_ARRAYS[dtype](this.buffer, this.byteOffset, length);
    } catch (cause) {
      const cure = "use a C compiler, or Node 22 or later";
      throw new UsageRangeError(`this JavaScript engine has no array of ${length} elements; ${cure}`, { cause });
    }
  }

  /** Some bytes of the block, which may be longer than one array can be. */
  range(offset: number, length: number): Uint8Array {
    return new Uint8Array(this.buffer, this.byteOffset + offset, length);
  }
}

/** A host's better way to get blocks of at least `minBytes`. */
export interface LargeBlocks {
  readonly minBytes: number;
  /** Throws a `RangeError` if there is no room, as `new ArrayBuffer` does. It may decline, with `undefined`. */
  create(bytes: number): HostMemory | undefined;
  destroy(memory: HostMemory): void;
}

/** Puts blocks where a backend wants them, if it has room. It may move any block, whoever made it. */
export interface BlockPlacer {
  create(bytes: number): HostMemory | undefined;
  destroy(memory: HostMemory): void;
}

const MB = 2 ** 20;

/** Even a few results of this size outgrow the last cache. */
const COLD_RESULT_BYTES = 8 * MB;

export const HOST_TOLERANCE: Tolerance = {
  warmBytes: 8 * MB,
  slackBytes: 192 * MB,
  // Large results are out of the cache however soon they are reused, and they evict the collector's own data.
  leastResults: (bytes) => (bytes < COLD_RESULT_BYTES ? 4 : Math.max(4, Math.ceil((128 * MB) / bytes))),
  headroomBytes: 192 * MB,
};

const COPY_CHUNK = 2 ** 30;

export function copyBytes(target: HostMemory, source: HostMemory, bytes: number): void {
  for (let offset = 0; offset < bytes; offset += COPY_CHUNK) {
    const length = Math.min(COPY_CHUNK, bytes - offset);
    target.range(offset, length).set(source.range(offset, length));
  }
}

type Heap = Pick<Backend, "allocate" | "release" | "releaseWith" | "write" | "read" | "copy">;

export class HostHeap implements Heap {
  /** Takes the place of `large`, once it is set. */
  placer: BlockPlacer | undefined;
  readonly #pool: Pool<HostMemory>;

  constructor(large?: LargeBlocks) {
    this.#pool = new Pool({
      name: "the CPU",
      tolerance: HOST_TOLERANCE,
      create: (bytes) => {
        try {
          const placed = this.placer
            ? this.placer.create(bytes)
            : large && bytes >= large.minBytes
              ? large.create(bytes)
              : undefined;
          return placed ?? new HostMemory(new ArrayBuffer(bytes), 0, bytes);
        } catch (error) {
          if (error instanceof RangeError) return undefined;
          throw error;
        }
      },
      destroy: (memory) => {
        if (this.placer) this.placer.destroy(memory);
        else if (large && memory.bytes >= large.minBytes) large.destroy(memory);
      },
    });
  }

  allocate(bytes: number): HostMemory {
    return this.#pool.allocate(bytes);
  }

  release(memory: HostMemory): void {
    this.#pool.release(memory);
  }

  releaseWith(owner: object, memory: HostMemory): void {
    this.#pool.releaseWith(owner, memory);
  }

  write(memory: HostMemory, offset: number, source: Uint8Array): void {
    memory.range(offset, source.length).set(source);
  }

  read(memory: HostMemory, offset: number, target: Uint8Array): void {
    target.set(memory.range(offset, target.length));
  }

  copy(target: HostMemory, source: HostMemory, bytes: number): void {
    copyBytes(target, source, bytes);
  }
}
