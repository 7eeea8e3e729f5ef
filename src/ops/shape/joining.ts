import { promoteTypes } from "../../base/dtype.js";
import {
  commonDevice,
  defineOperator,
  fail,
  insertDim,
  known,
  M,
  P,
  param,
  requireSameShape,
  requireThat,
  S,
  type Tensor,
  tensorOf,
  toNode,
  wrapDim,
} from "../toolkit/index.js";
import { atleast1d, atleast2d, atleast3d, meshgrid } from "./broadcasts.js";
import { flatten } from "./views.js";

/** Joins tensors along an existing dimension. As in PyTorch, one of shape `[0]` goes with any others. */
export const cat = defineOperator("cat", [param.tensors("tensors"), param.int("dim").or(0)], (tensors, dim): Tensor => {
  if (tensors.length === 0) fail("tensors is empty");
  if (tensors.some((x) => x.ndim === 0)) fail("0-d tensors can't be concatenated; use stack");
  const [dtype, device] = [tensors.map((x) => x.dtype).reduce(promoteTypes), commonDevice(tensors)];
  const first = tensors.find((x) => x.ndim > 1) ?? tensors[0];
  const parts = tensors.filter((x) => x.ndim > 1 || first.ndim === 1);
  for (const { ndim, sizes } of tensors) {
    const misfit = S.message`the shapes ${first.sizes} and ${sizes} must have equally many dimensions`;
    if (ndim === 1 && first.ndim > 1) requireThat(S.eq(sizes[0], 0), misfit);
  }
  const ignoresDim = first.ndim === 1 && dim !== 0 && dim !== -1 && parts.every((x) => known(S.eq(x.sizes[0], 0)));
  const along = ignoresDim ? 0 : wrapDim(dim, first.ndim);
  for (const { sizes } of parts) {
    const misfit = S.message`the shapes ${first.sizes} and ${sizes} must be equal except in dim ${along}`;
    requireSameShape(first.sizes.toSpliced(along, 1, 0), sizes.toSpliced(along, 1, 0), misfit);
  }
  return tensorOf(
    P.concat(
      parts.map((x) => toNode(x, dtype, device)),
      along,
    ),
  );
});

/** Joins tensors of one shape along a new dimension. */
export const stack = defineOperator(
  "stack",
  [param.tensors("tensors"), param.int("dim").or(0)],
  (tensors, dim): Tensor => {
    if (tensors.length === 0) fail("tensors is empty");
    const [first] = tensors;
    for (const { sizes } of tensors)
      requireSameShape(first.sizes, sizes, S.message`the shapes ${first.sizes} and ${sizes} must be equal`);
    const along = wrapDim(dim, first.ndim + 1);
    return cat(
      tensors.map((x) => insertDim(x, along)),
      along,
    );
  },
);

/** Joins tensors side by side: along the second dimension, or the only one. */
export const hstack = defineOperator(
  "hstack",
  [param.tensors("tensors")],
  (tensors): Tensor => cat(atleast1d(tensors), tensors[0]?.ndim > 1 ? 1 : 0),
);

/** Joins tensors one above another. A vector is a row. */
export const vstack = defineOperator(
  "vstack",
  [param.tensors("tensors")],
  (tensors): Tensor => cat(atleast2d(tensors), 0),
);

/** Joins tensors along the third dimension, after `atleast3d`. */
export const dstack = defineOperator(
  "dstack",
  [param.tensors("tensors")],
  (tensors): Tensor => cat(atleast3d(tensors), 2),
);

/** Joins tensors side by side. A vector is a column. */
export const columnStack = defineOperator(
  "columnStack",
  [param.tensors("tensors")],
  (tensors): Tensor =>
    cat(
      atleast1d(tensors).map((x) => (x.ndim === 1 ? insertDim(x, 1) : x)),
      1,
    ),
);

/** A matrix with the given ones along its diagonal, and zeros elsewhere. A vector is a row. */
export const blockDiag = defineOperator("blockDiag", [param.tensors("tensors").spread()], (tensors): Tensor => {
  if (tensors.length === 0) fail("tensors is empty");
  for (const { ndim, sizes } of tensors)
    if (ndim > 2) fail(S.message`each tensor must have at most 2 dimensions, but one has shape ${sizes}`);
  const [dtype, device] = [tensors.map((x) => x.dtype).reduce(promoteTypes), commonDevice(tensors)];
  const blocks = atleast2d(tensors).map((x) => toNode(x, dtype, device));
  const shape = [0, 1].map((dim) => S.sum(blocks.map((block) => block.shape[dim])));
  let whole = P.fill(0, { dtype, device, shape });
  let offsets: S.Shape = [0, 0];
  for (const block of blocks) {
    whole = P.update(whole, { ...M.permutation(block.shape, [0, 1]), offsets }, block);
    offsets = offsets.map((offset, dim) => S.add(offset, block.shape[dim]));
  }
  return tensorOf(whole);
});

/** Every way to take one element of each vector, a row each. Of one vector it is that vector. */
export const cartesianProd = defineOperator("cartesianProd", [param.tensors("tensors").spread()], (tensors): Tensor => {
  for (const { ndim, sizes } of tensors)
    if (ndim !== 1) fail(S.message`each tensor must have 1 dimension, but one has shape ${sizes}`);
  return tensors.length === 1 ? tensors[0] : flatten(stack(meshgrid(tensors), -1), 0, -2);
});
