// A primitive with several results has a tuple type, and other nodes read its elements through `result`.

import { isContinuous } from "../base/dtype.js";
import { build } from "../ir/graph.js";
import { is, type Node, type Primitive, type TensorType, type TupleType } from "../ir/node.js";
import type { Size } from "../sizes/index.js";

export const typeOf = ({ dtype, shape, device }: TensorType): TensorType => ({ dtype, shape, device });

/** Groups values, so that they can replace a node with several results. `result` sees through it. */
const TUPLE: Primitive<undefined> = {
  name: "tuple",
  type: (values) => values.map(typeOf),
  gradient: null,
  batch: (_, __, { all }) => tuple(all()),
  element: null,
};

export const tuple = (values: readonly Node[]): Node => build(TUPLE, values, undefined);

/** The tuples that `values` are elements of. Those older than `since` are left out, as they were only passed through. */
export const sourcesOf = (values: readonly Node[], since: number): Node[] =>
  values.flatMap((value) => (is(value, RESULT) && value.operands[0].id >= since ? value.operands[0] : []));

/** `sourcesOf` the elements of a `tuple`. Any other node is its own source. */
export const sourcesOfTuple = (node: Node, since: number): Node[] =>
  is(node, TUPLE) ? sourcesOf(node.operands, since) : [node];

const elementOf = ({ elements }: Node, position: number): TensorType => (elements as TupleType)[position];

/** With `rows` it is a loop's stack: the tuple has the type of one row, since the loop itself finds out how many there are. */
export const RESULT: Primitive<{ position: number; rows?: Size }> = {
  name: "result",
  type([source], { position, rows }) {
    const element = elementOf(source, position);
    return rows === undefined ? element : { ...element, shape: [rows, ...element.shape] };
  },
  simplify: ([source], { position }) => (is(source, TUPLE) ? source.operands[position] : undefined),
  differentiable: ([source], { position }) =>
    is(source, TUPLE)
      ? source.operands[position].differentiable
      : source.differentiable && isContinuous(elementOf(source, position).dtype),
  batch: ([source], { position }) => result(source, position),
  bounds: ({ operands: [source], attributes }, boundsOf) => (attributes.position === 0 ? boundsOf(source) : undefined),
  gradient: null,
  element: null,
};

export const result = (source: Node, position: number, rows?: Size): Node =>
  build(RESULT, [source], { position, rows });

/** The elements of a tuple. Any other node is its own only result. */
export const resultsOf = (node: Node): Node[] => node.elements?.map((_, position) => result(node, position)) ?? [node];
