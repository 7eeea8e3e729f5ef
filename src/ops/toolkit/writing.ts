import { categoryOf } from "../../base/dtype.js";
import type { Operand } from "../../frontend/tensor/parameters.js";
import type { Tensor } from "../../frontend/tensor/tensor.js";
import { assign, fail } from "../../frontend/tracing/tracing.js";
import * as S from "../../sizes/index.js";
import * as M from "../../sizes/index-map.js";
import { expandNode, requireSameShape } from "./broadcasting.js";
import { toNode } from "./promotion.js";
import { viewOf } from "./viewing.js";

/** Each element of an expanded view once. One value can be written to all of them, since no order of the writes matters. */
const withoutRepeats = (target: Tensor): Tensor =>
  target.layout.strides.reduce<Tensor>(
    (part, stride, dim) => (stride === 0 ? viewOf(part, M.slice(part.sizes, dim, 0, S.min(part.sizes[dim], 1))) : part),
    target,
  );

/** Writes `source`, converted and broadcast, into `target`. */
export function copyInto(target: Tensor, source: Operand): Tensor {
  const value = toNode(source, target.dtype, target.device);
  const written = value.shape.length === 0 ? withoutRepeats(target) : target;
  assign(written, expandNode(value, written.sizes));
  return target;
}

/** How an in-place method keeps its result: the tensor's shape and its kind of dtype can't change. */
export function storeResult(target: Tensor, result: Tensor): void {
  if (categoryOf(result.dtype) > categoryOf(target.dtype))
    fail(`the result is ${result.dtype}, which can't be stored in ${target.dtype}`, TypeError);
  requireSameShape(
    result.sizes,
    target.sizes,
    S.message`the result has shape ${result.sizes}, but the tensor written to has ${target.sizes}`,
  );
  copyInto(target, result);
}
