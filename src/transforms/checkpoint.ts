// Values whose pullback computes them again, so that what lies between them and their inputs need not be kept.

import { isFloat, isInteger } from "../base/dtype.js";
import { is, type Node, reachable } from "../ir/node.js";
import { Rewrite } from "../ir/rewrite.js";
import * as P from "../primitives/index.js";
import { only } from "./bodies.js";
import { withGradient } from "./custom-gradient.js";
import { pullBack } from "./differentiate.js";
import { withoutChecks } from "./residuals.js";

/** The part of the graph that a function has built. */
export interface Region {
  /** The id of its first node. */
  readonly since: number;
  /** Nodes that belong outside although they were built with it. */
  readonly admitted: ReadonlySet<Node>;
  /** The values of the function's arguments. */
  readonly given: readonly Node[];
}

/** The nodes to compute again. Indices and counts are kept, so that both passes have the same sizes and choices. */
function recomputedFor(values: readonly Node[], { since, admitted }: Region): Set<Node> {
  const kept = new Set(admitted);
  for (const node of reachable(values, since, admitted)) {
    const [tuple] = is(node, P.RESULT) ? node.operands : [];
    const isCounted = node.elements?.some(({ shape }) => shape.some(P.dependsOnValues));
    if (isInteger(node.dtype) || isCounted || (tuple && (tuple.id < since || kept.has(tuple)))) kept.add(node);
  }
  return new Set(reachable(values, since, kept));
}

const storageOf = (node: Node): Node =>
  node.primitive.transparent || P.isView(node) ? storageOf(node.operands[0]) : node;

/** `values`, with a gradient that starts again from what the region reads. */
export function checkpointed(values: readonly Node[], region: Region): Node[] {
  const recomputed = recomputedFor(values, region);
  const read = new Set([...values, ...[...recomputed].flatMap(({ operands }) => operands)]);
  const frontier = [...read].filter((node) => !recomputed.has(node));
  const sources = frontier.filter(({ differentiable }) => differentiable);
  const given = new Set(region.given.map(storageOf));
  // Weights that the function closes over need no barrier, which might cost a copy of each.
  const needsBarrier = (node: Node) =>
    isFloat(node.dtype) && (given.has(storageOf(node)) || storageOf(node).operands.length > 0);

  return withGradient(values, sources, (cotangents) => {
    const rewrite = new Rewrite(withoutChecks);
    for (const node of frontier) {
      const anew = needsBarrier(node) ? P.barrier(node) : node;
      rewrite.nodes.set(node, node.differentiable ? P.mark(anew) : anew);
    }
    const marks = sources.map(rewrite.node);
    const gradients = pullBack(rewrite.run(values, region.since), cotangents, marks);
    return only(...gradients.map((gradient, i) => gradient ?? P.fillLike(sources[i], 0)));
  });
}
