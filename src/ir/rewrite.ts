// The one way that graphs change: a single sweep in order, which rebuilds each node on its rewritten operands and
// lets a rule replace it. Rebuilding simplifies and merges equal values, and what nothing needs is left behind.

import { type Size, substitute, type Unknown } from "../sizes/index.js";
import { mapSizes } from "./attributes.js";
import { adopt, build, currentOrigin, inGraph, nextNodeId, withOrigin } from "./graph.js";
import { Count, type Node, reachable } from "./node.js";
import { Trace } from "./trace.js";

/** Gives a node to stand for `node`, or `undefined` to keep it. `original` is what `node` was rebuilt from. */
export type Rule = (node: Node, original: Node) => Node | undefined;

export class Rewrite {
  /** What each node has become. An entry made before the sweep replaces that node outright. */
  readonly nodes = new Map<Node, Node>();
  /** Sizes to put in the place of unknowns. */
  readonly unknowns = new Map<Unknown, Size>();

  readonly rule: Rule | undefined;
  /** Whether a node that has not changed is built anew too, which keeps its place in the order among those that have. */
  #renumbers = false;

  constructor(rule?: Rule) {
    this.rule = rule;
  }

  readonly node = (original: Node): Node => this.nodes.get(original) ?? original;

  readonly size = (original: Size): Size =>
    substitute(original, (unknown) => {
      const given = this.unknowns.get(unknown);
      if (given !== undefined || !(unknown instanceof Count)) return given ?? unknown.size;
      const count = this.node(unknown.node);
      return count.primitive.size?.(count) ?? unknown.size;
    });

  /** Rewrites what `roots` need, except nodes older than `since`, and gives the new roots. */
  run(roots: readonly Node[], since = 0): Node[] {
    for (const original of reachable(roots, since, this.nodes)) this.#visit(original);
    return roots.map(this.node);
  }

  trace(trace: Trace, title: string): Trace {
    for (const original of trace.nodes) this.#visit(original);
    const { inputs, outputs, writes, effects, sizes } = trace.parts;
    return new Trace(title, {
      arguments: trace.parts.arguments,
      inputs: inputs.map(this.node),
      outputs: outputs.map(this.node),
      writes: writes.map((value, i) =>
        value && this.node(value) !== this.node(inputs[i]) ? this.node(value) : undefined,
      ),
      effects: effects && this.node(effects),
      sizes: sizes.map(this.size),
    });
  }

  /** For a rule: the decomposition of a composite, whose own nodes have been through the rule too. */
  decomposed(composite: Node): Node {
    const [since, origin] = [nextNodeId(), currentOrigin()];
    // In a graph of their own all of its nodes are new, and so can be told from those that have been rewritten.
    const value = inGraph(new Map(), () => withOrigin(origin, () => composite.primitive.decompose?.(composite)));
    const inner = new Rewrite(this.rule);
    this.#renumbers = inner.#renumbers = true;
    return inner.run([value as Node], since)[0];
  }

  /** `original` on the rewritten operands and sizes. */
  rebuild(original: Node): Node {
    const operands = original.operands.map(this.node);
    const hasSizes = original.counts.length > 0 || this.unknowns.size > 0;
    const attributes = hasSizes ? mapSizes(original.attributes, this.size) : original.attributes;
    const unchanged =
      attributes === original.attributes && operands.every((operand, i) => operand === original.operands[i]);
    const stays = unchanged && (!this.#renumbers || operands.length === 0);
    return stays ? adopt(original) : build(original.primitive, operands, attributes);
  }

  #visit(original: Node): void {
    if (this.nodes.has(original)) return;
    withOrigin(original.origin, () => {
      const rebuilt = this.rebuild(original);
      this.nodes.set(original, this.rule?.(rebuilt, original) ?? rebuilt);
    });
  }
}

/** The results of `trace` for other inputs and arguments, built into the current graph. */
export function inline(trace: Trace, inputs: readonly Node[], sizes: readonly Size[], rule?: Rule): Trace {
  const rewrite = new Rewrite(rule);
  for (const [i, input] of trace.parts.inputs.entries()) rewrite.nodes.set(input, inputs[i]);
  for (const [i, argument] of trace.parts.arguments.entries()) rewrite.unknowns.set(argument, sizes[i]);
  return rewrite.trace(trace, trace.title);
}
