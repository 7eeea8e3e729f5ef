// Instructions that move values between lanes: for searches and transpositions.

import type { DType } from "../../../base/dtype.js";
import { TYPE_NAMES } from "../../c-family/syntax.js";
import { type BufferDType, load, store } from "./memory.js";
import { bytesOf, integerOf, type Lane, laneOf, packed, type Vectors } from "./vectors.js";

/** The result type of a function whose arrays must become registers. */
const ALWAYS_INLINED = "__attribute__((always_inline)) void";

const UNROLLED = '_Pragma("GCC unroll 16") for';

export function permute(v: Vectors, lane: Lane, operands: readonly string[]): string {
  const [vector, integers] = [v.type(lane), v.type(integerOf(lane))];
  const body = () => {
    if (v.isAvx512)
      return `__asm__("vpermt2${packed(lane)} %2, %1, %0" : "+v"(low) : "v"(positions), "v"(high));\n  return low;`;
    // AVX2 permutes only words of 32 bits by a variable.
    return `${integers} words = ${bytesOf(lane) === 8 ? "(positions << 1 | positions << 33) + (1LL << 32)" : "positions"};
  __asm__("vpermps %0, %1, %0" : "+x"(low) : "x"(words));
  __asm__("vpermps %0, %1, %0" : "+x"(high) : "x"(words));
  return ${v.blend(lane, `positions > ${v.lanes - 1}`, "high", "low")};`;
  };
  const parameters = `${vector} low, ${vector} high, ${integers} positions`;
  return `${v.helper(vector, `permute_${lane}`, parameters, body)}(${operands.join(", ")})`;
}

/** Compares a value with an AVX-512 vector, or with two of AVX2. */
export function countBelow(v: Vectors, dtype: BufferDType, orEqual: boolean, operands: readonly string[]): string {
  const [lane, predicate] = [laneOf(dtype), orEqual ? "le" : "lt"];
  const body = () => {
    const start = `u32 passed;\n  ${v.type(lane)} values = ${v.splat(lane, "value")};`;
    if (v.isAvx512) {
      const compare = lane.startsWith("f")
        ? `vcmp${predicate}${packed(lane)}`
        : `vpcmp${predicate}${lane === "i64" ? "q" : "d"}`;
      return `${start}
  __asm__("${compare} %2, %1, %0" : "=k"(passed) : "v"(${load(v, dtype, "p")}), "v"(values));
  return __builtin_popcount(passed);`;
    }
    const [low, high] = ["p", `p + ${v.lanes}`].map((p) => `${load(v, dtype, p)} ${orEqual ? "<=" : "<"} values`);
    return `${start}
  ${v.type(integerOf(lane))} both;
  __asm__("vpackssdw %2, %1, %0" : "=x"(both) : "x"(${low}), "x"(${high}));
  __asm__("vpmovmskb %1, %0" : "=r"(passed) : "x"(both));
  return (u32)__builtin_popcount(passed) / ${bytesOf(lane) / 2};`;
  };
  const parameters = `const ${TYPE_NAMES[dtype]} *p, ${lane} value`;
  return `${v.helper("i32", `count_${predicate}_${dtype}`, parameters, body)}(${operands.join(", ")})`;
}

/** The function that transposes an array of as many vectors as they have lanes. */
export function transposeSquare(v: Vectors, lane: Lane): string {
  const [type, half] = [v.type(lane), v.lanes / 2];
  const interleave = (start: number): string =>
    v.shuffle(lane, "x[i]", `x[i + ${half}]`, (position) => start + (position >> 1) + (position & 1) * v.lanes);
  // Left to itself, GCC loads each vector twice, and by then its line may have been pushed out of the cache.
  const hold = v.isAvx ? `${UNROLLED} (int i = 0; i < ${v.lanes}; i++) __asm__("" : "+v"(x[i]));\n  ` : "";
  const body = () => `${hold}// Interleaving the two halves of a square, as often as its side has bits, transposes it.
  ${UNROLLED} (int round = 1; round < ${v.lanes}; round *= 2) {
    ${type} y[${v.lanes}];
    ${UNROLLED} (int i = 0; i < ${half}; i++) y[2 * i] = ${interleave(0)}, y[2 * i + 1] = ${interleave(half)};
    ${UNROLLED} (int i = 0; i < ${v.lanes}; i++) x[i] = y[i];
  }`;
  return v.helper(ALWAYS_INLINED, `transpose_${lane}`, `${type} *x`, body);
}

/** For each width, a dtype whose elements pass through a vector unchanged. */
const CARRIERS: Record<number, DType> = { 1: "uint8", 2: "int16", 4: "int32", 8: "int64" };

export function transpose(v: Vectors, elementBytes: number, operands: readonly string[]): string {
  const carrier = CARRIERS[elementBytes];
  const [element, lane] = [TYPE_NAMES[carrier], laneOf(carrier)];
  const eachLine = `${UNROLLED} (int i = 0; i < ${v.lanes}; i++)`;
  const body = () => `${v.type(lane)} x[${v.lanes}];
  ${eachLine} x[i] = ${load(v, carrier, `(const ${element} *)source + i * stride`)};
  ${transposeSquare(v, lane)}(x);
  ${eachLine} ${store(v, carrier, `(${element} *)target + i * pitch`, "x[i]")};`;
  const parameters = "void *target, i64 pitch, const void *source, i64 stride";
  return `${v.helper(ALWAYS_INLINED, `copy_transposed_${element}`, parameters, body)}(${operands.join(", ")})`;
}
