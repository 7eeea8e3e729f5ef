// The derivative of a call's pullback, for gradients that are differentiated again on the tape.
//
// A pullback is a call too: from the call's sources and the cotangents, to the gradients. Its own pullback applies the
// same rules to the same nodes, and so gets by with what the call saved, and the cotangents.

import { UsageError } from "../../base/errors.js";
import { inGraph } from "../../ir/graph.js";
import { type Node, reachable } from "../../ir/node.js";
import * as P from "../../primitives/index.js";
import { type Change, gradientsForLeaves, isDefined } from "../../transforms/differentiate.js";
import { type BackwardGraph, type Differentiable, differentiate } from "./derivative.js";

function withMarkedCotangents({ results, sources }: Differentiable, hasGradient: readonly boolean[]) {
  const cotangents = results.map((result, i) => (result && hasGradient[i] ? P.input(result) : undefined));
  const marks = cotangents.map((cotangent) => cotangent && P.mark(cotangent));
  const gradients = gradientsForLeaves(results.filter((_, i) => marks[i]) as Node[], marks.filter(isDefined), sources);
  return { cotangents, marks: marks.filter(isDefined), gradients };
}

/** The pullback of `call` for when these of its results have a gradient, as something to differentiate. */
export function pullbackOf(call: Differentiable, hasGradient: readonly boolean[]): Differentiable {
  const { cotangents, marks, gradients } = inGraph(new Map(), () => withMarkedCotangents(call, hasGradient));
  const given = call.simplified({ cotangents, gradients: [] }).cotangents.filter(isDefined);
  const saved = [...call.saved, ...given.map((node) => ({ node }))];
  const sources = [...call.sources, ...marks];

  function backward(hasNext: readonly boolean[]): BackwardGraph {
    const graph = call.simplified(differentiate(gradients, sources, hasNext));
    const known = new Set<Change>([...graph.cotangents, ...[...saved, ...call.counts].map(({ node }) => node)]);
    if (reachable(graph.gradients.filter(isDefined), 0, known).some(({ primitive }) => primitive === P.INPUT))
      throw new UsageError(
        "this gradient can't be differentiated from what its call saved; take it inside jit, or with torch.grad",
      );
    return graph;
  }
  const simplified = (graph: BackwardGraph) => call.simplified(graph);
  return { arguments: call.arguments, counts: call.counts, results: gradients, sources, saved, simplified, backward };
}
