// The operations that WebAssembly has no instruction for, in terms of those that it has and of imported functions.

import { sameFor } from "../../../base/arrays.js";
import { subroutine } from "../../../codegen/low/builder.js";
import {
  add,
  apply,
  call,
  cast,
  constant,
  extract,
  mul,
  splat,
  sub,
  typeOf,
  type Value,
  variable,
  where,
} from "../../../codegen/low/expressions.js";
import type { Expression, Op, Subroutine, Type } from "../../../codegen/low/ir.js";
import { elementary } from "../../../codegen/math/elementary.js";
import { decodeHalf, encodeHalf, roundToBfloat16 } from "../../../codegen/math/halves.js";
import { philox } from "../../../codegen/math/philox.js";
import { bitsIn, instruction } from "./values.js";

/** Its operands may be used more than once. */
type Formula = (...operands: Expression[]) => Expression;

const FLOAT64 = typeOf("float64");

/** The module of the imports that `Math` lacks. Only the thread that has loaded the library has them. */
export const LIBRARY = "library";

/** A function of JavaScript, whose result is rounded once more if it is for a float32. */
const imported =
  (path: string): Formula =>
  (...operands) => {
    const wide = operands.map((operand) => cast(operand, "float64"));
    return cast(instruction("call", FLOAT64, wide, [path]), operands[0].type.element);
  };

const is = (a: Expression, b: Value): Expression => apply("eq", a, b);
const isNegative = (a: Expression): Expression => apply("lt", a, 0);

const isShiftInRange = (count: Expression): Expression =>
  apply("and", apply("le", 0, count), apply("lt", count, bitsIn(count.type.element)));

/** The instructions trap at a divisor of 0, and at the least integer over -1. */
const divided = (name: "div_s" | "rem_s", a: Expression, b: Expression, byMinusOne: Value): Expression =>
  where(
    is(b, 0),
    0,
    where(is(b, -1), byMinusOne, instruction(`i${Math.max(32, bitsIn(a.type.element))}.${name}`, a.type, [a, b])),
  );

/** Whether a division that truncates has rounded up. */
const roundsUp = (a: Expression, b: Expression): Expression =>
  apply("and", apply("ne", apply("rem", a, b), 0), apply("ne", isNegative(a), isNegative(b)));

function integerPower(type: Type): Subroutine {
  const [base, exponent] = [variable("base", type), variable("exponent", type)];
  return subroutine(`power_${type.element}`, [base, exponent], type, (b) => {
    const [power, square] = [b.mutable("power", constant(1, type)), b.mutable("square", base)];
    const bits = b.mutable("bits", where(isNegative(exponent), apply("and", exponent, 1), exponent));
    b.while(apply("ne", bits, 0), () => {
      b.if(is(apply("and", bits, 1), 1), () => b.assign(power, apply("mul", power, square)));
      b.assign(square, apply("mul", square, square));
      b.assign(bits, apply("shr", bits, 1));
    });
    return where(apply("and", isNegative(exponent), apply("ne", apply("abs", base), 1)), 0, power);
  });
}

/** One lane of a subroutine on vectors. */
const inOneLane = (callee: Subroutine, ...operands: Expression[]): Expression =>
  extract(call(callee, ...operands.map((operand) => splat(operand, callee.result?.lanes as number))), 0);

const FOR_ANY_LANES: Partial<Record<Op, Formula>> = {
  neg: (a) => apply("sub", 0, a),
  abs: (a) => where(isNegative(a), apply("neg", a), a),
  not: (a) => apply("xor", a, { bool: 1, uint8: 255 }[a.type.element as string] ?? -1),
  max: (a, b) => where(apply("lt", b, a), a, b),
  min: (a, b) => where(apply("lt", a, b), a, b),
  fma: (a, b, c) => add(mul(a, b), c),
  shiftLeft: (a, b) => where(isShiftInRange(b), apply("shl", a, b), 0),
  shiftRight: (a, b) => where(isShiftInRange(b), apply("shr", a, b), apply("neg", cast(isNegative(a), a.type.element))),
  roundToFloat16: (a) => call(decodeHalf("float16", a.type.lanes), call(encodeHalf("float16", a.type.lanes), a)),
  roundToBfloat16: (a) => call(roundToBfloat16(a.type.lanes), a),
};

const FOR_SCALARS: Partial<Record<Op, Formula>> = {
  truncDiv: (a, b) => divided("div_s", a, b, apply("neg", a)),
  rem: (a, b) => divided("rem_s", a, b, 0),
  floorDiv: (a, b) => sub(apply("truncDiv", a, b), cast(roundsUp(a, b), a.type.element)),
  mod: (a, b) => add(apply("rem", a, b), where(roundsUp(a, b), b, 0)),
  intPow: (a, b) => call(integerPower(a.type), a, b),
  uniform: (...operands) => inOneLane(philox(2), ...operands),
  exp2: (a) => imported("Math.pow")(constant(2, a.type), a),
  // JavaScript gives NaN for `1 ** NaN` and `(±1) ** Infinity`.
  pow(a, b) {
    const isOne = apply("or", is(a, 1), apply("and", is(a, -1), is(apply("abs", b), Infinity)));
    return where(isOne, 1, imported("Math.pow")(a, b));
  },
  // Equal operands are set apart because two infinities can't be subtracted.
  logAddExp(a, b) {
    const gap = where(is(a, b), 0, apply("neg", apply("abs", sub(a, b))));
    return add(apply("max", a, b), apply("log1p", apply("exp", gap)));
  },
  erf: (a) =>
    a.type.element === "float32"
      ? inOneLane(elementary("erf", typeOf("float32", 4), { hasFma: false, hasScale: false }), a)
      : imported(`${LIBRARY}.erf`)(a),
};

const IN_LIBRARY: Partial<Record<Op, string>> = sameFor(["erfc", "lgamma", "fmod"], LIBRARY);

/** Every operation on scalars has an instruction or a formula. What is left has the name of a function of `Math`. */
export function formulaFor(op: Op, { lanes }: Type): Formula | undefined {
  if (lanes > 1) return FOR_ANY_LANES[op];
  return FOR_ANY_LANES[op] ?? FOR_SCALARS[op] ?? imported(`${IN_LIBRARY[op] ?? "Math"}.${op}`);
}
