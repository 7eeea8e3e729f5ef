// The model's pointwise operators, reductions, scans, sorts and products.

import {
  canHold,
  convert,
  demand,
  demandAssociative,
  exactly,
  isFloat,
  range,
  resultType,
  Unspecified,
} from "./elements.js";
import { asTensor, broadcastShapes, fresh, generated, laidOutLike, sameShape, tabulate, wrapDim } from "./tensor.js";
import { clone, expand, movedim, unsqueeze } from "./views.js";

function pointwise(operands, apply, dtype = resultType(operands), resultDtype = dtype) {
  for (const x of operands)
    demand(x.dtype || convert(Number(x), dtype) === Number(x), "the number does not fit", Unspecified);
  const shape = broadcastShapes(operands.map((x) => x.shape ?? []));
  const full = operands.map((x) => expand(asTensor(x, dtype), shape));
  const valueAt = (index) => exactly(Number(apply(...full.map((x) => convert(x.get(index), dtype)))), resultDtype);
  return laidOutLike(operands, generated(resultDtype, shape, valueAt));
}

const numeric =
  (apply) =>
  (...operands) => {
    demand(!operands.some((x) => x.dtype === "bool"), "arithmetic on bool", Unspecified);
    return pointwise(operands, apply);
  };
const comparison = (holds) => (a, b) => pointwise([a, b], holds, resultType([a, b]), "bool");
const logical =
  (holds) =>
  (...operands) =>
    pointwise(operands, holds, "bool");

/** A number that wraps a short integer around might have been meant as a float, and is refused. */
const unlessWrapping = (apply) => (a, b) => {
  const dtype = resultType([a, b]);
  const isAmbiguous = ["uint8", "int8", "int16"].includes(dtype) && [a, b].some((x) => typeof x === "number");
  return pointwise([a, b], (x, y) => {
    demand(!isAmbiguous || convert(apply(x, y), dtype) === apply(x, y), "a number wraps around", Unspecified);
    return apply(x, y);
  });
};

export const add = unlessWrapping((x, y) => x + y);
export const mul = unlessWrapping((x, y) => x * y);
export const maximum = (a, b) => pointwise([a, b], Math.max);
export const minimum = (a, b) => pointwise([a, b], Math.min);
export function sub(a, b) {
  demand(a.dtype !== "bool" && b.dtype !== "bool", "arithmetic on bool", Unspecified);
  return unlessWrapping((x, y) => x - y)(a, b);
}

export const neg = numeric((x) => -x);
export const abs = numeric(Math.abs);
export const floor = numeric(Math.floor);
export const relu = numeric((x) => Math.max(x, 0));
export const clamp = numeric((x, low, high) => Math.min(Math.max(x, low), high));
export const remainder = numeric((a, b) => {
  demand(b !== 0 && Number.isFinite(b), "no remainder", Unspecified);
  return a - b * Math.floor(a / b);
});
export const div = (a, b) => pointwise([a, b], (x, y) => x / y, isFloat(a.dtype) ? a.dtype : "float32");
export const eq = comparison((a, b) => a === b);
export const ne = comparison((a, b) => a !== b);
export const lt = comparison((a, b) => a < b);
export const ge = comparison((a, b) => a >= b);
export const gt = comparison((a, b) => a > b);
export const logicalAnd = logical((a, b) => a && b);
export const logicalOr = logical((a, b) => a || b);
export const logicalNot = logical((x) => !x);

export function where(mask, a, b) {
  demand(mask.dtype === "bool", "not a mask", Unspecified);
  return pointwise([mask, a, b], (holds, x, y) => (holds ? x : y), resultType([a, b]));
}

export function maskedFill(x, mask, value) {
  const filled = where(mask, asTensor(value, x.dtype), x);
  demand(sameShape(filled.shape, x.shape), "the mask is larger", Unspecified);
  return filled;
}

export const to = (x, dtype) =>
  x.dtype === dtype
    ? x
    : laidOutLike(
        [x],
        generated(dtype, x.shape, (index) => convert(x.get(index), dtype)),
      );

export function copy_(x, source) {
  demand((source.ndim ?? 0) <= x.ndim, "more dimensions than the target", Unspecified);
  return x.store(x.addresses(), expand(asTensor(source, x.dtype), x.shape).data());
}

const inPlace =
  (operator) =>
  (x, ...rest) => {
    const result = operator(x, ...rest);
    demand(canHold(x.dtype, result.dtype) && sameShape(result.shape, x.shape), "the result does not fit");
    return copy_(
      x,
      generated(x.dtype, x.shape, (index) => exactly(result.get(index), x.dtype)),
    );
  };

/** Replaces each row along `dim` by the array that `transform` gives, which has `length` items. */
function mapRows(x, dim, dtype, transform, length = x.shape.at(dim)) {
  const along = wrapDim(dim, x.ndim);
  const outer = x.shape.toSpliced(along, 1);
  const rows = tabulate(outer, (index) =>
    transform(range(x.shape[along]).map((i) => x.get(index.toSpliced(along, 0, i)))),
  );
  return clone(movedim(fresh(dtype, [...outer, length], rows.flat()), outer.length, along));
}

