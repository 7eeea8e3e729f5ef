// Binary searches. They are computed element by element, and so fuse with their neighbours.

import {
  checkIndices,
  commonDevice,
  defineOperator,
  fail,
  type Node,
  type Operand,
  P,
  param,
  requireSameShape,
  resultType,
  S,
  Tensor,
  tensorOf,
  toNode,
} from "../toolkit/index.js";
import { lastDim, rowLength, takeFromRows } from "./rows.js";

/** Where each of `input` belongs in `sequence`, once `arrange` has put that in ascending order. */
function search(sequence: Tensor, input: Operand, right: boolean, outInt32: boolean, arrange = (table: Node) => table) {
  const [dtype, device] = [resultType(sequence, input), commonDevice([sequence, input])];
  const positions = P.search(arrange(toNode(sequence, dtype, device)), toNode(input, dtype, device), right);
  return tensorOf(P.cast(positions, outInt32 ? "int32" : "int64"));
}

/** For each value, how many of the ascending `boundaries` are below it, or with `right` not above it. */
export const bucketize = defineOperator(
  "bucketize",
  [param.operand("input"), param.tensor("boundaries"), param.flag("outInt32").or(false), param.flag("right").or(false)],
  (input, boundaries, outInt32, right): Tensor => {
    if (boundaries.ndim !== 1) fail(S.message`boundaries must have one dimension, but has shape ${boundaries.sizes}`);
    return search(boundaries, input, right, outInt32);
  },
);

function inOrderOf(sorter: Tensor, table: Node): Node {
  if (sorter.dtype !== "int64") fail(`sorter must be int64, but is ${sorter.dtype}`, TypeError);
  requireSameShape(
    sorter.sizes,
    table.shape,
    S.message`sorter must have shape ${table.shape}, but has ${sorter.sizes}`,
  );
  const order = checkIndices(toNode(sorter, "int64", table.device), rowLength(table), lastDim(table), false);
  return takeFromRows(table, order);
}

/**
 * Where each value would be inserted into the last dimension of `sortedSequence`: before equal elements, or with
 * `right` after them. A sequence of several dimensions has a row for each row of `input`. `sorter` holds the positions
 * that sort a sequence that is not in order.
 */
export const searchsorted = defineOperator(
  "searchsorted",
  [
    param.tensor("sortedSequence"),
    param.operand("input"),
    param.flag("outInt32").or(false),
    param.flag("right").or(false),
    param.choice("left", "right")("side").or(null),
    param.tensor("sorter").or(null),
  ],
  (sortedSequence, input, outInt32, right, side, sorter): Tensor => {
    const [table, values] = [sortedSequence.sizes, input instanceof Tensor ? input.sizes : []];
    if (table.length === 0) fail("sortedSequence must have at least one dimension");
    if (side === "left" && right) fail('side is "left", but right is true');
    if (table.length > 1) {
      const misfit = S.message`sortedSequence of shape ${table} and input of shape ${values} may differ only in the last dimension`;
      requireSameShape(table.slice(0, -1), values.slice(0, -1), misfit);
    }
    commonDevice([sortedSequence, sorter]);
    const arrange = (rows: Node) => (sorter ? inOrderOf(sorter, rows) : rows);
    return search(sortedSequence, input, right || side === "right", outInt32, arrange);
  },
);
