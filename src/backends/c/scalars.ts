// Scalar C: what the family shares, and the 16-bit floats, which C has no portable type for.

import { type DType, isHalf } from "../../base/dtype.js";
import { ROUNDED_TO, type ScalarOp, type ValueType } from "../../kernel/scalar-ops.js";
import type { Definitions } from "../c-family/definitions.js";
import { ScalarText } from "../c-family/scalar.js";
import type { Dialect } from "../c-family/syntax.js";

export type HalfType = "float16" | "bfloat16";

/** Built-in functions need no header, which would take as long to read as a kernel takes to compile. */
const C: Dialect = {
  qualifier: "static inline",
  mathPrefix: "__builtin_",
  bitCount: "__builtin_popcount",
  infinity: "__builtin_inff()",
  nan: '__builtin_nanf("")',
};

const PUN = "union { f32 value; u32 bits; }";

const DECODERS: Record<HalfType, string> = {
  bfloat16: `${PUN} x = {.bits = (u32)half << 16};
  return x.value;`,
  float16: `u32 magnitude = half & 0x7fff;
  ${PUN} x = {.bits = (magnitude << 13) + (magnitude < 0x7c00 ? 0x38000000 : 0x70000000)};
  if (magnitude < 0x400) x.value = magnitude * 0x1p-24f;
  return half & 0x8000 ? -x.value : x.value;`,
};

const ENCODERS: Record<HalfType, string> = {
  bfloat16: `${PUN} x = {value};
  return value != value ? 0x7fc0 : (x.bits + 0x7fff + (x.bits >> 16 & 1)) >> 16;`,
  float16: `${PUN} x = {value}, subnormal = {__builtin_fabsf(value) + 0.5f};
  u32 sign = x.bits >> 16 & 0x8000, magnitude = x.bits & 0x7fffffff;
  if (value != value) return 0x7e00;
  if (magnitude >= 0x47800000) return sign | 0x7c00;
  if (magnitude < 0x38800000) return sign | (subnormal.bits - 0x3f000000);
  return sign | (magnitude - 0x38000000 + 0xfff + (magnitude >> 13 & 1)) >> 13;`,
};

export class Scalars extends ScalarText {
  constructor(definitions: Definitions) {
    super(C, definitions);
  }

  operation(op: ScalarOp, type: ValueType, operands: readonly string[]): string {
    if (op !== "roundToFloat16" && op !== "roundToBfloat16") return this.apply(op, type, operands);
    const half = ROUNDED_TO[op];
    return this.decode(half, this.encode(half, operands[0]));
  }

  /** The value of an element in memory. */
  decode(dtype: DType, element: string): string {
    return isHalf(dtype)
      ? `${this.helper("f32", `from_${dtype}`, "u16 half", () => DECODERS[dtype])}(${element})`
      : element;
  }

  /** A value as an element in memory. */
  encode(dtype: DType, value: string): string {
    return isHalf(dtype) ? `${this.helper("u16", `to_${dtype}`, "f32 value", () => ENCODERS[dtype])}(${value})` : value;
  }
}
