// A composite is an operation that is defined by a formula over others, its decomposition. It stays one node until the
// trace is compiled, for either of two reasons: a backend may have a routine for all of it, or it states its own
// derivative, since that of the formula would saturate, cancel, or multiply zero by an infinity.

import { build } from "../ir/graph.js";
import type { Node, NumberMap, Primitive } from "../ir/node.js";
import { asNodes, type Operand } from "./pointwise.js";

type OptionalRules =
  "type" | "elementwise" | "gradient" | "gradients" | "batch" | "bounds" | "isDistinctInRows" | "call";

/**
 * Its `type` is by default its first operand's. Where it has no rule for `grad` or `vmap`, they transform its
 * decomposition. A `gradient` is linear in the cotangent, and its own derivatives are the forward mode and the higher
 * orders. With a `call`, backends are asked for a routine of its name.
 */
export interface Composite<Attributes> extends Partial<Pick<Primitive<Attributes>, OptionalRules>> {
  readonly name: string;
  /** It runs when the trace is over, so it can neither check nor guard. Several results are a `tuple`. */
  decompose(operands: readonly Node[], attributes: Attributes): Node;
  /** Whether all operands may have further first dimensions, which the results then have. That is a `batch` rule. */
  readonly takesBatches?: boolean;
  /** The attributes with their literal numbers replaced, for the rule `withNumbers`. */
  mapNumbers?(attributes: Attributes, replace: NumberMap): Attributes;
}

export type CompositeBuilder<Attributes> = (operands: readonly Node[], attributes: Attributes) => Node;

export function defineComposite<Attributes>(composite: Composite<Attributes>): CompositeBuilder<Attributes> {
  const { decompose, takesBatches = composite.elementwise, mapNumbers, ...rules } = composite;
  const primitive: Primitive<Attributes> = {
    type: ([x]) => x,
    gradient: null,
    batch: takesBatches ? (_, attributes, { all }) => build(primitive, all(), attributes) : null,
    ...rules,
    decompose: ({ operands, attributes }) => decompose(operands, attributes),
    withNumbers: mapNumbers && ((operands, given, replace) => build(primitive, operands, mapNumbers(given, replace))),
    element: null,
  };
  return (operands, attributes) =>
    rules.call || operands.some((operand) => operand.differentiable)
      ? build(primitive, operands, attributes)
      : decompose(operands, attributes);
}

/** The cotangent of one operand of a pointwise function, from that of its result `y`. */
export type Pullback = (cotangent: Node, y: Node, ...operands: Node[]) => Node | undefined;

/** A composite of one element from each operand. An operand past the `pullbacks` has no gradient. */
export function pointwiseComposite(name: string, formula: (...operands: Node[]) => Node, ...pullbacks: Pullback[]) {
  const apply = defineComposite<undefined>({
    name,
    elementwise: true,
    decompose: (operands) => formula(...operands),
    gradient: (cotangent, y, operand) => pullbacks[operand]?.(cotangent, y, ...y.operands),
  });
  return (...operands: Operand[]): Node => apply(asNodes(operands), undefined);
}
