// Brings values to the host, and takes them there.

import type { Device } from "../../base/device.js";
import type { DType, TypedArray } from "../../base/dtype.js";
import { decodeElements } from "../../base/elements.js";
import * as P from "../../primitives/index.js";
import { product } from "../../sizes/index.js";
import * as param from "../tensor/parameters.js";
import { withGradMode, withRecorder } from "../tensor/scope.js";
import { Storage } from "../tensor/storage.js";
import { Tensor } from "../tensor/tensor.js";
import { currentSession } from "../tracing/session.js";
import { defineOperator } from "./operator.js";

/** A tensor's elements in row-major order. The two 16-bit floats come as a `Float32Array`. */
export type TensorData = Exclude<TypedArray, Uint16Array>;

const packed = defineOperator("data", [param.tensor("input")], (input): Tensor => input);

/** The elements in row-major order, as the dtype keeps them in memory. */
export function storedElements(tensor: Tensor): TypedArray {
  const session = currentSession();
  if (session?.options.lazy?.endStep([tensor])) return withRecorder(undefined, () => storedElements(tensor));
  if (session) return session.elementsOf(session.read(tensor), "a tensor's value");
  const { layout, variable } = tensor;
  if (layout.isContiguous) return variable.storage.read(layout.offset as number, product(layout.shape) as number);
  using copy = withGradMode(false, () => packed(tensor));
  return storedElements(copy);
}

export const dataOf = (tensor: Tensor): TensorData => decodeElements(storedElements(tensor), tensor.dtype);

/** A tensor with a copy of `elements`, which are as `dtype` keeps them in memory. Under `jit` it is a constant. */
export function fromStored(elements: TypedArray, dtype: DType, shape: readonly number[], device: Device): Tensor {
  const session = currentSession();
  if (session && !session.options.evaluate)
    return session.tensorOf(P.constant(elements.slice(), { dtype, shape, device }));
  const tensor = withRecorder(undefined, () => Tensor.over(Storage.holding(elements, dtype, device), shape));
  // As an input rather than a constant, other data of this shape needs no other program.
  return session && !session.scope.step ? session.tensorOf(session.read(tensor)) : tensor;
}
