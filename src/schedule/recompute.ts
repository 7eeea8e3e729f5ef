// Rematerialization. A large value that several kernels read is better computed by each of them if what it comes from
// takes no more memory than it does. A training step thus keeps a layer's input, and not each stage of its activation.

import { bytesPerElement } from "../base/dtype.js";
import { estimate, is, type Node } from "../ir/node.js";
import type { Trace } from "../ir/trace.js";
import { COSTS } from "../kernel/costs.js";
import * as P from "../primitives/index.js";
import * as S from "../sizes/index.js";
import { isDiscontinuous, isExtremum } from "../transforms/residuals.js";

/** A smaller value stays in a cache, from which it is cheap to load. */
const FEWEST_ELEMENTS = 2 ** 16;
/** About what memory costs for each element: one elementary function, and some arithmetic. */
const MOST_WORK = 2 * COSTS.function.additions - 1;
/** Leaves room for biases, and for the statistics of rows. */
const MOST_BYTES_RATIO = 1.25;

const elementsOf = (node: Node): number => estimate(S.product(node.shape));

/** The values whose last bit matters. Two kernels may differ in that of an elementary function. */
function comparedValues({ nodes }: Trace): Set<Node> {
  const compared = new Set<Node>();
  for (const node of nodes.toReversed()) {
    if (node.primitive.call || !(compared.has(node) || isDiscontinuous(node) || isExtremum(node))) continue;
    for (const operand of is(node, P.CHECK) ? [] : node.operands) compared.add(operand);
  }
  return compared;
}

/** The nodes that each reader of `value` would compute, unless it is better to store it. */
function recipeOf(value: Node, isStored: (node: Node) => boolean, isCompared: boolean): Node[] | undefined {
  const elements = elementsOf(value);
  const [reached, recipe] = [new Set([value]), [] as Node[]];
  let [work, bytes] = [0, 0];
  for (const node of reached) {
    const { element, reduces, cost = 1 } = node.primitive;
    const own = elementsOf(node);
    // What is broadcast is small, and is stored or not on its own merits.
    if (!element || reduces || (node !== value && (isStored(node) || (own < elements && cost > 0)))) {
      bytes += Math.min(own, elements) * bytesPerElement(node.dtype);
      continue;
    }
    work += cost;
    if (work > MOST_WORK || (isCompared && cost >= COSTS.function.additions)) return undefined;
    recipe.push(node);
    for (const operand of node.operands) reached.add(operand);
  }
  return bytes <= MOST_BYTES_RATIO * elements * bytesPerElement(value.dtype) ? recipe : undefined;
}

/** The nodes to compute in each kernel that reads them. `shared` are those of `stored` that have no other reason to be. */
export function chooseRecomputed(trace: Trace, stored: Pick<Set<Node>, "has">, shared: readonly Node[]): Set<Node> {
  const recomputed = new Set<Node>();
  const large = shared.filter((node) => elementsOf(node) >= FEWEST_ELEMENTS).sort((a, b) => a.id - b.id);
  if (large.length === 0) return recomputed;
  const compared = comparedValues(trace);
  const isStored = (node: Node) => stored.has(node) && !recomputed.has(node);
  for (const value of large)
    for (const node of recipeOf(value, isStored, compared.has(value)) ?? []) recomputed.add(node);
  return recomputed;
}
