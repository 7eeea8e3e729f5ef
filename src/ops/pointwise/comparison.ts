// Comparisons, and the operators that choose by one.

import { isFloat } from "../../base/dtype.js";
import {
  alike,
  type BoolTensor,
  definePointwise,
  elementwise,
  fail,
  type Node,
  type Operand,
  P,
  param,
  resultType,
  storable,
  type Tensor,
  tensorOf,
} from "../toolkit/index.js";
import { atLeast, atMost } from "./formulas.js";

/** A number is rounded to the tensor's dtype first, so that a float16 made from 0.1 equals 0.1. */
const comparison = (name: string, formula: (a: Node, b: Node) => Node) =>
  definePointwise(name, [param.tensor("input"), param.operand("other")], (input, other): BoolTensor => {
    const [a, b] = alike([input, other], resultType(input, other));
    return tensorOf(formula(a, b));
  });

/** `input == other`. */
export const eq = comparison("eq", P.eq);
/** `input != other`. */
export const ne = comparison("ne", P.ne);
/** `input < other`. */
export const lt = comparison("lt", P.lt);
/** `input <= other`. */
export const le = comparison("le", P.le);
/** `input > other`. */
export const gt = comparison("gt", (a, b) => P.lt(b, a));
/** `input >= other`. */
export const ge = comparison("ge", (a, b) => P.le(b, a));

function clamped(input: Tensor, min: Operand | null, max: Operand | null): Tensor {
  const bounds = [min, max].filter((bound) => bound !== null);
  if (bounds.length === 0) fail("give min, max or both", TypeError);
  const dtype = resultType(input, ...bounds);
  const [raise, lower] = dtype === "bool" ? [P.or, P.and] : [atLeast, atMost];
  return elementwise(
    [input, ...bounds.map((bound) => (isFloat(dtype) ? bound : storable(bound, dtype)))],
    dtype,
    (x, first, last = first) => {
      const raised = min === null ? x : raise(x, first);
      return max === null ? raised : lower(raised, last);
    },
  );
}

/** `input`, but at least `min` and then at most `max`. NaN stays. */
export const clamp = definePointwise(
  "clamp",
  [param.tensor("input"), param.operand("min").or(null), param.operand("max").or(null)],
  clamped,
);

/** `input`, but at least `min`. */
export const clampMin = definePointwise(
  "clampMin",
  [param.tensor("input"), param.operand("min")],
  (input, min): Tensor => clamped(input, min, null),
);

/** `input`, but at most `max`. */
export const clampMax = definePointwise(
  "clampMax",
  [param.tensor("input"), param.operand("max")],
  (input, max): Tensor => clamped(input, null, max),
);

/** 0 where `input` is negative, 1 where it is positive, and `values` where it is 0. */
export const heaviside = definePointwise(
  "heaviside",
  [param.tensor("input"), param.operand("values")],
  (input, values): Tensor =>
    elementwise([input, values], resultType(input, values), (x, atZero) =>
      P.where(P.eq(x, 0), atZero, P.cast(P.lt(0, x), x.dtype)),
    ),
);
