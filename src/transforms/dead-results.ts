// Dead code elimination across branches and loops: they lose the results that nothing reads, the work for those, and
// the operands that only that work read.

import { memoized, pick } from "../base/arrays.js";
import { mapSizes } from "../ir/attributes.js";
import { build } from "../ir/graph.js";
import { is, type Node } from "../ir/node.js";
import { Rewrite } from "../ir/rewrite.js";
import { Trace } from "../ir/trace.js";
import * as P from "../primitives/index.js";
import type { Bodies } from "./bodies.js";
import { hasBodies, isLoop } from "./control-flow.js";

/** What is left of a branch or a loop. */
interface Remainder {
  /** The old position of each result. */
  readonly positions: readonly number[];
  readonly operands: readonly Node[];
  readonly attributes: Bodies;
}

const ascending = (positions: Iterable<number>): number[] => [...positions].sort((a, b) => a - b);

function inputsReadBy({ title, parts }: Trace): number[] {
  const read = new Set(new Trace(title, { ...parts, inputs: [] }).nodes);
  return parts.inputs.flatMap((input, i) => (read.has(input) ? i : []));
}

function remainderOf(node: Node<Bodies>, read: ReadonlySet<number>): Remainder {
  const carried = isLoop(node) ? node.attributes.carried : 0;
  const positions = ascending(read);
  const bodies = node.attributes.bodies.map(({ title, parts }, which) => {
    const outputs = isLoop(node) && which === 0 ? parts.outputs : pick(parts.outputs, positions);
    return withoutDeadResults(new Trace(title, { ...parts, outputs }), title);
  });
  const carriedOn = positions.filter((i) => i < carried);
  const inputs = ascending(new Set([...carriedOn, ...bodies.flatMap(inputsReadBy)]));
  // What one step reads, the step before must give.
  const missing = inputs.filter((i) => i < carried && !read.has(i));
  if (missing.length > 0) return remainderOf(node, new Set([...read, ...missing]));

  const [predicate, given] = isLoop(node) ? [[], node.operands] : [[node.operands[0]], node.operands.slice(1)];
  return {
    positions,
    operands: [...predicate, ...pick(given, inputs)],
    attributes: {
      ...node.attributes,
      ...(isLoop(node) && { carried: carriedOn.length }),
      bodies: bodies.map(({ title, parts }) => new Trace(title, { ...parts, inputs: pick(parts.inputs, inputs) })),
    },
  };
}

class Pruning extends Rewrite {
  readonly #remainders = new Map<Node, Remainder>();

  constructor(trace: Trace) {
    super();
    const live = new Set(trace.roots);
    const read = new Map<Node, Set<number>>();
    const readOf = (node: Node) => memoized(read, node, () => new Set());
    for (const node of trace.nodes.toReversed()) {
      if (!live.has(node)) {
        // It can't be rebuilt, since the result that it comes from may be gone.
        this.nodes.set(node, node);
        continue;
      }
      if (is(node, P.RESULT)) readOf(node.operands[0]).add(node.attributes.position);
      if (hasBodies(node)) this.#remainders.set(node, remainderOf(node, readOf(node)));
      for (const operand of (this.#remainders.get(node) ?? node).operands) live.add(operand);
      for (const count of node.counts) live.add(count.node);
    }
  }

  override rebuild(original: Node): Node {
    const source = is(original, P.RESULT) && this.#remainders.get(original.operands[0]);
    const { operands, attributes } = source
      ? {
          ...original,
          attributes: { ...original.attributes, position: source.positions.indexOf(original.attributes.position) },
        }
      : (this.#remainders.get(original) ?? original);
    if (attributes === original.attributes) return super.rebuild(original);
    return build(original.primitive, operands.map(this.node), mapSizes(attributes, this.size));
  }
}

export const withoutDeadResults = (trace: Trace, title: string): Trace =>
  trace.nodes.some(hasBodies) ? new Pruning(trace).trace(trace, title) : trace;
