// The calls of attention and of its gradient that routines take, with their arguments by name.

import { range } from "../base/arrays.js";
import type { DType } from "../base/dtype.js";
import { type AttentionAttributes, operandsByName } from "../composites/attention.js";
import { type Backward, byOperand } from "../composites/backward.js";
import { type Call, inGivenOrder, type LaidOut, type Signature, type Strided } from "../device/routine.js";
import type { CallLayout } from "../ir/node.js";
import * as S from "../sizes/index.js";

/** Attention on tensors of shape `[batch, heads, rows, width]`, where key and value have the same heads. */
export interface Attention {
  readonly dtype: DType;
  readonly query: Strided;
  readonly key: Strided;
  readonly value: Strided;
  readonly mask?: Strided;
  readonly spans?: Strided;
  readonly seeds?: Strided;
  readonly out: Strided;
  readonly logSumExp: Strided;
  readonly batch: number;
  readonly heads: number;
  readonly keyHeads: number;
  readonly queries: number;
  readonly keys: number;
  readonly keyWidth: number;
  readonly valueWidth: number;
  readonly scale: number;
  readonly isCausal: boolean;
  readonly dropout: number;
}

/** The probability of dropout as c-family/native/dropout.h takes it. */
export const thresholdOf = (dropout: number): number => Math.ceil(dropout * 2 ** 53);

export type AttentionCall = Call<LaidOut<AttentionAttributes>>;

/** The output may have the heads of each query side by side, as the projection that follows it reads them. */
export function layoutOf({ operands: [{ shape }] }: Signature): CallLayout {
  const heads = shape.length - 3;
  return { operands: [], results: [[...range(heads), heads + 1, heads, heads + 2]], isRequired: true };
}

/**
 * `tensors` have the same first `rank` dimensions. Gives them with one in the place of those: the last that all their
 * strides allow to be merged, once for each index of the others.
 */
function inBatches(tensors: readonly Strided[], rank: number): (readonly Strided[])[] {
  if (rank === 1) return [tensors];
  const sizes = tensors[0].shape.slice(0, rank);
  const dims = range(rank).filter((dim) => sizes[dim] !== 1);
  const inner = dims.pop() ?? 0;
  let batch = sizes[inner];
  const follows = (dim: number) => tensors.every(({ strides }) => strides[dim] === strides[inner] * batch);
  while (dims.length > 0 && follows(dims[dims.length - 1])) batch *= sizes[dims.pop() as number];
  const first = tensors.map(({ dtype, memory, offset, shape, strides }) => ({
    dtype,
    memory,
    offset,
    shape: [batch, ...shape.slice(rank)],
    strides: [strides[inner], ...strides.slice(rank)],
  }));
  const along = (batches: Strided[][], dim: number) =>
    batches.flatMap((each) =>
      range(sizes[dim]).map((at) => each.map((x, i) => ({ ...x, offset: x.offset + at * tensors[i].strides[dim] }))),
    );
  return sizes.includes(0) ? [] : dims.reduce(along, [first]);
}

function partOf([out, logSumExp, ...operands]: readonly Strided[], attributes: AttentionAttributes): Attention {
  const [{ query, key, value, mask, spans, seeds }, { scale, isCausal, dropout }] = [
    operandsByName(operands, attributes),
    attributes,
  ];
  const [[batch, heads, queries, keyWidth], [, keyHeads, keys, valueWidth]] = [query.shape, value.shape];
  return {
    dtype: query.dtype,
    query,
    key,
    value,
    mask,
    spans,
    seeds,
    out,
    logSumExp,
    batch,
    heads,
    keyHeads,
    queries,
    keys,
    keyWidth,
    valueWidth,
    scale: scale ?? Math.max(keyWidth, 1) ** -0.5,
    isCausal,
    dropout,
  };
}

/** A call has several parts only if it has several dimensions of batches, as under `vmap`. */
export function attentionsOf({ operands, results, attributes }: AttentionCall): Attention[] {
  const { shape } = operands[0];
  const out = inGivenOrder(results[0], attributes.layout?.results[0]);
  return inBatches([out, results[1], ...operands], shape.length - 3).map((part) => partOf(part, attributes));
}

/** The widths of key and value, if they are known and from 1 to `most`, and the operands fit an `Attention`. */
export function headWidthsOf({ operands: [, key, value], attributes }: Signature<AttentionAttributes>, most: number) {
  const [keyWidth, valueWidth] = attributes.widths;
  const fits = (width: number | null): width is number => width !== null && width > 0 && width <= most;
  const hasHeads = S.sameShape(key.shape.slice(0, -2), value.shape.slice(0, -2));
  return hasHeads && fits(keyWidth) && fits(valueWidth) ? { keyWidth, valueWidth } : undefined;
}

export interface AttentionBackward extends Attention {
  readonly cotangent: Strided;
  /** Those of query, key, value and bias, where they are wanted. */
  readonly gradients: readonly (Strided | undefined)[];
}

export type AttentionBackwardAttributes = Backward<AttentionAttributes>;
export type AttentionBackwardCall = Call<AttentionBackwardAttributes>;

/** The forward call's operands lie between the cotangent and the forward call's results. */
export const forwardOf = <T extends Signature>(backward: T): T => ({
  ...backward,
  operands: backward.operands.slice(1, -2),
});

export function attentionBackwardsOf({ operands, results, attributes }: AttentionBackwardCall): AttentionBackward[] {
  const [{ shape }, count] = [operands[0], results.length];
  const tensors = [...results, operands[0], ...operands.slice(-2), ...operands.slice(1, -2)];
  return inBatches(tensors, shape.length - 3).map((part) => ({
    ...partOf(part.slice(count + 1), attributes),
    cotangent: part[count],
    gradients: byOperand(
      part,
      range(4).map((operand) => attributes.wanted[operand]),
    ),
  }));
}
