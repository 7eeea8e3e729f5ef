// The greater or lesser of two elements, hard and soft.

import { type Node, P } from "../toolkit/index.js";
import { anyType, binary, floats, scalarOp } from "./define.js";

/** The greater of two elements, or NaN if either is. */
export const maximum = binary("maximum", anyType, (a, b) => P.pointwise(a.dtype === "bool" ? "or" : "max", a, b));
/** The lesser of two elements, or NaN if either is. */
export const minimum = binary("minimum", anyType, (a, b) => P.pointwise(a.dtype === "bool" ? "and" : "min", a, b));

const firstIf = (wins: Node, a: Node, b: Node): Node => P.where(P.or(wins, P.isNotANumber(b)), a, b);

/** The greater of two elements, ignoring NaN. */
export const fmax = binary("fmax", anyType, (a, b) => firstIf(P.le(b, a), a, b));
/** The lesser of two elements, ignoring NaN. */
export const fmin = binary("fmin", anyType, (a, b) => firstIf(P.le(a, b), a, b));

/** `log(exp(input) + exp(other))`, without overflow. */
export const logaddexp = binary("logaddexp", floats, scalarOp("logAddExp"));

const shareOf = (own: Node, other: Node): Node => P.logistic(P.mul(P.lead(own, other), Math.LN2));

const logAddExp2 = P.pointwiseComposite(
  "logaddexp2",
  (a, b) => {
    const rest = P.pointwise("log1p", P.pointwise("exp2", P.neg(P.pointwise("abs", P.lead(a, b)))));
    return P.add(P.pointwise("max", a, b), P.div(rest, Math.LN2));
  },
  (cotangent, _, a, b) => P.mul(cotangent, shareOf(a, b)),
  (cotangent, _, a, b) => P.mul(cotangent, shareOf(b, a)),
);

/** `log2(2 ** input + 2 ** other)`, without overflow. */
export const logaddexp2 = binary("logaddexp2", floats, logAddExp2);
