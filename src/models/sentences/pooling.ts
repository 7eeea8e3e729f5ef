// From the hidden states of a text's tokens to one vector.

import type { SymInt, Tensor } from "../../index.js";
import * as torch from "../../index.js";
import { param } from "../../internal.js";
import type { FieldReader } from "../config/fields.js";

/** The modes, in the order that they are joined in, each with the flag that older folders have for it. */
const FLAGS = {
  cls: "poolingModeClsToken",
  max: "poolingModeMaxTokens",
  mean: "poolingModeMeanTokens",
  mean_sqrt_len_tokens: "poolingModeMeanSqrtLenTokens",
  weightedmean: "poolingModeWeightedmeanTokens",
  lasttoken: "poolingModeLasttoken",
} as const;

/** A way to make one vector of those of a text's tokens. */
export type PoolingMode = keyof typeof FLAGS;

const MODES = Object.keys(FLAGS) as PoolingMode[];
const ANY_MODES = param.oneOrMore(param.choice(...MODES));

export const POOLING_MODES = param.kind<PoolingMode | readonly PoolingMode[], PoolingMode[]>(
  ANY_MODES.expected,
  (given) => {
    const modes = ANY_MODES.accept(given);
    return modes?.length ? modes : undefined;
  },
);

/** How a text's vector is made of those of its tokens. Several modes give their vectors end to end. */
export interface Pooling {
  readonly modes: readonly PoolingMode[];
  /** Whether the tokens of a prompt count. */
  readonly includePrompt: boolean;
}

export function readPooling(reader: FieldReader): Pooling {
  const flagged = MODES.filter((mode) => reader.read(FLAGS[mode], param.flag, false));
  return {
    modes: reader.read("poolingMode", POOLING_MODES, flagged.length > 0 ? flagged : (["mean"] as const)),
    includePrompt: reader.read("includePrompt", param.flag, true),
  };
}

/** `[batch, modes * width]`, from all but the first `skipped` tokens of each row. Padding may be at either end. */
export function pool(hidden: Tensor, isToken: Tensor, modes: readonly PoolingMode[], skipped: SymInt): Tensor {
  const x = hidden.to(torch.promoteTypes(hidden.dtype, "float32"));
  const ranks = isToken.cumsum(1).mul(isToken).unsqueeze(2);
  const counts = ranks.gt(skipped);
  const sum = (weights: Tensor) => x.mul(weights).sum(1);
  const total = (weights: Tensor) => weights.sum(1).clampMin(1).to(x.dtype);
  const mean = (weights: Tensor) => sum(weights).div(total(weights));
  const ways: Record<PoolingMode, () => Tensor> = {
    cls: () => sum(ranks.eq(skipped.add(1))),
    max: () => torch.where(counts, x, -Infinity).amax(1),
    mean: () => mean(counts),
    mean_sqrt_len_tokens: () => sum(counts).div(total(counts).sqrt()),
    weightedmean: () => mean(ranks.mul(counts)),
    lasttoken: () => sum(ranks.eq(ranks.amax(1, true)).logicalAnd(counts)),
  };
  const parts = modes.map((mode) => ways[mode]());
  return torch.cat(parts, 1).to(hidden.dtype);
}
