// The derivative of one recorded call, as two graphs: a forward one that also gives what must be saved, and a backward
// one that starts from that.

import { unique } from "../../base/arrays.js";
import { layoutOf, simplifier } from "../../compiler/simplify.js";
import { type Graph, inGraph } from "../../ir/graph.js";
import { type Argument, Count, is, type Node, type Order } from "../../ir/node.js";
import type { Rewrite } from "../../ir/rewrite.js";
import { Trace } from "../../ir/trace.js";
import { groupExperts } from "../../passes/groups/index.js";
import { foreseeOrders, permuted } from "../../passes/layouts.js";
import { MaskRewrite } from "../../passes/masks.js";
import * as P from "../../primitives/index.js";
import { product, type Size, type Unknown, unknownsOf } from "../../sizes/index.js";
import { type Change, gradientsForLeaves, isDefined } from "../../transforms/differentiate.js";
import { chooseResiduals, type ForwardPass } from "../../transforms/residuals.js";

/** A call as it was recorded, autodiff markers and all. */
export interface RecordedCall {
  readonly trace: Trace;
  /** The values that gradients come from, and the marks that they go to. */
  readonly results: readonly Node[];
  readonly sources: readonly Node[];
  /** Sizes that the call's guards make equal to others. */
  readonly equalities: ReadonlyMap<Unknown, Size>;
  /** Whether it has run `backward()` itself. The results of a training step are seldom differentiated again. */
  readonly isTrainingStep: boolean;
}

/** From an input for each result that has a gradient, to the gradient of each source. */
export interface BackwardGraph {
  readonly cotangents: readonly Change[];
  readonly gradients: readonly Change[];
}

/** A value that the backward graph reads, and its position among the forward program's inputs or outputs. */
export interface Residual {
  readonly node: Node;
  readonly position: number;
  /** How its dimensions lie there, if that is as the forward program's layouts have it. */
  readonly order?: Order;
}

/** What a pullback is made from. */
export interface Differentiable {
  readonly arguments: readonly Argument[];
  /** The values that gradients come from, and the marks that they go to. */
  readonly results: readonly Change[];
  readonly sources: readonly Node[];
  /** What each call keeps for its backward graph. */
  readonly saved: readonly Pick<Residual, "node" | "order">[];
  /** Sizes that depend on values. The backward graph is given them as numbers, and so never waits for one. */
  readonly counts: readonly Count[];
  /** The backward graph for when only some of the results have a gradient. */
  backward(hasGradient: readonly boolean[]): BackwardGraph;
  /** A graph on the nodes as they were recorded, as one on the simplified nodes that are saved. */
  simplified(graph: BackwardGraph): BackwardGraph;
}

export function differentiate(
  results: readonly Change[],
  sources: readonly Node[],
  hasGradient: readonly boolean[],
): BackwardGraph {
  return inGraph(new Map(), () => {
    const cotangents = results.map((result, i) => (result && hasGradient[i] ? P.input(result) : undefined));
    const outputs = results.filter(isDefined);
    return {
      cotangents,
      gradients: gradientsForLeaves(
        outputs,
        cotangents.filter((_, i) => results[i]),
        sources,
      ),
    };
  });
}

const countsIn = ({ shape }: Node): Count[] => shape.flatMap(unknownsOf).filter((unknown) => unknown instanceof Count);

export class Derivative implements Differentiable {
  readonly arguments: readonly Argument[];
  readonly results: readonly Node[];
  readonly sources: readonly Node[];
  /**
   * The call's program. Its outputs go on with the values that only the backward graph needs, and its sizes with the
   * length of each of `savedOutputs` and then with `counts`.
   */
  readonly forward: Trace;
  readonly savedInputs: readonly Residual[];
  readonly savedOutputs: readonly Residual[];
  readonly saved: readonly Residual[];
  readonly counts: readonly Count[];
  /** Both graphs are simplified into this one, in which a value that they share is one node. */
  readonly #graph: Graph = new Map();
  readonly #simplifier: Rewrite;
  readonly #complete: BackwardGraph;

