// What must hold of a trace after every pass. A fault is reported in the name of the pass that made the trace.

import { InternalError } from "../base/errors.js";
import { asPairs, dependenciesOf, isToken, type Node, type TensorType } from "./node.js";
import { formatType } from "./print.js";
import type { Trace } from "./trace.js";

/** Sizes that are equal may be spelt differently, so only two numbers can be known to differ. */
const isSameType = (a: TensorType, b: TensorType): boolean =>
  a.dtype === b.dtype &&
  a.device === b.device &&
  a.shape.length === b.shape.length &&
  a.shape.every((size, dim) => typeof size !== "number" || typeof b.shape[dim] !== "number" || size === b.shape[dim]);

function faultOf(node: Node, inputs: ReadonlySet<Node>): string | undefined {
  const { primitive, operands } = node;
  if (dependenciesOf(node).some(({ id }) => id >= node.id)) return "comes before what it needs";
  if (primitive.name === "input" && !inputs.has(node)) return "is no input of the program";
  const [source] = operands;
  if (primitive.name === "result") {
    const { position, rows } = node.attributes as { position: number; rows?: unknown };
    const [element, row] = [source.elements?.[position], { ...node, shape: node.shape.slice(1) }];
    if (!element || !isSameType(element, rows === undefined ? node : row))
      return `is no element of a ${formatType(source)}`;
  } else if (isToken(node)) return source && !isToken(source) ? "follows no token" : undefined;
  else if (operands.some(({ elements }) => elements)) return "takes a tuple for a tensor";
  const { dtypes = 1, ranks = 1 } = primitive.alike ?? {};
  if (new Set(operands.slice(-dtypes).map(({ dtype }) => dtype)).size > 1) return "has operands of different dtypes";
  if (new Set(operands.slice(0, ranks).map(({ shape }) => shape.length)).size > 1)
    return "has operands of different ranks";
  if (primitive.alike && operands.some(({ device }) => device !== node.device)) return "has operands on another device";
  return undefined;
}

/** Throws unless `trace` is well formed, and gives results of the types that `original` does. */
export function checkTrace(trace: Trace, original: Trace): void {
  const refuse = (fault: string): never => {
    throw new InternalError(`the trace "${trace.title}" is broken: ${fault}`);
  };
  const { inputs, outputs, writes } = trace.parts;
  const given = new Set(inputs);
  for (const node of trace.nodes) {
    const fault = faultOf(node, given);
    if (fault) refuse(`${node.primitive.name}, a ${formatType(node)} from ${node.origin?.operator}, ${fault}`);
  }
  if (outputs.length !== original.parts.outputs.length) refuse("the number of results has changed");
  const pairs = [
    ...outputs.map((output, i) => [output, original.parts.outputs[i]]),
    ...writes.flatMap((value, i) => (value ? [[value, inputs[i]]] : [])),
  ];
  for (const [now, before] of pairs) {
    if (now.elements || !(isSameType(now, before) || isSameType(now, asPairs(before))))
      refuse(`a ${formatType(before)} on ${before.device} has become a ${formatType(now)} on ${now.device}`);
  }
}
