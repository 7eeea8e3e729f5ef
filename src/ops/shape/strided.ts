// Tensors whose layout the caller spells out.

import { Layout } from "../../frontend/tensor/layout.js";
import { filled } from "../creation/filling.js";
import { leafIf, PLACEMENT, REQUIRES_GRAD } from "../creation/placement.js";
import {
  DEFAULT_FLOAT,
  defineDirect,
  fail,
  getDefaultDevice,
  M,
  param,
  requireThat,
  S,
  type Shape,
  type Size,
  type Tensor,
} from "../toolkit/index.js";

/** How many elements a storage needs for this layout. */
function lengthFor(size: Shape, stride: Shape, offset: Size): Size {
  if (size.length !== stride.length) fail(S.message`size ${size} and stride ${stride} must be equally long`);
  for (const each of [...size, ...stride, offset])
    requireThat(S.ge(each, 0), S.message`size ${size}, stride ${stride} and offset ${offset} can't be negative`);
  const last = size.map((extent) => S.sub(extent, 1));
  return S.mul(S.and(...size.map((extent) => S.gt(extent, 0))), S.sum([offset, S.dot(last, stride), 1]));
}

/** Strides that were meant for a transform's argument would read other elements of its copy. */
export function requireOwnLayout(input: Tensor, storageOffset: Size | null): void {
  const { moved } = input.variable.storage;
  if (moved?.strides || (moved?.offset && storageOffset !== null))
    fail(
      "this function works on a contiguous copy of an argument that lies otherwise in memory; pass it a contiguous tensor of its own, or call asStrided outside it",
    );
}

/**
 * A view of the storage of `input`, in which element `i` lies at `storageOffset + Σ i[d] * stride[d]`. The offset
 * counts from the start of the storage, and is that of `input` by default.
 */
export const asStrided = defineDirect(
  "asStrided",
  [param.tensor("input"), param.sizes("size"), param.sizes("stride"), param.size("storageOffset").or(null)],
  (input, size, stride, storageOffset): Tensor => {
    requireOwnLayout(input, storageOffset);
    const offset = storageOffset ?? input.layout.offset;
    const needed = lengthFor(size, stride, offset);
    const length = S.product(input.steps[0].shape);
    requireThat(
      S.le(needed, length),
      S.message`size ${size}, stride ${stride} and offset ${offset} need ${needed} elements, but the storage has ${length}`,
    );
    const view = input.storageView();
    view.show(view.viewed(new Layout(size, stride, offset), M.strided(size, stride, offset)));
    return view;
  },
);

/** `empty`, with its neighbours along each dimension `stride` elements apart in memory. */
export const emptyStrided = defineDirect(
  "emptyStrided",
  [param.sizes("size"), param.sizes("stride"), ...PLACEMENT, REQUIRES_GRAD],
  (size, stride, dtype, device, requiresGrad): Tensor => {
    const made = filled([lengthFor(size, stride, 0)], 0, dtype ?? DEFAULT_FLOAT, device ?? getDefaultDevice(), false);
    made.show(asStrided(made, size, stride));
    return leafIf(requiresGrad, made);
  },
);
