// Selects WGSL's operations. Those of the low IR that it has, with the same meaning, stay. The others become calls of
// the library, whose functions are named `OP_TYPE` and `TYPE_to_TYPE`.

import { memoized } from "../../../base/arrays.js";
import { InternalError } from "../../../base/errors.js";
import {
  apply,
  bitcast,
  call,
  cast,
  constant,
  constantValue,
  intrinsic,
  typeOf,
  UINT32,
} from "../../../codegen/low/expressions.js";
import type { Block, Element, Expression, Op, Subroutine, Type } from "../../../codegen/low/ir.js";
import { mapExpressions } from "../../../codegen/low/visit.js";
import { decodeHalf, encodeHalf, roundToBfloat16 } from "../../../codegen/math/halves.js";
import { type Combiner, isComparison, LOGICAL_COMBINERS, type ScalarOp } from "../../../kernel/scalar-ops.js";
import { isInLibrary } from "./library.js";

type Apply = Extract<Expression, { kind: "apply" }>;

const BITWISE: readonly Op[] = ["and", "or", "xor", "not"];
const ON_INTEGER_WORDS: readonly Op[] = [
  ...BITWISE,
  ...(["add", "sub", "mul", "neg", "abs", "min", "max", "quotient", "remainder", "shl", "shr", "bitCount"] as const),
  ...(["eq", "ne", "lt", "le"] as const),
];

/** By the type of their operands. */
const NATIVE: Partial<Record<Element, readonly Op[]>> = {
  bool: ["and", "or", "not", "andAlso", "orElse", "eq", "ne"],
  int32: ON_INTEGER_WORDS,
  uint32: ON_INTEGER_WORDS,
  int64: BITWISE,
  uint64: BITWISE,
  float32: ["add", "sub", "mul", "abs", "floor", "ceil", "trunc", "rint"],
};

const isNarrow = (element: Element): boolean => element === "int8" || element === "uint8" || element === "int16";

const isPair = (element: Element): boolean => element.endsWith("64");

function library(name: string, type: Type, ...operands: Expression[]): Expression {
  if (!isInLibrary(name)) throw new InternalError(`WebGPU has no ${name}`);
  return intrinsic({ name: "instruction", mnemonic: name, immediates: [] }, type, ...operands);
}

/** To `element` from another type, by way of others where WGSL and the library have no direct one. */
function converted(value: Expression, element: Element): Expression {
  const from = value.type.element;
  const through = (middle: Element) => converted(converted(value, middle), element);
  if (from === element) return value;
  if (element === "bool") return selected(apply("ne", value, 0));
  if (isNarrow(element)) return library(`wrap_${element}`, typeOf(element), converted(value, "int32"));
  if (isNarrow(from)) return converted(bitcast(value, "int32"), element);
  if (from === "uint64") return converted(bitcast(value, "int64"), element);
  if (element === "uint64") return bitcast(converted(value, "int64"), element);
  if (isInLibrary(`${from}_to_${element}`)) return library(`${from}_to_${element}`, typeOf(element), value);
  if (from === "int64") return cast(library("low_word", UINT32, value), element);
  if (from === "bool" && isPair(element)) return through("uint32");
  if (from === "float64" || element === "float64") return through("int64");
  return from === "float32" && element === "uint32" ? through("int32") : cast(value, element);
}

/**
 * Hides the operands that a compiler could fold wrongly. It refuses an overflow among constants, and may take `x * 0` and
 * `x - x` for 0, or `x + 0` for `x`. And a product that is fused into a difference would not cancel with itself, as in
 * a softmax it must with the maximum.
 */
function withoutFolding(expression: Apply): Apply {
  const { op, operands } = expression;
  const constants = operands.filter(({ kind }) => kind === "constant").length;
  const isDifference = op === "sub" && constants === 0;
  const hides = (each: Expression): boolean =>
    constantValue(each) === 0 || constants === operands.length || isDifference;
  const hiderAt = (position: number): string => (isDifference && position === 0 ? "unfused" : "opaque");
  return {
    ...expression,
    operands: operands.map((each, i) => (hides(each) ? library(hiderAt(i), each.type, each) : each)),
  };
}

function selectedApply(expression: Apply): Expression {
  const { op, type, operands } = expression;
  const [a, b] = operands;
  const { element } = a.type;
  const inType = (other: Element): Expression => {
    const result = isComparison(op as ScalarOp) ? type : typeOf(other);
    return converted(
      selected({ ...expression, type: result, operands: operands.map((each) => converted(each, other)) }),
      type.element,
    );
  };
  if (op === "where" || op === "bitcast") return expression;
  if (op === "cast") return converted(a, type.element);
  if (op === "roundToBfloat16") return selected(call(roundToBfloat16(1), a));
  if (op === "roundToFloat16")
    return selected(call(decodeHalf("float16", 1), selected(call(encodeHalf("float16", 1), a))));
  if (op === "uniform") return library("uniform_float64", type, ...operands);
  if ((op === "quotient" || op === "remainder") && constantValue(b) === 0) return constant(0, type);
  if (NATIVE[element]?.includes(op)) return element === "float32" ? withoutFolding(expression) : expression;
  if (op === "ne") return apply("not", selected({ ...expression, op: "eq" }));
  if (element === "bool" && op in LOGICAL_COMBINERS) return apply(LOGICAL_COMBINERS[op as Combiner], a, b);
  if (element === "bool" && (op === "xor" || op === "sub")) return apply("ne", a, b);
  if (element === "bool" || isNarrow(element)) return inType("int32");
  const name = [`${op}_${element}`, `${op}_${element.replace(/^u/, "")}`].find(isInLibrary);
  // The functions that operators don't count on in float64 have the precision of float32.
  if (!name && element === "float64") return inType("float32");
  const given = op === "shl" || op === "shr" ? [a, selected(cast(b, "uint32"))] : operands;
  return library(name ?? `${op}_${element}`, type, ...given);
}

/** Subroutines of one name are the same. */
const SELECTED = new Map<string, Subroutine>();

/** Of an expression whose operands are selected. */
function selected(expression: Expression): Expression {
  if (expression.kind === "apply") return selectedApply(expression);
  if (expression.kind !== "call") return expression;
  const { callee } = expression;
  return {
    ...expression,
    callee: memoized(SELECTED, callee.name, () => ({ ...callee, body: selectOperations(callee.body) })),
  };
}

export const selectOperations = (body: Block): Block => mapExpressions(body, selected);
