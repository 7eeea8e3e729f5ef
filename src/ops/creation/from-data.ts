import type { Device } from "../../base/device.js";
import { DTYPES, type DType, integerRange, isHalf, isInteger, STORAGE_ARRAYS } from "../../base/dtype.js";
import { type Element, encodeElements } from "../../base/elements.js";
import { warnOnce } from "../../base/environment.js";
import { checkNesting } from "../../base/tree.js";
import { fromStored } from "../../frontend/operator/reading.js";
import { describe } from "../../frontend/tensor/describe.js";
import { to } from "../pointwise/conversion.js";
import { DEFAULT_FLOAT, defineDirect, fail, getDefaultDevice, inferShape, param, Tensor } from "../toolkit/index.js";
import { leafIf, PLACEMENT, REQUIRES_GRAD } from "./placement.js";

/** A typed array that a tensor can be made from. */
type FlatData = Int8Array | Uint8Array | Int16Array | Int32Array | BigInt64Array | Float32Array | Float64Array;

/** A number, a typed array, or arrays of them nested to equal lengths. */
export type NestedData = number | bigint | boolean | FlatData | readonly NestedData[];

const isList = (value: unknown): value is ArrayLike<unknown> =>
  Array.isArray(value) || (ArrayBuffer.isView(value) && "length" in value);

/** The elements of `data` in row-major order, and its shape. */
export function flattenData(data: unknown): { values: ArrayLike<Element>; shape: number[] } {
  if (ArrayBuffer.isView(data) && isList(data)) return { values: data as ArrayLike<Element>, shape: [data.length] };
  const shape: number[] = [];
  for (let level = data; isList(level); level = level[0]) checkNesting(shape.push(level.length));
  const values: Element[] = [];
  const collect = (item: unknown, depth: number): void => {
    if (isList(item) ? item.length !== shape[depth] : depth < shape.length) {
      const found = isList(item) ? `an array of length ${item.length}` : describe(item);
      fail(`the data is ragged: at depth ${depth} it has ${found}, where its shape so far is [${shape.join(", ")}]`);
    }
    if (isList(item)) for (let i = 0; i < item.length; i++) collect(item[i], depth + 1);
    else if (typeof item === "number" || typeof item === "bigint" || typeof item === "boolean") values.push(item);
    else
      fail(
        `the data must be numbers, bigints or booleans, but has ${describe(item)}; join tensors with stack`,
        TypeError,
      );
  };
  collect(data, 0);
  return { values, shape };
}

/** The dtype that JavaScript's values stand for. It never depends on what they are worth. */
export function dtypeOfValues(values: ArrayLike<Element>): DType {
  let [hasNumbers, hasBigInts] = [values.length === 0, false];
  let rounded: number | undefined;
  for (let i = 0; i < values.length; i++) {
    const value = values[i];
    hasBigInts ||= typeof value === "bigint";
    if (typeof value !== "number") continue;
    hasNumbers = true;
    if (Number.isSafeInteger(value) && Math.fround(value) !== value) rounded ??= value;
  }
  if (!hasNumbers) return hasBigInts ? "int64" : "bool";
  if (rounded !== undefined)
    warnOnce(
      "rounded",
      `${rounded} is rounded, since numbers are ${DEFAULT_FLOAT} by default; name a dtype to keep it`,
    );
  return DEFAULT_FLOAT;
}

function dtypeOfData(data: unknown, values: ArrayLike<Element>): DType {
  let innermost = data;
  while (Array.isArray(innermost)) innermost = innermost[0];
  if (!ArrayBuffer.isView(innermost)) return dtypeOfValues(values);
  const dtype = DTYPES.find((each) => each !== "bool" && !isHalf(each) && innermost instanceof STORAGE_ARRAYS[each]);
  return dtype ?? fail(`no dtype matches a ${innermost.constructor.name}; name one`, TypeError);
}

/** Refuses a number that an integer dtype can't hold, where a cast would wrap it around. */
function requireFits(values: ArrayLike<Element>, dtype: DType): void {
  if (!isInteger(dtype) || values instanceof STORAGE_ARRAYS[dtype]) return;
  const [least, greatest] = integerRange(dtype);
  for (let i = 0; i < values.length; i++) {
    const value = typeof values[i] === "bigint" ? (values[i] as bigint) : Math.trunc(Number(values[i]));
    if (!(value >= least && value <= greatest)) fail(`${values[i]} is out of range for ${dtype}`, RangeError);
  }
}

export function fromData(
  data: unknown,
  dtype: DType | null,
  device: Device,
  shape: readonly number[] | null = null,
): Tensor {
  const flat = flattenData(data);
  const type = dtype ?? dtypeOfData(data, flat.values);
  requireFits(flat.values, type);
  return fromStored(
    encodeElements(flat.values, type),
    type,
    shape ? (inferShape(shape, flat.shape) as number[]) : flat.shape,
    device,
  );
}

const nestedData = param.kind<NestedData>("a number, an array or a typed array", (given) =>
  isList(given) || ["number", "bigint", "boolean"].includes(typeof given) ? (given as NestedData) : undefined,
);

export const dataOrTensor = param.either(nestedData, param.tensor);

/** A copy of `data` with no history. Where `dtype` or `device` is `null` a tensor keeps its own. */
export const copyOf = (data: NestedData | Tensor, dtype: DType | null, device: Device | null): Tensor =>
  data instanceof Tensor
    ? to(data.detached(), device, dtype, true)
    : fromData(data, dtype, device ?? getDefaultDevice());

/**
 * A tensor with a copy of `data`. Numbers give `float32`, bigints `int64`, booleans `bool`, and a typed array or a
 * tensor its own type. `shape` shapes flat data.
 */
export const tensor = defineDirect(
  "tensor",
  [dataOrTensor("data"), ...PLACEMENT, REQUIRES_GRAD, param.ints("shape").or(null)],
  (data, dtype, device, requiresGrad, shape): Tensor => {
    if (!shape) return leafIf(requiresGrad, copyOf(data, dtype, device));
    if (data instanceof Tensor) fail("shape is for arrays; use reshape for a tensor", TypeError);
    return leafIf(requiresGrad, fromData(data, dtype, device ?? getDefaultDevice(), shape));
  },
);

/** As `tensor`, except that a tensor keeps its history, and its memory too if nothing about it changes. */
export const asTensor = defineDirect(
  "asTensor",
  [dataOrTensor("data"), ...PLACEMENT],
  (data, dtype, device): Tensor => (data instanceof Tensor ? to(data, device, dtype) : copyOf(data, dtype, device)),
);
