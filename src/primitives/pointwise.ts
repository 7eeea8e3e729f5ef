// The pointwise family: one primitive for each scalar operation, on operands of one shape and dtype.

import {
  bytesPerElement,
  type DType,
  integerRange,
  isComplex,
  isFloat,
  isInteger,
  promoteTypes,
} from "../base/dtype.js";
import { build } from "../ir/graph.js";
import { type Bounds, is, type Node, type Primitive } from "../ir/node.js";
import { COSTS } from "../kernel/costs.js";
import type { Expression, Expressions } from "../kernel/expression.js";
import {
  isComparison,
  OP_CLASSES,
  type Rounding,
  roundingOf,
  type ScalarOp,
  valueTypeOf,
} from "../kernel/scalar-ops.js";
import * as S from "../sizes/index.js";
import { castComplex, complexArithmetic } from "./complex.js";
import { boundsOf } from "./counts.js";
import { DERIVATIVES } from "./derivatives.js";
import { fillLike, freshTag, literalOf, repeatedBy } from "./sources.js";
import { broadcast } from "./views.js";

export type PointwiseOp = Exclude<ScalarOp, "cast" | Rounding | "uniform">;

/** Kernels compute the 16-bit floats in float32, and round after each step. */
export function roundedTo(dtype: DType, value: Expression, math: Expressions): Expression {
  const rounding = roundingOf(dtype);
  return rounding ? math.apply(rounding, value) : value;
}

/** Arithmetic on fills is done once, and the result repeated. */
function onceForAll<A>(primitive: Primitive<A>, operands: readonly Node[], attributes: A): Node | undefined {
  const sources = operands.map(repeatedBy);
  if (operands[0].shape.length === 0 || sources.includes(undefined)) return undefined;
  return broadcast(build(primitive, sources as Node[], attributes), operands[0].shape);
}

const equals = (node: Node, value: number): boolean => {
  const literal = literalOf(node);
  return literal !== undefined && Object.is(Number(literal), value);
};

/** Identities that hold for every value, NaN and -0 included. */
function simplifyPointwise(op: PointwiseOp, [a, b, c]: readonly Node[]): Node | undefined {
  const neutral = { add: isFloat(a.dtype) ? -0 : 0, sub: 0, mul: 1, div: 1, floorDiv: 1, pow: 1 }[op as string];
  if (neutral !== undefined && equals(b, neutral)) return a;
  if (neutral !== undefined && (op === "add" || op === "mul") && equals(a, neutral)) return b;
  if ((op === "neg" || op === "not") && opOf(a) === op) return a.operands[0];
  if ((op === "and" || op === "or") && a.dtype === "bool") {
    const [known, other] = literalOf(a) === undefined ? [b, a] : [a, b];
    if (literalOf(known) !== undefined) return equals(known, Number(op === "and")) ? other : known;
  }
  if (op !== "where") return undefined;
  if (literalOf(a) !== undefined) return literalOf(a) ? b : c;
  if (opOf(b) === "where" && b.operands[0] === a) return where(a, b.operands[1], c);
  return b === c ? b : undefined;
}

function pointwiseBounds(op: PointwiseOp, [a, b]: (Bounds | undefined)[]): Bounds | undefined {
  if (op === "mod" && b && S.provesAtMost(0, b[0])) return [0, S.sub(b[1], 1)];
  if (!a || !b) return undefined;
  if (op === "add") return [S.add(a[0], b[0]), S.add(a[1], b[1])];
  if (op === "sub") return [S.sub(a[0], b[1]), S.sub(a[1], b[0])];
  if (op === "min") return [S.min(a[0], b[0]), S.min(a[1], b[1])];
  if (op === "max") return [S.max(a[0], b[0]), S.max(a[1], b[1])];
  if (!S.provesAtMost(0, a[0]) || !S.provesAtMost(0, b[0])) return undefined;
  if (op === "mul") return [S.mul(a[0], b[0]), S.mul(a[1], b[1])];
  return op === "floorDiv" && S.same(b[0], b[1]) ? [0, S.floorDiv(a[1], b[0])] : undefined;
}

/** Bounds on a result say nothing if it may have wrapped around. */
function unlessWrapped(bounds: Bounds | undefined, dtype: DType): Bounds | undefined {
  if (!bounds || !isInteger(dtype)) return undefined;
  const [least, greatest] = integerRange(dtype).map(Number);
  const [low, high] = [S.intervalOf(bounds[0])[0], S.intervalOf(bounds[1])[1]];
  // Sizes have no stated bound, but are far from the ends of int64.
  const fits = (end: number) =>
    Number.isFinite(end) ? Number.isSafeInteger(end) && end >= least && end <= greatest : dtype === "int64";
  return fits(low) && fits(high) ? bounds : undefined;
}

const PRIMITIVES = new Map<string, Primitive<undefined>>();

