// Builds expressions. A number among the operands takes the type of the others, and a scalar beside a vector is splat.

import { isHalf } from "../../base/dtype.js";
import type { Definition, Index, IndexOp, Load, Name, Search } from "../../kernel/kernel.js";
import { isComparison, type Literal, type ScalarOp } from "../../kernel/scalar-ops.js";
import type {
  Access,
  Buffer,
  Element,
  Expression,
  Intrinsic,
  Op,
  Operand,
  Pointer,
  Subroutine,
  Type,
  Variable,
} from "./ir.js";

export type Value = Expression | number;

export const typeOf = (element: Element, lanes = 1): Type => ({ element, lanes });

export const [BOOL, INT32, INT64, UINT32] = [typeOf("bool"), typeOf("int32"), typeOf("int64"), typeOf("uint32")];

export const sameType = (a: Type, b: Type): boolean => a.element === b.element && a.lanes === b.lanes;

/** The type that a buffer's elements are loaded and stored as. */
export const elementOf = ({ dtype }: Buffer): Element =>
  dtype === "uint32" || dtype === "uint64" || !isHalf(dtype) ? (dtype as Element) : "float32";

export const variable = (name: Name, type: Type): Variable => ({ kind: "variable", type, name });

export function constant(value: Literal, type: Type): Expression {
  const isWide = type.element === "int64" || type.element === "uint64";
  return { kind: "constant", type, value: isWide ? BigInt(value) : Number(value) };
}

export const constantValue = (value: Value): number | undefined =>
  typeof value === "number" ? value : value.kind === "constant" ? Number(value.value) : undefined;

export function splat(value: Expression, lanes: number): Expression {
  if (value.type.lanes === lanes) return value;
  const type = typeOf(value.type.element, lanes);
  return value.kind === "constant" ? { ...value, type } : { kind: "splat", type, operands: [value] };
}

/** `value` as an expression with the lanes of `type`. */
export const like = (value: Value, type: Type): Expression =>
  typeof value === "number" ? constant(value, type) : splat(value, type.lanes);

function commonType(operands: readonly Value[]): Type {
  let common: Type | undefined;
  for (const operand of operands) {
    if (typeof operand === "number") continue;
    common ??= operand.type;
    if (operand.type.lanes > common.lanes) common = typeOf(common.element, operand.type.lanes);
  }
  return common as Type;
}

/** For operations whose operands have one type, of which at least one is an expression. */
export function apply(op: Op, ...operands: Value[]): Expression {
  const common = commonType(operands);
  const type = isComparison(op as ScalarOp) ? typeOf("bool", common.lanes) : common;
  return { kind: "apply", type, op, operands: operands.map((operand) => like(operand, common)) };
}

const isIndexType = ({ element }: Type): boolean =>
  element === "int64" || element === "int32" || element === "uint32" || element === "uint64";

/**
 * Arithmetic on floats, or on integers that do not overflow; `apply` wraps around. On indices it leaves out identities
 * and folds small constants, so that addresses stay readable.
 */
function arithmetic(op: "add" | "sub" | "mul", identity: number, fold: (a: number, b: number) => number) {
  return (a: Value, b: Value): Expression => {
    const type = commonType([a, b]);
    const left = isIndexType(type) ? constantValue(a) : undefined;
    const right = isIndexType(type) ? constantValue(b) : undefined;
    const folded = left === undefined || right === undefined ? -1 : fold(left, right);
    if (folded >= 0 && folded < 2 ** 31 && Number.isSafeInteger(left)) return constant(folded, type);
    if (right === identity) return like(a, type);
    if (left === identity && op !== "sub") return like(b, type);
    return { kind: "apply", type, op, operands: [like(a, type), like(b, type)], noWrap: true };
  };
}

export const add = arithmetic("add", 0, (a, b) => a + b);
export const sub = arithmetic("sub", 0, (a, b) => a - b);
export const mul = arithmetic("mul", 1, (a, b) => a * b);

export function where(condition: Expression, ifTrue: Value, ifFalse: Value): Expression {
  const { element, lanes } = commonType([ifTrue, ifFalse]);
  const type = typeOf(element, Math.max(lanes, condition.type.lanes));
  const operands = [condition, ifTrue, ifFalse].map((operand) => like(operand, type));
  return { kind: "apply", type, op: "where", operands };
}

