// Primitives that keep a value as it is, and change only where it lives or where its gradient goes.

import type { Device } from "../base/device.js";
import { build } from "../ir/graph.js";
import { is, type Node, type Primitive } from "../ir/node.js";
import { CONSTANT, freshTag, SCALAR } from "./sources.js";

export const TRANSFER: Primitive<{ device: Device }> = {
  name: "transfer",
  type: ([x], { device }) => ({ ...x, device }),
  simplify([x], { device }) {
    if (x.device === device) return x;
    const movable = is(x, SCALAR) || is(x, CONSTANT);
    return movable ? build(x.primitive as Primitive, [], { ...x.attributes, device }) : undefined;
  },
  gradient: (cotangent, { operands: [x] }) => transfer(cotangent, x.device),
  batch: ([x], { device }) => transfer(x, device),
  element: null,
};

export const transfer = (x: Node, device: Device): Node => build(TRANSFER, [x], { device });

/** A value to differentiate with respect to. Its gradient also goes on to its operand. */
export const MARK: Primitive<{ tag: string }> = {
  name: "mark",
  transparent: true,
  elementwise: true,
  type: ([x]) => x,
  differentiable: () => true,
  gradient: (cotangent) => cotangent,
  batch: ([x], attributes) => build(MARK, [x], attributes),
};

export const mark = (x: Node): Node => build(MARK, [x], { tag: freshTag() });

/** The value of its first operand, whose gradient goes to the second instead, or nowhere if there is none. */
export const REROUTE: Primitive<undefined> = {
  name: "reroute",
  transparent: true,
  elementwise: true,
  type: ([x]) => x,
  differentiable: ([, heir]) => heir?.differentiable ?? false,
  gradient: (cotangent, _, operand) => (operand === 1 ? cotangent : undefined),
  batch: (_, __, { all }) => build(REROUTE, all(), undefined),
};

export const stopGradient = (x: Node): Node => (x.differentiable ? build(REROUTE, [x], undefined) : x);

export function reroute(x: Node, heir: Node): Node {
  if (x === heir) return x;
  return heir.differentiable ? build(REROUTE, [x, heir], undefined) : stopGradient(x);
}

/** The same in reverse mode only: tangents come from the first operand. */
export const NO_GRAD: Primitive<undefined> = {
  name: "noGrad",
  transparent: true,
  elementwise: true,
  type: ([x]) => x,
  gradients: ([cotangent], _, __, mode) =>
    mode === "forward" ? [cotangent && noGrad(cotangent)] : [undefined, cotangent],
  batch: (_, __, { all }) => build(NO_GRAD, all(), undefined),
};

export function noGrad(x: Node, heir?: Node): Node {
  if (!x.differentiable && !heir?.differentiable) return x;
  return build(NO_GRAD, heir ? [x, heir] : [x], undefined);
}

/** The operands that a gradient goes on to from `node` in reverse mode. */
export const gradientTargets = (node: Node): Node[] =>
  node.operands
    .slice(node.primitive === REROUTE || node.primitive === NO_GRAD ? 1 : 0)
    .filter((operand) => operand.differentiable);

/** A buffer of its own for a value that has one already. Only the scheduler builds these. */
export const COPY: Primitive<{ tag: string }> = {
  name: "copy",
  type: ([x]) => x,
  gradient: null,
  batch: null,
  element: null,
};

export const copy = (x: Node): Node => build(COPY, [x], { tag: freshTag() });

/** A value as no view of another, so that a routine finds it in row-major order. Only the scheduler builds these. */
const PACK: Primitive<undefined> = {
  name: "pack",
  type: ([x]) => x,
  element: ({ operands: [x] }, index, { read }) => read(x, index),
  gradient: null,
  batch: null,
};

export const pack = (x: Node): Node => build(PACK, [x], undefined);
