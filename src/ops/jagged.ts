// `torch.jagged`: rows of different lengths, as `values` of shape `[total, …]` and `offsets` of shape `[rows + 1]`.
// Row `i` is `values[offsets[i] : offsets[i + 1]]`.

import { isFloat } from "../base/dtype.js";
import { type Combiner, identityOf } from "../kernel/scalar-ops.js";
import { sharedByWinners } from "./indexing/combining.js";
import {
  checked,
  defineOperator,
  fail,
  indexNode,
  type Node,
  nodeOf,
  P,
  param,
  requireThat,
  S,
  type Size,
  type Tensor,
  tensorOf,
  toNode,
  workingType,
} from "./toolkit/index.js";

const [VALUES, OFFSETS] = [param.tensor("values"), param.tensor("offsets")];

/** Offsets that are checked when the program runs. */
class Rows {
  readonly count: Size;
  readonly starts: Node;
  readonly ends: Node;
  readonly lengths: Node;
  readonly total: Size;

  /** Without a `total`, the last offset says it. */
  constructor(offsets: Tensor, device: Tensor["device"], total: Size | null) {
    const misfit = S.message`offsets must have the shape [rows + 1], but has ${offsets.sizes}`;
    if (offsets.ndim !== 1) fail(misfit);
    requireThat(S.ge(offsets.sizes[0], 1), misfit);
    const all = indexNode(offsets, device, "offsets");
    this.count = S.sub(all.shape[0], 1);
    this.starts = P.slice(all, 0, 0, this.count);
    this.ends = P.slice(all, 0, 1, this.count);
    this.lengths = P.sub(this.ends, this.starts);
    const last = P.reshape(P.slice(all, 0, this.count, 1), []);
    this.total = total ?? P.sizeOf(P.pointwise("max", last, 0));

    const place = P.iota(all.shape[0], device);
    const before = P.concat([P.fill(0, { ...all, shape: [1] }), this.starts], 0);
    const isFinal = P.eq(place, P.fillLike(all, this.count));
    const fits = P.and(
      P.where(P.eq(place, 0), P.eq(all, 0), P.le(before, all)),
      P.or(P.not(isFinal), P.eq(all, P.fillLike(all, this.total))),
    );
    checked(all, fits, "offsets must ascend from 0 to the number of values, but the one at {} does not", place);
  }

  /** The row of each value. */
  get owners(): Node {
    return P.search(this.ends, P.iota(this.total, this.ends.device), true);
  }

  spread(dense: Node): Node {
    return P.gather(dense, [0], [this.owners]);
  }

  combine(combiner: Combiner, values: Node): Node {
    const start = P.fill(identityOf(combiner, values.dtype), { ...values, shape: values.shape.with(0, this.count) });
    return P.scatter(start, [0], [this.owners], values, combiner);
  }
}

function rowsOf(values: Tensor, offsets: Tensor): Rows {
  if (values.ndim === 0) fail("values must have the shape [total, …], but is 0-d");
  return new Rows(offsets, values.device, values.sizes[0]);
}

function rowsLike(dense: Tensor, name: string, rank: number, offsets: Tensor, total: Size | null): Rows {
  const rows = new Rows(offsets, dense.device, total);
  const misfit = S.message`${name} must have ${rows.count} rows and at least ${rank} dimensions, but has shape ${dense.sizes}`;
  if (dense.ndim < rank) fail(misfit);
  requireThat(S.eq(dense.sizes[0], rows.count), misfit);
  return rows;
}

/** `x`, repeated over the further dimensions of `like`. */
const along = (x: Node, like: Node): Node =>
  P.broadcastAlong(x, like.shape, [...like.shape.keys()].slice(x.shape.length));

const TOTAL = param.size("total").or(null);

/** The offsets of rows with these lengths. */
export const offsetsFromLengths = defineOperator("offsetsFromLengths", [param.tensor("lengths")], (lengths): Tensor => {
  if (lengths.ndim !== 1) fail(S.message`lengths must have one dimension, but has shape ${lengths.sizes}`);
  const given = indexNode(lengths, lengths.device, "lengths");
  const ends = P.scan("add", checked(given, P.le(0, given), "a length can't be negative, but one is {}", given));
  return tensorOf(P.concat([P.fill(0, { ...given, shape: [1] }), ends], 0));
});

