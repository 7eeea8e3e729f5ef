// How NVIDIA's C functions are called: each returns a status, and gives its results through pointers.

import { UnavailableError } from "../../../base/errors.js";
import type { Library } from "./libraries.js";

/** An address on the host or on a device. Numbers cross the foreign interface faster than bigints, and hold 53 bits. */
export type Address = number;

type Argument = number | bigint | string | readonly string[] | readonly number[] | ArrayBufferView | null;

/** Gives the status, which is 0 for success. */
export type StatusFunction = (...values: Argument[]) => number;

/** Throws unless the status is 0. */
export type CheckedFunction = (...values: Argument[]) => void;

/** Declares the functions of one library, each by its name and the C types of its parameters. */
export class Binder {
  constructor(
    readonly library: Library,
    readonly explain: (status: number) => string,
  ) {}

  unchecked(name: string, parameters: string): StatusFunction {
    return this.library.func(`int ${name}(${parameters})`);
  }

  checked(name: string, parameters: string): CheckedFunction {
    const call = this.unchecked(name, parameters);
    return (...values) => this.check(name, call(...values));
  }

  check(name: string, status: number): void {
    if (status !== 0) throw new UnavailableError(`${name} failed: ${this.explain(status)}`);
  }
}

/** The handle, address or size that `call` writes to its argument. A handle is opaque, so all 64 bits are kept. */
export function handleFrom(call: (result: BigUint64Array) => void): bigint {
  const result = new BigUint64Array(1);
  call(result);
  return result[0];
}

/** The `int` that `call` writes to its argument. */
export function intFrom(call: (result: Int32Array) => void): number {
  const result = new Int32Array(1);
  call(result);
  return result[0];
}

/** The text that `call` writes to a buffer of `capacity` bytes. */
export function textFrom(capacity: number, call: (result: Uint8Array) => void): string {
  const result = Buffer.alloc(capacity + 1);
  call(result);
  return result.toString("utf8", 0, result.indexOf(0));
}
