// The coordinates of a matrix's triangle, row by row.

import type { Device } from "../../base/device.js";
import { isInteger } from "../../base/dtype.js";
import {
  defineOperator,
  fail,
  type Node,
  newType,
  P,
  param,
  S,
  type Size,
  type Tensor,
  tensorOf,
} from "../toolkit/index.js";
import { PLACEMENT } from "./placement.js";

/** How many elements of a matrix lie on or below a diagonal. */
function lowerCount(rows: Size, columns: Size, offset: Size): Size {
  // The elements in rows that grow by one from 1 to `last`, and are cut off at `columns`.
  const upTo = (last: Size) => {
    const uncut = S.clamp(last, 0, columns);
    return S.add(S.floorDiv(S.mul(uncut, S.add(uncut, 1)), 2), S.mul(columns, S.max(S.sub(last, columns), 0)));
  };
  return S.sub(upTo(S.add(offset, rows)), upTo(offset));
}

/** The row and the column of each element on a diagonal, or on one side of it. */
export function triangleOf(side: "lower" | "upper", rows: Size, columns: Size, offset: Size, device: Device): Node[] {
  const isLower = side === "lower";
  const below = isLower ? offset : S.sub(offset, 1);
  const row = P.iota(rows, device);
  const [width, lowerTotal] = [P.fillLike(row, columns), lowerCount(rows, columns, below)];
  const left = P.pointwise("min", P.pointwise("max", P.add(row, P.fillLike(row, S.add(below, 1))), 0), width);
  const ends = P.scan("add", isLower ? left : P.sub(width, left));
  const element = P.iota(S.max(isLower ? lowerTotal : S.sub(S.mul(rows, columns), lowerTotal), 0), device);
  const ownRow = P.search(ends, element, true);
  return [ownRow, P.add(element, P.gather(P.sub(isLower ? left : width, ends), [0], [ownRow]))];
}

const triangleIndices = (name: string, side: "lower" | "upper") =>
  defineOperator(
    name,
    [param.size("row"), param.size("col"), param.size("offset").or(0), ...PLACEMENT],
    (row, col, offset, dtype, device): Tensor => {
      const type = newType([row, col], dtype ?? "int64", device);
      if (!isInteger(type.dtype)) fail(`dtype must be an integer, but is ${type.dtype}`, TypeError);
      const lines = triangleOf(side, row, col, offset, type.device).map((line) => P.reshape(line, [1, ...line.shape]));
      return tensorOf(P.cast(P.concat(lines, 0), type.dtype));
    },
  );

/** The rows, and below them the columns, of what `tril` keeps of a matrix of `row` by `col`. */
export const trilIndices = triangleIndices("trilIndices", "lower");

/** The rows, and below them the columns, of what `triu` keeps of a matrix of `row` by `col`. */
export const triuIndices = triangleIndices("triuIndices", "upper");
