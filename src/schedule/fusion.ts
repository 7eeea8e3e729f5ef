// Decides which values get a buffer. All others are computed inside the kernels that read them.
//
// One sweep goes from the results backwards. When it reaches a node, every kernel that wants it has said at which
// indices, so it is known exactly how often inlining would repeat the node's work.

import { memoized } from "../base/arrays.js";
import type { Device } from "../base/device.js";
import { Argument, Count, estimate, is, type Node } from "../ir/node.js";
import type { Trace } from "../ir/trace.js";
import { COSTS } from "../kernel/costs.js";
import { axesOf, type LoopAxis } from "../kernel/expression.js";
import { strideAlong } from "../kernel/merge-axes.js";
import { sourcesOf } from "../passes/strides.js";
import { Transpositions } from "../passes/transposed.js";
import * as P from "../primitives/index.js";
import * as S from "../sizes/index.js";
import * as M from "../sizes/index-map.js";
import { Draft, type Request, type Supplier } from "./draft.js";

export interface Buffered {
  /** Why the node is not computed by its readers. */
  readonly reason: string;
  readonly rowCount: number | undefined;
}

const LOAD_COST = COSTS.access.additions;
/** Up to this cost, computing a value again is no worse than storing and loading it. */
const CHEAP = 6;
const HOISTED_COST = 3;
const MOST_CHEAP_COPIES = 32;
const MOST_COPIES_IN_A_KERNEL = 3;
/** Keeps the compilers quick, and the recursion that lowers a kernel shallow. */
const MOST_NODES_IN_A_KERNEL = 300;
/** The longest row that may keep a device from using all of its threads. */
const SHORT_ROW = 2 ** 15;

/** A size that happened to be small when it was traced may not stay so. */
const NOT_SMALL: S.Bindings = {
  get: (unknown) => (unknown instanceof Argument ? Math.max(unknown.hint, 16) : undefined),
};

const countOf = (extents: S.Shape): number => estimate(S.product(extents), NOT_SMALL);
const stepsOf = (axes: readonly LoopAxis[]): number => countOf(axes.map((axis) => axis.extent));

export const countsOf = (sizes: S.Shape): Count[] =>
  sizes.flatMap(S.unknownsOf).filter((unknown) => unknown instanceof Count);

export const hasKernel = ({ primitive }: Node): boolean => Boolean(primitive.element ?? primitive.kernel);

/** The nodes that get a buffer. `kept` must. */
export function fuse(trace: Trace, kept: readonly Node[], busyRowsOn: (device: Device) => number): Map<Node, Buffered> {
  return new Fusion(trace, busyRowsOn).run(kept);
}

class Fusion implements Supplier {
  readonly #requests = new Map<Node, Request[]>();
  readonly #inMemory = new Map<Node, string>();
  /** Nodes of which every element gets computed. */
  readonly #whole = new Set<Node>();
  readonly #sizes = new Map<Draft, number>();
  /** The cost of an element if all that can be is inlined. */
  readonly #costs = new Map<Node, number>();
  /** Reductions, and what is computed from them element by element. */
  readonly #perRow = new Set<Node>();
  /** What is computed from those once they are spread over their rows. It must leave the choice of rows to them. */
  readonly #withinRow = new Set<Node>();
  readonly #transpositions = new Transpositions();

