// Sums, products, means and counts.

import { isFloat } from "../../base/dtype.js";
import {
  type BoolTensor,
  defineOperator,
  type Node,
  nodeOf,
  P,
  param,
  type Tensor,
  tensorOf,
} from "../toolkit/index.js";
import { floatResultType, OVER_DIMS, Span, totalType, workingNode } from "./span.js";

const WITH_DTYPE = [...OVER_DIMS, param.dtype("dtype").or(null)] as const;

const withoutNaN = (x: Node): Node => (isFloat(x.dtype) ? P.where(P.isNotANumber(x), 0, x) : x);

const total = (name: string, combiner: "add" | "mul") =>
  defineOperator(name, WITH_DTYPE, (input, dim, keepdim, dtype): Tensor => {
    const [span, type] = [new Span(input, dim, keepdim), dtype ?? totalType(input.dtype)];
    return span.result(span.reduce(combiner, workingNode(input, type)), type);
  });

/** The sum over `dim`, or over everything. Integers and booleans add up as `int64`. */
export const sum = total("sum", "add");

/** The product over `dim`, or over everything. Integers and booleans multiply as `int64`. */
export const prod = total("prod", "mul");

/** The sum of the elements that are not NaN. */
export const nansum = defineOperator(
  "nansum",
  WITH_DTYPE,
  (input, dim, keepdim, dtype): Tensor => sum(tensorOf(withoutNaN(nodeOf(input))), dim, keepdim, dtype),
);

/** The mean over `dim`, or over everything. Integers need a float `dtype`. */
export const mean = defineOperator("mean", WITH_DTYPE, (input, dim, keepdim, dtype): Tensor => {
  const [span, type] = [new Span(input, dim, keepdim), floatResultType(input, dtype)];
  return span.result(span.mean(workingNode(input, type)), type);
});

/** The mean of the elements that are not NaN. */
export const nanmean = defineOperator("nanmean", WITH_DTYPE, (input, dim, keepdim, dtype): Tensor => {
  const [span, type] = [new Span(input, dim, keepdim), floatResultType(input, dtype)];
  const x = workingNode(input, type);
  return span.result(P.div(span.reduce("add", withoutNaN(x)), P.cast(span.tally(P.eq(x, x)), x.dtype)), type);
});

const quantifier = (name: string, combiner: "and" | "or") =>
  defineOperator(name, OVER_DIMS, (input, dim, keepdim): BoolTensor => {
    const [truths, type] = [P.cast(nodeOf(input), "bool"), input.dtype === "uint8" ? "uint8" : "bool"] as const;
    // Unlike PyTorch's other reductions, these take an empty list of dimensions at its word.
    if (dim?.length === 0) return tensorOf(P.cast(truths, type));
    const span = new Span(input, dim, keepdim);
    return span.result(span.reduce(combiner, truths), type);
  });

/** Whether some element over `dim` is not zero. The result is `bool`, or `uint8` for a `uint8` input. */
export const any = quantifier("any", "or");

/** Whether no element over `dim` is zero. The result is `bool`, or `uint8` for a `uint8` input. */
export const all = quantifier("all", "and");

/** How many elements over `dim` are not zero. */
export const countNonzero = defineOperator(
  "countNonzero",
  [param.tensor("input"), param.ints("dim").or(null)],
  (input, dim): Tensor => {
    const span = new Span(input, dim);
    return span.result(span.tally(P.cast(nodeOf(input), "bool")));
  },
);
