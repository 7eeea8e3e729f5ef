// Moves a tensor's elements between a file and a device, a chunk at a time, so that no second copy is ever held.

import type { Device } from "../base/device.js";
import { bytesPerElement, type DType, isComplex } from "../base/dtype.js";
import { bytesOf } from "../base/elements.js";
import { HostMemory } from "../device/memory/host.js";
import { storedElements } from "../frontend/operator/reading.js";
import { Layout, MAX_RANK } from "../frontend/tensor/layout.js";
import { withGradMode } from "../frontend/tensor/scope.js";
import { Block, Storage, Variable } from "../frontend/tensor/storage.js";
import { Tensor } from "../frontend/tensor/tensor.js";
import { currentSession } from "../frontend/tracing/session.js";
import { backendOf, checkDType } from "../runtime/devices.js";
import { type ElementType, wideningOf, widthOf } from "./element-types.js";
import type { Source } from "./file-system.js";
import { refuse } from "./sources.js";

const CHUNK_BYTES = 2 ** 25;

/** Where a file keeps the elements of a tensor. */
export interface StoredTensor {
  readonly source: Source;
  readonly position: number;
  /** The dtype that it loads as. */
  readonly dtype: DType;
  /** The type of the elements in the file, which is `dtype` if left out. */
  readonly storedAs?: ElementType;
  readonly shape: readonly number[];
  /** Those of row-major order if left out. */
  readonly strides?: readonly number[];
  readonly isBigEndian?: boolean;
  /** The flat storage that it is a view of, which others may share, and the index of its first element there. */
  readonly base?: { readonly storage: StoredTensor; readonly offset: number };
}

type Type = Omit<StoredTensor, "source" | "position">;

const elementCount = (shape: readonly number[]): number => shape.reduce((count, size) => count * size, 1);

/** How many elements lie from a tensor's first to its last. */
export function spanOf(shape: readonly number[], strides?: readonly number[]): number {
  if (!strides || shape.includes(0)) return elementCount(shape);
  return shape.reduce((span, size, dim) => span + (size - 1) * strides[dim], 1);
}

/** The bytes that a tensor takes in its file. */
export const byteLength = ({ dtype, storedAs = dtype, shape, strides }: Type): number =>
  spanOf(shape, strides) * widthOf(storedAs);

export const isCount = (value: unknown): value is number => Number.isSafeInteger(value) && (value as number) >= 0;

/** Whether a tensor can have this shape. Even an empty one has strides, which must be exact. */
export const isShape = (value: unknown): value is number[] =>
  Array.isArray(value) &&
  value.length <= MAX_RANK &&
  value.every(isCount) &&
  isCount(elementCount(value.filter((size) => size > 0)));

function reverseEach(bytes: Uint8Array, width: number): void {
  for (let start = 0; start < bytes.length; start += width) {
    for (let low = start, high = start + width - 1; low < high; low++, high--)
      [bytes[low], bytes[high]] = [bytes[high], bytes[low]];
  }
}

/** Fills `target` from element `first` on. Kernels rely on little-endian numbers, and on a true that is 1. */
async function readElements(stored: StoredTensor, first: number, target: Uint8Array): Promise<void> {
  const { source, position, dtype, storedAs = dtype, isBigEndian } = stored;
  const [width, widening] = [widthOf(storedAs), wideningOf(storedAs)];
  const bytes = widening ? new Uint8Array((target.length / bytesPerElement(dtype)) * width) : target;
  await source.read(position + first * width, bytes);
  if (isBigEndian) reverseEach(bytes, isComplex(dtype) ? width / 2 : width);
  if (dtype === "bool") for (let i = 0; i < bytes.length; i++) bytes[i] = Math.min(bytes[i], 1);
  const fault = widening?.widen(bytes, target);
  if (fault) refuse(source, fault);
}

/** Fills `block` with the elements as they lie in the file. */
async function readBlock(stored: StoredTensor, { device, memory }: Block): Promise<void> {
  const width = bytesPerElement(stored.dtype);
  const total = spanOf(stored.shape, stored.strides) * width;
  // A block of WebAssembly's memory may be moved while a read is awaited.
  const isDirect = memory instanceof HostMemory && !memory.residence;
  const staging = new Uint8Array(isDirect ? 0 : Math.min(total, CHUNK_BYTES));
  for (let offset = 0; offset < total; offset += CHUNK_BYTES) {
    const bytes = Math.min(CHUNK_BYTES, total - offset);
    const chunk = isDirect ? memory.range(offset, bytes) : staging.subarray(0, bytes);
    await readElements(stored, offset / width, chunk);
    if (!isDirect) backendOf(device).write(memory, offset, chunk);
  }
}

export async function readTensor(stored: StoredTensor, device: Device): Promise<Tensor> {
  const { dtype, shape, strides } = stored;
  const length = spanOf(shape, strides);
  checkDType(dtype, device);
  const block = new Block(device, backendOf(device).allocate(length * bytesPerElement(dtype)));
  await readBlock(stored, block);
  return new Tensor(new Variable(new Storage(dtype, device, length, block)), new Layout(shape, strides));
}

/** Gives a new layer's `parameter`, which has the stored shape and which nothing has used yet, its values. */
export async function readParameter(stored: StoredTensor, parameter: Tensor): Promise<void> {
  const isRowMajor = !stored.strides || `${stored.strides}` === `${parameter.layout.strides}`;
  if (isRowMajor && stored.dtype === parameter.dtype)
    return readBlock(stored, parameter.variable.storage.block as Block);
  using tensor = await readTensor(stored, parameter.device);
  withGradMode(false, () => parameter.copy_(tensor));
}

/** A tensor's bytes in row-major order as they are now, whatever is written to it while they are being saved. */
export interface Snapshot extends Iterable<Uint8Array>, Disposable {}

export function snapshotOf(tensor: Tensor): Snapshot {
  if (currentSession()) return Object.assign([bytesOf(storedElements(tensor))], { [Symbol.dispose]() {} });
  using copy = tensor.isContiguous() ? undefined : withGradMode(false, () => tensor.contiguous());
  const { variable, layout } = copy ?? tensor;
  const storage = variable.storage.snapshot();
  const [count, step] = [tensor.numel(), CHUNK_BYTES / bytesPerElement(tensor.dtype)];
  return {
    *[Symbol.iterator]() {
      for (let done = 0; done < count; done += step)
        yield bytesOf(storage.read((layout.offset as number) + done, Math.min(step, count - done)));
    },
    [Symbol.dispose]() {
      storage.release();
    },
  };
}
