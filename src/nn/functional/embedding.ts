// Looking up the rows of a table, one by one or in bags.

import { withGradMode } from "../../frontend/tensor/scope.js";
import { identityOf } from "../../kernel/scalar-ops.js";
import { normOver } from "../../ops/reduction/norms.js";
import { Span } from "../../ops/reduction/span.js";
import {
  assign,
  checked,
  checkIndices,
  defineMutation,
  fail,
  indexNode,
  type Node,
  nodeOf,
  P,
  param,
  requireSameShape,
  requireThat,
  S,
  type Tensor,
  tensorOf,
  wrapIndex,
} from "../../ops/toolkit/index.js";
import { floatNodes, resultLike } from "./arguments.js";

interface Lookup {
  readonly paddingIdx: number | null;
  readonly maxNorm: number | null;
  readonly normType: number;
  readonly scaleGradByFreq: boolean;
}

/** Repeats one value for each row over that row's elements. */
const overRows = (values: Node, rows: Node): Node => P.broadcastAlong(values, rows.shape, [values.shape.length]);

/** Shrinks, in place, the rows at `indices` whose norm is above `maxNorm`. */
function limitNorms(weight: Tensor, indices: Node, maxNorm: number, normType: number): void {
  const rows = P.gather(floatNodes({ weight }).weight, [0], [indices]);
  const norms = normOver(rows, normType, new Span(tensorOf(rows), -1));
  const factors = P.where(P.lt(maxNorm, norms), P.div(maxNorm, P.add(norms, 1e-7)), 1);
  const table = nodeOf(weight);
  const limited = P.scatter(table, [0], [indices], P.cast(P.mul(rows, overRows(factors, rows)), weight.dtype));
  assign(weight, P.reroute(limited, table));
}

/** The rows of `weight` that `input` names, and which of them are not padding. */
function lookUp(input: Tensor, weight: Tensor, { paddingIdx, maxNorm, normType, scaleGradByFreq }: Lookup) {
  if (weight.ndim !== 2) fail(S.message`weight must be a matrix, but has shape ${weight.sizes}`);
  const [count] = weight.sizes;
  const indices = checkIndices(indexNode(input, weight.device, "input"), count, 0, false);
  if (maxNorm !== null) withGradMode(false, () => limitNorms(weight, indices, maxNorm, normType));
  const rows = P.gather(nodeOf(weight), [0], [indices]);
  const isUsed =
    paddingIdx === null
      ? P.fillLike(indices, true, "bool")
      : P.ne(indices, P.fillLike(indices, wrapIndex(paddingIdx, count, 0)));

  let heir = P.where(overRows(isUsed, rows), rows, 0);
  if (scaleGradByFreq && rows.differentiable) {
    const uses = P.scatter(P.fill(0, { ...indices, shape: [count] }), [0], [indices], P.fillLike(indices, 1), "add");
    heir = P.div(heir, overRows(P.cast(P.gather(uses, [0], [indices]), rows.dtype), rows));
  }
  return { rows: P.reroute(rows, heir), isUsed };
}

const TABLE = [param.tensor("input"), param.tensor("weight")] as const;
const PADDING_IDX = param.int("paddingIdx").or(null);
const LIMITS = [
  param.number("maxNorm").or(null),
  param.number("normType").or(2),
  param.flag("scaleGradByFreq").or(false),
] as const;
const SPARSE = param.flag("sparse").or(false);

/**
 * The rows of `weight` that `input` names. The row `paddingIdx` gets no gradient. With `maxNorm`, those rows are first
 * shrunk to that norm, in place. Gradients are dense whatever `sparse` says.
 */
export const embedding = defineMutation(
  "embedding",
  [...TABLE, PADDING_IDX, ...LIMITS, SPARSE],
  (input, weight, paddingIdx, maxNorm, normType, scaleGradByFreq, _sparse): Tensor =>
    tensorOf(lookUp(input, weight, { paddingIdx, maxNorm, normType, scaleGradByFreq }).rows),
);

interface Bags {
  /** Combines `values`, whose first dimensions are those of the indices, within each bag. */
  combine(combiner: "add" | "max" | "min", values: Node): Node;
  /** For each index, what its bag has of `totals`, in the shape of `values`. */
  spread(totals: Node, values: Node): Node;
}

