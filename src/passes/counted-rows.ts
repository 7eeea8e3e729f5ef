// A matmul can read its number of rows from device memory, so that the host need not wait for it. That number must be a
// single count, and the operand's offset and strides must depend on none. This rule arranges both.

import { is, type Node } from "../ir/node.js";
import * as P from "../primitives/index.js";
import * as S from "../sizes/index.js";
import * as M from "../sizes/index-map.js";
import { operandsInMemory } from "./strides.js";

export function countRows(node: Node): Node | undefined {
  if (!is(node, P.MATMUL)) return undefined;
  const [a, b] = node.operands;
  const [batch, m, k] = a.shape;
  if (batch !== 1 || !P.dependsOnValues(m) || [k, ...b.shape].some(P.dependsOnValues)) return undefined;
  const { offset, strides } = operandsInMemory(node)[0];
  const isCount = S.asFactor(m) instanceof S.Unknown;
  if (isCount && ![offset, ...strides.slice(1)].some(P.dependsOnValues)) return undefined;

  const rows = isCount ? m : P.sizeOf(P.scalar(m, "int64", node.device), m);
  const packed = P.pack(P.view(a, M.slice(a.shape, 1, 0, rows)));
  return P.view(P.matmul(packed, b, node.dtype), M.slice(node.shape, 1, 0, m));
}
