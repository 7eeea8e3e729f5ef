// Operators that replace every element.

import {
  copyInto,
  defineMutation,
  definePointwise,
  expandNode,
  fail,
  type Operand,
  param,
  S,
  storable,
  Tensor,
  tensorOf,
  toNode,
} from "../toolkit/index.js";
import { NON_BLOCKING } from "./define.js";

function single(value: Operand, { dtype }: Tensor): Operand {
  if (value instanceof Tensor && value.ndim > 0)
    fail(S.message`value must be a number or a 0-d tensor, but has shape ${value.sizes}; use copy_`);
  return storable(value, dtype);
}

/** A tensor like `input` in which every element is `value`. */
export const fill = definePointwise(
  "fill",
  [param.tensor("input"), param.operand("value")],
  (input, value): Tensor => tensorOf(expandNode(toNode(single(value, input), input.dtype, input.device), input.sizes)),
);

/** Sets every element to `value`. */
export const fill_ = defineMutation(
  "fill_",
  [param.tensor("input"), param.operand("value")],
  (input, value): Tensor => copyInto(input, single(value, input)),
);

/** Sets every element to zero. */
export const zero_ = defineMutation("zero_", [param.tensor("input")], (input): Tensor => copyInto(input, 0));

/** Writes `src`, broadcast and converted, into the tensor. */
export const copy_ = defineMutation(
  "copy_",
  [param.tensor("input"), param.operand("src"), NON_BLOCKING],
  (input, src): Tensor => copyInto(input, src),
);
