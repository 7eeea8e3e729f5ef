// Partitions a joint graph: which values the forward pass saves, so that the backward pass need not repeat its work.
//
// The rule is to save what the forward pass has in memory in any case, and to recompute what it fused. So the results of
// calls, scatters and most reductions are saved, and the operands of calls. Other pointwise work is recomputed.
//
// A recomputed sum or `exp` may differ in its last bit, since another tier or another kernel may compute it. That is
// harmless until it is compared or rounded, so a mask or an index is never computed from such an *inexact* value. The
// same rule saves the masks of random draws.

import { memoized, unique } from "../base/arrays.js";
import { isContinuous } from "../base/dtype.js";
import { dependenciesOf, estimate, is, type Node, rankOf, reachable } from "../ir/node.js";
import type { Trace } from "../ir/trace.js";
import { COSTS } from "../kernel/costs.js";
import * as P from "../primitives/index.js";
import * as S from "../sizes/index.js";

export interface ForwardPass {
  /** What it computes, in order. */
  readonly nodes: readonly Node[];
  /** Whether saving a value costs nothing, as for a result or for an input that is not overwritten. */
  isFree(node: Node): boolean;
  /** Whether a value may be saved. Unless it `isRequired` for a mask, saving it would only save time. */
  canSave(node: Node, isRequired: boolean): boolean;
}

const elementsOf = (node: Node): number => estimate(S.product(node.shape));

/** Whether a node is computed in its readers' kernels, or else costs no more than a copy. */
const isCheap = (node: Node): boolean =>
  Boolean(node.primitive.element && !node.primitive.reduces) ||
  node.primitive.elementwise === true ||
  node.primitive.transparent === true ||
  node.primitive === P.CONSTANT ||
  (is(node, P.UPDATE) && P.literalOf(node.operands[0]) !== undefined);

/** Whether the least change in an operand can change all of an element. */
export const isDiscontinuous = (node: Node): boolean =>
  isContinuous(node.dtype) ? P.isStepFunction(node) : node.operands.some(({ dtype }) => isContinuous(dtype));

/** Whether a node is computed again exactly, and at little cost. */
const isArithmetic = (node: Node): boolean =>
  isCheap(node) && !node.primitive.decompose && (node.primitive.cost ?? 1) < COSTS.function.additions;

export const isExtremum = (node: Node): boolean =>
  is(node, P.REDUCE) && ["max", "min"].includes(node.attributes.combiner);

const isPart = (node: Node): boolean => is(node, P.VIEW) || is(node, P.GATHER);

const isSameElements = (node: Node): boolean => P.isReshaped(node) || node.primitive === P.MARK;

/** The longest row whose reduction can be expected to run inside the kernel that reads it. */
const LONGEST_FUSED_ROW = 2 ** 15;

const reducesShortRows = (node: Node): boolean =>
  is(node, P.REDUCE) &&
  node.attributes.dims.every((dim) => dim >= rankOf(node)) &&
  estimate(S.product(node.operands[0].shape.slice(rankOf(node)))) <= LONGEST_FUSED_ROW;

/**
 * The reductions that are spread over their own rows again, as in a softmax or a norm, and those that follow in the same
 * rows. They share one kernel while a row is in the cache, which saving any of them would split.
 */
function rowStatistics(nodes: readonly Node[]): Set<Node> {
  const [spread, fused] = [new Set<Node>(), new Set<Node>()];
  for (const node of nodes.toReversed()) {
    const isBroadcast = is(node, P.VIEW) && elementsOf(node) > elementsOf(node.operands[0]);
    if (isBroadcast || (spread.has(node) && isCheap(node))) for (const operand of node.operands) spread.add(operand);
  }
  for (const node of nodes) {
    const follows = node.operands.some((operand) => fused.has(operand));
    if (reducesShortRows(node) ? follows || spread.has(node) : follows && isCheap(node)) fused.add(node);
  }
  return fused;
}

/** The pointwise values that get a buffer because a call reads them. A call can widen its operands by itself. */
function pointwiseOperandsOfCalls(nodes: readonly Node[]): Set<Node> {
  const sourceOf = (node: Node): Node => (P.isView(node) ? sourceOf(node.operands[0]) : node);
  const sources = nodes.flatMap(({ primitive, operands }) => (primitive.call ? operands.map(sourceOf) : []));
  return new Set(sources.filter((source) => source.primitive.elementwise && !P.isWidening(source)));
}

class Partition {
  /** The nodes that the backward pass takes from the forward pass, if it needs them. */
  readonly #cut = new Set<Node>();
  /** The forward nodes that might come out otherwise if they were recomputed. */
  readonly #inexact = new Set<Node>();
  /** The nodes that depend on a cotangent. */
  readonly #backwardOnly = new Set<Node>();
  readonly #joint: readonly Node[];

