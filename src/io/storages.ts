// Files that keep flat storages, and tensors as views of them.

import type { Device } from "../base/device.js";
import { Layout } from "../frontend/tensor/layout.js";
import { type Storage, Variable } from "../frontend/tensor/storage.js";
import { Tensor } from "../frontend/tensor/tensor.js";
import { dtypeFor, type ElementType, widthOf } from "./element-types.js";
import { byteLength, isCount, isShape, readTensor, type StoredTensor, spanOf } from "./elements.js";
import type { Source } from "./file-system.js";
import { quote, refuse } from "./sources.js";

/** Where a tensor's elements lie in its storage. */
export interface View {
  readonly shape: readonly number[];
  readonly strides: readonly number[];
  readonly offset: number;
}

/** What a file says of a view, before it is checked. */
export type ClaimedView = { readonly [Field in keyof View]: unknown };

/** How much of a file's tensors has been read. */
export interface LoadProgress {
  readonly loadedBytes: number;
  readonly totalBytes: number;
}

export type OnProgress = (progress: LoadProgress) => void;

/** All of `source` as a storage, not yet read. */
export function storageIn(source: Source, type: ElementType, isBigEndian: boolean): StoredTensor {
  const length = source.size / widthOf(type);
  if (!Number.isInteger(length)) refuse(source, `${source.size} bytes are no whole number of ${type} elements`);
  return { source, position: 0, dtype: dtypeFor(type), storedAs: type, shape: [length], isBigEndian };
}

/** Refuses `source` unless the view lies in a storage of `length` elements. */
function checkView(source: Pick<Source, "name">, { shape, strides, offset }: ClaimedView, length: number): View {
  const claim = () => `a tensor has the shape ${quote(shape)}, strides ${quote(strides)} and offset ${quote(offset)}`;
  const areStrides = Array.isArray(strides) && strides.every(isCount);
  if (!isShape(shape) || !areStrides || strides.length !== shape.length || !isCount(offset))
    refuse(source, `${claim()}, which none can have`);
  const span = spanOf(shape, strides);
  if (span > 0 && offset + span > length) refuse(source, `${claim()}, but its storage has only ${length} elements`);
  return { shape, strides, offset: span > 0 ? offset : Math.min(offset, length) };
}

/** A view of a contiguous `storage` that is still in its file. It can be read alone, or with others that share the storage. */
export function storedView(source: Pick<Source, "name">, storage: StoredTensor, claimed: ClaimedView): StoredTensor {
  const { shape, strides, offset } = checkView(
    source,
    claimed,
    storage.shape.reduce((a, b) => a * b, 1),
  );
  const position = storage.position + offset * widthOf(storage.storedAs ?? storage.dtype);
  return { ...storage, position, shape, strides, base: { storage, offset } };
}

/** Reads each storage once, so that the views of one share it. */
export async function readTensors<Key>(
  stored: ReadonlyMap<Key, StoredTensor>,
  device: Device,
  onProgress?: OnProgress,
): Promise<Map<Key, Tensor>> {
  const storageOf = (each: StoredTensor) => each.base?.storage ?? each;
  const storages = new Set([...stored.values()].map(storageOf));
  const totalBytes = [...storages].reduce((sum, storage) => sum + byteLength(storage), 0);
  const wholes = new Map<StoredTensor, Tensor>();
  let loadedBytes = 0;
  for (const storage of storages) {
    wholes.set(storage, await readTensor(storage, device));
    loadedBytes += byteLength(storage);
    onProgress?.({ loadedBytes, totalBytes });
  }
  const tensors = new Map<Key, Tensor>();
  for (const [key, each] of stored) {
    const { storage } = (wholes.get(storageOf(each)) as Tensor).variable;
    tensors.set(key, new Tensor(new Variable(storage), new Layout(each.shape, each.strides, each.base?.offset)));
  }
  for (const whole of wholes.values()) whole.dispose();
  return tensors;
}

/** A range of a storage, and the tensors in it. */
interface Extent {
  readonly start: number;
  end: number;
  readonly tensors: Tensor[];
}

/**
 * Groups the tensors of each storage whose ranges overlap or touch. What lies between two groups is in neither, so two
 * rows of a data set are saved without the rest of it.
 */
export function extentsOf(tensors: readonly Tensor[]): Extent[] {
  const extents: Extent[] = [];
  const latest = new Map<Storage, Extent>();
  for (const tensor of tensors.toSorted((a, b) => a.storageOffset() - b.storageOffset())) {
    const [{ storage }, start] = [tensor.variable, tensor.storageOffset()];
    const own = { start, end: start + spanOf(tensor.shape, tensor.stride()), tensors: [tensor] };
    const previous = latest.get(storage);
    if (own.end === start) extents.push(own);
    else if (previous && start <= previous.end) {
      previous.end = Math.max(previous.end, own.end);
      previous.tensors.push(tensor);
    } else {
      extents.push(own);
      latest.set(storage, own);
    }
  }
  return extents;
}
