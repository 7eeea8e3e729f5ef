// JavaScript can't tell `128.0` from `128`. A whole number counts as an int, so where Python's float would have given
// other values, the call throws.

import { bytesPerElement, integerRange, isInteger } from "../../base/dtype.js";
import { alike, checked, type Node, nodeOf, type Operand, P, Tensor, tensorOf } from "../toolkit/index.js";

const CURES = "call float() on the tensor first, or pass a bigint to compute in integers";

const isNumber = (operand: Operand): boolean =>
  !(operand instanceof Tensor) && typeof operand !== "bigint" && typeof operand !== "boolean";

/** Gives `result`, which is `formula` of the `operands`. It is the first two of them that may be numbers. */
export type Guard = (result: Tensor, operands: readonly Operand[], formula: (...floats: Node[]) => Node) => Tensor;

const refuseWraps: Guard = (result, operands, formula) => {
  const { dtype } = result;
  if (!isInteger(dtype) || bytesPerElement(dtype) > 2 || !operands.slice(0, 2).some(isNumber)) return result;
  const [least, greatest] = integerRange(dtype).map(Number);
  const real = formula(...alike(operands, "float32"));
  const fits = P.and(P.lt(least - 0.5, real), P.lt(real, greatest + 0.5));
  return tensorOf(checked(nodeOf(result), fits, `a result does not fit in ${dtype}; ${CURES}`));
};

/** The integer `power`, unless a number had a negative exponent, which gives 0 in integers. */
export function refuseFractions(power: Tensor, base: Operand, exponent: Operand): Tensor {
  if (!isInteger(power.dtype) || !isNumber(base) || !(exponent instanceof Tensor)) return power;
  const [a, b] = alike([base, exponent], "int64");
  const isWhole = P.or(P.le(0, b), P.eq(P.pointwise("abs", a), 1));
  return tensorOf(checked(nodeOf(power), isWhole, `a number has a negative integer exponent; ${CURES}`));
}

const wrappingForms = new WeakMap<object, unknown>();

/** The operator that `define` makes with a guard against wrapping around. */
export function unambiguous<Operator extends object>(define: (guard: Guard) => Operator): Operator {
  const operator = define(refuseWraps);
  wrappingForms.set(
    operator,
    define((result) => result),
  );
  return operator;
}

/** `operator` without that guard, for its in-place form: there Python refuses a float, so a number is an int. */
export const wrappingFormOf = <Operator extends object>(operator: Operator): Operator =>
  (wrappingForms.get(operator) as Operator | undefined) ?? operator;
