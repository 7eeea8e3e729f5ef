// A composite is a function that is computed by a formula, but states its own derivative. That of the formula would
// saturate, cancel, or multiply zero by an infinity wherever the formula's own steps do.

import { build } from "../ir/graph.js";
import type { Node, Primitive } from "../ir/node.js";
import { asNodes, type Operand } from "./pointwise.js";

/**
 * Both functions must take operands with further first dimensions, which is all that `vmap` needs. So `Settings`, which
 * is plain data, counts dimensions from the end.
 */
export interface Composite<Settings> {
  readonly name: string;
  readonly elementwise?: boolean;
  decompose(operands: readonly Node[], settings: Settings): Node;
  /**
   * The cotangent of the operand at `position`; `undefined` is zero. It is linear in `cotangent`, and its own
   * derivatives are the forward mode and the higher orders.
   */
  gradient(cotangent: Node, call: CompositeCall<Settings>, position: number): Node | undefined;
}

export interface CompositeCall<Settings> {
  readonly operands: readonly Node[];
  readonly settings: Settings;
  readonly result: Node;
}

/** The function that builds a composite: `(decomposition, ...operands)`, or only the first where nothing is differentiable. */
export function defineComposite<Settings>({ name, elementwise, decompose, gradient }: Composite<Settings>) {
  const primitive: Primitive<Settings> = {
    name,
    elementwise,
    transparent: true,
    type: ([value]) => value,
    differentiable: ([, ...operands]) => operands.some((operand) => operand.differentiable),
    gradient: (cotangent, result, operand) =>
      operand === 0
        ? undefined
        : gradient(cotangent, { operands: result.operands.slice(1), settings: result.attributes, result }, operand - 1),
    batch: (_, settings, { all }) => build(primitive, all(), settings),
  };
  return (operands: readonly Node[], settings: Settings): Node => {
    const value = decompose(operands, settings);
    return operands.some((operand) => operand.differentiable)
      ? build(primitive, [value, ...operands], settings)
      : value;
  };
}

/** The cotangent of one operand of a pointwise function, from that of its result `y`. */
export type Pullback = (cotangent: Node, y: Node, ...operands: Node[]) => Node | undefined;

/** A composite of one element from each operand. An operand past the `pullbacks` has no gradient. */
export function pointwiseComposite(name: string, formula: (...operands: Node[]) => Node, ...pullbacks: Pullback[]) {
  const apply = defineComposite<undefined>({
    name,
    elementwise: true,
    decompose: (operands) => formula(...operands),
    gradient: (cotangent, { operands, result }, position) => pullbacks[position]?.(cotangent, result, ...operands),
  });
  return (...operands: Operand[]): Node => apply(asNodes(operands), undefined);
}
