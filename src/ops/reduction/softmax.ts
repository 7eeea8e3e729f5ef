// Sums of exponentials. Each first takes away the greatest element, so that none overflows.

import { defineOperator, floatTypeFor, type Node, P, p, type Tensor, tensorOf } from "../toolkit/index.js";
import { floatResultType, OVER_DIMS, Span, workingNode } from "./span.js";

const exp = (x: Node): Node => P.pointwise("exp", x);
const log = (x: Node): Node => P.pointwise("log", x);

/** No result depends on what is taken away, so it needs no gradient. */
const greatest = (x: Node, span: Span): Node => P.stopGradient(span.reduce("max", x));

const normalizing = (name: string, formula: (shifted: Node, span: Span) => Node) =>
  defineOperator(name, [p.tensor("input"), p.int("dim"), p.dtype("dtype").or(null)], (input, dim, dtype): Tensor => {
    const [span, type] = [new Span(input, dim), floatResultType(input, dtype)];
    const x = workingNode(input, type);
    return tensorOf(P.cast(formula(P.sub(x, span.spread(greatest(x, span))), span), type));
  });

/** `exp(input)`, scaled to add up to 1 along `dim`. */
export const softmax = normalizing("softmax", (x, span) =>
  // One division for each row, as in PyTorch. The sum is at least 1, so its reciprocal is safe.
  P.mul(exp(x), span.spread(P.div(1, span.reduce("add", exp(x))))),
);

/** The logarithm of `softmax`, accurate also where that is 0. */
export const logSoftmax = normalizing("logSoftmax", (x, span) =>
  P.sub(x, span.spread(log(span.reduce("add", exp(x))))),
);

/** `log(sum(exp(input)))` over `dim`, without overflow. */
export const logsumexp = defineOperator("logsumexp", OVER_DIMS, (input, dim, keepdim): Tensor => {
  const [span, type] = [new Span(input, dim, keepdim), floatTypeFor(input.dtype)];
  const x = workingNode(input, type);
  const top = greatest(x, span);
  const shift = P.where(P.eq(P.pointwise("abs", top), Infinity), 0, top);
  return span.result(P.add(log(span.reduce("add", exp(P.sub(x, span.spread(shift))))), shift), type);
});
