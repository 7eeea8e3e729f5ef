// Variances and standard deviations, in float64: squares may overflow or vanish in float32 where their root does not.

import { defineOperator, fail, type Node, overloaded, P, param, S, type Tensor } from "../toolkit/index.js";
import { powerFlatAtZero } from "./powers.js";
import { requireFloat, Span, workingNode } from "./span.js";

type Finish<Result> = (moments: { variance: Node; mean: Node }, toTensor: (reduced: Node) => Tensor) => Result;

/** The sum of the squared deviations of `x` from `centre`, and by how much it exceeds that from the mean. */
function squaresAround(x: Node, centre: Node, span: Span): [squares: Node, excess: Node] {
  const deviations = P.sub(x, span.spread(centre));
  const [squares, total] = [P.square(deviations), deviations].map((terms) => span.reduce("add", terms));
  const excess = P.mul(total, P.div(total, P.fillLike(total, S.max(span.count, 1))));
  return [squares, P.stopGradient(P.pointwise("min", excess, squares))];
}

function inTwoPasses(x: Node, span: Span): Node {
  const [squares, excess] = squaresAround(x, span.mean(x), span);
  return P.sub(squares, P.where(P.lt(squares, Infinity), excess, 0));
}

/** Around the first element at most log2(count) bits cancel, which float64 can spare for a narrower input. */
function inOnePass(x: Node, span: Span): Node {
  const first = span.dims.reduce((part, dim) => P.slice(part, dim, 0, S.min(x.shape[dim], 1)), x);
  return P.reroute(P.sub(...squaresAround(x, span.reduce("add", first), span)), inTwoPasses(x, span));
}

function dispersion<Result>(name: string, finish: Finish<Result>) {
  function measure(input: Tensor, span: Span, correction: number): Result {
    requireFloat(input.dtype);
    const x = workingNode(input, "float64");
    const mean = span.mean(x);
    // To find the first element of a selection would keep it from becoming a mask.
    const isSelection = P.dependsOnValues(span.count);
    const squares = input.dtype === "float64" || isSelection ? inTwoPasses(x, span) : inOnePass(x, span);
    const variance = P.div(squares, P.pointwise("max", P.sub(P.fillLike(mean, span.count), correction), 0));
    return finish({ variance, mean }, (reduced) => span.result(reduced, input.dtype));
  }
  return overloaded(
    defineOperator(
      name,
      [
        param.tensor("input"),
        param.ints("dim").or(null),
        param.flag("unbiased").or(null),
        param.flag("keepdim").or(false),
        param.number("correction").or(null),
      ],
      (input, dim, unbiased, keepdim, correction): Result => {
        if (unbiased !== null && correction !== null) fail("give unbiased or correction, not both", TypeError);
        return measure(input, new Span(input, dim, keepdim), correction ?? Number(unbiased ?? true));
      },
    ),
    defineOperator(
      name,
      [param.tensor("input"), param.flag("unbiased")],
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
