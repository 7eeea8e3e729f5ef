// Values whose gradient is a program of the user's. It covers the arguments that it was written for, and the gradient of
// anything else is an error rather than zero.

import { UsageError } from "../base/errors.js";
import { build, nextNodeId } from "../ir/graph.js";
import { is, type Node, type Primitive, reachable } from "../ir/node.js";
import * as P from "../primitives/index.js";
import { apart, type Bodies, close, mapBody, type OpenBody, reopen } from "./bodies.js";

interface CustomGradient extends Bodies {
  /** How many values there are. */
  readonly count: number;
}

/**
 * `(...values, ...inputs, ...captured)` is `values`. Its body takes their cotangents and what it captured, and gives the
 * cotangents of the inputs.
 */
const CUSTOM_GRADIENT: Primitive<CustomGradient> = {
  name: "customGradient",
  opaque: true,
  type: (operands, { count }) => operands.slice(0, count).map(P.typeOf),
  gradients(cotangents, { operands, attributes }) {
    const [values, , captured] = split(operands, attributes);
    const given = values.map((value, i) => cotangents[i] ?? P.fillLike(value, 0));
    return [...values.map(() => undefined), ...reopen(attributes, 0, [...given, ...captured]).outputs];
  },
  batch(operands, attributes, { size, mapped, all }) {
    const [[values, inputs], [, , captured]] = [split(all(), attributes), split(operands, attributes)];
    const batch = { size, mapped: [...values.map(() => true), ...split(mapped, attributes)[2]] };
    const pullback = (cotangents: readonly Node[]) =>
      mapBody([...cotangents, ...captured], batch, (examples) => reopen(attributes, 0, examples));
    return P.tuple(withGradient(values, inputs, pullback));
  },
  element: null,
};

function split<T>(
  operands: readonly T[],
  { count, bodies: [body] }: CustomGradient,
): [values: T[], inputs: T[], captured: T[]] {
  const end = count + body.parts.outputs.length;
  return [operands.slice(0, count), operands.slice(count, end), operands.slice(end)];
}

/** `values`, whose cotangents go through `pullback` to `inputs`, and nowhere else. */
export function withGradient(
  values: readonly Node[],
  inputs: readonly Node[],
  pullback: (cotangents: readonly Node[]) => OpenBody,
): Node[] {
  const since = nextNodeId();
  const cotangents = values.map((value) => P.input(P.typeOf(value), true));
  const { bodies, captured, sizes } = close([apart(() => pullback(cotangents))], ["pullback"], cotangents, since);
  return P.resultsOf(
    build(CUSTOM_GRADIENT, [...values, ...inputs, ...captured], { bodies, sizes, count: values.length }),
  );
}

/** `(value, ...sources)` is `value`, and throws `message` if a gradient is to go to one of the sources. */
const REFUSE_GRADIENTS: Primitive<{ message: string }> = {
  name: "refuseGradients",
  transparent: true,
  type: ([value]) => value,
  gradient(cotangent, { attributes }, operand) {
    if (operand > 0) throw new UsageError(attributes.message);
    return cotangent;
  },
  batch: (_, attributes, { all }) => build(REFUSE_GRADIENTS, all(), attributes),
};

export const refusingGradients = (value: Node, sources: readonly Node[], message: string): Node =>
  sources.length > 0 ? build(REFUSE_GRADIENTS, [value, ...sources], { message }) : value;

/** The nodes that gradients would reach from `values`, and that owe nothing to `marks`, which are in the order of their ids. */
export function otherSources(values: readonly Node[], marks: readonly Node[]): Node[] {
  const derived = new Set(marks);
  for (const node of reachable(values, marks[0]?.id ?? Infinity))
    if (node.operands.some((operand) => derived.has(operand))) derived.add(node);
  const reached = new Set(values.filter((value) => value.differentiable));
  for (const node of reached) {
    if (!derived.has(node) || marks.includes(node)) continue;
    for (const operand of P.gradientTargets(node)) reached.add(operand);
  }
  return [...reached].filter((node) => !derived.has(node));
}

/** The value of `node`, if it is an autodiff marker: one that only says where gradients go. */
export function withoutMarkers(node: Node): Node | undefined {
  if (is(node, CUSTOM_GRADIENT)) return P.tuple(split(node.operands, node.attributes)[0]);
  return node.primitive.transparent ? node.operands[0] : undefined;
}
