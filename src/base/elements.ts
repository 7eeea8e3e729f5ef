// Moves elements between JavaScript's numbers and a dtype's bytes.

import { type DType, isComplex, isFloat, isHalf, newElements, STORAGE_ARRAYS, type TypedArray } from "./dtype.js";
import { HALF_CODECS } from "./half.js";

export type Element = number | bigint | boolean;

const toInteger = (value: Element): bigint =>
  typeof value !== "number" ? BigInt(value) : Number.isFinite(value) ? BigInt(Math.trunc(value)) : 0n;

/** `values` as `dtype` keeps them in memory, converted as a cast would. */
export function encodeElements(values: ArrayLike<Element>, dtype: DType): TypedArray {
  if (isComplex(dtype)) {
    const pairs = newElements(dtype, values.length);
    for (let i = 0; i < values.length; i++) pairs[2 * i] = Number(values[i]);
    return pairs;
  }
  if (dtype !== "bool" && values instanceof STORAGE_ARRAYS[dtype] && !isHalf(dtype)) return values.slice();
  const array = new STORAGE_ARRAYS[dtype](values.length);
  const encode = encoderOf(dtype);
  for (let i = 0; i < array.length; i++) array[i] = encode(values[i]);
  return array;
}

function encoderOf(dtype: DType): (value: Element) => number | bigint {
  if (dtype === "int64") return toInteger;
  if (dtype === "bool") return (value) => Number(Number(value) !== 0);
  if (isHalf(dtype)) return (value) => HALF_CODECS[dtype].encode(Number(value));
  if (isFloat(dtype)) return Number;
  return (value) => Number(typeof value === "bigint" ? BigInt.asIntN(32, value) : value);
}

/** The numbers that `stored` stands for: itself, except that the 16-bit floats widen. */
export function decodeElements(stored: TypedArray, dtype: DType): Exclude<TypedArray, Uint16Array> {
  if (!isHalf(dtype)) return stored as Exclude<TypedArray, Uint16Array>;
  const { decode } = HALF_CODECS[dtype];
  // `Float32Array.from` would go through a plain array, which is too short for a large tensor.
  const values = new Float32Array(stored.length);
  for (let i = 0; i < values.length; i++) values[i] = decode(stored[i] as number);
  return values;
}

/** The value that `dtype` holds for `value`: a bigint for int64, otherwise a number. */
export const roundTo = (value: Element, dtype: DType): number | bigint =>
  decodeElements(encodeElements([value], dtype), dtype)[0];

export const bytesOf = (array: ArrayBufferView): Uint8Array =>
  new Uint8Array(array.buffer, array.byteOffset, array.byteLength);

/** 64 bits, from two multiplicative hashes. */
export function digest(bytes: Uint8Array): string {
  let [a, b] = [1, 2];
  for (let i = 0; i < bytes.length; i++) {
    a = Math.imul(a ^ (a >>> 15) ^ bytes[i], 0x9e3779b1);
    b = Math.imul(b ^ (b >>> 13) ^ bytes[i], 0x85ebca6b);
  }
  return [a, b].map((half) => (half >>> 0).toString(16).padStart(8, "0")).join("");
}
