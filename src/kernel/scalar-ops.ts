// The arithmetic that every backend renders. Each result is rounded, or wraps around, to its type, and no
// operation traps. Operands have the result's type unless said otherwise.

import { type DType, integerRange, isFloat, isHalf } from "../base/dtype.js";

/** The type of a value inside a kernel. The 16-bit floats exist only in memory: they load as float32. */
export type ValueType = Exclude<DType, "float16" | "bfloat16">;

export const valueTypeOf = (dtype: DType): ValueType => (isHalf(dtype) ? "float32" : dtype);

/** Functions of floats, named and defined as in C's `math.h`. `rint` rounds ties to even. */
export type MathFunction =
  | "sqrt"
  | "exp"
  | "exp2"
  | "expm1"
  | "log"
  | "log2"
  | "log10"
  | "log1p"
  | "sin"
  | "cos"
  | "tan"
  | "asin"
  | "acos"
  | "atan"
  | "sinh"
  | "cosh"
  | "tanh"
  | "asinh"
  | "acosh"
  | "atanh"
  | "erf"
  | "erfc"
  | "lgamma"
  | "floor"
  | "ceil"
  | "trunc"
  | "rint"
  | "pow"
  | "atan2"
  | "hypot"
  | "fmod"
  | "copysign";

/** On integers and floats. `max` and `min` give NaN if either operand is NaN. */
export type NumericOp = "neg" | "abs" | "add" | "sub" | "mul" | "max" | "min";

/**
 * On integers. `floorDiv` rounds down and `mod` has the divisor's sign; `truncDiv` and `rem` are C's. A divisor of 0
 * gives 0, and the least integer over -1 wraps. `intPow` with a negative exponent gives 0, except of 1 and -1.
 * A shift by a negative count, or by the width or more, gives 0, or -1 where `shiftRight` has a negative operand.
 */
export type IntegerOp = "floorDiv" | "mod" | "truncDiv" | "rem" | "intPow" | "shiftLeft" | "shiftRight";

/** Bitwise on integers, logical on `bool`. */
export type BitOp = "and" | "or" | "xor" | "not";

/** Take two operands of any one type and give `bool`. */
export type Comparison = "eq" | "ne" | "lt" | "le";

export type ScalarOp =
  | MathFunction
  | NumericOp
  | IntegerOp
  | BitOp
  | Comparison
  /** On floats. */
  | "div"
  /** On floats: `log(exp(a) + exp(b))`, without overflow. */
  | "logAddExp"
  /** On int32: how many of its bits are set. */
  | "bitCount"
  /** `(condition: bool, ifTrue, ifFalse)`. */
  | "where"
  /**
   * From any type. To `bool` it is `!= 0`. A float goes to an integer by truncating to int64 and wrapping; NaN and
   * what int64 can't hold give any value.
   */
  | "cast"
  /** Round a float32 to the nearest value that the 16-bit float holds. */
  | "roundToFloat16"
  | "roundToBfloat16"
  /**
   * `(seed: int64, draw: int64, element: int64)` gives a float64 in [0, 1): Philox4x32-10 with the key (low, high) of
   * `seed` and the counter (low, high of `element`, low, high of `draw`). Of its four words `w`, the result is
   * `((w[0] >> 5) * 2^26 + (w[1] >> 6)) / 2^53`.
   */
  | "uniform";

/** For the dtypes that are narrower than their values. */
export const ROUNDINGS: Partial<Record<DType, "roundToFloat16" | "roundToBfloat16">> = {
  float16: "roundToFloat16",
  bfloat16: "roundToBfloat16",
};

export const ROUNDED_TO = { roundToFloat16: "float16", roundToBfloat16: "bfloat16" } as const;

/**
 * The associative operations that reductions, scans and scatters combine with. `and` and `or` serve for `bool`, and
 * `logAddExp` for scans of floats.
 */
export type Combiner = "add" | "mul" | "max" | "min" | "and" | "or" | "logAddExp";

/** A value of a `ValueType`: a bigint for int64, otherwise a number, which is 0 or 1 for `bool`. */
export type Literal = number | bigint;

/** The value that `combiner` leaves others unchanged by. */
export function identityOf(combiner: Combiner, type: DType): Literal {
  if (combiner === "logAddExp") return -Infinity;
  if (isFloat(type)) return { add: 0, mul: 1, max: -Infinity, min: Infinity, and: 1, or: 0 }[combiner];
  const [least, greatest] = integerRange(type);
  const value = { add: 0n, mul: 1n, max: least, min: greatest, and: 1n, or: 0n }[combiner];
  return type === "int64" ? value : Number(value);
}
