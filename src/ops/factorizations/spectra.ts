// Eigenvalues of symmetric matrices, singular values, and what is computed from those.

import {
  belowDiagonal,
  byColumn,
  epsilonOf,
  heightOf,
  lastDim,
  magnitude,
  mT,
  rowMaxima,
  rowSums,
  times,
  widthOf,
} from "../../composites/linalg/matrices.js";
import { completed, reflectorsOf } from "../../composites/linalg/qr.js";
import * as spectra from "../../composites/linalg/spectra.js";
import {
  checked,
  defineOperator,
  expandNode,
  fail,
  known,
  type Node,
  type Operand,
  P,
  param,
  S,
  type Tensor,
  toNode,
} from "../toolkit/index.js";
import { MATRIX, matricesIn, type NamedTensors, namedResults, resultFor, squareMatricesIn } from "./arguments.js";

const UPLO = param.choice("L", "U", "l", "u")("UPLO").or("L");
const DRIVER = param.choice("gesvd", "gesvdj", "gesvda")("driver").or(null);

export function rejectNaN(matrix: Node, isRead?: Node): void {
  const isBad = isRead ? P.and(isRead, P.isNotANumber(matrix)) : P.isNotANumber(matrix);
  const ok = P.not(P.reduce("or", isBad, [lastDim(matrix) - 1, lastDim(matrix)]));
  checked(ok, ok, "the algorithm can't converge, because the matrix contains non-finite values");
}

function eigenpairsOf(matrix: Node, triangle: string, vectors: boolean): Node[] {
  const upper = triangle.toUpperCase() === "U" ? matrix : mT(matrix);
  rejectNaN(upper, P.not(belowDiagonal(upper)));
  return P.resultsOf(spectra.eigh([upper], { vectors }));
}

/**
 * The ascending eigenvalues of symmetric matrices, and their eigenvectors as columns, whose signs may differ from
 * PyTorch's. Only the lower triangle is read, or with `"U"` the upper.
 */
export const eigh = defineOperator(
  "linalg.eigh",
  [MATRIX, UPLO],
  (A, UPLO): NamedTensors<["eigenvalues", "eigenvectors"]> =>
    namedResults(A, ["eigenvalues", "eigenvectors"], eigenpairsOf(squareMatricesIn(A), UPLO, true)),
);

/** The eigenvalues of `eigh` alone. */
export const eigvalsh = defineOperator(
  "linalg.eigvalsh",
  [MATRIX, UPLO],
  (A, UPLO): Tensor => resultFor(A, eigenpairsOf(squareMatricesIn(A), UPLO, false)[0]),
);

/** The singular values, and with `vectors` also `U` and `V`. */
export function uncheckedTriplesOf(matrix: Node, vectors: boolean): Node[] {
  const [height, width] = [heightOf(matrix), widthOf(matrix)];
  const [mayBeTall, mayBeWide] = [S.gt(height, width), S.lt(height, width)].map((is) => known(is) !== false);
  return P.resultsOf(spectra.svd([matrix], { vectors, mayBeTall, mayBeWide }));
}

export function singularTriplesOf(matrix: Node, vectors: boolean): Node[] {
  rejectNaN(matrix);
  return uncheckedTriplesOf(matrix, vectors);
}

/** As in PyTorch, the further vectors have no gradient, since any others would do. */
function squared(vectors: Node): Node {
  const { packed, taus } = reflectorsOf(vectors);
  return completed(vectors, { packed: P.stopGradient(packed), taus: P.stopGradient(taus) });
}

/**
 * `U diag(S) Vh = A`, with descending `S`. `U` and `Vh` are square, or without `fullMatrices` have one vector for each
 * singular value. The vectors' signs may differ from PyTorch's, and `driver` changes nothing.
 */
export const svd = defineOperator(
  "linalg.svd",
  [MATRIX, param.flag("fullMatrices").or(true), DRIVER],
  (A, fullMatrices, _driver): NamedTensors<["U", "S", "Vh"]> => {
    const [values, ...vectors] = singularTriplesOf(matricesIn(A), true);
    const [u, v] = vectors.map((x) => (fullMatrices ? squared(x) : x));
    return namedResults(A, ["U", "S", "Vh"], [u, values, mT(v)]);
  },
);

