// Losses that compare an input with a target, element by element.

import { requireFloat } from "../../ops/reduction/span.js";
import {
  broadcastNodes,
  checked,
  defineOperator,
  expandNode,
  fail,
  floatTypeFor,
  type Node,
  nodeOf,
  P,
  param,
  requireSameShape,
  resultType,
  S,
  type Tensor,
  tensorOf,
  workingType,
} from "../../ops/toolkit/index.js";
import { floatNodes, nodesAs, resultLike } from "./arguments.js";
import { atLeast, logLogistic, square } from "./formulas.js";
import { chosen, REDUCE, REDUCTION, REDUCTIONS, reduced, SIZE_AVERAGE, total } from "./loss-reduction.js";

const PAIR = [param.tensor("input"), param.tensor("target")] as const;
const WEIGHT = param.tensor("weight").or(null);

/** `input` and `target` in one dtype and shape. `weight` must have that shape already. */
function compared(input: Tensor, target: Tensor, weight: Tensor | null = null) {
  const dtype = requireFloat(resultType(input, target), "input or target");
  const nodes = nodesAs(workingType(dtype), { input, target, weight });
  const [x, y] = broadcastNodes([nodes.input, nodes.target]);
  if (weight)
    requireSameShape(weight.sizes, x.shape, S.message`weight must have shape ${x.shape}, but has ${weight.sizes}`);
  return { x, y, weights: nodes.weight, result: (loss: Node) => tensorOf(P.cast(loss, dtype)) };
}

function weighted(losses: Node, name: string, weights: Node | null): Node {
  if (!weights) return losses;
  const misfit = S.message`${name}, of shape ${weights.shape}, does not broadcast to ${losses.shape}`;
  return P.mul(losses, expandNode(weights, losses.shape, misfit));
}

const abs = (x: Node): Node => P.pointwise("abs", x);

const ofDifference = (name: string, formula: (difference: Node) => Node) =>
  defineOperator(
    name,
    [...PAIR, ...REDUCTIONS, WEIGHT],
    (input, target, sizeAverage, reduce, reduction, weight): Tensor => {
      const { x, y, weights, result } = compared(input, target, weight);
      const losses = weighted(formula(P.sub(x, y)), "weight", weights);
      return result(reduced(losses, chosen(sizeAverage, reduce, reduction), weights && total(weights)));
    },
  );

/** `(input - target) ** 2`. With `weight`, the mean is a weighted one. */
export const mseLoss = ofDifference("mseLoss", square);

/** `|input - target|`. With `weight`, the mean is a weighted one. */
export const l1Loss = ofDifference("l1Loss", abs);

/** A parabola within `radius` of 0, and beyond it straight with a slope of 1. */
const roundedAbs = P.pointwiseComposite(
  "smoothAbs",
  (x, radius) => P.where(P.lt(abs(x), radius), P.div(square(x), P.mul(radius, 2)), P.sub(abs(x), P.mul(radius, 0.5))),
  (cotangent, _, x, radius) => P.mul(cotangent, P.where(P.le(radius, abs(x)), P.sign(x), P.div(x, radius))),
);

const smoothAbs = (x: Node, radius: number): Node => (radius === 0 ? abs(x) : roundedAbs(x, radius));

/** `l1Loss`, but quadratic where the difference is within `beta`. */
export const smoothL1Loss = defineOperator(
  "smoothL1Loss",
  [...PAIR, ...REDUCTIONS, param.number("beta").or(1)],
  (input, target, sizeAverage, reduce, reduction, beta): Tensor => {
    if (!(beta >= 0)) fail(`beta can't be negative, but is ${beta}`, RangeError);
    const { x, y, result } = compared(input, target);
    return result(reduced(smoothAbs(P.sub(x, y), beta), chosen(sizeAverage, reduce, reduction)));
  },
);

/** Half of `mseLoss` where the difference is within `delta`, and linear beyond. */
export const huberLoss = defineOperator(
  "huberLoss",
  [...PAIR, REDUCTION, param.number("delta").or(1), WEIGHT],
  (input, target, reduction, delta, weight): Tensor => {
    if (!(delta > 0)) fail(`delta must be positive, but is ${delta}`, RangeError);
    const { x, y, weights, result } = compared(input, target, weight);
    return result(reduced(weighted(P.mul(smoothAbs(P.sub(x, y), delta), delta), "weight", weights), reduction));
  },
);

const logUnlessZero = (y: Node): Node => P.pointwise("log", P.where(P.eq(y, 0), 1, y));

const divergence = P.pointwiseComposite(
  "klDiv",
  (x, y) => P.mul(y, P.sub(logUnlessZero(y), x)),
  (cotangent, _, __, y) => P.mul(cotangent, P.neg(y)),
  (cotangent, _, x, y) => P.scaledBy(cotangent, P.sub(P.where(P.eq(y, 0), 0, P.add(logUnlessZero(y), 1)), x)),
);

/** `target * (log(target) - input)`, for an `input` of log-probabilities. `"batchmean"` divides the sum by the first size. */
export const klDiv = defineOperator(
  "klDiv",
  [
    ...PAIR,
    SIZE_AVERAGE,
    REDUCE,
    param.choice("none", "mean", "sum", "batchmean")("reduction").or("mean"),
    param.flag("logTarget").or(false),
  ],
  (input, target, sizeAverage, reduce, reduction, logTarget): Tensor => {
    const { x, y, result } = compared(input, target);
    const losses = logTarget ? P.mul(P.pointwise("exp", y), P.sub(y, x)) : divergence(x, y);
    const how = chosen(sizeAverage, reduce, reduction);
    if (how !== "batchmean") return result(reduced(losses, how));
    const sum = total(losses);
    return result(P.div(sum, P.fillLike(sum, input.sizes[0] ?? 1)));
  },
);

