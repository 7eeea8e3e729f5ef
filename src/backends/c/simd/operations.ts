// The low IR's arithmetic on whole vectors.

import { InternalError } from "../../../base/errors.js";
import type { Element, Op } from "../../../codegen/low/ir.js";
import { isFloatElement } from "../../../codegen/low/ir.js";
import { LOGICAL_COMBINERS, ROUNDED_TO } from "../../../kernel/scalar-ops.js";
import { OPERATORS } from "../../c-family/scalar.js";
import { TYPE_NAMES } from "../../c-family/syntax.js";
import { roundHalves } from "./halves.js";
import { bytesOf, integerOf, type Lane, laneOf, packed, type Vectors } from "./vectors.js";

const bitsOf = (type: Element): number => 8 * bytesOf(TYPE_NAMES[type]);

/** Brings a 32-bit lane back into the range of a narrower type. */
function wrap(type: Element, vector: string): string {
  if (type === "uint8") return `(${vector}) & 255`;
  const spareBits = 32 - bitsOf(type);
  return spareBits > 0 ? `(${vector}) << ${spareBits} >> ${spareBits}` : vector;
}

function cast(v: Vectors, vector: string, from: Element, to: Element): string {
  if (to === "bool") return `${vector} != 0`;
  if (from === "bool") return v.convert(`${vector} & 1`, "i32", laneOf(to));
  if (isFloatElement(from) && !isFloatElement(to))
    return wrap(to, v.convert(v.convert(vector, laneOf(from), "i64"), "i64", laneOf(to)));
  return wrap(to, v.convert(vector, laneOf(from), laneOf(to)));
}

function extreme(v: Vectors, op: "max" | "min", type: Element, operands: readonly string[]): string {
  const lane = laneOf(type);
  return v.call(op, lane, operands, () => {
    if (v.isAvx512 && isFloatElement(type)) {
      // The instruction gives `b` if either is NaN, so it skips the lanes where `a` is.
      return `u16 ordered;
  __asm__("vcmpord${packed(lane)} %1, %1, %0" : "=k"(ordered) : "v"(a));
  __asm__("v${op}${packed(lane)} %1, %0, %0%{%2%}" : "+v"(a) : "v"(b), "Yk"(ordered));
  return a;`;
    }
    if (v.isAvx && isFloatElement(type)) {
      // All ones are a NaN too.
      return `${v.type(integerOf(lane))} unordered = a != a;
  __asm__("v${op}${packed(lane)} %2, %1, %0" : "=x"(a) : "x"(a), "x"(b));
  return (${v.type(lane)})((${v.type(integerOf(lane))})a | unordered);`;
    }
    if ((v.isAvx && lane === "i32") || (v.isAvx512 && lane === "i64"))
      return `__asm__("vp${op}s${lane === "i32" ? "d" : "q"} %2, %1, %0" : "=v"(a) : "v"(a), "v"(b));\n  return a;`;
    const wins = `(a ${op === "max" ? ">" : "<"} b)${isFloatElement(type) ? " | (a != a)" : ""}`;
    return `return ${v.blend(lane, wins, "a", "b")};`;
  });
}

function abs(v: Vectors, type: Element, operand: string): string {
  const lane = laneOf(type);
  const bits = v.type(integerOf(lane));
  const magnitude = v.call("abs", lane, [operand], (vector) =>
    isFloatElement(type)
      ? `return (${vector})((${bits})a & ~(${bits})-${v.zero(lane)});`
      : `${vector} negative = a < 0;\n  return (a ^ negative) - negative;`,
  );
  return wrap(type, magnitude);
}

function shift(v: Vectors, op: "shiftLeft" | "shiftRight", type: Element, operands: readonly string[]): string {
  const most = bitsOf(type) - 1;
  return v.call(`${op}_${type}`, laneOf(type), operands, (vector) => {
    const result =
      op === "shiftLeft"
        ? `a << (b & ${most}) & ~past`
        : `a >> ((b | past) & ${most})${type === "uint8" ? " & ~past" : ""}`;
    return `${vector} past = (b & ~${most}) != 0;\n  return ${result};`;
  });
}

/** The functions that are one instruction. */
type Instruction = "sqrt" | "rint" | "floor" | "ceil" | "trunc";

