// Distinct elements or slices. Both are rows of a table: sorting makes equal rows neighbours, and each run of equal
// neighbours gives one result.

import { without } from "../../base/arrays.js";
import { Count } from "../../ir/node.js";
import { takeFromRows } from "../reduction/rows.js";
import {
  decide,
  defineOperator,
  type Node,
  nodeOf,
  P,
  param,
  S,
  type Size,
  type Tensor,
  tensorOf,
  wrapDim,
} from "../toolkit/index.js";
import { atLeast1d, flattened } from "./places.js";

/** Options of `uniqueConsecutive`. */
export interface UniqueConsecutiveOptions {
  /** Also gives, for each element or slice of the input, its position in the result. */
  returnInverse?: boolean;
  /** Also gives how many of the input each one of the result stands for. */
  returnCounts?: boolean;
  /** Compares whole slices along this dimension. Without it the input is flattened. */
  dim?: number | null;
}

/** Options of `unique`. */
export interface UniqueOptions extends UniqueConsecutiveOptions {
  /** The result is in order whatever this says. */
  sorted?: boolean;
}

interface Distinct<Options, Positions extends unknown[]> {
  (input: Tensor, options: Options & { returnInverse: true; returnCounts: true }): [Tensor, Tensor, Tensor];
  (input: Tensor, options: Options & ({ returnInverse: true } | { returnCounts: true })): [Tensor, Tensor];
  (input: Tensor, options?: Options & { returnInverse?: false; returnCounts?: false }): Tensor;
  (input: Tensor, ...rest: [options: Options] | Positions): Tensor | Tensor[];
}

type ByPosition = [returnInverse?: boolean, returnCounts?: boolean, dim?: number | null];

/** `size` with each count in it at its bound, if it has one. */
const widest = (size: Size): Size =>
  S.substitute(size, (unknown) =>
    unknown instanceof Count && unknown.upper !== Infinity ? widest(unknown.upper) : unknown.size,
  );

/**
 * The positions that put the rows of `table` in lexicographic order. Each round ranks every column and merges pairs of
 * columns into one key, so the number of sorts is the logarithm of the width.
 */
function lexicographicOrder(table: Node): Node {
  const [rows, width] = table.shape;
  let keys = P.moveDim(P.stopGradient(table), 1, 0);
  // Each power of two is one program. Columns beyond the true width read as zero, and so change no order.
  for (let merged = 1; decide(S.lt(merged, S.max(widest(width), 1))); merged *= 2) {
    const ranks = P.search(takeFromRows(keys, P.argsort(keys, false)), keys, false);
    const left = P.mul(P.iota(S.ceilDiv(width, 2 * merged), table.device), 2);
    const [major, minor] = [left, P.add(left, 1)].map((columns) => P.gather(ranks, [0], [columns]));
    keys = P.add(P.mul(major, P.fillLike(major, rows)), minor);
  }
  return P.argsort(P.gather(keys, [0], [P.scalar(0, "int64", table.device)]), false);
}

/** Whether each row of `table` is the first, or differs from the one before. NaN differs from itself. */
function startsRun(table: Node): Node {
  const row = P.iota(table.shape[0], table.device);
  const differs = P.ne(table, P.gather(table, [0], [P.sub(row, 1)]));
  return P.or(P.eq(row, 0), P.reduce("or", differs, [1]));
}

function distinct(input: Tensor, sorts: boolean, returnInverse: boolean, returnCounts: boolean, dim: number | null) {
  const along = dim === null ? 0 : wrapDim(dim, input.ndim);
  const items = dim === null ? flattened(nodeOf(input)) : P.moveDim(atLeast1d(nodeOf(input)), along, 0);
  const [length] = items.shape;
  const table = P.reshape(items, [length, S.product(without(items.shape, [0]))]);
  const order = sorts ? lexicographicOrder(table) : P.iota(length, input.device);
  const isFirst = startsRun(P.gather(table, [0], [order]));
  const starts = P.compact(isFirst);
  const results = [P.moveDim(P.gather(items, [0], [P.gather(order, [0], [starts])]), 0, along)];

  const runsSoFar = P.scan("add", P.cast(isFirst, "int64"));
  if (returnInverse) {
    const runs = P.sub(runsSoFar, 1);
    const inverse = sorts ? P.scatter(P.fillLike(runs, 0), [0], [order], runs) : runs;
    results.push(dim === null ? P.reshape(inverse, input.sizes) : inverse);
  }
  if (returnCounts) results.push(P.sub(P.search(runsSoFar, P.gather(runsSoFar, [0], [starts]), true), starts));
  return results.length === 1 ? tensorOf(results[0]) : results.map(tensorOf);
}

const EXTRAS = [
  param.flag("returnInverse").or(false),
  param.flag("returnCounts").or(false),
  param.int("dim").or(null),
] as const;

/** The distinct elements, or the distinct slices along `dim`, in ascending order. Each NaN is distinct. */
export const unique = defineOperator(
  "unique",
  [param.tensor("input"), param.flag("sorted").or(true), ...EXTRAS],
  (input, _sorted, returnInverse, returnCounts, dim): Tensor | Tensor[] =>
    distinct(input, true, returnInverse, returnCounts, dim),
) as Distinct<UniqueOptions, [sorted: boolean, ...ByPosition]>;

/** The first of each run of equal elements, or of equal slices along `dim`. */
export const uniqueConsecutive = defineOperator(
  "uniqueConsecutive",
  [param.tensor("input"), ...EXTRAS],
  (input, returnInverse, returnCounts, dim): Tensor | Tensor[] =>
    distinct(input, false, returnInverse, returnCounts, dim),
) as Distinct<UniqueConsecutiveOptions, ByPosition>;
