// Vectors of 16-bit floats, whose bits lie in 32-bit lanes: by instructions where there are any.

import type { HalfDType } from "../../../base/dtype.js";
import { decodeHalf, encodeHalf, roundToBfloat16 } from "../../../codegen/math/halves.js";
import type { Vectors } from "./vectors.js";

/** Whether x86 converts `dtype` between registers. The bits of fewer lanes do not fill one. */
const isConverted = (v: Vectors, dtype: HalfDType): boolean => dtype === "float16" && v.isAvx && v.lanes >= 8;

export function decodeHalves(v: Vectors, dtype: HalfDType, bits: string): string {
  if (!isConverted(v, dtype)) return `${v.printer.subroutine(decodeHalf(dtype, v.lanes))}(${bits})`;
  const body = () => `${v.type("f32")} value;
  __asm__("vcvtph2ps %1, %0" : "=v"(value) : "v"(${v.convert("half", "i32", "u16")}));
  return value;`;
  return `${v.helper(v.type("f32"), "from_float16", `${v.type("i32")} half`, body)}(${bits})`;
}

export function encodeHalves(v: Vectors, dtype: HalfDType, value: string): string {
  if (!isConverted(v, dtype)) return `${v.printer.subroutine(encodeHalf(dtype, v.lanes))}(${value})`;
  const body = () => `${v.type("u16")} packed;
  __asm__("vcvtps2ph $0, %1, %0" : "=v"(packed) : "v"(value));
  return ${v.blend("i32", "value != value", v.splat("i32", "0x7e00"), v.convert("packed", "u16", "i32"))};`;
  return `${v.helper(v.type("i32"), "to_float16", `${v.type("f32")} value`, body)}(${value})`;
}

/** The nearest values that `dtype` holds. */
export function roundHalves(v: Vectors, dtype: HalfDType, value: string): string {
  if (dtype === "float16") return decodeHalves(v, dtype, encodeHalves(v, dtype, value));
  if (!v.isAvx512) return `${v.printer.subroutine(roundToBfloat16(v.lanes))}(${value})`;
  const [integers, bits] = [v.type("i32"), (constant: string) => v.splat("i32", constant)];
  const body = (floats: string) => `u16 odd, ordered;
  ${integers} raised = (${integers})a + 0x7fff, rounded = ${bits("0x7fc00000")};
  __asm__("vptestmd %2, %1, %0" : "=k"(odd) : "v"(a), "v"(${bits("0x10000")}));
  __asm__("vcmpordps %1, %1, %0" : "=k"(ordered) : "v"(a));
  __asm__("vpaddd %2, %1, %0%{%3%}" : "+v"(raised) : "v"(a), "v"(${bits("0x8000")}), "Yk"(odd));
  __asm__("vpandd %2, %1, %0%{%3%}" : "+v"(rounded) : "v"(raised), "v"(${bits("0xffff0000")}), "Yk"(ordered));
  return (${floats})rounded;`;
  return v.call("round_to_bfloat16", "f32", [value], body);
}
