// How JavaScript calls native code: every function takes the address of one block, which is filled in and reused.

import { promisify } from "node:util";
import { range } from "../../base/arrays.js";
import { bytesPerElement } from "../../base/dtype.js";
import type { Failure } from "../../device/backend.js";
import type { HostMemory } from "../../device/memory/host.js";
import type { Strided } from "../../device/routine.js";
import { ffi } from "../../host/ffi.js";

/** What each thread has to itself while it runs a task, as in native/call.h. */
export const SCRATCH_BYTES = 2 ** 21;

/** The position of each field of a `Call` in native/call.h, in words of 8 bytes. */
const [IN_PARALLEL, SCRATCH, FAILED, WITNESS, SITE, THREADS, FIRST_SITE, STEPS, STREAMED_BYTES, ARGUMENTS] = range(10);

/** The words of a `Call` before its arguments. */
export const HEADER_WORDS = ARGUMENTS;

export const MAX_ARGUMENTS = 2 ** 16;

const CACHE_LINE = 64;

/** Takes the address of a `CallBlock`. */
export interface NativeFunction {
  (call: number): void;
  /** The same on another thread. */
  async(call: number, done: (error: Error | null) => void): void;
}

export function addressOf(memory: HostMemory): number {
  const { whole } = memory;
  if (whole !== memory) return addressOf(whole) + memory.byteOffset - whole.byteOffset;
  // By an array, since the buffer may be WebAssembly's shared one.
  memory.address ||= Number(ffi().address(memory.range(0, Math.min(memory.bytes, 1))));
  return memory.address;
}

/** The address of a tensor's first element, or null for no tensor. */
export const startOf = (tensor?: Strided): number =>
  tensor ? addressOf(tensor.memory as HostMemory) + tensor.offset * bytesPerElement(tensor.dtype) : 0;

export class CallBlock {
  readonly address: number;
  readonly arguments: Float64Array;
  readonly #numbers: Float64Array;
  readonly #integers: BigInt64Array;

  constructor() {
    const blockBytes = Math.ceil((8 * (ARGUMENTS + MAX_ARGUMENTS)) / CACHE_LINE) * CACHE_LINE;
    const buffer = new ArrayBuffer(CACHE_LINE + blockBytes + SCRATCH_BYTES);
    const start = Number(ffi().address(buffer));
    const padding = CACHE_LINE - (start % CACHE_LINE);
    this.address = start + padding;
    this.#numbers = new Float64Array(buffer, padding, ARGUMENTS + MAX_ARGUMENTS);
    this.#integers = new BigInt64Array(buffer, padding, ARGUMENTS);
    this.arguments = this.#numbers.subarray(ARGUMENTS);
    this.#integers[SCRATCH] = BigInt(this.address + blockBytes);
  }

  /** Lets work spread over `threads`, by the pool's function at the address `inParallel`. */
  usePool(inParallel: bigint, threads: number): void {
    this.#integers[IN_PARALLEL] = inParallel;
    this.#numbers[THREADS] = threads;
  }

  describeLaunch(firstSite: number, steps: number, streamedBytes: number): void {
    this.#numbers[FIRST_SITE] = firstSite;
    this.#numbers[STEPS] = steps;
    this.#numbers[STREAMED_BYTES] = streamedBytes;
  }

  /** The call of `symbol` as it is now, with `count` arguments, to be made on another thread once that is compiled. */
  later(symbol: { readonly run: NativeFunction | undefined }, count: number): () => Promise<void> {
    const words = this.#numbers.slice(FIRST_SITE, ARGUMENTS + count);
    return () => {
      this.#numbers.set(words, FIRST_SITE);
      return promisify((symbol.run as NativeFunction).async)(this.address);
    };
  }

  takeFailure(): Failure | undefined {
    if (this.#numbers[FAILED] === 0) return undefined;
    this.#numbers[FAILED] = 0;
    return { site: this.#numbers[SITE], witness: this.#integers[WITNESS] };
  }
}
