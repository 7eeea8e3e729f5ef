import { range } from "../../base/arrays.js";
import { type DType, isFloat } from "../../base/dtype.js";
import { estimate } from "../../ir/node.js";
import {
  commonDevice,
  defineDirect,
  defineOperator,
  expandNode,
  fail,
  type Node,
  nodeOf,
  P,
  p,
  requireThat,
  S,
  type Size,
  type Tensor,
  tensorOf,
  toNode,
} from "../../ops/toolkit/index.js";
import { floatNodes, requireOneDType, requireProbability, resultLike } from "./arguments.js";
import { dropout } from "./dropout.js";
import { product } from "./formulas.js";

/** Long queries go in blocks, so that only about so many scores are held at a time. */
const SCORES_IN_A_BLOCK = 2 ** 22;
/** Fewer rows would make slow products, and more blocks a long program. */
const [FEWEST_ROWS, MOST_BLOCKS] = [256, 32];

/** `a @ b`, where each head of `b` serves several of `a`. Those become more rows of one matrix, so `b` isn't repeated. */
function groupedProduct(a: Node, b: Node): Node {
  const [[heads, rows, inner], [shared]] = [a.shape.slice(-3), b.shape.slice(-3)];
  const misfit = S.message`the ${heads} heads of query don't divide among the ${shared} of key or value`;
  requireThat(S.and(S.gt(shared, 0), S.eq(S.mod(heads, shared), 0)), misfit);
  const groups = P.reshape(a, [...a.shape.slice(0, -3), shared, S.mul(S.floorDiv(heads, shared), rows), inner]);
  const result = product(groups, b);
  return P.reshape(result, [...result.shape.slice(0, -3), heads, rows, ...result.shape.slice(-1)]);
}

function spreadOver(scores: Node, mask: Tensor): Node {
  const misfit = S.message`attnMask, of shape ${mask.sizes}, does not broadcast to the scores, of shape ${scores.shape}`;
  return expandNode(toNode(mask, isFloat(mask.dtype) ? scores.dtype : "bool", scores.device), scores.shape, misfit);
}

const masked = (scores: Node, mask: Node): Node =>
  isFloat(mask.dtype) ? P.add(scores, mask) : P.where(mask, scores, -Infinity);

/** The scores are those of the queries from `first` on. */
function causal(scores: Node, first: Size): Node {
  const last = scores.shape.length - 1;
  const [query, key] = [P.iotaAlong(scores, last - 1), P.iotaAlong(scores, last)];
  return P.where(P.le(key, P.add(query, P.fillLike(query, first))), scores, -Infinity);
}

/** The softmax of each row, but zeros for a row that is masked out whole. */
function attentionWeights(scores: Node): Node {
  const keys = [scores.shape.length - 1];
  const spread = (perRow: Node) => P.broadcastAlong(perRow, scores.shape, keys);
  const top = P.stopGradient(P.reduce("max", scores, keys));
  const isEmpty = P.eq(top, -Infinity);
  const powers = P.pointwise("exp", P.sub(scores, spread(P.where(isEmpty, 0, top))));
  return P.mul(powers, spread(P.div(1, P.where(isEmpty, 1, P.reduce("add", powers, keys)))));
}

const LEAST_FLOAT16 = 2 ** -24;
const GOLDEN_SECTION = (Math.sqrt(5) - 1) / 2;

/**
 * Weights in the values' dtype, so that their product too reads 16 bits. In float16, many faint ones would all round the
 * same way, to 0 at worst. A dither of less than half its least step, spread evenly over the keys, keeps their sum.
 */
function narrowed(weights: Node, dtype: DType): Node {
  if (dtype !== "float16") return P.cast(weights, dtype);
  const turns = P.mul(
    P.cast(P.iota(weights.shape[weights.shape.length - 1], weights.device), weights.dtype),
    GOLDEN_SECTION,
  );
  const dither = P.mul(P.sub(turns, P.pointwise("rint", turns)), LEAST_FLOAT16);
  return P.cast(P.add(weights, P.broadcast(dither, weights.shape)), dtype);
}

