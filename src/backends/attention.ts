// The calls of attention and of its gradient that routines take, with their arguments by name.

import type { DType } from "../base/dtype.js";
import type { AttentionAttributes } from "../composites/attention.js";
import { type Backward, byOperand } from "../composites/backward.js";
import type { Call, Signature, Strided } from "../device/routine.js";
import * as S from "../sizes/index.js";

/** Attention on tensors of shape `[batch, heads, rows, width]`, where key and value have the same heads. */
export interface Attention {
  readonly dtype: DType;
  readonly query: Strided;
  readonly key: Strided;
  readonly value: Strided;
  readonly mask?: Strided;
  readonly batch: number;
  readonly heads: number;
  readonly keyHeads: number;
  readonly queries: number;
  readonly keys: number;
  readonly keyWidth: number;
  readonly valueWidth: number;
  readonly scale: number;
  readonly isCausal: boolean;
}

export type AttentionCall = Call<AttentionAttributes>;

export function attentionOf({ operands, attributes }: AttentionCall): Attention {
  const [query, key, value, mask] = operands;
  const [[batch, heads, queries, keyWidth], [, keyHeads, keys, valueWidth]] = [query.shape, value.shape];
  const [scale, { isCausal }] = [attributes.scale ?? Math.max(keyWidth, 1) ** -0.5, attributes];
  return {
    dtype: query.dtype,
    query,
    key,
    value,
    mask,
    batch,
    heads,
    keyHeads,
    queries,
    keys,
    keyWidth,
    valueWidth,
    scale,
    isCausal,
  };
}

/** The widths of key and value, if they are known and from 1 to `most`, and the operands fit an `Attention`. */
export function headWidthsOf(
  { operands: [query, key, value], attributes }: Signature<AttentionAttributes>,
  most: number,
) {
  const [keyWidth, valueWidth] = attributes.widths;
  const fits = (width: number | null): width is number => width !== null && width > 0 && width <= most;
  const hasHeads = query.shape.length === 4 && S.same(key.shape[1], value.shape[1]);
  return hasHeads && fits(keyWidth) && fits(valueWidth) ? { keyWidth, valueWidth } : undefined;
}

export interface AttentionBackward extends Attention {
  readonly cotangent: Strided;
  readonly out: Strided;
  readonly logSumExp: Strided;
  /** Those of query, key and value, where they are wanted. */
  readonly gradients: readonly (Strided | undefined)[];
}

export type AttentionBackwardAttributes = Backward<AttentionAttributes>;
export type AttentionBackwardCall = Call<AttentionBackwardAttributes>;

/** The forward call's operands lie between the cotangent and the forward call's results. */
export const forwardOf = <T extends Signature>(backward: T): T => ({
  ...backward,
  operands: backward.operands.slice(1, -2),
});

export function attentionBackwardOf(call: AttentionBackwardCall): AttentionBackward {
  const { operands, results, attributes } = call;
  const [out, logSumExp] = operands.slice(-2);
  const gradients = byOperand(results, attributes.wanted.slice(0, 3));
  return {
    ...attentionOf(forwardOf(call)),
    cotangent: operands[0],
    out,
    logSumExp,
    gradients,
  };
}
