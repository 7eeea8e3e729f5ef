// Derivatives of a graph, as more graph. Primitives have one rule, in reverse; the forward mode is its transpose.

import { memoized } from "../base/arrays.js";
import { isContinuous } from "../base/dtype.js";
import { UsageError } from "../base/errors.js";
import { currentOrigin, withOrigin } from "../ir/graph.js";
import { type DerivativeMode, is, type Node, type Origin, reachable } from "../ir/node.js";
import { groupedFrom } from "../passes/groups/index.js";
import * as P from "../primitives/index.js";
import { sumOf } from "./gradient-sums.js";

/** A cotangent or a tangent; `undefined` is zero. */
export type Change = Node | undefined;

export const isDefined = (change: Change): change is Node => change !== undefined;

const oldestOf = (nodes: readonly Node[]): number => nodes.reduce((id, node) => Math.min(id, node.id), Infinity);

/** The gradient with respect to each of `targets`, given that of each output. */
export function pullBack(
  outputs: readonly Change[],
  cotangents: readonly Change[],
  targets: readonly Node[],
  mode: DerivativeMode = "reverse",
): Change[] {
  const grouped = groupedFrom(outputs.filter(isDefined), oldestOf(targets));
  const groupedOutputs = outputs.map((output) => output && grouped(output));
  return propagateBack(groupedOutputs, cotangents, targets.map(grouped), mode);
}

function propagateBack(
  outputs: readonly Change[],
  cotangents: readonly Change[],
  targets: readonly Node[],
  mode: DerivativeMode,
): Change[] {
  const nodes = reachable(outputs.filter(isDefined), oldestOf(targets));
  const active = new Set(targets);
  for (const node of nodes) {
    if (isContinuous(node.dtype) && node.operands.some((operand) => active.has(operand))) active.add(node);
  }

  // For each node, the cotangent of each of its results.
  const totals = new Map<Node, Change[]>();
  // The same before they are rounded, so that 16-bit terms add up in float32.
  const sums = new Map<Node, Change[]>();
  function accumulate(node: Change, change: Change, position = 0): void {
    if (!node || !change || !active.has(node)) return;
    const sum = memoized(sums, node, () => []);
    sum[position] = sum[position] ? sumOf(sum[position], change) : change;
    memoized(totals, node, () => [])[position] = P.cast(sum[position], change.dtype);
  }
  for (const [i, output] of outputs.entries()) accumulate(output, cotangents[i]);

  function propagate(node: Node, total: Change[]): void {
    const { operands } = node;
    if (is(node, P.RESULT)) {
      accumulate(operands[0], total[0], node.attributes.position);
      return;
    }
    const wanted = operands.map((operand) => active.has(operand));
    if (!wanted.includes(true)) return;
    const changes = gradientsOf(node, total, wanted, mode);
    for (const [i, operand] of operands.entries()) accumulate(operand, changes[i]);
  }

  // A decomposition that is built for its gradient has the origin of that gradient already.
  const own = currentOrigin();
  const origins = new Map<Origin, Origin>(own && [[own, own]]);
  const backwardOf = (origin: Origin) =>
    memoized(origins, origin, () => ({ ...origin, operator: `gradient of ${origin.operator}` }));
  for (const node of nodes.toReversed()) {
    const total = totals.get(node);
    if (total) withOrigin(node.origin && backwardOf(node.origin), () => propagate(node, total));
  }
  return targets.map((target) => totals.get(target)?.[0]);
}

function gradientsOf(node: Node, cotangents: Change[], wanted: readonly boolean[], mode: DerivativeMode): Change[] {
  const { operands, primitive } = node;
  const { gradient, gradients, decompose } = primitive;
  if (gradients) return gradients(cotangents, node, wanted, mode);
  if (gradient) return operands.map((_, i) => (wanted[i] ? gradient(cotangents[0] as Node, node, i) : undefined));
  if (!decompose) throw new UsageError(`${node.origin?.operator ?? primitive.name} has no derivative`);
  return pullBackThrough((marked) => decompose({ ...node, operands: marked }), operands, wanted, cotangents, mode);
}

/** The gradients of those of a formula's operands that are `wanted`, given the cotangents of its results. */
export function pullBackThrough(
  formula: (operands: readonly Node[]) => Node,
  operands: readonly Node[],
  wanted: readonly boolean[],
  cotangents: readonly Change[],
  mode?: DerivativeMode,
): Change[] {
  // Marks tell operands apart that are equal, or that come from one another.
  const marked = operands.map((operand, i) => (wanted[i] ? P.mark(operand) : operand));
  const targets = marked.filter((_, i) => wanted[i]);
  const gradients = pullBack(P.resultsOf(formula(marked)), cotangents, targets, mode);
  return wanted.map((isWanted) => (isWanted ? gradients.shift() : undefined));
}

/** The tangent of each output, given that of each of `sources`. */
export function pushForward(outputs: readonly Node[], sources: readonly Node[], tangents: readonly Node[]): Change[] {
  // The pullback is linear in its cotangents, so its own pullback does not depend on their values.
  const cotangents = outputs.map((output) => P.mark(P.fillLike(output, 0)));
  return pullBack(pullBack(outputs, cotangents, sources, "forward"), tangents, cotangents, "forward");
}

/** As `pullBack`, but as PyTorch fills `grad`: a target that only a flat function such as `floor` reads gets zeros. */
export function gradientsForLeaves(
  outputs: readonly Node[],
  cotangents: readonly Change[],
  targets: readonly Node[],
): Change[] {
  const connected = new Set(outputs.filter((_, i) => cotangents[i]));
  for (const node of connected) for (const operand of P.gradientTargets(node)) connected.add(operand);
  return pullBack(outputs, cotangents, targets).map(
    (gradient, i) => gradient ?? (connected.has(targets[i]) ? P.fillLike(targets[i], 0) : undefined),
  );
}
