// Sorts and scans work along the last dimension. This brings any other there, and takes results back.

import { range, without } from "../../base/arrays.js";
import { type Node, P, type Size, type Tensor, tensorOf, wrapDim } from "../toolkit/index.js";
import type { Span } from "./span.js";

export const lastDim = (rows: Node): number => rows.shape.length - 1;

export const rowLength = (rows: Node): Size => rows.shape[lastDim(rows)];

/** `x` with `dim` last. A 0-d node is a row of one element. */
export const toRows = (x: Node, dim: number): Node =>
  x.shape.length === 0 ? P.reshape(x, [1]) : P.moveDim(x, dim, lastDim(x));

/** `dim` of `input`, counted from 0, and the way back from rows to a tensor that is laid out as `input` is. */
export function along(input: Tensor, dim: number): { dim: number; fromRows: (rows: Node) => Tensor } {
  const wrapped = wrapDim(dim, input.ndim);
  const fromRows = (rows: Node) =>
    tensorOf(input.ndim === 0 ? P.reshape(rows, []) : P.moveDim(rows, lastDim(rows), wrapped));
  return { dim: wrapped, fromRows };
}

/** One row for each result of a reduction, with the elements that go into it. */
export function rowsOver(x: Node, { dims, shape, count }: Span): Node {
  const kept = without(range(shape.length), dims);
  return P.reshape(P.permute(x, [...kept, ...dims]), [...without(shape, dims), count]);
}

export const { takeFromRows } = P;

/** Repeats one value for each row along a new last dimension. */
export const repeatAlongRows = (values: Node, length: Size): Node =>
  P.broadcastAlong(values, [...values.shape, length], [values.shape.length]);