const conversion =
  (op: "cast" | "bitcast") =>
  (value: Expression, element: Element): Expression =>
    value.type.element === element
      ? value
      : { kind: "apply", type: typeOf(element, value.type.lanes), op, operands: [value] };

/** A small constant that is not negative is the same number in every type of index, and in float64. */
export function cast(value: Expression, element: Element): Expression {
  const [type, known] = [typeOf(element, value.type.lanes), constantValue(value) ?? -1];
  const folds =
    isIndexType(value.type) && (isIndexType(type) || element === "float64") && known >= 0 && known < 2 ** 31;
  return folds ? constant(known, type) : conversion("cast")(value, element);
}

export const bitcast = conversion("bitcast");

/** The conditions that are given, together. */
export function allOf(...conditions: (Expression | undefined)[]): Expression | undefined {
  const given = conditions.filter((condition) => condition !== undefined);
  const op = given.some(({ type }) => type.lanes > 1) ? "and" : "andAlso";
  return given.length === 0 ? undefined : given.reduce((all, condition) => apply(op, all, condition));
}

/** An index of the kernel IR, as an int64. */
export function fromIndex(index: Index, resolve = (name: Name): Expression => variable(name, INT64)): Expression {
  let sum: Expression | undefined;
  for (const { coefficient, factors } of index) {
    const isSubtracted = coefficient < 0 && sum !== undefined;
    const factor = isSubtracted ? -coefficient : coefficient;
    const term = factors.length > 0 ? mul(factors.map(resolve).reduce(mul), factor) : constant(factor, INT64);
    sum = sum ? (isSubtracted ? sub : add)(sum, term) : term;
  }
  return sum ?? constant(0, INT64);
}

/** An operation of the kernel IR on int64 indices. */
export function fromIndexOp(op: IndexOp, [a, b]: readonly Expression[]): Expression {
  if (op === "isZero") return cast(apply("eq", a, 0), "int64");
  if (op === "nonNegative") return cast(apply("le", 0, a), "int64");
  if (op !== "quotient" && op !== "remainder") return apply(op, a, b);
  // An unsigned division needs no correction for the sign.
  const result = cast(apply(op, cast(a, "uint64"), cast(b, "uint64")), "int64");
  return (constantValue(b) ?? 0) > 0 ? result : where(apply("eq", b, 0), 0, result);
}

/** A definition of the kernel IR that reads no memory, on scalars. `resolve` gives what a name stands for. */
export function fromArithmetic(
  definition: Exclude<Definition, Load | Search>,
  resolve: (name: Name) => Expression,
): Expression {
  const indexOf = (index: Index): Expression => fromIndex(index, resolve);
  switch (definition.kind) {
    case "index":
      return fromIndexOp(definition.op, definition.operands.map(indexOf));
    case "toIndex":
      return resolve(definition.value);
    case "constant":
      return constant(definition.value, typeOf(definition.type));
    case "fromIndex":
      return cast(indexOf(definition.index), definition.type);
    case "inRange": {
      const [index, { extent }] = [indexOf(definition.index), definition];
      return allOf(apply("le", 0, index), extent && apply("lt", index, indexOf(extent))) as Expression;
    }
    case "apply": {
      const { op, type } = definition;
      const operands = definition.operands.map((name) => resolve(name));
      return op === "cast" ? cast(operands[0], type) : { kind: "apply", type: typeOf(type), op, operands };
    }
  }
}

export const iota = (type: Type): Expression => ({ kind: "iota", type });

export const extract = (vector: Expression, lane: Value): Expression => ({
  kind: "extract",
  type: typeOf(vector.type.element),
  operands: [vector, like(lane, INT32)],
});

export const shuffle = (operands: readonly Expression[], picks: readonly number[]): Expression => ({
  kind: "shuffle",
  type: typeOf(operands[0].type.element, picks.length),
  operands,
  picks,
});

export const load = (access: Access, lanes = access.index.type.lanes): Expression => ({
  kind: "load",
  type: typeOf(elementOf(access.buffer), lanes),
  ...access,
});

export const pointer = (buffer: Buffer, index: Value = 0): Pointer => ({
  kind: "pointer",
  buffer,
  index: like(index, INT64),
});

export const call = (callee: Subroutine, ...operands: Operand[]): Expression => ({
  kind: "call",
  type: callee.result as Type,
  callee,
  operands,
});

export const intrinsic = (intrinsic: Intrinsic, type: Type, ...operands: Operand[]): Expression => ({
  kind: "intrinsic",
  type,
  intrinsic,
  operands,
});
