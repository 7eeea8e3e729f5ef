// Descriptions of tensors for Hopper's copy engine, which a kernel takes as a `TensorMap` of native/bulk-copy.cuh.

import { memoized } from "../../../base/arrays.js";
import { ffi } from "../../../host/ffi.js";
import type { Address } from "./binding.js";
import type { Driver } from "./driver.js";

/** All arrays have the innermost dimension first. A row of a box is 128 bytes, and is swizzled in shared memory. */
export interface TensorMap {
  readonly address: Address;
  readonly elementBytes: number;
  /** Whether float32 is rounded to TF32 on its way. */
  readonly isTf32?: boolean;
  readonly sizes: readonly number[];
  /** Those after the first, which is 1. They are whole vectors. */
  readonly strides: readonly number[];
  /** The sizes of a box, or the windows that one gathers a tap of. */
  readonly box: readonly number[] | Windows;
}

/** A box has `count` windows. Along each axis their corners go from `first` to `last`, which counts from the last pixel. */
export interface Windows {
  readonly count: number;
  readonly first: readonly number[];
  readonly last: readonly number[];
  readonly strides: readonly number[];
}

export const ROW_BYTES = 128;
const [MAP_BYTES, MAP_ALIGNMENT] = [128, 64];
/** Unsigned integers of two and four bytes, and doubles. They are only copied. */
const DATA_TYPES: Readonly<Record<number, number>> = { 2: 1, 4: 2, 8: 8 };
const TF32 = 11;
/** No interleaving, the swizzle of 128 bytes, fetches of 128 bytes into the cache, and zeros outside. */
const OPTIONS = [0, 3, 2, 0];
/** Drivers up to this version set a bit that is wrong for tensors of fewer bytes, and makes their copies fault. */
const FLAW = { lastVersion: 13010, leastBytes: 2 ** 17, word: 2, bit: 1 << 21 };

let encoded: Uint32Array | undefined;

function alignedWords(): Uint32Array {
  const buffer = new ArrayBuffer(MAP_BYTES + MAP_ALIGNMENT);
  const misalignment = Number(ffi().address(buffer)) % MAP_ALIGNMENT;
  return new Uint32Array(buffer, MAP_ALIGNMENT - misalignment, MAP_BYTES / 4);
}

function encode(driver: Driver, { address, elementBytes, isTf32, sizes, strides, box }: TensorMap): Uint32Array {
  encoded ??= alignedWords();
  const byteStrides = strides.map((stride) => stride * elementBytes);
  const tensor = [
    encoded,
    isTf32 ? TF32 : DATA_TYPES[elementBytes],
    sizes.length,
    address,
    sizes,
    byteStrides,
  ] as const;
  if ("count" in box) {
    const steps = [1, ...box.strides, 1];
    driver.encodeWindows(...tensor, box.first, box.last, ROW_BYTES / elementBytes, box.count, steps, ...OPTIONS);
  } else driver.encodeBoxes(...tensor, box, Array(sizes.length).fill(1), ...OPTIONS);
  const bytes = byteStrides.reduce((sum, stride, i) => sum + stride * (sizes[i + 1] - 1), sizes[0] * elementBytes);
  if (driver.version <= FLAW.lastVersion && bytes < FLAW.leastBytes) encoded[FLAW.word] &= ~FLAW.bit;
  return encoded.slice();
}

const wordsOfMaps = new WeakMap<TensorMap, Uint32Array>();

export const encodeTensorMap = (driver: Driver, map: TensorMap): Uint32Array =>
  memoized(wordsOfMaps, map, () => encode(driver, map));
