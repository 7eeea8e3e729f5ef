import { mapShape, type Node } from "../ir/node.js";
import * as P from "../primitives/index.js";
import * as S from "../sizes/index.js";

export interface TopkAttributes<Size extends S.Size = number> {
  /** From 0 to the length of a row. */
  readonly k: Size;
  readonly descending: boolean;
}

/** Up to this length, comparing all pairs of a row is quicker than calling a routine. */
export const LONGEST_COUNTED = 32;

/** An element's rank is how many others go before it. */
function firstByCounting(rows: Node, { k, descending }: TopkAttributes<S.Size>): Node {
  const last = rows.shape.length - 1;
  const pairs = [...rows.shape, rows.shape[last]];
  const [own, other] = [last + 1, last].map((dim) => P.broadcastAlong(rows, pairs, [dim]));
  const [low, high] = descending ? [own, other] : [other, own];
  const position = (like: Node, dim: number) => P.cast(P.iotaAlong(like, dim), "int32");
  const isAtMost = (a: Node, b: Node) => P.or(P.le(a, b), P.isNotANumber(b));
  const isEarlier = P.lt(position(own, last + 1), position(own, last));
  const goesBefore = P.or(P.not(isAtMost(high, low)), P.and(isAtMost(low, high), isEarlier));
  const ranks = P.reduce("add", P.cast(goesBefore, "int32"), [last + 1]);

  const offered = P.broadcastAlong(ranks, pairs.with(last, k), [last]);
  const found = P.where(P.eq(offered, position(offered, last)), position(offered, last + 1), 0);
  return P.cast(P.reduce("add", found, [last + 1]), "int64");
}

/** Of keys `[...rows, length]`, the first `k` of the int64 positions that `argsort` gives: `[...rows, k]`. */
export const topk = P.defineComposite<TopkAttributes<S.Size>>({
  name: "topk",
  takesBatches: true,
  type: ([keys], { k }) => ({ ...keys, dtype: "int64", shape: keys.shape.with(-1, k) }),
  decompose([keys], attributes) {
    const last = keys.shape.length - 1;
    return S.provesAtMost(keys.shape[last], LONGEST_COUNTED)
      ? firstByCounting(keys, attributes)
      : P.slice(P.argsort(keys, attributes.descending), last, 0, attributes.k);
  },
  bounds: ({ operands: [{ shape }] }) => [0, S.sub(shape[shape.length - 1], 1)],
  isDistinctInRows: true,
  mapNumbers: ({ k, descending }, replace) => ({ k: mapShape([k], replace)[0], descending }),
  call: { layouts: ["contiguous"] },
});
