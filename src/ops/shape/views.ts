// Views of all of a tensor's elements, under another shape or in another order of dimensions.

import { range, without } from "../../base/arrays.js";
import { conj } from "../complex/parts.js";
import {
  contiguousCopy,
  copyOrView,
  decide,
  defineDirect,
  definePointwise,
  expansion,
  fail,
  inferShape,
  insertDim,
  M,
  param,
  requireThat,
  reshapedView,
  S,
  type Shape,
  type Tensor,
  viewOf,
  wrapDim,
  wrapDims,
} from "../toolkit/index.js";

/** A copy with memory of its own, in which its dimensions lie in the same order. */
export const clone = definePointwise("clone", [param.tensor("input")], (input): Tensor => input);

const reshaped = (input: Tensor, shape: Shape): Tensor =>
  reshapedView(input, shape) ?? copyOrView(input, shape, () => reshapedView(contiguousCopy(input), shape) as Tensor);

/** The same elements under another shape, in which one size may be -1. A view if it can be one, and otherwise a copy. */
export const reshape = defineDirect(
  "reshape",
  [param.tensor("input"), param.sizes("shape").spread()],
  (input, shape): Tensor => reshaped(input, inferShape(shape, input.sizes)),
);

/** Merges the dimensions from `startDim` to `endDim`. */
export const flatten = defineDirect(
  "flatten",
  [param.tensor("input"), param.int("startDim").or(0), param.int("endDim").or(-1)],
  (input, startDim, endDim): Tensor => {
    const [first, last] = [wrapDim(startDim, input.ndim), wrapDim(endDim, input.ndim)];
    if (first > last) fail(`startDim ${startDim} comes after endDim ${endDim}`);
    return reshaped(
      input,
      input.sizes.toSpliced(first, last - first + 1, S.product(input.sizes.slice(first, last + 1))),
    );
  },
);

/** All elements in one contiguous dimension. A view if the input is contiguous, and otherwise a copy. */
export const ravel = defineDirect(
  "ravel",
  [param.tensor("input")],
  (input): Tensor => flatten(input.isContiguous() ? input : copyOrView(input, undefined, () => contiguousCopy(input))),
);

/** A view with `dim` divided into `sizes`, of which one may be -1. */
export const unflatten = defineDirect(
  "unflatten",
  [param.tensor("input"), param.int("dim"), param.sizes("sizes")],
  (input, dim, sizes): Tensor => {
    if (input.ndim === 0) fail("a 0-d tensor has no dimension to divide");
    if (sizes.length === 0) fail("sizes is empty");
    const along = wrapDim(dim, input.ndim);
    const parts = inferShape(sizes, [input.sizes[along]]);
    const { shape, offsets, steps } = M.permutation(input.sizes, range(input.ndim));
    const inner = S.contiguousStrides(parts).map((stride) => M.along(input.ndim, along, stride));
    return viewOf(input, {
      shape: shape.toSpliced(along, 1, ...parts),
      offsets,
      steps: steps.toSpliced(along, 1, ...inner),
    });
  },
);

/** A view whose dimensions are `dims` of the input. */
export const permute = defineDirect(
  "permute",
  [param.tensor("input"), param.ints("dims").spread()],
  (input, dims): Tensor => {
    if (dims.length !== input.ndim) fail(`dims must list all ${input.ndim} dimensions, but is [${dims.join(", ")}]`);
    return viewOf(input, M.permutation(input.sizes, wrapDims(dims, input.ndim)));
  },
);

/** A view with two dimensions swapped. */
export const transpose = defineDirect(
  "transpose",
  [param.tensor("input"), param.int("dim0"), param.int("dim1")],
  (input, dim0, dim1): Tensor => {
    const [a, b] = [wrapDim(dim0, input.ndim), wrapDim(dim1, input.ndim)];
    const order = range(input.ndim).map((dim) => (dim === a ? b : dim === b ? a : dim));
    return viewOf(input, M.permutation(input.sizes, order));
  },
);

/** `transpose`, under NumPy's name. */
export const swapaxes = defineDirect(
  "swapaxes",
  [param.tensor("input"), param.int("axis0"), param.int("axis1")],
  (input, axis0, axis1): Tensor => transpose(input, axis0, axis1),
);

/** The transpose of a matrix, as a view. Tensors of fewer dimensions stay as they are. */
export const t = defineDirect("t", [param.tensor("input")], (input): Tensor => {
  if (input.ndim > 2) fail(S.message`input must have at most 2 dimensions, but has shape ${input.sizes}`);
  return transpose(input, 0, -1);
});

/** The last two dimensions swapped, as a view. Complex numbers are conjugated too, which makes it a copy. */
export const adjoint = defineDirect("adjoint", [param.tensor("input")], (input): Tensor => {
  using swapped = input.mT;
  return conj(swapped);
});

/** A view with the dimensions `source` at `destination`, and the others in their order. */
export const movedim = defineDirect(
  "movedim",
  [param.tensor("input"), param.ints("source"), param.ints("destination")],
  (input, source, destination): Tensor => {
    if (source.length !== destination.length)
      fail(`source [${source.join(", ")}] and destination [${destination.join(", ")}] must be equally long`);
    const [from, to] = [wrapDims(source, input.ndim), wrapDims(destination, input.ndim)];
    const dims = range(input.ndim);
    const [staying, free] = [without(dims, from), without(dims, to)];
    const order = dims.map((dim) => from[to.indexOf(dim)] ?? staying[free.indexOf(dim)]);
    return viewOf(input, M.permutation(input.sizes, order));
  },
);

/** A view with a new dimension of size 1 at `dim`. */
export const unsqueeze = defineDirect(
  "unsqueeze",
  [param.tensor("input"), param.int("dim")],
  (input, dim): Tensor => insertDim(input, wrapDim(dim, input.ndim + 1)),
);

/**
 * A view without those dimensions of `dim`, or of all, whose size is 1. The result's rank hangs on those sizes, so
 * under `jit` they can't depend on values.
 */
export const squeeze = defineDirect(
  "squeeze",
  [param.tensor("input"), param.ints("dim").or(null).spread()],
  (input, dim): Tensor => {
    const dropped = wrapDims(dim, input.ndim).filter((each) => decide(S.eq(input.sizes[each], 1)));
    return viewOf(input, M.permutation(input.sizes, without(range(input.ndim), dropped)));
  },
);

/** A view that repeats dimensions of size 1, and may add some in front. -1 keeps a size. */
export const broadcastTo = defineDirect(
  "broadcastTo",
  [param.tensor("input"), param.sizes("size").spread()],
  (input, size): Tensor => {
    const shape = size.map((given, dim) =>
      given === -1 ? (input.sizes[dim - size.length + input.ndim] ?? given) : given,
    );
    for (const each of shape)
      requireThat(S.ge(each, 0), S.message`a tensor of shape ${input.sizes} can't be expanded to ${size}`);
    return viewOf(input, expansion(input.sizes, shape));
  },
);
