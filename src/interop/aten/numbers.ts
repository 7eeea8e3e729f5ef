// Python's arithmetic on the numbers of an exported program. A number that is known stays a number, a symbolic integer
// or truth value is a size, and a symbolic float is a 0-d tensor, so none of them costs another trace.

import type { Device } from "../../base/device.js";
import { pin } from "../../frontend/tensor/scope.js";
import { scalarTensor } from "../../ops/functions.js";
import { integerIn, S, type Size, type Tensor } from "../../ops/toolkit/index.js";

type Fraction = readonly [numerator: Size, denominator: Size];

/** A float that is known only when the program runs. */
export class SymFloat {
  constructor(
    /** A 0-d float64. */
    readonly tensor: Tensor,
    /** Its value, for an operator that takes no tensor. A trace then relies on it. */
    readonly pinned: () => number,
    /** What it is in the algebra of sizes, if that can say. Then rounding it needs no kernel. */
    readonly fraction?: Fraction,
  ) {}
}

/** A truth value is 1 or 0. */
export type PyNumber = Size | SymFloat;

const MOST_DENOMINATOR = 2 ** 20;

const isSize = (x: PyNumber): x is Size => x instanceof S.Polynomial || Number.isSafeInteger(x);

const pinned = (x: PyNumber): number => (x instanceof SymFloat ? x.pinned() : pin(x));

const tensorOf = (x: PyNumber, device: Device): Tensor =>
  x instanceof SymFloat ? x.tensor : scalarTensor(x, { dtype: "float64", device });

/** `x` over a small power of two. Sums and products of such floats are not rounded. */
function exactFraction(x: PyNumber): Fraction | undefined {
  if (x instanceof SymFloat) {
    const denominator = x.fraction?.[1];
    return typeof denominator === "number" && MOST_DENOMINATOR % denominator === 0 ? x.fraction : undefined;
  }
  for (let denominator = 1; denominator <= MOST_DENOMINATOR; denominator *= 2) {
    const numerator = S.mul(x, denominator);
    if (isSize(numerator)) return [numerator, denominator];
  }
  return undefined;
}

/** One operation, for each way that its operands may be held. */
interface Operation {
  readonly numbers: (...operands: number[]) => number | boolean;
  readonly sizes?: (...operands: Size[]) => Size | undefined;
  readonly tensors: (...operands: Tensor[]) => Tensor;
  readonly fractions?: (...operands: Fraction[]) => Fraction;
}

export interface Arithmetic {
  readonly arity: number;
  compute(operands: readonly PyNumber[], device: Device): PyNumber;
}

const arithmetic = ({ numbers, sizes, tensors, fractions }: Operation): Arithmetic => ({
  arity: numbers.length,
  compute(operands, device) {
    if (operands.every((x) => typeof x === "number")) return Number(numbers(...operands));
    const size = operands.every(isSize) ? sizes?.(...operands) : undefined;
    if (size !== undefined) return size;
    const result = tensors(...operands.map((x) => tensorOf(x, device)));
    if (result.dtype !== "float64") return integerIn(result.long(), "a number");
    const exact = operands.map(exactFraction);
    const fraction = exact.every((x) => x !== undefined) ? fractions?.(...exact) : undefined;
    return new SymFloat(result, () => Number(numbers(...operands.map(pinned))), fraction);
  },
});

function rounding(name: "floor" | "ceil" | "trunc", divide: (a: Size, b: Size) => Size): Arithmetic {
  const general = arithmetic({ numbers: (x) => Math[name](x) + 0, sizes: (x) => x, tensors: (x) => x[name]().long() });
  return {
    arity: 1,
    compute([x], device) {
      const fraction = x instanceof SymFloat ? x.fraction : undefined;
      return fraction?.every((part) => S.provesAtMost(0, part)) ? divide(...fraction) : general.compute([x], device);
    },
  };
}

const roundHalfToEven = (x: number): number => (Math.abs(x % 1) === 0.5 ? 2 * Math.round(x / 2) : Math.round(x)) + 0;

const comparison = (name: "eq" | "ne" | "lt" | "le" | "gt" | "ge", numbers: Operation["numbers"]): Arithmetic =>
  arithmetic({ numbers, sizes: S[name], tensors: (a, b) => a[name](b) });

const linear = (name: "add" | "sub", numbers: Operation["numbers"]): Arithmetic =>
  arithmetic({
    numbers,
    sizes: S[name],
    tensors: (a, b) => a[name](b),
    fractions: ([a, b], [c, d]) => [S[name](S.mul(a, d), S.mul(c, b)), S.mul(b, d)],
  });

/** On truth values these are `and` and `or`. */
function bitwise(name: "bitwiseAnd" | "bitwiseOr", onBits: (a: bigint, b: bigint) => bigint, onTruths: typeof S.and) {
  return arithmetic({
    numbers: (a, b) => Number(onBits(BigInt(a), BigInt(b))),
    sizes: (a, b) => (S.provesInRange(a, 2) && S.provesInRange(b, 2) ? onTruths(a, b) : undefined),
    tensors: (a, b) => a.long()[name](b.long()),
  });
}

const MOST_EXPONENT = 8;

