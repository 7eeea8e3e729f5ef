// Copies in which `src` takes the place of what some view shows.

import {
  copyInto,
  defineMutation,
  defineOperator,
  fail,
  param,
  requireSameShape,
  requireThat,
  S,
  sliceView,
  type Tensor,
  wrapDim,
} from "../toolkit/index.js";
import { diagonal, select } from "./parts.js";
import { asStrided, requireOwnLayout } from "./strided.js";
import { clone } from "./views.js";

function replaced(copy: Tensor, src: Tensor, partOf: (copy: Tensor) => Tensor): Tensor {
  const part = partOf(copy);
  requireSameShape(src.sizes, part.sizes, S.message`src must have shape ${part.sizes}, but has ${src.sizes}`);
  copyInto(part, src);
  return copy;
}

const TENSORS = [param.tensor("input"), param.tensor("src")] as const;

/** A copy with `src` in the place of the slice `start:end:step` along `dim`. */
export const sliceScatter = defineMutation(
  "sliceScatter",
  [
    ...TENSORS,
    param.int("dim").or(0),
    param.size("start").or(null),
    param.size("end").or(null),
    param.size("step").or(1),
  ],
  (input, src, dim, start, end, step): Tensor => {
    if (input.ndim === 0) fail("a 0-d tensor has no dimension to slice");
    requireThat(S.gt(step, 0), S.message`step must be positive, but is ${step}`);
    return replaced(clone(input), src, (copy) => sliceView(copy, wrapDim(dim, input.ndim), start, end, step));
  },
);

/** A copy with `src` in the place of position `index` along `dim`. */
export const selectScatter = defineMutation(
  "selectScatter",
  [...TENSORS, param.int("dim"), param.size("index")],
  (input, src, dim, index): Tensor => replaced(clone(input), src, (copy) => select(copy, dim, index)),
);

/** A copy with `src` in the place of what `diagonal` shows. */
export const diagonalScatter = defineMutation(
  "diagonalScatter",
  [...TENSORS, param.size("offset").or(0), param.int("dim1").or(0), param.int("dim2").or(1)],
  (input, src, offset, dim1, dim2): Tensor => replaced(clone(input), src, (copy) => diagonal(copy, offset, dim1, dim2)),
);

/** A copy with `src` in the place of what `asStrided` shows. */
export const asStridedScatter = defineOperator(
  "asStridedScatter",
  [...TENSORS, param.sizes("size"), param.sizes("stride"), param.size("storageOffset").or(null)],
  (input, src, size, stride, storageOffset): Tensor => {
    requireOwnLayout(input, storageOffset);
    const { shape, strides, offset } = input.layout;
    const copy = asStrided(clone(input.storageView()), shape, strides, offset);
    return replaced(copy, src, () => asStrided(copy, size, stride, storageOffset));
  },
);