  constructor(
    readonly trace: Trace,
    readonly busyRowsOn: (device: Device) => number,
  ) {
    for (const node of trace.nodes) {
      this.#transpositions.add(node);
      const { element, cost = 1 } = node.primitive;
      const operands = [...new Set(node.operands)];
      const inlined = operands.reduce((total, operand) => total + (this.#costs.get(operand) as number), cost);
      this.#costs.set(node, element && cost < Infinity ? inlined : LOAD_COST);
      if (element) this.#placeInRows(node);
    }
  }

  #placeInRows(node: Node): void {
    const { operands, primitive } = node;
    const follows = (set: Set<Node>) =>
      operands.some((operand) => set.has(operand) && S.same(S.product(operand.shape), S.product(node.shape)));
    if (primitive.cost === Infinity) this.#perRow.add(node);
    else if (follows(this.#withinRow)) this.#withinRow.add(node);
    else if (follows(this.#perRow)) this.#perRow.add(node);
    else if (is(node, P.VIEW) && this.#perRow.has(operands[0]) && M.arrangementOf(node.attributes, operands[0].shape))
      this.#withinRow.add(node);
  }

  supply(node: Node, request: Request) {
    memoized(this.#requests, node, () => []).push(request);
    return request.draft.load(node, request);
  }

  needInMemory(node: Node, reason: string): void {
    this.#inMemory.set(node, reason);
  }

  run(kept: readonly Node[]): Map<Node, Buffered> {
    for (const node of kept) this.needInMemory(node, "it is a result");
    const checks = new Set(P.checksOf(this.trace.parts.effects));
    const drafts = new Map<Node, { reason: string; draft?: Draft }>();
    for (const node of this.trace.nodes.toReversed()) {
      const requests = this.#requests.get(node) ?? [];
      const unchecked = checks.has(node) && !this.#whole.has(node);
      if (requests.length === 0 && !this.#inMemory.has(node) && !unchecked) continue;

      const reason = unchecked ? "nothing else runs all of its check" : this.#reasonToBuffer(node, requests);
      if (reason) drafts.set(node, { reason, draft: this.#buffer(node) });
      else for (const request of requests) this.#inline(node, request);

      for (const count of [...node.counts, ...countsOf(node.shape)]) this.needInMemory(count.node, "it is a size");
      if (!reason && !this.#whole.has(node)) continue;
      for (const [i, operand] of node.operands.entries()) {
        const isRead = this.#requests.has(operand) && (node.primitive.readsWhole?.(node, i) ?? true);
        if (isRead) this.#whole.add(operand);
      }
    }
    return new Map([...drafts].map(([node, { reason, draft }]) => [node, { reason, rowCount: draft?.rowCount }]));
  }

  #buffer(node: Node): Draft | undefined {
    if (node.primitive.overwrites) this.needInMemory(P.withoutReshapes(node.operands[0]), "a write changes part of it");
    if (hasKernel(node)) return new Draft(this).compute(node);
    for (const source of sourcesOf(node)) this.needInMemory(source, `${node.primitive.name} reads it from memory`);
    return undefined;
  }

  #inline(node: Node, request: Request): void {
    this.#sizes.set(request.draft, (this.#sizes.get(request.draft) ?? 0) + 1);
    request.draft.inline(node, request);
  }

  #reasonToBuffer(node: Node, requests: readonly Request[]): string | undefined {
    const { element, cost } = node.primitive;
    if (!element) return "it needs a kernel or a call of its own";
    if (this.#inMemory.has(node)) return this.#inMemory.get(node);
    if (node.operands.length === 0 && cost === 0) return undefined;
    // A full kernel ends below a view, whose operand may be a single number or in memory already.
    if (!is(node, P.VIEW) && requests.some(({ draft }) => (this.#sizes.get(draft) ?? 0) > MOST_NODES_IN_A_KERNEL))
      return "its reader's kernel is full";
    const view = this.#whole.has(node) && this.#transpositions.viewOf(node);
    if (view && requests.some((request) => defeatsTiles(view, request)))
      return "it is transposed, and its reader can't go by tiles";
    // A buffer for the operand of a widening cast takes fewer bytes.
    if (cost === 0 || P.isWidening(node)) return undefined;
    const isCheap = cost !== Infinity && (this.#costs.get(node) as number) <= CHEAP;
    if (isCheap && requests.length <= MOST_CHEAP_COPIES) return undefined;

    const [first] = requests;
    if (requests.some(({ draft }) => draft !== first.draft)) return "several kernels read it";
    if (requests.length > (cost === Infinity ? 1 : MOST_COPIES_IN_A_KERNEL)) return "it is read at too many places";
    const fitsRow = this.#perRow.has(node) && requests.length === 1 && this.#takeRows(node, first);
    if (cost === Infinity && !fitsRow) return "its rows are not those of its reader";
    // A few instructions that the innermost loop does not vary are hoisted out of it.
    const isHoisted = ({ draft, index }: Request) =>
      (cost ?? 1) <= HOISTED_COST &&
      draft.loops.size === 0 &&
      !axesOf(index).includes(draft.axes[draft.axes.length - 1]);
    return requests.some((request) => !isHoisted(request) && isRepeated(node, request))
      ? "its reader would compute each element many times"
      : undefined;
  }

  /** Makes the axes that `request` varies in the rows of its kernel, if they can be. */
  #takeRows(node: Node, { draft, index, guard }: Request): boolean {
    const used = axesOf(index);
    const [rows, inner] = [draft.axes.slice(0, used.length), draft.axes.slice(used.length)];
    if (guard || !draft.takesLoops || !rows.every((axis) => used.includes(axis))) return false;
    if (draft.rowCount !== undefined) return draft.rowCount === used.length;
    const mostSteps = rows.length === 0 ? S.intervalOf(S.product(inner.map((axis) => axis.extent)))[1] : stepsOf(inner);
    if (stepsOf(rows) < this.busyRowsOn(node.device) && mostSteps > SHORT_ROW) return false;
    draft.rowCount = used.length;
    return true;
  }
}

/** Whether `request` walks `view` with no fixed stride, or with a long one in a loop that stores a row. */
function defeatsTiles(view: Node, { draft, index }: Request): boolean {
  const address = S.flattenIndex(P.indexInOperand(view, index), view.operands[0].shape);
  if (axesOf(index).some((axis) => strideAlong(address, axis) === undefined)) return true;
  const storing = draft.axes.slice(draft.rowCount ?? Infinity).at(-1);
  return storing !== undefined && estimate(strideAlong(address, storing) ?? 0) > 1;
}

/** Whether the loops that `request` stands in run many more times than `node` has elements. */
function isRepeated(node: Node, { draft, index }: Request): boolean {
  const used = axesOf(index);
  const rows = draft.axes.slice(0, draft.rowCount);
  const loop = [draft.axes.slice(rows.length), ...draft.loops.values()].find((axes) =>
    axes.some((axis) => used.includes(axis)),
  );
  return stepsOf([...rows, ...(loop ?? [])]) > 2 * countOf(node.shape);
}
