// Flash attention and its gradients.

import { memoized } from "../../../base/arrays.js";
import { bytesPerElement, isHalf } from "../../../base/dtype.js";
import { type AttentionAttributes, gainOf, operandsByName } from "../../../composites/attention.js";
import type { Signature, Strided } from "../../../device/routine.js";
import {
  type Attention,
  type AttentionBackwardAttributes,
  attentionBackwardsOf,
  attentionsOf,
  forwardOf,
  headWidthsOf,
  layoutOf,
  thresholdOf,
} from "../../attention.js";
import { withMacros } from "../../c-family/macros.js";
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

const templates = new Map<string, Template>();

/** The function `entry` of `source`, with only the code that the forward call of `signature` needs. */
function templateFor(
  entry: string,
  source: string,
  { operands, attributes }: Signature<AttentionAttributes>,
): Template {
  const { mask, spans, seeds } = operandsByName(operands, attributes);
  const macros = { HAS_SPANS: Boolean(spans), HAS_BIAS: Boolean(mask && !spans), HAS_DROPOUT: Boolean(seeds) };
  return memoized(templates, `${entry} ${Object.values(macros)}`, () =>
    vectorTemplate(entry, withMacros(macros, source), macros.HAS_DROPOUT),
  );
}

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
  const { heads, keyHeads, dropout } = work;
  const values: number[] = [];
  for (const tensor of [work.query, work.key, work.value, work.mask, work.spans, work.seeds, work.out])
    pushHeads(values, tensor);
  values.push(work.batch, keyHeads, heads / keyHeads, work.queries, work.keys, work.keyWidth, work.valueWidth);
  values.push(Number(work.isCausal), thresholdOf(dropout), gainOf(dropout), work.scale);
  if (work.cotangent) pushHeads(values, work.cotangent);
  for (const tensor of others) values.push(startOf(tensor));
  queue.arguments.set(values);
  queue.invoke(queue.instantiate(template, work.dtype), values.length, costOf(work) >= LONG_ATTENTION);
}

const totalCostOf = (parts: readonly Attention[]): number => parts.reduce((sum, work) => sum + costOf(work), 0);

export function attention(signature: Signature<AttentionAttributes>): NativeRoutine<AttentionAttributes> | undefined {
  if (!headWidthsOf(signature, MAX_WIDTH)) return undefined;
  const template = templateFor("attention", ATTENTION, signature);
  return {
    cost: (call) => totalCostOf(attentionsOf(call)),
    template,
    layout: layoutOf(signature),
    run(queue, call) {
      for (const work of attentionsOf(call)) invoke(queue, template, work, [work.logSumExp]);
    },
  };
}

/** The gradient of 16-bit floats decomposes into that of float32, since it needs the output before its rounding. */
export function attentionBackward(
  signature: Signature<AttentionBackwardAttributes>,
): NativeRoutine<AttentionBackwardAttributes> | undefined {
  if (isHalf(signature.operands[0].dtype) || !headWidthsOf(forwardOf(signature), MAX_WIDTH)) return undefined;
  const template = templateFor("attention_backward", ATTENTION_BACKWARD, forwardOf(signature));
  return {
    cost: (call) => 2.5 * totalCostOf(attentionBackwardsOf(call)),
    template,
    run(queue, call) {
      for (const work of attentionBackwardsOf(call)) invoke(queue, template, work, [work.logSumExp, ...work.gradients]);
    },
  };
}