const rowsAsBags: Bags = {
  combine: (combiner, values) => P.reduce(combiner, values, [1]),
  spread: (totals, { shape }) => P.broadcastAlong(totals, shape, [1]),
};

/** The maxima of `rows` in each bag. The gradient goes to the first of equal ones. */
function maximaIn({ combine, spread }: Bags, rows: Node): Node {
  const [maxima, position] = [combine("max", rows), P.iotaAlong(rows, rows.shape.length - 2)];
  const first = combine("min", P.where(P.isChosen(rows, spread(maxima, rows)), position, Number.MAX_SAFE_INTEGER));
  return P.reroute(maxima, combine("add", P.where(P.eq(position, spread(first, rows)), rows, 0)));
}

/** Bags of `length` indices in all, which start at `offsets`. */
function bagsAt(offsets: Node, length: S.Size, includesEnd: boolean): Bags {
  if (offsets.shape.length !== 1) fail(S.message`offsets must be 1-d, but has shape ${offsets.shape}`);
  const count = S.sub(offsets.shape[0], Number(includesEnd));
  requireThat(S.ge(count, 0), "with includeLastOffset, offsets can't be empty");
  const position = P.iotaAlong(offsets, 0);
  const isOrdered = P.and(
    P.le(P.gather(offsets, [0], [P.sub(position, 1)]), offsets),
    P.le(offsets, P.where(P.eq(position, 0), 0, P.fillLike(offsets, length))),
  );
  const starts = checked(
    offsets,
    isOrdered,
    S.message`offsets must ascend from 0 to at most ${length}, but one is {}`,
    offsets,
  );
  const bag = P.sub(P.search(starts, P.iota(length, offsets.device), true), 1);
  return {
    combine(combiner, values) {
      const empty = P.fill(identityOf(combiner, values.dtype), { ...values, shape: values.shape.with(0, count) });
      return P.scatter(empty, [0], [bag], values, combiner);
    },
    spread: (totals) => P.gather(totals, [0], [bag]),
  };
}

/**
 * The sum, mean or maximum of the `embedding`s in each bag: a row of a 2-d `input`, or the part of a 1-d one from one of
 * `offsets` to the next. `paddingIdx` is left out, and an empty bag gives zeros.
 */
export const embeddingBag = defineMutation(
  "embeddingBag",
  [
    ...TABLE,
    param.tensor("offsets").or(null),
    ...LIMITS,
    param.choice("sum", "mean", "max")("mode").or("mean"),
    SPARSE,
    param.tensor("perSampleWeights").or(null),
    param.flag("includeLastOffset").or(false),
    PADDING_IDX,
  ],
  (
    input,
    weight,
    offsets,
    maxNorm,
    normType,
    scaleGradByFreq,
    mode,
    _sparse,
    perSampleWeights,
    includeLastOffset,
    paddingIdx,
  ): Tensor => {
    if (input.ndim !== (offsets ? 1 : 2))
      fail(S.message`input must be 1-d with offsets, or 2-d without, but has shape ${input.sizes}`);
    const bags = offsets
      ? bagsAt(indexNode(offsets, weight.device, "offsets"), input.sizes[0], includeLastOffset)
      : rowsAsBags;
    const { rows: stored, isUsed } = lookUp(input, weight, { paddingIdx, maxNorm, normType, scaleGradByFreq });
    const nodes = floatNodes({ weight, perSampleWeights });
    let rows = P.cast(stored, nodes.weight.dtype);
    if (nodes.perSampleWeights) {
      const { shape } = nodes.perSampleWeights;
      if (mode !== "sum") fail(`perSampleWeights needs the mode "sum", not "${mode}"`);
      requireSameShape(
        shape,
        input.sizes,
        S.message`perSampleWeights must have shape ${input.sizes}, but has ${shape}`,
      );
      rows = P.mul(rows, overRows(nodes.perSampleWeights, rows));
    }
    const used = P.where(overRows(isUsed, rows), rows, mode === "max" ? -Infinity : 0);
    const combined = mode === "max" ? maximaIn(bags, used) : bags.combine("add", used);
    if (mode === "sum") return resultLike(weight, combined);
    const sizes = overRows(bags.combine("add", P.cast(isUsed, "int64")), combined);
    if (mode === "max") return resultLike(weight, P.where(P.eq(sizes, 0), 0, combined));
    return resultLike(weight, P.div(combined, P.cast(P.pointwise("max", sizes, 1), combined.dtype)));
  },
);
