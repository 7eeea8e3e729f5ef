// The arithmetic that every backend renders. Each result is rounded, or wraps around, to its type, and no
// operation traps. Operands have the result's type unless said otherwise.

import { sameFor } from "../base/arrays.js";
import {
  type DType,
  type HalfDType,
  integerRange,
  isFloat,
  isHalf,
  type RealDType,
  realTypeOf,
  workingType,
} from "../base/dtype.js";
import { forEachFunction, UNARY_FUNCTIONS, type UnaryFunction } from "./unary-functions.js";

/** The type of a value inside a kernel. The 16-bit floats exist only in memory: they load as float32. */
export type ValueType = Exclude<RealDType, HalfDType>;

export const valueTypeOf = (dtype: DType): ValueType => realTypeOf(workingType(dtype)) as ValueType;

const BINARY_FUNCTIONS = ["pow", "atan2", "hypot", "fmod", "copysign"] as const;

/** Functions of floats, named and defined as in C's `math.h`. */
export const MATH_FUNCTIONS = [...(Object.keys(UNARY_FUNCTIONS) as UnaryFunction[]), ...BINARY_FUNCTIONS];
export type MathFunction = (typeof MATH_FUNCTIONS)[number];

/** On integers and floats. `max` and `min` give NaN if either operand is NaN. */
export type NumericOp = "neg" | "abs" | "add" | "sub" | "mul" | "max" | "min";

/**
 * On integers. `floorDiv` rounds down and `mod` has the divisor's sign; `truncDiv` and `rem` are C's. A divisor of 0
 * gives 0, and the least integer over -1 wraps. `intPow` with a negative exponent gives 0, except of 1 and -1.
 * A shift by a negative count, or by the width or more, gives 0, or -1 where `shiftRight` has a negative operand.
 */
export type IntegerOp = (typeof INTEGER_DIVISIONS)[number] | "intPow" | "shiftLeft" | "shiftRight";
const INTEGER_DIVISIONS = ["floorDiv", "mod", "truncDiv", "rem"] as const;

/** Bitwise on integers, logical on `bool`. */
export const BIT_OPS = ["and", "or", "xor", "not"] as const;
export type BitOp = (typeof BIT_OPS)[number];

/** Take two operands of any one type and give `bool`. */
const COMPARISONS = ["eq", "ne", "lt", "le"] as const;
export type Comparison = (typeof COMPARISONS)[number];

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

/** Operations of one class give their type by one rule, and cost about the same. `costs.ts` prices each. */
export type OpClass =
  "simple" | "comparison" | "copysign" | "division" | "integerDivision" | "narrowing" | "function" | "random";

export const OP_CLASSES: Record<ScalarOp, OpClass> = {
  ...forEachFunction((definition) => definition.class),
  ...sameFor([...BINARY_FUNCTIONS, "logAddExp", "intPow", "bitCount"], "function"),
  ...sameFor(["neg", "abs", "add", "sub", "mul", "max", "min"], "simple"),
  ...sameFor([...BIT_OPS, "shiftLeft", "shiftRight", "where", "cast"], "simple"),
  ...sameFor(COMPARISONS, "comparison"),
  ...sameFor(INTEGER_DIVISIONS, "integerDivision"),
  ...sameFor(["roundToFloat16", "roundToBfloat16"], "narrowing"),
  div: "division",
  copysign: "copysign",
  uniform: "random",
};

export const isComparison = (op: ScalarOp): op is Comparison => OP_CLASSES[op] === "comparison";

export type Rounding = "roundToFloat16" | "roundToBfloat16";

const ROUNDINGS: Record<HalfDType, Rounding> = { float16: "roundToFloat16", bfloat16: "roundToBfloat16" };

export const ROUNDED_TO: Record<Rounding, HalfDType> = { roundToFloat16: "float16", roundToBfloat16: "bfloat16" };

/** For the dtypes that are narrower than their values. */
export const roundingOf = (dtype: DType): Rounding | undefined => (isHalf(dtype) ? ROUNDINGS[dtype] : undefined);

/**
 * The associative operations that reductions, scans and scatters combine with. `and` and `or` serve for `bool`, and
 * `logAddExp` for scans of floats.
 */
export type Combiner = "add" | "mul" | "max" | "min" | "and" | "or" | "logAddExp";

/** What each comes to on `bool`. */
export const LOGICAL_COMBINERS: Record<Combiner, "and" | "or"> = {
  ...sameFor(["add", "max", "or", "logAddExp"], "or"),
  ...sameFor(["mul", "min", "and"], "and"),
};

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
