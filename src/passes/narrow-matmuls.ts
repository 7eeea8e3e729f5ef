// A matmul of 16-bit floats adds up in float32 anyway. So a float32 matmul of widened ones reads them as they are,
// which saves their copies, and on a GPU goes to the tensor cores.

import { isHalf } from "../base/dtype.js";
import { build } from "../ir/graph.js";
import { is, type Node } from "../ir/node.js";
import * as P from "../primitives/index.js";

/** The 16-bit floats that `node` is a cast of, or a view of that. */
function beforeWidening(node: Node): Node | undefined {
  const [source] = node.operands;
  if (is(node, P.CAST)) return isHalf(source.dtype) ? source : undefined;
  const narrow = P.isView(node) ? beforeWidening(source) : undefined;
  return narrow && build(node.primitive, [narrow], node.attributes);
}

export function narrowOperands(node: Node): Node {
  if (!is(node, P.MATMUL) || node.dtype !== "float32") return node;
  const [a, b] = node.operands.map(beforeWidening);
  return a && b && a.dtype === b.dtype ? P.matmul(a, b, "float32") : node;
}