const ARITHMETIC = {
  add: linear("add", (a, b) => a + b),
  sub: linear("sub", (a, b) => a - b),
  mul: arithmetic({
    numbers: (a, b) => a * b,
    sizes: S.mul,
    tensors: (a, b) => a.mul(b),
    fractions: ([a, b], [c, d]) => [S.mul(a, c), S.mul(b, d)],
  }),
  truediv: arithmetic({
    numbers: (a, b) => a / b,
    tensors: (a, b) => a.div(b),
    fractions: ([a, b], [c, d]) => [S.mul(a, d), S.mul(b, c)],
  }),
  floordiv: arithmetic({
    numbers: (a, b) => Math.floor(a / b),
    sizes: S.floorDiv,
    tensors: (a, b) => a.floorDivide(b),
  }),
  mod: arithmetic({ numbers: (a, b) => a - Math.floor(a / b) * b, sizes: S.mod, tensors: (a, b) => a.remainder(b) }),
  pow: arithmetic({
    numbers: (a, b) => a ** b,
    sizes: (a, b) => (typeof b === "number" && b >= 0 && b <= MOST_EXPONENT ? S.product(Array(b).fill(a)) : undefined),
    tensors: (a, b) => a.pow(b),
  }),
  lshift: arithmetic({
    numbers: (a, b) => a * 2 ** b,
    sizes: (a, b) => (typeof b === "number" ? S.mul(a, 2 ** b) : undefined),
    tensors: (a, b) => a.long().bitwiseLeftShift(b.long()),
  }),
  rshift: arithmetic({
    numbers: (a, b) => Math.floor(a / 2 ** b),
    sizes: (a, b) => (typeof b === "number" ? S.floorDiv(a, 2 ** b) : undefined),
    tensors: (a, b) => a.long().bitwiseRightShift(b.long()),
  }),
  min: arithmetic({ numbers: Math.min, sizes: S.min, tensors: (a, b) => a.minimum(b) }),
  max: arithmetic({ numbers: Math.max, sizes: S.max, tensors: (a, b) => a.maximum(b) }),

  pos: { arity: 1, compute: ([x]) => x },
  neg: arithmetic({ numbers: (x) => 0 - x, sizes: S.neg, tensors: (x) => x.neg() }),
  abs: arithmetic({ numbers: Math.abs, sizes: (x) => S.max(x, S.neg(x)), tensors: (x) => x.abs() }),
  sqrt: arithmetic({ numbers: Math.sqrt, tensors: (x) => x.sqrt() }),
  float: arithmetic({ numbers: (x) => x, tensors: (x) => x, fractions: (x) => x }),
  floor: rounding("floor", S.floorDiv),
  ceil: rounding("ceil", S.ceilDiv),
  trunc: rounding("trunc", S.floorDiv),
  round: arithmetic({ numbers: roundHalfToEven, sizes: (x) => x, tensors: (x) => x.round().long() }),

  eq: comparison("eq", (a, b) => a === b),
  ne: comparison("ne", (a, b) => a !== b),
  lt: comparison("lt", (a, b) => a < b),
  le: comparison("le", (a, b) => a <= b),
  gt: comparison("gt", (a, b) => a > b),
  ge: comparison("ge", (a, b) => a >= b),
  and: bitwise("bitwiseAnd", (a, b) => a & b, S.and),
  or: bitwise("bitwiseOr", (a, b) => a | b, S.or),
  not: arithmetic({ numbers: (x) => x === 0, sizes: (x) => S.eq(x, 0), tensors: (x) => x.eq(0) }),
  select: arithmetic({
    numbers: (condition, a, b) => (condition ? a : b),
    sizes: S.select,
    tensors: (condition, a, b) => a.where(condition.bool(), b),
  }),
} satisfies Record<string, Arithmetic>;

export type ArithmeticName = keyof typeof ARITHMETIC;

/** How graphs, guards and SymPy's expressions spell each operation, less any module's name. */
const SPELLINGS: Readonly<Record<string, ArithmeticName>> = {
  ...{ and_: "and", or_: "or", not_: "not", int: "trunc" },
  ...{ sym_int: "trunc", sym_float: "float", sym_sqrt: "sqrt", _sym_sqrt: "sqrt" },
  ...{ sym_min: "min", sym_max: "max", sym_not: "not", sym_ite: "select" },
  ...{ Add: "add", Mul: "mul", Pow: "pow", PowByNatural: "pow", FloatPow: "pow", Min: "min", Max: "max", Abs: "abs" },
  ...{ FloorDiv: "floordiv", CleanDiv: "floordiv", Mod: "mod", PythonMod: "mod" },
  ...{ Rational: "truediv", IntTrueDiv: "truediv", FloatTrueDiv: "truediv", OpaqueUnaryFn_sqrt: "sqrt" },
  ...{ Integer: "pos", Identity: "pos", ToFloat: "float", TruncToInt: "trunc", FloorToInt: "floor", CeilToInt: "ceil" },
  ...{ RoundToInt: "round", TruncToFloat: "trunc", ceiling: "ceil" },
};

/** The operation behind a Python function's name, such as `_operator.add`, `math.trunc` or `torch.sym_max`. */
export function arithmeticNamed(spelling: string): Arithmetic | undefined {
  const name = spelling.replace(/^(_?operator|math|builtins|torch)\./, "");
  if (Object.hasOwn(SPELLINGS, name)) return ARITHMETIC[SPELLINGS[name]];
  return Object.hasOwn(ARITHMETIC, name) ? ARITHMETIC[name as ArithmeticName] : undefined;
}
