// Turns users' indices into positions that primitives can take.

import type { Device } from "../../base/device.js";
import { isInteger } from "../../base/dtype.js";
import { dataOf } from "../../frontend/operator/reading.js";
import type { Tensor } from "../../frontend/tensor/tensor.js";
import { currentSession } from "../../frontend/tracing/session.js";
import { checked, fail, known, nodeOf, requireThat } from "../../frontend/tracing/tracing.js";
import type { Node } from "../../ir/node.js";
import * as P from "../../primitives/index.js";
import type { Size } from "../../sizes/index.js";
import * as S from "../../sizes/index.js";

/** `position` counted from the start, given one that may count from the end. */
export function fromStart(position: Size, extent: Size): Size {
  const isNegative = S.lt(position, 0);
  const decided = known(isNegative);
  return S.add(position, S.mul(decided === undefined ? isNegative : Number(decided), extent));
}

/** One index into dimension `dim`, which has `extent` elements. */
export function wrapIndex(index: Size, extent: Size, dim: number): Size {
  const position = fromStart(index, extent);
  requireThat(
    S.and(S.le(0, position), S.lt(position, extent)),
    S.message`index ${index} is out of range for dim ${dim} of size ${extent}`,
  );
  return position;
}

/** An index tensor as an int64 node on `device`. One on the CPU may index a tensor anywhere. */
export function indexNode(index: Tensor, device: Device, name = "index"): Node {
  if (index.dtype !== "int64" && index.dtype !== "int32")
    fail(`${name} must be int64 or int32, but is ${index.dtype}`, TypeError);
  if (index.device !== device && index.device !== "cpu")
    fail(`${name} is on ${index.device}, but the tensor is on ${device}`);
  return P.cast(P.transfer(nodeOf(index), device), "int64");
}

/** Positions along `dim`, checked when the program runs. If `wraps`, negative ones count from the end. */
export function checkIndices(index: Node, extent: Size, dim: number, wraps: boolean): Node {
  if (P.staysWithin(index, extent)) return index;
  const end = P.fillLike(index, extent);
  const ok = P.and(P.le(P.fillLike(index, wraps ? S.neg(extent) : 0), index), P.lt(index, end));
  const given = checked(index, ok, S.message`index {} is out of range for dim ${dim} of size ${extent}`, index);
  return wraps ? P.where(P.lt(given, 0), P.add(given, end), given) : given;
}

/** The whole number in a tensor of one element. Under a trace it is a size that depends on that value, and not read. */
export function integerIn(tensor: Tensor, name: string): Size {
  if (!isInteger(tensor.dtype)) fail(`${name} must hold an integer, but is ${tensor.dtype}`, TypeError);
  requireThat(
    S.eq(S.product(tensor.sizes), 1),
    S.message`${name} must have one element, but has shape ${tensor.sizes}`,
  );
  if (!currentSession()) return Number(dataOf(tensor)[0]);
  const held = P.cast(P.reshape(nodeOf(tensor), []), "int64");
  const bounds = P.boundsOf(held);
  if (bounds && S.provesAtMost(0, bounds[0])) return P.sizeOf(held, bounds[1]);
  // A count is never negative, so it takes two.
  const positivePart = (value: Node) => P.sizeOf(P.pointwise("max", value, 0));
  return S.sub(positivePart(held), positivePart(P.pointwise("neg", held)));
}
