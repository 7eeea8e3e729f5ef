// Norms of vectors and matrices. Where a norm has a kink at 0, its gradient there is 0.

import { range, without } from "../../base/arrays.js";
import { type DType, promoteTypes } from "../../base/dtype.js";
import { svdvals } from "../factorizations/spectra.js";
import { magnitude } from "../pointwise/formulas.js";
import {
  defineOperator,
  fail,
  type Node,
  nodeOf,
  P,
  param,
  S,
  type Tensor,
  tensorOf,
  wrapDims,
} from "../toolkit/index.js";
import { requireFloat, Span, workingNode } from "./span.js";

export const ORDER = param.either(param.number, param.choice("fro", "nuc"));
const KEEPDIM_AND_DTYPE = [param.flag("keepdim").or(false), param.dtype("dtype").or(null)] as const;

/** The greatest of no magnitudes is 0. */
const atLeastZero = (x: Node): Node => P.where(P.lt(x, 0), 0, x);

interface Powers {
  readonly ord: number;
  /** Counted from the end. */
  readonly dims: readonly number[];
  readonly powerType: DType;
}

const dimsOf = (x: Node, { dims }: Powers): number[] => dims.map((dim) => dim + x.shape.length);

const asDivisor = (size: Node): Node => P.where(P.eq(size, 0), Infinity, size);

/** The slope is a function of the vector scaled to a norm of 1, so that no derivative overflows with the powers. */
const rootOfPowers = P.defineComposite<Powers>({
  name: "vectorNorm",
  takesBatches: true,
  type: ([x], powers) => ({ dtype: x.dtype, device: x.device, shape: without(x.shape, dimsOf(x, powers)) }),
  decompose([x], powers) {
    const [{ ord }, terms] = [powers, P.cast(x, powers.powerType)];
    const raised = ord === 2 ? P.square(terms) : P.pointwise("pow", magnitude(terms), ord);
    const sum = P.reduce("add", raised, dimsOf(x, powers));
    return P.cast(ord === 2 ? P.pointwise("sqrt", sum) : P.pointwise("pow", sum, 1 / ord), x.dtype);
  },
  gradient(cotangent, norm) {
    const [[x], { ord }] = [norm.operands, norm.attributes];
    const spread = (reduced: Node) => P.broadcastAlong(reduced, x.shape, dimsOf(x, norm.attributes));
    if (ord === 2) return P.mul(spread(cotangent), P.div(x, spread(asDivisor(norm))));
    const [own, whole] = [magnitude(x), spread(norm)].map((size) => P.cast(size, "float64"));
    const ratio = ord > 1 ? P.div(own, asDivisor(whole)) : P.div(whole, asDivisor(own));
    const steepness = P.pointwise("pow", P.where(P.eq(x, 0), 1, ratio), Math.abs(ord - 1));
    const slope = P.mul(P.sign(x), P.cast(steepness, x.dtype));
    return P.scaledBy(spread(cotangent), slope);
  },
});

/** The norm of order `ord` of `x` over `span`. Powers are taken and added in `powerType`. */
export function normOver(x: Node, ord: number, span: Span, powerType: DType = x.dtype): Node {
  const magnitudes = magnitude(x);
  if (ord === 0) return P.cast(span.tally(P.ne(x, 0)), x.dtype);
  if (ord === 1) return span.reduce("add", magnitudes);
  if (ord === -Infinity) return span.reduce("min", magnitudes);
  if (ord === Infinity) return atLeastZero(span.reduce("max", magnitudes));
  return rootOfPowers([x], { ord, dims: span.dims.map((dim) => dim - x.shape.length), powerType });
}

function normType(input: Tensor, dtype: DType | null): DType {
  requireFloat(input.dtype);
  if (dtype && promoteTypes(input.dtype, dtype) !== dtype)
    fail(`dtype must hold every ${input.dtype}, but is ${dtype}`, TypeError);
  return dtype ?? input.dtype;
}

