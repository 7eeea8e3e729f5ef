// Elements chosen by their rank.

import { isFloat } from "../../base/dtype.js";
import {
  defineOperator,
  type Node,
  nodeOf,
  overloaded,
  P,
  param,
  requireThat,
  S,
  type Tensor,
  type ValuesAndIndices,
  valuesAndIndices,
} from "../toolkit/index.js";
import { findExtreme } from "./extremes.js";
import { lastDim, rowLength, rowsOver, takeFromRows } from "./rows.js";
import { Span, workingNode } from "./span.js";

const ALONG_DIM = [param.int("dim").or(-1), param.flag("keepdim").or(false)] as const;

/** For each row, the element that is `rank` places from the least. */
function ranked(rows: Node, rank: Node): { values: Node; positions: Node } {
  const positions = takeFromRows(P.argsort(rows, false), rank);
  return { values: takeFromRows(rows, positions), positions };
}

function rankedAlong(input: Tensor, span: Span, rankIn: (rows: Node) => Node): ValuesAndIndices {
  const rows = rowsOver(nodeOf(input), span);
  const { values, positions } = ranked(rows, rankIn(rows));
  return valuesAndIndices(span.result(span.nonEmpty(values)), span.result(positions));
}

/** The `k`-th least element along `dim`, counted from 1, and where it is. */
export const kthvalue = defineOperator(
  "kthvalue",
  [param.tensor("input"), param.size("k"), ...ALONG_DIM],
  (input, k, dim, keepdim): ValuesAndIndices => {
    const span = new Span(input, dim, keepdim);
    requireThat(S.and(S.ge(k, 1), S.le(k, span.count)), S.message`k is ${k}, but dim ${dim} has size ${span.count}`);
    return rankedAlong(input, span, ({ shape, device }) =>
      P.fill(S.sub(k, 1), { dtype: "int64", shape: shape.slice(0, -1), device }),
    );
  },
);

/** How many elements of each row are not NaN. Sorted, those come first. */
export const countNumbers = (rows: Node): Node => P.reduce("add", P.cast(P.eq(rows, rows), "int64"), [lastDim(rows)]);

/** The rank of the lower middle number of each row, or of its first NaN if those count. */
function middleRank(rows: Node, skipsNaN: boolean): Node {
  const numbers = countNumbers(rows);
  const middle = P.pointwise("truncDiv", P.sub(numbers, 1), 2);
  return skipsNaN ? middle : P.where(P.lt(numbers, P.fillLike(numbers, rowLength(rows))), numbers, middle);
}

function medianOfAll(input: Tensor, skipsNaN: boolean): Tensor {
  const [span, x] = [new Span(input, null), workingNode(input)];
  const row = rowsOver(x, span);
  const { values } = ranked(row, middleRank(row, skipsNaN));
  if (!isFloat(x.dtype)) return span.result(values);
  const ties = P.isChosen(x, span.spread(values));
  const meanOfTies = P.div(span.reduce("add", P.where(ties, x, 0)), P.cast(span.tally(ties), x.dtype));
  const isEmpty = P.fillLike(values, S.eq(span.count, 0), "bool");
  return span.result(P.reroute(P.where(isEmpty, NaN, values), meanOfTies), input.dtype);
}

const medians = (name: string, skipsNaN: boolean) =>
  overloaded(
    defineOperator(name, [param.tensor("input")], (input): Tensor => medianOfAll(input, skipsNaN)),
    defineOperator(
      name,
      [param.tensor("input"), param.int("dim"), param.flag("keepdim").or(false)],
      (input, dim, keepdim): ValuesAndIndices =>
        rankedAlong(input, new Span(input, dim, keepdim), (rows) => middleRank(rows, skipsNaN)),
    ),
  );

/** The middle element, or the lower of two; with `dim`, that along it and where it is. Any NaN makes it NaN. */
export const median = medians("median", false);

/** `median` of the elements that are not NaN. */
export const nanmedian = medians("nanmedian", true);

/** The rank at which the first of the longest runs of equal elements ends, once each row is sorted. */
function endOfLongestRun(rows: Node): Node {
  const sorted = takeFromRows(rows, P.argsort(rows, false));
  const rank = P.iotaAlong(sorted, lastDim(sorted));
  const startsRun = P.ne(sorted, takeFromRows(sorted, P.sub(rank, 1)));
  return findExtreme("max", P.sub(rank, P.scan("max", P.where(startsRun, rank, 0)))).positions;
}

/** The most frequent element along `dim`, the least if several are, and where it last is. */
export const mode = defineOperator(
  "mode",
  [param.tensor("input"), ...ALONG_DIM],
  (input, dim, keepdim): ValuesAndIndices => rankedAlong(input, new Span(input, dim, keepdim), endOfLongestRun),
);
