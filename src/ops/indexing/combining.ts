// Writes whose values are combined with each other and with what was there.

import { isFloat } from "../../base/dtype.js";
import { identityOf } from "../../kernel/scalar-ops.js";
import { combinerFor } from "../reduction/span.js";
import { fail, type Node, P, param, type Tensor, workingType } from "../toolkit/index.js";
import type { Places } from "./places.js";

const COMBINERS = { sum: "add", prod: "mul", mean: "add", amax: "max", amin: "min" } as const;

export type Reduction = keyof typeof COMBINERS;

export const reduction = param.choice("sum", "prod", "mean", "amax", "amin");

/**
 * The `extremes` that were found of `values` at some places. Only those values share the gradient, and not the infinity
 * that the search started from. Other places pass theirs to `others`, which is zero at these.
 */
export function sharedByWinners(
  extremes: Node,
  others: Node,
  { dims, indices }: Pick<Places, "dims" | "indices">,
  values: Node,
): Node {
  if (!extremes.differentiable) return extremes;
  const wins = P.isChosen(values, P.gather(extremes, dims, indices));
  const winners = P.gather(P.addOntoZeros(extremes, dims, indices, P.cast(wins, values.dtype)), dims, indices);
  return P.reroute(extremes, P.scatter(others, dims, indices, P.where(wins, P.div(values, winners), 0), "add"));
}

/** The input with `values` reduced into its `places`. Without `includeSelf`, what those held takes no part. */
export function reduceInto(places: Places, values: Node, how: Reduction, includeSelf = true): Tensor {
  const dtype = workingType(values.dtype);
  if (how === "mean" && dtype === "bool") fail("booleans have no mean", TypeError);
  const combiner = combinerFor(COMBINERS[how], dtype);
  const [base, given] = [places.base, values].map((x) => P.cast(x, dtype));
  const start = includeSelf ? base : places.write(base, P.fillLike(given, identityOf(combiner, dtype)));
  const total = places.write(start, given, combiner);
  if (!includeSelf && (how === "amax" || how === "amin"))
    return places.result(sharedByWinners(total, places.write(base, P.fillLike(given, 0)), places, given));
  if (how !== "mean") return places.result(total);

  const tally = places.write(P.fillLike(base, includeSelf, "int64"), P.fillLike(given, 1, "int64"), "add");
  const count = P.pointwise("max", tally, 1);
  return places.result(
    isFloat(dtype) ? P.div(total, P.cast(count, dtype)) : P.pointwise("floorDiv", P.cast(total, "int64"), count),
  );
}
