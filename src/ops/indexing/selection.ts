// Where a tensor is not zero.

import type { SizeLike } from "../../frontend/tensor/sym-int.js";
import {
  defineOperator,
  fail,
  type Node,
  newType,
  nodeOf,
  P,
  param,
  S,
  type Size,
  type Tensor,
  tensorOf,
} from "../toolkit/index.js";
import { flattened } from "./places.js";

const flatMask = (input: Tensor): Node => flattened(P.cast(nodeOf(input), "bool"));

/** Row-major `positions` in `input` as one coordinate for each dimension. A 0-d tensor counts as having one. */
function unravel(positions: Node, input: Tensor): Node[] {
  const shape = input.ndim === 0 ? [1] : input.sizes;
  return S.contiguousStrides(shape).map((stride, dim) => {
    const steps = P.pointwise("floorDiv", positions, P.fillLike(positions, stride));
    return dim === 0 ? steps : P.pointwise("mod", steps, P.fillLike(positions, shape[dim]));
  });
}

/** For each dimension of `input`, the coordinates of its elements that are not zero. */
export const coordinates = (input: Tensor): Node[] => unravel(P.compact(flatMask(input)), input);

/** The same for exactly `size` elements. It searches the running count, so no size depends on values. */
function firstCoordinates(input: Tensor, size: Size, fillValue: Size): Node[] {
  const type = newType([size], "int64", input.device);
  const soFar = P.scan("add", P.cast(flatMask(input), "int64"));
  const positions = P.search(soFar, P.iota(size, input.device), true);
  const isFound = P.lt(positions, P.fill(soFar.shape[0], type));
  return unravel(positions, input).map((column) => P.where(isFound, column, P.fill(fillValue, type)));
}

function asRows(columns: readonly Node[], input: Tensor): Tensor {
  const upright = columns.map((column) => P.reshape(column, [column.shape[0], 1]));
  return tensorOf(P.slice(P.concat(upright, 1), 1, 0, input.ndim));
}

/** Options of `nonzero`. */
export interface NonzeroOptions {
  /** Gives one tensor for each dimension. */
  asTuple?: boolean;
  /** Gives exactly this many indices, so that no size depends on values. */
  size?: SizeLike | null;
  /** What stands for the indices that are missing from `size`. It is -1 by default. */
  fillValue?: SizeLike | null;
}

interface Nonzero {
  (input: Tensor, options: NonzeroOptions & { asTuple: true }): Tensor[];
  (input: Tensor, options?: NonzeroOptions & { asTuple?: false }): Tensor;
  (input: Tensor, asTuple: boolean): Tensor | Tensor[];
  (input: Tensor, options: NonzeroOptions): Tensor | Tensor[];
}

/** The indices of the elements that are not zero, one row each, or with `asTuple` one tensor for each dimension. */
export const nonzero = defineOperator(
  "nonzero",
  [
    param.tensor("input"),
    param.flag("asTuple").or(false),
    param.size("size").or(null),
    param.size("fillValue").or(null),
  ],
  (input, asTuple, size, fillValue): Tensor | Tensor[] => {
    if (size === null && fillValue !== null) fail("fillValue has no use without size");
    const found = size === null ? coordinates(input) : firstCoordinates(input, size, fillValue ?? -1);
    return asTuple ? found.map(tensorOf) : asRows(found, input);
  },
) as Nonzero;

/** The indices of the first `size` elements that are not zero, one row each. Rows that are left hold `fillValue`. */
export const nonzeroStatic = defineOperator(
  "nonzeroStatic",
  [param.tensor("input"), param.size("size"), param.size("fillValue").or(-1)],
  (input, size, fillValue): Tensor => asRows(firstCoordinates(input, size, fillValue), input),
);

/** The indices of the elements that are not zero, one row each. */
export const argwhere = defineOperator(
  "argwhere",
  [param.tensor("input")],
  (input): Tensor => asRows(coordinates(input), input),
);