function definePointwise(op: PointwiseOp): Primitive<undefined> {
  const primitive: Primitive<undefined> = {
    name: op,
    elementwise: true,
    alike: { dtypes: 2, ranks: 3 },
    cost: COSTS[OP_CLASSES[op]].additions,
    type(operands) {
      const { dtype, device } = operands[op === "where" ? 1 : 0];
      return { dtype: isComparison(op) ? "bool" : dtype, device, shape: operands[0].shape };
    },
    simplify: (operands) => simplifyPointwise(op, operands) ?? onceForAll(primitive, operands, undefined),
    gradient: (cotangent, node, operand) => DERIVATIVES[op](cotangent, node, operand),
    batch: (_, __, { all }) => pointwise(op, ...all()),
    element({ operands, dtype }, index, { math, guard, read }) {
      const values = operands.map((operand) => read(operand, index));
      // A position that is split into coordinates is an index, and may be put together again by whatever it indexes.
      const bounds = (op === "floorDiv" || op === "mod") && dtype === "int64" && !guard && boundsOf(operands[0]);
      if (bounds) values[0] = math.fromIndex(math.toIndex(values[0], bounds));
      const value = math.apply(op, ...values);
      return op === "where" ? value : roundedTo(dtype, value, math);
    },
    bounds: ({ operands, dtype }, of) => unlessWrapped(pointwiseBounds(op, operands.map(of)), dtype),
  };
  PRIMITIVES.set(op, primitive);
  return primitive;
}

export type Operand = Node | number;

/** A number among the operands stands for a fill of their shape and dtype. */
export function asNodes(operands: readonly Operand[]): Node[] {
  const like = operands.findLast((operand) => typeof operand !== "number") as Node;
  return operands.map((operand) => (typeof operand === "number" ? fillLike(like, operand) : operand));
}

export function pointwise(op: PointwiseOp, ...operands: Operand[]): Node {
  const nodes = asNodes(operands);
  const expanded = isComplex(nodes[0].dtype) ? complexArithmetic(op, nodes) : undefined;
  return expanded ?? build(PRIMITIVES.get(op) ?? definePointwise(op), nodes, undefined);
}

/** The scalar operation that `node` applies, if it is of this family. */
export const opOf = ({ primitive }: Node): PointwiseOp | undefined =>
  PRIMITIVES.get(primitive.name) === primitive ? (primitive.name as PointwiseOp) : undefined;

export const CAST: Primitive<{ dtype: DType }> = {
  name: "cast",
  elementwise: true,
  type: ([x], { dtype }) => ({ ...x, dtype }),
  simplify([x], attributes) {
    if (x.dtype === attributes.dtype) return x;
    const literal = literalOf(x);
    if (literal !== undefined && !isFloat(x.dtype) && Math.abs(Number(literal)) <= 1)
      return fillLike(x, literal, attributes.dtype);
    // A cast to a float that holds every value of the float before it changes nothing.
    const widened =
      is(x, CAST) && isFloat(x.operands[0].dtype) && promoteTypes(x.operands[0].dtype, x.dtype) === x.dtype;
    return widened && x.operands[0].dtype === attributes.dtype ? x.operands[0] : onceForAll(CAST, [x], attributes);
  },
  gradient: (cotangent, { operands: [x] }) => cast(cotangent, x.dtype),
  batch: ([x], { dtype }) => cast(x, dtype),
  element: ({ operands: [x], dtype }, index, { math, read }) =>
    roundedTo(dtype, math.cast(read(x, index), valueTypeOf(dtype)), math),
  bounds: ({ operands: [x], dtype }, of) => unlessWrapped(of(x), dtype),
};

export const cast = (x: Node, dtype: DType): Node =>
  isComplex(x.dtype) || isComplex(dtype) ? castComplex(x, dtype) : build(CAST, [x], { dtype });

/** The same value as a node of its own, so that what is computed from it again is not merged with the first time. */
const BARRIER: Primitive<{ tag: string }> = {
  name: "barrier",
  elementwise: true,
  type: ([x]) => x,
  gradient: (cotangent) => cotangent,
  batch: ([x], attributes) => build(BARRIER, [x], attributes),
  element: ({ operands: [x] }, index, { read }) => read(x, index),
};

export const barrier = (x: Node): Node => build(BARRIER, [x], { tag: freshTag() });

export const isWidening = (node: Node): boolean =>
  is(node, CAST) && bytesPerElement(node.dtype) > bytesPerElement(node.operands[0].dtype);

export const neg = (x: Node): Node => pointwise("neg", x);
export const not = (x: Node): Node => pointwise("not", x);
export const add = (a: Operand, b: Operand): Node => pointwise("add", a, b);
export const sub = (a: Operand, b: Operand): Node => pointwise("sub", a, b);
export const mul = (a: Operand, b: Operand): Node => pointwise("mul", a, b);
export const div = (a: Operand, b: Operand): Node => pointwise("div", a, b);
export const and = (a: Operand, b: Operand): Node => pointwise("and", a, b);
export const or = (a: Operand, b: Operand): Node => pointwise("or", a, b);
export const eq = (a: Operand, b: Operand): Node => pointwise("eq", a, b);
export const ne = (a: Operand, b: Operand): Node => pointwise("ne", a, b);
export const lt = (a: Operand, b: Operand): Node => pointwise("lt", a, b);
export const le = (a: Operand, b: Operand): Node => pointwise("le", a, b);

/** At least one of the two choices is a node. */
export const where = (condition: Node, ifTrue: Operand, ifFalse: Operand): Node =>
  pointwise("where", condition, ifTrue, ifFalse);

export const isNotANumber = (x: Node): Node => ne(x, x);
