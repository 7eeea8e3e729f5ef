// Binary search, and a *tree* of its first steps in shared memory. A tree is breadth-first, so that the nodes of a level
// lie in different banks. It holds every element of a short sequence, and evenly spaced ones of a long one.

import type { DType } from "../../base/dtype.js";
import { isFloat } from "../../base/dtype.js";
import { valueTypeOf } from "../../kernel/scalar-ops.js";
import { bufferParameter, subroutine } from "../low/builder.js";
import {
  add,
  apply,
  call,
  cast,
  INT64,
  load,
  mul,
  pointer,
  sub,
  typeOf,
  UINT32,
  variable,
  where,
} from "../low/expressions.js";
import type { Buffer, Expression, Subroutine } from "../low/ir.js";
import { BLOCK_SIZE, below, repeat, THREAD_IN_BLOCK, uint32 } from "./threads.js";

/** The loads that a thread has in flight while it fills a tree. */
const IN_FLIGHT = 8;

const LENGTH = variable("length", INT64);

const sequenceOf = (dtype: DType): Buffer => bufferParameter("sequence", dtype);
const treeOf = (dtype: DType): Buffer => bufferParameter("tree", valueTypeOf(dtype), true, "shared");

const precedes = (element: Expression, value: Expression, right: boolean) => apply(right ? "le" : "lt", element, value);

/** How far apart the elements of a tree are in its sequence. */
const spacingFor = (levels: number): Expression => add(apply("shr", LENGTH, levels), 1);

/** `(sequence, length, value, first, count)` counts the elements that precede `value`, from `first` to `first + count`. */
export function bisect(dtype: DType, right: boolean): Subroutine {
  const [sequence, value] = [sequenceOf(dtype), variable("value", typeOf(valueTypeOf(dtype)))];
  const [first, count] = [variable("first", INT64), variable("count", INT64)];
  return subroutine(
    `bisect_${right ? "right" : "left"}_${dtype}`,
    [sequence, LENGTH, value, first, count],
    INT64,
    (out) => {
      const [low, rest] = [out.mutable("low", first), out.mutable("rest", count)];
      out.while(below(0, rest), () => {
        const half = out.let("half", apply("shr", rest, 1));
        const goRight = () => {
          out.assign(low, add(low, add(half, 1)));
          out.assign(rest, sub(rest, add(half, 1)));
        };
        const middle = load({ buffer: sequence, index: add(low, half) });
        out.if(precedes(middle, value, right), goRight, () => out.assign(rest, half));
      });
      return isFloat(dtype) ? where(apply("ne", value, value), LENGTH, low) : low;
    },
  );
}

/** `(tree, sequence, length)`, called by a whole block. The last element pads the tree. */
export function fillTree(dtype: DType, levels: number): Subroutine {
  const [tree, sequence, nodes] = [treeOf(dtype), sequenceOf(dtype), 2 ** levels];
  return subroutine(`fill_tree_of_${levels}_${dtype}`, [tree, sequence, LENGTH], undefined, (out) => {
    const threads = out.let("threads", mul(BLOCK_SIZE.x, BLOCK_SIZE.y));
    const range = { start: add(THREAD_IN_BLOCK, 1), end: nodes, step: mul(threads, IN_FLIGHT) };
    const fill = (first: Expression) => {
      const elements = out.allocate("elements", tree.dtype, IN_FLIGHT);
      const rankIn = (iteration: Expression) => out.let("rank", add(first, mul(iteration, threads)));
      repeat(out, "iteration", IN_FLIGHT, (iteration) => {
        const index = sub(apply("min", mul(cast(rankIn(iteration), "int64"), spacingFor(levels)), LENGTH), 1);
        out.store({ buffer: elements, index: iteration }, load({ buffer: sequence, index }));
      });
      repeat(out, "iteration", IN_FLIGHT, (iteration) => {
        const rank = rankIn(iteration);
        // The more zeros a rank ends with, the nearer to the root is its node.
        const height = apply("bitCount", cast(apply("xor", rank, sub(rank, 1)), "int32"));
        const index = apply("shr", add(rank, nodes), cast(height, "uint32"));
        out.store({ buffer: tree, index, mask: below(rank, nodes) }, load({ buffer: elements, index: iteration }));
      });
    };
    out.if(below(0, LENGTH), () => out.for(variable("first", UINT32), range, fill));
    out.add({ kind: "barrier" });
  });
}

/** `(tree, sequence, length, value)` counts the elements that precede `value`. */
export function searchTree(dtype: DType, right: boolean, levels: number): Subroutine {
  const [tree, sequence, value] = [treeOf(dtype), sequenceOf(dtype), variable("value", typeOf(valueTypeOf(dtype)))];
  const name = `search_${right ? "right" : "left"}_tree_of_${levels}_${dtype}`;
  return subroutine(name, [tree, sequence, LENGTH, value], INT64, (out) => {
    const node = out.mutable("node", uint32(1));
    repeat(out, "level", levels, () => {
      out.assign(node, add(mul(node, 2), cast(precedes(load({ buffer: tree, index: node }), value, right), "uint32")));
    });
    const spacing = out.let("spacing", spacingFor(levels));
    const first = out.let("first", apply("min", mul(cast(sub(node, 2 ** levels), "int64"), spacing), LENGTH));
    const count = where(apply("eq", spacing, 1), 0, apply("min", sub(spacing, 1), sub(LENGTH, first)));
    return call(bisect(dtype, right), pointer(sequence), LENGTH, value, first, count);
  });
}
