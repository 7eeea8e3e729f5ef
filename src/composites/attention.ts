// Attention stays one node until `compiler/simplify.ts` asks the device for a routine of its name, which is a row in
// `backends/NAME/routines/index.ts`. If there is none, the decomposition here takes its place.

import { range } from "../base/arrays.js";
import { type DType, isFloat, isHalf, workingType } from "../base/dtype.js";
import { mapReal, type Node, type OperandLayout } from "../ir/node.js";
import * as P from "../primitives/index.js";
import type { Size } from "../sizes/index.js";
import * as S from "../sizes/index.js";
import { inSpans } from "./attention-spans.js";
import { defineWithBackward } from "./backward.js";

export interface AttentionAttributes<Real extends Size = number> {
  /** What the scores are multiplied by. `null` is for `1 / sqrt(width)`, and 1 at a width of 0. */
  readonly scale: Real | null;
  /** Whether query `i` sees only the keys up to `i`. It may come with a mask. */
  readonly isCausal: boolean;
  /** The widths of keys and of values, as plain numbers that keep a program from being shared with other widths. */
  readonly widths: readonly (number | null)[];
  /** In how many blocks the decomposition takes the queries, so as to hold few scores. Any number is right. */
  readonly blocks: number;
  /** Whether the spans hide keys that the mask does not. */
  readonly isBanded: boolean;
  /** The probability that a weight is dropped. */
  readonly dropout: number;
}

/** What the weights that dropout leaves are multiplied by. */
export const gainOf = (dropout: number): number => (dropout < 1 ? 1 / (1 - dropout) : 0);

/** The operands by name. `attention` says which of them may be missing. */
export function operandsByName<T>([query, key, value, ...others]: readonly T[], { dropout }: { dropout: number }) {
  const seeds = dropout > 0 ? others.pop() : undefined;
  return { query, key, value, mask: others.at(0), spans: others.at(1), seeds };
}

/** `a @ b`, where each head of `b` serves several of `a`. Those become more rows of one matrix, so `b` isn't repeated. */
function groupedMatmul(a: Node, b: Node): Node {
  const [[heads, rows, inner], [shared, , columns]] = [a.shape.slice(-3), b.shape.slice(-3)];
  const batch = a.shape.slice(0, -3);
  const height = S.same(heads, shared) ? rows : S.mul(S.floorDiv(heads, shared), rows);
  return P.reshape(P.multiplyMatrices(P.reshape(a, [...batch, shared, height, inner]), b), [
    ...batch,
    heads,
    rows,
    columns,
  ]);
}

const masked = (scores: Node, mask: Node): Node =>
  isFloat(mask.dtype) ? P.add(scores, mask) : P.where(mask, scores, -Infinity);

/** The scores are those of the queries from `first` on. */
function causal(scores: Node, first: Size): Node {
  const last = scores.shape.length - 1;
  const [query, key] = [P.iotaAlong(scores, last - 1), P.iotaAlong(scores, last)];
  return P.where(P.le(key, P.add(query, P.fillLike(query, first))), scores, -Infinity);
}

