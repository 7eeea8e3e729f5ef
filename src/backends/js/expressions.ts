// Scalar arithmetic as JavaScript expressions. An int64 is a bigint; every other value is a number, 0 or 1 for `bool`.
// Operands are names, or other text that needs no parentheses and may be repeated.

import { type DType, type HalfDType, isFloat, isHalf } from "../../base/dtype.js";
import type { Index, IndexOp, Term } from "../../kernel/kernel.js";
import type { Literal, ScalarOp, ValueType } from "../../kernel/scalar-ops.js";
import type { runtime } from "./runtime.js";

type Template = (...operands: string[]) => string;

const infix =
  (operator: string): Template =>
  (a, b) =>
    `${a} ${operator} ${b}`;
const call =
  (callee: string): Template =>
  (...operands) =>
    `${callee}(${operands.join(", ")})`;
const math = (name: keyof Math & string): Template => call(`Math.${name}`);
const helper = (name: keyof typeof runtime): Template => call(`$.${name}`);
const comparison =
  (operator: string): Template =>
  (a, b) =>
    `${a} ${operator} ${b} ? 1 : 0`;

/** Rounds or wraps an expression to a type. */
const NARROW: Record<ValueType, Template> = {
  bool: (x) => `(${x}) ? 1 : 0`,
  uint8: (x) => `(${x}) & 255`,
  int8: (x) => `(${x}) << 24 >> 24`,
  int16: (x) => `(${x}) << 16 >> 16`,
  int32: (x) => `(${x}) | 0`,
  int64: (x) => `BigInt.asIntN(64, ${x})`,
  float32: (x) => `Math.fround(${x})`,
  float64: (x) => x,
};

const HALVES: Record<HalfDType, { readonly encode: Template; readonly decode: Template }> = {
  float16: { encode: helper("encodeFloat16"), decode: helper("decodeFloat16") },
  bfloat16: { encode: helper("encodeBfloat16"), decode: helper("decodeBfloat16") },
};

/** The value of an element as it lies in memory. */
export const decode = (dtype: DType, element: string): string =>
  isHalf(dtype) ? HALVES[dtype].decode(element) : element;

/** The element to put in memory for a value. */
export const encode = (dtype: DType, value: string): string => (isHalf(dtype) ? HALVES[dtype].encode(value) : value);

/** How to write an operation: `any` serves each type of result that has no entry of its own. */
interface Rule extends Partial<Record<ValueType, Template>> {
  readonly any: Template;
  /** Whether the result is a value of its type as it stands. */
  readonly exact?: true;
}

const rounded = (template: Template): Rule => ({ any: template });
const exact = (template: Template): Rule => ({ any: template, exact: true });