  constructor(call: RecordedCall) {
    [this.results, this.sources] = [call.results, call.sources];
    const joint = differentiate(
      call.results,
      call.sources,
      call.results.map(() => true),
    );
    this.#simplifier = simplifier();
    for (const [unknown, size] of call.equalities) this.#simplifier.unknowns.set(unknown, size);
    const grouped = inGraph(new Map(), () => groupExperts(call.trace, call.trace.title));
    const plain = inGraph(this.#graph, () => this.#simplifier.trace(grouped, grouped.title));
    this.#complete = this.simplified(joint);

    const { inputs, writes, sizes } = plain.parts;
    const pass = call.isTrainingStep ? savingOnlyInputs(plain) : inGraph(this.#graph, () => forwardPassOf(plain));
    const { cotangents, gradients } = this.#complete;
    const residuals = chooseResiduals(pass, [...cotangents, ...gradients].filter(isDefined));
    const values = residuals.filter((node) => !is(node, P.COUNT));
    const counted = residuals.flatMap((node) => (is(node, P.COUNT) ? unknownsOf(P.COUNT.size?.(node) as Size) : []));
    this.counts = unique([...(counted as Count[]), ...values.flatMap(countsIn)]);

    const inputAt = new Map(inputs.map((input, position) => [input, position]));
    const outputs = [...plain.parts.outputs];
    const outputAt = new Map(outputs.map((output, position) => [P.withoutReshapes(output), position]));
    const isInput = (node: Node) => inputAt.has(node) && !(writes[inputAt.get(node) as number] && outputAt.has(node));
    this.savedInputs = values.filter(isInput).map((node) => ({ node, position: inputAt.get(node) as number }));
    const orderOf = inGraph(new Map(), () => foreseeOrders(plain, layoutOf));
    const saved = (node: Node): Residual => {
      if (outputAt.has(node)) return { node, position: outputAt.get(node) as number };
      const order = orderOf(node);
      return { node, order, position: outputs.push(inGraph(this.#graph, () => permuted(node, order))) - 1 };
    };
    this.savedOutputs = values.filter((node) => !isInput(node)).map(saved);
    this.saved = [...this.savedInputs, ...this.savedOutputs];
    this.arguments = plain.parts.arguments;
    this.forward = new Trace(plain.title, {
      ...plain.parts,
      outputs,
      sizes: [
        ...sizes,
        ...this.savedOutputs.map(({ node }) => product(node.shape)),
        ...this.counts.map(({ size }) => size),
      ],
    });
  }

  /** It needs no more than the complete one. */
  backward(hasGradient: readonly boolean[]): BackwardGraph {
    return hasGradient.includes(false)
      ? this.simplified(differentiate(this.results, this.sources, hasGradient))
      : this.#complete;
  }

  simplified({ cotangents, gradients }: BackwardGraph): BackwardGraph {
    inGraph(this.#graph, () => this.#simplifier.run([...cotangents, ...gradients].filter(isDefined)));
    const simplified = (node: Change) => node && this.#simplifier.node(node);
    return { cotangents: cotangents.map(simplified), gradients: gradients.map(simplified) };
  }
}

const savingOnlyInputs = ({ parts }: Trace): ForwardPass => ({
  nodes: parts.inputs,
  isFree: () => false,
  canSave: () => false,
});

function forwardPassOf(trace: Trace): ForwardPass {
  const { inputs, outputs, writes } = trace.parts;
  // A selection that the compiler turns into a mask has no size. To save one of its values would bring that back.
  const masks = new MaskRewrite();
  const counts = trace.nodes.filter((node) => node.primitive === P.COUNT);
  const kept = new Set(counts.length > 0 ? masks.trace(trace, trace.title).nodes : []);
  const dropped = new Set(counts.filter((count) => !kept.has(masks.node(count))));
  const onlyCounted = new Set([...dropped].map(({ operands }) => operands[0]));
  const free = new Set([
    ...inputs.filter((_, i) => !writes[i]),
    ...outputs.map(P.withoutReshapes).filter(({ primitive }) => primitive.cost !== 0 && primitive !== P.INPUT),
    ...counts.filter((count) => !dropped.has(count)),
  ]);
  return {
    nodes: trace.nodes,
    isFree: (node) => free.has(node),
    canSave: (node, isRequired) =>
      isRequired ||
      dropped.size === 0 ||
      !(onlyCounted.has(node) || countsIn(node).some(({ node }) => dropped.has(node))),
  };
}
