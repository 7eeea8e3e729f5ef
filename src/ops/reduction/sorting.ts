// Sorting. NaN is the greatest, and equal elements always keep their order.

import { sort as inOrder } from "../../composites/sort.js";
import { topk as firstInOrder } from "../../composites/topk.js";
import {
  defineOperator,
  type Node,
  nodeOf,
  P,
  param,
  requireThat,
  S,
  type Tensor,
  type ValuesAndIndices,
  valuesAndIndices,
} from "../toolkit/index.js";
import { along, rowLength, takeFromRows, toRows } from "./rows.js";

const SORTING = [
  param.tensor("input"),
  param.int("dim").or(-1),
  param.flag("descending").or(false),
  param.flag("stable").or(false),
] as const;

/** The elements along `dim` at the positions that `choose` gives for each row. */
function chosenAlong(input: Tensor, dim: number, choose: (rows: Node) => Node): ValuesAndIndices {
  const axis = along(input, dim);
  const rows = toRows(nodeOf(input), axis.dim);
  const positions = choose(rows);
  return valuesAndIndices(axis.fromRows(takeFromRows(rows, positions)), axis.fromRows(positions));
}

/** The elements in order along `dim`, and where they were. It is always stable, and NaN is the greatest. */
export const sort = defineOperator("sort", SORTING, (input, dim, descending, _stable): ValuesAndIndices => {
  const axis = along(input, dim);
  const rows = toRows(nodeOf(input), axis.dim);
  const [positions, values] = P.resultsOf(inOrder([P.stopGradient(rows)], { descending }));
  return valuesAndIndices(axis.fromRows(P.reroute(values, takeFromRows(rows, positions))), axis.fromRows(positions));
});

/** The positions that put `dim` in order. It is always stable, and NaN is the greatest. */
export const argsort = defineOperator(
  "argsort",
  SORTING,
  (input, dim, descending, _stable): Tensor => chosenAlong(input, dim, (rows) => P.argsort(rows, descending)).indices,
);

/** The elements in ascending order along the first dimension. */
export const msort = defineOperator("msort", [param.tensor("input")], (input): Tensor => sort(input, 0).values);

/** The `k` greatest elements along `dim`, or the least, and where they were. They always come in order. */
export const topk = defineOperator(
  "topk",
  [
    param.tensor("input"),
    param.size("k"),
    param.int("dim").or(-1),
    param.flag("largest").or(true),
    param.flag("sorted").or(true),
  ],
  (input, k, dim, largest, _sorted): ValuesAndIndices =>
    chosenAlong(input, dim, (rows) => {
      const length = rowLength(rows);
      requireThat(S.and(S.ge(k, 0), S.le(k, length)), S.message`k is ${k}, but dim ${dim} has size ${length}`);
      return firstInOrder([rows], { k: input.ndim === 0 ? 1 : k, descending: largest });
    }),
);
