// The derivative of each scalar operation, with PyTorch's choices at kinks.

import type { Node } from "../ir/node.js";
import { digamma, lead, logistic, sign, square } from "./formulas.js";
import { add, and, div, eq, le, lt, mul, neg, type PointwiseOp, pointwise, sub, where } from "./pointwise.js";

type Derivative = (cotangent: Node, node: Node, operand: number) => Node | undefined;

/** From the slopes of a result `y` in each of its operands `a` and `b`. */
const slopes =
  (...slope: ((a: Node, y: Node, b: Node) => Node | undefined)[]): Derivative =>
  (cotangent, node, operand) => {
    const factor = slope[operand]?.(node.operands[0], node, node.operands[1]);
    return factor && mul(cotangent, factor);
  };

/** From the reciprocal of the slope. */
const over =
  (divisor: (x: Node, y: Node) => Node): Derivative =>
  (cotangent, node) =>
    div(cotangent, divisor(node.operands[0], node));

const sqrt = (x: Node): Node => pointwise("sqrt", x);
const gaussian = (x: Node, scale: number): Node => mul(pointwise("exp", neg(square(x))), scale / Math.sqrt(Math.PI));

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

/** For a step function, and for what gives no float. */
const none: Derivative = () => undefined;

export const DERIVATIVES: Record<PointwiseOp, Derivative> = {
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
  sqrt: over((_, y) => mul(y, 2)),
  exp: slopes((_, y) => y),
  exp2: slopes((_, y) => mul(y, Math.LN2)),
  expm1: slopes((x) => pointwise("exp", x)),
  log: over((x) => x),
  log2: over((x) => mul(x, Math.LN2)),
  log10: over((x) => mul(x, Math.LN10)),
  log1p: over((x) => add(x, 1)),
  sin: slopes((x) => pointwise("cos", x)),
  cos: slopes((x) => neg(pointwise("sin", x))),
  tan: slopes((_, y) => add(square(y), 1)),
  asin: over((x) => sqrt(sub(1, square(x)))),
  acos: over((x) => neg(sqrt(sub(1, square(x))))),
  atan: over((x) => add(square(x), 1)),
  sinh: slopes((x) => pointwise("cosh", x)),
  cosh: slopes((x) => pointwise("sinh", x)),
  tanh: slopes((_, y) => sub(1, square(y))),
  asinh: over((x) => sqrt(add(square(x), 1))),
  acosh: over((x) => sqrt(sub(square(x), 1))),
  atanh: over((x) => sub(1, square(x))),
  erf: slopes((x) => gaussian(x, 2)),
  erfc: slopes((x) => gaussian(x, -2)),
  lgamma: slopes((x) => digamma(x)),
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
    (a, y) => div(a, y),
    (_, y, b) => div(b, y),
  ),
  logAddExp: slopes(
    (a, _, b) => logistic(lead(a, b)),
    (a, _, b) => logistic(lead(b, a)),
  ),
  fmod: (cotangent, { operands: [a, b] }, operand) =>
    operand === 0 ? cotangent : mul(neg(cotangent), pointwise("trunc", div(a, b))),
  copysign: slopes((a, y) => where(eq(a, 0), 0, div(y, a))),
  floor: none,
  ceil: none,
  trunc: none,
  rint: none,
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
