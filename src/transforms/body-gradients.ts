// The derivative of a branch, or of one step of a loop, from the residuals that it gave among its outputs.

import { adopt } from "../ir/graph.js";
import type { DerivativeMode, Node } from "../ir/node.js";
import { Rewrite } from "../ir/rewrite.js";
import { Trace } from "../ir/trace.js";
import * as P from "../primitives/index.js";
import { apart, type Bodies } from "./bodies.js";
import { type Change, pullBack } from "./differentiate.js";
import { chooseResiduals, possibleResiduals, withoutChecks } from "./residuals.js";

/** Builds in a graph that has the nodes of `body`, so that none of them is built a second time. */
const inGraphOf = <T>(body: Trace, build: () => T): T =>
  apart(() => {
    for (const node of body.nodes) adopt(node);
    return build();
  });

/** What the derivative of `body` might read, and is not among `given` in any shape. */
export function residualsBeyond(body: Trace, given: readonly Node[]): Node[] {
  const known = new Set(given.map(P.withoutReshapes));
  return inGraphOf(body, () => possibleResiduals(body)).filter((node) => !known.has(node));
}

export const withOutputs = ({ title, parts }: Trace, more: readonly Node[]): Trace =>
  new Trace(title, { ...parts, outputs: [...parts.outputs, ...more] });

/** One run of a body, in the nodes of the graph around it. */
export interface BodyRun {
  /** The value of each input. One that is missing is among the outputs that were saved. */
  readonly operands: readonly (Node | undefined)[];
  /** The value of each output that the forward run kept. */
  readonly saved: readonly (Node | undefined)[];
  readonly cotangents: readonly Change[];
  /** Whether the gradient of each input is needed. */
  readonly wanted: readonly boolean[];
  readonly mode: DerivativeMode;
}

/** The gradient of each of a body's inputs, built into the current graph. */
export function pullBackBody({ bodies, sizes }: Bodies, which: number, run: BodyRun): Change[] {
  const body = bodies[which];
  const { inputs, outputs } = body.parts;
  const targets = inputs.filter((_, i) => run.wanted[i]);
  const [cotangents, gradients, possible] = inGraphOf(body, () => {
    const given = outputs.map((output, i) => run.cotangents[i] && P.input(P.typeOf(output), true));
    return [given, pullBack(outputs, given, targets, run.mode), new Set(possibleResiduals(body))];
  });

  const pairs = (inner: readonly Change[], outer: readonly Change[]) =>
    inner.flatMap((node, i): [Node, Node][] => (node && outer[i] ? [[node, outer[i]]] : []));
  const free = new Map(pairs(inputs, run.operands));
  const saved = new Map(pairs(outputs.map(P.withoutReshapes), run.saved));
  const roots = gradients.filter((gradient) => gradient !== undefined);
  const residuals = chooseResiduals(
    { nodes: body.nodes, isFree: (node) => free.has(node), canSave: (node) => possible.has(node) && saved.has(node) },
    roots,
  );

  const rewrite = new Rewrite(withoutChecks);
  for (const [i, argument] of body.parts.arguments.entries()) rewrite.unknowns.set(argument, sizes[i]);
  for (const [inner, outer] of pairs(cotangents, run.cotangents)) rewrite.nodes.set(inner, outer);
  for (const node of residuals)
    rewrite.nodes.set(node, free.get(node) ?? P.reshape(saved.get(node) as Node, node.shape.map(rewrite.size)));
  rewrite.run(roots);
  return inputs.map((input) => gradients[targets.indexOf(input)]).map((gradient) => gradient && rewrite.node(gradient));
}
