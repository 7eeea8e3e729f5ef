// Non-maximum suppression, as torchvision has it.

import { only } from "../../transforms/bodies.js";
import { whileLoop } from "../../transforms/control-flow.js";
import { requireAlike } from "../linear/operands.js";
import { requireFloat, workingNode } from "../reduction/span.js";
import { defineOperator, type Node, P, param, requireSameShape, S, type Tensor, tensorOf } from "../toolkit/index.js";

const areaOf = ([left, top, right, bottom]: readonly Node[]): Node => P.mul(P.sub(right, left), P.sub(bottom, top));

function intersectionOverUnion(a: readonly Node[], b: readonly Node[]): Node {
  const shared = (axis: number) =>
    P.pointwise("max", P.sub(P.pointwise("min", a[axis + 2], b[axis + 2]), P.pointwise("max", a[axis], b[axis])), 0);
  const intersection = P.mul(shared(0), shared(1));
  return P.div(intersection, P.sub(P.add(areaOf(a), areaOf(b)), intersection));
}

/**
 * The positions of the `boxes`, `[n, 4]` as `x1, y1, x2, y2`, that are kept, from the best score down. A box goes if its
 * intersection over union with a better one that is kept is above `iouThreshold`.
 */
export const nms = defineOperator(
  "nms",
  [param.tensor("boxes"), param.tensor("scores"), param.scalar("iouThreshold")],
  (boxes, scores, iouThreshold): Tensor => {
    requireAlike(boxes, scores);
    const misfit = S.message`the shapes must be [n, 4] and [n], but are ${boxes.sizes} and ${scores.sizes}`;
    requireSameShape(boxes.sizes, [...scores.sizes.slice(0, 1), 4], misfit);
    requireSameShape(scores.sizes, boxes.sizes.slice(0, 1), misfit);
    const [given, keys] = [boxes, scores].map((x) => P.stopGradient(workingNode(x, requireFloat(x.dtype, "boxes"))));
    const [order, [count]] = [P.argsort(keys, true), scores.sizes];
    const sorted = P.gather(given, [0], [order]);
    const sides = [0, 1, 2, 3].map((side) => P.reshape(P.slice(sorted, 1, side, 1), [count]));
    const ranks = P.iota(count, order.device);
    // Each step keeps the best box that is left, so there are only as many steps as results.
    const [, kept] = whileLoop(
      [P.scalar(0, "int64", ranks.device), P.fillLike(ranks, true, "bool")],
      ([best]) => only(P.lt(best, P.fillLike(best, count))),
      ([best, left]) => {
        const own = sides.map((side) => P.broadcast(P.gather(side, [0], [best]), [count]));
        const overlaps = intersectionOverUnion(own, sides);
        const isLater = P.lt(P.broadcast(best, [count]), ranks);
        const stays = P.and(left, P.not(P.and(isLater, P.lt(P.fillLike(overlaps, iouThreshold), overlaps))));
        return only(P.reduce("min", P.where(P.and(stays, isLater), ranks, P.fillLike(ranks, count)), [0]), stays);
      },
    );
    return tensorOf(P.gather(order, [0], [P.compact(kept)]));
  },
);
