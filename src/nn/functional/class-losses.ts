// Losses over classes, which lie along dimension 1 of the input, or along its only one.

import { range, without } from "../../base/arrays.js";
import { isFloat } from "../../base/dtype.js";
import { atLabels, logSoftmax, crossEntropy as lossOfLogits } from "../../composites/softmax.js";
import {
  checked,
  commonDevice,
  defineOperator,
  fail,
  type Node,
  nodeOf,
  P,
  param,
  requireSameShape,
  S,
  type Tensor,
  toNode,
} from "../../ops/toolkit/index.js";
import { floatNodes, requireProbability, resultLike } from "./arguments.js";
import { chosen, REDUCE, REDUCTION, type Reduction, reduced, SIZE_AVERAGE, total } from "./loss-reduction.js";

/** Scores for each class, and the classes' weights. */
class Classes {
  readonly scores: Node;
  readonly weight: Node | null;
  readonly dim: number;

  constructor(input: Tensor, weight: Tensor | null) {
    if (input.ndim === 0) fail("input must have a dimension of classes, but is 0-d");
    ({ input: this.scores, weight: this.weight } = floatNodes({ input, weight }));
    this.dim = Math.min(input.ndim - 1, 1);
    if (!weight) return;
    const misfit = S.message`weight must have one element for each of ${this.count} classes, but has shape ${weight.sizes}`;
    requireSameShape(weight.sizes, [this.count], misfit);
  }

  get count(): S.Size {
    return this.scores.shape[this.dim];
  }

  /** The sum over the classes of `x`, each times its weight. */
  weightedSum(x: Node): Node {
    const others = without(range(x.shape.length), [this.dim]);
    return P.reduce("add", this.weight ? P.mul(x, P.broadcastAlong(this.weight, x.shape, others)) : x, [this.dim]);
  }

  /** Each example's class, checked when the program runs, and whether the example counts. */
  labelsOf(target: Tensor, ignoreIndex: number): { labels: Node; counts: Node } {
    if (target.dtype !== "int64" && target.dtype !== "uint8")
      fail(`target must hold class indices as int64, but is ${target.dtype}`, TypeError);
    const { shape, device } = this.scores;
    const examples = without(shape, [this.dim]);
    const misfit = S.message`target must have shape ${examples} for an input of shape ${shape}, but has ${target.sizes}`;
    requireSameShape(target.sizes, examples.length === 0 && target.ndim === 1 ? [1] : examples, misfit);
    const given = P.reshape(toNode(target, "int64", device), examples);
    const isClass = P.and(P.le(0, given), P.lt(given, P.fillLike(given, this.count)));
    const complaint = S.message`target {} is out of range for ${this.count} classes`;
    const labels = checked(given, P.or(isClass, P.eq(given, ignoreIndex)), complaint, given);
    return { labels, counts: P.ne(labels, ignoreIndex) };
  }

  /** Weighs what `lossAt` gives for the labels, lets `smooth` mix in the other classes, and reduces that. */
  labelLoss(
    lossAt: (labels: Node) => Node,
    target: Tensor,
    ignoreIndex: number,
    reduction: Reduction,
    smooth = (loss: Node) => loss,
  ): Node {
    const { labels, counts } = this.labelsOf(target, ignoreIndex);
    const weights = this.weight
      ? P.where(counts, P.gather(this.weight, [0], [labels]), 0)
      : P.fillLike(labels, 1, this.scores.dtype);
    // The gradient needs this, and can share the losses' kernel if it comes before them.
    const divisor = total(P.where(counts, weights, 0));
    return reduced(P.where(counts, smooth(P.mul(lossAt(labels), weights)), 0), reduction, divisor);
  }

  /** The loss of log-probabilities against a probability for each class. */
  distributionLoss(logs: Node, target: Tensor, reduction: Reduction, smoothing: number): Node {
    const misfit = S.message`a target of probabilities must have the shape of input, ${logs.shape}, but has ${target.sizes}`;
    requireSameShape(target.sizes, logs.shape, misfit);
    const given = toNode(target, logs.dtype, logs.device);
    const probabilities = smoothing === 0 ? given : this.smoothed(given, P.fillLike(given, 1), smoothing);
    return reduced(P.neg(this.weightedSum(P.mul(logs, probabilities))), reduction);
  }

  smoothed(own: Node, ofAllClasses: Node, smoothing: number): Node {
    return P.add(P.mul(own, 1 - smoothing), P.div(P.mul(ofAllClasses, smoothing), P.fillLike(own, this.count)));
  }
}

const PARAMETERS = [
  param.tensor("input"),
  param.tensor("target"),
  param.tensor("weight").or(null),
  SIZE_AVERAGE,
  param.int("ignoreIndex").or(-100),
  REDUCE,
  REDUCTION,
] as const;

/** Minus the log-probability in `input` of each example's class. A mean is weighted by the classes' `weight`. */
export const nllLoss = defineOperator(
  "nllLoss",
  PARAMETERS,
  (input, target, weight, sizeAverage, ignoreIndex, reduce, reduction): Tensor => {
    commonDevice([input, target]);
    const classes = new Classes(input, weight);
    const how = chosen(sizeAverage, reduce, reduction);
    const lossAt = (labels: Node) => P.neg(atLabels(classes.scores, labels, classes.dim));
    return resultLike(input, classes.labelLoss(lossAt, target, ignoreIndex, how));
  },
);

/** The cross entropy between the logits `input` and `target`: class indices, or floats that are probabilities. */
export const crossEntropy = defineOperator(
  "crossEntropy",
  [...PARAMETERS, param.number("labelSmoothing").or(0)],
  (input, target, weight, sizeAverage, ignoreIndex, reduce, reduction, labelSmoothing): Tensor => {
    requireProbability("labelSmoothing", labelSmoothing);
    commonDevice([input, target]);
    const classes = new Classes(input, weight);
    const along = { dims: [classes.dim - input.ndim] };
    const logs = logSoftmax([classes.scores], along);
    const how = chosen(sizeAverage, reduce, reduction);
    if (!isFloat(target.dtype)) {
      const lossAt = (labels: Node) =>
        labelSmoothing === 0
          ? lossOfLogits([nodeOf(input), labels], along)
          : P.neg(atLabels(logs, labels, classes.dim));
      const smooth = (loss: Node) =>
        labelSmoothing === 0 ? loss : classes.smoothed(loss, P.neg(classes.weightedSum(logs)), labelSmoothing);
      return resultLike(input, classes.labelLoss(lossAt, target, ignoreIndex, how, smooth));
    }
    if (ignoreIndex >= 0) fail("ignoreIndex needs a target of class indices, not of probabilities");
    return resultLike(input, classes.distributionLoss(logs, target, how, labelSmoothing));
  },
);
