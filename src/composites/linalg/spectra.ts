// Eigenvalues of symmetric matrices and singular values, with their vectors, in one order and with one choice of signs
// whatever found them.

import { type FloatDType, greatestExponent } from "../../base/dtype.js";
import type { Node } from "../../ir/node.js";
import * as P from "../../primitives/index.js";
import { eigenpairs, type Spectral, singularTriples } from "./jacobi.js";
import {
  byColumn,
  byRow,
  columnNumbers,
  heightOf,
  largestMagnitude,
  mirroredUpper,
  mT,
  onDiagonal,
  perMatrix,
  rowSums,
  shortSideOf,
  spread,
  squareRoot,
  takeRows,
  times,
  widthOf,
} from "./matrices.js";
import { qr } from "./qr.js";

/**
 * Runs `factorize` on matrices that a power of 2 has brought near 1, and sorts its values and rows of vectors. A matrix
 * that is not finite never reaches it, and gives NaNs.
 */
function normalized(matrix: Node, descending: boolean, factorize: (scaled: Node) => Node[]): Node[] {
  const [largest, limit] = [largestMagnitude(matrix), greatestExponent(matrix.dtype as FloatDType) - 2];
  const isUsable = P.lt(largest, Infinity);
  const exponent = P.pointwise("floor", P.pointwise("log2", largest));
  const scale = P.pointwise("exp2", P.pointwise("min", P.pointwise("max", exponent, -limit), limit));
  const [values, ...vectors] = factorize(P.where(spread(isUsable, matrix), P.div(matrix, spread(scale, matrix)), 0));
  const order = P.argsort(values, descending);
  const sorted = vectors.map((rows) => takeRows(rows, order));
  const signed = sorted.map((rows) => P.where(byRow(pointsBack(sorted[0]), rows), P.neg(rows), rows));
  const results = [P.mul(P.takeFromRows(values, order), spread(scale, values)), ...signed];
  return results.map((x) => P.where(spread(isUsable, x), x, Number.NaN));
}

/** The side of a plane in general position. The sign of the largest element would hang on rounding where two tie. */
function pointsBack(rows: Node): Node {
  const weights = squareRoot(P.add(P.cast(columnNumbers(rows), rows.dtype), Math.PI));
  return P.lt(rowSums(P.div(rows, weights)), 0);
}

/** Element `(i, j)` is `values[j] - values[i]`. */
const gapsOf = (values: Node, like: Node): Node => P.sub(byColumn(values, like), byRow(values, like));

const skew = (x: Node): Node => P.sub(x, mT(x));

/** `changes / gaps` off the diagonal and `diagonal` on it. Where two values are equal, no change gives 0. */
function overGaps(changes: Node, gaps: Node, diagonal: Node | undefined): Node {
  const quotients = P.scaledBy(changes, P.div(1, P.where(onDiagonal(gaps), 1, gaps)));
  return P.where(onDiagonal(gaps), diagonal ? byRow(diagonal, gaps) : 0, quotients);
}

const scaledColumns = (x: Node, scales: Node): Node => P.mul(x, byColumn(scales, x));

/** From the upper triangle, the ascending eigenvalues, and the eigenvectors as columns. The gradient is symmetric. */
export const eigh: P.CompositeBuilder<Spectral> = P.defineComposite({
  name: "eigh",
  takesBatches: true,
  type: ([x], { vectors }) => [perMatrix(x, [heightOf(x)]), ...(vectors ? [P.typeOf(x)] : [])],
  decompose([matrix], spectral) {
    const [values, ...rows] = normalized(mirroredUpper(matrix), false, (x) => P.resultsOf(eigenpairs([x], spectral)));
    return P.tuple([values, ...rows.map(mT)]);
  },
  gradients([ofValues, ofVectors], node) {
    const [values, v] = P.resultsOf(node.attributes.vectors ? node : eigh(node.operands, { vectors: true }));
    if (!ofVectors) return [times(scaledColumns(v, ofValues as Node), mT(v))];
    const turns = P.mul(skew(times(mT(v), ofVectors)), 0.5);
    return [times(v, overGaps(turns, gapsOf(values, v), ofValues), mT(v))];
  },
});

