// What there is to know about dtypes.

import * as D from "../../base/dtype.js";
import { resultType as commonType, DEFAULT_FLOAT, defineDirect, fail, param } from "../toolkit/index.js";

/** The limits of a float dtype. */
export interface FloatInfo {
  readonly dtype: D.DType;
  readonly bits: number;
  /** The gap between 1 and the next value. */
  readonly eps: number;
  /** The greatest finite value. */
  readonly max: number;
  /** The least finite value, which is `-max`. */
  readonly min: number;
  /** The least positive value that has full precision. */
  readonly smallestNormal: number;
  /** The same as `smallestNormal`. */
  readonly tiny: number;
  /** The least power of ten that is at least `eps`. */
  readonly resolution: number;
}

/** The limits of an integer dtype. Those of `int64` are bigints, since no number holds them. */
export interface IntegerInfo<Limit extends number | bigint = number | bigint> {
  readonly dtype: D.DType;
  readonly bits: number;
  readonly max: Limit;
  readonly min: Limit;
}

/** The limits of a float dtype. */
export const finfo = defineDirect("finfo", [param.dtype("type").or(DEFAULT_FLOAT)], (dtype): FloatInfo => {
  if (!D.isFloat(dtype)) fail(`type must be a float, but is ${dtype}; use iinfo`, TypeError);
  const fractionBits = D.FRACTION_BITS[dtype];
  const bits = 8 * D.bytesPerElement(dtype);
  const [eps, greatestExponent] = [2 ** -fractionBits, D.greatestExponent(dtype)];
  const [max, tiny] = [(2 - eps) * 2 ** greatestExponent, 2 ** (1 - greatestExponent)];
  return {
    dtype,
    bits,
    eps,
    max,
    min: -max,
    smallestNormal: tiny,
    tiny,
    resolution: Number(`1e${Math.ceil(Math.log10(eps))}`),
  };
}) as (type?: D.DType) => FloatInfo;

/** The limits of an integer dtype. */
export const iinfo = defineDirect("iinfo", [param.dtype("type")], (dtype): IntegerInfo => {
  if (!D.isInteger(dtype)) fail(`type must be an integer dtype, but is ${dtype}`, TypeError);
  const [min, max] = D.integerRange(dtype).map((limit) => (dtype === "int64" ? limit : Number(limit)));
  return { dtype, bits: 8 * D.bytesPerElement(dtype), max, min };
}) as <Type extends D.DType>(type: Type) => IntegerInfo<Type extends "int64" ? bigint : number>;

/** The smallest dtype that holds values of both. */
export const promoteTypes = defineDirect("promoteTypes", [param.dtype("type1"), param.dtype("type2")], D.promoteTypes);

/** The dtype of arithmetic on two tensors or numbers. */
export const resultType = defineDirect(
  "resultType",
  [param.operand("tensor1"), param.operand("tensor2")],
  (a, b): D.DType => commonType(a, b),
);

/** Whether an in-place method may store a result of dtype `from` in a tensor of dtype `to`. */
export const canCast = defineDirect(
  "canCast",
  [param.dtype("from"), param.dtype("to")],
  (from, to): boolean => D.categoryOf(from) <= D.categoryOf(to),
);

/** Whether the tensor holds floats. */
export const isFloatingPoint = defineDirect("isFloatingPoint", [param.tensor("input")], (input): boolean =>
  D.isFloat(input.dtype),
);

/** Whether the tensor's dtype has negative values. */
export const isSigned = defineDirect(
  "isSigned",
  [param.tensor("input")],
  ({ dtype }): boolean => dtype !== "bool" && dtype !== "uint8",
);

/** The number of bytes that one element takes. */
export const elementSize = defineDirect("elementSize", [param.tensor("input")], (input): number =>
  D.bytesPerElement(input.dtype),
);
