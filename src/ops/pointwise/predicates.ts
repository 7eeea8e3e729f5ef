// Questions about each element, and about whole tensors.

import { isFloat } from "../../base/dtype.js";
import { dataOf } from "../../frontend/operator/reading.js";
import { all } from "../reduction/reductions.js";
import {
  type BoolTensor,
  decide,
  defineDirect,
  definePointwise,
  elementwise,
  fail,
  type Node,
  P,
  param,
  S,
  type Tensor,
} from "../toolkit/index.js";
import { eq } from "./comparison.js";
import { anyType, unary } from "./define.js";
import { isInfinite, magnitude } from "./formulas.js";

/** A question that has the one answer `otherwise` for all integers. */
const aboutFloats = (name: string, formula: (x: Node) => Node, otherwise = false) =>
  unary<BoolTensor>(name, anyType, (x) => (isFloat(x.dtype) ? formula(x) : P.fillLike(x, otherwise, "bool")));

const isBounded = (x: Node): Node => P.lt(magnitude(x), Infinity);

/** Whether each element is NaN. */
export const isnan = aboutFloats("isnan", P.isNotANumber);
/** Whether each element is infinite. */
export const isinf = aboutFloats("isinf", isInfinite);
/** Whether each element is `Infinity`. */
export const isposinf = aboutFloats("isposinf", (x) => P.eq(x, Infinity));
/** Whether each element is `-Infinity`. */
export const isneginf = aboutFloats("isneginf", (x) => P.eq(x, -Infinity));
/** Whether each element is neither infinite nor NaN. */
export const isfinite = aboutFloats("isfinite", isBounded, true);
/** Whether each element is negative, which -0 is too. */
export const signbit = unary<BoolTensor>("signbit", anyType, (x) =>
  P.lt(isFloat(x.dtype) ? P.pointwise("copysign", 1, x) : x, 0),
);

const CLOSENESS = [
  param.tensor("input"),
  param.tensor("other"),
  param.number("rtol").or(1e-5),
  param.number("atol").or(1e-8),
  param.flag("equalNan").or(false),
] as const;

/** Whether `|input - other| <= atol + rtol * |other|`, for each element. An infinity is close to itself alone. */
export const isclose = definePointwise("isclose", CLOSENESS, (input, other, rtol, atol, equalNan): BoolTensor => {
  if (input.dtype !== other.dtype) fail(`input is ${input.dtype}, but other is ${other.dtype}`, TypeError);
  if (rtol < 0 || atol < 0) fail(`rtol and atol can't be negative, but are ${rtol} and ${atol}`, RangeError);
  return elementwise([input, other], isFloat(input.dtype) ? input.dtype : "float64", (a, b) => {
    const error = magnitude(P.sub(a, b));
    const isNear = P.and(isBounded(error), P.le(error, P.add(atol, P.mul(rtol, magnitude(b)))));
    const isSame = equalNan ? P.or(P.eq(a, b), P.and(P.isNotANumber(a), P.isNotANumber(b))) : P.eq(a, b);
    return P.or(isSame, isNear);
  });
});

const holdsEverywhere = (condition: Tensor): boolean => dataOf(all(condition))[0] !== 0;

/** Whether `isclose` holds for every element. It reads the answer, which `jit` can't: there, use `isclose(…).all()`. */
export const allclose = defineDirect("allclose", CLOSENESS, (input, other, rtol, atol, equalNan): boolean =>
  holdsEverywhere(isclose(input, other, rtol, atol, equalNan)),
);

/** Whether the shapes and all elements are equal. It reads the answer, which `jit` can't: there, use `eq(…).all()`. */
export const equal = defineDirect(
  "equal",
  [param.tensor("input"), param.tensor("other")],
  (input, other): boolean =>
    input.ndim === other.ndim &&
    input.sizes.every((size, dim) => decide(S.eq(size, other.sizes[dim]))) &&
    holdsEverywhere(eq(input, other)),
);
