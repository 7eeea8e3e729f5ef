// Views of a part of a tensor.

import {
  defineDirect,
  fail,
  fromStart,
  integerIn,
  M,
  param,
  requireThat,
  S,
  Tensor,
  viewOf,
  wrapDim,
  wrapDims,
  wrapIndex,
} from "../toolkit/index.js";
import { unsqueeze } from "./views.js";

/** A view of position `index` along `dim`, without that dimension. */
export const select = defineDirect(
  "select",
  [param.tensor("input"), param.int("dim"), param.size("index")],
  (input, dim, index): Tensor => {
    if (input.ndim === 0) fail("a 0-d tensor has no dimension to select from");
    const along = wrapDim(dim, input.ndim);
    return viewOf(input, M.pick(input.sizes, along, wrapIndex(index, input.sizes[along], along)));
  },
);

/** A view of `length` positions along `dim`, from `start` on, which may be a 0-d tensor. */
export const narrow = defineDirect(
  "narrow",
  [param.tensor("input"), param.int("dim"), param.either(param.size, param.tensor)("start"), param.size("length")],
  (input, dim, start, length): Tensor => {
    if (input.ndim === 0) fail("a 0-d tensor has no dimension to narrow");
    if (start instanceof Tensor && start.ndim > 0) fail(S.message`start must be 0-d, but has shape ${start.sizes}`);
    const along = wrapDim(dim, input.ndim);
    const extent = input.sizes[along];
    const given = start instanceof Tensor ? integerIn(start, "start") : start;
    const first = fromStart(given, extent);
    const fits = S.and(S.ge(first, 0), S.ge(length, 0), S.le(S.add(first, length), extent));
    requireThat(fits, S.message`start ${given} and length ${length} do not fit dim ${along} of size ${extent}`);
    return viewOf(input, M.slice(input.sizes, along, first, length));
  },
);

/** A view of a diagonal of the matrices in `dim1` and `dim2`, as the last dimension. `offset` counts upwards from the main one. */
export const diagonal = defineDirect(
  "diagonal",
  [param.tensor("input"), param.size("offset").or(0), param.int("dim1").or(0), param.int("dim2").or(1)],
  (input, offset, dim1, dim2): Tensor => {
    if (input.ndim < 2) fail(S.message`input must have at least 2 dimensions, but has shape ${input.sizes}`);
    const [rows, columns] = wrapDims([dim1, dim2], input.ndim);
    return viewOf(input, M.diagonal(input.sizes, rows, columns, offset));
  },
);

/** `diagonal`, by default of the last two dimensions. */
export const linalgDiagonal = defineDirect(
  "linalg.diagonal",
  [param.tensor("A"), param.size("offset").or(0), param.int("dim1").or(-2), param.int("dim2").or(-1)],
  (A, offset, dim1, dim2): Tensor => diagonal(A, offset, dim1, dim2),
);

/** A view of the windows of `size` positions along `dimension`, `step` apart. Each runs along a new last dimension. */
export const unfold = defineDirect(
  "unfold",
  [param.tensor("input"), param.int("dimension"), param.size("size"), param.size("step")],
  (input, dimension, size, step): Tensor => {
    const along = wrapDim(dimension, input.ndim);
    const extent = input.sizes[along] ?? 1;
    requireThat(S.gt(step, 0), S.message`step must be positive, but is ${step}`);
    requireThat(
      S.and(S.ge(size, 0), S.le(size, extent)),
      S.message`a window of size ${size} does not fit dim ${along} of size ${extent}`,
    );
    if (input.ndim === 0) return narrow(unsqueeze(input, 0), 0, 0, size);
    const { shape, offsets, steps } = M.slice(
      input.sizes,
      along,
      0,
      S.add(S.floorDiv(S.sub(extent, size), step), 1),
      step,
    );
    return viewOf(input, { shape: [...shape, size], offsets, steps: [...steps, M.along(input.ndim, along)] });
  },
);
