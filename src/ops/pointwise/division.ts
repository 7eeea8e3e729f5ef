// Quotients and remainders. Dividing integers by zero throws.

import { bytesPerElement, isFloat } from "../../base/dtype.js";
import {
  alike,
  checked,
  definePointwise,
  elementwise,
  type Node,
  P,
  param,
  resultType,
  type Tensor,
  tensorOf,
} from "../toolkit/index.js";
import { asFloat, binary, integers, numbers, scalarOp } from "./define.js";
import { magnitude } from "./formulas.js";

type Formula = (a: Node, b: Node) => Node;

const division =
  (onIntegers: P.PointwiseOp, onFloats: Formula): Formula =>
  (a, b) => {
    if (isFloat(a.dtype)) return onFloats(a, b);
    const result = P.pointwise(onIntegers, a, b);
    return P.literalOf(b) ? result : checked(result, P.ne(b, 0), "integer division by zero");
  };

/** Whether truncating left a remainder of the wrong sign for flooring. */
const overshoots = (rest: Node, divisor: Node): Node => P.and(P.ne(rest, 0), P.ne(P.lt(rest, 0), P.lt(divisor, 0)));

/** As in Python, it agrees with the remainder, which `floor(a / b)` does not: 1 over 0.1 is 9. */
function flooredFloatQuotient(a: Node, b: Node): Node {
  const rest = P.pointwise("fmod", a, b);
  const nearlyWhole = P.sub(P.div(P.sub(a, rest), b), P.cast(overshoots(rest, b), a.dtype));
  const quotient = P.where(P.eq(b, 0), P.div(a, b), nearlyWhole);
  return P.pointwise("copysign", P.pointwise("rint", quotient), P.div(a, b));
}

const QUOTIENTS = {
  floor: division("floorDiv", flooredFloatQuotient),
  trunc: division("truncDiv", (a, b) => P.pointwise("trunc", P.div(a, b))),
};

/** `input / other`, as floats. With a `roundingMode` the quotient is whole, and integers stay integers. */
export const div = definePointwise(
  "div",
  [param.operand("input"), param.operand("other"), param.choice("trunc", "floor")("roundingMode").or(null)],
  (input, other, roundingMode): Tensor => {
    const [rule, formula] = roundingMode ? [numbers, QUOTIENTS[roundingMode]] : [asFloat, P.div];
    return elementwise([input, other], rule(resultType(input, other)), formula);
  },
);

/** `input / other`, as floats. */
export const trueDivide = binary("trueDivide", asFloat, P.div);

/** `input / other`, rounded down. */
export const floorDivide = binary("floorDivide", numbers, QUOTIENTS.floor);

const flooredRest = P.pointwiseComposite(
  "remainder",
  (a, b) => {
    const rest = P.pointwise("fmod", a, b);
    return P.where(overshoots(rest, b), P.add(rest, b), rest);
  },
  (cotangent) => cotangent,
  (cotangent, _, a, b) => P.mul(P.neg(cotangent), P.stopGradient(flooredFloatQuotient(a, b))),
);

/** A number is rounded to the tensor's dtype first, so that a float16 made from 0.1 is a multiple of 0.1. */
const leftOver = (name: string, formula: Formula) =>
  definePointwise(name, [param.operand("input"), param.operand("other")], (input, other): Tensor => {
    const dtype = numbers(resultType(input, other));
    return elementwise(alike([input, other], dtype).map(tensorOf), dtype, formula);
  });

/** What `floorDivide` leaves over. It has the sign of `other`. */
export const remainder = leftOver("remainder", division("mod", flooredRest));

/** What a division that truncates leaves over, as `%` does in JavaScript. It has the sign of `input`. */
export const fmod = leftOver("fmod", division("rem", scalarOp("fmod")));

/** Euclid's algorithm, for as many steps as the dtype's worst case takes: two neighbouring Fibonacci numbers. */
function commonDivisor(a: Node, b: Node): Node {
  const GOLDEN_RATIO = (1 + Math.sqrt(5)) / 2;
  for (let steps = Math.ceil((8 * bytesPerElement(a.dtype)) / Math.log2(GOLDEN_RATIO)) + 1; steps > 0; steps--)
    [a, b] = [P.where(P.eq(b, 0), a, b), P.pointwise("rem", a, b)];
  return magnitude(a);
}

/** The greatest common divisor. */
export const gcd = binary("gcd", integers, commonDivisor);

/** The least common multiple. */
export const lcm = binary("lcm", integers, (a, b) =>
  magnitude(P.mul(P.pointwise("truncDiv", a, commonDivisor(a, b)), b)),
);
