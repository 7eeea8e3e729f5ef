// What is made of several factorizations, or of one and some reshaping.

import { range, without } from "../../base/arrays.js";
import { factorize, solve as solveFactored } from "../../composites/linalg/lu.js";
import {
  identityLike,
  lastDim,
  magnitude,
  mT,
  rowMaxima,
  rowSums,
  spread,
  times,
  widthOf,
} from "../../composites/linalg/matrices.js";
import { only } from "../../transforms/bodies.js";
import { whileLoop } from "../../transforms/control-flow.js";
import { matrixNorm, ORDER } from "../reduction/norms.js";
import { totalType, workingNode } from "../reduction/span.js";
import {
  decide,
  defineOperator,
  fail,
  type Node,
  nodeOf,
  P,
  param,
  requireThat,
  S,
  type Tensor,
  tensorOf,
  wrapDims,
} from "../toolkit/index.js";
import { MATRIX, matricesIn, resultFor, squareMatricesIn } from "./arguments.js";
import { inv, invEx, solve } from "./lu.js";
import { singularTriplesOf } from "./spectra.js";

/** The condition number in the `matrixNorm` of order `p`: by default, the largest singular value over the least. */
export const cond = defineOperator("linalg.cond", [MATRIX, ORDER("p").or(2)], (A, p): Tensor => {
  if (p === 2 || p === -2) {
    const [values] = singularTriplesOf(matricesIn(A), false);
    if (decide(S.eq(widthOf(values), 0))) return resultFor(A, rowSums(values));
    const [largest, least] = [0, S.sub(widthOf(values), 1)].map((at) =>
      rowSums(P.slice(values, lastDim(values), at, 1)),
    );
    return resultFor(A, p === 2 ? P.div(largest, least) : P.div(least, largest));
  }
  const { inverse, info } = invEx(tensorOf(squareMatricesIn(A)));
  const isSingular = P.ne(nodeOf(info), 0);
  const finite = P.where(spread(isSingular, nodeOf(inverse)), 0, nodeOf(inverse));
  const [own, inverted] = [workingNode(A), finite].map((x) => nodeOf(matrixNorm(tensorOf(x), p)));
  return resultFor(A, P.where(isSingular, Infinity, P.mul(own, inverted)));
});

/** The inverse under `tensordot`: the first `ind` dimensions of `A` are the rows of a matrix, and the others its columns. */
export const tensorinv = defineOperator("linalg.tensorinv", [MATRIX, param.int("ind").or(2)], (A, ind): Tensor => {
  if (ind < 1) fail(`ind must be positive, but is ${ind}`, RangeError);
  const [rows, columns] = [A.sizes.slice(0, ind), A.sizes.slice(ind)];
  const sides = [S.product(rows), S.product(columns)];
  requireThat(S.eq(sides[0], sides[1]), S.message`the sizes ${rows} and ${columns} must have equal products`);
  return tensorOf(P.reshape(nodeOf(inv(tensorOf(P.reshape(nodeOf(A), sides)))), [...columns, ...rows]));
});

/** The `X` with `tensordot(A, X, X.ndim) = B`, once the dimensions `dims` of `A` have been moved to its end. */
export const tensorsolve = defineOperator(
  "linalg.tensorsolve",
  [MATRIX, param.tensor("B"), param.ints("dims").or(null)],
  (A, B, dims): Tensor => {
    const moved = wrapDims(dims ?? [], A.ndim);
    const matrix = P.permute(nodeOf(A), [...without(range(A.ndim), moved), ...moved]);
    const [rows, columns] = [matrix.shape.slice(0, B.ndim), matrix.shape.slice(B.ndim)];
    const sides = [S.product(rows), S.product(columns)];
    requireThat(S.eq(sides[0], sides[1]), S.message`the sizes ${rows} and ${columns} must have equal products`);
    const solution = solve(tensorOf(P.reshape(matrix, sides)), tensorOf(P.reshape(nodeOf(B), [S.product(B.sizes)])));
    return tensorOf(P.reshape(nodeOf(solution), columns));
  },
);

