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

/** Appends the fields of `Heads` in native/attention.h. */
function pushHeads(values: number[], tensor: Strided | undefined): void {
  values.push(startOf(tensor));
  for (let dim = 0; dim < 4; dim++) values.push(tensor ? tensor.strides[dim] * bytesPerElement(tensor.dtype) : 0);
}

/** Passes the fields of `Attention` there, then the `cotangent` if there is one, and where each of `others` starts. */
function invoke(
  queue: NativeQueue,
  template: Template,
  work: Attention & { readonly cotangent?: Strided },
  others: readonly (Strided | undefined)[],
): void {
  const { mask, heads, keyHeads } = work;
  const values: number[] = [];
  for (const tensor of [work.query, work.key, work.value, mask]) pushHeads(values, tensor);
  values.push(work.batch, keyHeads, heads / keyHeads, work.queries, work.keys, work.keyWidth, work.valueWidth);
  values.push(Number(work.isCausal), Number(mask?.dtype === "bool"), work.scale);
  if (work.cotangent) pushHeads(values, work.cotangent);
  for (const tensor of others) values.push(startOf(tensor));
  queue.arguments.set(values);
  queue.invoke(queue.instantiate(template, work.dtype), values.length, costOf(work) >= LONG_ATTENTION);
}

const FORWARD: NativeRoutine<AttentionAttributes> = {
  cost: (call) => costOf(attentionOf(call)),
  template: attentionUnit,
  run: (queue, call) => invoke(queue, attentionUnit, attentionOf(call), call.results),
};

const BACKWARD: NativeRoutine<AttentionBackwardAttributes> = {
  cost: (call) => 2.5 * costOf(attentionBackwardOf(call)),
  template: attentionBackwardUnit,
  run(queue, call) {
    const work = attentionBackwardOf(call);
    invoke(queue, attentionBackwardUnit, work, [work.out, work.logSumExp, ...work.gradients]);
  },
};

export const attention = (signature: Signature<AttentionAttributes>) => headWidthsOf(signature, MAX_WIDTH) && FORWARD;

export function attentionBackward(signature: Signature<AttentionBackwardAttributes>) {
  if (isHalf(signature.operands[0].dtype) || signature.attributes.wanted[3]) return undefined;
  return headWidthsOf(forwardOf(signature), MAX_WIDTH) && BACKWARD;
}
