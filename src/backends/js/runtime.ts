// What generated kernels call, as `$`. Integer results are exact here; the kernel wraps them to their type.

import { decodeBfloat16, decodeFloat16, encodeBfloat16, encodeFloat16 } from "../../base/half.js";
import { uniform } from "./philox.js";
import { erf, erfc, lgamma } from "./special-functions.js";

const scratch = new DataView(new ArrayBuffer(8));

function copysign(magnitude: number, sign: number): number {
  scratch.setFloat64(0, sign);
  return scratch.getInt8(0) < 0 ? -Math.abs(magnitude) : Math.abs(magnitude);
}

function rint(x: number): number {
  const nearest = Math.round(x);
  return nearest - x === 0.5 && nearest % 2 !== 0 ? nearest - 1 : nearest;
}

/** JavaScript gives NaN for `1 ** NaN` and `(±1) ** Infinity`, and C gives 1. */
const pow = (base: number, exponent: number): number =>
  base === 1 || (base === -1 && Math.abs(exponent) === Infinity) ? 1 : base ** exponent;

/** Equal operands are set apart because two infinities can't be subtracted. */
const logAddExp = (a: number, b: number): number =>
  Math.max(a, b) + Math.log1p(Math.exp(a === b ? 0 : -Math.abs(a - b)));

const floorDiv = (a: number, b: number): number => (b === 0 ? 0 : Math.floor(a / b));

function mod(a: number, b: number): number {
  if (b === 0) return 0;
  const rest = a % b;
  return rest !== 0 && rest < 0 !== b < 0 ? rest + b : rest;
}

function mod64(a: bigint, b: bigint): bigint {
  if (b === 0n) return 0n;
  const rest = a % b;
  return rest !== 0n && rest < 0n !== b < 0n ? rest + b : rest;
}

const floorDiv64 = (a: bigint, b: bigint): bigint => (b === 0n ? 0n : (a - mod64(a, b)) / b);

function bitCount(word: number): number {
  let count = 0;
  for (let rest = word; rest !== 0; rest &= rest - 1) count++;
  return count;
}

/** Modulo 2^32. */
function intPow(base: number, exponent: number): number {
  if (exponent < 0) return Math.abs(base) === 1 ? intPow(base, exponent & 1) : 0;
  let power = 1;
  for (let square = base, bits = exponent; bits !== 0; square = Math.imul(square, square), bits >>= 1) {
    if (bits & 1) power = Math.imul(power, square);
  }
  return power;
}

/** Modulo 2^64. */
function intPow64(base: bigint, exponent: bigint): bigint {
  if (exponent < 0n) return base === 1n || base === -1n ? intPow64(base, exponent & 1n) : 0n;
  let power = 1n;
  for (let square = base, bits = exponent; bits !== 0n; square = BigInt.asIntN(64, square * square), bits >>= 1n) {
    if (bits & 1n) power = BigInt.asIntN(64, power * square);
  }
  return power;
}

/** What int64 can't hold gives its least value, as x86 does. */
const floatToInt64 = (x: number): bigint => (Math.abs(x) < 2 ** 63 ? BigInt(Math.trunc(x)) : -(2n ** 63n));

/** Going through float64 would round twice, unless the bits that it drops are first folded into one that it keeps. */
function int64ToFloat32(x: bigint): number {
  const nearest = Number(x);
  if (Math.abs(nearest) < 2 ** 53 || (x & 0x7ffn) === 0n) return Math.fround(nearest);
  return Math.fround(Number((x & ~0x7ffn) | 0x800n));
}

export const runtime = {
  copysign,
  decodeBfloat16,
  decodeFloat16,
  encodeBfloat16,
  encodeFloat16,
  erf,
  erfc,
  floatToInt64,
  floorDiv,
  floorDiv64,
  int64ToFloat32,
  bitCount,
  intPow,
  intPow64,
  lgamma,
  logAddExp,
  mod,
  mod64,
  pow,
  rint,
  uniform,
} as const;
