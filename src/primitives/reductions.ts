// Reductions, scans and compaction. Each can work on one `chunk` of its last dimension at a time, in which form the
// scheduler spreads a long one over a device.

import { range, without } from "../base/arrays.js";
import { UsageError } from "../base/errors.js";
import { build } from "../ir/graph.js";
import { type KernelLowering, type Node, type Primitive, rankOf, type TensorType } from "../ir/node.js";
import { WORD_BITS } from "../kernel/kernel.js";
import { type Combiner, identityOf, valueTypeOf } from "../kernel/scalar-ops.js";
import type { Shape, Size } from "../sizes/index.js";
import * as S from "../sizes/index.js";
import { sizeOf } from "./counts.js";
import { lead } from "./formulas.js";
import { takeFromRows } from "./indexing.js";
import { reroute, stopGradient } from "./markers.js";
import {
  add,
  and,
  cast,
  div,
  eq,
  isNotANumber,
  lt,
  mul,
  neg,
  or,
  pointwise,
  roundedTo,
  sub,
  where,
} from "./pointwise.js";
import { throughProducts, throughRunningProducts, withoutZeros } from "./products.js";
import { fill, iotaAlong } from "./sources.js";
import { broadcastAlong, flip } from "./views.js";

/** Where chunk `part` of `length` elements starts, and how many it has. */
function chunkOf(length: Size, chunk: number, part: Size): [start: Size, steps: Size] {
  const start = S.mul(part, chunk);
  return [start, S.mod(length, chunk) === 0 ? chunk : S.min(chunk, S.sub(length, start))];
}

/** Combines over `dims`, which ascend. */
export const REDUCE: Primitive<{ combiner: Combiner; dims: readonly number[] }, TensorType> = {
  name: "reduce",
  reduces: true,
  type: ([x], { dims }) => ({ ...x, shape: without(x.shape, dims) }),
  simplify([x], { combiner, dims }) {
    if (dims.length === 0) return x;
    return x.shape.includes(0) ? fill(identityOf(combiner, x.dtype), REDUCE.type([x], { combiner, dims })) : undefined;
  },
  gradient(cotangent, node) {
    const [x] = node.operands;
    const { combiner, dims } = node.attributes;
    const spread = (reduced: Node) => broadcastAlong(reduced, x.shape, dims);
    if (combiner === "add") return spread(cotangent);
    if (combiner === "mul")
      return throughProducts(cotangent, x, {
        combine: (how, term) => reduce(how, term(x, spread), dims),
        collect: spread,
      });
    const wins = isChosen(x, spread(node));
    return where(wins, div(spread(cotangent), spread(reduce("add", cast(wins, x.dtype), dims))), 0);
  },
  batch: ([x], { combiner, dims }) =>
    reduce(
      combiner,
      x,
      dims.map((dim) => dim + 1),
    ),
  element({ operands: [x], attributes: { combiner, dims }, dtype }, index, lowering) {
    const kept = without(range(rankOf(x)), dims);
    const merge = (inner: Shape) =>
      x.shape.map((_, dim) => (dims.includes(dim) ? inner[dims.indexOf(dim)] : index[kept.indexOf(dim)]));
    const total = lowering.reduce(
      combiner,
      dims.map((dim) => x.shape[dim]),
      (inner) => lowering.read(x, merge(inner)),
    );
    return roundedTo(dtype, total, lowering.math);
  },
};

/** Where `x` is what a maximum or a minimum came to. */
export const isChosen = (x: Node, extreme: Node): Node =>
  or(eq(x, extreme), and(isNotANumber(x), isNotANumber(extreme)));

export const reduce = (combiner: Combiner, x: Node, dims: readonly number[]): Node =>
  build(REDUCE, [x], { combiner, dims: dims.toSorted((a, b) => a - b) });

/** Reduces each chunk of the last dimension. The chunks are the result's first dimension. */
export const REDUCE_CHUNKS: Primitive<{ combiner: Combiner; chunk: number }> = {
  name: "reduceChunks",
  reduces: true,
  type: ([x], { chunk }) => ({ ...x, shape: [S.ceilDiv(x.shape[rankOf(x) - 1], chunk), ...x.shape.slice(0, -1)] }),
  element({ operands: [x], attributes: { combiner, chunk } }, [part, ...row], lowering) {
    const [start, steps] = chunkOf(x.shape[row.length], chunk, part);
    return lowering.reduce(combiner, [steps], ([at]) => lowering.read(x, [...row, S.add(start, at)]));
  },
  gradient: null,
  batch: null,
};

/** Starts a kernel whose rows walk along the last dimension of `x`: whole, or by chunks that start from `carries`. */
function walkRows(x: Node, carries: Node | undefined, chunk: number | undefined, { rows, read }: KernelLowering) {
  const length = x.shape[rankOf(x) - 1];
  if (!carries || !chunk) return { row: rows(x.shape.slice(0, -1)), start: 0, steps: length, carry: undefined };
  const [part, ...row] = rows(carries.shape);
  const [start, steps] = chunkOf(length, chunk, part);
  return { row, start, steps, carry: read(carries, [part, ...row]) };
}

