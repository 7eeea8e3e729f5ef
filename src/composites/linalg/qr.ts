// The QR factorization by Householder reflections, with LAPACK's signs and packing.

import type { Node } from "../../ir/node.js";
import * as P from "../../primitives/index.js";
import type { Size } from "../../sizes/index.js";
import * as S from "../../sizes/index.js";
import { pullBackThrough } from "../../transforms/differentiate.js";
import { padded } from "../windows.js";
import { factorize } from "./lu.js";
import {
  belowDiagonal,
  byColumn,
  byRow,
  columnAt,
  columnNumbers,
  corner,
  diagonalOf,
  heightOf,
  identityLike,
  isAt,
  isPast,
  lastDim,
  magnitude,
  mirroredUpper,
  mT,
  orOne,
  perMatrix,
  repeat,
  resized,
  rowAt,
  rowMaxima,
  rowNumbers,
  rowSums,
  shortSideOf,
  spread,
  squareRoot,
  times,
  unitLowerPart,
  upperPart,
  widthOf,
} from "./matrices.js";
import { solveTriangular } from "./triangular.js";

/** The reflection `I - tau v vᵀ` that takes `row`, from position `k` on, to `length` times its first axis. */
function reflectorOf(row: Node, k: Node) {
  const [head, tail] = [columnAt(row, k), P.where(isPast(columnNumbers(row), k), row, 0)];
  const isDone = P.eq(rowMaxima(magnitude(tail)), 0);
  // Divided by the largest element, no square overflows or vanishes.
  const scale = orOne(P.pointwise("max", magnitude(head), rowMaxima(magnitude(tail))));
  const [first, rest] = [P.div(head, scale), P.div(tail, spread(scale, tail))];
  const norm = squareRoot(P.add(P.square(first), rowSums(P.square(rest))));
  const signed = P.neg(P.pointwise("copysign", norm, first));
  return {
    v: P.where(isAt(columnNumbers(row), k), 1, P.div(rest, spread(orOne(P.sub(first, signed)), rest))),
    tau: P.where(isDone, 0, P.div(P.sub(signed, first), signed)),
    length: P.where(isDone, head, P.mul(signed, scale)),
  };
}

/**
 * The results of `lq` for the transpose of `matrix`, by way of factorizations that have derivatives. The LU factorization
 * of `I - Q` has the `v`s as its lower triangle, and the `tau`s as its pivots. The last row needs no reflection.
 */
function reconstructed(matrix: Node): Node {
  const [[q, r], height, width] = [qr(matrix), heightOf(matrix), widthOf(matrix)];
  const count = S.clamp(S.sub(height, 1), 0, width);
  const { packed } = factorize(corner(P.sub(identityLike(q), q), height, count), false);
  const whole = P.where(belowDiagonal(matrix), resized(packed, height, width), resized(r, height, width));
  return P.tuple([mT(whole), padded(diagonalOf(packed), [[0, S.sub(widthOf(q), count)]])]);
}

/**
 * LAPACK's `gelqf`, which is QR on rows: `L` on and below the diagonal with each reflector's `v` to the right of it,
 * and the `tau`s.
 */
const lq: P.CompositeBuilder<undefined> = P.defineComposite({
  name: "lq",
  takesBatches: true,
  type: ([x]) => [P.typeOf(x), perMatrix(x, [shortSideOf(x)])],
  decompose([matrix]) {
    const initial = [matrix, P.fill(0, perMatrix(matrix, [shortSideOf(matrix)]))];
    const results = repeat(shortSideOf(matrix), initial, (k, x, taus) => {
      const { v, tau, length } = reflectorOf(rowAt(x, k), k);
      const [isLeft, vs] = [P.lt(columnNumbers(x), spread(k, x)), byColumn(v, x)];
      const shares = rowSums(P.where(isLeft, 0, P.mul(x, vs)));
      const reflected = P.sub(x, P.mul(byRow(P.mul(shares, spread(tau, shares)), x), vs));
      const finished = P.where(isAt(columnNumbers(x), k), spread(length, x), vs);
      const changed = P.where(isPast(rowNumbers(x), k), reflected, P.where(isAt(rowNumbers(x), k), finished, x));
      return [P.where(isLeft, x, changed), P.where(isAt(columnNumbers(taus), k), spread(tau, taus), taus)];
    });
    return P.tuple(results);
  },
  gradients: (cotangents, { operands }, wanted, mode) =>
    pullBackThrough(([rows]) => reconstructed(mT(rows)), operands, wanted, cotangents, mode),
  call: { layouts: ["contiguous"] },
});