  constructor(
    readonly forward: ForwardPass,
    readonly gradients: readonly Node[],
  ) {
    const computed = new Set(forward.nodes);
    this.#joint = reachable(gradients);
    for (const node of this.#joint) {
      const isCotangent = node.primitive === P.INPUT && !computed.has(node);
      if (isCotangent || dependenciesOf(node).some((need) => this.#backwardOnly.has(need)))
        this.#backwardOnly.add(node);
      // A call also gives results that only its derivative reads.
      if (is(node, P.RESULT) && computed.has(node.operands[0]) && this.#canSave(node, false)) this.#cut.add(node);
    }

    const statistics = rowStatistics(forward.nodes);
    const [storedForward, storedBackward] = [forward.nodes, [...this.#backwardOnly]].map(pointwiseOperandsOfCalls);
    const isCostly = (node: Node) =>
      isCheap(node) ? storedForward.has(node) && storedBackward.has(node) : !statistics.has(node);
    for (const node of forward.nodes) {
      const isInexact = node.operands.some((operand) => this.#inexact.has(operand));
      const isRequired = isInexact && isDiscontinuous(node);
      const isWorthSaving = isRequired || isCostly(node);
      if (node.primitive === P.INPUT || forward.isFree(node) || (isWorthSaving && this.#canSave(node, isRequired)))
        this.#cut.add(node);
      else if (isInexact || !(isArithmetic(node) || isExtremum(node))) this.#inexact.add(node);
      // A mask takes less memory than the rounded float that it comes from, so that is cut again further on.
      if (isRequired && isContinuous(node.dtype)) this.#inexact.add(node);
    }
  }

  #canSave(node: Node, isRequired: boolean): boolean {
    return !node.elements && this.forward.canSave(node, isRequired);
  }

  residuals(): Node[] {
    const needed = this.#needed();
    const parts = this.#smallParts(needed);
    for (const part of parts) this.#cut.add(part);
    return (parts.length > 0 ? this.#needed() : needed).filter((node) => this.#cut.has(node));
  }

  /** The nodes of the backward pass, as far back as the cut. Cuts at what is inexact, where a mask comes from it. */
  #needed(): Node[] {
    const [needed, exact] = [new Set(this.gradients), new Set<Node>()];
    for (const node of this.#joint.toReversed()) {
      if (!needed.has(node)) continue;
      if (exact.has(node) && this.#inexact.has(node) && !P.isView(node) && this.#canSave(node, true))
        this.#cut.add(node);
      if (this.#cut.has(node)) continue;
      for (const need of dependenciesOf(node)) needed.add(need);
      if (exact.has(node) || (isDiscontinuous(node) && !this.#backwardOnly.has(node)))
        for (const operand of node.operands) exact.add(operand);
    }
    return this.#joint.filter((node) => needed.has(node));
  }

  /** The slices and gathers to save in the place of their source, since they are all that is read of it, and little. */
  #smallParts(needed: readonly Node[]): Node[] {
    const sources = new Map<Node, Node>();
    const parts = new Map<Node, Node[]>();
    const readWhole = new Set<Node | undefined>();
    for (const node of needed) {
      if (this.#cut.has(node)) {
        if (!this.forward.isFree(node)) sources.set(node, node);
        continue;
      }
      const isSavablePart = isPart(node) && !this.#backwardOnly.has(node) && this.#canSave(node, false);
      for (const [i, operand] of node.operands.entries()) {
        const source = sources.get(operand);
        if (source && isSameElements(node)) sources.set(node, source);
        else if (source && isSavablePart && i === 0) memoized(parts, source, () => []).push(node);
        else readWhole.add(source);
      }
    }
    for (const gradient of this.gradients) readWhole.add(sources.get(gradient));
    const areSmall = (own: readonly Node[], source: Node) =>
      2 * own.reduce((total, part) => total + elementsOf(part), 0) <= elementsOf(source);
    return [...parts].flatMap(([source, own]) => (!readWhole.has(source) && areSmall(own, source) ? own : []));
  }
}

/** The values that `gradients` are to be computed from, in order: free ones, inputs, and others that must be saved. */
export const chooseResiduals = (forward: ForwardPass, gradients: readonly Node[]): Node[] =>
  new Partition(forward, gradients).residuals();

/**
 * The values of a branch or a step that some backward pass might choose. It builds in the graph of the body.
 *
 * A value can't leave the body if its size is only known inside, as that of a loop's stack is. What comes from such a
 * value or such a loop is recomputed too, as far as the next call: a maximum that was saved might equal none of the
 * recomputed elements.
 */
export function possibleResiduals(body: Trace): Node[] {
  const nodes = reachable(body.parts.outputs);
  const isCounted = ({ shape }: Node) => shape.some(P.dependsOnValues);
  const recomputed = new Set(nodes.flatMap((node) => (is(node, P.COUNT) ? node.operands : [])));
  for (const node of nodes) {
    const follows = !node.primitive.call && node.operands.some((operand) => recomputed.has(operand));
    if (follows || isCounted(node) || node.primitive.stacks) recomputed.add(node);
  }
  const stored = pointwiseOperandsOfCalls(nodes);
  const mightBeChosen = (node: Node) =>
    isPart(node)
      ? elementsOf(node) < elementsOf(node.operands[0])
      : node.primitive !== P.INPUT && (!isArithmetic(node) || isDiscontinuous(node) || stored.has(node));
  const chosen = nodes.filter((node) => !recomputed.has(node) && mightBeChosen(node));
  return unique(chosen.flatMap(P.resultsOf)).filter((node) => !isCounted(node));
}

/** A rule for what is recomputed, whose checks the forward pass has run. */
export const withoutChecks = (node: Node): Node | undefined => (is(node, P.CHECK) ? node.operands[0] : undefined);