const PARAMETERS = [
  p.tensor("query"),
  p.tensor("key"),
  p.tensor("value"),
  p.tensor("attnMask").or(null),
  p.number("dropoutP").or(0),
  p.flag("isCausal").or(false),
  p.number("scale").or(null),
  p.flag("enableGqa").or(false),
] as const;

const attendInBlocks = defineOperator(
  "scaledDotProductAttention",
  [...PARAMETERS, p.int("blocks")],
  (query, key, value, attnMask, dropoutP, isCausal, scale, enableGqa, blocks): Tensor => {
    requireOneDType({ query, key, value });
    requireProbability("dropoutP", dropoutP);
    commonDevice([query, attnMask]);
    if (attnMask && attnMask.dtype !== "bool") requireOneDType({ query, attnMask }, "float32");
    const shapes = S.message`query, key and value have shapes ${query.sizes}, ${key.sizes} and ${value.sizes}`;
    const [leastRank, multiply] = enableGqa ? [3, groupedProduct] : [2, product];
    if (Math.min(query.ndim, key.ndim, value.ndim) < leastRank)
      fail([...shapes, `, but each needs at least ${leastRank} dimensions`]);
    const [width, [length, keyWidth]] = [query.sizes[query.ndim - 1], key.sizes.slice(-2)];
    requireThat(S.eq(width, keyWidth), [...shapes, ", but query and key must end in the same size"]);
    requireThat(S.eq(length, value.sizes[value.ndim - 2]), [...shapes, ", but there must be one value for each key"]);

    const nodes = floatNodes({ query, key, value });
    const part = (x: Node, dim: number, start: Size, end: Size) =>
      P.slice(x, x.shape.length + dim, start, S.sub(end, start));
    const keys = P.moveDim(nodes.key, key.ndim - 1, key.ndim - 2);
    const mask = attnMask && spreadOver(multiply(nodes.query, keys), attnMask);
    const edge = (block: number) => S.floorDiv(S.mul(query.sizes[query.ndim - 2], block), blocks);
    const results = range(blocks).map((block) => {
      const [first, end] = [edge(block), edge(block + 1)];
      const seen = isCausal && blocks > 1 ? S.min(end, length) : length;
      const dots = multiply(part(nodes.query, -2, first, end), part(keys, -1, 0, seen));
      let scores = P.mul(dots, scale ?? P.div(1, P.pointwise("sqrt", P.fillLike(dots, S.max(width, 1)))));
      if (mask) scores = masked(scores, part(part(mask, -2, first, end), -1, 0, seen));
      if (isCausal) scores = causal(scores, first);
      const weights = nodeOf(dropout(tensorOf(attentionWeights(scores)), dropoutP));
      const mixed = multiply(weights, part(nodes.value, -2, 0, seen));
      const rounded = multiply(narrowed(weights, value.dtype), part(nodeOf(value), -2, 0, seen));
      // Gradients stay in float32.
      return P.reroute(P.cast(rounded, mixed.dtype), mixed);
    });
    return resultLike(query, P.concat(results, results[0].shape.length - 2));
  },
);

/** Any number is right. Powers of two keep the eager programs few. */
function blocksFor(query: Tensor, key: Tensor): number {
  const [rows, keys] = [query, key].map(({ sizes }) => estimate(sizes.at(-2) ?? 0));
  const scores = estimate(S.product(query.sizes.slice(0, -1))) * keys;
  return 2 ** Math.floor(Math.log2(Math.max(1, Math.min(scores / SCORES_IN_A_BLOCK, rows / FEWEST_ROWS, MOST_BLOCKS))));
}

/**
 * `softmax(query @ key.mT * scale + attnMask) @ value`. A boolean mask is true where a query may attend; `isCausal`
 * lets query `i` see the keys up to `i`. With `enableGqa`, key and value may have fewer heads (dimension -3) than query.
 */
export const scaledDotProductAttention = defineDirect(
  "scaledDotProductAttention",
  PARAMETERS,
  (query, key, value, attnMask, dropoutP, isCausal, scale, enableGqa): Tensor => {
    // Each block would make a draw of its own, and the numbers must not depend on the blocks.
    const blocks = dropoutP === 0 ? blocksFor(query, key) : 1;
    return attendInBlocks(query, key, value, attnMask, dropoutP, isCausal, scale, enableGqa, blocks);
  },
);