const RULES: Record<Exclude<ScalarOp, "cast">, Rule> = {
  sqrt: rounded(math("sqrt")),
  exp: rounded(math("exp")),
  exp2: rounded((x) => `2 ** ${x}`),
  expm1: rounded(math("expm1")),
  log: rounded(math("log")),
  log2: rounded(math("log2")),
  log10: rounded(math("log10")),
  log1p: rounded(math("log1p")),
  sin: rounded(math("sin")),
  cos: rounded(math("cos")),
  tan: rounded(math("tan")),
  asin: rounded(math("asin")),
  acos: rounded(math("acos")),
  atan: rounded(math("atan")),
  sinh: rounded(math("sinh")),
  cosh: rounded(math("cosh")),
  tanh: rounded(math("tanh")),
  asinh: rounded(math("asinh")),
  acosh: rounded(math("acosh")),
  atanh: rounded(math("atanh")),
  erf: rounded(helper("erf")),
  erfc: rounded(helper("erfc")),
  lgamma: rounded(helper("lgamma")),
  pow: rounded(helper("pow")),
  atan2: rounded(math("atan2")),
  hypot: rounded(math("hypot")),
  logAddExp: rounded(helper("logAddExp")),
  div: rounded(infix("/")),
  floor: exact(math("floor")),
  ceil: exact(math("ceil")),
  trunc: exact(math("trunc")),
  rint: exact(helper("rint")),
  fmod: exact(infix("%")),
  copysign: exact(helper("copysign")),

  neg: rounded((x) => `-${x}`),
  abs: { any: math("abs"), int64: (x) => `${x} < 0n ? -${x} : ${x}` },
  add: rounded(infix("+")),
  sub: rounded(infix("-")),
  mul: { any: infix("*"), int32: math("imul") },
  max: { any: math("max"), int64: (a, b) => `${a} > ${b} ? ${a} : ${b}`, exact: true },
  min: { any: math("min"), int64: (a, b) => `${a} < ${b} ? ${a} : ${b}`, exact: true },

  floorDiv: { any: helper("floorDiv"), int64: helper("floorDiv64") },
  mod: { any: helper("mod"), int64: helper("mod64") },
  // Wrapping truncates a quotient, and turns the infinity or NaN of a zero divisor into 0.
  truncDiv: { any: infix("/"), int64: (a, b) => `${b} ? ${a} / ${b} : 0n` },
  rem: { any: infix("%"), int64: (a, b) => `${b} ? ${a} % ${b} : 0n` },
  intPow: { any: helper("intPow"), int64: helper("intPow64") },
  shiftLeft: {
    any: (a, b) => `${b} >= 0 && ${b} < 32 ? ${a} << ${b} : 0`,
    int64: (a, b) => `${b} >= 0n && ${b} < 64n ? ${a} << ${b} : 0n`,
  },
  shiftRight: {
    any: (a, b) => `${a} >> (${b} >= 0 && ${b} < 32 ? ${b} : 31)`,
    int64: (a, b) => `${a} >> (${b} >= 0n && ${b} < 64n ? ${b} : 63n)`,
    exact: true,
  },
  bitCount: exact(helper("bitCount")),

  and: exact(infix("&")),
  or: exact(infix("|")),
  xor: exact(infix("^")),
  not: { any: (x) => `~${x}`, bool: (x) => `${x} ^ 1` },

  eq: exact(comparison("===")),
  ne: exact(comparison("!==")),
  lt: exact(comparison("<")),
  le: exact(comparison("<=")),

  where: exact((condition, ifTrue, ifFalse) => `${condition} ? ${ifTrue} : ${ifFalse}`),
  roundToFloat16: exact((x) => decode("float16", encode("float16", x))),
  roundToBfloat16: exact((x) => decode("bfloat16", encode("bfloat16", x))),
  uniform: exact(helper("uniform")),
};

/** `op` with a result of `type`. */
export function renderOp(op: Exclude<ScalarOp, "cast">, type: ValueType, operands: readonly string[]): string {
  const rule = RULES[op];
  const text = (rule[type] ?? rule.any)(...operands);
  return rule.exact ? text : NARROW[type](text);
}

export function renderCast(value: string, from: ValueType, to: ValueType): string {
  if (from === to) return value;
  if (to === "bool") return `${value} !== ${renderLiteral(0, from)} ? 1 : 0`;
  if (to === "int64") return isFloat(from) ? helper("floatToInt64")(value) : `BigInt(${value})`;
  if (from !== "int64") return NARROW[to](value);
  if (isFloat(to)) return to === "float32" ? helper("int64ToFloat32")(value) : `Number(${value})`;
  return NARROW[to](`Number(BigInt.asIntN(32, ${value}))`);
}

export function renderLiteral(value: Literal, type: ValueType): string {
  if (type === "int64") return `${value}n`;
  const number = type === "float32" ? Math.fround(Number(value)) : Number(value);
  return isFloat(type) && Object.is(number, -0) ? "-0" : String(number);
}

function renderTerm({ coefficient, factors }: Term): string {
  return (coefficient === 1 && factors.length > 0 ? factors : [coefficient, ...factors]).join(" * ");
}

export function renderIndex(index: Index): string {
  return index.map(renderTerm).join(" + ").replaceAll("+ -", "- ") || "0";
}

/** These take any expression as an operand. */
const INDEX_OPS: Record<IndexOp, Template> = {
  floorDiv: helper("floorDiv"),
  mod: helper("mod"),
  quotient: helper("floorDiv"),
  remainder: helper("mod"),
  min: math("min"),
  max: math("max"),
  isZero: (x) => `${x} === 0 ? 1 : 0`,
  nonNegative: (x) => `${x} >= 0 ? 1 : 0`,
};

export const renderIndexOp = (op: IndexOp, operands: readonly Index[]): string =>
  INDEX_OPS[op](...operands.map(renderIndex));
