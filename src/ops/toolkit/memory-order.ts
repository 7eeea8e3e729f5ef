// As in PyTorch, a result that is computed element by element lies in memory as its operands do. Work on transposed
// tensors then runs along their memory, in the very kernels that contiguous ones use.

import { inverse, range } from "../../base/arrays.js";
import { defineMutation, defineOperator } from "../../frontend/operator/operator.js";
import * as param from "../../frontend/tensor/parameters.js";
import { Tensor } from "../../frontend/tensor/tensor.js";
import { nodeOf, tensorOf } from "../../frontend/tracing/tracing.js";
import { estimate } from "../../ir/node.js";
import type { Shape } from "../../sizes/index.js";
import * as M from "../../sizes/index-map.js";
import { broadcastShapes } from "./broadcasting.js";
import { viewOf } from "./viewing.js";

/** The dimensions of `shape` that an operand moves along, the outermost first. */
function movingDims({ layout }: Tensor, shape: Shape): number[] {
  const added = shape.length - layout.shape.length;
  const isBroadcast = (dim: number) => estimate(layout.shape[dim]) === 1 && estimate(shape[dim + added]) !== 1;
  return layout.order.filter((dim) => layout.movesAlong(dim) && !isBroadcast(dim)).map((dim) => dim + added);
}

/** The first operand that moves along both of two dimensions says which is the outer. */
function sharedOrder(operands: readonly Tensor[]): number[] {
  const shape = broadcastShapes(operands.map(({ sizes }) => sizes));
  const opinions = operands.map((operand) => movingDims(operand, shape));
  const order = range(shape.length);
  for (let start = order.length - 2; start >= 0; start--) {
    for (let at = start, inner = start + 1; inner < order.length; inner++) {
      const dims = opinions.find((opinion) => opinion.includes(order[at]) && opinion.includes(order[inner]));
      if (!dims) continue;
      if (dims.indexOf(order[at]) < dims.indexOf(order[inner])) break;
      [order[at], order[inner]] = [order[inner], order[at]];
      at = inner;
    }
  }
  return order;
}

/** `x` with the dimensions that broadcasting would add, and all of them in `order`. */
function arranged(x: Tensor, order: readonly number[]): Tensor {
  const dims = order.map((dim) => Math.max(dim - order.length + x.ndim, -1));
  const shape = dims.map((dim) => x.sizes[dim] ?? 1);
  return viewOf(x, M.arrange(x.ndim, shape, dims));
}

/** 0-d tensors count as numbers. */
const hasDims = (value: unknown): value is Tensor => value instanceof Tensor && value.ndim > 0;

/**
 * What `compute` gives for `values`, whose tensors broadcast together. It sees their dimensions in memory order.
 * Call this under a trace, where the views that it makes hold no memory.
 */
export function inOrderOfOperands<Values extends unknown[]>(
  values: [...Values],
  compute: (...values: Values) => Tensor,
): Tensor {
  const operands = values.filter(hasDims);
  if (operands.every(({ layout }) => layout.isContiguous)) return compute(...values);
  const order = sharedOrder(operands);
  if (order.every((dim, i) => dim === i)) return compute(...values);
  const result = compute(...(values.map((value) => (hasDims(value) ? arranged(value, order) : value)) as Values));
  return arranged(result, inverse(order));
}

/** What `make` gives for a shape, as a tensor with the shape of `like` and its order in memory. */
export function madeLike({ layout }: Tensor, make: (shape: Shape) => Tensor): Tensor {
  if (layout.isContiguous) return make(layout.shape);
  const made = make(layout.order.map((dim) => layout.shape[dim]));
  made.show(arranged(made, inverse(layout.order)));
  return made;
}

/** As `defineOperator`, for one result that is computed element by element from tensors that broadcast together. */
export const definePointwise: typeof defineOperator = (name, parameters, body) => {
  const fresh = (...values: unknown[]) => tensorOf(nodeOf(body(...(values as never)) as Tensor));
  return defineMutation(name, parameters, (...values) => inOrderOfOperands(values, fresh)) as never;
};

/** A copy in row-major order. */
export const contiguousCopy = defineOperator("contiguous", [param.tensor("input")], (input): Tensor => input);
