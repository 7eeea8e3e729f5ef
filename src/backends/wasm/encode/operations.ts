// Selects instructions for the low IR's operations. One that has none becomes a formula, runs lane by lane, or is
// left to JavaScript.

import { range } from "../../../base/arrays.js";
import { apply, cast, constant, INT32, INT64, shuffle, typeOf } from "../../../codegen/low/expressions.js";
import type { Element, Expression, Op, Type } from "../../../codegen/low/ir.js";
import { isFloatElement } from "../../../codegen/low/ir.js";
import { formulaFor } from "./formulas.js";
import { OPCODES } from "./opcodes.js";
import {
  extracted,
  instruction,
  isWide,
  packed,
  retyped,
  type Selection,
  scalarTypeOf,
  shapeOf,
  shuffleWords,
  signOf,
  unpacked,
  wrapped,
} from "./values.js";

export type Apply = Extract<Expression, { kind: "apply" }>;

/** Where WebAssembly has another name. */
const NAMES: Partial<Record<Op, string>> = {
  rint: "nearest",
  bitCount: "popcnt",
  quotient: "div_u",
  remainder: "rem_u",
};
const LOGICAL: Partial<Record<Op, Op>> = { add: "or", sub: "xor", mul: "and" };
const OVERFLOWING: readonly Op[] = ["add", "sub", "mul", "neg", "abs", "not", "shl"];

/** The lanes of a conversion that has no instruction, or of any other such operation. */
function scalarized(s: Selection, { op, type, operands }: Apply): Expression {
  const [vectors, lanes] = [operands.map((operand) => s.hold(operand)), range(type.lanes)];
  const inLane = (lane: number): Expression => {
    const scalars = vectors.map((vector) => extracted(vector, lane));
    return { kind: "apply", op, type: typeOf(type.element), operands: scalars };
  };
  return shuffle(lanes.map(inLane), lanes);
}

function castScalar(value: Expression, type: Type): Expression {
  const from = value.type.element;
  const [source, target] = [scalarTypeOf(from), scalarTypeOf(type.element)];
  const by = (name: string): Expression => instruction(`${target}.${name}`, type, [value]);
  if (isFloatElement(type.element)) {
    if (isFloatElement(from)) return by(isWide(from) ? "demote_f64" : "promote_f32");
    return by(`convert_${source}_${signOf(from)}`);
  }
  if (isFloatElement(from)) return cast(instruction(`i64.trunc_sat_${source}_s`, INT64, [value]), type.element);
  if (source === target) return wrapped(retyped(value, type));
  return isWide(from) ? wrapped(by("wrap_i64")) : by(`extend_i32_${signOf(from)}`);
}

function castVector(s: Selection, value: Expression, type: Type): Expression | undefined {
  const [from, to] = [value.type.element, type.element];
  if (from === "bool") return instruction("v128.and", type, [value, constant(1, type)]);
  if (isFloatElement(from) ? !isFloatElement(to) : isWide(from) && isFloatElement(to)) return undefined;
  if (isWide(to) && !isWide(from)) {
    const name = isFloatElement(from)
      ? "promote_low_f32x4"
      : `${isFloatElement(to) ? "convert" : "extend"}_low_i32x4_${signOf(from)}`;
    return instruction(`${shapeOf(type)}.${name}`, type, [packed(s, value)]);
  }
  if (isFloatElement(from)) return unpacked(s, instruction("f32x4.demote_f64x2_zero", type, [value]), type);
  if (isFloatElement(to)) return instruction(`f32x4.convert_i32x4_${signOf(from)}`, type, [value]);
  return wrapped(isWide(from) === isWide(to) ? retyped(value, type) : shuffleWords(s, type, [value], [0, 0, 2, 2]));
}

/** WebAssembly's own `min` and `max` of vectors take x86 eight instructions. This gives `b` if either is NaN. */
function extreme(s: Selection, op: "min" | "max", { type, operands }: Apply): Expression {
  const [a, b] = operands.map((operand) => s.hold(operand));
  // All ones are a NaN too.
  return instruction("v128.or", type, [instruction(`${shapeOf(type)}.p${op}`, type, [b, a]), apply("ne", a, a)]);
}

/** Vectors shift all their lanes by one count. */
function shiftVector({ op, type, operands: [value, count] }: Apply): Expression | undefined {
  if (count.kind !== "constant" && count.kind !== "splat") return undefined;
  const name = op === "shl" ? op : `shr_${signOf(type.element)}`;
  return wrapped(instruction(`${shapeOf(type)}.${name}`, type, [value, cast(extracted(count, 0), INT32.element)]));
}

function byName(op: Op, { type, operands }: Apply): Expression | undefined {
  const given = operands[0].type;
  const name = NAMES[op] ?? op;
  const own = `${shapeOf(given)}.${name}`;
  const candidates = [own, `${own}_${signOf(given.element)}`, ...(given.lanes > 1 ? [`v128.${name}`] : [])];
  const mnemonic = candidates.find((candidate) => OPCODES.has(candidate));
  if (mnemonic === undefined) return undefined;
  const result = instruction(mnemonic, type, operands);
  return OVERFLOWING.includes(op) ? wrapped(result) : result;
}

const reinterpreted = (value: Expression, from: Element, type: Type): Expression =>
  type.lanes > 1 || isFloatElement(from) === isFloatElement(type.element)
    ? retyped(value, type)
    : instruction(`${scalarTypeOf(type.element)}.reinterpret_${scalarTypeOf(from)}`, type, [value]);

function byInstruction(s: Selection, expression: Apply): Expression | undefined {
  const { op, type, operands } = expression;
  const [a, b, c] = operands;
  const isVector = type.lanes > 1;
  switch (op) {
    case "where":
      // A choice of bits takes x86 three instructions.
      if (isVector && Object.is(s.known(c.kind === "splat" ? c.operands[0] : c), 0))
        return instruction("v128.and", type, [b, a]);
      return instruction(isVector ? "v128.bitselect" : "select", type, [b, c, a]);
    case "cast":
      if (type.element === "bool") return apply("ne", a, 0);
      return isVector ? castVector(s, a, type) : castScalar(a, type);
    case "bitcast":
      return reinterpreted(a, a.type.element, type);
    case "fma":
      return isVector && s.hasFma ? instruction(`${shapeOf(type)}.relaxed_madd`, type, operands) : undefined;
    case "min":
    case "max":
      return isVector && isFloatElement(type.element) ? extreme(s, op, expression) : byName(op, expression);
    case "shl":
    case "shr":
      return isVector ? shiftVector(expression) : byName(op, expression);
    case "rem":
      // The instruction of that name traps.
      return undefined;
    case "neg":
    case "abs":
      return type.element === "bool" ? a : byName(op, expression);
    default:
      return byName((type.element === "bool" && LOGICAL[op]) || op, expression);
  }
}

/** A scalar `where` that gets here evaluates both of its operands. */
export function selectOperation(s: Selection, expression: Apply): Expression {
  const selected = byInstruction(s, expression);
  if (selected) return selected;
  const formula = formulaFor(expression.op, expression.type);
  return formula ? formula(...expression.operands.map((operand) => s.hold(operand))) : scalarized(s, expression);
}