/** The singular values of each matrix, in descending order. */
export const svdvals = defineOperator(
  "linalg.svdvals",
  [MATRIX, DRIVER],
  (A, _driver): Tensor => resultFor(A, singularTriplesOf(matricesIn(A), false)[0]),
);

/** Which of the magnitudes `values` are above `atol`, and above `rtol` times the largest. */
export function significant(matrix: Node, values: Node, atol: Operand | null, rtol: Operand | null): Node {
  const sizes = magnitude(P.stopGradient(values));
  const largest = rowMaxima(sizes);
  const given = (tolerance: Operand) =>
    P.stopGradient(expandNode(toNode(tolerance, values.dtype, values.device), largest.shape));
  const absolute = given(atol ?? 0);
  const rounding = P.mul(given(S.max(heightOf(matrix), widthOf(matrix))), epsilonOf(values));
  const relative = rtol === null ? P.where(P.lt(0, absolute), 0, rounding) : given(rtol);
  const cutoff = P.pointwise("max", absolute, P.mul(relative, largest));
  return P.lt(P.broadcastAlong(cutoff, values.shape, [lastDim(values)]), sizes);
}

export const countOf = (mask: Node): Node => rowSums(P.cast(mask, "int64"));

/** The pseudoinverse from singular triples or eigenpairs, of which only those that are `kept` count. */
export const pseudoinverseFrom = ([values, u, v = u]: readonly Node[], kept: Node): Node =>
  times(P.mul(v, byColumn(P.where(kept, P.div(1, values), 0), v)), mT(u));

const TOLERANCES = [
  param.flag("hermitian").or(false),
  param.operand("atol").or(null),
  param.operand("rtol").or(null),
] as const;

function spectrumOf(A: Tensor, hermitian: boolean, vectors: boolean): Node[] {
  const matrix = P.stopGradient(hermitian ? squareMatricesIn(A) : matricesIn(A));
  return hermitian ? eigenpairsOf(matrix, "L", vectors) : singularTriplesOf(matrix, vectors);
}

/**
 * The pseudoinverse, in which singular values up to `atol`, or up to `rtol` times the largest, count as 0. `rcond` is
 * another name for `rtol`, which by default is the longer side times the dtype's epsilon.
 */
export const pinv = defineOperator(
  "linalg.pinv",
  [MATRIX, param.operand("rcond").or(null), ...TOLERANCES],
  (A, rcond, hermitian, atol, rtol): Tensor => {
    if (rcond !== null && rtol !== null) fail("rcond is another name for rtol, so only one can be given");
    const [matrix, spectrum] = [matricesIn(A), spectrumOf(A, hermitian, true)];
    const inverse = pseudoinverseFrom(spectrum, significant(matrix, spectrum[0], atol, rtol ?? rcond));
    return resultFor(A, spectra.asPseudoinverse([matrix, inverse], undefined));
  },
);

/** `linalg.pinv`, with 1e-15 as its relative tolerance by default. */
export const pinverse = defineOperator(
  "pinverse",
  [param.tensor("input"), param.scalar("rcond").or(1e-15)],
  (input, rcond): Tensor => pinv(input, rcond),
);

/** How many singular values are above the tolerances of `pinv`. `tol` is another name for `atol`, without any `rtol`. */
export const matrixRank = defineOperator(
  "linalg.matrixRank",
  [MATRIX, param.operand("tol").or(null), ...TOLERANCES],
  (A, tol, hermitian, atol, rtol): Tensor => {
    if (tol !== null && atol !== null) fail("tol is another name for atol, so only one can be given");
    const [values] = spectrumOf(A, hermitian, false);
    return resultFor(A, countOf(significant(matricesIn(A), values, atol ?? tol, rtol ?? (tol === null ? null : 0))));
  },
);