/** The coefficients of the numerator of the Padé approximant of `exp` with this degree. */
function padeCoefficients(degree: number): number[] {
  const coefficients = [1];
  for (const k of range(degree)) coefficients.push((coefficients[k] * (degree - k)) / ((2 * degree - k) * (k + 1)));
  return coefficients;
}

/** The approximant, which is exact to rounding for a 1-norm up to 2. */
function padeExp(x: Node): Node {
  const [coefficients, squared] = [padeCoefficients(x.dtype === "float64" ? 9 : 5), times(x, x)];
  const powers = [identityLike(x), squared];
  while (2 * powers.length < coefficients.length) powers.push(times(powers[powers.length - 1], squared));
  const series = (first: number) => powers.map((power, i) => P.mul(power, coefficients[2 * i + first])).reduce(P.add);
  const [even, odd] = [series(0), times(x, series(1))];
  const denominator = P.sub(even, odd);
  const { packed, order } = factorize(P.stopGradient(denominator));
  return solveFactored([denominator, P.add(even, odd), packed, order], { transposed: false });
}

/** The exponential of each square matrix, by halving it until it is small and squaring the result as often. */
export const matrixExp = defineOperator("linalg.matrixExp", [MATRIX], (A): Tensor => {
  const matrix = squareMatricesIn(A);
  const norms = rowMaxima(rowSums(magnitude(mT(P.stopGradient(matrix)))));
  const isLarge = P.and(P.lt(1, norms), P.lt(norms, Infinity));
  const halvings = P.where(isLarge, P.pointwise("floor", P.pointwise("log2", norms)), 0);
  const small = P.mul(matrix, spread(P.pointwise("exp2", P.neg(halvings)), matrix));
  const [, exponential] = whileLoop(
    [P.cast(halvings, "int32"), P.where(spread(P.lt(norms, Infinity), small), padeExp(small), Number.NaN)],
    ([left]) => only(P.reduce("or", P.lt(0, left), range(left.shape.length))),
    ([left, x]) => only(P.sub(left, 1), P.where(spread(P.lt(0, left), x), times(x, x), x)),
  );
  return resultFor(A, exponential);
});

/** For each element of `x`, a row of its first `count` powers. */
function powersOf(x: Tensor, count: S.Size): Node {
  const base = workingNode(x, totalType(x.dtype));
  const repeated = P.broadcastAlong(base, [...base.shape, count], [x.ndim]);
  return P.cast(P.scan("mul", P.where(P.eq(P.iotaAlong(repeated, x.ndim), 0), 1, repeated)), totalType(x.dtype));
}

/** The Vandermonde matrix of each vector: its powers from 0 to `N - 1` as columns. By default it is square. */
export const linalgVander = defineOperator(
  "linalg.vander",
  [param.tensor("x"), param.size("N").or(null)],
  (x, N): Tensor => {
    const vectors = x.ndim === 0 ? tensorOf(P.reshape(nodeOf(x), [1])) : x;
    const count = N ?? vectors.sizes[vectors.ndim - 1];
    requireThat(S.gt(count, 1), S.message`N must be greater than 1, but is ${count}`);
    return tensorOf(powersOf(vectors, count));
  },
);

/** The Vandermonde matrix of one vector, whose `N` columns are its powers, falling to 0 unless `increasing`. */
export const vander = defineOperator(
  "vander",
  [param.tensor("x"), param.size("N").or(null), param.flag("increasing").or(false)],
  (x, N, increasing): Tensor => {
    if (x.ndim !== 1) fail(S.message`x must be 1-d, but has shape ${x.sizes}`);
    const count = N ?? x.sizes[0];
    requireThat(S.ge(count, 0), S.message`N can't be negative, but is ${count}`);
    return tensorOf(increasing ? powersOf(x, count) : P.flip(powersOf(x, count), 1));
  },
);
