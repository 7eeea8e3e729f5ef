// Sums of exponentials. Each first takes away the greatest element, so that none overflows.

import { range } from "../base/arrays.js";
import { workingType } from "../base/dtype.js";
import type { Node } from "../ir/node.js";
import * as P from "../primitives/index.js";
import { defineWithBackward } from "./backward.js";

export interface Along {
  /** The dimension that rows lie along, counted from the end. A 0-d operand has none. */
  readonly dims: readonly number[];
}

const exp = (x: Node): Node => P.pointwise("exp", x);
const log = (x: Node): Node => P.pointwise("log", x);
const widened = (x: Node): Node => P.cast(x, workingType(x.dtype));

/** The combination of each row of `x`, repeated along that row. */
function acrossRows(combiner: "add" | "max", x: Node, along: Along, finish = (total: Node) => total): Node {
  const dims = along.dims.map((dim) => dim + x.shape.length);
  return P.broadcastAlong(finish(P.reduce(combiner, x, dims)), x.shape, dims);
}

/** No result depends on what is taken away, so it needs no gradient. */
const shifted = (x: Node, along: Along): Node => P.sub(x, acrossRows("max", x, along, P.stopGradient));

const logShares = (x: Node, along: Along): Node =>
  P.sub(shifted(x, along), acrossRows("add", exp(shifted(x, along)), along, log));

/** Of one float operand, and of its type. */
export const softmax = P.defineComposite<Along>({
  name: "softmax",
  takesBatches: true,
  decompose([x], along) {
    const powers = exp(shifted(widened(x), along));
    // One division for each row, as in PyTorch. The sum is at least 1, so its reciprocal is safe.
    const scale = acrossRows("add", powers, along, (sum) => P.div(1, sum));
    return P.cast(P.mul(powers, scale), x.dtype);
  },
  gradient(cotangent, node) {
    const [change, y] = [cotangent, node].map(widened);
    return P.cast(P.mul(y, P.sub(change, acrossRows("add", P.mul(change, y), node.attributes))), node.dtype);
  },
  call: { layouts: ["contiguous"] },
});

/** Of one float operand, and of its type. */
export const logSoftmax = defineWithBackward<Along>(
  {
    name: "logSoftmax",
    takesBatches: true,
    decompose: ([x], along) => P.cast(logShares(widened(x), along), x.dtype),
    call: { layouts: ["contiguous"] },
  },
  { cotangent: "contiguous", savesResults: true },
);

/** The element of `x` at each label along `dim`, or 0. As a masked sum its gradient needs no scatter, and so fuses. */
export function atLabels(x: Node, labels: Node, dim: number): Node {
  const positions = range(labels.shape.length).map((each) => P.iotaAlong(labels, each));
  const picked = P.gather(x, range(x.shape.length), positions.toSpliced(dim, 0, labels));
  const isLabel = P.eq(P.iotaAlong(x, dim), P.broadcastAlong(labels, x.shape, [dim]));
  return P.reroute(picked, P.reduce("add", P.where(isLabel, x, 0), [dim]));
}

/**
 * Of float logits, and int64 labels that lack the dimension of classes: minus the `logSoftmax` at each label, in the
 * working dtype. A label that is no class gives 0.
 */
export const crossEntropy = defineWithBackward<Along>(
  {
    name: "crossEntropy",
    takesBatches: true,
    type: ([logits, labels]) => ({ ...labels, dtype: workingType(logits.dtype) }),
    // The logarithm is taken away after the label is picked, so the gradient is the softmax less a one-hot row, with no sum.
    decompose([logits, labels], along) {
      const [scores, dim] = [shifted(widened(logits), along), along.dims[0] + logits.shape.length];
      const isClass = P.and(P.le(0, labels), P.lt(labels, P.fillLike(labels, logits.shape[dim])));
      const logTotal = log(P.reduce("add", exp(scores), [dim]));
      return P.neg(P.where(isClass, P.sub(atLabels(scores, labels, dim), logTotal), 0));
    },
    call: { layouts: ["contiguous", "contiguous"] },
  },
  { cotangent: "strided", savesResults: false },
);
