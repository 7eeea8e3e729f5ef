// Finds the iterations of an unrolled loop over experts. Each selects rows, by a mask or by a slice whose ends depend on
// values. Siblings select among equally many, have matmuls of the same shapes, and don't depend on each other.

import { dependenciesOf, is, type Node, reachable } from "../../ir/node.js";
import * as P from "../../primitives/index.js";
import type { Size } from "../../sizes/index.js";
import * as S from "../../sizes/index.js";
import * as M from "../../sizes/index-map.js";
import { mentions } from "../masks.js";
import { keyOf } from "./stack.js";

/** A selection, and in their order the nodes that have a row for each of its positions and are worth merging. */
export interface Iteration {
  /** The first node with such rows: the positions that `compact` finds, or a slice. */
  readonly first: Node;
  /** It takes `count` of `length` rows. A slice takes those from `start` on. */
  readonly count: Size;
  readonly length: Size;
  readonly start?: Size;
  readonly matmuls: Node[];
  readonly scatters: Node[];
  readonly checks: Node[];
}

/** The dimension of `node` that runs over the `count` selected rows, if there is exactly one that depends on them. */
export function jaggedDim({ shape }: Node, count: Size): number | undefined {
  const dims = shape.flatMap((size, dim) => (mentions(size, count) ? dim : []));
  return dims.length === 1 && S.same(shape[dims[0]], count) ? dims[0] : undefined;
}

/** Whether a matmul multiplies each selected row, or each selected column, by one matrix. */
export const multipliesRows = (node: Node, count: Size): boolean =>
  node.shape[0] === 1 && jaggedDim(node, count) !== undefined && !mentions(node.operands[0].shape[2], count);

/** If a view slices its operand along `dim`: where it starts, and the same view of all that it slices. */
export function sliceOf(view: Node, dim: number): { start: Size; whole: M.IndexMap } | undefined {
  if (!is(view, P.VIEW)) return undefined;
  const { shape, offsets, steps } = view.attributes;
  const from = steps[dim].indexOf(1);
  const runsAlone = steps.every((step, d) =>
    d === dim ? S.sameShape(step, M.along(step.length, from)) : step[from] === 0,
  );
  if (from < 0 || !runsAlone) return undefined;
  const whole = { shape: shape.with(dim, view.operands[0].shape[from]), offsets: offsets.with(from, 0), steps };
  const isApart = ![whole.shape, whole.offsets, ...steps].flat().some((size) => mentions(size, shape[dim]));
  return isApart ? { start: offsets[from], whole } : undefined;
}

function selectionOf(node: Node): Pick<Iteration, "count" | "length" | "start"> | undefined {
  const dim = node.counts.length > 0 ? node.shape.findIndex(P.dependsOnValues) : -1;
  if (dim < 0) return undefined;
  if (is(node, P.COMPACT)) return { count: node.shape[0], length: node.operands[0].shape[0] };
  const slice = sliceOf(node, dim);
  return slice && { count: node.shape[dim], length: slice.whole.shape[dim], start: slice.start };
}

/** The selections of a graph, by their counts. */
class Selections {
  readonly #byCount = new Map<string, Iteration>();

  constructor(nodes: readonly Node[]) {
    for (const node of nodes) {
      const selection = selectionOf(node);
      if (selection && !this.#byCount.has(S.keyOf(selection.count)))
        this.#byCount.set(S.keyOf(selection.count), {
          ...selection,
          first: node,
          matmuls: [],
          scatters: [],
          checks: [],
        });
      else if (is(node, P.MATMUL)) {
        const iteration = this.of(node);
        if (iteration && multipliesRows(node, iteration.count)) iteration.matmuls.push(node);
      } else if (is(node, P.SCATTER)) this.of(node.operands[2])?.scatters.push(node);
      else if (is(node, P.CHECK)) this.of(node)?.checks.push(node);
    }
  }

  /** The one whose rows `node` has. */
  of({ shape }: Node): Iteration | undefined {
    return shape.map((size) => this.#byCount.get(S.keyOf(size))).findLast(Boolean);
  }

  withMatmuls(): Iteration[] {
    return [...this.#byCount.values()].filter(({ first, matmuls }) => matmuls[0]?.device === first.device);
  }
}

export class Siblings {
  readonly iterations: Iteration[];
  /** The id of their first node. */
  readonly since: number;
  readonly #selections: Selections;
  /** For a node, the selections since then whose rows it needs. It lists two at most. */
  readonly #needs = new Map<Node, readonly Iteration[]>();

  constructor(iteration: Iteration, selections: Selections) {
    this.iterations = [iteration];
    this.since = iteration.first.id;
    this.#selections = selections;
  }

  /** Whether `node` needs no recent selection but that of `iteration`. Only such nodes merge, so no cycle can form. */
  belongsTo(node: Node, iteration: Iteration): boolean {
    for (const each of reachable([node], this.since, this.#needs)) {
      const needed = new Set(dependenciesOf(each).flatMap((need) => this.#needs.get(need) ?? []));
      const own = this.#selections.of(each);
      if (own && own.first.id >= this.since) needed.add(own);
      this.#needs.set(each, [...needed].slice(0, 2));
    }
    return (this.#needs.get(node) ?? []).every((needed) => needed === iteration);
  }

  /** Whether each of `nodes` belongs to the iteration at its own place. */
  areIndependent(nodes: readonly Node[]): boolean {
    return nodes.every((node, i) => this.belongsTo(node, this.iterations[i]));
  }

  /** The first of each iteration's nodes of one kind, then the second, and so on. */
  tuples(kind: "matmuls" | "scatters" | "checks"): Node[][] {
    const lists = this.iterations.map((iteration) => iteration[kind]);
    const length = Math.min(...lists.map((list) => list.length));
    return lists[0].slice(0, length).map((_, i) => lists.map((list) => list[i]));
  }
}

function signatureOf({ first, count, length, matmuls }: Iteration): string {
  const shapeOf = ({ shape }: Node) => shape.map((size) => (S.same(size, count) ? "rows" : size));
  const products = matmuls.map(({ dtype, device, operands }) => [dtype, device, operands.map(shapeOf)]);
  return keyOf([first.primitive.name, length, products]);
}

export const isOfSelection = (node: Node): boolean => is(node, P.MATMUL) && node.shape.some(P.dependsOnValues);

export function findSiblings(nodes: readonly Node[]): Siblings[] {
  if (!nodes.some(isOfSelection)) return [];
  const [selections, all, open] = [new Selections(nodes), [] as Siblings[], new Map<string, Siblings>()];
  for (const iteration of selections.withMatmuls()) {
    const signature = signatureOf(iteration);
    const siblings = open.get(signature);
    if (siblings?.belongsTo(iteration.matmuls[0], iteration)) siblings.iterations.push(iteration);
    else {
      all.push(new Siblings(iteration, selections));
      open.set(signature, all[all.length - 1]);
    }
  }
  return all.filter(({ iterations }) => iterations.length > 1);
}
