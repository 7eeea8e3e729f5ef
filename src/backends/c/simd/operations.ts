// The scalar operations of the kernel IR on whole vectors.

import { bytesPerElement, isFloat } from "../../../base/dtype.js";
import {
  type Combiner,
  LOGICAL_COMBINERS,
  type MathFunction,
  ROUNDED_TO,
  type ScalarOp,
  type ValueType,
} from "../../../kernel/scalar-ops.js";
import { OPERATORS } from "../../c-family/scalar.js";
import { roundHalves } from "./halves.js";
import { elementary } from "./math.js";
import { integerOf, type Lane, laneOf, packed, type Vectors } from "./vectors.js";

/** Brings a 32-bit lane back into the range of a narrower type. */
function wrap(type: ValueType, vector: string): string {
  if (type === "uint8") return `(${vector}) & 255`;
  const spareBits = 32 - 8 * bytesPerElement(type);
  return spareBits > 0 ? `(${vector}) << ${spareBits} >> ${spareBits}` : vector;
}

function cast(v: Vectors, vector: string, from: ValueType, to: ValueType): string {
  if (to === "bool") return v.maskOf(laneOf(from), `${vector} != 0`);
  if (from === "bool") return v.convert(`${vector} & 1`, "i32", laneOf(to));
  if (isFloat(from) && !isFloat(to))
    return wrap(to, v.convert(v.convert(vector, laneOf(from), "i64"), "i64", laneOf(to)));
  return wrap(to, v.convert(vector, laneOf(from), laneOf(to)));
}

function extreme(v: Vectors, op: "max" | "min", type: ValueType, operands: readonly string[]): string {
  const lane = laneOf(type);
  return v.call(op, lane, operands, () => {
    if (v.isAvx512 && isFloat(type)) {
      // The instruction gives `b` if either is NaN, so it skips the lanes where `a` is.
      return `u16 ordered;
  __asm__("vcmpord${packed(lane)} %1, %1, %0" : "=k"(ordered) : "v"(a));
  __asm__("v${op}${packed(lane)} %1, %0, %0%{%2%}" : "+v"(a) : "v"(b), "Yk"(ordered));
  return a;`;
    }
    if (v.isAvx && isFloat(type)) {
      // All ones are a NaN too.
      return `${v.type(integerOf(lane))} unordered = a != a;
  __asm__("v${op}${packed(lane)} %2, %1, %0" : "=x"(a) : "x"(a), "x"(b));
  return (${v.type(lane)})((${v.type(integerOf(lane))})a | unordered);`;
    }
    const wins = `(a ${op === "max" ? ">" : "<"} b)${isFloat(type) ? " | (a != a)" : ""}`;
    return `return ${v.blend(lane, wins, "a", "b")};`;
  });
}

function abs(v: Vectors, type: ValueType, operand: string): string {
  const lane = laneOf(type);
  const bits = v.type(integerOf(lane));
  const magnitude = v.call("abs", lane, [operand], (vector) =>
    isFloat(type)
      ? `return (${vector})((${bits})a & ~(${bits})-${v.zero(lane)});`
      : `${vector} negative = a < 0;\n  return (a ^ negative) - negative;`,
  );
  return wrap(type, magnitude);
}

