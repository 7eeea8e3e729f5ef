// The calls that several backends have a routine for, with their arguments by name.

import type { DType } from "../base/dtype.js";
import { LONGEST_COUNTED } from "../composites/topk.js";
import type { Memory } from "../device/backend.js";
import { countedRows } from "../device/host-backend.js";
import type { Call, Signature, Strided } from "../device/routine.js";
import { estimate } from "../ir/node.js";
import * as S from "../sizes/index.js";

/** A batch of matrices in memory, in elements. `rowStride` or `columnStride` is 1; the others may be anything, or 0. */
export interface Matrices {
  readonly memory: Memory;
  readonly offset: number;
  readonly batchStride: number;
  readonly rowStride: number;
  readonly columnStride: number;
}

/** The float dtype of a matmul's operands, and its result's: the same, or float32 for 16-bit floats, which add up in that. */
export interface MatmulTypes {
  readonly dtype: DType;
  readonly outDtype: DType;
}

/** `out[batch, m, n] = a[batch, m, k] @ b[batch, k, n]`, where `out` is contiguous. Only `k` may be 0. */
export interface Matmul extends MatmulTypes {
  readonly batch: number;
  readonly m: number;
  readonly n: number;
  readonly k: number;
  readonly a: Matrices;
  readonly b: Matrices;
  readonly out: Memory;
  /** An int64 in memory that holds the true number of rows, perhaps 0. Then `m` is its bound and `batch` is 1. */
  readonly rows?: Call["rows"];
}

const matricesOf = ({ memory, offset, shape, strides }: Strided): Matrices => ({
  memory,
  offset,
  batchStride: shape[0] === 1 ? 0 : strides[0],
  rowStride: strides[1],
  columnStride: strides[2],
});

export const matmulOf = ({ operands, results, rows }: Call): Matmul => ({
  dtype: operands[0].dtype,
  outDtype: results[0].dtype,
  batch: results[0].shape[0],
  m: results[0].shape[1],
  n: results[0].shape[2],
  k: operands[0].shape[2],
  a: matricesOf(operands[0]),
  b: matricesOf(operands[1]),
  out: results[0].memory,
  rows,
});

export const transposed = (m: Matrices): Matrices => ({ ...m, rowStride: m.columnStride, columnStride: m.rowStride });

/** The same matmul with its true number of rows as `m`, and with one row rather than one column. */
export function settled(work: Matmul): Matmul {
  const { rows, dtype, outDtype, batch, n, k, a, b, out } = work;
  const m = countedRows(work) ?? work.m;
  if (n === 1 && m > 1) return { dtype, outDtype, batch, m: 1, n: m, k, a: transposed(b), b: transposed(a), out };
  return rows ? { dtype, outDtype, batch, m, n, k, a, b, out } : work;
}

/**
 * Writes the int64 positions that put each row of the contiguous `keys[rows, length]` in order. Equal keys keep
 * their order, also when `descending`; NaN is the greatest key, and the two zeros are equal. Neither size is 0.
 */
export interface Sort {
  readonly dtype: DType;
  readonly rows: number;
  readonly length: number;
  /** How many positions of each row are written: all, or for `topk` the first 1 or more. */
  readonly k: number;
  readonly descending: boolean;
  readonly keys: Memory;
  readonly out: Memory;
  /** For `sort`, which also writes the keys in their order. */
  readonly sorted?: Memory;
}

export type SortSizes = Pick<Sort, "dtype" | "rows" | "length" | "k">;

export type SortCall = Call<{ readonly descending: boolean }>;

export function sortOf({ operands, results, attributes }: SortCall): Sort {
  const { dtype, shape, memory } = operands[0];
  const length = shape[shape.length - 1];
  const rows = shape.reduce((count, size) => count * size) / length;
  const [{ descending }, out] = [attributes, results[0]];
  return {
    dtype,
    rows,
    length,
    k: out.shape[shape.length - 1],
    descending,
    keys: memory,
    out: out.memory,
    sorted: results[1]?.memory,
  };
}

/** A guess at the sizes of the calls of a sort or a `topk`. */
export function likelySortOf({ operands: [{ dtype, shape }], results }: Signature): SortSizes {
  const [rows, length, k] = [
    S.product(shape.slice(0, -1)),
    shape[shape.length - 1],
    results[0].shape[shape.length - 1],
  ];
  return { dtype, rows: estimate(rows), length: estimate(length), k: estimate(k) };
}

/** The decomposition of so short a row is no call, and fuses with its neighbours. */
export const fusesTopk = ({ operands: [{ shape }] }: Signature): boolean =>
  S.provesAtMost(shape[shape.length - 1], LONGEST_COUNTED);
