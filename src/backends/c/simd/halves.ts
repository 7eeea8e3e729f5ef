// Vectors of 16-bit floats, whose bits lie in 32-bit lanes. They round as their scalar counterparts do.

import type { HalfType } from "../scalars.js";
import type { Vectors } from "./vectors.js";

/** Whether x86 converts float16 between registers. The bits of fewer lanes do not fill one. */
const convertsFloat16 = (v: Vectors): boolean => v.isAvx && v.lanes >= 8;

export function decodeHalves(v: Vectors, dtype: HalfType, bits: string): string {
  const [floats, integers] = [v.type("f32"), v.type("i32")];
  const body = () => {
    if (dtype === "bfloat16") return `return (${floats})(half << 16);`;
    if (convertsFloat16(v)) {
      return `${floats} value;
  __asm__("vcvtph2ps %1, %0" : "=v"(value) : "v"(${v.convert("half", "i32", "u16")}));
  return value;`;
    }
    return `${integers} magnitude = half & 0x7fff;
  ${integers} normal = (magnitude << 13) + 0x38000000 + ((magnitude >= 0x7c00) & 0x38000000);
  ${integers} subnormal = (${integers})(${v.convert("magnitude", "i32", "f32")} * 0x1p-24f);
  return (${floats})(${v.select("i32", "magnitude < 0x400", "subnormal", "normal")} | (half & 0x8000) << 16);`;
  };
  return `${v.helper(floats, `from_${dtype}`, `${integers} half`, body)}(${bits})`;
}

/** A bfloat16 is the upper half of a float32, so it is rounded where it lies. */
function roundToBfloat16(v: Vectors, value: string): string {
  const integers = v.type("i32");
  const [upper, nan] = [v.splat("i32", "0xffff0000"), v.splat("i32", "0x7fc00000")];
  return v.call("round_to_bfloat16", "f32", [value], (floats) => {
    if (!v.isAvx512) {
      return `${integers} bits = (${integers})a, rounded = (bits + 0x7fff + (bits >> 16 & 1)) & ${upper};
  return (${floats})${v.select("i32", "a != a", nan, "rounded")};`;
    }
    return `u16 odd, ordered;
  ${integers} raised = (${integers})a + 0x7fff, rounded = ${nan};
  __asm__("vptestmd %2, %1, %0" : "=k"(odd) : "v"(a), "v"(${v.splat("i32", "0x10000")}));
  __asm__("vcmpordps %1, %1, %0" : "=k"(ordered) : "v"(a));
  __asm__("vpaddd %2, %1, %0%{%3%}" : "+v"(raised) : "v"(a), "v"(${v.splat("i32", "0x8000")}), "Yk"(odd));
  __asm__("vpandd %2, %1, %0%{%3%}" : "+v"(rounded) : "v"(raised), "v"(${upper}), "Yk"(ordered));
  return (${floats})rounded;`;
  });
}

/** The nearest values that `dtype` holds. */
export const roundHalves = (v: Vectors, dtype: HalfType, value: string): string =>
  dtype === "bfloat16" ? roundToBfloat16(v, value) : decodeHalves(v, dtype, encodeHalves(v, dtype, value));

export function encodeHalves(v: Vectors, dtype: HalfType, value: string): string {
  const [floats, integers] = [v.type("f32"), v.type("i32")];
  const orNan = (nan: string) => `return ${v.select("i32", "value != value", v.splat("i32", nan), "half")};`;
  const body = () => {
    if (dtype === "bfloat16") return `return (${integers})((${v.type("u32")})${roundToBfloat16(v, "value")} >> 16);`;
    if (convertsFloat16(v)) {
      return `${v.type("u16")} packed;
  __asm__("vcvtps2ph $0, %1, %0" : "=v"(packed) : "v"(value));
  ${integers} half = ${v.convert("packed", "u16", "i32")};
  ${orNan("0x7e00")}`;
    }
    return `${integers} bits = (${integers})value, magnitude = bits & 0x7fffffff;
  ${integers} half = (magnitude - 0x38000000 + 0xfff + (magnitude >> 13 & 1)) >> 13;
  ${integers} subnormal = (${integers})((${floats})magnitude + 0.5f) - 0x3f000000;
  half = ${v.select("i32", "magnitude < 0x38800000", "subnormal", "half")};
  half = ${v.select("i32", "magnitude >= 0x47800000", v.splat("i32", "0x7c00"), "half")} | (bits >> 16 & 0x8000);
  ${orNan("0x7e00")}`;
  };
  return `${v.helper(integers, `to_${dtype}`, `${floats} value`, body)}(${value})`;
}
