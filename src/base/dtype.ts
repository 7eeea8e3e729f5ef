/** The type of a tensor's elements. */
export type DType = RealDType | ComplexDType;

/** The dtypes that backends know. */
export type RealDType =
  "bool" | "uint8" | "int8" | "int16" | "int32" | "int64" | "float16" | "bfloat16" | "float32" | "float64";

/** Pairs of floats: a real part, and then an imaginary one. */
export type ComplexDType = "complex64" | "complex128";

/** A tensor's elements as JavaScript holds them. */
export type TypedArray =
  Uint8Array | Int8Array | Int16Array | Uint16Array | Int32Array | BigInt64Array | Float32Array | Float64Array;

/** The array that holds each dtype in memory. The 16-bit floats are kept as their bits, and a complex number as two items. */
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
  complex64: Float32Array,
  complex128: Float64Array,
} as const satisfies Record<DType, unknown>;

export const isDType = (value: unknown): value is DType =>
  typeof value === "string" && Object.hasOwn(STORAGE_ARRAYS, value);

/** Zeros for `count` elements, as `dtype` keeps them in memory. */
export const newElements = (dtype: DType, count: number): TypedArray =>
  new STORAGE_ARRAYS[dtype](isComplex(dtype) ? 2 * count : count);

export const bytesPerElement = (dtype: DType): number =>
  STORAGE_ARRAYS[dtype].BYTES_PER_ELEMENT * (isComplex(dtype) ? 2 : 1);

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
  complex64: "complex",
  complex128: "complex",
} as const satisfies Record<DType, string>;

/** The real ones. */
export const DTYPES = Object.keys(KINDS).filter((dtype) => KINDS[dtype as DType] !== "complex") as readonly RealDType[];

type Kind = (typeof KINDS)[DType];
type OfKind<K extends Kind> = { [D in DType]: (typeof KINDS)[D] extends K ? D : never }[DType];

export type HalfDType = OfKind<"half">;
export type FloatDType = OfKind<"half" | "float">;

export const isHalf = (dtype: DType): dtype is HalfDType => KINDS[dtype] === "half";

export const isFloat = (dtype: DType): dtype is FloatDType => KINDS[dtype] === "float" || isHalf(dtype);

export const isComplex = (dtype: DType): dtype is ComplexDType => KINDS[dtype] === "complex";

/** Whether values of `dtype` can have gradients. */
export const isContinuous = (dtype: DType): boolean => categoryOf(dtype) >= CATEGORIES.float;

/** The dtype of each part of a complex number. Any other is its own. */
export const realTypeOf = (dtype: DType): RealDType =>
  dtype === "complex64" ? "float32" : dtype === "complex128" ? "float64" : dtype;

/** The narrowest complex dtype that PyTorch takes to hold values of `dtype`. */
export const complexTypeOf = (dtype: DType): ComplexDType =>
  realTypeOf(dtype) === "float64" ? "complex128" : "complex64";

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

const CATEGORIES: Record<Kind, number> = { bool: 0, unsigned: 1, signed: 1, half: 2, float: 2, complex: 3 };

/** Orders the kinds of number: booleans, then integers, then floats, then complex numbers. */
export const categoryOf = (dtype: DType): number => CATEGORIES[KINDS[dtype]];

/** The smallest dtype that PyTorch takes to hold values of both. */
export function promoteTypes(a: DType, b: DType): DType {
  if (a === b) return a;
  if (isComplex(a) || isComplex(b)) return complexTypeOf(promoteTypes(realTypeOf(a), realTypeOf(b)));
  if (categoryOf(a) !== categoryOf(b)) return categoryOf(a) > categoryOf(b) ? a : b;
  if (bytesPerElement(a) !== bytesPerElement(b)) return bytesPerElement(a) > bytesPerElement(b) ? a : b;
  return isFloat(a) ? "float32" : "int16";
}

/** What arithmetic on `dtype` is done in. An operator on 16-bit floats works in float32, and rounds once. */
export const workingType = (dtype: DType): DType => (isHalf(dtype) ? "float32" : dtype);
