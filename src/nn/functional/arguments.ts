// What the functions of this folder do with their arguments before they compute.

import { type DType, isHalf } from "../../base/dtype.js";
import { requireFloat } from "../../ops/reduction/span.js";
import {
  commonDevice,
  fail,
  type Node,
  P,
  param,
  storeResult,
  type Tensor,
  tensorOf,
  toNode,
  workingType,
} from "../../ops/toolkit/index.js";

/** An operator's tensors by the names of their parameters. The first one sets the dtype. */
type Named = Record<string, Tensor | null>;

type NodesOf<Tensors extends Named> = { [Name in keyof Tensors]: null extends Tensors[Name] ? Node | null : Node };

const firstOf = (tensors: Named) => Object.entries(tensors)[0] as [name: string, tensor: Tensor];

/** The tensors as nodes of `dtype`, on their common device. */
export function nodesAs<Tensors extends Named>(dtype: DType, tensors: Tensors): NodesOf<Tensors> {
  const device = commonDevice(Object.values(tensors));
  const entries = Object.entries(tensors).map(([name, tensor]) => [name, tensor && toNode(tensor, dtype, device)]);
  return Object.fromEntries(entries);
}

/** Requires every tensor to have the dtype of the first, or else `alternative`. */
export function requireOneDType(tensors: Named, alternative?: DType): DType {
  const [first, { dtype }] = firstOf(tensors);
  for (const [name, tensor] of Object.entries(tensors)) {
    if (tensor && tensor.dtype !== dtype && tensor.dtype !== alternative)
      fail(`${name} must have the dtype of ${first}, ${dtype}, but is ${tensor.dtype}`, TypeError);
  }
  return dtype;
}

/** Floats of one dtype as nodes of its working type. Beside 16-bit floats, float32 is accepted too. */
export function floatNodes<Tensors extends Named>(tensors: Tensors): NodesOf<Tensors> {
  const [first, { dtype }] = firstOf(tensors);
  requireFloat(dtype, first);
  requireOneDType(tensors, isHalf(dtype) ? "float32" : undefined);
  return nodesAs(workingType(dtype), tensors);
}

/** A result that was computed in a working type, rounded to the dtype of `like`. */
export const resultLike = (like: Tensor, result: Node): Tensor => tensorOf(P.cast(result, like.dtype));

export const INPLACE = param.flag("inplace").or(false);

/** `result`, or if `inplace` is set, `input` once it holds that result. */
export function storedIf(inplace: boolean, input: Tensor, result: Tensor): Tensor {
  if (!inplace) return result;
  storeResult(input, result);
  return input;
}

export function requireProbability(name: string, value: number): void {
  if (!(value >= 0 && value <= 1)) fail(`${name} must be from 0 to 1, but is ${value}`, RangeError);
}