/** Each row of `dense`, `[rows, …]`, once for each of that row's values. Give their `total`, and no size depends on values. */
export const expand = defineOperator(
  "expand",
  [param.tensor("dense"), OFFSETS, TOTAL],
  (dense, offsets, total): Tensor => tensorOf(rowsLike(dense, "dense", 1, offsets, total).spread(nodeOf(dense))),
);

/** The rows as `[rows, maxLength, …]`, cut short or filled up with `paddingValue`. By default `maxLength` is the longest row's. */
export const toPadded = defineOperator(
  "toPadded",
  [VALUES, OFFSETS, param.size("maxLength").or(null), param.scalar("paddingValue").or(0)],
  (values, offsets, maxLength, paddingValue): Tensor => {
    const { count, starts, ends, lengths, total } = rowsOf(values, offsets);
    const longest = P.pointwise(
      "min",
      P.pointwise("max", P.reduce("max", lengths, [0]), 0),
      P.scalar(total, "int64", values.device),
    );
    const shape = [count, maxLength ?? P.sizeOf(longest, total)];
    requireThat(S.ge(shape[1], 0), S.message`maxLength can't be negative, but is ${shape[1]}`);
    const column = P.iotaAlong({ shape, device: values.device }, 1);
    const position = P.add(along(starts, column), column);
    const taken = P.gather(nodeOf(values), [0], [position]);
    return tensorOf(P.where(along(P.lt(position, along(ends, column)), taken), taken, P.fillLike(taken, paddingValue)));
  },
);

/** The values of `padded`, `[rows, maxLength, …]`, without the padding. Give their `total`, and no size depends on values. */
export const fromPadded = defineOperator(
  "fromPadded",
  [param.tensor("padded"), OFFSETS, TOTAL],
  (padded, offsets, total): Tensor => {
    const rows = rowsLike(padded, "padded", 2, offsets, total);
    const fits = P.le(rows.lengths, P.fillLike(rows.lengths, padded.sizes[1]));
    checked(rows.lengths, fits, S.message`a row has {} values, but padded holds only ${padded.sizes[1]}`, rows.lengths);
    const column = P.sub(P.iota(rows.total, padded.device), rows.spread(rows.starts));
    return tensorOf(P.gather(nodeOf(padded), [0, 1], [rows.owners, column]));
  },
);

/** An operator that works on floats, or also on other dtypes if it names what those become. */
const perRow = (name: string, formula: (rows: Rows, x: Node) => Node, others?: "int64" | "kept") =>
  defineOperator(name, [VALUES, OFFSETS], (values, offsets): Tensor => {
    if (!isFloat(values.dtype) && !others) fail(`values must hold floats, but is ${values.dtype}`, TypeError);
    const dtype = !isFloat(values.dtype) && others === "int64" ? others : values.dtype;
    return tensorOf(P.cast(formula(rowsOf(values, offsets), toNode(values, workingType(dtype), values.device)), dtype));
  });

function extreme(combiner: Combiner) {
  return (rows: Rows, x: Node): Node => {
    const found = rows.combine(combiner, x);
    const extremes = P.where(along(P.eq(rows.lengths, 0), found), 0, found);
    return sharedByWinners(extremes, P.fillLike(found, 0), { dims: [0], indices: [rows.owners] }, x);
  };
}

/** The sum of each row, `[rows, …]`. */
export const sum = perRow("sum", (rows, x) => rows.combine("add", x), "int64");

/** The mean of each row, `[rows, …]`. That of an empty row is 0. */
export const mean = perRow("mean", (rows, x) => {
  const sums = rows.combine("add", x);
  return P.div(sums, along(P.cast(P.pointwise("max", rows.lengths, 1), x.dtype), sums));
});

/** The maximum of each row, `[rows, …]`. That of an empty row is 0. */
export const amax = perRow("amax", extreme("max"), "kept");

/** The minimum of each row, `[rows, …]`. That of an empty row is 0. */
export const amin = perRow("amin", extreme("min"), "kept");

/** The softmax over the values of each row, in the shape of `values`. */
export const softmax = perRow("softmax", (rows, x) => {
  const powers = P.pointwise("exp", P.sub(x, rows.spread(rows.combine("max", P.stopGradient(x)))));
  return P.div(powers, rows.spread(rows.combine("add", powers)));
});
