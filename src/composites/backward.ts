// Composites whose backward pass is a composite too, so that a backend can have a routine for either or both.

import { withOrigin } from "../ir/graph.js";
import type { Node, OperandLayout } from "../ir/node.js";
import * as P from "../primitives/index.js";
import { pullBackThrough } from "../transforms/differentiate.js";

/**
 * The attributes of `NAMEBackward`. Its operands are the cotangent of the first result, the forward pass's operands, and
 * the results that were saved. Its results are the gradients of the operands that are `wanted`, in order.
 */
export type Backward<Attributes> = Attributes & { readonly wanted: readonly boolean[] };

/** The results of a backward call, each in the place of its operand. */
export function byOperand<T>(results: readonly T[], wanted: readonly boolean[]): (T | undefined)[] {
  let next = 0;
  return wanted.map((isWanted) => (isWanted ? results[next++] : undefined));
}

interface BackwardPass<Attributes> {
  /** What the backward pass decomposes into the derivative of. By default it is the forward decomposition. */
  readonly formula?: P.Composite<Attributes>["decompose"];
  /** How a routine finds the cotangent, and the first result if that is saved. */
  readonly cotangent: OperandLayout;
  /** Whether a routine also gets the forward results. Those after the first serve only that, and have no gradient. */
  readonly savesResults: boolean;
}

type Forward<Attributes> = P.Composite<Attributes> & Required<Pick<P.Composite<Attributes>, "call">>;

/** The backward pass decomposes into the derivative of the forward decomposition, and shares its values with that. */
export function defineWithBackward<Attributes extends object>(
  forward: Forward<Attributes>,
  { cotangent: cotangentLayout, savesResults, formula = forward.decompose }: BackwardPass<Attributes>,
): P.CompositeBuilder<Attributes> {
  const { name, takesBatches, mapNumbers, call } = forward;
  const backward = P.defineComposite<Backward<Attributes>>({
    name: `${name}Backward`,
    takesBatches,
    mapNumbers: mapNumbers && ((given, replace) => ({ ...mapNumbers(given, replace), wanted: given.wanted })),
    type: ([, ...operands], { wanted }) => operands.filter((_, i) => wanted[i]).map(P.typeOf),
    decompose([cotangent, ...saved], { wanted, ...attributes }) {
      const operands = saved.slice(0, wanted.length);
      const gradients = pullBackThrough((xs) => formula(xs, attributes as Attributes), operands, wanted, [cotangent]);
      return P.tuple(operands.flatMap((x, i) => (wanted[i] ? (gradients[i] ?? P.fillLike(x, 0)) : [])));
    },
    call: {
      layouts: [cotangentLayout, ...call.layouts],
      layoutsFor: ({ wanted }) => [cotangentLayout, ...call.layouts.slice(0, wanted.length), cotangentLayout],
    },
  });
  return P.defineComposite<Attributes>({
    ...forward,
    gradients([cotangent], node, wanted) {
      if (!cotangent) return [];
      const saved = [...node.operands, ...(savesResults ? withOrigin(node.origin, () => P.resultsOf(node)) : [])];
      return byOperand<Node>(P.resultsOf(backward([cotangent, ...saved], { ...node.attributes, wanted })), wanted);
    },
  });
}
