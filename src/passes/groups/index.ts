// Turns a loop over experts into one jagged computation.
//
// The loop is unrolled by the trace. Each iteration selects some rows, multiplies them by weights of its own, and adds
// the results to those rows of a total. Here the iterations get one routing step, one gather, a grouped matmul for each
// of their matmuls, and one sum. What does not merge reads its rows of what did.
//
// The pass runs before a graph is differentiated, so the gradient is grouped by the rules of `primitives/groups.ts`.

import { range } from "../../base/arrays.js";
import { isFloat, workingType } from "../../base/dtype.js";
import { is, type Node, rankOf, reachable } from "../../ir/node.js";
import { Rewrite } from "../../ir/rewrite.js";
import type { Trace } from "../../ir/trace.js";
import * as P from "../../primitives/index.js";
import { operandsAt, Packer } from "./jagged.js";
import type { Routing, Tokens } from "./routing.js";
import { findSiblings, isOfSelection, type Siblings } from "./siblings.js";

type Scatter = Node<P.ScatterAttributes>;

function once<T>(compute: () => T): () => T {
  let result: [T] | undefined;
  return () => {
    result ??= [compute()];
    return result[0];
  };
}

const uncast = (node: Node): Node => (is(node, P.CAST) && isFloat(node.operands[0].dtype) ? node.operands[0] : node);

/** The `term` of `y[index] = y[index] + term`. */
function addedTerm({
  operands: [base, values, ...indices],
  attributes: { dims, combiner },
}: Scatter): Node | undefined {
  const sum = uncast(values);
  if (combiner || P.opOf(sum) !== "add" || sum.dtype !== workingType(base.dtype)) return undefined;
  const isOld = (node: Node) =>
    is(node, P.GATHER) &&
    node.attributes.dims.join() === dims.join() &&
    [base, ...indices].every((operand, i) => node.operands[i] === operand);
  const old = sum.operands.findIndex((operand) => isOld(uncast(operand)));
  return old < 0 ? undefined : sum.operands[1 - old];
}

/** `base` with each token's `rows` added. A token that has none stays as it is, even if it is -0. */
function addToTokens(base: Node, rows: Node, owners: Node, routing: Routing, tokens: Tokens): Node {
  const places = routing.placesOf(tokens);
  const sums = P.combine([uncast(rows).dtype === base.dtype ? uncast(rows) : rows, owners, places], undefined);
  const total = P.cast(P.add(P.cast(base, sums.dtype), sums), base.dtype);
  if (routing.isPermutation || Object.is(P.literalOf(base), 0)) return total;
  const hasRows = P.reduce("or", P.le(0, places), [1]);
  return P.where(P.broadcastAlong(hasRows, base.shape, range(rankOf(base)).slice(1)), total, base);
}

/** Scatters of which each writes to what the one before it gave, as one operation on `base`. */
function mergeScatters(scatters: readonly Scatter[], base: Node, siblings: Siblings, packer: Packer): Node | undefined {
  const { dims, combiner } = scatters[0].attributes;
  const terms = scatters.map(addedTerm).filter((term) => term !== undefined);
  const addsByHand = terms.length === scatters.length;
  const tuples = [addsByHand ? terms : operandsAt(scatters, 1), ...dims.map((_, i) => operandsAt(scatters, i + 2))];
  if (!tuples.every((tuple) => packer.dimOf(tuple) === 0 && siblings.areIndependent(tuple))) return undefined;

  const [{ routing }, [dim]] = [packer, dims];
  const [values, ...indices] = tuples.map((tuple) => packer.pack(tuple));
  const tokens = dims.length === 1 && isFloat(base.dtype) ? routing.tokensOf(indices[0], base.shape[dim]) : undefined;
  // By hand, only one term would stay of a token that a scatter has twice.
  if (tokens && (addsByHand ? routing.areDistinct(tokens) : combiner === "add"))
    return P.moveDim(addToTokens(P.moveDim(base, dim, 0), values, indices[0], routing, tokens), 0, dim);
  const isOrderless = combiner ? combiner === "add" : !addsByHand && tokens?.slots === 1 && routing.isExclusive;
  return isOrderless ? P.scatter(base, dims, indices, values, combiner) : undefined;
}

class GroupRewrite extends Rewrite {
  /** Gives what stands for a node, if anything does. */
  readonly #replacements = new Map<Node, () => Node | undefined>();
  /** The same for a check in the chain of effects. It is `null` where an earlier link has the merged check. */
  readonly #checks = new Map<Node, () => Node | null | undefined>();

  constructor(found: readonly Siblings[]) {
    super();
    for (const siblings of found) this.#plan(siblings, new Packer(siblings, this));
  }

  override readonly rule = (node: Node, original: Node): Node | undefined => {
    if (!is(node, P.RUN)) return this.#replacements.get(original)?.();
    const [[token], check] = [node.operands, this.#checks.get(original.operands[1])?.()];
    return check === null ? token : check && P.thenRun(token, check);
  };

  #plan(siblings: Siblings, packer: Packer): void {
    const merging = (nodes: readonly Node[]) =>
      once(() =>
        siblings.areIndependent(nodes) && packer.dimOf(nodes) !== undefined ? packer.merge(nodes) : undefined,
      );

    for (const matmuls of siblings.tuples("matmuls")) {
      const merged = merging(matmuls);
      for (const [i, matmul] of matmuls.entries())
        this.#replacements.set(matmul, () => merged() && packer.unpack(merged() as Node, matmul, i));
    }

    for (const scatters of siblings.tuples("scatters") as Scatter[][]) {
      const isChain = scatters.every((scatter, i) => i === 0 || scatter.operands[0] === scatters[i - 1]);
      if (isChain && packer.areAlike(scatters))
        this.#replacements.set(scatters[scatters.length - 1], () =>
          mergeScatters(scatters, this.node(scatters[0].operands[0]), siblings, packer),
        );
    }

    for (const checks of siblings.tuples("checks")) {
      const merged = merging(checks);
      let hasRun = false;
      const take = () => {
        const check = merged() && (hasRun ? null : merged());
        hasRun = true;
        return check;
      };
      for (const check of checks) this.#checks.set(check, take);
    }
  }
}

export function groupExperts(trace: Trace, title: string): Trace {
  const found = findSiblings(trace.nodes);
  return found.length === 0 ? trace : new GroupRewrite(found).trace(trace, title);
}

/** Groups the loops that `roots` need, of those with a matmul from `since` on. It gives what each node has become. */
export function groupedFrom(roots: readonly Node[], since: number): (node: Node) => Node {
  const all = reachable(roots, since).some(isOfSelection) ? findSiblings(reachable(roots)) : [];
  const found = all.filter(({ iterations }) => iterations.some(({ matmuls }) => matmuls.some(({ id }) => id >= since)));
  if (found.length === 0) return (node) => node;
  const rewrite = new GroupRewrite(found);
  rewrite.run(roots, found[0].since);
  return rewrite.node;
}
