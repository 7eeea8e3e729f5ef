// Plain arrays in the place of index tensors.

import type { Device } from "../../base/device.js";
import { flattenData, fromData } from "../creation/from-data.js";
import { fail, param, Tensor } from "../toolkit/index.js";

/** Whole numbers, or the booleans of a mask, nested to any depth. */
export type IndexArray = readonly (number | bigint | boolean | IndexArray)[];

export function toIndexTensor(data: IndexArray | boolean, device: Device): Tensor {
  const values = Array.from(flattenData(data).values);
  const isFlags = values.length > 0 && values.every((value) => typeof value === "boolean");
  const fraction = values.find((value) => typeof value === "number" && !Number.isInteger(value));
  if (fraction !== undefined) fail(`an array of indices must hold whole numbers, but has ${fraction}`, TypeError);
  return fromData(data, isFlags ? "bool" : "int64", device);
}

const isWhole = (item: unknown): boolean => Number.isInteger(item) || typeof item === "bigint";

/** A parameter that holds positions. An array becomes a tensor on the CPU, which may index one anywhere. */
export const indexTensor: param.Kind<Tensor | IndexArray, Tensor> = param.kind(
  "a tensor, or an array of whole numbers",
  (given): Tensor | undefined => {
    if (given instanceof Tensor) return given;
    return Array.isArray(given) && given.flat(Infinity).every(isWhole) ? toIndexTensor(given, "cpu") : undefined;
  },
  { isOperand: true },
);
