// A primitive with several results lists their types in its attributes, and other nodes read them through `result`.

import { isFloat } from "../base/dtype.js";
import { build } from "../ir/graph.js";
import { is, type Node, type Primitive, type TensorType } from "../ir/node.js";

export interface Several {
  readonly types: readonly TensorType[];
}

export const typeOf = ({ dtype, shape, device }: TensorType): TensorType => ({ dtype, shape, device });

/** What stands for the type of such a node. It is a float, so that derivatives pass. */
export const SEVERAL: TensorType = { dtype: "float32", shape: [], device: "cpu" };

/** Stands in for such a node once its results are known apart. */
const TUPLE: Primitive<undefined> = {
  name: "tuple",
  type: () => SEVERAL,
  gradient: null,
  batch: null,
  element: null,
};

export const tuple = (values: readonly Node[]): Node => build(TUPLE, values, undefined);

/** The nodes with several results that `values` are some of. One older than `since` only had a result passed through. */
export const sourcesOf = (values: readonly Node[], since: number): Node[] =>
  values.flatMap((value) => (is(value, RESULT) && value.operands[0].id >= since ? value.operands[0] : []));

/** The same for what a tuple stands for. Any other node stands for itself. */
export const sourcesOfTuple = (node: Node, since: number): Node[] =>
  is(node, TUPLE) ? sourcesOf(node.operands, since) : [node];

export const RESULT: Primitive<{ position: number }> = {
  name: "result",
  type: ([source], { position }) => (source.attributes as Several).types[position],
  simplify: ([source], { position }) => (is(source, TUPLE) ? source.operands[position] : undefined),
  differentiable: ([source], { position }) =>
    is(source, TUPLE)
      ? source.operands[position].differentiable
      : source.differentiable && isFloat(RESULT.type([source], { position }).dtype),
  batch: ([source], { position }) => result(source, position),
  gradient: null,
  element: null,
};

export const result = (source: Node, position: number): Node => build(RESULT, [source], { position });
