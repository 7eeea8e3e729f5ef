// Finds large transposed views: those whose last dimension is not the one that is contiguous in memory.

import { memoized, range } from "../base/arrays.js";
import { bytesPerElement } from "../base/dtype.js";
import { build } from "../ir/graph.js";
import { estimate, is, type Node, rankOf } from "../ir/node.js";
import * as P from "../primitives/index.js";
import * as S from "../sizes/index.js";

/** What is smaller stays in a cache, in whatever order it is read. */
const LARGE = 2 ** 16;
const LONG = 32;
const SEARCH_DEPTH = 12;

/** The strides of `node`, if it is such a view. */
function crossedStrides(node: Node): number[] | undefined {
  if (!is(node, P.VIEW) || estimate(S.product(node.shape)) < LARGE) return undefined;
  const dense = S.contiguousStrides(node.operands[0].shape);
  const strides = node.attributes.steps.map((step) => Math.abs(estimate(S.dot(step, dense))));
  const long = range(rankOf(node)).filter((dim) => estimate(node.shape[dim]) >= LONG);
  return strides[strides.length - 1] > 1 && long.some((dim) => strides[dim] === 1) ? strides : undefined;
}

const isElementwise = (node: Node): boolean => P.opOf(node) !== undefined || is(node, P.CAST);

/** Follows such views through the arithmetic on them. Nodes are added after their operands. */
export class TransposeAnalysis {
  /** What is in memory, and what is computed from that in its order. */
  readonly #inOrder = new Set<Node>();
  /** What is computed, element by element, from at least one view that is transposed against those. */
  readonly #crossing = new Set<Node>();
  /** What is computed from transposed views and scalars alone, mapped to one of those views. */
  readonly #views = new Map<Node, Node>();

  add(node: Node): Node {
    const { operands } = node;
    if (isElementwise(node)) {
      const parts = operands.filter((operand) => !P.repeatedBy(operand));
      if (parts.some((part) => this.#inOrder.has(part))) this.#inOrder.add(node);
      if (parts.some((part) => this.#crossing.has(part))) this.#crossing.add(node);
      if (parts.length > 0 && parts.every((part) => this.#views.has(part)))
        this.#views.set(node, this.#views.get(parts[0]) as Node);
    } else if (!node.primitive.element) this.#inOrder.add(node);
    else if (P.isView(node) && this.#inOrder.has(operands[0])) {
      if (crossedStrides(node)) {
        this.#crossing.add(node);
        this.#views.set(node, node);
      } else if (P.isReshaped(node)) this.#inOrder.add(node);
    }
    return node;
  }

  /** A view that `node` comes from, unless `node` is wider, and so no better to store. */
  viewOf(node: Node): Node | undefined {
    const view = this.#views.get(node);
    return view && bytesPerElement(node.dtype) <= bytesPerElement(view.dtype) ? view : undefined;
  }

  /** A rule that sinks the reshape of a transposed view below the arithmetic on it, which can then go by tiles. */
  sinkReshape(node: Node): Node | undefined {
    const reshaped = node.operands.find((operand) => is(operand, P.RESHAPE) && this.#crossing.has(operand.operands[0]));
    this.add(node);
    if (!reshaped || !isElementwise(node)) return undefined;
    const operands = node.operands.map((operand) => P.reshape(operand, reshaped.operands[0].shape));
    return P.reshape(this.add(build(node.primitive, operands, node.attributes)), node.shape);
  }
}

/** `x` as it is computed from the leaves of its elementwise arithmetic, after `arrange` has moved those. */
function onLeaves(x: Node, arrange: (leaf: Node) => Node, done = new Map<Node, Node>(), depth = SEARCH_DEPTH): Node {
  const source = P.withoutReshapes(x);
  return memoized(done, source, () => {
    if (depth === 0 || !isElementwise(source)) return arrange(source);
    const operands = source.operands.map((operand) => onLeaves(operand, arrange, done, depth - 1));
    return build(source.primitive, operands, source.attributes);
  });
}

/** If `x` is computed from a transposed view: its elements, permuted into the order of that view's memory. */
export function inMemoryOrder(x: Node): Node | undefined {
  let level = new Set([P.withoutReshapes(x)]);
  for (let depth = 0; depth < SEARCH_DEPTH; depth++) {
    for (const node of level) {
      const strides = crossedStrides(node);
      if (!strides) continue;
      const order = range(strides.length).sort((a, b) => strides[b] - strides[a]);
      return onLeaves(x, (leaf) => P.permute(P.reshape(leaf, node.shape), order));
    }
    level = new Set([...level].filter(isElementwise).flatMap(({ operands }) => operands.map(P.withoutReshapes)));
  }
  return undefined;
}
