// What attention knows of a boolean mask besides its elements: for each query, the span from the first key that it sees
// to the last. Routines skip the keys outside, and read the mask only where a span has holes.

import { is, type Node } from "../ir/node.js";
import * as P from "../primitives/index.js";
import type * as S from "../sizes/index.js";
import * as M from "../sizes/index-map.js";

/** A span is an int64: its first key, plus this times its end, which is negated if the span has holes. */
const HIGH_WORD = 2 ** 32;

const lastDim = (x: Node): number => x.shape.length - 1;

/** `x` without the rows that a view only repeats. */
function distinctRows(x: Node): Node {
  if (!is(x, P.VIEW)) return x;
  const map = x.attributes;
  const shape = map.shape.map((size, dim) => (dim < lastDim(x) && M.repeats(map, dim) ? 1 : size));
  return P.view(x.operands[0], { ...map, shape });
}

/** The spans of a mask `[...rows, length]`, as `[...rows, 1]`. An empty one starts at `length` and ends at 0. */
function spansOf(mask: Node): Node {
  const [rows, keys] = [distinctRows(mask), lastDim(mask)];
  const position = P.cast(P.iotaAlong(rows, keys), "int32");
  const reduced = (combiner: "min" | "max" | "add", x: Node) => P.cast(P.reduce(combiner, x, [keys]), "int64");
  const least = reduced("min", P.where(rows, position, 2 ** 31 - 1));
  const first = P.pointwise("min", least, P.fillLike(least, mask.shape[keys]));
  const end = P.pointwise("max", reduced("max", P.where(rows, P.add(position, 1), 0)), 0);
  const hasHoles = P.lt(reduced("add", P.cast(rows, "int32")), P.sub(end, first));
  const spans = P.add(first, P.mul(P.where(hasHoles, P.neg(end), end), HIGH_WORD));
  return P.broadcast(P.reshape(spans, rows.shape.with(keys, 1)), mask.shape.with(keys, 1));
}

/** Whether each of `length` keys is in its query's span. */
export function inSpans(spans: Node, length: S.Size): Node {
  const spread = (bound: Node) => P.broadcast(P.cast(bound, "int32"), spans.shape.with(-1, length));
  const first = spread(P.pointwise("mod", spans, HIGH_WORD));
  const end = spread(P.pointwise("abs", P.pointwise("floorDiv", spans, HIGH_WORD)));
  const key = P.cast(P.iotaAlong(first, lastDim(first)), "int32");
  return P.and(P.le(first, key), P.lt(key, end));
}

/** Whether `x` is true where its first two operands are. */
const isConjunction = (x: Node): boolean =>
  x.dtype === "bool" && (P.opOf(x) === "and" || (P.opOf(x) === "where" && Number(P.literalOf(x.operands[2])) === 0));

/** How far the analyses below look. */
const DEPTH = 10;

/** Along `dim`, 1 if `x` never falls, -1 if it never rises, 0 if it stays the same, and NaN if that is not known. */
function trendOf(x: Node, dim: number, depth = DEPTH): number {
  if (x.shape[dim] === 1) return 0;
  if (is(x, P.IOTA)) return 1;
  if (depth === 0) return NaN;
  if (is(x, P.VIEW)) {
    if (M.repeats(x.attributes, dim)) return 0;
    const step = x.attributes.steps[dim];
    const moves = step.filter((by) => by !== 0);
    return moves.length === 1 && moves[0] === 1 ? trendOf(x.operands[0], step.indexOf(1), depth - 1) : NaN;
  }
  const op = P.opOf(x);
  if (!op && !is(x, P.CAST)) return NaN;
  const [a, b = 0, c = 0] = x.operands.map((operand) => trendOf(operand, dim, depth - 1));
  if (a === 0 && b === 0 && c === 0) return 0;
  const ofSum = (p: number, q: number) => (p * q < 0 ? NaN : Math.sign(p + q));
  if (op === "lt" || op === "le") return ofSum(-a, b);
  if (isConjunction(x)) return ofSum(a, b);
  if (op === "not" && x.dtype === "bool") return -a;
  // With bounds, an integer is known not to wrap around.
  return (op === "add" || op === "sub") && x.dtype !== "bool" && P.boundsOf(x) ? ofSum(a, op === "add" ? b : -b) : NaN;
}

/** Whether a mask is known to have no holes along `dim`. */
function isBand(mask: Node, dim: number): boolean {
  if (!Number.isNaN(trendOf(mask, dim))) return true;
  const [op, [distance, limit]] = [P.opOf(mask), mask.operands];
  const boundsDistance = (op === "lt" || op === "le") && P.opOf(distance) === "abs" && trendOf(limit, dim) === 0;
  return boundsDistance && !Number.isNaN(trendOf(distance.operands[0], dim));
}

/** A mask less those of its terms that are bands along `dim`. */
function withoutBands(mask: Node, dim: number, depth = DEPTH): Node {
  if (isBand(mask, dim)) return P.fillLike(mask, 1);
  if (depth === 0) return mask;
  const [a, b] = mask.operands;
  if (is(mask, P.VIEW)) {
    const from = M.arrangementOf(mask.attributes, a.shape)?.[dim] ?? -1;
    return from < 0 ? mask : P.view(withoutBands(a, from, depth - 1), mask.attributes);
  }
  if (!isConjunction(mask)) return mask;
  const [left, right] = [a, b].map((term) => withoutBands(term, dim, depth - 1));
  return left === a && right === b ? mask : P.and(left, right);
}

/** What stands for a boolean mask. A band, such as a window that is computed from positions, lives on in the spans alone. */
export function maskAndSpans(given: Node): { mask: Node; spans: Node; isBanded: boolean } {
  const mask = withoutBands(given, lastDim(given));
  return { mask, spans: spansOf(given), isBanded: mask !== given };
}
