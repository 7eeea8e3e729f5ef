// Fusion: decides which values are materialized in a buffer. All others are computed inside the kernels that read them.
//
// One sweep goes from the results backwards. When it reaches a node, every kernel that wants it has said at which
// indices, so it is known exactly how often inlining would repeat the node's work. What its operands would cost to load
// is only known afterwards, so a second sweep follows if some values turn out to be better recomputed.

import { memoized } from "../base/arrays.js";
import type { Device } from "../base/device.js";
import { Argument, Count, estimate, is, type Node } from "../ir/node.js";
import type { Trace } from "../ir/trace.js";
import { COSTS } from "../kernel/costs.js";
import { axesOf, type LoopAxis } from "../kernel/expression.js";
import { strideAlong } from "../kernel/merge-axes.js";
import { sourcesOf } from "../passes/strides.js";
import { TransposeAnalysis } from "../passes/transposed.js";
import * as P from "../primitives/index.js";
import * as S from "../sizes/index.js";
import * as M from "../sizes/index-map.js";
import { KernelBuilder, type OperandResolver, type Request } from "./kernel-builder.js";
import { chooseRecomputed } from "./recompute.js";
import { baseOf } from "./task.js";

export interface Materialization {
  /** Why the node is not computed by its readers. */
  readonly reason: string;
  /** How many leading axes of its kernel are rows, if a fused reduction has fixed that. */
  readonly rowCount: number | undefined;
}

const LOAD_COST = COSTS.access.additions;
/** Up to this cost, computing a value again is no worse than storing and loading it. */
const CHEAP = 6;
const HOISTED_COST = 3;
const MOST_CHEAP_COPIES = 32;
const MOST_COPIES_IN_A_KERNEL = 3;
const MOST_RECOMPUTING_KERNELS = 6;
/** Keeps the compilers quick, and the recursion that lowers a kernel shallow. */
const MOST_NODES_IN_A_KERNEL = 300;
/** The longest row that may keep a device from using all of its threads. */
const SHORT_ROW = 2 ** 15;

/** Estimates take symbolic sizes to be at least 16, since one that was small when traced may not stay so. */
const NOT_SMALL: S.Bindings = {
  get: (unknown) => (unknown instanceof Argument ? Math.max(unknown.hint, 16) : undefined),
};

const countOf = (extents: S.Shape): number => estimate(S.product(extents), NOT_SMALL);
const stepsOf = (axes: readonly LoopAxis[]): number => countOf(axes.map((axis) => axis.extent));

export const countsOf = (sizes: S.Shape): Count[] =>
  sizes.flatMap(S.unknownsOf).filter((unknown) => unknown instanceof Count);

export const hasKernel = ({ primitive }: Node): boolean => Boolean(primitive.element ?? primitive.kernel);

/** The nodes to materialize, which include all that are `kept`. */
export function fuse(
  trace: Trace,
  kept: readonly Node[],
  busyRowsOn: (device: Device) => number,
): Map<Node, Materialization> {
  const first = new Fusion(trace, busyRowsOn, new Set());
  const materialized = first.run(kept);
  const recomputed = chooseRecomputed(trace, materialized, first.shared);
  return recomputed.size > 0 ? new Fusion(trace, busyRowsOn, recomputed).run(kept) : materialized;
}

class Fusion implements OperandResolver {
  /** The pointwise values that are materialized because a few kernels read them. */
  readonly shared: Node[] = [];
  readonly #requests = new Map<Node, Request[]>();
  readonly #inMemory = new Map<Node, string>();
  /** Nodes of which every element gets computed. */
  readonly #whole = new Set<Node>();
  readonly #sizes = new Map<KernelBuilder, number>();
  /** The cost of an element if all that can be is inlined. */
  readonly #costs = new Map<Node, number>();
  /** Reductions, and what is computed from them element by element. */
  readonly #perRow = new Set<Node>();
  /** What is computed from those after they are broadcast back. The reductions choose its kernel's rows. */
  readonly #withinRow = new Set<Node>();
  readonly #transposes = new TransposeAnalysis();

