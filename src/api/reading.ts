// The methods that bring a tensor's values to JavaScript. Each copies, and waits for the device.

import { decodeElements } from "../base/elements.js";
import { UsageError, UsageRangeError } from "../base/errors.js";
import { dataOf, type TensorData } from "../frontend/operator/reading.js";
import { inTurn } from "../frontend/programs/turns.js";
import { withGradMode } from "../frontend/tensor/scope.js";
import type { Tensor } from "../frontend/tensor/tensor.js";
import { currentSession } from "../frontend/tracing/session.js";

type NestedList = number | boolean | NestedList[];

/** The elements in row-major order: a `BigInt64Array` for `int64`, and a `Float32Array` for the 16-bit floats. */
export const data = (input: Tensor): TensorData => dataOf(input);

/** The same, without blocking the event loop. It comes after the asynchronous calls that were given the tensor. */
export async function dataAsync(input: Tensor): Promise<TensorData> {
  if (currentSession()) return dataOf(input);
  const read = async (tensor: Tensor) => {
    const { variable, layout } = withGradMode(false, () => tensor.contiguous());
    using snapshot = variable.storage.snapshot();
    const count = tensor.numel();
    return decodeElements(await snapshot.readAsync(layout.offset as number, count), snapshot.dtype);
  };
  const { storage } = input.variable;
  const job = { tensors: [], changesState: false, run: () => read(input) };
  return storage.isBusy || storage.isReserved ? inTurn([input], () => job) : read(input);
}

function toPlain(element: number | bigint, input: Tensor): number | boolean {
  if (input.dtype === "bool") return element !== 0;
  if (typeof element === "bigint" && !Number.isSafeInteger(Number(element))) {
    throw new UsageRangeError(`${element} is beyond what a number holds exactly; read it with data()`);
  }
  return Number(element);
}

/** The value of a tensor of one element: a number, or a boolean for `bool`. */
export function item(input: Tensor): number {
  if (input.numel() !== 1)
    throw new UsageError(`item: the tensor must have one element, but has shape [${[...input.shape].join(", ")}]`);
  return toPlain(dataOf(input)[0], input) as number;
}

/** The elements as nested arrays of numbers, or of booleans for `bool`. */
export function tolist(input: Tensor): NestedList {
  const [elements, shape] = [dataOf(input), [...input.shape]];
  let next = 0;
  const nest = (dim: number): NestedList =>
    dim === shape.length ? toPlain(elements[next++], input) : Array.from({ length: shape[dim] }, () => nest(dim + 1));
  return nest(0);
}