export interface Reflectors {
  /** `R` on and above the diagonal, and below it each reflector's `v`, without its leading 1. */
  readonly packed: Node;
  readonly taus: Node;
}

export function reflectorsOf(matrix: Node): Reflectors {
  const [rows, taus] = P.resultsOf(lq([mT(matrix)], undefined));
  return { packed: mT(rows), taus };
}

const vectorsOf = ({ packed, taus }: Reflectors): Node =>
  unitLowerPart(corner(packed, heightOf(packed), widthOf(taus)));

/**
 * The product of the reflections is `I - V T Vᵀ`, where `T⁻¹` is the upper triangle of `Vᵀ V` with `1 / tau` on its
 * diagonal. So applying them all is three matmuls and a triangular solve. `projected` is `Vᵀ x`.
 */
function reflect(reflectors: Reflectors, x: Node, projected: Node, transposed: boolean): Node {
  const vectors = vectorsOf(reflectors);
  const scaled = (rows: Node) => P.mul(byRow(reflectors.taus, rows), rows);
  const overlaps = scaled(times(mT(vectors), vectors));
  return P.sub(x, times(vectors, solveTriangular(overlaps, scaled(projected), { upper: !transposed, unit: true })));
}

/** `Q x`, or `Qᵀ x`. */
export const timesQ = (reflectors: Reflectors, x: Node, transposed: boolean): Node =>
  reflect(reflectors, x, times(mT(vectorsOf(reflectors)), x), transposed);

/** So many columns of `Q`, from `first` on. */
export function columnsOfQ(reflectors: Reflectors, first: Size, count: Size): Node {
  const { packed } = reflectors;
  const some = (x: Node) => P.slice(x, lastDim(x), first, count);
  const axes = identityLike(perMatrix(packed, [heightOf(packed), heightOf(packed)]));
  return reflect(reflectors, some(axes), some(mT(vectorsOf(reflectors))), false);
}

/** `columns`, which span what `reflectors` were made from, and further ones that make an orthogonal matrix of them. */
export function completed(columns: Node, reflectors: Reflectors): Node {
  const missing = S.sub(heightOf(columns), widthOf(columns));
  return missing === 0
    ? columns
    : P.concat([columns, columnsOfQ(reflectors, widthOf(columns), missing)], lastDim(columns));
}

const reducedQr = P.defineComposite<undefined>({
  name: "qr",
  takesBatches: true,
  type: ([x]) => [perMatrix(x, [heightOf(x), shortSideOf(x)]), perMatrix(x, [shortSideOf(x), widthOf(x)])],
  decompose([matrix]) {
    const [reflectors, side] = [reflectorsOf(matrix), shortSideOf(matrix)];
    return P.tuple([columnsOfQ(reflectors, 0, side), upperPart(corner(reflectors.packed, side, widthOf(matrix)))]);
  },
  // Past its square part, a wide `R` is just `Qᵀ` times the columns of the matrix there.
  gradients(cotangents, node) {
    const [[matrix], [q, r]] = [node.operands, P.resultsOf(node)];
    const [givenQ, givenR] = [q, r].map((factor, i) => cotangents[i] ?? P.fillLike(factor, 0));
    const [side, last] = [widthOf(q), lastDim(q)];
    const square = (x: Node) => P.slice(x, last, 0, side);
    const rest = (x: Node) => P.slice(x, last, side, S.sub(widthOf(r), side));
    const ofQ = P.add(givenQ, times(rest(matrix), mT(rest(givenR))));
    const core = P.sub(times(square(r), mT(square(givenR))), times(mT(ofQ), q));
    const ofSquare = solveTriangular(square(r), mT(P.add(ofQ, times(q, mirroredUpper(mT(core))))), { upper: true });
    return [P.concat([mT(ofSquare), times(q, rest(givenR))], last)];
  },
});

/** `Q` has as many columns as the matrix's shorter side, or if `isComplete` is square. */
export function qr(matrix: Node, isComplete = false): Node[] {
  const [q, r] = P.resultsOf(reducedQr([matrix], undefined));
  return isComplete ? [completed(q, reflectorsOf(matrix)), resized(r, heightOf(matrix), widthOf(matrix))] : [q, r];
}
