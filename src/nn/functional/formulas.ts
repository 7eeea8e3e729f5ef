// Formulas on nodes that several files here share. None overflows, in its value or in its derivatives.

import { matmul } from "../../ops/linear/matmul.js";
import { type Node, nodeOf, P, tensorOf } from "../../ops/toolkit/index.js";

export { atLeast, logistic, logLogistic, square } from "../../ops/pointwise/formulas.js";

export const product = (a: Node, b: Node): Node => nodeOf(matmul(tensorOf(a), tensorOf(b)));

/** `x` clamped, with no gradient at the ends. NaN stays. */
export const saturated = (x: Node, low: number, high: number): Node =>
  P.where(P.le(x, low), low, P.where(P.le(high, x), high, x));
