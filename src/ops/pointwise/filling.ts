// Operators that replace every element.

import {
  copyInto,
  defineMutation,
  definePointwise,
  expandNode,
  fail,
  type Operand,
  p,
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
  [p.tensor("input"), p.operand("value")],
  (input, value): Tensor => tensorOf(expandNode(toNode(single(value, input), input.dtype, input.device), input.sizes)),
);

/** Sets every element to `value`. */
export const fill_ = defineMutation(
  "fill_",
  [p.tensor("input"), p.operand("value")],
  (input, value): Tensor => copyInto(input, single(value, input)),
);

/** Sets every element to zero. */
export const zero_ = defineMutation("zero_", [p.tensor("input")], (input): Tensor => copyInto(input, 0));

/** Writes `src`, broadcast and converted, into the tensor. */
export const copy_ = defineMutation(
  "copy_",
  [p.tensor("input"), p.operand("src"), NON_BLOCKING],
  (input, src): Tensor => copyInto(input, src),
);
