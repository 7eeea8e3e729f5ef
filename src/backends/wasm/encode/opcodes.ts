// The instructions that are used, by the mnemonics of the specification.

import { unsigned } from "./binary.js";

const COMPARISONS = "eq ne lt_s lt_u gt_s gt_u le_s le_u ge_s ge_u";
const ARITHMETIC = "clz ctz popcnt add sub mul div_s div_u rem_s rem_u and or xor shl shr_s shr_u";
const FLOAT_COMPARISONS = "eq ne lt gt le ge";
const FLOAT_ARITHMETIC = "abs neg ceil floor trunc nearest sqrt add sub mul div min max copysign";
const CONVERSIONS = "convert_i32_s convert_i32_u convert_i64_s convert_i64_u";
const VECTOR_ARITHMETIC = "abs neg - sqrt add sub mul div - - pmin pmax";

/** Instructions with consecutive opcodes, of one shape. A dash skips an opcode. */
type Run = readonly [first: number, shape: string, names: string];

const PLAIN: readonly Run[] = [
  [0x01, "", "nop block loop if else - - - - - end br br_if - - call"],
  [0x1b, "", "select"],
  [0x20, "local", "get set"],
  [0x23, "global", "get"],
  [0x28, "", "i32.load i64.load f32.load f64.load i32.load8_s i32.load8_u i32.load16_s i32.load16_u"],
  [0x36, "", "i32.store i64.store f32.store f64.store i32.store8 i32.store16"],
  [0x41, "", "i32.const i64.const f32.const f64.const"],
  [0x45, "i32", `eqz ${COMPARISONS}`],
  [0x51, "i64", COMPARISONS],
  [0x5b, "f32", FLOAT_COMPARISONS],
  [0x61, "f64", FLOAT_COMPARISONS],
  [0x67, "i32", ARITHMETIC],
  [0x79, "i64", ARITHMETIC],
  [0x8b, "f32", FLOAT_ARITHMETIC],
  [0x99, "f64", FLOAT_ARITHMETIC],
  [0xa7, "", "i32.wrap_i64 - - - - i64.extend_i32_s i64.extend_i32_u"],
  [0xb2, "f32", `${CONVERSIONS} demote_f64`],
  [0xb7, "f64", `${CONVERSIONS} promote_f32`],
  [0xbc, "", "i32.reinterpret_f32 i64.reinterpret_f64 f32.reinterpret_i32 f64.reinterpret_i64"],
];

const VECTOR: readonly Run[] = [
  [0x00, "v128", "load - - load16x4_s load16x4_u - - - load16_splat load32_splat load64_splat store const"],
  [0x0d, "", "i8x16.shuffle - - - i32x4.splat i64x2.splat f32x4.splat f64x2.splat"],
  ...["i32x4", "i64x2", "f32x4", "f64x2"].map((shape, i): Run => [0x1b + 2 * i, shape, "extract_lane replace_lane"]),
  [0x37, "i32x4", COMPARISONS],
  [0x41, "f32x4", FLOAT_COMPARISONS],
  [0x47, "f64x2", FLOAT_COMPARISONS],
  [0x4d, "v128", "not and - or xor bitselect any_true"],
  [0x59, "v128", "store16_lane store32_lane store64_lane load32_zero load64_zero"],
  [0x5e, "", "f32x4.demote_f64x2_zero f64x2.promote_low_f32x4"],
  [0x67, "f32x4", "ceil floor trunc nearest"],
  [0x74, "f64x2", "ceil floor - - - - trunc"],
  [0x87, "i16x8", "extend_low_i8x16_s - extend_low_i8x16_u"],
  [0x94, "f64x2", "nearest"],
  [0xa0, "i32x4", "abs neg - all_true - - - extend_low_i16x8_s - extend_low_i16x8_u"],
  [0xab, "i32x4", "shl shr_s shr_u add - - sub - - - mul min_s min_u max_s max_u"],
  [0xc0, "i64x2", "abs neg - - - - - extend_low_i32x4_s - extend_low_i32x4_u"],
  [0xcb, "i64x2", "shl shr_s shr_u add - - sub - - - mul eq ne lt_s gt_s le_s ge_s - - extmul_low_i32x4_u"],
  [0xe0, "f32x4", VECTOR_ARITHMETIC],
  [0xec, "f64x2", VECTOR_ARITHMETIC],
  [0xfa, "f32x4", "convert_i32x4_s convert_i32x4_u"],
  [0xfe, "f64x2", "convert_low_i32x4_s convert_low_i32x4_u"],
  [0x105, "", "f32x4.relaxed_madd - f64x2.relaxed_madd"],
];

const SATURATING: readonly Run[] = [[0x04, "i64", "trunc_sat_f32_s - trunc_sat_f64_s"]];
const ATOMIC: readonly Run[] = [
  [0x1e, "i32", "atomic.rmw.add"],
  [0x41, "i32", "atomic.rmw.xchg"],
];

const encodings = (runs: readonly Run[], prefix?: number) =>
  runs.flatMap(([first, shape, names]) =>
    names.split(" ").map((name, i): [string, number[]] => {
      const bytes = prefix === undefined ? [first + i] : [prefix, ...unsigned(first + i)];
      return [shape ? `${shape}.${name}` : name, bytes];
    }),
  );

export const OPCODES: ReadonlyMap<string, readonly number[]> = new Map([
  ...encodings(PLAIN),
  ...encodings(SATURATING, 0xfc),
  ...encodings(VECTOR, 0xfd),
  ...encodings(ATOMIC, 0xfe),
]);