function shift(v: Vectors, op: "shiftLeft" | "shiftRight", type: ValueType, operands: readonly string[]): string {
  const most = 8 * bytesPerElement(type) - 1;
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

function instruction(v: Vectors, op: Instruction, lane: Lane, operand: string): string | undefined {
  if (v.target.isa === "generic") return undefined;
  const [neon, mode] = INSTRUCTIONS[op];
  const shape = `${v.lanes}${lane === "f32" ? "s" : "d"}`;
  const x86 =
    mode === undefined ? `vsqrt${packed(lane)}` : `v${v.isAvx512 ? "rndscale" : "round"}${packed(lane)} $${mode},`;
  const assembly = v.isAvx
    ? `"${x86} %1, %0" : "=v"(a) : "v"(a)`
    : `"${neon} %0.${shape}, %1.${shape}" : "=w"(a) : "w"(a)`;
  return v.call(op, lane, [operand], () => `__asm__(${assembly});\n  return a;`);
}

/** Each 32-bit word is the low half of a 64-bit lane, whose high half counts for nothing. */
function philox(v: Vectors, operands: readonly string[]): string {
  const [words, integers] = [v.type("u64"), v.type("i64")];
  const product = (word: string, factor: string) =>
    v.call("multiply_low_words", "u64", [word, v.splat("u64", factor)], () =>
      v.isAvx
        ? '__asm__("vpmuludq %2, %1, %0" : "=v"(a) : "v"(a), "v"(b));\n  return a;'
        : "return (a & 0xffffffff) * b;",
    );
  const body = () => `${words} key0 = (${words})seed, key1 = key0 >> 32;
  ${words} w0 = (${words})element, w1 = w0 >> 32, w2 = (${words})draw, w3 = w2 >> 32;
  for (int round = 0; round < 10; round++, key0 += 0x9e3779b9u, key1 += 0xbb67ae85u) {
    ${words} first = ${product("w0", "0xd2511f53u")}, second = ${product("w2", "0xcd9e8d57u")};
    w0 = second >> 32 ^ w1 ^ key0, w1 = second;
    w2 = first >> 32 ^ w3 ^ key1, w3 = first;
  }
  return ${v.convert(`(${integers})((w0 & 0xffffffe0) << 21 | (w1 & 0xffffffff) >> 6)`, "i64", "f64")} * 0x1p-53;`;
  const parameters = `${integers} seed, ${integers} draw, ${integers} element`;
  return `${v.helper(v.type("f64"), "philox_f64", parameters, body)}(${operands.join(", ")})`;
}

/**
 * `op` with a result of `type` and a first operand of `operandType`, or `undefined` if it has to go lane by lane. Each
 * operand is a name or a call.
 */
export function applyToVectors(
  v: Vectors,
  op: ScalarOp,
  type: ValueType,
  operands: readonly string[],
  operandType: ValueType,
): string | undefined {
  const [a, b, c] = operands;
  switch (op) {
    case "add":
    case "mul":
    case "max":
    case "min":
    case "and":
    case "or":
      return combine(v, op, type, a, b);
    case "sub":
      return type === "bool" ? `${a} ^ ${b}` : wrap(type, `${a} - ${b}`);
    case "div":
    case "xor":
      return `${a} ${OPERATORS[op]} ${b}`;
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
      return operandType === "bool"
        ? `${b} ${OPERATORS[op]} ${a}`
        : v.maskOf(laneOf(operandType), `${a} ${OPERATORS[op]} ${b}`);
    case "shiftLeft":
    case "shiftRight":
      return wrap(type, shift(v, op, type, operands));
    case "where":
      return v.select(laneOf(type), a, b, c);
    case "cast":
      return cast(v, a, operandType, type);
    case "roundToFloat16":
    case "roundToBfloat16":
      return roundHalves(v, ROUNDED_TO[op], a);
    case "uniform":
      return philox(v, operands);
    case "sqrt":
    case "rint":
    case "floor":
    case "ceil":
    case "trunc":
      return instruction(v, op, laneOf(type), a);
    case "floorDiv":
    case "mod":
    case "truncDiv":
    case "rem":
    case "intPow":
    case "bitCount":
    case "logAddExp":
      return undefined;
    default:
      return elementary(v, op satisfies MathFunction, type, a);
  }
}

export function combine(v: Vectors, combiner: Combiner, type: ValueType, a: string, b: string): string {
  if (type === "bool") return `${a} ${OPERATORS[LOGICAL_COMBINERS[combiner]]} ${b}`;
  if (combiner === "max" || combiner === "min") return extreme(v, combiner, type, [a, b]);
  if (combiner === "logAddExp") {
    const inEachLane = () => v.of(laneOf(type), (at) => v.scalars.apply(combiner, type, [`a[${at}]`, `b[${at}]`]));
    return v.call(combiner, laneOf(type), [a, b], () => `return ${inEachLane()};`);
  }
  return wrap(type, `${a} ${OPERATORS[combiner]} ${b}`);
}
