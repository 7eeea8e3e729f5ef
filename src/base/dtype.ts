/** The type of a tensor's elements. */
export type DType =
  "bool" | "uint8" | "int8" | "int16" | "int32" | "int64" | "float16" | "bfloat16" | "float32" | "float64";

/** A tensor's elements as JavaScript holds them. */
export type TypedArray =
  Uint8Array | Int8Array | Int16Array | Uint16Array | Int32Array | BigInt64Array | Float32Array | Float64Array;

/** The array that holds each dtype in memory. The 16-bit floats are kept as their bits. */
export const STORAGE_ARRAYS = {
  bool: Uint8Array,
  uint8: Uint8Array,
  int8: Int8Array,
  int16: Int16Array,
  int32: Int32Array,
  int64: BigInt64Array,
  float16: Uint16Array,
  bfloat16: Uint16Array,
  float32: Float32Array,
  float64: Float64Array,
} as const satisfies Record<DType, unknown>;

export const DTYPES = Object.keys(STORAGE_ARRAYS) as readonly DType[];

export const isDType = (value: unknown): value is DType => DTYPES.includes(value as DType);

export const bytesPerElement = (dtype: DType): number => STORAGE_ARRAYS[dtype].BYTES_PER_ELEMENT;

/** A `half` is a float that exists only in memory, and is computed with as a float32. */
const KINDS = {
  bool: "bool",
  uint8: "unsigned",
  int8: "signed",
  int16: "signed",
  int32: "signed",
  int64: "signed",
  float16: "half",
  bfloat16: "half",
  float32: "float",
  float64: "float",
} as const satisfies Record<DType, string>;

type Kind = (typeof KINDS)[DType];
type OfKind<K extends Kind> = { [D in DType]: (typeof KINDS)[D] extends K ? D : never }[DType];

export type HalfDType = OfKind<"half">;
export type FloatDType = OfKind<"half" | "float">;

export const isHalf = (dtype: DType): dtype is HalfDType => KINDS[dtype] === "half";

export const isFloat = (dtype: DType): dtype is FloatDType => KINDS[dtype] === "float" || isHalf(dtype);

export const isSigned = (dtype: DType): boolean => KINDS[dtype] !== "bool" && KINDS[dtype] !== "unsigned";

/** The stored bits of a float's significand. All others but the sign are its exponent. */
export const FRACTION_BITS: Record<FloatDType, number> = { float16: 10, bfloat16: 7, float32: 23, float64: 52 };

/** The bits of infinity. A magnitude above them is NaN. */
export const infinityBits = (dtype: FloatDType): bigint =>
  (1n << BigInt(8 * bytesPerElement(dtype) - 1)) - (1n << BigInt(FRACTION_BITS[dtype]));

export const greatestExponent = (dtype: FloatDType): number =>
  2 ** (8 * bytesPerElement(dtype) - FRACTION_BITS[dtype] - 2) - 1;

/** Whether `dtype` holds whole numbers; `bool` does not count. */
export const isInteger = (dtype: DType): boolean => KINDS[dtype] === "signed" || KINDS[dtype] === "unsigned";

/** The least and the greatest value of `bool` or an integer dtype. */
export function integerRange(dtype: DType): [bigint, bigint] {
  if (dtype === "bool") return [0n, 1n];
  const half = 1n << BigInt(8 * bytesPerElement(dtype) - 1);
  return isSigned(dtype) ? [-half, half - 1n] : [0n, 2n * half - 1n];
}

const CATEGORIES: Record<Kind, number> = { bool: 0, unsigned: 1, signed: 1, half: 2, float: 2 };

/** Orders the kinds of number: booleans, then integers, then floats. */
export const categoryOf = (dtype: DType): number => CATEGORIES[KINDS[dtype]];

/** The smallest dtype that PyTorch takes to hold values of both. */
export function promoteTypes(a: DType, b: DType): DType {
  if (a === b) return a;
  if (categoryOf(a) !== categoryOf(b)) return categoryOf(a) > categoryOf(b) ? a : b;
  if (bytesPerElement(a) !== bytesPerElement(b)) return bytesPerElement(a) > bytesPerElement(b) ? a : b;
  return isFloat(a) ? "float32" : "int16";
}

/** What arithmetic on `dtype` is done in. An operator on 16-bit floats works in float32, and rounds once. */
export const workingType = (dtype: DType): DType => (isHalf(dtype) ? "float32" : dtype);
