// Files that keep flat storages, and tensors as views of them.

import type { Device } from "../base/device.js";
import { Layout } from "../frontend/layout.js";
import { Variable } from "../frontend/storage.js";
import { Tensor } from "../frontend/tensor.js";
import { dtypeFor, type ElementType, widthOf } from "./element-types.js";
import { isCount, isShape, readTensor, spanOf } from "./elements.js";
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

/** All of `source` as a tensor of one dimension. */
export function readStorage(source: Source, type: ElementType, device: Device, isBigEndian = false): Promise<Tensor> {
  const length = source.size / widthOf(type);
  if (!Number.isInteger(length)) refuse(source, `${source.size} bytes are no whole number of ${type} elements`);
  return readTensor(
    { source, position: 0, dtype: dtypeFor(type), storedAs: type, shape: [length], isBigEndian },
    device,
  );
}

/** Refuses `source` unless the view lies in a storage of `length` elements. */
export function checkView(source: Pick<Source, "name">, { shape, strides, offset }: ClaimedView, length: number): View {
  const claim = () => `a tensor has the shape ${quote(shape)}, strides ${quote(strides)} and offset ${quote(offset)}`;
  const areStrides = Array.isArray(strides) && strides.every(isCount);
  if (!isShape(shape) || !areStrides || strides.length !== shape.length || !isCount(offset))
    refuse(source, `${claim()}, which none can have`);
  const span = spanOf(shape, strides);
  if (span > 0 && offset + span > length) refuse(source, `${claim()}, but its storage has only ${length} elements`);
  return { shape, strides, offset: span > 0 ? offset : Math.min(offset, length) };
}

/** A view of what `readStorage` gave, which can be a leaf of its own. Errors name `source`. */
export function viewOf(source: Pick<Source, "name">, storage: Tensor, claimed: ClaimedView): Tensor {
  const { shape, strides, offset } = checkView(source, claimed, storage.numel());
  return new Tensor(new Variable(storage.variable.storage), new Layout(shape, strides, offset));
}