/** The running combination along the last dimension. Extremes have no derivative. */
export const SCAN: Primitive<{ combiner: Combiner; chunk?: number }> = {
  name: "scan",
  type: ([x]) => x,
  simplify: ([x]) => (x.shape.at(-1) === 1 || x.shape.includes(0) ? x : undefined),
  gradient(cotangent, node) {
    const [x] = node.operands;
    if (node.attributes.combiner === "add") return sumToEnd(cotangent);
    if (node.attributes.combiner === "logAddExp") return throughRunningLogSum(cotangent, withGapsNarrowed(x));
    if (node.attributes.combiner !== "mul")
      throw new UsageError("a running extreme has no derivative; gather at its positions");
    return throughRunningProducts(cotangent, x);
  },
  batch: ([x], { combiner }) => scan(combiner, x),
  kernel({ operands: [x, carries], attributes: { combiner, chunk }, dtype }, lowering) {
    const { row, start, steps, carry } = walkRows(x, carries, chunk, lowering);
    const initial = carry ?? lowering.math.constant(valueTypeOf(dtype), identityOf(combiner, dtype));
    lowering.scan(combiner, initial, steps, (at) => {
      const index = [...row, S.add(start, at)];
      return [index, lowering.read(x, index)];
    });
  },
};

/** Beside a term whose logarithm is this much greater, a term vanishes. */
const VANISHING_GAP = 750;

/** Moves `x` near 0, and narrows the leaps of its running maximum. Each keeps its share in every running log-sum. */
function withGapsNarrowed(x: Node): Node {
  const highs = stopGradient(scan("max", x));
  const before = takeFromRows(highs, pointwise("max", sub(iotaAlong(x, rankOf(x) - 1), 1), 0));
  const rises = pointwise("min", lead(highs, before), VANISHING_GAP);
  return add(sub(x, where(lt(pointwise("abs", highs), Infinity), highs, 0)), scan("add", rises));
}

/**
 * For the running log-sum `y` of `x`, the sum of `cotangent[i] * exp(x[j] - y[i])` over all `i` from each `j` on. Only
 * logarithms keep that in range, so the cotangent is taken as the difference of two rows that are not negative.
 */
function throughRunningLogSum(cotangent: Node, x: Node): Node {
  const [y, last] = [scan("logAddExp", x), rankOf(x) - 1];
  const weigh = (part: Node) => {
    // Nothing has an effect while the sum is still empty.
    const logs = flip(where(eq(y, -Infinity), -Infinity, sub(pointwise("log", part), y)), last);
    return pointwise("exp", add(flip(scan("logAddExp", logs), last), x));
  };
  const liftedBy = (lift: Node) => sub(weigh(add(cotangent, lift)), weigh(lift));
  const fixed = stopGradient(cotangent);
  // The least lift is the most accurate, but leaves zeros, at which the logarithm has no derivative.
  const largest = broadcastAlong(reduce("max", pointwise("abs", fixed), [last]), x.shape, [last]);
  return reroute(liftedBy(pointwise("max", neg(fixed), 0)), liftedBy(withoutZeros(mul(largest, 2))));
}

export const scan = (combiner: Combiner, x: Node): Node => build(SCAN, [x], { combiner });

/** The sum from each element to the end of the last dimension. */
export const sumToEnd = (x: Node): Node => flip(scan("add", flip(x, rankOf(x) - 1)), rankOf(x) - 1);

/** A 1-d mask as int32s, with its first element in the lowest bit. */
export const PACK_BITS: Primitive<undefined> = {
  name: "packBits",
  reduces: true,
  type: ([mask]) => ({ dtype: "int32", shape: [S.ceilDiv(mask.shape[0], WORD_BITS)], device: mask.device }),
  element({ operands: [mask] }, [word], { math, read, reduce }) {
    const [start, steps] = chunkOf(mask.shape[0], WORD_BITS, word);
    return reduce("or", [steps], ([at]) =>
      math.apply(
        "shiftLeft",
        math.cast(read(mask, [S.add(start, at)]), "int32"),
        math.cast(math.fromIndex(at), "int32"),
      ),
    );
  },
  gradient: null,
  batch: null,
};

/**
 * The positions at which a 1-d mask is true. `count` is how many there are. With `packed` the operand is the bits of a
 * mask of that length.
 */
export const COMPACT: Primitive<{ count: Size; packed?: Size; chunk?: number }, TensorType> = {
  name: "compact",
  type: ([mask], { count }) => ({ dtype: "int64", shape: [count], device: mask.device }),
  simplify: ([mask], attributes) => (attributes.count === 0 ? fill(0, COMPACT.type([mask], attributes)) : undefined),
  kernel({ operands: [mask, carries], attributes: { packed, chunk } }, lowering) {
    const { math, read } = lowering;
    const { start, steps, carry } = walkRows(mask, carries, chunk, lowering);
    lowering.compact(carry ? math.toIndex(carry) : 0, steps, (at) => [
      math.cast(read(mask, [S.add(start, at)]), "int32"),
      math.fromIndex(S.mul(S.add(start, at), packed === undefined ? 1 : WORD_BITS)),
    ]);
  },
  bounds: ({ operands: [mask], attributes: { packed } }) => [0, S.sub(packed ?? mask.shape[0], 1)],
  gradient: null,
  batch: null,
};

export const compact = (mask: Node): Node =>
  build(COMPACT, [mask], { count: sizeOf(reduce("add", cast(mask, "int64"), [0]), mask.shape[0]) });