/** `sum(abs(x) ** ord) ** (1 / ord)` over `dim`, or over everything. An `ord` of 0 counts what is not zero. */
export const vectorNorm = defineOperator(
  "linalg.vectorNorm",
  [param.tensor("x"), param.number("ord").or(2), param.ints("dim").or(null), ...KEEPDIM_AND_DTYPE],
  (x, ord, dim, keepdim, dtype): Tensor => {
    const [span, type] = [new Span(x, dim, keepdim), normType(x, dtype)];
    const result = normOver(workingNode(x, type), ord, span, "float64");
    return span.result(ord < 0 || ord === Infinity ? span.nonEmpty(result) : result, type);
  },
);

/**
 * The norm of the matrices in the two dimensions `dim`: `"fro"`, or with ±1 the extreme sum of a column's magnitudes, or
 * with ±Infinity of a row's. ±2 is the extreme singular value, and `"nuc"` their sum.
 */
export const matrixNorm = defineOperator(
  "linalg.matrixNorm",
  [param.tensor("input"), ORDER("ord").or("fro"), param.ints("dim").or([-2, -1]), ...KEEPDIM_AND_DTYPE],
  (input, ord, dim, keepdim, dtype): Tensor => {
    if (input.ndim < 2) fail(S.message`input must have at least two dimensions, but has shape ${input.sizes}`);
    if (dim.length !== 2) fail(`dim must be two dimensions, but is [${dim.join(", ")}]`);
    if (ord === "fro") return vectorNorm(input, 2, dim, keepdim, dtype);
    if (ord === "nuc" || Math.abs(ord) === 2) {
      const [span, type] = [new Span(input, dim, keepdim), normType(input, dtype)];
      const matrices = P.permute(workingNode(input, type), [...without(range(input.ndim), span.dims), ...span.dims]);
      const values = svdvals(tensorOf(matrices));
      const norm = normOver(nodeOf(values), ord === "nuc" ? 1 : ord * Infinity, new Span(values, -1));
      return span.result(ord === -2 ? span.nonEmpty(norm) : norm, type);
    }
    if (Math.abs(ord) !== 1 && Math.abs(ord) !== Infinity)
      fail(`ord must be "fro", "nuc", 1, -1, 2, -2, Infinity or -Infinity, but is ${ord}`);
    const summed = wrapDims(dim, input.ndim)[Math.abs(ord) === 1 ? 0 : 1];
    const sums = vectorNorm(input, 1, summed, true, dtype);
    const span = new Span(sums, dim, keepdim);
    const extreme = normOver(workingNode(sums), ord * Infinity, span);
    return span.result(ord < 0 ? span.nonEmpty(extreme) : extreme, sums.dtype);
  },
);

/** `vectorNorm` over one dimension or `matrixNorm` over two. With neither `ord` nor `dim`, the 2-norm of everything. */
export const linalgNorm = defineOperator(
  "linalg.norm",
  [param.tensor("input"), ORDER("ord").or(null), param.ints("dim").or(null), ...KEEPDIM_AND_DTYPE],
  (input, ord, dim, keepdim, dtype): Tensor => {
    const count = dim?.length ?? (ord === null ? 1 : input.ndim);
    if (count === 2) return matrixNorm(input, ord, dim, keepdim, dtype);
    if (count !== 1) fail(`a norm is over one or two dimensions, not ${count}; use linalg.vectorNorm`);
    if (typeof ord === "string") fail(`the norm "${ord}" is of matrices, and needs two dimensions`);
    return vectorNorm(input, ord, dim, keepdim, dtype);
  },
);

/** The `p`-norm of the elements over `dim`, or of all, taken as one vector. `"fro"` is 2, and `"nuc"` is that of `linalg.matrixNorm`. */
export const norm = defineOperator(
  "norm",
  [param.tensor("input"), ORDER("p").or("fro"), param.ints("dim").or(null), ...KEEPDIM_AND_DTYPE],
  (input, order, dim, keepdim, dtype): Tensor =>
    order === "nuc"
      ? matrixNorm(input, order, dim, keepdim, dtype)
      : vectorNorm(input, order === "fro" ? 2 : order, dim, keepdim, dtype),
);
