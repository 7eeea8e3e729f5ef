// Sums of exponentials. Each first takes away the greatest element, so that none overflows.

import type { DType } from "../../base/dtype.js";
import { asRounded } from "../pointwise/formulas.js";
import { defineOperator, floatTypeFor, type Node, P, p, type Tensor, tensorOf } from "../toolkit/index.js";
import { floatResultType, OVER_DIMS, Span, workingNode } from "./span.js";

const exp = (x: Node): Node => P.pointwise("exp", x);
const log = (x: Node): Node => P.pointwise("log", x);

interface Along {
  /** Counted from the end. A 0-d operand has none. */
  readonly dims: readonly number[];
  /** That of the result. */
  readonly dtype: DType;
}

/** The combination of each row of `x`, repeated along that row. */
function acrossRows(combiner: "add" | "max", x: Node, along: Along, finish = (total: Node) => total): Node {
  const dims = along.dims.map((dim) => dim + x.shape.length);
  return P.broadcastAlong(finish(P.reduce(combiner, x, dims)), x.shape, dims);
}

/** No result depends on what is taken away, so it needs no gradient. */
const shifted = (x: Node, along: Along): Node => P.sub(x, acrossRows("max", x, along, P.stopGradient));

const shares = P.defineComposite<Along>({
  name: "softmax",
  takesBatches: true,
  decompose([x], along) {
    const powers = exp(shifted(x, along));
    // One division for each row, as in PyTorch. The sum is at least 1, so its reciprocal is safe.
    const scale = acrossRows("add", powers, along, (sum) => P.div(1, sum));
    return asRounded(P.mul(powers, scale), along.dtype);
  },
  gradient: (cotangent, y) => P.mul(y, P.sub(cotangent, acrossRows("add", P.mul(cotangent, y), y.attributes))),
});

const normalizing = (name: string, formula: (x: Node, along: Along) => Node) =>
  defineOperator(name, [p.tensor("input"), p.int("dim"), p.dtype("dtype").or(null)], (input, dim, dtype): Tensor => {
    const [dims, type] = [new Span(input, dim).dims.map((each) => each - input.ndim), floatResultType(input, dtype)];
    return tensorOf(P.cast(formula(workingNode(input, type), { dims, dtype: type }), type));
  });

/** `exp(input)`, scaled to add up to 1 along `dim`. */
export const softmax = normalizing("softmax", (x, along) => shares([x], along));

/** The logarithm of `softmax`, accurate also where that is 0. */
export const logSoftmax = normalizing("logSoftmax", (x, along) =>
  P.sub(shifted(x, along), acrossRows("add", exp(shifted(x, along)), along, log)),
);

/** `log(sum(exp(input)))` over `dim`, without overflow. */
export const logsumexp = defineOperator("logsumexp", OVER_DIMS, (input, dim, keepdim): Tensor => {
  const [span, type] = [new Span(input, dim, keepdim), floatTypeFor(input.dtype)];
  const x = workingNode(input, type);
  const top = P.stopGradient(span.reduce("max", x));
  const shift = P.where(P.eq(P.pointwise("abs", top), Infinity), 0, top);
  return span.result(P.add(log(span.reduce("add", exp(P.sub(x, span.spread(shift))))), shift), type);
});
