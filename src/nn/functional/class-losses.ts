// Losses over classes, which lie along dimension 1 of the input, or along its only one.

import { range, without } from "../../base/arrays.js";
import { isFloat } from "../../base/dtype.js";
import { logSoftmax } from "../../ops/reduction/softmax.js";
import {
  checked,
  commonDevice,
  defineOperator,
  fail,
  type Node,
  nodeOf,
  P,
  p,
  requireSameShape,
  S,
  type Tensor,
  tensorOf,
  toNode,
} from "../../ops/toolkit/index.js";
import { floatNodes, requireProbability, resultLike } from "./arguments.js";
import { chosen, REDUCE, REDUCTION, type Reduction, reduced, SIZE_AVERAGE } from "./loss-reduction.js";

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

  /** The element of `x` at each example's label. As a masked sum its gradient needs no scatter, and so fuses. */
  pick(x: Node, labels: Node): Node {
    const positions = range(labels.shape.length).map((dim) => P.iotaAlong(labels, dim));
    const picked = P.gather(x, range(x.shape.length), positions.toSpliced(this.dim, 0, labels));
    const isLabel = P.eq(P.iotaAlong(x, this.dim), P.broadcastAlong(labels, x.shape, [this.dim]));
    return P.reroute(picked, P.reduce("add", P.where(isLabel, x, 0), [this.dim]));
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

  /** The loss of log-probabilities against labels, with the share `smoothing` of each spread over all classes. */
  labelLoss(logs: Node, target: Tensor, ignoreIndex: number, reduction: Reduction, smoothing = 0): Node {
    const { labels, counts } = this.labelsOf(target, ignoreIndex);
    const weights = this.weight
      ? P.where(counts, P.gather(this.weight, [0], [labels]), 0)
      : P.fillLike(labels, 1, logs.dtype);
    const hard = P.mul(this.pick(logs, labels), weights);
    const mixed = smoothing === 0 ? hard : this.smoothed(hard, this.weightedSum(logs), smoothing);
    return reduced(P.where(counts, P.neg(mixed), 0), reduction, P.where(counts, weights, 0));
  }

  /** The same against a probability for each class. */
  distributionLoss(logs: Node, target: Tensor, reduction: Reduction, smoothing: number): Node {
    const misfit = S.message`a target of probabilities must have the shape of input, ${logs.shape}, but has ${target.sizes}`;
    requireSameShape(target.sizes, logs.shape, misfit);
    const given = toNode(target, logs.dtype, logs.device);
    const probabilities = smoothing === 0 ? given : this.smoothed(given, P.fillLike(given, 1), smoothing);
    return reduced(P.neg(this.weightedSum(P.mul(logs, probabilities))), reduction);
  }

  private smoothed(own: Node, ofAllClasses: Node, smoothing: number): Node {
    return P.add(P.mul(own, 1 - smoothing), P.div(P.mul(ofAllClasses, smoothing), P.fillLike(own, this.count)));
  }
}

const PARAMETERS = [
  p.tensor("input"),
  p.tensor("target"),
  p.tensor("weight").or(null),
  SIZE_AVERAGE,
  p.int("ignoreIndex").or(-100),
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
    return resultLike(input, classes.labelLoss(classes.scores, target, ignoreIndex, how));
  },
);

/** The cross entropy between the logits `input` and `target`: class indices, or floats that are probabilities. */
export const crossEntropy = defineOperator(
  "crossEntropy",
  [...PARAMETERS, p.number("labelSmoothing").or(0)],
  (input, target, weight, sizeAverage, ignoreIndex, reduce, reduction, labelSmoothing): Tensor => {
    requireProbability("labelSmoothing", labelSmoothing);
    commonDevice([input, target]);
    const classes = new Classes(input, weight);
    const logs = nodeOf(logSoftmax(tensorOf(classes.scores), classes.dim));
    const how = chosen(sizeAverage, reduce, reduction);
    if (!isFloat(target.dtype))
      return resultLike(input, classes.labelLoss(logs, target, ignoreIndex, how, labelSmoothing));
    if (ignoreIndex >= 0) fail("ignoreIndex needs a target of class indices, not of probabilities");
    return resultLike(input, classes.distributionLoss(logs, target, how, labelSmoothing));
  },
);
