// Sums and products.

import { type DType, isFloat } from "../../base/dtype.js";
import {
  definePointwise,
  elementwise,
  fail,
  type Node,
  type Operand,
  P,
  param,
  resultType,
  type Tensor,
  weakTypeOf,
} from "../toolkit/index.js";
import { type Guard, unambiguous } from "./ambiguity.js";
import { floats, numbers } from "./define.js";
import { magnitude } from "./formulas.js";

/** A factor takes the dtype of what it scales, so it must not be a fraction where that is whole. */
function requireFactor(name: string, factor: P.Scalar, dtype: DType): void {
  if (isFloat(weakTypeOf(factor)) && !isFloat(dtype))
    fail(`${name} must be a whole number, since the operands are ${dtype}`, TypeError);
}

/** The product may overflow where the sum does not. Half of it then fits, and halving is exact. */
function withScaled(op: "add" | "sub", a: Node, b: Node, scale: Node): Node {
  const sum = P.pointwise(op, a, P.mul(b, scale));
  if (!isFloat(a.dtype) || Math.abs(Number(P.literalOf(scale))) <= 1) return sum;
  const doubled = P.mul(P.pointwise(op, P.mul(a, 0.5), P.mul(b, P.mul(scale, 0.5))), 2);
  return P.reroute(P.where(P.lt(magnitude(sum), Infinity), sum, doubled), sum);
}

function scaledSum(op: "add" | "sub", input: Operand, other: Operand, alpha: P.Scalar, guard: Guard): Tensor {
  const dtype = resultType(input, other);
  requireFactor("alpha", alpha, dtype);
  if (op === "sub" && [input, other].some((operand) => resultType(operand) === "bool"))
    fail("subtraction is not defined for bool; use logicalXor or logicalNot", TypeError);
  const formula = (a: Node, b: Node, scale: Node) =>
    dtype === "bool" ? P.or(a, P.and(b, scale)) : withScaled(op, a, b, scale);
  return guard(elementwise([input, other, alpha], dtype, formula), [input, other, alpha], formula);
}

const PAIR = [param.operand("input"), param.operand("other")] as const;
const TERMS = [...PAIR, param.scalar("alpha").or(1)] as const;

/** `input + alpha * other`. */
export const add = unambiguous((guard) =>
  definePointwise("add", TERMS, (input, other, alpha): Tensor => scaledSum("add", input, other, alpha, guard)),
);

/** `input - alpha * other`. */
export const sub = unambiguous((guard) =>
  definePointwise("sub", TERMS, (input, other, alpha): Tensor => scaledSum("sub", input, other, alpha, guard)),
);

/** `other - alpha * input`. */
export const rsub = unambiguous((guard) =>
  definePointwise("rsub", TERMS, (input, other, alpha): Tensor => scaledSum("sub", other, input, alpha, guard)),
);

const times = (a: Node, b: Node): Node => (a.dtype === "bool" ? P.and(a, b) : P.mul(a, b));

/** `input * other`. */
export const mul = unambiguous((guard) =>
  definePointwise(
    "mul",
    PAIR,
    (input, other): Tensor =>
      guard(elementwise([input, other], resultType(input, other), times), [input, other], times),
  ),
);

const THREE_TENSORS = [
  param.tensor("input"),
  param.tensor("tensor1"),
  param.tensor("tensor2"),
  param.scalar("value").or(1),
] as const;

/** `input + value * tensor1 * tensor2`. */
export const addcmul = definePointwise(
  "addcmul",
  THREE_TENSORS,
  (input, tensor1, tensor2, value): Tensor =>
    elementwise([input, tensor1, tensor2, value], numbers(resultType(input, tensor1, tensor2)), (x, a, b, scale) =>
      P.add(x, P.mul(P.mul(scale, a), b)),
    ),
);

/** `input + value * tensor1 / tensor2`. One of `tensor1` and `tensor2` must hold floats. */
export const addcdiv = definePointwise("addcdiv", THREE_TENSORS, (input, tensor1, tensor2, value): Tensor => {
  floats(resultType(tensor1, tensor2));
  return elementwise([input, tensor1, tensor2, value], resultType(input, tensor1, tensor2), (x, a, b, scale) =>
    P.add(x, P.div(P.mul(scale, a), b)),
  );
});

/** `input + weight * (end - input)`, which is exact at the weights 0 and 1. */
export const lerp = definePointwise(
  "lerp",
  [param.tensor("input"), param.tensor("end"), param.operand("weight")],
  (input, end, weight): Tensor => {
    if (end.dtype !== input.dtype) fail(`end must be ${input.dtype} as input is, but is ${end.dtype}`, TypeError);
    return elementwise([input, end, weight], floats(input.dtype), (from, to, share) => {
      const isNearStart = P.lt(magnitude(share), 0.5);
      return P.add(
        P.where(isNearStart, from, to),
        P.mul(P.where(isNearStart, share, P.sub(share, 1)), P.sub(to, from)),
      );
    });
  },
);
