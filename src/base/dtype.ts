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

export const isHalf = (dtype: DType): dtype is "float16" | "bfloat16" => dtype === "float16" || dtype === "bfloat16";

export const isFloat = (dtype: DType): boolean => dtype === "float32" || dtype === "float64" || isHalf(dtype);

/** Whether `dtype` holds whole numbers; `bool` does not count. */
export const isInteger = (dtype: DType): boolean => dtype !== "bool" && !isFloat(dtype);

/** The least and the greatest value of `bool` or an integer dtype. */
export function integerRange(dtype: DType): [bigint, bigint] {
  if (dtype === "bool") return [0n, 1n];
  if (dtype === "uint8") return [0n, 255n];
  const half = 1n << BigInt(8 * bytesPerElement(dtype) - 1);
  return [-half, half - 1n];
}

/** Orders the kinds of number: booleans, then integers, then floats. */
export const categoryOf = (dtype: DType): number => (isFloat(dtype) ? 2 : dtype === "bool" ? 0 : 1);

/** The smallest dtype that PyTorch takes to hold values of both. */
export function promoteTypes(a: DType, b: DType): DType {
  if (a === b) return a;
  if (categoryOf(a) !== categoryOf(b)) return categoryOf(a) > categoryOf(b) ? a : b;
  if (bytesPerElement(a) !== bytesPerElement(b)) return bytesPerElement(a) > bytesPerElement(b) ? a : b;
  return isFloat(a) ? "float32" : "int16";
}

/** What arithmetic on `dtype` is done in. An operator on 16-bit floats works in float32, and rounds once. */
export const workingType = (dtype: DType): DType => (isHalf(dtype) ? "float32" : dtype);
