// The derivative of each scalar operation, with PyTorch's choices at kinks.

import type { Node } from "../ir/node.js";
import { type Formula, forEachFunction, type UnaryFunction } from "../kernel/unary-functions.js";
import { cosine, digamma, lead, logistic, sign, square } from "./formulas.js";
import {
  add,
  and,
  div,
  eq,
  le,
  lt,
  mul,
  neg,
  type Operand,
  opOf,
  type PointwiseOp,
  pointwise,
  sub,
  where,
} from "./pointwise.js";

type Derivative = (cotangent: Node, node: Node, operand: number) => Node | undefined;

/** From the slopes of a result `y` in each of its operands `a` and `b`. */
const slopes =
  (...slope: ((a: Node, y: Node, b: Node) => Node | undefined)[]): Derivative =>
  (cotangent, node, operand) => {
    const factor = slope[operand]?.(node.operands[0], node, node.operands[1]);
    return factor && mul(cotangent, factor);
  };

function evaluate(formula: Formula<UnaryFunction>, y: Node): Operand {
  if (typeof formula !== "object") return formula === "x" ? y.operands[0] : formula === "y" ? y : formula;
  const [op, ...parts] = formula;
  const operands = parts.map((part) => evaluate(part, y));
  return op === "digamma" ? digamma(operands[0] as Node) : pointwise(op, ...operands);
}

const OF_UNARY_FUNCTIONS = forEachFunction(
  (definition): Derivative =>
    (cotangent, y) => {
      if ("inverseSlope" in definition) return div(cotangent, evaluate(definition.inverseSlope, y));
      return definition.slope === null ? undefined : mul(cotangent, evaluate(definition.slope, y));
    },
);

/** `a / (a² + b²)`, taken to be 0 at the origin. */
function overSquaredRadius(a: Node, b: Node): Node {
  const sum = add(square(a), square(b));
  return div(a, where(eq(sum, 0), Infinity, sum));
}

/** Ties share the gradient evenly. */
const extreme =
  (loses: (own: Node, other: Node) => Node): Derivative =>
  (cotangent, { operands }, operand) => {
    const [own, other] = [operands[operand], operands[1 - operand]];
    return where(loses(own, other), 0, where(eq(own, other), mul(cotangent, 0.5), cotangent));
  };

/** For what gives no float. */
const none: Derivative = () => undefined;

export const DERIVATIVES: Record<PointwiseOp, Derivative> = {
  ...OF_UNARY_FUNCTIONS,
  neg: (cotangent) => neg(cotangent),
  add: (cotangent) => cotangent,
  sub: (cotangent, _, operand) => (operand === 0 ? cotangent : neg(cotangent)),
  mul: (cotangent, { operands }, operand) => mul(cotangent, operands[1 - operand]),
  div: (cotangent, y, operand) =>
    operand === 0 ? div(cotangent, y.operands[1]) : mul(neg(cotangent), div(y, y.operands[1])),
  where: (cotangent, { operands: [condition] }, operand) =>
    operand === 1 ? where(condition, cotangent, 0) : where(condition, 0, cotangent),
  max: extreme((own, other) => lt(own, other)),
  min: extreme((own, other) => lt(other, own)),
  abs: slopes((x) => sign(x)),
  pow: (cotangent, y, operand) => {
    const [a, b] = y.operands;
    if (operand === 1) return mul(cotangent, where(and(eq(a, 0), le(0, b)), 0, mul(y, pointwise("log", a))));
    // Neither the slope nor the cotangent need be finite where the power is constant.
    const unlessConstant = (x: Node) => where(eq(b, 0), 0, x);
    return unlessConstant(mul(cotangent, unlessConstant(mul(b, pointwise("pow", a, sub(b, 1))))));
  },
  atan2: slopes(
    (a, _, b) => overSquaredRadius(b, a),
    (a, _, b) => neg(overSquaredRadius(a, b)),
  ),
  hypot: slopes(
    (a, _, b) => cosine(a, b),
    (a, _, b) => cosine(b, a),
  ),
  logAddExp: slopes(
    (a, _, b) => logistic(lead(a, b)),
    (a, _, b) => logistic(lead(b, a)),
  ),
  fmod: (cotangent, { operands: [a, b] }, operand) =>
    operand === 0 ? cotangent : mul(neg(cotangent), pointwise("trunc", div(a, b))),
  copysign: slopes((a, y) => where(eq(a, 0), 0, div(y, a))),
  eq: none,
  ne: none,
  lt: none,
  le: none,
  and: none,
  or: none,
  xor: none,
  not: none,
  floorDiv: none,
  mod: none,
  truncDiv: none,
  rem: none,
  intPow: none,
  shiftLeft: none,
  shiftRight: none,
  bitCount: none,
};

const STEP_FUNCTIONS: Partial<Record<PointwiseOp, boolean>> = forEachFunction(
  (definition) => "slope" in definition && definition.slope === null,
);

/** Whether `node` rounds floats, as `floor` does. */
export const isStepFunction = (node: Node): boolean => STEP_FUNCTIONS[opOf(node) as PointwiseOp] === true;
