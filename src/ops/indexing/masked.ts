// Reads and writes where a mask is true. The mask and the tensor broadcast together.

import {
  broadcastNodes,
  checked,
  commonDevice,
  defineOperator,
  fail,
  type Node,
  type Operand,
  P,
  param,
  S,
  storable,
  Tensor,
  tensorOf,
  toNode,
} from "../toolkit/index.js";
import { flattened, sourceNode } from "./places.js";

const MASKED = [param.tensor("input"), param.tensor("mask")] as const;

function withMask(input: Tensor, mask: Tensor): Node[] {
  if (mask.dtype !== "bool") fail(`mask must be bool, but is ${mask.dtype}`, TypeError);
  const device = commonDevice([input, mask]);
  return broadcastNodes([input, mask].map((x) => toNode(x, x.dtype, device)));
}

/** A number or a 0-d tensor in the place of each element of `like`. */
export function fillValue(value: Operand, like: Node): Node {
  if (value instanceof Tensor && value.ndim > 0)
    fail(S.message`value must be a number or a 0-d tensor, but has shape ${value.sizes}`);
  return P.broadcast(toNode(storable(value, like.dtype), like.dtype, like.device), like.shape);
}

/** A copy with `value` where `mask` is true. */
export const maskedFill = defineOperator(
  "maskedFill",
  [...MASKED, param.operand("value")],
  (input, mask, value): Tensor => {
    const [base, chosen] = withMask(input, mask);
    return tensorOf(P.where(chosen, fillValue(value, base), base));
  },
);

/** The elements where `mask` is true, in row-major order. */
export const maskedSelect = defineOperator("maskedSelect", MASKED, (input, mask): Tensor => {
  const [base, chosen] = withMask(input, mask).map(flattened);
  return tensorOf(P.gather(base, [0], [P.compact(chosen)]));
});

/** A copy with the first elements of `source`, one after another, where `mask` is true. */
export const maskedScatter = defineOperator(
  "maskedScatter",
  [...MASKED, param.tensor("source")],
  (input, mask, source): Tensor => {
    const [base, chosen] = withMask(input, mask);
    const supply = flattened(sourceNode(source, input, "source"));
    const used = P.reshape(P.scan("add", P.cast(flattened(chosen), "int64")), base.shape);
    const complaint = S.message`mask has more true elements than source, of shape ${source.sizes}, can fill`;
    const next = checked(P.sub(used, 1), P.le(used, P.fillLike(used, supply.shape[0])), complaint);
    return tensorOf(P.where(chosen, P.gather(supply, [0], [next]), base));
  },
);
