// Where values become sizes and sizes become values, and the checks that either may need at run time.

import { memoized } from "../base/arrays.js";
import type { Device } from "../base/device.js";
import { build } from "../ir/graph.js";
import { type Bounds, Count, type Node, type Primitive } from "../ir/node.js";
import { axesOf } from "../kernel/expression.js";
import type { Message, Size } from "../sizes/index.js";
import * as S from "../sizes/index.js";
import { add, cast, eq, le, mul, pointwise } from "./pointwise.js";
import { fillLike, literalOf, SCALAR, scalar } from "./sources.js";
import { transfer } from "./transfer.js";

const symbols = new WeakMap<Node, Count>();

/** Makes a size of a 0-d int64 from 0 to `bound`. Other nodes reach it through that size, never as an operand. */
export const COUNT: Primitive<{ bound: Size; canPad?: true }> = {
  name: "count",
  type: ([value]) => value,
  simplify: ([value]) => (value.primitive === SCALAR ? value : undefined),
  element: ({ operands: [value] }, index, { read }) => read(value, index),
  size: (node) => memoized(symbols, node, () => new Count(`u${node.id}`, node, node.attributes.bound)).size,
  gradient: null,
  batch: null,
};

/** The size that the 0-d int64 `value` holds. The caller sees to it that it lies between 0 and `bound`. */
export function sizeOf(value: Node, bound: Size = Infinity): Size {
  const count = build(COUNT, [value], { bound });
  return count.primitive.size?.(count) as Size;
}

/** The same for a length that may as well be greater, so that `vmap` can give all examples the greatest. */
export function paddableSizeOf(value: Node): Size {
  const count = build(COUNT, [value], { bound: Infinity, canPad: true });
  return count.primitive.size?.(count) as Size;
}

export const dependsOnValues = (size: Size): boolean => S.unknownsOf(size).some((unknown) => unknown instanceof Count);

/** A size that depends on values as a 0-d int64, computed from the values behind its counts. */
export function computeSize(size: Size, device: Device): Node | undefined {
  if (!dependsOnValues(size)) return undefined;
  const integer = (value: Size) => scalar(value, "int64", device);
  const computeFactor = (factor: S.Factor): Node => {
    if (factor instanceof Count) return transfer(factor.node.operands[0], device);
    if (factor instanceof S.Unknown) return integer(factor.size);
    const [a, b] = factor.operands.map(integer);
    if (factor.op === "isZero") return cast(eq(a, integer(0)), "int64");
    return factor.op === "nonNegative" ? cast(le(integer(0), a), "int64") : pointwise(factor.op, a, b);
  };
  const terms = S.termsOf(size).map(({ coefficient, factors }) =>
    factors.map(computeFactor).reduce(mul, integer(coefficient)),
  );
  return terms.reduce(add);
}

/**
 * `(value, ok, witness)` is `value`, and fails the call where `ok` is false. The kernel goes on, so whatever reads
 * `value` must be safe all the same. `{}` in the message stands for the int64 `witness`.
 */
export const CHECK: Primitive<{ message: Message }> = {
  name: "check",
  hasEffect: () => true,
  elementwise: true,
  type: ([value]) => value,
  simplify: ([value, ok]) => (literalOf(ok) || value.shape.includes(0) ? value : undefined),
  gradient: (cotangent, _, operand) => (operand === 0 ? cotangent : undefined),
  batch: (_, attributes, { all }) => build(CHECK, all(), attributes),
  element({ id, shape, operands, attributes: { message } }, index, { math, guard, read }) {
    const [value, ok, witness] = operands.map((operand) => read(operand, index));
    // A check is hoisted out of the loops that it does not vary in, and must not fail if those have no steps.
    const isHoisted = axesOf(index).some((axis) => !ok.axes.includes(axis));
    const applies = math.both(guard, isHoisted ? math.inRange(0, S.product(shape)) : undefined);
    return math.checked(value, applies ? math.apply("or", ok, math.apply("not", applies)) : ok, witness, {
      id,
      message,
    });
  },
};

export const check = (value: Node, ok: Node, message: Message, witness = fillLike(value, 0, "int64")): Node =>
  build(CHECK, [value, ok, witness], { message });

/** A condition on sizes that depend on values. The host tests it before any kernel that relies on it runs. */
export const REQUIRE: Primitive<{ holds: Size; message: Message }> = {
  name: "require",
  hasEffect: () => true,
  opaque: true,
  type: () => ({ dtype: "bool", shape: [], device: "cpu" }),
  simplify: (_, { holds }) => (holds === 1 ? scalar(true, "bool", "cpu") : undefined),
  gradient: null,
  batch: null,
  element: null,
};

export const requirement = (holds: Size, message: Message): Node => build(REQUIRE, [], { holds, message });

const BOUNDS_DEPTH = 12;

/** What the elements of an integer node are known to lie between. */
export function boundsOf(node: Node, depth = BOUNDS_DEPTH): Bounds | undefined {
  // A tuple without floats only passes for a bool.
  if (node.dtype === "bool" && !node.elements) return [0, 1];
  return depth === 0 ? undefined : node.primitive.bounds?.(node, (operand) => boundsOf(operand, depth - 1));
}