  constructor(
    readonly trace: Trace,
    readonly busyRowsOn: (device: Device) => number,
    readonly recomputed: ReadonlySet<Node>,
  ) {
    for (const node of trace.nodes) {
      this.#transposes.add(node);
      const { element, reduces, cost = 1 } = node.primitive;
      const operands = [...new Set(node.operands)];
      const inlined = operands.reduce((total, operand) => total + (this.#costs.get(operand) as number), cost);
      this.#costs.set(node, element && !reduces ? inlined : LOAD_COST);
      if (element) this.#placeInRows(node);
    }
  }

  #placeInRows(node: Node): void {
    const { operands, primitive } = node;
    const follows = (set: Set<Node>) =>
      operands.some((operand) => set.has(operand) && S.same(S.product(operand.shape), S.product(node.shape)));
    if (primitive.reduces) this.#perRow.add(node);
    else if (follows(this.#withinRow)) this.#withinRow.add(node);
    else if (follows(this.#perRow)) this.#perRow.add(node);
    else if (is(node, P.VIEW) && this.#perRow.has(operands[0]) && M.arrangementOf(node.attributes, operands[0].shape))
      this.#withinRow.add(node);
  }

  resolve(node: Node, request: Request) {
    memoized(this.#requests, node, () => []).push(request);
    return request.builder.load(node, request);
  }

  needInMemory(node: Node, reason: string): void {
    this.#inMemory.set(node, reason);
  }

  run(kept: readonly Node[]): Map<Node, Materialization> {
    for (const node of kept) this.needInMemory(node, "it is a result");
    const checks = new Set(P.checksOf(this.trace.parts.effects));
    const builders = new Map<Node, { reason: string; builder?: KernelBuilder }>();
    for (const node of this.trace.nodes.toReversed()) {
      const requests = this.#requests.get(node) ?? [];
      const unchecked = checks.has(node) && !this.#whole.has(node);
      if (requests.length === 0 && !this.#inMemory.has(node) && !unchecked) continue;

      const reason = unchecked ? "nothing else runs all of its check" : this.#reasonToMaterialize(node, requests);
      if (reason) builders.set(node, { reason, builder: this.#materialize(node) });
      else for (const request of requests) this.#inline(node, request);

      for (const count of [...node.counts, ...countsOf(node.shape)]) this.needInMemory(count.node, "it is a size");
      if (!reason && !this.#whole.has(node)) continue;
      for (const [i, operand] of node.operands.entries()) {
        const isRead = this.#requests.has(operand) && (node.primitive.readsWhole?.(node, i) ?? true);
        if (isRead) this.#whole.add(operand);
      }
    }
    return new Map([...builders].map(([node, { reason, builder }]) => [node, { reason, rowCount: builder?.rowCount }]));
  }

  #materialize(node: Node): KernelBuilder | undefined {
    const base = baseOf(node);
    if (base) this.needInMemory(base, "a write changes part of it");
    if (hasKernel(node)) return new KernelBuilder(this).compute(node);
    for (const source of sourcesOf(node)) this.needInMemory(source, `${node.primitive.name} reads it from memory`);
    return undefined;
  }

  #inline(node: Node, request: Request): void {
    this.#sizes.set(request.builder, (this.#sizes.get(request.builder) ?? 0) + 1);
    request.builder.inline(node, request);
  }

  #reasonToMaterialize(node: Node, requests: readonly Request[]): string | undefined {
    const { element, reduces, cost } = node.primitive;
    if (!element) return "it needs a kernel or a call of its own";
    if (this.#inMemory.has(node)) return this.#inMemory.get(node);
    if (node.operands.length === 0 && cost === 0) return undefined;
    // A full kernel is never cut at a view, whose operand may be a single number or in memory already.
    if (!is(node, P.VIEW) && requests.some(({ builder }) => (this.#sizes.get(builder) ?? 0) > MOST_NODES_IN_A_KERNEL))
      return "its reader's kernel is full";
    const view = this.#whole.has(node) && this.#transposes.viewOf(node);
    if (view && requests.some((request) => defeatsTiles(view, request)))
      return "it is transposed, and its reader can't go by tiles";
    // Views are free. For a widening cast it is cheaper to store the operand.
    if (cost === 0 || P.isWidening(node)) return undefined;
    const isCheap = !reduces && (this.#costs.get(node) as number) <= CHEAP;
    const [first] = requests;
    const kernels = new Set(requests.map(({ builder }) => builder)).size;
    const isBroadcast = kernels > 1 && requests.some((request) => isRepeated(node, request));
    // Some form of a shared statistic is stored in any case, and the finished one leaves its readers nothing to repeat.
    const isStatistic = isBroadcast && this.#perRow.has(node);
    if (isCheap && !isStatistic && requests.length <= MOST_CHEAP_COPIES) return undefined;

    const mayBeRecomputed = !reduces && !isBroadcast && kernels <= MOST_RECOMPUTING_KERNELS;
    if (kernels > 1 && !(mayBeRecomputed && this.recomputed.has(node))) {
      if (mayBeRecomputed) this.shared.push(node);
      return "several kernels read it";
    }
    if (requests.length > (reduces ? 1 : kernels * MOST_COPIES_IN_A_KERNEL)) return "it is read at too many places";
    const fitsRow = this.#perRow.has(node) && requests.length === 1 && this.#takeRows(node, first);
    if (reduces && !fitsRow) return "its rows are not those of its reader";
    // A few instructions that the innermost loop does not vary are hoisted out of it.
    const isHoisted = ({ builder, index }: Request) =>
      !reduces &&
      (cost ?? 1) <= HOISTED_COST &&
      builder.loops.size === 0 &&
      !axesOf(index).includes(builder.axes[builder.axes.length - 1]);
    return requests.some((request) => !isHoisted(request) && isRepeated(node, request))
      ? "its reader would compute each element many times"
      : undefined;
  }

  /** Makes the axes that `request` varies in the rows of its kernel, if they can be. */
  #takeRows(node: Node, { builder, index, guard }: Request): boolean {
    const used = axesOf(index);
    const [rows, inner] = [builder.axes.slice(0, used.length), builder.axes.slice(used.length)];
    if (guard || !builder.takesLoops || !rows.every((axis) => used.includes(axis))) return false;
    if (builder.rowCount !== undefined) return builder.rowCount === used.length;
    const mostSteps = rows.length === 0 ? S.intervalOf(S.product(inner.map((axis) => axis.extent)))[1] : stepsOf(inner);
    if (stepsOf(rows) < this.busyRowsOn(node.device) && mostSteps > SHORT_ROW) return false;
    builder.rowCount = used.length;
    return true;
  }
}

/** Whether `request` walks `view` with no fixed stride, or with a long one in a loop that stores a row. */
function defeatsTiles(view: Node, { builder, index }: Request): boolean {
  const address = S.flattenIndex(P.indexInOperand(view, index), view.operands[0].shape);
  if (axesOf(index).some((axis) => strideAlong(address, axis) === undefined)) return true;
  const storing = builder.axes.slice(builder.rowCount ?? Infinity).at(-1);
  return storing !== undefined && estimate(strideAlong(address, storing) ?? 0) > 1;
}

/** Whether the loops that `request` stands in run many more times than `node` has elements. */
function isRepeated(node: Node, { builder, index }: Request): boolean {
  const used = axesOf(index);
  const rows = builder.axes.slice(0, builder.rowCount);
  const loop = [builder.axes.slice(rows.length), ...builder.loops.values()].find((axes) =>
    axes.some((axis) => used.includes(axis)),
  );
  return stepsOf([...rows, ...(loop ?? [])]) > 2 * countOf(node.shape);
}
