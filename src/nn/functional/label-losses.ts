// Losses for examples that may have several labels, and the triplet loss under any distance.

import { byColumn, byRow, lastDim, rowSums } from "../../composites/linalg/matrices.js";
import {
  broadcastNodes,
  checked,
  defineDirect,
  defineOperator,
  fail,
  floatTypeFor,
  indexNode,
  type Node,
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
import { pairwiseDistance } from "./distances.js";
import { atLeast, logLogistic } from "./formulas.js";
import { chosen, REDUCTION, REDUCTIONS, reduced } from "./loss-reduction.js";
import { requireOneRank } from "./margin-losses.js";

const PAIR = [param.tensor("input"), param.tensor("target")] as const;

/** For each row of logits, the mean over its classes of the binary cross entropy with `target`. */
export const multilabelSoftMarginLoss = defineOperator(
  "multilabelSoftMarginLoss",
  [...PAIR, param.tensor("weight").or(null), ...REDUCTIONS],
  (input, target, weight, sizeAverage, reduce, reduction): Tensor => {
    if (input.ndim === 0) fail("input must have a dimension of classes, but is 0-d");
    const dtype = floatTypeFor(resultType(input, target, weight ?? 1));
    const nodes = nodesAs(workingType(dtype), { input, target, weight });
    const [x, y, scale] = broadcastNodes([nodes.input, nodes.target, nodes.weight ?? P.fillLike(nodes.input, 1)]);
    const terms = P.mul(P.add(P.mul(y, logLogistic(x)), P.mul(P.sub(1, y), logLogistic(P.neg(x)))), scale);
    const sums = P.neg(P.reduce("add", terms, [input.ndim - 1]));
    const losses = P.div(sums, P.fillLike(sums, input.sizes[input.ndim - 1]));
    return tensorOf(P.cast(reduced(losses, chosen(sizeAverage, reduce, reduction)), dtype));
  },
);

/**
 * For each row of scores, the sum of `max(0, 1 - own + other)` over each of its labels and each other class, divided by
 * the number of classes. A row of `target` lists labels up to its first -1.
 */
export const multilabelMarginLoss = defineOperator(
  "multilabelMarginLoss",
  [...PAIR, ...REDUCTIONS],
  (input, target, sizeAverage, reduce, reduction): Tensor => {
    if (input.ndim > 2) fail(S.message`input must have at most 2 dimensions, but has shape ${input.sizes}`);
    requireSameShape(
      target.sizes,
      input.sizes,
      S.message`target must have shape ${input.sizes}, but has ${target.sizes}`,
    );
    const shape = input.ndim === 0 ? [1] : input.sizes;
    const [scores, classes] = [P.reshape(floatNodes({ input }).input, shape), shape[shape.length - 1]];
    const given = P.reshape(indexNode(target, scores.device, "target"), shape);
    const isValid = P.and(P.le(-1, given), P.lt(given, P.fillLike(given, classes)));
    const labels = checked(given, isValid, S.message`a label must be from -1 to below ${classes}, but is {}`, given);
    const isListed = P.le(0, P.scan("min", labels));
    const pairs = { ...scores, shape: [...shape, classes] };
    const isOwn = P.and(byRow(isListed, pairs), P.eq(byRow(labels, pairs), P.iotaAlong(pairs, shape.length)));
    const isOther = P.not(P.reduce("or", isOwn, [lastDim(scores)]));
    const excess = P.add(P.sub(1, byRow(P.takeFromRows(scores, labels), pairs)), byColumn(scores, pairs));
    const counts = P.and(P.and(byRow(isListed, pairs), byColumn(isOther, pairs)), P.lt(0, excess));
    const sums = rowSums(rowSums(P.where(counts, excess, 0)));
    return resultLike(input, reduced(P.div(sums, P.fillLike(sums, classes)), chosen(sizeAverage, reduce, reduction)));
  },
);

export const distanceFunction = param.kind<(a: Tensor, b: Tensor) => Tensor>("a function", (given) =>
  typeof given === "function" ? (given as (a: Tensor, b: Tensor) => Tensor) : undefined,
);

const tripletHinge = defineOperator(
  "tripletMarginWithDistanceLoss",
  [param.tensors("distances"), param.number("margin"), REDUCTION],
  (distances, margin, reduction): Tensor => {
    const dtype = floatTypeFor(resultType(...distances));
    const nodes: Node[] = Object.values(nodesAs(workingType(dtype), Object.fromEntries(distances.entries())));
    const [near, ...others] = broadcastNodes(nodes);
    const far = others.reduce((a, b) => P.pointwise("min", a, b));
    return tensorOf(P.cast(reduced(atLeast(P.sub(P.add(near, margin), far), 0), reduction), dtype));
  },
);

/** `tripletMarginLoss` with any `distanceFunction` of two tensors, which by default is `pairwiseDistance`. */
export const tripletMarginWithDistanceLoss = defineDirect(
  "tripletMarginWithDistanceLoss",
  [
    param.tensor("anchor"),
    param.tensor("positive"),
    param.tensor("negative"),
    distanceFunction("distanceFunction").or(null),
    param.number("margin").or(1),
    param.flag("swap").or(false),
    REDUCTION,
  ],
  (anchor, positive, negative, distanceFunction, margin, swap, reduction): Tensor => {
    if (!(margin > 0)) fail(`margin must be positive, but is ${margin}`, RangeError);
    requireOneRank({ anchor, positive, negative });
    const distance = distanceFunction ?? pairwiseDistance;
    const distances = [distance(anchor, positive), distance(anchor, negative)];
    return tripletHinge(swap ? [...distances, distance(positive, negative)] : distances, margin, reduction);
  },
);
