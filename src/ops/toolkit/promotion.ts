// Brings an operator's operands to one dtype, device and shape, once, above the primitives.

import type { Device } from "../../base/device.js";
import {
  categoryOf,
  complexTypeOf,
  type DType,
  type FloatDType,
  FRACTION_BITS,
  greatestExponent,
  integerRange,
  isComplex,
  isContinuous,
  isFloat,
  isInteger,
  promoteTypes,
  workingType,
} from "../../base/dtype.js";
import type { Operand } from "../../frontend/tensor/parameters.js";
import { Tensor } from "../../frontend/tensor/tensor.js";
import { fail, known, nodeOf, tensorOf } from "../../frontend/tracing/tracing.js";
import type { Node } from "../../ir/node.js";
import * as P from "../../primitives/index.js";
import * as S from "../../sizes/index.js";
import { broadcastShapes, expandNode } from "./broadcasting.js";

export const DEFAULT_FLOAT: DType = "float32";

/** The dtype that a number stands for as an operand. */
export function weakTypeOf(value: P.Scalar): DType {
  if (typeof value === "boolean") return "bool";
  const isReal = typeof value === "number" ? !Number.isSafeInteger(value) : P.isRealArgument(value);
  return isReal ? DEFAULT_FLOAT : "int64";
}

/** PyTorch's rule: 0-d tensors, and after them numbers, count only if they are of a higher kind than the rest. */
export function resultType(...operands: Operand[]): DType {
  const tiers: (DType | undefined)[] = [];
  for (const operand of operands) {
    const [tier, dtype] =
      operand instanceof Tensor ? [Number(operand.ndim === 0), operand.dtype] : [2, weakTypeOf(operand)];
    tiers[tier] = promoteTypes(tiers[tier] ?? dtype, dtype);
  }
  return tiers
    .filter((dtype) => dtype !== undefined)
    .reduce((strong, weak) => {
      if (categoryOf(weak) <= categoryOf(strong)) return strong;
      return isComplex(weak) && isFloat(strong) ? complexTypeOf(strong) : weak;
    });
}

/** For operators whose result is a float whatever their operands are. */
export const floatTypeFor = (dtype: DType): DType => (isContinuous(dtype) ? dtype : DEFAULT_FLOAT);

/** The device of the tensors among `operands`. A 0-d tensor on the CPU goes along with any. */
export function commonDevice(operands: readonly (Operand | null)[]): Device {
  const tensors = operands.filter((operand) => operand instanceof Tensor);
  const [device = "cpu", ...others] = tensors.filter((x) => x.ndim > 0 || x.device !== "cpu").map((x) => x.device);
  const stranger = others.find((other) => other !== device);
  return stranger
    ? fail(`the tensors must be on one device, but are on ${device} and ${stranger}; move one with to()`)
    : device;
}

/** A tensor or a number as a node of `dtype` on `device`. */
export const toNode = (operand: Operand, dtype: DType, device: Device): Node =>
  operand instanceof Tensor ? P.transfer(P.cast(nodeOf(operand), dtype), device) : P.scalar(operand, dtype, device);

/** Refuses a finite number that `dtype` would round to an infinity. */
function requireNoOverflow(value: P.Scalar, dtype: FloatDType): void {
  const halfway = (2 - 2 ** -(FRACTION_BITS[dtype] + 1)) * 2 ** greatestExponent(dtype);
  const limit = Math.floor(halfway * (1 - Number.EPSILON));
  const size = value instanceof S.Polynomial ? value : Number(value);
  const fits =
    typeof size === "number"
      ? !Number.isFinite(size) || Math.abs(size) <= limit
      : P.dependsOnValues(size) || (known(S.le(size, limit)) && known(S.le(-limit, size)));
  if (!fits) fail(S.message`${size} is out of range for ${dtype}; use finfo's min or max, or an infinity`, RangeError);
}

/** Refuses a number that is to be an element of a `dtype` which can't hold it. Gives `operand`. */
export function storable(operand: Operand, dtype: DType): Operand {
  if (!(operand instanceof Tensor) && isFloat(dtype) && dtype !== "float64") requireNoOverflow(operand, dtype);
  if (operand instanceof Tensor || !isInteger(dtype)) return operand;
  const [least, greatest] = integerRange(dtype);
  // As in PyTorch, a negative number counts down from the top of uint8.
  const lowest = dtype === "uint8" ? -greatest : least;
  if (!(operand instanceof S.Polynomial)) {
    const whole = typeof operand === "bigint" ? operand : Math.trunc(Number(operand));
    if (!(whole >= lowest && whole <= greatest)) fail(`${operand} is out of range for ${dtype}`, RangeError);
  } else if (dtype !== "int64" && !P.isRealArgument(operand) && !P.dependsOnValues(operand)) {
    const fits = S.and(S.le(Number(lowest), operand), S.le(operand, Number(greatest)));
    if (!known(fits)) fail(S.message`${operand} is out of range for ${dtype}`, RangeError);
  }
  return operand;
}

/** Nodes of one shape. */
export function broadcastNodes(nodes: readonly Node[]): Node[] {
  const shape = broadcastShapes(nodes.map((node) => node.shape));
  return nodes.map((node) => expandNode(node, shape));
}

/** Operands as nodes of exactly `dtype`, on their common device and broadcast together. */
export function alike(operands: readonly Operand[], dtype: DType): Node[] {
  const device = commonDevice(operands);
  return broadcastNodes(operands.map((operand) => toNode(operand, dtype, device)));
}

/**
 * Applies `formula` to operands that are broadcast together and converted to `dtype`, in its working type. A float
 * result is rounded to `dtype`.
 */
export function elementwise(operands: readonly Operand[], dtype: DType, formula: (...nodes: Node[]) => Node): Tensor {
  const [device, working] = [commonDevice(operands), workingType(dtype)];
  const isWeak = (operand: Operand) => !(operand instanceof Tensor) || operand.ndim === 0;
  const nodes = operands.map((operand) => P.cast(toNode(operand, isWeak(operand) ? working : dtype, device), working));
  const result = formula(...broadcastNodes(nodes));
  return tensorOf(result.dtype === working ? P.cast(result, dtype) : result);
}