const reduction =
  (typeOf, reduce, needsElements = false) =>
  (x, dim, keepdim = false) => {
    const [source, along] = dim === undefined ? [fresh(x.dtype, [x.data().length], x.data()), 0] : [x, dim];
    demand(!needsElements || source.shape.at(along) !== 0, "no elements");
    const dtype = typeOf(x.dtype);
    const kept = mapRows(source, along, dtype, (row) => [reduce(row, dtype)], 1);
    return keepdim ? kept : fresh(dtype, kept.shape.toSpliced(along, 1), kept.data());
  };

const COMBINE = { add: (a, b) => a + b, mul: (a, b) => a * b };
const widened = (dtype) => (isFloat(dtype) ? dtype : "int64");
const same = (dtype) => dtype;

const total = (combine) => (row, dtype) => {
  demandAssociative(combine, row, dtype);
  return exactly(row.reduce(COMBINE[combine], Number(combine === "mul")), dtype);
};

const running = (combine) => (x, dim) =>
  mapRows(x, dim, widened(x.dtype), (row) => {
    demandAssociative(combine, row, widened(x.dtype));
    let sofar = Number(combine === "mul");
    return row.map((value) => {
      sofar = COMBINE[combine](sofar, value);
      return sofar;
    });
  });

/** NaN is the greatest. */
const ascending = (a, b) => Number(Number.isNaN(a)) - Number(Number.isNaN(b)) || Number(a > b) - Number(a < b);
const orderOf = (row, descending) =>
  range(row.length).sort((i, j) => ascending(row[i], row[j]) * (descending ? -1 : 1));

export const sum = reduction(widened, total("add"));
export const prod = reduction(widened, total("mul"));
export const amax = reduction(same, (row) => row.reduce((a, b) => Math.max(a, b)), true);
export const amin = reduction(same, (row) => row.reduce((a, b) => Math.min(a, b)), true);
export const argmax = reduction(
  () => "int64",
  (row) => orderOf(row, true)[0],
  true,
);
export const any = reduction(
  (dtype) => (dtype === "uint8" ? dtype : "bool"),
  (row) => Number(row.some((x) => x !== 0)),
);
export const cumsum = running("add");
export const cumprod = running("mul");

export const cummax = (x, dim) => ({
  values: mapRows(x, dim, x.dtype, (row) => {
    for (let i = 1; i < row.length; i++) row[i] = Math.max(row[i - 1], row[i]);
    return row;
  }),
});

export const sort = (x, { dim, descending }) => ({
  values: mapRows(x, dim, x.dtype, (row) => orderOf(row, descending).map((i) => row[i])),
  indices: mapRows(x, dim, "int64", (row) => orderOf(row, descending)),
});

export function topk(x, k, dim) {
  demand(k <= x.shape[wrapDim(dim, x.ndim)], "k is too large");
  return { values: mapRows(x, dim, x.dtype, (row) => row.sort((a, b) => ascending(b, a)).slice(0, k), k) };
}

export function unique(x) {
  demand(!x.data().some(Number.isNaN), "each NaN may be its own", Unspecified);
  const values = [...new Set(x.data())].sort(ascending);
  return fresh(x.dtype, [values.length], values);
}

export function bincount(x) {
  const counts = range(x.data().reduce((most, value) => Math.max(most, value + 1), 0)).fill(0);
  for (const value of x.data()) counts[value]++;
  return fresh("int64", [counts.length], counts);
}

export function bucketize(x, boundaries, { right }) {
  const edges = boundaries.data();
  const isKnown = x.dtype === boundaries.dtype && x.dtype !== "bool" && ![...x.data(), ...edges].some(Number.isNaN);
  demand(isKnown && edges.length < 1000, "no common order", Unspecified);
  return pointwise([x], (v) => edges.filter((edge) => edge < v || (right && edge === v)).length, x.dtype, "int64");
}

export function matmul(a, b) {
  demand(a.dtype === b.dtype && a.dtype !== "bool" && a.ndim > 1 && b.ndim > 0, "not matrices", Unspecified);
  demand(a.shape.at(-1) === b.shape.at(b.ndim > 1 ? -2 : -1), "the inner sizes differ");
  return to(b.ndim === 1 ? sum(mul(a, b), -1) : sum(mul(unsqueeze(a, -1), unsqueeze(b, -3)), -2), a.dtype);
}

export const fill_ = copy_;
export const add_ = inPlace(add);
export const sub_ = inPlace(sub);
export const mul_ = inPlace(mul);
export const neg_ = inPlace(neg);
export const cumsum_ = inPlace(cumsum);
export const maskedFill_ = inPlace(maskedFill);
