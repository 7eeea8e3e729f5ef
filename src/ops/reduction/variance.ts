// Variances and standard deviations, in two passes: squares are taken around the mean, so a large mean does no harm.

import { defineOperator, fail, type Node, overloaded, P, p, type Tensor } from "../toolkit/index.js";
import { powerFlatAtZero } from "./powers.js";
import { requireFloat, Span, workingNode } from "./span.js";

type Finish<Result> = (moments: { variance: Node; mean: Node }, toTensor: (reduced: Node) => Tensor) => Result;

function dispersion<Result>(name: string, finish: Finish<Result>) {
  function measure(input: Tensor, span: Span, correction: number): Result {
    requireFloat(input.dtype);
    // Squares may overflow or vanish in float32 where their root does not.
    const x = workingNode(input, "float64");
    const mean = span.mean(x);
    const deviations = P.sub(x, span.spread(mean));
    const freedom = P.pointwise("max", P.sub(P.fillLike(mean, span.count), correction), 0);
    const squares = span.reduce("add", P.mul(deviations, deviations));
    // The deviations add up to the rounding error of the mean, whose share of the squares is taken out again.
    const drift = span.mean(deviations);
    const excess = P.stopGradient(
      P.pointwise("min", P.mul(P.mul(drift, drift), P.fillLike(mean, span.count)), squares),
    );
    const variance = P.div(P.sub(squares, P.where(P.lt(squares, Infinity), excess, 0)), freedom);
    return finish({ variance, mean }, (reduced) => span.result(reduced, input.dtype));
  }
  return overloaded(
    defineOperator(
      name,
      [
        p.tensor("input"),
        p.ints("dim").or(null),
        p.flag("unbiased").or(null),
        p.flag("keepdim").or(false),
        p.number("correction").or(null),
      ],
      (input, dim, unbiased, keepdim, correction): Result => {
        if (unbiased !== null && correction !== null) fail("give unbiased or correction, not both", TypeError);
        return measure(input, new Span(input, dim, keepdim), correction ?? Number(unbiased ?? true));
      },
    ),
    defineOperator(
      name,
      [p.tensor("input"), p.flag("unbiased")],
      (input, unbiased): Result => measure(input, new Span(input, null), Number(unbiased)),
    ),
  );
}

/** The variance over `dim`, or over everything. It divides by the count less `correction`, which is 1 by default. */
const variance = dispersion("var", ({ variance }, toTensor): Tensor => toTensor(variance));

export { variance as var };

/** The standard deviation: the square root of `var`. */
export const std = dispersion("std", ({ variance }, toTensor): Tensor => toTensor(powerFlatAtZero(variance, 0.5)));

/** `var` and `mean` together. */
export const varMean = dispersion("varMean", ({ variance, mean }, toTensor): [variance: Tensor, mean: Tensor] => [
  toTensor(variance),
  toTensor(mean),
]);

/** `std` and `mean` together. */
export const stdMean = dispersion("stdMean", ({ variance, mean }, toTensor): [std: Tensor, mean: Tensor] => [
  toTensor(powerFlatAtZero(variance, 0.5)),
  toTensor(mean),
]);
