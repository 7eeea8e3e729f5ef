// How the losses of single elements become a loss function's result.

import { range } from "../../base/arrays.js";
import { type Node, P, param, S } from "../../ops/toolkit/index.js";

export type Reduction = "none" | "mean" | "sum";

export const REDUCTION = param.choice("none", "mean", "sum")("reduction").or("mean");

/** These two are deprecated in PyTorch, but still hold their positions there. */
export const SIZE_AVERAGE = param.flag("sizeAverage").or(null);
export const REDUCE = param.flag("reduce").or(null);

export const REDUCTIONS = [SIZE_AVERAGE, REDUCE, REDUCTION] as const;

/** Either of the deprecated flags overrides `reduction`. */
export function chosen<Given>(
  sizeAverage: boolean | null,
  reduce: boolean | null,
  reduction: Given,
): Given | Reduction {
  if (sizeAverage === null && reduce === null) return reduction;
  return reduce === false ? "none" : sizeAverage === false ? "sum" : "mean";
}

export const total = (x: Node): Node => P.reduce("add", x, range(x.shape.length));

/** A mean divides by `totalWeight`, or else by the number of losses. */
export function reduced(losses: Node, reduction: Reduction, totalWeight?: Node | null): Node {
  if (reduction === "none") return losses;
  const sum = total(losses);
  return reduction === "sum" ? sum : P.div(sum, totalWeight ?? P.fillLike(sum, S.product(losses.shape)));
}
