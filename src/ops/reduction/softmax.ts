// Sums of exponentials. The formulas of `softmax` and `logSoftmax` are in `composites/softmax.ts`.

import type { Along } from "../../composites/softmax.js";
import * as composites from "../../composites/softmax.js";
import { defineOperator, floatTypeFor, type Node, nodeOf, P, param, type Tensor, tensorOf } from "../toolkit/index.js";
import { floatResultType, OVER_DIMS, Span, workingNode } from "./span.js";

const exp = (x: Node): Node => P.pointwise("exp", x);
const log = (x: Node): Node => P.pointwise("log", x);

const normalizing = (name: string, composite: P.CompositeBuilder<Along>) =>
  defineOperator(
    name,
    [param.tensor("input"), param.int("dim"), param.dtype("dtype").or(null)],
    (input, dim, dtype): Tensor => {
      const dims = new Span(input, dim).dims.map((each) => each - input.ndim);
      return tensorOf(composite([P.cast(nodeOf(input), floatResultType(input, dtype))], { dims }));
    },
  );

/** `exp(input)`, scaled to add up to 1 along `dim`. */
export const softmax = normalizing("softmax", composites.softmax);

/** The logarithm of `softmax`, accurate also where that is 0. */
export const logSoftmax = normalizing("logSoftmax", composites.logSoftmax);

/** `log(sum(exp(input)))` over `dim`, without overflow. */
export const logsumexp = defineOperator("logsumexp", OVER_DIMS, (input, dim, keepdim): Tensor => {
  const [span, type] = [new Span(input, dim, keepdim), floatTypeFor(input.dtype)];
  const x = workingNode(input, type);
  const top = P.stopGradient(span.reduce("max", x));
  const shift = P.where(P.eq(P.pointwise("abs", top), Infinity), 0, top);
  return span.result(P.add(log(span.reduce("add", exp(P.sub(x, span.spread(shift))))), shift), type);
});
