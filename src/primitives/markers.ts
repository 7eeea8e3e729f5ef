// Autodiff markers. Each keeps a value as it is, and says where its gradient goes. The first pass removes them.

import { build } from "../ir/graph.js";
import type { Node, Primitive } from "../ir/node.js";
import { freshTag } from "./sources.js";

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