/** Its name on NEON, and on x86 its rounding mode, if it rounds. */
const INSTRUCTIONS: Record<Instruction, readonly [neon: string, mode?: number]> = {
  sqrt: ["fsqrt"],
  rint: ["frintn", 8],
  floor: ["frintm", 9],
  ceil: ["frintp", 10],
  trunc: ["frintz", 11],
};

function instruction(v: Vectors, op: Instruction, lane: Lane, operand: string): string {
  const [neon, mode] = INSTRUCTIONS[op];
  const shape = `${v.lanes}${lane === "f32" ? "s" : "d"}`;
  const x86 =
    mode === undefined ? `vsqrt${packed(lane)}` : `v${v.isAvx512 ? "rndscale" : "round"}${packed(lane)} $${mode},`;
  const assembly = v.isAvx
    ? `"${x86} %1, %0" : "=v"(a) : "v"(a)`
    : `"${neon} %0.${shape}, %1.${shape}" : "=w"(a) : "w"(a)`;
  return v.call(op, lane, [operand], () => `__asm__(${assembly});\n  return a;`);
}

/** The instruction gives its second operand if either is NaN. */
export const limit = (v: Vectors, lane: Lane, op: "min" | "max", operands: readonly string[]): string =>
  v.call(`limit_${op}`, lane, operands, () =>
    v.isAvx
      ? `__asm__("v${op}${packed(lane)} %1, %2, %0" : "=v"(a) : "v"(a), "v"(b));\n  return a;`
      : `return ${v.blend(lane, op === "min" ? "a > b" : "a < b", "b", "a")};`,
  );

export const multiplyLowWords = (v: Vectors, operands: readonly string[]): string =>
  v.call("multiply_low_words", "u64", operands, () =>
    v.isAvx
      ? '__asm__("vpmuludq %2, %1, %0" : "=v"(a) : "v"(a), "v"(b));\n  return a;'
      : "return (a & 0xffffffff) * (b & 0xffffffff);",
  );

export function scale(v: Vectors, lane: Lane, operands: readonly string[]): string {
  const body = () => `u16 kept;
  __asm__("vcmpnlt${packed(lane)} %2, %1, %0" : "=k"(kept) : "v"(c), "v"(d));
  __asm__("vscalef${packed(lane)} %2, %1, %0%{%3%}%{z%}" : "=v"(a) : "v"(a), "v"(b), "Yk"(kept));
  return a;`;
  return v.call("scale", lane, operands, body);
}

/** `op` with a result of `type` and a first operand of `from`. A comparison is as wide as its operands. */
export function applyToVectors(v: Vectors, op: Op, type: Element, operands: readonly string[], from: Element): string {
  const [a, b] = operands;
  switch (op) {
    case "add":
    case "mul":
    case "max":
    case "min":
      if (type === "bool") return `${a} ${OPERATORS[LOGICAL_COMBINERS[op]]} ${b}`;
      return op === "max" || op === "min" ? extreme(v, op, type, operands) : wrap(type, `${a} ${OPERATORS[op]} ${b}`);
    case "sub":
      return type === "bool" ? `${a} ^ ${b}` : wrap(type, `${a} - ${b}`);
    case "div":
    case "and":
    case "or":
    case "xor":
      return `${a} ${OPERATORS[op]} ${b}`;
    case "shl":
      return `${a} << ${b}`;
    case "shr":
      return `${a} >> ${b}`;
    case "neg":
      return wrap(type, `-${a}`);
    case "not":
      return type === "uint8" ? `${a} ^ 255` : `~${a}`;
    case "abs":
      return type === "bool" ? a : abs(v, type, a);
    case "eq":
    case "ne":
    case "lt":
    case "le":
      // True is -1 in a mask, so masks are in the opposite order.
      return from === "bool" ? `${b} ${OPERATORS[op]} ${a}` : `${a} ${OPERATORS[op]} ${b}`;
    case "shiftLeft":
    case "shiftRight":
      return wrap(type, shift(v, op, type, operands));
    case "cast":
      return cast(v, a, from, type);
    case "roundToFloat16":
    case "roundToBfloat16":
      return roundHalves(v, ROUNDED_TO[op], a);
    default:
      if (op in INSTRUCTIONS) return instruction(v, op as Instruction, laneOf(type), a);
      throw new InternalError(`C has no ${op} of vectors`);
  }
}