/** The loss for counts `target` whose rate is `input`, or with `logInput` its `exp`. `full` adds `log(target!)`, by Stirling. */
export const poissonNllLoss = defineOperator(
  "poissonNllLoss",
  [
    ...PAIR,
    param.flag("logInput").or(true),
    param.flag("full").or(false),
    SIZE_AVERAGE,
    param.number("eps").or(1e-8),
    REDUCE,
    REDUCTION,
  ],
  (input, target, logInput, full, sizeAverage, eps, reduce, reduction): Tensor => {
    const dtype = floatTypeFor(resultType(input, target));
    const { x, y, result } = compared(tensorOf(P.cast(nodeOf(input), dtype)), target);
    const log = (value: Node) => P.pointwise("log", value);
    const losses = logInput ? P.sub(P.pointwise("exp", x), P.mul(y, x)) : P.sub(x, P.mul(y, log(P.add(x, eps))));
    const isSmall = P.le(y, 1);
    const n = P.where(isSmall, 1, y);
    const stirling = P.add(P.sub(P.mul(n, log(n)), n), P.mul(log(P.mul(n, 2 * Math.PI)), 0.5));
    const all = full ? P.add(losses, P.where(isSmall, 0, stirling)) : losses;
    return result(reduced(all, chosen(sizeAverage, reduce, reduction)));
  },
);

function requireTargetShape(input: Tensor, target: Tensor): void {
  const misfit = S.message`target must have the shape of input, ${input.sizes}, but has ${target.sizes}`;
  requireSameShape(target.sizes, input.sizes, misfit);
}

const LEAST_LOG = -100;
const LEAST_VARIANCE = Math.fround(1e-12);

function inUnitInterval(name: string, x: Node): Node {
  return checked(x, P.and(P.le(0, x), P.le(x, 1)), `the elements of ${name} must be from 0 to 1`);
}

const logOfHit = (x: Node): Node => P.pointwise("max", P.pointwise("log", x), LEAST_LOG);
const logOfMiss = (x: Node): Node => P.pointwise("max", P.pointwise("log1p", P.neg(x)), LEAST_LOG);

/** As in PyTorch, the logarithms have a floor, and so has the divisor of the slope. */
const bernoulliLoss = P.pointwiseComposite(
  "binaryCrossEntropy",
  (x, y) => P.sub(P.mul(P.sub(y, 1), logOfMiss(x)), P.mul(y, logOfHit(x))),
  (cotangent, _, x, y) => P.mul(cotangent, P.div(P.sub(x, y), atLeast(P.mul(x, P.sub(1, x)), LEAST_VARIANCE))),
  (cotangent, _, x) => P.mul(cotangent, P.sub(logOfMiss(x), logOfHit(x))),
);

/** The same of a logit `x`, with the positive part scaled by `gain`. */
const logitLoss = P.pointwiseComposite(
  "binaryCrossEntropyWithLogits",
  (x, y, gain) => P.sub(P.mul(P.sub(y, 1), logLogistic(P.neg(x))), P.mul(P.mul(y, gain), logLogistic(x))),
  (cotangent, _, x, y, gain) => {
    // The slope is taken from the limit that it is nearer to.
    const tail = P.div(P.decay(x), P.add(P.decay(x), 1));
    const gap = P.literalOf(gain) === 1 ? tail : P.mul(P.add(P.sub(1, y), P.mul(y, gain)), tail);
    return P.mul(cotangent, P.where(P.lt(x, 0), P.sub(gap, P.mul(y, gain)), P.sub(P.sub(1, y), gap)));
  },
  (cotangent, _, x, __, gain) =>
    P.mul(cotangent, P.literalOf(gain) === 1 ? P.neg(x) : P.sub(logLogistic(P.neg(x)), P.mul(gain, logLogistic(x)))),
  (cotangent, _, x, y) => P.mul(cotangent, P.neg(P.mul(y, logLogistic(x)))),
);

/** The cross entropy between the probabilities `input` and `target`. Each logarithm is at least -100. */
export const binaryCrossEntropy = defineOperator(
  "binaryCrossEntropy",
  [...PAIR, WEIGHT, ...REDUCTIONS],
  (input, target, weight, sizeAverage, reduce, reduction): Tensor => {
    requireTargetShape(input, target);
    const nodes = floatNodes({ input, target, weight });
    const losses = bernoulliLoss(inUnitInterval("input", nodes.input), inUnitInterval("target", nodes.target));
    return resultLike(input, reduced(weighted(losses, "weight", nodes.weight), chosen(sizeAverage, reduce, reduction)));
  },
);

/** `binaryCrossEntropy` of `sigmoid(input)`, accurate for large logits too. `posWeight` scales the positive part. */
export const binaryCrossEntropyWithLogits = defineOperator(
  "binaryCrossEntropyWithLogits",
  [...PAIR, WEIGHT, ...REDUCTIONS, param.tensor("posWeight").or(null)],
  (input, target, weight, sizeAverage, reduce, reduction, posWeight): Tensor => {
    requireTargetShape(input, target);
    const { x, y, result } = compared(input, target);
    const scales = nodesAs(x.dtype, { input, weight, posWeight });
    const losses = logitLoss(x, y, weighted(P.fillLike(x, 1), "posWeight", scales.posWeight));
    return result(reduced(weighted(losses, "weight", scales.weight), chosen(sizeAverage, reduce, reduction)));
  },
);
