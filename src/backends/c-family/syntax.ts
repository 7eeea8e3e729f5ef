// Types and literals, spelled so that C and CUDA both take them without any header.

import type { ComplexDType, RealDType } from "../../base/dtype.js";
import type { Element } from "../../codegen/low/ir.js";
import type { Literal, ScalarOp } from "../../kernel/scalar-ops.js";

const REAL_TYPE_NAMES = {
  bool: "u8",
  uint8: "u8",
  int8: "i8",
  int16: "i16",
  int32: "i32",
  int64: "i64",
  uint32: "u32",
  uint64: "u64",
  float16: "u16",
  bfloat16: "u16",
  float32: "f32",
  float64: "f64",
} as const satisfies Record<RealDType | Element, string>;

/** The type of each dtype in memory, which is also that of a value. The 16-bit floats are their bits. No kernel is complex. */
export const TYPE_NAMES = REAL_TYPE_NAMES as typeof REAL_TYPE_NAMES & Record<ComplexDType, never>;

/** What differs between the languages of the family. */
export interface Dialect {
  /** Comes before a helper function: `static inline`. */
  readonly qualifier: string;
  /** Comes before the name of a function of `math.h`: `__builtin_`. */
  readonly mathPrefix: string;
  /** The function that counts the set bits of an `int`. */
  readonly bitCount: string;
  /** Expressions of a float type. */
  readonly infinity: string;
  readonly nan: string;
  /** Whether signed integers wrap around. Otherwise their overflow is undefined. */
  readonly wraps?: boolean;
  /** Its own functions, for the operations that it has a quicker way to do. */
  readonly functions?: Partial<Record<`${ScalarOp} ${Element}`, string>>;
}

/** A literal that can be the operand of any operator. */
export function literalText(value: Literal, type: Element, dialect: Dialect): string {
  if (type === "uint32" || type === "uint64") return `${value}${type === "uint32" ? "u" : "ULL"}`;
  if (type !== "float32" && type !== "float64") {
    if (value === -(2n ** 63n)) return "(-9223372036854775807LL - 1)";
    if (type === "int32" && value === -(2 ** 31)) return "(-2147483647 - 1)";
    const digits = `${value}${type === "int64" ? "LL" : ""}`;
    return value < 0 ? `(${digits})` : digits;
  }
  const number = type === "float32" ? Math.fround(Number(value)) : Number(value);
  if (Number.isNaN(number)) return `(${TYPE_NAMES[type]})${dialect.nan}`;
  if (number < 0 || Object.is(number, -0)) return `(-${literalText(-number, type, dialect)})`;
  if (number === Infinity) return `(${TYPE_NAMES[type]})${dialect.infinity}`;
  // Nine digits name a float32 exactly.
  const digits = String(type === "float32" ? Number(number.toPrecision(9)) : number);
  return `${digits}${/[.e]/.test(digits) ? "" : ".0"}${type === "float32" ? "f" : ""}`;
}

/** Makes an expression safe as an operand. A name, a number, a call or a group is so already. */
export function parenthesized(text: string): string {
  let [depth, outermost] = [0, ""];
  for (const character of text) {
    if (character === ")") depth--;
    if (depth === 0) outermost += character;
    if (character === "(") depth++;
  }
  return /^[\w$.]*(\(\))?$/.test(outermost) ? text : `(${text})`;
}
