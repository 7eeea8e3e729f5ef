// The operator checks and broadcasts its arguments. What it computes is the composite in `composites/attention.ts`.

import { isFloat } from "../../base/dtype.js";
import { attention } from "../../composites/attention.js";
import { maskAndSpans } from "../../composites/attention-spans.js";
import { estimate, HINTS, type TensorType } from "../../ir/node.js";
import { defaultGenerator } from "../../ops/creation/generator.js";
import {
  broadcastShapes,
  commonDevice,
  defineDirect,
  defineOperator,
  expandNode,
  fail,
  known,
  type Node,
  nodeOf,
  P,
  param,
  requireThat,
  S,
  type Shape,
  type Size,
  type Tensor,
  tensorOf,
  toNode,
} from "../../ops/toolkit/index.js";
import { floatNodes, requireOneDType, requireProbability } from "./arguments.js";

/** Long queries go in blocks, so that only about so many scores are held at a time. */
const SCORES_IN_A_BLOCK = 2 ** 22;
/** Fewer rows would make slow matmuls, and more blocks a long program. */
const [FEWEST_ROWS, MOST_BLOCKS] = [256, 32];

/** The shape before the last two dimensions of a product of `a` and `b`, where with `isGrouped` heads need only divide. */
function batchOfMatmul(a: Shape, b: Shape, isGrouped: boolean): Shape {
  if (!isGrouped) return broadcastShapes([a, b]);
  const [[heads], [shared]] = [a.slice(-1), b.slice(-1)];
  const misfit = S.message`the ${heads} heads of query don't divide among the ${shared} of key or value`;
  requireThat(S.and(S.gt(shared, 0), S.eq(S.mod(heads, shared), 0)), misfit);
  return [...broadcastShapes([a.slice(0, -1), b.slice(0, -1)]), heads];
}

function spreadOver(scores: TensorType, mask: Tensor): Node {
  const misfit = S.message`attnMask, of shape ${mask.sizes}, does not broadcast to the scores, of shape ${scores.shape}`;
  return expandNode(toNode(mask, isFloat(mask.dtype) ? scores.dtype : "bool", scores.device), scores.shape, misfit);
}

/** `x` repeated over `batch`, with at least the four dimensions that `attention` takes. */
function stacked(x: Node, batch: Shape): Node {
  const ones = Array<Size>(Math.max(0, 2 - batch.length)).fill(1);
  return expandNode(x, [...ones, ...batch, ...x.shape.slice(-2)]);
}

/** The operands of the composite `attention`, and the shape that the result has before its last two dimensions. */
function operandsOf(query: Tensor, key: Tensor, value: Tensor, attnMask: Tensor | null, enableGqa: boolean) {
  const { dtype, device } = floatNodes({ query, key, value }).query;
  const [ofQuery, ofKey, ofValue] = [query, key, value].map(({ sizes }) => sizes.slice(0, -2));
  const ofScores = batchOfMatmul(ofQuery, ofKey, enableGqa);
  const batch = batchOfMatmul(ofScores, ofValue, enableGqa);
  const rows = query.sizes[query.ndim - 2];
  // Once the trace assumes that they are equal, routines see one size for both.
  if (enableGqa) known(S.eq(ofKey[ofKey.length - 1], ofValue[ofValue.length - 1]));
  // Keys and values keep their own heads where several of the query's share each.
  const shared = (x: Tensor) => {
    const heads = x.sizes.at(-3) ?? 1;
    return stacked(nodeOf(x), batch.length > 0 && (enableGqa || heads === 1) ? batch.with(-1, heads) : batch);
  };
  const operands = [stacked(nodeOf(query), batch), shared(key), shared(value)];
  if (attnMask)
    operands.push(
      stacked(spreadOver({ dtype, device, shape: [...ofScores, rows, key.sizes[key.ndim - 2]] }, attnMask), batch),
    );
  return { batch, operands };
}

/** A fresh seed for each matrix of weights. */
const seedsFor = ({ shape, device }: Node): Node =>
  P.cast(P.mul(defaultGenerator.draw({ shape: [...shape.slice(0, -2), 1, 1], device }), 2 ** 53), "int64");

/** Routines are compiled for a width, so the trace assumes the present one, unless that depends on values. */
function fixedWidth({ sizes }: Tensor): number | null {
  const width = sizes[sizes.length - 1];
  const present = S.evaluate(width, HINTS);
  return !P.dependsOnValues(width) && known(S.eq(width, present)) ? present : null;
}

const PARAMETERS = [
  param.tensor("query"),
  param.tensor("key"),
  param.tensor("value"),
  param.tensor("attnMask").or(null),
  param.number("dropoutP").or(0),
  param.flag("isCausal").or(false),
  param.number("scale").or(null),
  param.flag("enableGqa").or(false),
] as const;

const attendInBlocks = defineOperator(
  "scaledDotProductAttention",
  [...PARAMETERS, param.int("blocks")],
  (query, key, value, attnMask, dropoutP, isCausal, scale, enableGqa, blocks): Tensor => {
    requireOneDType({ query, key, value });
    requireProbability("dropoutP", dropoutP);
    commonDevice([query, attnMask]);
    if (attnMask && attnMask.dtype !== "bool") requireOneDType({ query, attnMask }, "float32");
    const shapes = S.message`query, key and value have shapes ${query.sizes}, ${key.sizes} and ${value.sizes}`;
    const leastRank = enableGqa ? 3 : 2;
    if (Math.min(query.ndim, key.ndim, value.ndim) < leastRank)
      fail([...shapes, `, but each needs at least ${leastRank} dimensions`]);
    const [width, [length, keyWidth]] = [query.sizes[query.ndim - 1], key.sizes.slice(-2)];
    requireThat(S.eq(width, keyWidth), [...shapes, ", but query and key must end in the same size"]);
    requireThat(S.eq(length, value.sizes[value.ndim - 2]), [...shapes, ", but there must be one value for each key"]);

    const { batch, operands } = operandsOf(query, key, value, attnMask, enableGqa);
    const masking = attnMask?.dtype === "bool" ? maskAndSpans(operands[3]) : null;
    if (masking) operands.splice(3, 1, masking.mask, masking.spans);
    const isBanded = masking?.isBanded ?? false;
    if (dropoutP > 0) operands.push(seedsFor(operands[0]));
    const widths = [key, value].map(fixedWidth);
    const results = attention(operands, { scale, isCausal, widths, blocks, isBanded, dropout: dropoutP });
    return tensorOf(
      P.reshape(P.result(results, 0), [...batch, query.sizes[query.ndim - 2], value.sizes[value.ndim - 1]]),
    );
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
  (query, key, value, attnMask, dropoutP, isCausal, scale, enableGqa): Tensor =>
    attendInBlocks(query, key, value, attnMask, dropoutP, isCausal, scale, enableGqa, blocksFor(query, key)),
);
