// Sizes and contents that many of the kernels are tried on.

import { DTYPES, isHalf } from "../../../dist/base/dtype.js";
import { filled, scrambled, smallNumbers } from "./compare.js";

/** Longer than needed, so that a write past the end shows. */
export function blank(dtype, length) {
  const { data } = filled(dtype, 1, () => 1);
  return { dtype, data: new data.constructor(length + 9).fill(data[0]) };
}

export const LENGTHS = [0, 1, 2, 3, 31, 32, 33, 255, 256, 257, 2048, 2051, 9001];
export const SHAPES = [
  [1, 0],
  [0, 5],
  [1, 1],
  [700, 3],
  [33, 8],
  [9, 31],
  [5, 33],
  [17, 128],
  [3, 257],
  [4, 1024],
  [3, 20_001],
];
export const VALUE_TYPES = DTYPES.filter((dtype) => !isHalf(dtype));
export const combinersOf = (dtype) => (dtype === "bool" ? ["and", "or"] : ["add", "mul", "max", "min"]);
/** Any grouping of these gives the same result. */
export const operandsOf = (combiner, dtype, length) =>
  combiner === "mul" ? filled(dtype, length, (i) => 2 * scrambled(i, 2) - 1) : smallNumbers(dtype, length);
