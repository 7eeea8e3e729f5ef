// Building nodes. Inside one graph, building the same node twice gives the same object.

import { type DType, isContinuous } from "../base/dtype.js";
import { InternalError } from "../base/errors.js";
import { unknownsOf } from "../sizes/index.js";
import { attributeKey } from "./attributes.js";
import { Count, type Node, type Origin, type Primitive, type TensorType, type TupleType } from "./node.js";

export type Graph = Map<string, Node>;

let graph: Graph | undefined;
let origin: Origin | undefined;
let nodesBuilt = 0;

/** The least id of the nodes still to be built. */
export const nextNodeId = (): number => nodesBuilt;

export const currentOrigin = (): Origin | undefined => origin;

export function inGraph<T>(inner: Graph, body: () => T): T {
  const outer = graph;
  graph = inner;
  try {
    return withOrigin(undefined, body);
  } finally {
    graph = outer;
  }
}

export function withOrigin<T>(inner: Origin | undefined, body: () => T): T {
  const outer = origin;
  origin = inner;
  try {
    return body();
  } finally {
    origin = outer;
  }
}

function currentGraph(): Graph {
  if (!graph) throw new InternalError("a node was built outside a graph");
  return graph;
}

const isTuple = (type: TensorType | TupleType): type is TupleType => Array.isArray(type);

const asTensor = (elements: TupleType): TensorType => ({
  dtype: elements.some(({ dtype }) => isContinuous(dtype)) ? "float32" : "bool",
  shape: [],
  device: elements[0]?.device ?? "cpu",
});

export function build<A>(primitive: Primitive<A>, operands: readonly Node[], attributes: A): Node {
  const passesGradients = (dtype: DType): boolean =>
    primitive.differentiable?.(operands, attributes) ??
    (isContinuous(dtype) && operands.some((operand) => operand.differentiable));
  const simpler = primitive.simplify?.(operands, attributes);
  // The sum of no elements is a constant, but `backward()` must still lead from it to its operand.
  if (simpler && (simpler.differentiable || !passesGradients(simpler.dtype))) return simpler;

  const counts: Count[] = [];
  const details = attributeKey(attributes, (size) => {
    for (const unknown of unknownsOf(size))
      if (unknown instanceof Count && !counts.includes(unknown)) counts.push(unknown);
  });
  let ids = "";
  for (const { id } of operands) ids += ids ? `,${id}` : id;
  const key = `${primitive.name}(${ids})${details}`;
  const known = currentGraph().get(key);
  if (known) return known;

  const type = primitive.type(operands, attributes);
  const { dtype, shape, device } = isTuple(type) ? asTensor(type) : type;
  const node = {
    id: nodesBuilt++,
    primitive,
    operands,
    attributes,
    counts,
    dtype,
    shape,
    device,
    elements: isTuple(type) ? type : undefined,
    differentiable: passesGradients(dtype),
    origin,
    key,
  };
  currentGraph().set(key, node);
  return node;
}

/** The graph's own node that is equal to `node`, which joins the graph if there is none. */
export function adopt(node: Node): Node {
  const known = currentGraph().get(node.key);
  if (!known) currentGraph().set(node.key, node);
  return known ?? node;
}