/** The softmax of each row, but zeros for a row that is masked out whole, and the logarithm of its denominator. */
function weightsOf(scores: Node): [weights: Node, logsumexp: Node] {
  const keys = [scores.shape.length - 1];
  const spread = (perRow: Node) => P.broadcastAlong(perRow, scores.shape, keys);
  const top = P.stopGradient(P.reduce("max", scores, keys));
  const isEmpty = P.eq(top, -Infinity);
  const powers = P.pointwise("exp", P.sub(scores, spread(P.where(isEmpty, 0, top))));
  const total = P.reduce("add", powers, keys);
  return [P.mul(powers, spread(P.div(1, P.where(isEmpty, 1, total)))), P.add(top, P.pointwise("log", total))];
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

/** So many neighbouring keys share a draw, and each starts so many bits further into it. As in native/dropout.h. */
const [KEYS_PER_DRAW, BITS_PER_KEY] = [4, 13];

/** Drops some weights of the queries from `first` on, each by its position in a matrix with rows of `length`. */
function dropped(weights: Node, seeds: Node, probability: number, first: Size, length: Size): Node {
  const last = weights.shape.length - 1;
  const [query, key] = [P.iotaAlong(weights, last - 1), P.iotaAlong(weights, last)];
  const turn = P.pointwise("mod", key, KEYS_PER_DRAW);
  const positions = P.add(P.mul(P.add(query, P.fillLike(query, first)), P.fillLike(query, length)), P.sub(key, turn));
  const draws = P.uniformAt(P.broadcast(seeds, weights.shape), positions);
  const shiftAt = (others: Node, i: number) => P.where(P.eq(turn, i), 2 ** (BITS_PER_KEY * i), others);
  const shifted = P.mul(draws, range(KEYS_PER_DRAW).reduce(shiftAt, P.fillLike(draws, 1)));
  const stays = P.le(probability, P.sub(shifted, P.pointwise("floor", shifted)));
  return P.mul(weights, P.mul(P.cast(stays, weights.dtype), gainOf(probability)));
}

const widened = (operands: readonly Node[]): Node[] =>
  operands.map((x, i) => (i < 3 ? P.cast(x, workingType(x.dtype)) : x));

function decompose(operands: readonly Node[], attributes: AttentionAttributes<Size>): Node {
  const { scale, isCausal, blocks, isBanded, dropout } = attributes;
  const [{ query, key, value, mask, spans, seeds }, narrowValue] = [
    operandsByName(widened(operands), attributes),
    operands[2],
  ];
  const [down, across] = [query.shape.length - 2, query.shape.length - 1];
  const [[rows, width], length] = [query.shape.slice(down), key.shape[down]];
  const keys = P.moveDim(key, across, down);
  const edge = (block: number) => S.floorDiv(S.mul(rows, block), blocks);
  const results = range(blocks).map((block) => {
    const [first, end] = [edge(block), edge(block + 1)];
    const ownRows = (x: Node) => P.slice(x, down, first, S.sub(end, first));
    const seen = (x: Node, dim: number) => P.slice(x, dim, 0, isCausal && blocks > 1 ? S.min(end, length) : length);
    const dots = groupedMatmul(ownRows(query), seen(keys, across));
    const factor = P.fillLike(dots, scale ?? S.max(width, 1));
    let scores = P.mul(dots, scale === null ? P.div(1, P.pointwise("sqrt", factor)) : factor);
    if (mask) scores = masked(scores, seen(ownRows(mask), across));
    if (spans && isBanded) scores = masked(scores, inSpans(ownRows(spans), scores.shape[across]));
    if (isCausal) scores = causal(scores, first);
    const [all, logsumexp] = weightsOf(scores);
    const weights = seeds ? dropped(all, seeds, dropout, first, length) : all;
    const mixed = groupedMatmul(weights, seen(value, down));
    const rounded = groupedMatmul(narrowed(weights, narrowValue.dtype), seen(narrowValue, down));
    // Gradients stay in float32.
    return { output: P.reroute(P.cast(rounded, mixed.dtype), mixed), logsumexp };
  });
  const [outputs, logsumexps] = [results.map(({ output }) => output), results.map(({ logsumexp }) => logsumexp)];
  return P.tuple([P.cast(P.concat(outputs, down), narrowValue.dtype), P.concat(logsumexps, down)]);
}

const ROWS: OperandLayout = { unitStride: [-1] };

/**
 * `softmax(query @ key.mT * scale + mask) @ value`, and the `logsumexp` of each row of scores, in the working dtype.
 *
 *     query [...batch, heads, rows, width]           output    [...batch, heads, rows, valueWidth]
 *     key   [...batch, keyHeads, length, width]      logsumexp [...batch, heads, rows]
 *     value [...batch, valueHeads, length, valueWidth]
 *     mask  [...batch, heads, rows, length]
 *     spans [...batch, heads, rows, 1]
 *     seeds [...batch, heads, 1, 1]
 *
 * `batch` has at least one dimension. Neighbouring heads of the query share a head of the keys or values. The mask is
 * optional. It is a bias of the working dtype, or bool, and then comes with the spans of attention-spans.ts. The int64
 * seeds come with dropout. They are an operand so that `vmap` and loops find an ordinary draw. A row that sees no key
 * gives zeros, and a `logsumexp` of -Infinity.
 */
export const attention: P.CompositeBuilder<AttentionAttributes<Size>> = defineWithBackward<AttentionAttributes<Size>>(
  {
    name: "attention",
    takesBatches: true,
    type: ([{ dtype, shape, device }, , value]) => [
      { dtype, shape: shape.with(-1, value.shape[shape.length - 1]), device },
      { dtype: workingType(dtype), shape: shape.slice(0, -1), device },
    ],
    decompose,
    mapNumbers: (attributes, replace) => ({
      ...attributes,
      scale: attributes.scale === null ? null : mapReal(attributes.scale, replace),
    }),
    call: { layouts: [ROWS, ROWS, ROWS, "strided", "strided", "strided"] },
  },
  {
    cotangent: ROWS,
    savesResults: true,
    // A backend that declines the gradient of 16-bit floats may have a routine for that of float32.
    formula(operands, attributes) {
      const { dtype } = operands[0];
      if (!isHalf(dtype)) return decompose(operands, attributes);
      const [output, logsumexp] = P.resultsOf(attention(widened(operands), attributes));
      return P.tuple([P.cast(output, dtype), logsumexp]);
    },
  },
);
