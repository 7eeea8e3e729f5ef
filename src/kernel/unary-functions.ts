// The functions of one float, named and defined as in C's `math.h`. A row here is a whole primitive, with its type,
// cost, derivative and batching. The type checker then asks each backend how it is spelled.

/** What a derivative may use besides these functions. */
type Arithmetic = "neg" | "add" | "sub" | "mul" | "digamma";

/** An expression in the operand `x` and the result `y`. */
export type Formula<Name> = "x" | "y" | number | readonly [op: Name | Arithmetic, ...operands: Formula<Name>[]];

type Definition<Name> = { readonly class: "simple" | "division" | "function" } & (
  | { readonly slope: Formula<Name> | null }
  | { readonly inverseSlope: Formula<Name> }
);

const define = <Name extends string>(table: Record<Name, Definition<NoInfer<Name>>>) => table;

const SQUARE = ["mul", "x", "x"] as const;
const GAUSSIAN = ["exp", ["neg", SQUARE]] as const;

/** A step function's slope is `null`. */
export const UNARY_FUNCTIONS = define({
  sqrt: { class: "division", inverseSlope: ["mul", "y", 2] },
  exp: { class: "function", slope: "y" },
  exp2: { class: "function", slope: ["mul", "y", Math.LN2] },
  expm1: { class: "function", slope: ["exp", "x"] },
  log: { class: "function", inverseSlope: "x" },
  log2: { class: "function", inverseSlope: ["mul", "x", Math.LN2] },
  log10: { class: "function", inverseSlope: ["mul", "x", Math.LN10] },
  log1p: { class: "function", inverseSlope: ["add", "x", 1] },
  sin: { class: "function", slope: ["cos", "x"] },
  cos: { class: "function", slope: ["neg", ["sin", "x"]] },
  tan: { class: "function", slope: ["add", ["mul", "y", "y"], 1] },
  asin: { class: "function", inverseSlope: ["sqrt", ["sub", 1, SQUARE]] },
  acos: { class: "function", inverseSlope: ["neg", ["sqrt", ["sub", 1, SQUARE]]] },
  atan: { class: "function", inverseSlope: ["add", SQUARE, 1] },
  sinh: { class: "function", slope: ["cosh", "x"] },
  cosh: { class: "function", slope: ["sinh", "x"] },
  tanh: { class: "function", slope: ["sub", 1, ["mul", "y", "y"]] },
  asinh: { class: "function", inverseSlope: ["sqrt", ["add", SQUARE, 1]] },
  acosh: { class: "function", inverseSlope: ["sqrt", ["sub", SQUARE, 1]] },
  atanh: { class: "function", inverseSlope: ["sub", 1, SQUARE] },
  erf: { class: "function", slope: ["mul", GAUSSIAN, 2 / Math.sqrt(Math.PI)] },
  erfc: { class: "function", slope: ["mul", GAUSSIAN, -2 / Math.sqrt(Math.PI)] },
  lgamma: { class: "function", slope: ["digamma", "x"] },
  floor: { class: "simple", slope: null },
  ceil: { class: "simple", slope: null },
  trunc: { class: "simple", slope: null },
  /** Rounds ties to even. */
  rint: { class: "simple", slope: null },
});

export type UnaryFunction = keyof typeof UNARY_FUNCTIONS;

/** A table with a value for each function. */
export const forEachFunction = <T>(of: (definition: Definition<UnaryFunction>) => T): Record<UnaryFunction, T> =>
  Object.fromEntries(Object.entries(UNARY_FUNCTIONS).map(([name, definition]) => [name, of(definition)])) as Record<
    UnaryFunction,
    T
  >;
