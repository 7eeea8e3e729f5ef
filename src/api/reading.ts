// The methods that bring a tensor's values to JavaScript. Each copies, and waits for the device.

import { type DType, isComplex, realTypeOf } from "../base/dtype.js";
import { decodeElements } from "../base/elements.js";
import { UsageError, UsageRangeError, UsageTypeError } from "../base/errors.js";
import { dataOf } from "../frontend/operator/reading.js";
import { inTurn } from "../frontend/programs/turns.js";
import { withGradMode } from "../frontend/tensor/scope.js";
import type { Tensor } from "../frontend/tensor/tensor.js";
import { currentSession } from "../frontend/tracing/session.js";
import { backendOf } from "../runtime/devices.js";

/** A number or a boolean, or arrays of them to any depth. */
type NestedList = number | boolean | NestedList[];

/** The typed array that holds the elements of each dtype once they are read. */
interface DataByDType {
  bool: Uint8Array;
  uint8: Uint8Array;
  int8: Int8Array;
  int16: Int16Array;
  int32: Int32Array;
  int64: BigInt64Array;
  float16: Float32Array;
  bfloat16: Float32Array;
  float32: Float32Array;
  float64: Float64Array;
  complex64: Float32Array;
  complex128: Float64Array;
}

const converted = (tensor: Tensor, dtype: DType): Tensor => withGradMode(false, () => tensor.to({ dtype }));

/** Whether the elements have to be read as they are, since their device has no tensors of `dtype`. */
const widensOnHost = (tensor: Tensor, dtype: DType): boolean =>
  realTypeOf(dtype) === "float64" &&
  isComplex(dtype) === isComplex(tensor.dtype) &&
  backendOf(tensor.device).lacksFloat64 === true;

const widened = (elements: ArrayLike<number | bigint>): Float64Array => Float64Array.from(elements, Number);

/**
 * The elements in row-major order: a `BigInt64Array` for `int64`, and a `Float32Array` for the 16-bit floats.
 * With `dtype` they are converted to that first, and so TypeScript knows which array it is.
 */
export function data<Type extends DType>(this: Tensor, dtype?: Type): DataByDType[Type] {
  if (dtype && widensOnHost(this, dtype)) return widened(this.data()) as DataByDType[Type];
  return dataOf(dtype === undefined ? this : converted(this, dtype)) as DataByDType[Type];
}

/** As `data`, without blocking the event loop. It comes after the asynchronous calls that were given the tensor. */
export async function dataAsync<Type extends DType>(this: Tensor, dtype?: Type): Promise<DataByDType[Type]> {
  if (currentSession()) return this.data(dtype);
  if (dtype && widensOnHost(this, dtype)) return widened(await this.dataAsync()) as DataByDType[Type];
  const read = async () => {
    const tensor = dtype === undefined ? this : converted(this, dtype);
    const { variable, layout } = withGradMode(false, () => tensor.contiguous());
    using snapshot = variable.storage.snapshot();
    const elements = await snapshot.readAsync(layout.offset as number, tensor.numel());
    return decodeElements(elements, snapshot.dtype) as DataByDType[Type];
  };
  const { storage } = this.variable;
  const job = { tensors: [], changesState: false, run: read };
  return storage.isBusy || storage.isReserved ? inTurn([this], () => job) : read();
}

function toPlain(element: number | bigint, input: Tensor): number | boolean {
  if (isComplex(input.dtype))
    throw new UsageTypeError("JavaScript has no complex numbers: read real and imag, or both with data()");
  if (input.dtype === "bool") return element !== 0;
  if (typeof element === "bigint" && !Number.isSafeInteger(Number(element))) {
    throw new UsageRangeError(`${element} is beyond what a number holds exactly; read it with data()`);
  }
  return Number(element);
}

/** The value of a tensor of one element: a number, or a boolean for `bool`. TypeScript knows that of a `BoolTensor`. */
export function item<Value extends number | boolean = number>(this: Tensor): Value {
  if (this.numel() !== 1)
    throw new UsageError(`item: the tensor must have one element, but has shape [${[...this.shape].join(", ")}]`);
  return toPlain(dataOf(this)[0], this) as Value;
}

/** The elements as nested arrays of numbers, or of booleans for `bool`. */
export function tolist<List extends NestedList = NestedList>(this: Tensor): List {
  const [elements, shape] = [dataOf(this), [...this.shape]];
  let next = 0;
  const nest = (dim: number): NestedList =>
    dim === shape.length ? toPlain(elements[next++], this) : Array.from({ length: shape[dim] }, () => nest(dim + 1));
  return nest(0) as List;
}
