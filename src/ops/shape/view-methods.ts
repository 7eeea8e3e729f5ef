// Views that PyTorch has as methods alone.

import {
  contiguousCopy,
  copyOrView,
  defineDirect,
  fail,
  inferShape,
  overloaded,
  param,
  pinnedReshapedView,
  reshapedView,
  S,
  type Shape,
  type Tensor,
} from "../toolkit/index.js";
import { viewAsDType } from "./reinterpreting.js";
import { broadcastTo, reshape } from "./views.js";

/** A view under another shape, in which one size may be -1. Throws where only a copy could have that shape. */
const viewAsShape = defineDirect(
  "view",
  [param.tensor("input"), param.sizes("size").spread()],
  (input, size): Tensor => {
    const shape = inferShape(size, input.sizes);
    const result = reshapedView(input, shape) ?? pinnedReshapedView(input, shape);
    return (
      result ??
      fail(S.message`the strides of this tensor of shape ${input.sizes} allow no view of shape ${shape}; use reshape`)
    );
  },
);

/**
 * A view under another shape, in which one size may be -1; throws where only a copy could have that shape. Or a
 * read-only copy of the same bytes as elements of another dtype.
 */
export const view = overloaded(viewAsShape, viewAsDType);

/** A view that repeats dimensions of size 1, and may add some in front. -1 keeps a size. */
export const expand = defineDirect(
  "expand",
  [param.tensor("input"), param.sizes("size").spread()],
  (input, size): Tensor => broadcastTo(input, size),
);

const likeOther = (name: string, reshaping: (input: Tensor, shape: Shape) => Tensor) =>
  defineDirect(
    name,
    [param.tensor("input"), param.tensor("other")],
    (input, other): Tensor => reshaping(input, other.sizes),
  );

/** `view` to the shape of `other`. */
export const viewAs = likeOther("viewAs", viewAsShape);

/** `reshape` to the shape of `other`. */
export const reshapeAs = likeOther("reshapeAs", reshape);

/** `expand` to the shape of `other`. */
export const expandAs = likeOther("expandAs", expand);

/** The tensor in row-major order: a copy, unless it is so already. */
export const contiguous = defineDirect(
  "contiguous",
  [param.tensor("input")],
  (input): Tensor => (input.isContiguous() ? input.alias() : copyOrView(input, undefined, () => contiguousCopy(input))),
);
