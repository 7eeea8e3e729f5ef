// Losses that want one score to beat another by a margin. A `target` of signs holds 1 or -1.

import { isInteger } from "../../base/dtype.js";
import { mul, sub } from "../../ops/pointwise/arithmetic.js";
import { neg } from "../../ops/pointwise/unary.js";
import {
  broadcastNodes,
  checkIndices,
  defineOperator,
  fail,
  floatTypeFor,
  indexNode,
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
import { pairwiseDistance } from "./distances.js";
import { atLeast, logLogistic, square } from "./formulas.js";
import { chosen, REDUCTIONS, reduced } from "./loss-reduction.js";

const PAIR = [param.tensor("input"), param.tensor("target")] as const;
const TWO_INPUTS = [
  param.tensor("input1"),
  param.tensor("input2"),
  param.tensor("target"),
  param.number("margin").or(0),
] as const;

type Reducing = Parameters<typeof chosen<"none" | "mean" | "sum">>;

/** The reduced `formula` of `tensors`, which it gets in the working type of the dtype that they promote to. */
function loss(tensors: Tensor[], how: Reducing, formula: (...nodes: Node[]) => Node): Tensor {
  const dtype = floatTypeFor(resultType(...tensors));
  const nodes = nodesAs(workingType(dtype), Object.fromEntries(tensors.entries()));
  return tensorOf(P.cast(reduced(formula(...Object.values(nodes)), chosen(...how)), dtype));
}

const elementwise =
  (formula: (...nodes: Node[]) => Node) =>
  (...nodes: Node[]): Node =>
    formula(...broadcastNodes(nodes));

/** `widened` as a tensor, or `given` if that holds integers, whose arithmetic wraps around in PyTorch. */
const wrapping = (given: Tensor, widened: Node): Tensor => (isInteger(given.dtype) ? given : tensorOf(widened));

/** In a uint8 `target`, -1 is 255. */
const signsIn = (target: Tensor): Tensor =>
  target.dtype === "uint8" ? tensorOf(P.cast(nodeOf(target), "int8")) : target;

const hinge = (x: Node): Node => atLeast(x, 0);

export function requireOneRank(tensors: Record<string, Tensor>): void {
  const ranks = Object.values(tensors).map(({ ndim }) => ndim);
  if (new Set(ranks).size > 1)
    fail(`${Object.keys(tensors).join(", ")} must have equally many dimensions, but have ${ranks.join(", ")}`);
}

/** `max(0, margin - target * (input1 - input2))`, for a `target` of signs. */
export const marginRankingLoss = defineOperator(
  "marginRankingLoss",
  [...TWO_INPUTS, ...REDUCTIONS],
  (input1, input2, target, margin, sizeAverage, reduce, reduction): Tensor => {
    requireOneRank({ input1, input2, target });
    const how: Reducing = [sizeAverage, reduce, reduction];
    // As in PyTorch, integers wrap around before the margin makes floats of them.
    if (isInteger(resultType(input1, input2, target)))
      return loss([mul(neg(target), sub(input1, input2))], how, (x) => hinge(P.add(x, margin)));
    const formula = elementwise((a, b, sign) => hinge(P.sub(margin, P.mul(sign, P.sub(a, b)))));
    return loss([input1, input2, target], how, formula);
  },
);

/** The distance `input` where `target` is 1, and `max(0, margin - input)` where it is -1. */
export const hingeEmbeddingLoss = defineOperator(
  "hingeEmbeddingLoss",
  [...PAIR, param.number("margin").or(1), ...REDUCTIONS],
  (input, target, margin, sizeAverage, reduce, reduction): Tensor => {
    const formula = elementwise((x, sign) =>
      P.add(P.where(P.ne(sign, 1), hinge(P.sub(margin, x)), 0), P.where(P.ne(sign, -1), x, 0)),
    );
    return resultLike(input, nodeOf(loss([input, signsIn(target)], [sizeAverage, reduce, reduction], formula)));
  },
);

const LEAST_SQUARED_NORM = 1e-12;

/** For the cosine `c` of each pair of rows, `1 - c` where `target` is 1, and `max(0, c - margin)` where it is -1. */
export const cosineEmbeddingLoss = defineOperator(
  "cosineEmbeddingLoss",
  [...TWO_INPUTS, ...REDUCTIONS],
  (input1, input2, target, margin, sizeAverage, reduce, reduction): Tensor => {
    if (target.ndim > 1 || input1.ndim !== target.ndim + 1 || input2.ndim !== input1.ndim)
      fail(
        S.message`target must have a sign for each row of the inputs, but the shapes are ${input1.sizes}, ${input2.sizes} and ${target.sizes}`,
      );
    return loss([input1, input2], [sizeAverage, reduce, reduction], (a, b) => {
      const [first, second] = [wrapping(input1, a), wrapping(input2, b)];
      const dot = (x: Tensor, y: Tensor) => P.reduce("add", P.cast(nodeOf(mul(x, y)), a.dtype), [target.ndim]);
      const [aa, bb] = [first, second].map((x) => P.add(dot(x, x), LEAST_SQUARED_NORM));
      return elementwise((ab, squares, sign) => {
        const cosine = P.div(ab, P.pointwise("sqrt", squares));
        return P.where(P.eq(sign, 1), P.sub(1, cosine), P.where(P.eq(sign, -1), hinge(P.sub(cosine, margin)), 0));
      })(dot(first, second), elementwise(P.mul)(aa, bb), nodesAs(a.dtype, { input1, target: signsIn(target) }).target);
    });
  },
);

/** How far `anchor` is from being nearer to `positive` than to `negative` by `margin`. With `swap`, so must `positive` be. */
export const tripletMarginLoss = defineOperator(
  "tripletMarginLoss",
  [
    param.tensor("anchor"),
    param.tensor("positive"),
    param.tensor("negative"),
    param.number("margin").or(1),
    param.number("p").or(2),
    param.number("eps").or(1e-6),
    param.flag("swap").or(false),
    ...REDUCTIONS,
  ],
  (anchor, positive, negative, margin, p, eps, swap, sizeAverage, reduce, reduction): Tensor => {
    if (!(margin > 0)) fail(`margin must be positive, but is ${margin}`, RangeError);
    requireOneRank({ anchor, positive, negative });
    return loss([anchor, positive, negative], [sizeAverage, reduce, reduction], (...nodes) => {
      const [own, near, far] = [anchor, positive, negative].map((given, i) => wrapping(given, nodes[i]));
      const distance = (a: Tensor, b: Tensor) => P.cast(nodeOf(pairwiseDistance(a, b, p, eps)), nodes[0].dtype);
      const formula = elementwise((toNear, toFar, between) =>
        hinge(P.sub(P.add(toNear, margin), swap ? P.pointwise("min", toFar, between) : toFar)),
      );
      return formula(distance(own, near), distance(own, far), distance(near, far));
    });
  },
);

/** `log(1 + exp(-target * input))`, for a `target` of signs. */
export const softMarginLoss = defineOperator(
  "softMarginLoss",
  [...PAIR, ...REDUCTIONS],
  (input, target, sizeAverage, reduce, reduction): Tensor => {
    const formula = elementwise((x, sign) => P.neg(logLogistic(P.mul(x, sign))));
    return loss([input, target], [sizeAverage, reduce, reduction], formula);
  },
);

/** For each row of scores, the mean of `max(0, margin - row[target] + other) ** p`, in which its own class counts as 0. */
export const multiMarginLoss = defineOperator(
  "multiMarginLoss",
  [...PAIR, param.int("p").or(1), param.number("margin").or(1), param.tensor("weight").or(null), ...REDUCTIONS],
  (input, target, p, margin, weight, sizeAverage, reduce, reduction): Tensor => {
    if (p !== 1 && p !== 2) fail(`p must be 1 or 2, but is ${p}`, RangeError);
    const misfit = S.message`target must have a class for each row of input, but the shapes are ${target.sizes} and ${input.sizes}`;
    if (input.ndim > 2 || target.ndim > 1) fail(misfit);
    const [rows, classes] = [1, 1, ...input.sizes].slice(-2);
    requireSameShape([S.product(target.sizes)], [rows], misfit);
    if (weight)
      requireSameShape(
        weight.sizes,
        [classes],
        S.message`weight must have shape [${classes}], but has ${weight.sizes}`,
      );
    const nodes = floatNodes({ input, weight });
    const scores = P.reshape(nodes.input, [rows, classes]);
    const labels = P.reshape(checkIndices(indexNode(target, scores.device, "target"), classes, 1, false), [rows]);
    const overRow = (x: Node) => P.broadcastAlong(x, scores.shape, [1]);
    const own = P.gather(scores, [0, 1], [P.iotaAlong(labels, 0), labels]);
    const excess = P.add(P.sub(margin, overRow(own)), scores);
    const counted = P.where(P.and(P.ne(P.iotaAlong(scores, 1), overRow(labels)), P.lt(0, excess)), excess, 0);
    const means = P.div(P.reduce("add", p === 1 ? counted : square(counted), [1]), P.fillLike(own, classes));
    const losses = nodes.weight ? P.scaledBy(means, P.gather(nodes.weight, [0], [labels])) : means;
    const shaped = P.reshape(losses, input.ndim === 2 ? [rows] : target.sizes);
    return resultLike(input, reduced(shaped, chosen(sizeAverage, reduce, reduction)));
  },
);