export interface Singular extends Spectral {
  /** Where values decide the sizes, a matrix may turn out to be either. */
  readonly mayBeTall: boolean;
  readonly mayBeWide: boolean;
}

/** The results of `singularTriples` for any shape. QR makes a tall or a wide matrix square. */
function triplesOf(matrix: Node, { vectors, mayBeTall, mayBeWide }: Singular): Node[] {
  const [leftBasis, short] = mayBeTall ? qr(matrix) : [undefined, matrix];
  const [rightBasis, square] = mayBeWide ? qr(mT(short)) : [undefined, mT(short)];
  const [values, ...rows] = P.resultsOf(singularTriples([mT(square)], { vectors }));
  const bases = [leftBasis, rightBasis];
  return [values, ...rows.map((each, i) => (bases[i] ? times(each, mT(bases[i])) : each))];
}

/** The descending singular values, then `U` and `V`, with a column for each of those. */
export const svd: P.CompositeBuilder<Singular> = P.defineComposite({
  name: "svd",
  takesBatches: true,
  type: ([x], { vectors }) => [
    perMatrix(x, [shortSideOf(x)]),
    ...(vectors ? [heightOf(x), widthOf(x)] : []).map((length) => perMatrix(x, [length, shortSideOf(x)])),
  ],
  decompose([matrix], singular) {
    const [values, ...rows] = normalized(matrix, true, (x) => triplesOf(x, singular));
    return P.tuple([values, ...rows.map(mT)]);
  },
  gradients([ofValues, givenU, givenV], node) {
    const { operands, attributes } = node;
    const [values, u, v] = P.resultsOf(attributes.vectors ? node : svd(operands, { ...attributes, vectors: true }));
    if (!givenU && !givenV) return [times(scaledColumns(u, ofValues as Node), mT(v))];
    const [ofU, ofV] = [givenU ?? P.fillLike(u, 0), givenV ?? P.fillLike(v, 0)];
    const [inU, inV] = [times(mT(u), ofU), times(mT(v), ofV)];
    const turns = P.add(scaledColumns(skew(inU), values), P.mul(byRow(values, inV), skew(inV)));
    let gradient = times(u, overGaps(turns, gapsOf(P.square(values), turns), ofValues), mT(v));
    // The longer vectors can also turn out of the space that they span.
    const outwards = (basis: Node, change: Node, within: Node) =>
      P.scaledBy(P.sub(change, times(basis, within)), byColumn(P.div(1, values), basis));
    if (attributes.mayBeTall) gradient = P.add(gradient, times(outwards(u, ofU, inU), mT(v)));
    if (attributes.mayBeWide) gradient = P.add(gradient, times(u, mT(outwards(v, ofV, inV))));
    return [gradient];
  },
});

/**
 * `(A, inverse)`: `inverse`, which is the pseudoinverse of `A`, with the derivative that holds while the rank stays.
 * That of the singular vectors would be infinite where two values are equal.
 */
export const asPseudoinverse = P.defineComposite<undefined>({
  name: "pseudoinverse",
  takesBatches: true,
  type: ([, inverse]) => inverse,
  decompose: ([, inverse]) => inverse,
  gradients([cotangent], inverse) {
    // The products are of the size of the shorter side, unless the matrix is wide.
    const [[a], change, back] = [inverse.operands, mT(cotangent as Node), mT(inverse)];
    const [right, left] = [times(change, times(inverse, back)), times(back, times(inverse, change))];
    const offRange = P.sub(right, times(a, times(inverse, right)));
    const offRows = P.sub(left, times(left, times(inverse, a)));
    return [P.sub(P.add(offRange, offRows), times(back, times(mT(change), back)))];
  },
});
