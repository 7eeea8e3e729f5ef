// Flash attention and its gradients.

import { bytesPerElement, isHalf } from "../../../base/dtype.js";
import type { AttentionAttributes } from "../../../composites/attention.js";
import type { Signature, Strided } from "../../../device/routine.js";
import {
  type Attention,
  type AttentionBackwardAttributes,
  attentionBackwardOf,
  attentionOf,
  forwardOf,
  headWidthsOf,
} from "../../attention.js";
import type { Template } from "../backend.js";
import { startOf } from "../call.js";
import ATTENTION from "../native/attention.c.js";
import ATTENTION_BACKWARD from "../native/attention-backward.c.js";
import type { NativeQueue } from "../queue.js";
import { type NativeRoutine, vectorTemplate } from "./routine.js";

/** As in native/attention.h. */
const MAX_WIDTH = 256;
/** From so many multiplications on, a call in the background is worth another thread. */
const LONG_ATTENTION = 2 ** 22;
/** In JavaScript, the softmax of a score takes as long as so many multiplications. */
const SOFTMAX_COST = 40;

const attentionUnit = vectorTemplate("attention", ATTENTION);
const attentionBackwardUnit = vectorTemplate("attention_backward", ATTENTION_BACKWARD);

const costOf = ({ batch, heads, queries, keys, keyWidth, valueWidth }: Attention): number =>
  batch * heads * queries * keys * (keyWidth + valueWidth + SOFTMAX_COST);

/** The fields of `Heads` in native/attention.h. */
const headsOf = (tensor?: Strided): number[] =>
  tensor
    ? [startOf(tensor), ...tensor.strides.map((stride) => stride * bytesPerElement(tensor.dtype))]
    : [0, 0, 0, 0, 0];

/** Passes the fields of `Attention` there, and then `others`. */
function invoke(queue: NativeQueue, template: Template, work: Attention, others: readonly number[]): void {
  const { query, key, value, mask, batch, heads, keyHeads, queries, keys, keyWidth, valueWidth, isCausal, scale } =
    work;
  const values = [...headsOf(query), ...headsOf(key), ...headsOf(value), ...headsOf(mask)];
  values.push(batch, keyHeads, heads / keyHeads, queries, keys, keyWidth, valueWidth);
  values.push(Number(isCausal), Number(mask?.dtype === "bool"), scale, ...others);
  queue.arguments.set(values);
  queue.invoke(queue.instantiate(template, work.dtype), values.length, costOf(work) >= LONG_ATTENTION);
}

const FORWARD: NativeRoutine<AttentionAttributes> = {
  cost: (call) => costOf(attentionOf(call)),
  symbol: (queue, { operands }) => queue.instantiate(attentionUnit, operands[0].dtype),
  run: (queue, call) => invoke(queue, attentionUnit, attentionOf(call), call.results.map(startOf)),
};

const BACKWARD: NativeRoutine<AttentionBackwardAttributes> = {
  cost: (call) => 2.5 * costOf(attentionBackwardOf(call)),
  symbol: (queue, { operands }) => queue.instantiate(attentionBackwardUnit, operands[0].dtype),
  run(queue, call) {
    const work = attentionBackwardOf(call);
    const starts = [work.out, work.logSumExp, ...work.gradients].map(startOf);
    invoke(queue, attentionBackwardUnit, work, [...headsOf(work.cotangent), ...starts]);
  },
};

export const attention = (signature: Signature<AttentionAttributes>) => headWidthsOf(signature, MAX_WIDTH) && FORWARD;

export function attentionBackward(signature: Signature<AttentionBackwardAttributes>) {
  if (isHalf(signature.operands[0].dtype) || signature.attributes.wanted[3]) return undefined;
  return headWidthsOf(forwardOf(signature), MAX_WIDTH) && BACKWARD;
}
