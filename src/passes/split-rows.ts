// A long reduction, scan or compaction with few rows would leave most of a device idle, and a very long sum would
// lose accuracy. They are done chunk by chunk instead, with a short second step across the chunks.
//
// A mask is gone through twice, to count it and to compact it, so all but a short one is first packed into bits.

import { pick, range, without } from "../base/arrays.js";
import type { Device } from "../base/device.js";
import { workingType } from "../base/dtype.js";
import { build } from "../ir/graph.js";
import { estimate, is, type Node, rankOf } from "../ir/node.js";
import type { Rule } from "../ir/rewrite.js";
import type { Trace } from "../ir/trace.js";
import { WORD_BITS } from "../kernel/kernel.js";
import { type Combiner, identityOf } from "../kernel/scalar-ops.js";
import * as P from "../primitives/index.js";
import * as S from "../sizes/index.js";
import { inMemoryOrder } from "./transposed.js";

const CHUNK = 8192;
/** What one row is left to do even on an idle device, and at most on a busy one. */
const SHORT = 4 * CHUNK;
const LONGEST = 8 * CHUNK;
/** Down columns, neighbouring rows share their reads. Short chunks keep those in the cache, and give a GPU its threads. */
const COLUMN_CHUNK = 64;
/** The least length of a column that is split, and of one that has been. */
const [LONG_COLUMN, LONG_COLUMN_OF_CHUNKS] = [4 * COLUMN_CHUNK, 64 * COLUMN_CHUNK];
const [LEAST_COLUMNS, LEAST_COLUMN_ELEMENTS] = [8, 2 ** 17];
const LONGEST_UNPACKED = 256;
const CHUNK_WORDS = CHUNK / WORD_BITS;

/** Whether to split the last dimension of `shape`. */
function isLong(shape: S.Shape, busyRows: number): boolean {
  const [rows, length] = [S.product(shape.slice(0, -1)), shape[shape.length - 1]];
  // The size that was traced says nothing of later ones, and with one row a wrong guess would cost the most.
  if (rows === 1) return S.intervalOf(length)[1] > SHORT;
  return estimate(length) > (estimate(rows) < busyRows ? SHORT : LONGEST);
}

/** A chunk of a mask is counted in 32 bits, of which a vector holds twice as many. */
function reduceChunks(combiner: Combiner, x: Node): Node {
  const bounds = combiner === "add" && x.dtype === "int64" ? P.boundsOf(x) : undefined;
  const operand = bounds?.[0] === 0 && bounds[1] === 1 ? P.cast(x, "int32") : x;
  return P.cast(build(P.REDUCE_CHUNKS, [operand], { combiner, chunk: CHUNK }), x.dtype);
}

/** Whether to split a reduction over `dims` that runs across the memory of `x`, as that of a bias's gradient does. */
function hasLongColumns(x: Node, dims: readonly number[]): boolean {
  const [length, width] = [S.product(pick(x.shape, dims)), S.product(x.shape.slice(dims[dims.length - 1] + 1))];
  const isLarge = estimate(length) >= LONG_COLUMN && estimate(S.product(x.shape)) >= LEAST_COLUMN_ELEMENTS;
  return isLarge && estimate(width) >= LEAST_COLUMNS && !inMemoryOrder(x);
}

/** `x` with `dims` as one last dimension. */
const withRowsOf = (x: Node, dims: readonly number[]): Node =>
  P.reshape(P.permute(x, [...without(range(rankOf(x)), dims), ...dims]), [
    ...without(x.shape, dims),
    S.product(pick(x.shape, dims)),
  ]);

function reduceColumns(combiner: Combiner, x: Node, dims: readonly number[]): Node {
  const rows = withRowsOf(P.cast(x, workingType(x.dtype)), dims);
  const chunks = build(P.REDUCE_CHUNKS, [rows], { combiner, chunk: COLUMN_CHUNK });
  const reduce = estimate(chunks.shape[0]) >= LONG_COLUMN_OF_CHUNKS ? reduceColumns : P.reduce;
  return P.cast(reduce(combiner, chunks, [0]), x.dtype);
}

/** For each of the chunks that have these `totals`, all the chunks before it combined. */
function carries(combiner: Combiner, totals: Node): Node {
  const last = rankOf(totals) - 1;
  const running = P.moveDim(P.scan(combiner, P.moveDim(totals, 0, last)), last, 0);
  const first = P.fill(identityOf(combiner, totals.dtype), { ...totals, shape: totals.shape.with(0, 1) });
  return P.slice(P.concat([first, running], 0), 0, 0, totals.shape[0]);
}

/** A mask as words of bits, with the counts of its chunks if it `isSplit`, and otherwise those of its words. */
function packBits(mask: Node, isSplit: boolean): { words: Node; counts: Node } {
  const words = build(P.PACK_BITS, [mask], undefined);
  const ones = P.pointwise("bitCount", words);
  const counts = isSplit ? build(P.REDUCE_CHUNKS, [ones], { combiner: "add", chunk: CHUNK_WORDS }) : ones;
  return { words, counts: P.cast(counts, "int64") };
}

const isWorthPacking = ({ shape }: Node): boolean => shape.length === 1 && S.intervalOf(shape[0])[1] > LONGEST_UNPACKED;

/** The mask that `ones` is cast from. */
function maskCountedBy(ones: Node): Node | undefined {
  const source = P.withoutReshapes(ones);
  return is(source, P.CAST) && source.operands[0].dtype === "bool"
    ? P.reshape(source.operands[0], ones.shape)
    : undefined;
}

export function splitLongRows({ nodes }: Trace, busyRowsOn: (device: Device) => number): Rule {
  // The count of a compaction comes from that compaction's own bits.
  const counts = nodes.flatMap((node) => (is(node, P.COMPACT) ? node.counts : []));
  const compactedSums = new Set(counts.map(({ node }) => node.operands[0]));
  const splits = ({ shape, device }: Node) => isLong(shape, busyRowsOn(device));
  return (node, original) => {
    const [x] = node.operands;
    if (is(node, P.REDUCE)) {
      const { combiner, dims } = node.attributes;
      const mask = compactedSums.has(original) && combiner === "add" ? maskCountedBy(x) : undefined;
      if (mask && isWorthPacking(mask)) return P.reduce("add", packBits(mask, splits(mask)).counts, [0]);
      if (hasLongColumns(x, dims)) return reduceColumns(combiner, x, dims);
      const shape = [...node.shape, S.product(dims.map((dim) => x.shape[dim]))];
      if (!splits({ ...x, shape })) return undefined;
      const ordered = node.shape.length === 0 ? inMemoryOrder(x) : undefined;
      const rows = ordered ? P.reshape(ordered, shape) : withRowsOf(x, dims);
      return P.reduce(combiner, reduceChunks(combiner, rows), [0]);
    }
    if (is(node, P.SCAN) && splits(x)) {
      const { combiner } = node.attributes;
      return build(P.SCAN, [x, carries(combiner, reduceChunks(combiner, x))], { combiner, chunk: CHUNK });
    }
    if (!is(node, P.COMPACT) || !isWorthPacking(x)) return undefined;
    const { words, counts } = packBits(x, splits(x));
    const attributes = { ...node.attributes, packed: x.shape[0] };
    if (!splits(x)) return build(P.COMPACT, [words], attributes);
    return build(P.COMPACT, [words, carries("add", counts)], { ...attributes, chunk: CHUNK_WORDS });
  };
}
