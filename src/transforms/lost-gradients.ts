// A gradient of the user's covers the arguments that it was written for. Any other that is asked for is an error, not zero.

import { build } from "../ir/graph.js";
import { type Node, type Primitive, reachable } from "../ir/node.js";
import * as P from "../primitives/index.js";

/** `(value, ...sources)` is `value`, and throws `message` if a gradient is to go to one of the sources. */
export const REFUSE_GRADIENTS: Primitive<{ message: string }> = {
  name: "refuseGradients",
  transparent: true,
  type: ([value]) => value,
  gradient(cotangent, { attributes }, operand) {
    if (operand > 0) throw new Error(attributes.message);
    return cotangent;
  },
  batch: (_, attributes, { all }) => build(REFUSE_GRADIENTS, all(), attributes),
};

export const refusingGradients = (value: Node, sources: readonly Node[], message: string): Node =>
  sources.length > 0 ? build(REFUSE_GRADIENTS, [value, ...sources], { message }) : value;

/** The nodes that gradients would reach from `values`, and that owe nothing to `marks`, which are in the order of their ids. */
export function otherSources(values: readonly Node[], marks: readonly Node[]): Node[] {
  const derived = new Set(marks);
  for (const node of reachable(values, marks[0]?.id ?? Infinity))
    if (node.operands.some((operand) => derived.has(operand))) derived.add(node);
  const reached = new Set(values.filter((value) => value.differentiable));
  for (const node of reached) {
    if (!derived.has(node) || marks.includes(node)) continue;
    for (const operand of P.gradientTargets(node)) reached.add(operand);
  }
  return [...reached].filter((node) => !derived.has(node));
}
