// The shapes that most pointwise operators have, and the rules for their dtypes.

import { type DType, isFloat, isInteger } from "../../base/dtype.js";
import {
  definePointwise,
  elementwise,
  fail,
  floatTypeFor,
  type Node,
  P,
  param,
  resultType,
  type Tensor,
} from "../toolkit/index.js";

/** From the common dtype of the operands to the dtype that is computed in. Throws for one that is not allowed. */
export type TypeRule = (dtype: DType) => DType;

const only =
  (kinds: string, allows: (dtype: DType) => boolean): TypeRule =>
  (dtype) =>
    allows(dtype) ? dtype : fail(`the operands must be ${kinds}, but are ${dtype}`, TypeError);

export const anyType: TypeRule = (dtype) => dtype;
export const asBool: TypeRule = () => "bool";
export const asFloat: TypeRule = floatTypeFor;
export const numbers = only("integers or floats", (dtype) => dtype !== "bool");
export const floats = only("floats", isFloat);
export const integers = only("integers", isInteger);
export const bits = only("integers or bool", (dtype) => !isFloat(dtype));

/** Accepted for ported code. A copy returns as soon as it safely can, whatever this says. */
export const NON_BLOCKING = param.flag("nonBlocking").or(false);

export const unary = <Result extends Tensor = Tensor>(name: string, rule: TypeRule, formula: (x: Node) => Node) =>
  definePointwise(
    name,
    [param.tensor("input")],
    (input): Result => elementwise([input], rule(input.dtype), formula) as Result,
  );

export const binary = <Result extends Tensor = Tensor>(
  name: string,
  rule: TypeRule,
  formula: (a: Node, b: Node) => Node,
) =>
  definePointwise(
    name,
    [param.operand("input"), param.operand("other")],
    (input, other): Result => elementwise([input, other], rule(resultType(input, other)), formula) as Result,
  );

/** The formula that is one scalar operation. */
export const scalarOp =
  (op: P.PointwiseOp) =>
  (...operands: Node[]): Node =>
    P.pointwise(op, ...operands);
